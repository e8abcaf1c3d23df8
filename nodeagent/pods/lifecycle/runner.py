"""Runs a pod's steps as tasks beside its loop, and keeps the back-off of those that fail.

So a slow pull or hook never freezes the pod's status.
"""

import asyncio
import logging
from collections.abc import Callable

from msgspec import structs

from nodeagent.backoff import next_delay
from nodeagent.cri.errors import Unavailable
from nodeagent.cri.view import RuntimeView
from nodeagent.host.clock import Clock
from nodeagent.images.puller import ImageError
from nodeagent.journal import Journal
from nodeagent.model.causes import PullBackOff, Quoting
from nodeagent.model.event_causes import PullPostponed
from nodeagent.model.pod import Pod
from nodeagent.pods.errors import SetupError, VolumesPending
from nodeagent.pods.lifecycle import steps
from nodeagent.pods.lifecycle.executor import Executor
from nodeagent.pods.lifecycle.metrics import PodMetrics
from nodeagent.pods.lifecycle.pod_actions import PodActions
from nodeagent.pods.lifecycle.state import PodState, StepBackoff, fit_for_status
from nodeagent.pods.references import NotAnswered, ReferenceMissing

FIRST_PULL_DELAY, MAX_PULL_DELAY = 10, 300  # the kubelet's
FIRST_DELAY, MAX_DELAY = 0.5, 10

log = logging.getLogger(__name__)


class StepRunner:
    def __init__(
        self,
        executor: Executor,
        view: RuntimeView,
        clock: Clock,
        journal: Journal,
        metrics: PodMetrics,
        wake: Callable[[], None],
    ) -> None:
        self._executor, self._view, self._clock = executor, view, clock
        self._journal, self._metrics, self._wake = journal, metrics, wake
        self._results: list[steps.StepResult] = []
        # These are by slot.
        self._under_way: dict[str, tuple[steps.Step, asyncio.Task[None]]] = {}
        self._failed: dict[str, steps.Step] = {}
        self._backoffs: dict[str, StepBackoff] = {}
        self._retries_asked = 0

    def collect(self) -> tuple[frozenset[str], list[steps.StepResult]]:
        """The slots that are busy, and the results since the last call.

        Ask before looking: a step counts as under way until a look that began after its end.
        """
        self._under_way = {slot: work for slot, work in self._under_way.items() if not work[1].done()}
        results, self._results = self._results, []
        return frozenset(self._under_way), results

    def backoffs(self) -> dict[str, StepBackoff]:
        return dict(self._backoffs)

    @property
    def awaits_pull(self) -> bool:
        return any(backoff.is_pull for backoff in self._backoffs.values())

    @property
    def is_busy(self) -> bool:
        """If so, a wake-up is to come."""
        return not all(task.done() for _, task in self._under_way.values())

    def end_backoff(self, slot: str) -> None:
        self._backoffs.pop(slot, None)

    def reset_backoff(self, slot: str) -> None:
        """The step is due at once, and its failure is shown until it has been tried again."""
        if backoff := self._backoffs.get(slot):
            self._backoffs[slot] = structs.replace(self._due(backoff), delay=0)

    def end_overtaken_backoffs(self, seen: PodState) -> None:
        for slot in [slot for slot, step in self._failed.items() if step.took_effect(seen)]:
            del self._failed[slot]
            self.end_backoff(slot)

    def retry_now(self) -> None:
        """All but pulls."""
        self._retries_asked += 1
        for slot, backoff in self._backoffs.items():
            if not backoff.is_pull:
                self._backoffs[slot] = self._due(backoff)
                self._wake()

    def hurry(self) -> dict[str, StepBackoff]:
        """Pulls too. Returns the back-offs that had time left, as they were."""
        time = self._clock.monotonic()
        waiting = {slot: backoff for slot, backoff in self._backoffs.items() if backoff.retry_at > time}
        self._backoffs |= {slot: self._due(backoff) for slot, backoff in waiting.items()}
        return waiting

    def _due(self, backoff: StepBackoff) -> StepBackoff:
        return structs.replace(backoff, retry_at=min(backoff.retry_at, self._clock.monotonic()))

    def interrupt(self, actions: PodActions) -> None:
        for step, task in self._under_way.values():
            if actions.interrupts(step) and not task.cancelling():
                task.cancel()

    def launch(self, step: steps.Step, pod: Pod, now: PodState, ip: str, tasks: asyncio.TaskGroup) -> None:
        task = tasks.create_task(self._attempt(step, pod, now, ip), name=f"step-{pod.metadata.name}")
        task.add_done_callback(lambda _: self._wake())
        self._under_way[step.slot] = (step, task)

    async def _attempt(self, step: steps.Step, pod: Pod, now: PodState, ip: str) -> None:
        log.debug("%s: %s because %s", pod.subject(), type(step).__name__, step.cause)
        began, error_code, retries_asked = self._clock.monotonic(), "", self._retries_asked
        try:
            async for result in self._executor.carry_out(step, pod, now, ip):
                self._results.append(result)
                if isinstance(result, steps.Resized):  # the others end their step, and that wakes the worker
                    self._wake()
        except Unavailable:
            self._view.look_again()
            await asyncio.sleep(FIRST_DELAY)
            return
        except (ImageError, SetupError) as error:
            self._failed[step.slot] = step
            self._back_off(step, pod, error, began)
            if isinstance(error, VolumesPending) and self._retries_asked != retries_asked:
                self.reset_backoff(step.slot)  # its volumes may have come while the other hooks ran
            error_code = error.reason
        else:
            self.end_backoff(step.slot)
            if isinstance(step, steps.CreateSandbox):  # what failed in the old one says nothing of this
                self._backoffs = {k: b for k, b in self._backoffs.items() if b.is_pull}
            self._results.append(steps.Succeeded(step, pod))
        kind = "create" if isinstance(step, steps.CreateSandbox) else "sync"
        self._metrics.step_seconds.labels(kind).observe(self._clock.monotonic() - began)
        if isinstance(step, steps.StartContainer):
            self._metrics.started(pod.spec, step.container, error_code)

    def _back_off(self, step: steps.Step, pod: Pod, error: ImageError | SetupError, began: float) -> None:
        subject = pod.subject(step.slot if isinstance(step, steps.ContainerStep) else "")
        cause, delays = error.cause, (FIRST_DELAY, MAX_DELAY)
        # The puller and the volume manager journal their own.
        if isinstance(error, SetupError) and not isinstance(error, VolumesPending):
            self._journal.warning(subject, cause.reason, cause)
        elif isinstance(cause, PullBackOff):
            self._journal.normal(subject, "BackOff", PullPostponed(cause.notice, cause.pull_reason))
            delays = (FIRST_PULL_DELAY, MAX_PULL_DELAY)
        if isinstance(cause, Quoting):
            cause = structs.replace(cause, output=fit_for_status(cause.output))
        earlier = self._backoffs.get(step.slot)
        delay = next_delay(earlier.delay if earlier and earlier.reason == cause.reason else 0, *delays)
        time = self._clock.monotonic()
        behind = error.__cause__
        lacks_object = isinstance(behind, ReferenceMissing) and not isinstance(behind, NotAnswered)
        self._backoffs[step.slot] = StepBackoff(cause, delay, time + delay, time, time - began, lacks_object)
