"""Derives a pod's status, conditions included, from its state. Pure: no I/O and no clock."""

from collections.abc import Iterable, Sequence

from msgspec import Struct, structs

from nodeagent.config.settings import PodSettings
from nodeagent.cri.state import ContainerUser
from nodeagent.model import pod_status as api
from nodeagent.model.causes import ResizeNeedsRestart
from nodeagent.model.node import Node
from nodeagent.model.pod import Container, EphemeralContainer, Pod, PodSpec
from nodeagent.model.times import format_duration, rfc3339
from nodeagent.pods.lifecycle import rules
from nodeagent.pods.lifecycle.resize import containers_behind
from nodeagent.pods.lifecycle.state import RESIZING, WHOLE_POD, Health, Instance, PodState
from nodeagent.pods.resources import qos_class

_NOT_LOCATED = "The container could not be located when the pod was terminated"
NEVER_RAN = api.State(terminated=api.Terminated(137, None, None, "ContainerStatusUnknown", _NOT_LOCATED))
_NO_TRACE = (
    "Unable to get init container status from container runtime and pod has been initialized, "
    "treat it as exited normally"
)
MUST_HAVE_COMPLETED = api.State(terminated=api.Terminated(0, None, None, "Completed", _NO_TRACE))
HANDOVER_SECONDS = 10  # for which a run that we have stopped is still shown, while its successor starts
_HIGHEST_ID = 2**31 - 1  # the API server refuses a status with a higher user or group

_Outcome = tuple[bool, str, str]  # of a condition: holds, reason, message
_HOLDS: _Outcome = (True, "", "")


class StatusContext(Struct, frozen=True):
    node: Node
    settings: PodSettings
    runtime_name: str
    wall: float
    monotonic: float


def pod_status(pod: Pod, now: PodState, before: api.PodStatus | None, around: StatusContext) -> api.PodStatus:
    spec = pod.spec
    had_ended = before is not None and before.finished
    if had_ended or _only_clean_up_is_left(spec, now):
        now = structs.replace(now, finished=True)
    shown = {status.name: status for status in before.all_containers()} if before else {}

    def statuses(containers: Iterable[Container]) -> tuple[api.ContainerStatus, ...]:
        return tuple(_container_status(pod, c, now, shown.get(c.name), around) for c in containers)

    inits = statuses(spec.init_containers)
    host_ips = _one_of_each_family(around.node.ips, around.node)
    ips = pod_ips(spec, now, around.node)
    if before and had_ended:  # the node's address may change, but no longer this pod's
        host_ips, ips = tuple(address.ip for address in before.host_ips), ()
    if not ips and before and (now.finished or now.is_leaving or rules.outcome(spec, now)):
        ips = tuple(address.ip for address in before.pod_ips)
    status = api.PodStatus(
        phase=before.phase if before and had_ended else _phase(spec, now, inits),
        reason=now.failure.reason if now.failure else "",
        message=now.failure.message if now.failure else "",
        host_ip=host_ips[0] if host_ips else "",
        host_ips=tuple(map(api.Address, host_ips)),
        pod_ip=ips[0] if ips else "",
        pod_ips=tuple(map(api.Address, ips)),
        start_time=before.start_time if before else rfc3339(around.wall),
        init_container_statuses=inits,
        container_statuses=statuses(sorted(spec.containers, key=lambda c: c.name)),
        ephemeral_container_statuses=statuses(sorted(spec.ephemeral_containers, key=lambda c: c.name)),
        qos_class=qos_class(spec),
        observed_generation=0 if pod.is_static else pod.metadata.generation,
    )
    conditions = _conditions(pod, status, now, before.conditions if before else (), rfc3339(around.wall))
    return structs.replace(status, conditions=conditions)


def pod_ips(spec: PodSpec, now: PodState, node: Node) -> tuple[str, ...]:
    return _one_of_each_family(node.ips if spec.host_network else now.ips, node)


