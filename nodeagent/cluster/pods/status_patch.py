"""The strategic merge patch that brings the API server's status of a pod up to ours. Pure."""

import msgspec
from msgspec import structs

from nodeagent.cluster.api.seam import Json
from nodeagent.model.pod import PodSpec
from nodeagent.model.pod_status import RESIZE_CONDITIONS, ContainerStatus, PodStatus, State, Terminated

_CLEARED_WHEN_UNSET = ("reason", "message", "podIP", "podIPs")
_WRITTEN_ONCE = ("startTime", "qosClass")
_MERGED_LISTS = ("podIPs", "hostIPs")  # the server would add to these
_READINESS = ("Ready", "ContainersReady")
_CONTAINER_LISTS = ("initContainerStatuses", "containerStatuses", "ephemeralContainerStatuses")
_PARTS = (
    *((name,) for name in _CONTAINER_LISTS),
    ("podIP", "podIPs"),
    ("hostIP", "hostIPs"),
    ("conditions", "$setElementOrder/conditions"),
)


def status_patch(status: PodStatus, theirs: Json) -> Json:
    """Empty if there is nothing to say. What others have written stays."""
    has_ended = theirs.get("phase") in ("Succeeded", "Failed")
    if has_ended and shows_later_runs(theirs, status):
        return {}  # ours is from a record that the disk did not let us bring up to date
    ours = status.as_the_kubelets()
    if has_ended and theirs["phase"] != status.phase:
        if not status.finished:
            return {}
        ours |= {name: theirs.get(name) for name in ("phase", "reason", "message")}
    if status.conditions:  # else it is refused or waits its turn, and has nothing to say of its containers
        ours = dict.fromkeys(_CONTAINER_LISTS) | ours
    elif status.finished and shown_running(theirs):  # it has run here, and no trace of it is left
        ours |= dict.fromkeys(_CONTAINER_LISTS)
        over = {"status": "False", "reason": "PodFailed", "lastTransitionTime": status.start_time}
        ours["conditions"] = [
            each | over for each in theirs.get("conditions") or () if each["type"] in _READINESS
        ]
    # Such a pod may have no record, and then a restart of the agent forgets since when it has been so.
    is_unstarted = status.phase == "Pending" and not any(
        each.container_id for each in status.all_containers()
    )
    patch = _conditions_patch(ours.pop("conditions", []), theirs.get("conditions") or [], is_unstarted)
    for name, value in (dict.fromkeys(_CLEARED_WHEN_UNSET) | ours).items():
        if value != theirs.get(name) and not (name in _WRITTEN_ONCE and theirs.get(name)):
            patch[name] = [*value, {"$patch": "replace"}] if value and name in _MERGED_LISTS else value
    if "phase" in patch and status.finished:
        # After an etcd restore the server has less than `theirs`, and no container may run in an ended pod.
        patch |= {name: ours[name] for name in _CONTAINER_LISTS if ours.get(name)}
    return patch


def shows_later_runs(theirs: Json, status: PodStatus) -> bool:
    counts = _restart_counts(theirs)
    return any(s.container_id and s.restart_count < counts.get(s.name, 0) for s in status.all_containers())


def _restart_counts(theirs: Json) -> dict[str, int]:
    return {each["name"]: each.get("restartCount", 0) for each in _containers(theirs)}


def shown_running(theirs: Json) -> set[str]:
    """The containers' IDs."""
    running = (each for each in _containers(theirs) if "running" in (each.get("state") or ()))
    return {each.get("containerID", "").partition("://")[2] for each in running}


def _containers(theirs: Json) -> list[Json]:
    return [each for name in _CONTAINER_LISTS for each in theirs.get(name) or ()]


def in_parts(patch: Json) -> list[Json]:
    """Patches that each stand alone. The phase comes last: whoever sees it end reads the rest at once."""
    parts = [{name: patch[name] for name in names if name in patch} for names in _PARTS]
    rest = {name: value for name, value in patch.items() if not any(name in names for names in _PARTS)}
    return [part for part in (*parts, rest) if part]


