"""Paces a pod's status, so that it passes through the states that the kubelet publishes and no others.

The kubelet makes a status, then carries out one whole sync (the sandbox and the containers that go with it,
or a stop and the start that follows), and only then makes the next. Our steps are smaller, so the parts of
the status that they touch are held until the last step of what would be one sync has ended.
"""

from collections.abc import Hashable, Iterator, Sequence

from msgspec import structs

from nodeagent.model.causes import PostStartFailed, ProbeFailed
from nodeagent.model.pod import PodSpec
from nodeagent.model.pod_status import PodStatus
from nodeagent.pods.lifecycle import steps
from nodeagent.pods.lifecycle.state import WHOLE_POD, PodState
from nodeagent.pods.lifecycle.steps import Step

HOLD_SECONDS = 30  # the longest that a change goes unshown, as behind a slow pull
NEWS_SECONDS = 2  # for which a failure is shown as such, before the back-off that follows it


class StatusPacer:
    def __init__(self) -> None:
        self._sync: list[Step] = []  # the steps of the sync that is under way
        self._shown: dict[str, Hashable] = {}  # by slot: the facts at the last status that did not hold it
        self._held_until: float | None = None
        self._news_until: dict[tuple[str, Hashable], float] | None = None  # None before the first look

    def pace(
        self, spec: PodSpec, now: PodState, due: Sequence[Step], shown: PodStatus, time: float
    ) -> tuple[PodState, list[Step]]:
        """The state to make the status from, and those of the steps that may begin."""
        facts = _facts(now)
        now = structs.replace(now, held=self._held(spec, now, due, shown, facts, time))
        due = [step for step in due if not (now.is_held(step.slot) and _hides_an_end(step, now, shown))]
        self._sync += (step for step in due if not isinstance(step, steps.Prune | steps.FailPod))
        self._shown |= {slot: fact for slot, fact in facts.items() if not now.is_held(slot)}
        return structs.replace(now, news=self._news(spec, now, shown, time)), due

    def next_change(self, time: float) -> float | None:
        """When the status may change with nothing else changing."""
        ends = (self._held_until, *(self._news_until or {}).values())
        return min((end for end in ends if end is not None and end > time), default=None)

    def _held(
        self,
        spec: PodSpec,
        now: PodState,
        due: Sequence[Step],
        shown: PodStatus,
        facts: dict[str, Hashable],
        time: float,
    ) -> frozenset[str]:
        latest = {step.slot: step for step in self._sync}
        under_way = [step for slot, step in latest.items() if slot in now.busy]
        goes_on = under_way or any(
            self._continues(spec, now, step) and not _hides_an_end(step, now, shown) for step in due
        )
        if not goes_on or (self._held_until is not None and time >= self._held_until):
            self._sync, self._held_until = under_way, None
            return frozenset()
        held = structs.replace(now, held=frozenset(latest))
        if self._held_until is None and any(
            held.is_held(slot) and fact != self._shown.get(slot) for slot, fact in facts.items()
        ):
            self._held_until = time + HOLD_SECONDS
        return held.held

    def _continues(self, spec: PodSpec, now: PodState, step: Step) -> bool:
        """Whether the kubelet takes this step in the same sync as those before it."""
        done = self._sync
        match step:
            case steps.StartContainer():
                is_replacement = any(isinstance(s, steps.StopContainer) and s.slot == step.slot for s in done)
                started = (s.container for s in done if isinstance(s, steps.StartContainer))
                return is_replacement or not any(each in spec.init_containers for each in started)
            case steps.StopContainer():
                return isinstance(step.cause, PostStartFailed)
            case steps.RunPostStart() | steps.Resize():
                return True
            case steps.StopPod(cause=steps.Routine.WORK_ENDED) if self._has_stopped_for_a_probe:
                return True
            case steps.FinishPod() if not self._ends_in_one_status(spec, now):
                return False
            case steps.CreateSandbox() | steps.StopPod() | steps.FailPod() | steps.FinishPod():
                return any(isinstance(each, steps.StopPod) for each in done)
        return False

    @property
    def _has_stopped_for_a_probe(self) -> bool:
        return any(isinstance(step.cause, ProbeFailed) for step in self._sync)

    def _ends_in_one_status(self, spec: PodSpec, now: PodState) -> bool:
        """Otherwise the kubelet shows the stopped pod first, and its final phase after that."""
        if now.failure:
            return True
        if now.is_leaving:
            return all(now.latest(container.name) for container in spec.containers)
        stopped = {
            run.name for step in self._sync if isinstance(step, steps.StopPod) for run in step.instances
        }
        has_stopped_a_run = any(container.name in stopped for container in spec.all_containers())
        return not (has_stopped_a_run or self._has_stopped_for_a_probe)

    def _news(self, spec: PodSpec, now: PodState, shown: PodStatus, time: float) -> frozenset[str]:
        """What the first look finds has been shown by the agent's last run."""
        known, end = self._news_until or {}, time if self._news_until is None else time + NEWS_SECONDS
        self._news_until = {
            key: end if now.is_held(key[0]) and known.get(key, end) > time else known.get(key, end)
            for key in _failures_that_back_off(now)
        }
        makes_sandbox = now.is_held(WHOLE_POD) and any(isinstance(s, steps.CreateSandbox) for s in self._sync)
        if makes_sandbox and not spec.init_containers:  # with those, the sync gets no further than the first
            for key in self._news_until:  # it has found the back-off, which its status then shows
                if (run := now.latest(key[0])) and run.id == key[1] and _is_end_shown(run.id, shown):
                    self._news_until[key] = time
        return frozenset(slot for (slot, _), until in self._news_until.items() if time < until)


def _facts(now: PodState) -> dict[str, Hashable]:
    """By slot: what changes when a step, or the runtime, changes that part of the status."""
    facts: dict[str, Hashable] = {WHOLE_POD: (now.sandbox_id, any(each.ready for each in now.sandboxes))}
    for name, (run, *_) in now.instances.items():
        facts[name] = run.id, run.state, now.health_of(run).hook_done
    return facts | {slot: (facts.get(slot), backoff.failed_at) for slot, backoff in now.backoffs.items()}


def _hides_an_end(step: Step, now: PodState, shown: PodStatus) -> bool:
    """A container that has failed by itself is shown so before it runs again."""
    if not isinstance(step.cause, steps.RunEnded) or not (run := now.latest(step.slot)):
        return False
    failure = now.health_of(run).failure
    return not _is_end_shown(run.id, shown) and (failure is None or isinstance(failure, PostStartFailed))


def _is_end_shown(run_id: str, shown: PodStatus) -> bool:
    return any(s.container_id.endswith(run_id) and not s.state.running for s in shown.all_containers())


def _failures_that_back_off(now: PodState) -> Iterator[tuple[str, Hashable]]:
    for name, (run, *_) in now.instances.items():
        if run.state == "exited" and run.restart_delay:
            yield name, run.id
    yield from ((slot, backoff.failed_at) for slot, backoff in now.backoffs.items() if backoff.is_pull)
