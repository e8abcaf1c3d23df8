"""Which Kubernetes Events a journal entry becomes. Pure.

Alerts and tests match on an Event's type, reason, field path and opening words, so those are the kubelet's.
"""

from collections.abc import Mapping
from typing import Literal

from msgspec import Struct, json, structs

from nodeagent.cluster import failing_calls
from nodeagent.journal import MAX_MESSAGE
from nodeagent.model import causes
from nodeagent.model.event import Event, Subject
from nodeagent.model.event_causes import (
    ContainerStopping,
    CrashLoopBackOff,
    MountFailed,
    PullPostponed,
    ResizeCompleted,
)
from nodeagent.model.pod import Resources
from nodeagent.model.pod_view import PodView
from nodeagent.model.quantity import canonical_quantity

# Every other warning is posted as it is. The pod's status says these, and a failing call cannot be posted.
WARNINGS_LEFT_OUT = frozenset(
    {"Exited", "ResizeDeferred", "ResizeInfeasible", "ResizeError", "SandboxLost", failing_calls.FAILED}
)
NORMAL_REASONS = frozenset(
    {
        *(
            "Pulling",
            "Pulled",
            "Created",
            "Started",
            "Killing",
            "NodeReady",
            "NodeNotReady",
            "NodeSchedulable",
        ),
        *("NodeNotSchedulable", "NodeAllocatableEnforced", "Shutdown"),
        *("Reloaded", "PressureOverrideEnded", "NodeAddressChanged", "TookOver"),
        *("SuccessfulMountVolume", "FileSystemResizeSuccessful"),
    }
)
_PRESSURE_RAISED = ("NodeHasInsufficientMemory", "NodeHasDiskPressure", "NodeHasInsufficientPID")
_PRESSURE_OVER = ("NodeHasSufficientMemory", "NodeHasNoDiskPressure", "NodeHasSufficientPID")
# By the reason of a step that failed: the kubelet's reason, and its words in front of the error.
_STEPS = {
    "CreateContainerConfigError": ("Failed", "Error"),
    "CreateContainerError": ("Failed", "Error"),
    "RunContainerError": ("Failed", "Error"),
    "FailedCreatePodSandBox": ("FailedCreatePodSandBox", "Failed to create pod sandbox"),
    "FailedToCreatePodContainer": ("FailedCreatePodContainer", "unable to ensure pod container exists"),
    "FailedToMakePodDataDirectories": ("Failed", "error making pod data directories"),
    "FailedKillPod": ("FailedKillPod", "error killing pod"),
    "FailedSync": ("FailedSync", "error determining status"),
}
_MOUNT_STAGES = {
    "affinity": "NodeAffinity check",
    "path": "NewMounter initialization",
    "attach": "WaitForAttach",
    "device": "MountDevice",
    "setUp": "SetUp",
}
_NO_CLUSTER_DNS = (
    'kubelet does not have ClusterDNS IP configured and cannot create Pod using "ClusterFirst" policy.'
    ' Falling back to "Default" policy.'
)


class KubeletEvent(Struct, frozen=True):
    subject: Subject
    type: Literal["Normal", "Warning"]
    reason: str
    message: str
    annotations: Mapping[str, str] = {}


def kubelet_events(event: Event, view: PodView | None, node_name: str) -> tuple[KubeletEvent, ...]:
    """`view` is the subject, if that is a pod."""
    if (
        event.subject.kind not in ("Pod", "Node", "PersistentVolumeClaim")
        or event.reason in WARNINGS_LEFT_OUT
    ):
        return ()
    plain = KubeletEvent(event.subject, event.type, event.reason, event.message)
    if not (cause := event.cause):
        return _by_reason(plain, node_name)
    if message := _reworded(cause, event.subject, view):
        return (structs.replace(plain, message=message),)
    return _by_cause(plain, cause) or _by_reason(plain, node_name)


def _reworded(cause: causes.Cause, subject: Subject, view: PodView | None) -> str:
    """Where only the message differs."""
    match cause:
        case ContainerStopping():
            return _killing(cause, view)
        case CrashLoopBackOff():
            return f"Back-off restarting failed container {subject.container} in pod {_pod(subject)}"
        case causes.ProbeTryFailed():
            outcome = "errored and resulted in unknown state" if cause.is_error else "failed"
            return f"{cause.probe} probe {outcome}: {cause.kubelet_output or cause.output}"
        case causes.HookFailed():  # what a hook prints may be secret, and Events are widely read
            return cause.headline
        case ResizeCompleted():
            return f"{cause}: {_resource_summary(cause)}"
        case causes.Rejected():
            return cause.grounds[:MAX_MESSAGE]
    return ""


def _by_cause(plain: KubeletEvent, cause: causes.Cause) -> tuple[KubeletEvent, ...]:
    subject = plain.subject

    def failed(reason: str) -> KubeletEvent:
        return KubeletEvent(subject, "Warning", "Failed", f"Error: {reason}")

    match cause:
        case PullPostponed():
            return failed(cause.pull_reason), plain, failed(causes.PullBackOff.reason)
        case causes.ImageAbsent():
            return plain, failed(cause.reason)
        case causes.StepFailed() if plain.reason == "InspectFailed":
            return plain, failed(cause.reason)
        case MountFailed():
            return (KubeletEvent(_whole(subject), "Warning", plain.reason, _failed_mount(cause)),)
        case causes.StepFailed() if cause.reason in _STEPS:
            return (_failed_step(subject, cause),)
        case causes.PressureEviction():
            return (structs.replace(plain, annotations=_offenders(cause)),)
        case causes.DeadlineExceeded():
            return (structs.replace(plain, type="Normal"),)
    return ()


