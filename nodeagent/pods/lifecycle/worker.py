"""One pod's loop: observe, plan, act, report."""

import asyncio
import logging
from collections.abc import Callable

from msgspec import structs

from nodeagent.cri.errors import RuntimeFailure, Unavailable
from nodeagent.images.puller import ImageError
from nodeagent.model.pod import Pod
from nodeagent.model.pod_status import PodStatus
from nodeagent.pods.lifecycle import rules, setbacks, steps
from nodeagent.pods.lifecycle.announcements import announce_changes
from nodeagent.pods.lifecycle.executor import Executor, StepFailed
from nodeagent.pods.lifecycle.observer import Observer
from nodeagent.pods.lifecycle.plan import plan_pod
from nodeagent.pods.lifecycle.probes import Prober
from nodeagent.pods.lifecycle.record import PodRecord, Recorder
from nodeagent.pods.lifecycle.services import Services
from nodeagent.pods.lifecycle.situation import Setback, Situation, Verdict
from nodeagent.pods.lifecycle.status import Surroundings, pod_ips, pod_status
from nodeagent.pods.paths import PodPaths
from nodeagent.waiting import Wakeup

RETRY_SECONDS = 2
SAVE_RETRY_SECONDS = 30

log = logging.getLogger(__name__)


class PodWorker:
    """Steps run as tasks beside the loop, so a slow pull or hook never freezes the status."""

    def __init__(
        self, services: Services, pod: Pod, record: PodRecord | None, changed: Callable[[], None]
    ) -> None:
        self._services = services
        self._changed = changed
        self._wakeup = Wakeup()
        paths = PodPaths.of(services.settings.value, pod.metadata)
        self._recorder = Recorder(services, paths.record, record)
        self._observer = Observer(services, paths, record.instances if record else (), self.wake)
        self._prober = Prober(services, record.health if record else None, self.wake)
        self._executor = Executor(services, paths, self._prober, self._observer.failed_starts)
        self._under_way: dict[str, tuple[steps.Step, asyncio.Task[None]]] = {}
        self._setbacks: dict[str, Setback] = {}
        self._verdict = record.verdict if record else None
        self._finished = record.finished if record else False
        self._images_may_have_changed = False
        self._is_removed = False
        self.pod = pod
        self.unwanted = False
        self.status = self._first_status(record)

    def wake(self) -> None:
        self._wakeup.set()

    def update(self, pod: Pod) -> None:
        if pod != self.pod:
            self.pod = pod
            self.wake()

    def retire(self) -> None:
        """Stop the pod and remove all that is left of it. `run` then returns."""
        self.unwanted = True
        self.wake()

    def images_changed(self) -> None:
        if any(setback.reason == setbacks.PULL_BACK_OFF for setback in self._setbacks.values()):
            self._images_may_have_changed = True
            self.wake()

    async def run(self) -> None:
        try:
            async with asyncio.TaskGroup() as tasks:
                while not self._is_removed:
                    await self._wakeup.wait(await self._turn(tasks))
                self._prober.close()
        finally:
            self._prober.close()
            self._observer.close()

    async def _turn(self, tasks: asyncio.TaskGroup) -> float | None:
        """Returns how long to sleep."""
        await self._services.view.connected()
        # Before looking, so that a step counts as under way until a look that began after its end.
        self._under_way = {slot: work for slot, work in self._under_way.items() if not work[1].done()}
        if self._is_removed:
            return 0
        try:
            now = await self._observe(tasks)
        except RuntimeFailure as failure:
            if isinstance(failure, Unavailable):
                self._services.view.look_again()
            else:
                self._services.journal.warning(
                    self.pod.subject(), "FailedSync", f"Cannot read its state: {failure}"
                )
            return RETRY_SECONDS / 4 if isinstance(failure, Unavailable) else RETRY_SECONDS
        time = self._services.clock.monotonic()
        plan = plan_pod(self.pod.spec, now, self._services.settings.value.pods, time)
        # The record comes first: it marks the folder as ours, and what we show must survive a kill.
        is_saved = await self._report(now)
        self._act(plan, now, tasks)
        times = (
            plan.wake_at,
            self._observer.look_again_at(),
            None if is_saved else time + SAVE_RETRY_SECONDS,
        )
        soonest = min((at for at in times if at is not None), default=None)
        return None if soonest is None else soonest - self._services.clock.monotonic()

    async def _observe(self, tasks: asyncio.TaskGroup) -> Situation:
        if self._images_may_have_changed:
            await self._end_needless_pull_waits()
        now = structs.replace(
            await self._observer.look(self.pod),
            health=self._prober.health,
            setbacks=dict(self._setbacks),
            busy=frozenset(self._under_way),
            stopped_sandboxes=self._executor.stopped_sandboxes,
            admitted_at=self._recorder.admitted_at,
            verdict=self._verdict,
            finished=self._finished,
            unwanted=self.unwanted,
        )
        ips = pod_ips(self.pod.spec, now, self._services.node.value)
        ending = now.unwanted or rules.outcome(self.pod.spec, now) is not None
        self._prober.follow(self.pod, now, ips[0] if ips else "", tasks, ending)
        return structs.replace(now, health=dict(self._prober.health))

    async def _end_needless_pull_waits(self) -> None:
        """An image that someone loads by hand needs no pull, so its back-off is over."""
        self._images_may_have_changed = False
        for container in self.pod.spec.all_containers():
            is_waiting = container.name in self._setbacks and container.image_pull_policy == "IfNotPresent"
            if is_waiting and await self._services.runtime.image(container.image):
                self._setbacks.pop(container.name, None)

    def _act(self, plan: steps.Plan, now: Situation, tasks: asyncio.TaskGroup) -> None:
        if plan.interrupt_starts:
            for step, task in self._under_way.values():
                if isinstance(step, steps.StartContainer | steps.RunPostStart) and not task.cancelling():
                    task.cancel()
        for step in plan.steps:
            if isinstance(step, steps.FailPod):
                self.fail(step.verdict)
                continue
            task = tasks.create_task(self._attempt(step, now), name=f"step-{self.pod.metadata.name}")
            task.add_done_callback(lambda _: self.wake())
            self._under_way[step.slot] = (step, task)

    def fail(self, verdict: Verdict) -> None:
        """Stop the pod for good, and leave it Failed."""
        if not self._verdict and not self._finished:
            self._verdict = verdict
            self._services.journal.warning(self.pod.subject(), verdict.reason, verdict.message)
            self.wake()

    async def _attempt(self, step: steps.Step, now: Situation) -> None:
        log.debug("%s: %s because %s", self.pod.subject(), type(step).__name__, step.reason)
        earlier, clock = self._setbacks.get(step.slot), self._services.clock
        subject = self.pod.subject(step.slot if isinstance(step, steps.ContainerStep) else "")
        try:
            await self._executor.carry_out(step, self.pod, now)
        except Unavailable:
            self._services.view.look_again()
            await asyncio.sleep(setbacks.FIRST_DELAY)
        except ImageError as error:
            assert isinstance(step, steps.StartContainer)
            setback = setbacks.after_image_error(error, step.container.image, earlier, clock.monotonic())
            self._setbacks[step.slot] = setback
            if setback.reason == setbacks.PULL_BACK_OFF:
                self._services.journal.normal(
                    subject, "BackOff", f'Back-off pulling image "{step.container.image}"'
                )
        except StepFailed as error:
            self._setbacks[step.slot] = setbacks.after_failure(
                error.reason, error.message, earlier, clock.monotonic()
            )
            self._services.journal.warning(subject, error.reason, error.message)
        else:
            self._setbacks.pop(step.slot, None)
            self._finished |= isinstance(step, steps.FinishPod)
            self._is_removed = isinstance(step, steps.RemovePod) or self._is_removed

    async def _report(self, now: Situation) -> bool:
        status = self._status_of(now, self.status)
        is_saved = True
        # Saving during the removal would bring the pod's folder back.
        if not (now.unwanted and now.finished):
            is_saved = await self._recorder.save(self.pod, status, self._observer.remembered(), now)
        if status != self.status:
            announce_changes(self._services.journal, self.pod, self.status, status)
            self.status = status
            self._changed()
        return is_saved

    def _first_status(self, record: PodRecord | None) -> PodStatus:
        if record and (record.finished or record.boot_id == self._services.clock.boot_id):
            return record.status
        return self._status_of(Situation(), record.status if record else None)

    def _status_of(self, now: Situation, before: PodStatus | None) -> PodStatus:
        services = self._services
        info = services.view.info.value
        around = Surroundings(
            services.node.value,
            services.settings.value.pods,
            info.name if info else "",
            services.clock.wall(),
        )
        return pod_status(self.pod, now, before, around)
