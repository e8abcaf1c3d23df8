"""Derives a pod's status from its state. Pure: no I/O and no clock."""

from collections.abc import Iterable, Sequence

from msgspec import Struct, structs

from nodeagent.config.settings import PodSettings
from nodeagent.cri.state import ContainerUser, RuntimeInfo
from nodeagent.model import pod_status as api
from nodeagent.model.causes import PostStartFailed, PullBackOff, SandboxUnusable
from nodeagent.model.node import Node
from nodeagent.model.pod import Container, EphemeralContainer, Pod, PodSpec, VolumeMount
from nodeagent.model.times import format_duration, rfc3339
from nodeagent.pods.errors import CLEANUP_FAILED, UNPREPARE_FAILED
from nodeagent.pods.lifecycle import rules
from nodeagent.pods.lifecycle.conditions import conditions_of, verdict
from nodeagent.pods.lifecycle.resize import as_read_back
from nodeagent.pods.lifecycle.state import WHOLE_POD, Health, Instance, PodState, StepBackoff, fit_for_status
from nodeagent.pods.resources import qos_class

_NOT_LOCATED = "The container could not be located when the pod was terminated"
NEVER_RAN = api.State(terminated=api.Terminated(137, None, None, "ContainerStatusUnknown", _NOT_LOCATED))
_NO_TRACE = (
    "Unable to get init container status from container runtime and pod has been initialized, "
    "treat it as exited normally"
)
MUST_HAVE_COMPLETED = api.State(terminated=api.Terminated(0, None, None, "Completed", _NO_TRACE))
_HIGHEST_ID = 2**31 - 1  # the API server refuses a status with a higher user or group


class StatusContext(Struct, frozen=True):
    node: Node
    settings: PodSettings
    runtime_name: str
    wall: float
    monotonic: float
    runtime: RuntimeInfo | None = None
    cfs_quota: bool = True
    shows_stop_signal: bool = False


def pod_status(pod: Pod, now: PodState, before: api.PodStatus | None, around: StatusContext) -> api.PodStatus:
    spec = pod.spec
    had_ended = before is not None and before.finished
    if had_ended or now.finished or _only_clean_up_is_left(spec, now):
        now = structs.replace(now, finished=True, held=frozenset())
    shown = {status.name: status for status in before.all_containers()} if before else {}

    def statuses(containers: Iterable[Container]) -> tuple[api.ContainerStatus, ...]:
        derived = (_container_status(pod, c, now, shown.get(c.name), around) for c in containers)
        return tuple(_not_resized(each, shown.get(each.name)) if had_ended else each for each in derived)

    inits = statuses(spec.init_containers)
    debuggers = (c for c in spec.ephemeral_containers if not had_ended or c.name in shown)
    host_ips = _one_of_each_family(around.node.ips, around.node)
    ips = pod_ips(spec, now, around.node)
    if before and had_ended:  # the node's address may change, but no longer this pod's
        host_ips, ips = tuple(address.ip for address in before.host_ips), ()
    if before and (now.is_held(WHOLE_POD) or (not ips and _keeps_its_address(spec, now))):
        ips = tuple(address.ip for address in before.pod_ips)
    failure = now.failure if now.finished else None
    status = api.PodStatus(
        phase=before.phase if before and (had_ended or now.held) else _phase(spec, now, inits),
        reason=failure.reason if failure else "",
        message=failure.message if failure else "",
        host_ip=host_ips[0] if host_ips else "",
        host_ips=tuple(map(api.Address, host_ips)),
        pod_ip=ips[0] if ips else "",
        pod_ips=tuple(map(api.Address, ips)),
        start_time=before.start_time if before else rfc3339(around.wall),
        init_container_statuses=inits,
        container_statuses=statuses(sorted(spec.containers, key=lambda c: c.name)),
        ephemeral_container_statuses=statuses(sorted(debuggers, key=lambda c: c.name)),
        qos_class=qos_class(spec),
        observed_generation=0 if pod.is_static else pod.metadata.generation,
    )
    if before and had_ended:  # the kubelet no longer looks at its spec
        status = structs.replace(status, observed_generation=before.observed_generation)
    if before and not status.finished and verdict(spec, status, now):
        status = structs.replace(status, phase=before.phase)  # the next phase is the final one
    conditions = conditions_of(pod, status, now, before.conditions if before else (), rfc3339(around.wall))
    return structs.replace(status, conditions=conditions)


def pod_ips(spec: PodSpec, now: PodState, node: Node) -> tuple[str, ...]:
    return _one_of_each_family(node.ips if spec.host_network else now.ips, node)


def _keeps_its_address(spec: PodSpec, now: PodState) -> bool:
    """In its status, when its sandbox is no longer ready."""
    return now.finished or now.is_leaving or not now.is_quiet or rules.outcome(spec, now) is not None


def _only_clean_up_is_left(spec: PodSpec, now: PodState) -> bool:
    """A disk that refuses the clean-up must not hide that the pod has ended.

    A claim that may still be prepared does hide it: the cluster would give its devices away.
    """
    reason = backoff.reason if (backoff := now.backoffs.get(WHOLE_POD)) else ""
    may_hold_claims = reason == UNPREPARE_FAILED or (bool(spec.resource_claims) and reason != CLEANUP_FAILED)
    is_stuck = backoff is not None and now.is_quiet and not now.busy and not may_hold_claims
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
    if any(s.state.running for s in inits) and not _has_got_to_its_containers(spec, now):
        return "Pending"  # again, if it has lost its sandbox
    return "Running" if initialised and all(_has_started(c, now) for c in spec.containers) else "Pending"