def _by_reason(plain: KubeletEvent, node_name: str) -> tuple[KubeletEvent, ...]:
    subject, reason, ours = plain.subject, plain.reason, plain.message
    if reason == "MissingClusterDNS":
        if subject.kind == "Node":  # our one note for all pods
            return ()
        of_pod = f'pod: "{_pod(subject)}". {_NO_CLUSTER_DNS}'
        return (
            KubeletEvent(Subject("Node"), "Warning", reason, _NO_CLUSTER_DNS),
            KubeletEvent(subject, "Warning", reason, of_pod),
        )
    if reason == "FailedNodeCgroups":
        message = f'Failed to update Node Allocatable Limits ["kubepods"]: {ours}'
        return (KubeletEvent(subject, "Warning", "FailedNodeAllocatableEnforcement", message),)
    if reason == "Starting":
        message = f"Starting kubelet. This is {ours}"
    elif reason == "SandboxChanged":
        message = f"Pod sandbox changed, it will be killed and re-created. {ours}"
    elif reason in _PRESSURE_RAISED:
        message = f"Node {node_name} status is now: {reason}. {ours}"
    elif reason in _PRESSURE_OVER:
        message = f"Node {node_name} status is now: {reason}"
    else:
        return (plain,) if plain.type == "Warning" or reason in NORMAL_REASONS else ()
    return (structs.replace(plain, message=message),)


def _offenders(cause: causes.PressureEviction) -> dict[str, str]:
    containers = [each for each in cause.overuses if each.kind == "Container"]
    annotations = {
        "offending_containers": ",".join(each.name for each in containers),
        "offending_containers_usage": ",".join(each.usage for each in containers),
        "starved_resource": cause.resource,
    }
    for each in cause.overuses:
        if each.kind == "Pod":
            annotations |= {"offending_pod": each.name, "offending_pod_usage": each.usage}
    return annotations


def _pod(subject: Subject) -> str:
    return f"{subject.name}_{subject.namespace}({subject.uid})"


def _whole(subject: Subject) -> Subject:
    return structs.replace(subject, container="")


def _killing(cause: ContainerStopping, view: PodView | None) -> str:
    name, stop = cause.container, cause.stop
    spec = view.pod.spec if view else None
    is_init = spec is not None and any(each.name == name for each in spec.init_containers)
    kind, again = ("Init container", "") if is_init else ("Container", ", will be restarted")
    match stop:
        case causes.PostStartFailed():
            return "FailedPostStartHook"
        case causes.ImageChanged():
            return f"{kind} {name} definition changed{again}"
        case causes.ResizeNeedsRestart():
            return f"Container {name} resize requires restart"
        case causes.StateUnknown():
            return f'{kind} is in "unknown" state, try killing it before restart'
        case causes.ProbeFailed():
            words = f"{kind} {name} failed {stop.probe.lower()} probe"
            mains = view.pod.spec.containers if view else ()
            if not view or all(
                c.name != name or view.pod.spec.restart_policy_of(c) != "Never" for c in mains
            ):
                return words + again
            if any(
                each.name != name and not each.state.terminated for each in view.status.container_statuses
            ):
                return words
            return f"Stopping container {name}: {stop.headline}"  # with its last container the pod ends
        case causes.SandboxUnusable():
            return str(cause)
    return f"Stopping container {name}"


def _failed_step(subject: Subject, cause: causes.StepFailed) -> KubeletEvent:
    reason, opening = _STEPS[cause.reason]
    error = cause.output if cause.attempt == opening else str(cause)
    if opening != "Error":  # the others are about the whole pod, and keep gRPC's words around the runtime's
        subject = _whole(subject)
        error = causes.rpc_error(cause.rpc_code, cause.output) if cause.rpc_code else error
    return KubeletEvent(subject, "Warning", reason, f"{opening}: {error}")


def _failed_mount(cause: MountFailed) -> str:
    if cause.stage == "claim":
        names = f"[{cause.volume}]"
        lists = f"unmounted volumes={names}, unattached volumes=[], failed to process volumes={names}"
        return f"Unable to attach or mount volumes: {lists}: {cause.output}"
    return f'MountVolume.{_MOUNT_STAGES[cause.stage]} failed for volume "{cause.volume}" : {cause.output}'


def _resource_summary(cause: ResizeCompleted) -> str:
    def amounts(resources: Resources) -> dict[str, dict[str, str]]:
        kinds = {"limits": resources.limits, "requests": resources.requests}
        return {
            kind: {name: canonical_quantity(values[name]) for name in sorted(values)}
            for kind, values in kinds.items()
            if values
        }

    groups = {"initContainers": cause.init_containers, "containers": cause.containers}
    summary = {
        group: [{"name": name, "resources": amounts(resources)} for name, resources in members.items()]
        for group, members in groups.items()
        if members
    }
    return json.encode(summary).decode()