def next_change(now: PodState, time: float) -> float | None:
    """When the status may change with nothing else changing."""
    ends = (ended + HANDOVER_SECONDS for key, ended in now.ended.items() if _was_stopped(key, now))
    return min((end for end in ends if end > time), default=None)


def _was_stopped(instance_id: str, now: PodState) -> bool:
    return instance_id in now.health and bool(now.health[instance_id].failure)


def _only_clean_up_is_left(spec: PodSpec, now: PodState) -> bool:
    """A disk that refuses the clean-up must not hide that the pod has ended."""
    is_stuck = WHOLE_POD in now.backoffs and now.is_quiet and not now.busy
    return is_stuck and (now.is_leaving or rules.outcome(spec, now) is not None)


def _one_of_each_family(ips: Sequence[str], node: Node) -> tuple[str, ...]:
    """The API server takes no more. The node's first family comes first."""
    first_of_family = {":" in ip: ip for ip in reversed(ips)}
    prefers_v6 = bool(node.ips) and ":" in node.ips[0]
    return tuple(first_of_family[v6] for v6 in (prefers_v6, not prefers_v6) if v6 in first_of_family)


def _phase(spec: PodSpec, now: PodState, inits: Sequence[api.ContainerStatus]) -> api.Phase:
    if now.finished:
        last_runs = (
            next((i for i in now.instances.get(c.name, ()) if i.has_run), None) for c in spec.containers
        )
        all_succeeded = all(run and run.succeeded for run in last_runs)
        return rules.outcome(spec, now) or ("Succeeded" if all_succeeded else "Failed")
    initialised = all(s.ready or c.is_sidecar for c, s in zip(spec.init_containers, inits, strict=True))
    return "Running" if initialised and all(_has_started(c, now) for c in spec.containers) else "Pending"


def _has_started(container: Container, now: PodState) -> bool:
    """A first run counts once its postStart hook has returned."""
    return any(
        run.state == "exited" or (run.is_alive and not _awaits_hook(container, now.health_of(run)))
        for run in now.instances.get(container.name, ())
    )


def _awaits_hook(container: Container, health: Health) -> bool:
    return container.lifecycle.post_start is not None and not health.hook_done


def _container_status(
    pod: Pod, container: Container, now: PodState, shown: api.ContainerStatus | None, around: StatusContext
) -> api.ContainerStatus:
    runs = [i for i in now.instances.get(container.name, ()) if i.has_run]
    last = runs[0] if runs else None
    if last and shown and shown.state.running and _is_handing_over(pod.spec, container, last, now, around):
        return structs.replace(shown, ready=shown.ready and _stays_ready(container, now.health_of(last)))
    states = [_state(run, around.runtime_name) for run in runs[:2]]
    if last is None and now.finished and container in pod.spec.containers and _was_initialised(pod.spec, now):
        states = [NEVER_RAN]
    elif last is None and _has_had_its_turn(pod.spec, container, now):
        states = [MUST_HAVE_COMPLETED]
    elif waiting := _waiting(pod, container, last, now, around):
        states = [api.State(waiting=waiting), *(state for state in states if state.terminated)]
    state, last_state = [*states, api.State()][:2]
    health = now.health_of(last) if last and state.running else None
    if container in pod.spec.init_containers and not container.is_sidecar:
        ready = bool(state.terminated and state.terminated.exit_code == 0)
    else:
        is_serving = health is not None and health.ready and _stays_ready(container, health)
        ready = is_serving and not isinstance(container, EphemeralContainer)
    in_force = now.resources_of(last) if last and state.running else container.resources
    resources = {"limits": in_force.limits, "requests": in_force.requests}
    return api.ContainerStatus(
        name=container.name,
        state=state,
        last_state=last_state,
        ready=ready,
        started=bool(health and health.started),
        restart_count=last.attempt if last else 0,
        image=last.image if last else container.image,
        image_id=last.image_ref if last else "",
        container_id=f"{around.runtime_name}://{last.id}" if last else "",
        allocated_resources=(container.resources.requests or None) if last else None,
        resources={kind: amounts for kind, amounts in resources.items() if amounts} if last else None,
        volume_mounts=tuple(
            api.MountStatus(m.name, m.mount_path, m.read_only, _recursion(m.read_only, m.recursive_read_only))
            for m in container.volume_mounts
        ),
        user=_user(last.user) if last and last.user else None,
    )


