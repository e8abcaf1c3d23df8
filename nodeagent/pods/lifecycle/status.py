"""Derives a pod's status from its situation. Pure: no I/O and no clock."""

from collections.abc import Sequence

from msgspec import Struct, structs

from nodeagent.config.settings import PodSettings
from nodeagent.model import pod_status as api
from nodeagent.model.duration import format_duration
from nodeagent.model.node import Node
from nodeagent.model.pod import Container, EphemeralContainer, Pod, PodSpec
from nodeagent.model.times import rfc3339
from nodeagent.pods.lifecycle import rules
from nodeagent.pods.lifecycle.conditions import pod_conditions
from nodeagent.pods.lifecycle.situation import WHOLE_POD, Instance, Situation
from nodeagent.pods.resources import qos_class

_NOT_LOCATED = "The container could not be located when the pod was terminated"
NEVER_RAN = api.State(terminated=api.Terminated(137, None, None, "ContainerStatusUnknown", _NOT_LOCATED))


class Surroundings(Struct, frozen=True):
    node: Node
    settings: PodSettings
    runtime_name: str
    wall: float


def pod_status(pod: Pod, now: Situation, before: api.PodStatus | None, around: Surroundings) -> api.PodStatus:
    spec = pod.spec
    inits = tuple(_container_status(pod, c, now, around) for c in spec.init_containers)
    mains = tuple(
        _container_status(pod, c, now, around) for c in sorted(spec.containers, key=lambda c: c.name)
    )
    ips = pod_ips(spec, now, around.node)
    if not ips and before and (now.is_leaving or rules.outcome(spec, now)):
        ips = tuple(address.ip for address in before.pod_ips)
    status = api.PodStatus(
        phase=_phase(spec, now, inits),
        reason=now.verdict.reason if now.verdict else "",
        message=now.verdict.message if now.verdict else "",
        host_ip=around.node.ips[0] if around.node.ips else "",
        host_ips=tuple(map(api.Address, around.node.ips)),
        pod_ip=ips[0] if ips else "",
        pod_ips=tuple(map(api.Address, ips)),
        start_time=before.start_time if before else rfc3339(around.wall),
        init_container_statuses=inits,
        container_statuses=mains,
        ephemeral_container_statuses=tuple(
            _container_status(pod, c, now, around) for c in spec.ephemeral_containers
        ),
        qos_class=qos_class(spec),
        observed_generation=0 if pod.is_static else pod.metadata.generation,
    )
    conditions = pod_conditions(pod, status, now, before.conditions if before else (), rfc3339(around.wall))
    return structs.replace(status, conditions=conditions)


def pod_ips(spec: PodSpec, now: Situation, node: Node) -> tuple[str, ...]:
    """One address of each family, the node's first family first."""
    if spec.host_network:
        return node.ips
    first_of_family = {":" in ip: ip for ip in reversed(now.ips)}
    prefers_v6 = bool(node.ips) and ":" in node.ips[0]
    return tuple(first_of_family[v6] for v6 in (prefers_v6, not prefers_v6) if v6 in first_of_family)


def _phase(spec: PodSpec, now: Situation, inits: Sequence[api.ContainerStatus]) -> api.Phase:
    last_runs = [next((i for i in now.instances.get(c.name, ()) if i.has_run), None) for c in spec.containers]
    if now.finished:
        all_succeeded = all(run and run.succeeded for run in last_runs)
        return rules.outcome(spec, now) or ("Succeeded" if all_succeeded else "Failed")
    initialised = all(s.ready or c.is_sidecar for c, s in zip(spec.init_containers, inits, strict=True))
    return "Running" if initialised and all(last_runs) else "Pending"


def _container_status(
    pod: Pod, container: Container, now: Situation, around: Surroundings
) -> api.ContainerStatus:
    runs = [i for i in now.instances.get(container.name, ()) if i.has_run]
    last = runs[0] if runs else None
    states = [_state(run, around.runtime_name) for run in runs[:2]]
    if last is None and now.finished and container in pod.spec.containers and _was_initialised(pod.spec, now):
        states = [NEVER_RAN]
    elif waiting := _waiting(pod, container, last, now, around):
        states = [api.State(waiting=waiting), *(state for state in states if state.terminated)]
    state, last_state = [*states, api.State()][:2]
    health = now.health_of(last) if last and state.running else None
    if container in pod.spec.init_containers and not container.is_sidecar:
        ready = bool(state.terminated and state.terminated.exit_code == 0)
    else:
        ready = bool(health and health.ready and not health.failure) and not isinstance(
            container, EphemeralContainer
        )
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
        user=api.User(api.LinuxUser(*structs.astuple(last.user))) if last and last.user else None,
    )


def _was_initialised(spec: PodSpec, now: Situation) -> bool:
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
    pod: Pod, container: Container, last: Instance | None, now: Situation, around: Surroundings
) -> api.Waiting | None:
    """Why the container is not running, if it is meant to."""
    spec = pod.spec
    held_up = now.setbacks.get(WHOLE_POD)
    reason = "PodInitializing" if spec.init_containers else "ContainerCreating"
    not_yet = api.Waiting(reason, held_up.message if held_up else "")
    setback = now.setbacks.get(container.name)
    if last is None:
        return api.Waiting(setback.reason, setback.message) if setback and not now.finished else not_yet
    if last.is_alive:
        health = now.health_of(last)
        return (
            not_yet if container.lifecycle.post_start and not (health.hook_done or health.failure) else None
        )
    if now.is_leaving or rules.outcome(spec, now):
        return None
    starts_over = container in spec.init_containers and last.sandbox_id != now.sandbox_id
    if not starts_over and not rules.runs_again(spec, container, last, now):
        return None
    if setback:
        return api.Waiting(setback.reason, setback.message)
    if starts_over:
        return not_yet
    if delay := rules.back_off(last, around.settings):
        where = f"container={container.name} pod={pod.metadata.name}_{pod.metadata.namespace}({pod.uid})"
        return api.Waiting(
            "CrashLoopBackOff", f"back-off {format_duration(int(delay * 1e9))} restarting failed {where}"
        )
    return None
