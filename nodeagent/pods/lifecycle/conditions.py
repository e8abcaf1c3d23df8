"""A pod's conditions, in the kubelet's order and words."""

from collections.abc import Sequence

from nodeagent.model.pod import Pod, PodSpec
from nodeagent.model.pod_status import Condition, PodStatus
from nodeagent.pods.lifecycle.resize import containers_behind
from nodeagent.pods.lifecycle.state import NEEDS_RESTART, PodState
from nodeagent.pods.lifecycle.steps import RESIZING

Finding = tuple[bool, str, str]  # holds, reason, message
HOLDS: Finding = (True, "", "")


def pod_conditions(
    pod: Pod, status: PodStatus, now: PodState, before: Sequence[Condition], time: str
) -> tuple[Condition, ...]:
    spec = pod.spec
    earlier = {condition.type: condition for condition in before}
    was_initialised = "Initialized" in earlier and earlier["Initialized"].status == "True"
    containers_ready = _containers_ready(spec, status)
    findings = {
        "PodReadyToStartContainers": (bool(now.sandboxes and now.sandboxes[0].ready), "", ""),
        "Initialized": _initialised(spec, status, was_initialised),
        "Ready": containers_ready,
        "ContainersReady": containers_ready,
        "PodScheduled": HOLDS,
    }
    if containers_ready == HOLDS:
        findings["Ready"] = _gates(
            spec, pod.gate_conditions | {name: finding[0] for name, finding in findings.items()}
        )
    findings |= _passing(spec, now)
    conditions = []
    for name, (holds, reason, message) in findings.items():
        old = earlier.get(name)
        since = old.last_transition_time if old and (old.status == "True") == holds else time
        conditions.append(
            Condition(
                name, "True" if holds else "False", None, since, reason, message, status.observed_generation
            )
        )
    return tuple(conditions)


def _passing(spec: PodSpec, now: PodState) -> dict[str, Finding]:
    """The conditions that a pod has only while they hold."""
    findings: dict[str, Finding] = {}
    if now.verdict and now.verdict.disruption:
        findings["DisruptionTarget"] = (True, "TerminationByKubelet", now.verdict.message)
    if now.finished:
        return findings
    if now.resize_refusal:
        findings["PodResizePending"] = (True, now.resize_refusal.reason, now.resize_refusal.message)
    if now.resizing or containers_behind(spec, now) or _restarts_for_its_size(now):
        setback = now.setbacks.get(RESIZING)
        findings["PodResizeInProgress"] = (True, "Error", setback.message) if setback else HOLDS
    return findings


def _restarts_for_its_size(now: PodState) -> bool:
    last_runs = (next((run for run in runs if run.has_run), None) for runs in now.instances.values())
    return any(run and now.health_of(run).failure == NEEDS_RESTART for run in last_runs)


def _initialised(spec: PodSpec, status: PodStatus, was_initialised: bool) -> Finding:
    if status.phase == "Succeeded":
        return True, "PodCompleted", ""
    incomplete = [
        container.name
        for container, state in zip(spec.init_containers, status.init_container_statuses, strict=True)
        if not (state.started if container.is_sidecar else state.ready)
    ]
    if not incomplete or was_initialised or any(state.container_id for state in status.container_statuses):
        return HOLDS
    return False, "ContainersNotInitialized", f"containers with incomplete status: [{' '.join(incomplete)}]"


def _containers_ready(spec: PodSpec, status: PodStatus) -> Finding:
    if status.finished:
        return False, "PodCompleted" if status.phase == "Succeeded" else "PodFailed", ""
    ready = {
        state.name for state in status.init_container_statuses + status.container_statuses if state.ready
    }
    serving = [c for c in spec.init_containers if c.is_sidecar] + list(spec.containers)
    if unready := [container.name for container in serving if container.name not in ready]:
        return False, "ContainersNotReady", f"containers with unready status: [{' '.join(unready)}]"
    return HOLDS


def _gates(spec: PodSpec, holding: dict[str, bool]) -> Finding:
    unmet = []
    for gate in spec.readiness_gates:
        name = gate.condition_type
        if name not in holding:
            unmet.append(f'corresponding condition of pod readiness gate "{name}" does not exist.')
        elif not holding[name]:
            unmet.append(f'the status of pod readiness gate "{name}" is not "True", but False')
    return (False, "ReadinessGatesNotReady", ", ".join(unmet)) if unmet else HOLDS