def _has_got_to_its_containers(spec: PodSpec, now: PodState) -> bool:
    ready = {sandbox.id for sandbox in now.sandboxes if sandbox.ready}
    return any((run := now.latest(c.name)) and run.sandbox_id in ready for c in spec.containers)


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
    if shown and now.is_held(container.name):
        return _with_probe_results(container, shown, now)
    runs = [i for i in now.instances.get(container.name, ()) if i.has_run]
    last = runs[0] if runs else None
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
        ready = bool(health and health.ready) and not isinstance(container, EphemeralContainer)
    in_force = container.resources
    if last and state.running:
        in_force = as_read_back(pod.spec, container, last, now, around.cfs_quota)
    claims = [
        {"name": c.name} | ({"request": c.request} if c.request else {}) for c in container.resources.claims
    ]
    resources = {"limits": in_force.limits, "requests": in_force.requests, "claims": claims}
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
            api.MountStatus(m.name, m.mount_path, m.read_only, _recursion(m, now, around.runtime))
            for m in container.volume_mounts
        ),
        user=_user(last.user) if last and last.user else None,
        stop_signal=last.stop_signal if last and around.shows_stop_signal else "",
    )


def _not_resized(status: api.ContainerStatus, shown: api.ContainerStatus | None) -> api.ContainerStatus:
    """A pod that has ended is allocated nothing new."""
    if not (shown and shown.state.terminated and shown.container_id == status.container_id):
        return status
    return structs.replace(status, resources=shown.resources, allocated_resources=shown.allocated_resources)


def _with_probe_results(
    container: Container, shown: api.ContainerStatus, now: PodState
) -> api.ContainerStatus:
    """These alone change in the middle of a sync."""
    run = next((i for i in now.instances.get(container.name, ()) if shown.container_id.endswith(i.id)), None)
    if not (run and shown.state.running and (container.readiness_probe or container.startup_probe)):
        return shown
    health = now.health_of(run)
    return structs.replace(shown, ready=health.ready, started=health.started)


def _has_had_its_turn(spec: PodSpec, container: Container, now: PodState) -> bool:
    is_init = container in spec.init_containers and not container.is_sidecar
    return is_init and container.name not in now.backoffs and any(now.latest(c.name) for c in spec.containers)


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


def _recursion(mount: VolumeMount, now: PodState, runtime: RuntimeInfo | None) -> str:
    if mount.recursive_read_only != "IfPossible":
        return mount.recursive_read_only if mount.read_only else ""
    name = now.sandboxes[0].runtime_handler if now.sandboxes else ""
    handler = runtime.handler(name) if runtime and name else runtime
    return "Enabled" if handler and handler.recursive_read_only_mounts else "Disabled"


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
    backoff, is_news = now.backoffs.get(container.name), container.name in now.news
    if last is None:
        is_tried_again = backoff and not (now.finished or now.is_leaving)
        return _after_failed_step(backoff, is_news) if backoff and is_tried_again else not_yet
    health = now.health_of(last)
    if last.is_alive:
        return not_yet if _awaits_hook(container, health) else None
    if now.finished or now.is_leaving or rules.outcome(spec, now):
        return None
    runs_again = rules.runs_again(spec, container, last, now)
    starts_over = container in spec.init_containers and last.sandbox_id != now.sandbox_id
    if backoff and (runs_again or starts_over):
        return _after_failed_step(backoff, is_news)
    if not runs_again:
        return None  # an init container that starts over stays completed until it does, as in the kubelet
    if starts_over:
        return not_yet
    hook_failed = isinstance(health.failure, PostStartFailed)
    delay = rules.back_off(spec, last, now, around.settings)
    if delay and not (is_news and (hook_failed or not health.failure)):
        where = f"container={container.name} pod={_full_name(pod)}"
        return api.Waiting(
            "CrashLoopBackOff", f"back-off {format_duration(int(delay * 1e9))} restarting failed {where}"
        )
    if isinstance(health.failure, PostStartFailed):
        return api.Waiting("PostStartHookError", _hook_message(pod, container, health.failure))
    if last.failed_to_start:
        return api.Waiting("RunContainerError", fit_for_status(last.message))
    # With code 0 under OnFailure, or under Never, the API server would hold it to `terminated` for good.
    may_show_its_end = spec.restart_policy_of(container) == "Always" or last.exit_code != 0
    is_left_behind = isinstance(health.failure, SandboxUnusable) and may_show_its_end
    return None if not health.failure or is_left_behind else not_yet


def _hook_message(pod: Pod, container: Container, failure: PostStartFailed) -> str:
    hook = container.lifecycle.post_start
    if hook and hook.exec:
        which = f"Exec lifecycle hook ([{' '.join(hook.exec.command)}])"
    elif hook and hook.http_get:
        which = f"HTTP lifecycle hook ({hook.http_get.path})"
    else:
        return f"Cannot run handler: {failure.output}"
    where = f'for Container "{container.name}" in Pod "{_full_name(pod)}"'
    return fit_for_status(f"{which} {where} failed - error: {failure.output}")


def _full_name(pod: Pod) -> str:
    return f"{pod.metadata.name}_{pod.metadata.namespace}({pod.uid})"


def _after_failed_step(backoff: StepBackoff, is_news: bool) -> api.Waiting:
    if is_news and isinstance(backoff.cause, PullBackOff):
        return api.Waiting(backoff.cause.pull_reason, backoff.cause.output)
    return api.Waiting(backoff.reason, backoff.message)
