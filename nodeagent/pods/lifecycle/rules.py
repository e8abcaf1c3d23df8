"""The lifecycle rules that a pod's actions and its status share."""

from typing import Literal

from nodeagent.backoff import next_delay
from nodeagent.config.settings import PodSettings
from nodeagent.model.causes import ProbeFailed, SandboxUnusable
from nodeagent.model.pod import Container, EphemeralContainer, PodSpec, Resources
from nodeagent.pods.lifecycle import resize
from nodeagent.pods.lifecycle.state import Instance, PodState
from nodeagent.pods.setup.labels import container_hash

STEADY_SECONDS = 600  # a run this long clears the back-off


def runs_again(spec: PodSpec, container: Container, ended: Instance, now: PodState) -> bool:
    """Whether a restart policy or rule asks for another run, in the same sandbox, after this one."""
    if container.is_sidecar:
        return True
    if isinstance(container, EphemeralContainer):
        return False
    if now.health_of(ended).is_replaced:
        return True
    failed, policy = _has_failed(ended, now), spec.restart_policy_of(container)
    if container in spec.init_containers and not failed:
        return False
    by_rule = ended.state == "exited" and container.restarts_by_rule(ended.exit_code)
    return by_rule or policy == "Always" or (failed and policy == "OnFailure")


def _has_failed(ended: Instance, now: PodState) -> bool:
    """A run that we cut short has not done its work, however politely it exits."""
    return ended.exit_code != 0 or bool(now.health_of(ended).failure)


def may_be_brief(spec: PodSpec, container: Container) -> bool:
    """It is meant to end, and nothing waits for it to start: no hook, no probe and no other container."""
    if container in spec.init_containers:
        return not container.is_sidecar
    probes = container.startup_probe, container.liveness_probe, container.readiness_probe
    is_watched = any(probes) or container.lifecycle.post_start is not None
    is_last = container == spec.containers[-1]
    return spec.restart_policy_of(container) != "Always" and is_last and not is_watched


def has_changed(container: Container, instance: Instance) -> bool:
    return bool(instance.hash) and instance.hash != container_hash(container)


def grace_period(spec: PodSpec, now: PodState) -> int:
    own = spec.termination_grace_period_seconds if now.deletion_grace is None else now.deletion_grace
    return min(own, now.failure.grace) if now.failure and now.failure.grace is not None else own


def back_off(spec: PodSpec, ended: Instance, now: PodState, settings: PodSettings) -> float:
    """How long after its exit a container waits to run again."""
    if now.health_of(ended).is_replaced:
        return 0
    delay = _delay_due(spec, ended, settings)
    # The kubelet decides before it stops a run, and so counts from the end of the one before.
    before = next((run for run in now.instances[ended.name] if run.attempt < ended.attempt), None)
    if before and _is_stopped_to_restart(spec, ended, now):
        due_at = max([ended.finished_at, *(sandbox.created_at for sandbox in now.sandboxes[:1])])
        return delay if due_at - before.finished_at < delay * 1e9 else 0
    return delay


def next_back_off(spec: PodSpec, ended: Instance, now: PodState, settings: PodSettings) -> float:
    """That which is due if the run after this one ends early too."""
    is_stopped = now.health_of(ended).is_replaced or _is_stopped_to_restart(spec, ended, now)
    if ended.attempt == 0 and is_stopped:
        return 0
    due = _delay_due(spec, ended, settings)
    return next_delay(due, settings.first_restart_delay, settings.max_restart_delay)


def _is_stopped_to_restart(spec: PodSpec, ended: Instance, now: PodState) -> bool:
    """In one sync of the kubelet's. In a new sandbox, init containers come between the two."""
    failure = now.health_of(ended).failure
    return isinstance(failure, ProbeFailed) or (
        isinstance(failure, SandboxUnusable) and not spec.init_containers
    )


def _delay_due(spec: PodSpec, ended: Instance, settings: PodSettings) -> float:
    """A new image or a new size may be the cure, so with either the series begins again."""
    container = next(each for each in spec.every_container() if each.name == ended.name)
    if has_changed(container, ended) or resize.differing(container.resources, ended.resources or Resources()):
        return 0
    ran = (ended.finished_at - ended.started_at) / 1e9 if ended.started_at else 0
    return min(ended.restart_delay, settings.max_restart_delay) if ran < STEADY_SECONDS else 0


def outcome(spec: PodSpec, now: PodState) -> Literal["Succeeded", "Failed"] | None:
    """How the pod's work has ended, or None while there is more to do. Sidecars do not count."""
    if now.failure:
        return "Failed"
    for container in spec.init_containers:
        if (last := _final_run(spec, container, now)) and _has_failed(last, now):
            return "Failed"
    runs = [_final_run(spec, container, now) for container in spec.containers]
    if not all(runs):
        return None
    return "Succeeded" if all(run and run.succeeded for run in runs) else "Failed"


def final_runs(spec: PodSpec, now: PodState) -> list[Instance]:
    """Those after which their container is not to run again."""
    return [run for container in spec.every_container() if (run := _final_run(spec, container, now))]


def _final_run(spec: PodSpec, container: Container, now: PodState) -> Instance | None:
    last = now.latest(container.name)
    return last if last and last.state == "exited" and not runs_again(spec, container, last, now) else None


def init_progress(spec: PodSpec, now: PodState) -> int:
    """How many init containers the newest sandbox has got past.

    A container that exists proves that all before it had their turn, so a sidecar that crashes
    later, or a forgotten probe result, never makes an initialised pod start over.
    """
    here = {
        name: instances[0]
        for name, instances in now.instances.items()
        if instances[0].sandbox_id == now.sandbox_id
    }
    if any(container.name in here for container in spec.containers):
        return len(spec.init_containers)
    for index, container in reversed(list(enumerate(spec.init_containers))):
        if instance := here.get(container.name):
            if container.is_sidecar:
                return index + (instance.state == "running" and now.health_of(instance).started)
            return index + (instance.succeeded and not now.health_of(instance).failure)
    return 0