def _conditions_patch(ours: list[Json], theirs: list[Json], keeps_times: bool) -> Json:
    stored = {condition["type"]: condition for condition in theirs}
    changes = []
    for condition in ours:
        old = stored.get(condition["type"], {})
        is_schedulers = condition["type"] == "PodScheduled"
        if (keeps_times or is_schedulers) and old.get("status") == condition["status"]:
            condition["lastTransitionTime"] = old.get("lastTransitionTime")
            if condition.get("lastProbeTime"):
                condition["lastProbeTime"] = condition["lastTransitionTime"]
        if condition != old:
            changes.append(dict.fromkeys(old) | condition)
    kept = [condition["type"] for condition in ours]
    over = [name for name in RESIZE_CONDITIONS if name in stored and name not in kept]
    changes += [{"type": name, "$patch": "delete"} for name in over]
    if not changes:
        return {}
    order = [name for name in stored if name not in kept and name not in over] + kept
    return {"conditions": changes, "$setElementOrder/conditions": [{"type": name} for name in order]}


def allowed_after(status: PodStatus, theirs: Json, spec: PodSpec, trusts_policy: bool = True) -> PodStatus:
    """The nearest to `status` that the server takes. Once that is stored, the next may be nearer.

    Its rule is that a container which has ended for good stays ended. It judges each write against what it
    has stored, which may be older than our last status, or wrong.
    Without `trusts_policy` every end counts as final: a newer server may read fields that we ignore.
    """
    policy = spec.restart_policy if trusts_policy else "Never"
    sidecars = {container.name for container in spec.init_containers if container.is_sidecar}
    inits = {n: s for n, s in _ended(theirs, "initContainerStatuses", policy).items() if n not in sidecars}
    mains = _ended(theirs, "containerStatuses", "Never")
    for container in spec.containers if trusts_policy else ():  # the server reads no other's restart rules
        if container.name in mains and spec.restarts(container, mains[container.name].get("exitCode", 0)):
            del mains[container.name]
    debuggers = _ended(theirs, "ephemeralContainerStatuses", "Never")
    kept = tuple(_kept_ended(s, inits) for s in status.init_container_statuses)
    # Neither an init container that cannot be shown to run nor the wait for a final phase makes it Pending.
    is_ending = any(condition.reason in ("PodCompleted", "PodFailed") for condition in status.conditions)
    stays_running = (kept != status.init_container_statuses or is_ending) and theirs.get("phase") == "Running"
    counts = _restart_counts(theirs)

    def counted(s: ContainerStatus) -> ContainerStatus:
        """As under the kubelet, a container of which the node has no trace keeps its count."""
        return s if s.container_id else structs.replace(s, restart_count=counts.get(s.name, 0))

    return structs.replace(
        status,
        phase="Running" if stays_running and status.phase == "Pending" else status.phase,
        init_container_statuses=tuple(map(counted, kept)),
        # Its stored end is untrue, and would stay so for the pod's life. Left out once, it can come back.
        container_statuses=tuple(
            counted(s) for s in status.container_statuses if s.state.terminated or s.name not in mains
        ),
        ephemeral_container_statuses=tuple(
            _kept_ended(s, debuggers) for s in status.ephemeral_container_statuses
        ),
    )


def _ended(theirs: Json, field: str, policy: str) -> dict[str, Json]:
    return {
        stored["name"]: end
        for stored in theirs.get(field) or ()
        if (end := (stored.get("state") or {}).get("terminated"))
        if policy == "Never" or (policy == "OnFailure" and not end.get("exitCode"))
    }


def _kept_ended(status: ContainerStatus, ended: dict[str, Json]) -> ContainerStatus:
    """An init container runs again in a new sandbox. As under the kubelet, only that run's end is shown."""
    if status.state.terminated or status.name not in ended:
        return status
    stored = {"startedAt": None, "finishedAt": None} | ended[status.name]
    end = status.last_state.terminated or msgspec.convert(stored, Terminated)
    return structs.replace(
        status, state=State(terminated=end), last_state=State(), ready=end.exit_code == 0, started=False
    )
