"""Derives a pod's conditions from its state and the rest of its status. Pure."""

from collections.abc import Sequence

from nodeagent.model import pod_status as api
from nodeagent.model.causes import DeadlineExceeded, ResizeNeedsRestart
from nodeagent.model.pod import Pod, PodSpec
from nodeagent.pods.lifecycle import rules
from nodeagent.pods.lifecycle.resize import containers_behind
from nodeagent.pods.lifecycle.state import RESIZING, WHOLE_POD, PodState

_Outcome = tuple[bool, str, str]  # of a condition: holds, reason, message
_HOLDS: _Outcome = (True, "", "")


def verdict(spec: PodSpec, status: api.PodStatus, now: PodState) -> api.Phase | None:
    """The final phase, where the conditions tell it. They do so while the pod is still being stopped."""
    mains, inits = status.container_statuses, status.init_container_statuses
    if status.finished:
        is_cut_off = not rules.outcome(spec, now) and not all(each.container_id for each in mains)
        return None if is_cut_off and now.is_leaving else status.phase
    if now.failure:
        return "Failed" if isinstance(now.failure.cause, DeadlineExceeded) else None
    has_failed_early = any(
        each.state.terminated and not each.ready and not container.is_sidecar
        for container, each in zip(spec.init_containers, inits, strict=True)
    )
    is_over = all(each.state.terminated for each in mains) and not any(each.state.running for each in inits)
    return rules.outcome(spec, now) if has_failed_early or is_over else None


def conditions_of(
    pod: Pod, status: api.PodStatus, now: PodState, before: Sequence[api.Condition], time: str
) -> tuple[api.Condition, ...]:
    """In the kubelet's order and words."""
    spec = pod.spec
    earlier = {condition.type: condition for condition in before}
    have_held = {condition.type for condition in before if condition.status == "True"}
    has_sandbox = bool(now.sandboxes and now.sandboxes[0].ready)
    if now.is_held(WHOLE_POD):
        has_sandbox = "PodReadyToStartContainers" in have_held
    end = verdict(spec, status, now)
    containers_ready = _containers_ready(spec, status, end)
    outcomes = _passing(spec, now, has_sandbox, "PodResizeInProgress" in have_held) | {
        "PodReadyToStartContainers": (has_sandbox, "", ""),
        "Initialized": _initialised(spec, status, end, "Initialized" in have_held),
        "Ready": containers_ready,
        "ContainersReady": containers_ready,
        "PodScheduled": _HOLDS,
    }
    if containers_ready == _HOLDS:
        outcomes["Ready"] = _gates(
            spec, pod.gate_conditions | {name: outcome[0] for name, outcome in outcomes.items()}
        )
    conditions = []
    for name, (holds, reason, message) in outcomes.items():
        old = earlier.get(name)
        since = old.last_transition_time if old and (old.status == "True") == holds else time
        generation = status.observed_generation
        if generation and name == "PodResizePending" and now.resize_refusal:
            generation = now.resize_refusal.generation or generation
        conditions.append(
            api.Condition(name, "True" if holds else "False", None, since, reason, message, generation)
        )
    return tuple(conditions)


def _passing(spec: PodSpec, now: PodState, has_sandbox: bool, was_resizing: bool) -> dict[str, _Outcome]:
    """The conditions that a pod has only while they hold."""
    outcomes: dict[str, _Outcome] = {}
    if now.finished:
        if now.failure and now.failure.disruption:
            outcomes["DisruptionTarget"] = (True, "TerminationByKubelet", now.failure.message)
        return outcomes
    if now.is_leaving and not has_sandbox:
        return outcomes
    if now.resize_refusal:
        outcomes["PodResizePending"] = (True, now.resize_refusal.reason, now.resize_refusal.message)
    backoff = now.backoffs.get(RESIZING)
    is_left_to_cgroup = now.resizing and (was_resizing or backoff)  # a container that does not run needs none
    if is_left_to_cgroup or containers_behind(spec, now) or _restarts_for_its_size(now):
        outcomes["PodResizeInProgress"] = (True, "Error", backoff.message) if backoff else _HOLDS
    return outcomes


def _restarts_for_its_size(now: PodState) -> bool:
    last_runs = (next((run for run in runs if run.has_run), None) for runs in now.instances.values())
    return any(run and isinstance(now.health_of(run).failure, ResizeNeedsRestart) for run in last_runs)


def _initialised(
    spec: PodSpec, status: api.PodStatus, end: api.Phase | None, was_initialised: bool
) -> _Outcome:
    if end == "Succeeded":
        return True, "PodCompleted", ""
    incomplete = [
        container.name
        for container, state in zip(spec.init_containers, status.init_container_statuses, strict=True)
        if not (state.started if container.is_sidecar else state.ready)
    ]
    if not incomplete or was_initialised or any(state.container_id for state in status.container_statuses):
        return _HOLDS
    return False, "ContainersNotInitialized", f"containers with incomplete status: [{' '.join(incomplete)}]"


def _containers_ready(spec: PodSpec, status: api.PodStatus, end: api.Phase | None) -> _Outcome:
    if end:
        return False, "PodCompleted" if end == "Succeeded" else "PodFailed", ""
    ready = {
        state.name for state in status.init_container_statuses + status.container_statuses if state.ready
    }
    serving = [c for c in spec.init_containers if c.is_sidecar] + list(spec.containers)
    if unready := [container.name for container in serving if container.name not in ready]:
        return False, "ContainersNotReady", f"containers with unready status: [{' '.join(unready)}]"
    return _HOLDS


def _gates(spec: PodSpec, holding: dict[str, bool]) -> _Outcome:
    unmet = []
    for gate in spec.readiness_gates:
        name = gate.condition_type
        if name not in holding:
            unmet.append(f'corresponding condition of pod readiness gate "{name}" does not exist.')
        elif not holding[name]:
            unmet.append(f'the status of pod readiness gate "{name}" is not "True", but False')
    return (False, "ReadinessGatesNotReady", ", ".join(unmet)) if unmet else _HOLDS
