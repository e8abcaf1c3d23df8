"""Decides what to do about one pod. Pure: no I/O and no clock."""

from collections.abc import Iterator

from msgspec import Struct, structs

from nodeagent.config.settings import PodSettings
from nodeagent.model.causes import (
    DeadlineExceeded,
    ImageChanged,
    ResizeNeedsRestart,
    SandboxLost,
    SandboxUnusable,
    StateUnknown,
)
from nodeagent.model.pod import Container, PodSpec
from nodeagent.pods.lifecycle import resize, rules, steps
from nodeagent.pods.lifecycle.state import (
    WHOLE_POD,
    Instance,
    PodFailure,
    PodState,
)
from nodeagent.pods.lifecycle.steps import Routine, Step, StepCause

# A step, and the time before which it must not begin.
Proposal = tuple[Step, float]


class PodActions(Struct, frozen=True):
    steps: tuple[Step, ...] = ()
    wake_at: float | None = None  # when they would change with nothing else changing
    interrupt_starts: bool = False  # give up pulls and postStart hooks that are under way
    longest_grace: int | None = None  # begin again any stop under way that allows longer

    def interrupts(self, step: Step) -> bool:
        if isinstance(step, steps.StopPod | steps.StopContainer):
            return self.longest_grace is not None and step.grace > self.longest_grace
        return self.interrupt_starts and isinstance(step, steps.StartContainer | steps.RunPostStart)


def compute_pod_actions(spec: PodSpec, now: PodState, settings: PodSettings, time: float) -> PodActions:
    """`time` is the monotonic time of `now`."""
    if ending := _why_it_ends(spec, now):
        actions = _schedule(_wind_down(spec, now, settings, ending), now, time, interrupt_starts=True)
        return structs.replace(actions, longest_grace=rules.grace_period(spec, now))
    if fault := _sandbox_fault(spec, now):
        proposals = _replace_sandbox(spec, now, fault)
    elif WHOLE_POD in now.busy:
        proposals = []
    else:
        proposals = [*_container_steps(spec, now, settings, time), *_resize(spec, now)]
        if any(sandbox.ready for sandbox in now.sandboxes[1:]):  # until it is pruned
            proposals = [each for each in proposals if not isinstance(each[0], steps.StartContainer)]
    if spec.active_deadline_seconds is not None:
        fail = steps.FailPod(Routine.DEADLINE_PASSED, PodFailure(DeadlineExceeded()))
        deadline = now.admitted_at + spec.active_deadline_seconds
        if time >= deadline:
            return PodActions((fail,))
        proposals.append((fail, deadline))
    can_wait = fault and not now.is_quiet  # it would come between the stop and the new sandbox
    proposals += [
        each for each in _prune(now, settings) if not can_wait or each[0].cause is Routine.SPACE_NEEDED
    ]
    return _schedule(proposals, now, time, interrupt_starts=bool(fault and now.alive))


def waiting_restarts(spec: PodSpec, now: PodState, settings: PodSettings, time: float) -> dict[str, float]:
    """The containers in a crash-loop back-off, each with the time at which that ends."""
    proposals = () if _why_it_ends(spec, now) else _container_steps(spec, now, settings, time)
    return {step.slot: not_before for step, not_before in proposals if not_before > time}


def _schedule(proposals: list[Proposal], now: PodState, time: float, interrupt_starts: bool) -> PodActions:
    due, later = [], []
    for step, not_before in proposals:
        if not isinstance(step, steps.FailPod):
            if step.slot in now.busy:
                continue
            if backoff := now.backoffs.get(step.slot):
                not_before = max(not_before, backoff.retry_at)
        if not_before <= time:
            due.append(step)
        else:
            later.append(not_before)
    return PodActions(tuple(due), min(later, default=None), interrupt_starts)


def _why_it_ends(spec: PodSpec, now: PodState) -> StepCause | None:
    if now.unwanted:
        return Routine.UNWANTED
    if now.deleted:
        return Routine.DELETED
    if now.failure:
        return now.failure.cause
    if now.finished or now.has_final_phase or rules.outcome(spec, now):
        return Routine.WORK_ENDED
    return None


def _stop_pod(spec: PodSpec, now: PodState, cause: StepCause, for_good: bool) -> list[Proposal]:
    # A step under way could still add a container, or is giving one its grace period.
    if now.busy:
        return []
    sandbox_ids = tuple(sandbox.id for sandbox in now.sandboxes)
    return [(steps.StopPod(cause, tuple(now.alive), sandbox_ids, for_good, rules.grace_period(spec, now)), 0)]


def _wind_down(spec: PodSpec, now: PodState, settings: PodSettings, cause: StepCause) -> list[Proposal]:
    if now.busy or not now.is_quiet:
        return _stop_pod(spec, now, cause, for_good=True)
    present = (i for runs in now.instances.values() for i in runs if not i.lost)
    dead = tuple(i for i in present if now.purge or i.id in now.discarded)
    prune: list[Proposal] = [(steps.Prune(Routine.SPACE_NEEDED, dead, ()), 0)] if dead else []
    if not now.finished:  # a volume that cannot be released must not keep the containers' layers
        return [(steps.FinishPod(cause), 0), *prune]
    sandbox_ids = tuple(sandbox.id for sandbox in now.sandboxes)
    if now.unwanted:
        return [(steps.RemovePod(cause, sandbox_ids), 0)]
    if now.purge and sandbox_ids:
        return [(steps.Prune(Routine.SPACE_NEEDED, dead, sandbox_ids), 0)]
    return prune if prune or now.is_leaving else _prune(now, settings)