def _has_had_its_turn(spec: PodSpec, container: Container, now: PodState) -> bool:
    is_init = container in spec.init_containers and not container.is_sidecar
    return is_init and container.name not in now.backoffs and any(now.latest(c.name) for c in spec.containers)


def _is_handing_over(
    spec: PodSpec, container: Container, last: Instance, now: PodState, around: StatusContext
) -> bool:
    """The kubelet stops and restarts a container in one go, and publishes nothing in between."""
    return (
        last.state == "exited"
        and _was_stopped(last.id, now)
        and around.monotonic < now.ended[last.id] + HANDOVER_SECONDS
        and any(sandbox.ready and sandbox.id == last.sandbox_id for sandbox in now.sandboxes)
        and container.name not in now.backoffs
        and not (now.finished or now.is_leaving or rules.outcome(spec, now))
        and rules.runs_again(spec, container, last, now)
        and not _back_off(last, now, around)
    )


def _stays_ready(container: Container, health: Health) -> bool:
    """Once it is to be stopped, its readiness probe no longer runs to say when it has ceased to serve."""
    return not health.failure or (health.is_replaced and not container.readiness_probe)


def _back_off(last: Instance, now: PodState, around: StatusContext) -> float:
    return 0 if now.health_of(last).is_replaced else rules.back_off(last, around.settings)


def _user(user: ContainerUser) -> api.User | None:
    is_valid = all(0 <= each <= _HIGHEST_ID for each in (user.uid, user.gid, *user.supplemental_groups))
    return api.User(api.LinuxUser(*structs.astuple(user))) if is_valid else None


def _was_initialised(spec: PodSpec, now: PodState) -> bool:
    """Of a pod that has finished, and may have lost its sandbox."""
    if not spec.init_containers:
        return True
    last = spec.init_containers[-1]
    run = now.latest(last.name)
    return run is not None and (now.health_of(run).started if last.is_sidecar else run.succeeded)


def _recursion(read_only: bool, asked: str) -> str:
    return "" if not read_only else "Enabled" if asked == "Enabled" else "Disabled"


def _state(run: Instance, runtime_name: str) -> api.State:
    started = rfc3339(run.started_at / 1e9)
    if run.state == "running":
        return api.State(running=api.Running(started))
    if run.state == "unknown":
        return api.State(waiting=api.Waiting("ContainerStatusUnknown", "the runtime does not know its state"))
    finished = rfc3339(run.finished_at / 1e9)
    container_id = f"{runtime_name}://{run.id}"
    return api.State(
        terminated=api.Terminated(run.exit_code, started, finished, run.reason, run.message, container_id)
    )


def _waiting(
    pod: Pod, container: Container, last: Instance | None, now: PodState, around: StatusContext
) -> api.Waiting | None:
    """Why the container is not running, if it is meant to."""
    spec = pod.spec
    held_up = now.backoffs.get(WHOLE_POD)
    reason = "PodInitializing" if spec.init_containers else "ContainerCreating"
    not_yet = api.Waiting(reason, held_up.message if held_up else "")
    backoff = now.backoffs.get(container.name)
    if last is None:
        return api.Waiting(backoff.reason, backoff.message) if backoff and not now.finished else not_yet
    health = now.health_of(last)
    awaits_hook = _awaits_hook(container, health)
    if last.is_alive:
        return not_yet if awaits_hook else None
    if now.finished or now.is_leaving or rules.outcome(spec, now):
        return None
    runs_again = rules.runs_again(spec, container, last, now)
    starts_over = container in spec.init_containers and last.sandbox_id != now.sandbox_id
    if backoff and (runs_again or starts_over):
        return api.Waiting(backoff.reason, backoff.message)
    if not runs_again:
        return None  # an init container that starts over stays completed until it does, as in the kubelet
    if starts_over:
        return not_yet
    if delay := _back_off(last, now, around):
        where = f"container={container.name} pod={pod.metadata.name}_{pod.metadata.namespace}({pod.uid})"
        return api.Waiting(
            "CrashLoopBackOff", f"back-off {format_duration(int(delay * 1e9))} restarting failed {where}"
        )
    if not health.failure:
        return None
    # Not `terminated`: with code 0, or under Never, the API server would hold it to that for good.
    hook_failed = awaits_hook and not health.is_replaced
    return api.Waiting("PostStartHookError", str(health.failure)) if hook_failed else not_yet


