"""Runs a pod's steps as tasks beside its loop, so that a slow pull or hook never freezes its status."""

import asyncio
import logging
from collections.abc import Callable

from nodeagent.cri.errors import Unavailable
from nodeagent.images.puller import ImageError
from nodeagent.model.pod import Pod
from nodeagent.pods.lifecycle import setbacks, steps
from nodeagent.pods.lifecycle.executor import Executor
from nodeagent.pods.lifecycle.failures import StepFailed
from nodeagent.pods.lifecycle.services import Services
from nodeagent.pods.lifecycle.state import PodState, StepBackoff

log = logging.getLogger(__name__)


class StepRunner:
    def __init__(self, services: Services, executor: Executor, wake: Callable[[], None]) -> None:
        self._services = services
        self._executor = executor
        self._succeeded: list[tuple[steps.Step, Pod]] = []
        self._wake = wake
        self._under_way: dict[str, tuple[steps.Step, asyncio.Task[None]]] = {}
        self._failed: dict[str, steps.Step] = {}
        self.setbacks: dict[str, StepBackoff] = {}

    def still_busy(self) -> frozenset[str]:
        """Ask before looking: a step counts as under way until a look that began after its end."""
        self._under_way = {slot: work for slot, work in self._under_way.items() if not work[1].done()}
        return frozenset(self._under_way)

    def take_successes(self) -> list[tuple[steps.Step, Pod]]:
        """Each with the pod as it was when the step began."""
        succeeded, self._succeeded = self._succeeded, []
        return succeeded

    def drop_overtaken_setbacks(self, seen: PodState) -> None:
        for slot in [slot for slot, step in self._failed.items() if step.took_effect(seen)]:
            del self._failed[slot]
            self.setbacks.pop(slot, None)

    def interrupt(self, plan: steps.PodActions) -> None:
        for step, task in self._under_way.values():
            if plan.interrupts(step) and not task.cancelling():
                task.cancel()

    def launch(self, step: steps.Step, pod: Pod, now: PodState, tasks: asyncio.TaskGroup) -> None:
        task = tasks.create_task(self._attempt(step, pod, now), name=f"step-{pod.metadata.name}")
        task.add_done_callback(lambda _: self._wake())
        self._under_way[step.slot] = (step, task)

    async def _attempt(self, step: steps.Step, pod: Pod, now: PodState) -> None:
        services = self._services
        log.debug("%s: %s because %s", pod.subject(), type(step).__name__, step.reason)
        began, error_code = services.clock.monotonic(), ""
        try:
            await self._executor.carry_out(step, pod, now)
        except Unavailable:
            services.view.look_again()
            await asyncio.sleep(setbacks.FIRST_DELAY)
            return
        except (ImageError, StepFailed) as error:
            self._failed[step.slot] = step
            self._set_back(step, pod, error)
            error_code = error.reason
        else:
            self.setbacks.pop(step.slot, None)
            if isinstance(step, steps.CreateSandbox):  # what failed in the old one says nothing of this
                self.setbacks = {k: s for k, s in self.setbacks.items() if s.reason == setbacks.PULL_BACK_OFF}
            self._succeeded.append((step, pod))
        kind = "create" if isinstance(step, steps.CreateSandbox) else "sync"
        services.meters.step_seconds.labels(kind).observe(services.clock.monotonic() - began)
        if isinstance(step, steps.StartContainer):
            services.meters.started(pod.spec, step.container, error_code)

    def _set_back(self, step: steps.Step, pod: Pod, error: ImageError | StepFailed) -> None:
        journal, earlier, time = (
            self._services.journal,
            self.setbacks.get(step.slot),
            self._services.clock.monotonic(),
        )
        subject = pod.subject(step.slot if isinstance(step, steps.ContainerStep) else "")
        if isinstance(error, StepFailed):
            self.setbacks[step.slot] = setbacks.after_failure(error.reason, error.message, earlier, time)
            journal.warning(subject, error.reason, error.message)
            return
        image = error.image
        setback = self.setbacks[step.slot] = setbacks.after_image_error(error, image, earlier, time)
        if setback.reason == setbacks.PULL_BACK_OFF:
            journal.normal(subject, "BackOff", f'Back-off pulling image "{image}"')
