"""Whether a case has settled: what its status still owes, given its spec and what really runs.

Both agents are held to the same conditions. One that never meets them is noted as such, and compared.
"""

import json

from tests.support.parity import pod_view, steering
from tests.support.parity.processes import Task, tasks_of

_STARTING = ("ContainerCreating", "PodInitializing")
_SET_UP_FAILURES = {
    "FailedMount",
    "FailedCreatePodSandBox",
    "FailedCreatePodContainer",
    "Failed",
    "FailedSync",
}
_NEAR_DEADLINE = 60  # an activeDeadlineSeconds that is worth waiting for


class UnderWay(Exception):
    """Says what has yet to happen."""


def is_stuck(play):
    """Raises UnderWay. Otherwise: whether the pod rests only because something keeps failing."""
    pod = play.pod
    if pod is None:
        _require(not play.folder.exists(), "the pod's folder to go")
        _require(not tasks_of(play.lab, play.uid), "the pod's processes to end")
        return False
    metadata = pod["metadata"]
    _require("deletionTimestamp" not in metadata or metadata.get("finalizers"), "the pod to go")
    if pod_view.has_ended(pod):
        _require(not pod_view.running_ids(pod), "the containers' last status")
        _require(not tasks_of(play.lab, play.uid), "the pod's processes to end")
        return False
    _require("deletionTimestamp" not in metadata, "the pod to end")
    _require("startTime" in pod["status"], "a first status")
    _require(pod["spec"].get("activeDeadlineSeconds", 1e9) > _NEAR_DEADLINE, "the pod's deadline")
    _require(pod["status"].get("observedGeneration") == metadata["generation"], "the spec to be observed")
    return _containers_are_stuck(play, pod)


def _containers_are_stuck(play, pod):
    stuck = held_up = goes_on = False
    for container in pod_view.containers(pod).values():
        if held_up and container.state == "waiting" and container.sort != "ephemeralContainers":
            continue
        fails = container.name in play.crashing or _CHECKS[container.state](play, container)
        stuck |= fails
        is_over = container.state == "terminated" and not fails
        if container.sort == "containers":
            goes_on |= not is_over
        elif container.is_sidecar:
            held_up |= not container.status.get("started")
        elif container.sort == "initContainers":
            _require(not (is_over and container.details["exitCode"]), "the pod to fail")
            held_up |= not is_over
    _require(goes_on or held_up, "the pod to end")
    return stuck


def _unreported(play, container):
    raise UnderWay(f"a status of {container.name}")


def _waiting(play, container):
    reason = container.details.get("reason")
    _require(reason != "CrashLoopBackOff", f"{container.name} to restart")
    if reason in pod_view.PULL_RETRIES:
        shown = {one.details.get("reason") for one in play.versions_of(container.name)}
        _require("ImagePullBackOff" in shown, f"{container.name} to back off")
    elif reason in _STARTING:
        _require(
            any(event["reason"] in _SET_UP_FAILURES for event in play.events), f"{container.name} to start"
        )
    return True


def _terminated(play, container):
    policy = container.spec.get("restartPolicy", play.pod["spec"]["restartPolicy"])
    for codes in (rule["exitCodes"] for rule in container.spec.get("restartPolicyRules", ())):
        matches = (container.details["exitCode"] in codes["values"]) == (codes["operator"] == "In")
        _require(not matches, f"{container.name} to restart")
    if container.sort == "ephemeralContainers" or policy == "Never":
        return False
    restarts_always = policy == "Always" and (container.sort == "containers" or container.is_sidecar)
    _require(not restarts_always and container.details["exitCode"] == 0, f"{container.name} to restart")
    return False


def _running(play, container):
    name, task = container.name, Task(play.lab, container.status["containerID"])
    _require(task.is_alive, f"the end of {name} to be reported")
    if container.is_steered:
        _require(task.is_listening, f"{name} to run its commands")
    if container.sort == "initContainers" and not container.is_sidecar:
        _require(container.is_steered, f"{name} to end")
        return False
    if container.sort == "ephemeralContainers":
        return False
    if not container.status.get("started"):
        return _fails_by_itself(play, container, "startup")
    _require(not (_obeys(container, "liveness") and task.fails("liveness")), f"{name} to be stopped")
    if _obeys(container, "readiness") and task.fails("readiness"):
        _require(not container.status["ready"], f"{name} to turn unready")
        return False
    return not container.status["ready"] and _fails_by_itself(play, container, "readiness")


def _obeys(container, probe):
    said = json.dumps(container.spec.get(f"{probe}Probe"))
    return steering.FAIL_FILE + probe in said or f'"/{probe}"' in said


def _fails_by_itself(play, container, probe):
    about = [event for event in play.events if event["reason"] == "Unhealthy"]
    has_failed = any(
        f"{{{container.name}}}" in event["involvedObject"].get("fieldPath", "") for event in about
    )
    _require(has_failed and not _obeys(container, probe), f"{container.name} to pass its {probe} probe")
    return True


def _require(condition, what):
    if not condition:
        raise UnderWay(what)


_CHECKS = {"": _unreported, "waiting": _waiting, "terminated": _terminated, "running": _running}