def _conditions(
    pod: Pod, status: api.PodStatus, now: PodState, before: Sequence[api.Condition], time: str
) -> tuple[api.Condition, ...]:
    """In the kubelet's order and words."""
    spec = pod.spec
    earlier = {condition.type: condition for condition in before}
    was_initialised = "Initialized" in earlier and earlier["Initialized"].status == "True"
    containers_ready = _containers_ready(spec, status)
    outcomes = {
        "PodReadyToStartContainers": (bool(now.sandboxes and now.sandboxes[0].ready), "", ""),
        "Initialized": _initialised(spec, status, was_initialised),
        "Ready": containers_ready,
        "ContainersReady": containers_ready,
        "PodScheduled": _HOLDS,
    }
    if containers_ready == _HOLDS:
        outcomes["Ready"] = _gates(
            spec, pod.gate_conditions | {name: outcome[0] for name, outcome in outcomes.items()}
        )
    outcomes |= _passing(spec, now)
    conditions = []
    for name, (holds, reason, message) in outcomes.items():
        old = earlier.get(name)
        since = old.last_transition_time if old and (old.status == "True") == holds else time
        conditions.append(
            api.Condition(
                name, "True" if holds else "False", None, since, reason, message, status.observed_generation
            )
        )
    return tuple(conditions)


def _passing(spec: PodSpec, now: PodState) -> dict[str, _Outcome]:
    """The conditions that a pod has only while they hold."""
    outcomes: dict[str, _Outcome] = {}
    if now.failure and now.failure.disruption:
        outcomes["DisruptionTarget"] = (True, "TerminationByKubelet", now.failure.message)
    if now.finished:
        return outcomes
    if now.resize_refusal:
        outcomes["PodResizePending"] = (True, now.resize_refusal.reason, now.resize_refusal.message)
    if now.resizing or containers_behind(spec, now) or _restarts_for_its_size(now):
        backoff = now.backoffs.get(RESIZING)
        outcomes["PodResizeInProgress"] = (True, "Error", backoff.message) if backoff else _HOLDS
    return outcomes


def _restarts_for_its_size(now: PodState) -> bool:
    last_runs = (next((run for run in runs if run.has_run), None) for runs in now.instances.values())
    return any(run and isinstance(now.health_of(run).failure, ResizeNeedsRestart) for run in last_runs)


def _initialised(spec: PodSpec, status: api.PodStatus, was_initialised: bool) -> _Outcome:
    if status.phase == "Succeeded":
        return True, "PodCompleted", ""
    incomplete = [
        container.name
        for container, state in zip(spec.init_containers, status.init_container_statuses, strict=True)
        if not (state.started if container.is_sidecar else state.ready)
    ]
    if not incomplete or was_initialised or any(state.container_id for state in status.container_statuses):
        return _HOLDS
    return False, "ContainersNotInitialized", f"containers with incomplete status: [{' '.join(incomplete)}]"


def _containers_ready(spec: PodSpec, status: api.PodStatus) -> _Outcome:
    if status.finished:
        return False, "PodCompleted" if status.phase == "Succeeded" else "PodFailed", ""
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