def _sandbox_fault(spec: PodSpec, now: PodState) -> SandboxUnusable | None:
    if not now.sandboxes:
        return SandboxUnusable("missing")
    if not now.sandboxes[0].ready:
        return SandboxUnusable("stopped")
    # One that never held a container comes from a call that timed out yet succeeded. It is only pruned.
    older = {sandbox.id for sandbox in now.sandboxes[1:] if sandbox.ready}
    if older and any(run.sandbox_id in older for runs in now.instances.values() for run in runs):
        return SandboxUnusable("doubled")
    if not spec.host_network and not now.ips:
        return SandboxUnusable("unaddressed")
    return None


def _replace_sandbox(spec: PodSpec, now: PodState, fault: SandboxUnusable) -> list[Proposal]:
    if now.busy or not now.is_quiet:
        return _stop_pod(spec, now, fault, for_good=False)
    if spec.restart_policy == "Never" and any(i.has_run for runs in now.instances.values() for i in runs):
        return [(steps.FailPod(fault, PodFailure(SandboxLost())), 0)]
    attempt = now.sandboxes[0].attempt + 1 if now.sandboxes else 0
    return [(steps.CreateSandbox(fault, attempt), 0)]


def _container_steps(spec: PodSpec, now: PodState, settings: PodSettings, time: float) -> Iterator[Proposal]:
    passed = rules.init_progress(spec, now)
    active = [c for c in spec.init_containers[:passed] if c.is_sidecar] + list(
        spec.init_containers[passed:][:1]
    )
    if passed == len(spec.init_containers):
        active += spec.containers
    active[:0] = spec.ephemeral_containers  # they are there to debug, so they wait for nothing
    queue_is_held = False
    for container in active:
        last = now.latest(container.name)
        is_new_here = last is None or last.sandbox_id != now.sandbox_id or not last.has_run
        proposal = _container_step(spec, container, now, settings)
        if proposal and not (is_new_here and queue_is_held):
            yield proposal
        # As in the kubelet, a sandbox's containers start in order, each after the postStart hook of the
        # one before; one that fails or backs off holds up no other.
        if proposal and container in spec.containers and container.name not in now.backoffs:
            step, not_before = proposal
            queue_is_held |= (is_new_here and not_before <= time) or isinstance(step, steps.RunPostStart)


def _container_step(
    spec: PodSpec, container: Container, now: PodState, settings: PodSettings
) -> Proposal | None:
    last = now.latest(container.name)
    if last is None:
        return steps.StartContainer(Routine.FIRST_RUN, container, 0), 0
    if not last.has_run:
        return steps.StartContainer(
            Routine.START_CUT_OFF, container, last.attempt, last.restart_delay, last
        ), 0
    if last.is_alive:
        step = _tend(spec, container, last, now)
        return (step, 0) if step else None
    if container in spec.init_containers and last.sandbox_id != now.sandbox_id:
        return steps.StartContainer(Routine.NEW_SANDBOX, container, last.attempt + 1), 0
    if not rules.runs_again(spec, container, last, now):
        return None
    cause: StepCause = steps.RunEnded(last.exit_code)
    if rules.has_changed(container, last):
        cause = ImageChanged()
    elif (health := now.health_of(last)).failure and health.is_replaced:
        cause = health.failure
    next_delay = rules.next_back_off(spec, last, now, settings)
    restart = steps.StartContainer(cause, container, last.attempt + 1, next_delay)
    if last.id in now.excused:
        return restart, 0
    return restart, now.ended[last.id] + rules.back_off(spec, last, now, settings)


def _tend(spec: PodSpec, container: Container, instance: Instance, now: PodState) -> Step | None:
    health = now.health_of(instance)
    grace = spec.termination_grace_period_seconds if health.grace is None else health.grace
    runs_to_its_end = container in spec.init_containers and not container.is_sidecar  # as in the kubelet
    if rules.has_changed(container, instance) and not runs_to_its_end:
        return steps.StopContainer(ImageChanged(), container, instance, grace)
    if health.failure:
        return steps.StopContainer(health.failure, container, instance, grace)
    if instance.state == "unknown":
        return steps.StopContainer(StateUnknown(), container, instance, grace)
    if resize.needs_restart(container, now.resources_of(instance)):
        return steps.StopContainer(ResizeNeedsRestart(), container, instance, grace)
    if container.lifecycle.post_start and not health.hook_done:
        return steps.RunPostStart(Routine.STARTED, container, instance)
    return None


def _resize(spec: PodSpec, now: PodState) -> Iterator[Proposal]:
    behind = resize.containers_behind(spec, now)
    awaits_restart = any(resize.needs_restart(container, now.resources_of(run)) for container, run in behind)
    if (behind or now.resizing) and not awaits_restart:
        yield steps.Resize(Routine.RESOURCES_CHANGED), 0


def _prune(now: PodState, settings: PodSettings) -> list[Proposal]:
    present = [[i for i in runs if not i.lost] for runs in now.instances.values()]
    surplus: list[Instance] = []
    if settings.dead_containers_kept >= 0:
        for runs in present:
            surplus += [i for i in runs if i.state == "exited"][max(1, settings.dead_containers_kept) :]
    discarded = [i for runs in present for i in runs if i.state == "exited" and i.id in now.discarded]
    surplus += [i for i in discarded if i not in surplus]
    occupied = {i.sandbox_id for runs in present for i in runs if i not in surplus}
    # A step under way could still add a container to one that is ready.
    empty = tuple(s.id for s in now.sandboxes[1:] if s.id not in occupied and not (s.ready and now.busy))
    if not surplus and not empty:
        return []
    cause = Routine.SPACE_NEEDED if discarded else Routine.SUPERSEDED
    return [(steps.Prune(cause, tuple(surplus), empty), 0)]
