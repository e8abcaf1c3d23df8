"""One pod's loop: observe, plan, act, report."""

import asyncio
import math
from collections.abc import Callable, Collection

from msgspec import structs

from nodeagent.cri.errors import RuntimeFailure, Unavailable
from nodeagent.model.pod import Pod
from nodeagent.model.pod_status import PodStatus
from nodeagent.pods.lifecycle import rules, steps
from nodeagent.pods.lifecycle.announcements import announce_changes, announce_ignored_images
from nodeagent.pods.lifecycle.executor import Executor
from nodeagent.pods.lifecycle.observer import Observer
from nodeagent.pods.lifecycle.plan import plan_pod
from nodeagent.pods.lifecycle.probes import Prober
from nodeagent.pods.lifecycle.record import PodRecord, Recorder
from nodeagent.pods.lifecycle.resize import resources_by_name
from nodeagent.pods.lifecycle.runner import StepRunner
from nodeagent.pods.lifecycle.services import Services
from nodeagent.pods.lifecycle.setbacks import PULL_BACK_OFF
from nodeagent.pods.lifecycle.situation import Situation, Verdict
from nodeagent.pods.lifecycle.status import Surroundings, next_change, pod_ips, pod_status
from nodeagent.pods.paths import PodPaths
from nodeagent.waiting import Wakeup

OUTAGE_RETRY_SECONDS = 0.5
RETRY_SECONDS = 2
SAVE_RETRY_SECONDS = 10
UNREADABLE_SECONDS = 10  # after which a pod that is to end is stopped without knowing its full state


class PodWorker:
    def __init__(
        self,
        services: Services,
        pod: Pod,
        record: PodRecord | None,
        turned: Callable[["PodWorker", bool], None],
    ) -> None:
        """`turned` is called after each look, with whether it was the first or changed the status."""
        self._services = services
        self._turned = turned
        self._wakeup = Wakeup()
        wake = (
            self._wakeup.set
        )  # not a method of ours: in a cycle, a removed pod's memory would be freed late
        paths = PodPaths.of(services.settings.value, pod.metadata)
        self._recorder = Recorder(services, paths.record, record)
        self._observer = Observer(services, paths, record.instances if record else (), wake)
        self._prober = Prober(services, record.health if record else None, wake)
        self._executor = Executor(services, paths, self._prober, self._observer.failed_starts)
        self._runner = StepRunner(services, self._executor, wake)
        # The part of the situation that is our own doing, not the runtime's.
        self._intent = Situation(admitted_at=self._recorder.admitted_at)
        if record:
            self._intend(verdict=record.verdict, finished=record.finished, resizing=record.resizing)
            self._intend(resize_refusal=record.resize_refusal, unwanted=record.unwanted)
        # By instance ID: when we began to stop it, in the runtime's nanoseconds. 0 is before this start.
        self._cut_short_at = {key: 0 for key, health in self._prober.health.items() if health.failure}
        self._unreadable_since = math.inf
        self._images_may_have_changed = False
        self._is_being_removed = False
        self._is_removed = False
        self._node_ips = services.node.value.ips
        self.leaves_remains = False  # for the same pod's next life: `run` returns short of removing it
        self.pod = pod  # with the resources that it is allocated
        self.situation: Situation | None = None  # as last seen
        self.status = self._first_status(record)

    @property
    def unwanted(self) -> bool:
        return self._intent.unwanted

    @property
    def is_ending(self) -> bool:
        return self.unwanted or self.pod.is_deleted or self._intent.verdict is not None

    @property
    def is_outcome_recorded(self) -> bool:
        """Until then, only its dead containers keep a finished pod from running again."""
        return self._recorder.holds_outcome

    @property
    def has_left_remains(self) -> bool:
        return self._is_removed and not self._is_being_removed

    def wake(self) -> None:
        self._wakeup.set()

    def update(self, pod: Pod, resize_refusal: Verdict | None = None) -> None:
        if self._node_ips != self._services.node.value.ips:
            self._node_ips = self._services.node.value.ips
            self.wake()
        if resize_refusal != self._intent.resize_refusal:
            self._intend(resize_refusal=resize_refusal)
            if resize_refusal:
                self._services.journal.warning(
                    pod.subject(), f"Resize{resize_refusal.reason}", resize_refusal.message
                )
        if pod != self.pod:
            if resources_by_name(pod.spec) != resources_by_name(self.pod.spec):
                self._intend(resizing=True)
                self._runner.setbacks.pop(steps.RESIZING, None)
            announce_ignored_images(self._services.journal, self.pod, pod, self.situation or Situation())
            self.pod = pod
            self.wake()

    def retire(self) -> None:
        """Stop the pod and remove all that is left of it. `run` then returns."""
        self._intend(unwanted=True)

    def fail(self, verdict: Verdict) -> None:
        """Stop the pod for good, and leave it Failed. A second verdict can only shorten the grace period."""
        if self._intent.finished or self.status.finished:
            return
        if (first := self._intent.verdict) is None:
            self._intend(verdict=verdict)
            self._services.journal.warning(self.pod.subject(), verdict.reason, verdict.message)
        elif verdict.grace is not None and (first.grace is None or verdict.grace < first.grace):
            self._intend(verdict=structs.replace(first, grace=verdict.grace))

    def purge(self) -> None:
        """Once the pod has finished, remove its dead containers and their logs."""
        self._intend(purge=True)

    def discard(self, container_ids: Collection[str]) -> None:
        """Remove these dead containers and their logs. Their runs stay in the status."""
        self._observer.discarded.update(container_ids)
        self._intend(discarded=frozenset(container_ids))

    def retry(self) -> None:
        for slot, setback in self._runner.setbacks.items():
            if setback.reason != PULL_BACK_OFF:
                self._runner.setbacks[slot] = structs.replace(setback, retry_at=0)
                self.wake()

    def images_changed(self) -> None:
        if any(setback.reason == PULL_BACK_OFF for setback in self._runner.setbacks.values()):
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
            self._services.meters.forget(self.pod.uid)

    def _intend(self, **changes: object) -> None:
        self._intent = structs.replace(self._intent, **changes)
        self.wake()

    def _step_succeeded(self, step: steps.Step, pod: Pod) -> None:
        if isinstance(step, steps.FinishPod):
            self._intend(finished=True)
        elif isinstance(step, steps.RemovePod):
            self._is_removed = True
        elif isinstance(step, steps.Resize) and resources_by_name(pod.spec) == resources_by_name(
            self.pod.spec
        ):
            self._intend(resizing=False)

    async def _turn(self, tasks: asyncio.TaskGroup) -> float | None:
        """Returns how long to sleep."""
        services = self._services
        await services.view.connected()
        busy = self._runner.still_busy()
        for done in self._runner.take_successes():
            self._step_succeeded(*done)
        if self._is_removed:
            return 0
        try:
            seen = await self._look()
        except Unavailable:
            services.view.look_again()
            return OUTAGE_RETRY_SECONDS
        except RuntimeFailure as failure:
            services.journal.warning(self.pod.subject(), "FailedSync", f"Cannot read its state: {failure}")
            self._unreadable_since = min(self._unreadable_since, services.clock.monotonic())
            return RETRY_SECONDS
        pod, time = self.pod, services.clock.monotonic()
        self._runner.drop_overtaken_setbacks(seen)
        now = self._situation(seen, busy, tasks)
        plan = plan_pod(pod.spec, now, services.settings.value.pods, time)
        now = self._with_failures(plan, now)
        # The record comes first: it marks the folder as ours, and what we show must survive a kill.
        is_saved = await self._report(pod, now)
        self._runner.interrupt(plan)
        for step in plan.steps:
            if isinstance(step, steps.FailPod):
                self.fail(step.verdict)
            elif isinstance(step, steps.RemovePod) and self.leaves_remains and not self._is_being_removed:
                self._is_removed = True
                self.wake()
            elif isinstance(step, steps.Tidy) and not is_saved and not now.purge:
                self._tidy_what_is_recorded(step, pod, now, tasks)
            else:
                self._is_being_removed |= isinstance(step, steps.RemovePod)
                self._runner.launch(step, pod, now, tasks)
        times = (
            plan.wake_at,
            next_change(now, time),
            self._observer.look_again_at(),
            None if is_saved else time + SAVE_RETRY_SECONDS,
        )
        soonest = min((at for at in times if at is not None), default=None)
        return None if soonest is None else soonest - services.clock.monotonic()

    def _tidy_what_is_recorded(
        self, step: steps.Tidy, pod: Pod, now: Situation, tasks: asyncio.TaskGroup
    ) -> None:
        """Until its end is in the record, only the dead container keeps finished work from running again.

        A finished pod's goes all the same as the last resort before an eviction: that makes room to write.
        """
        unrecorded = (run for run in rules.final_runs(pod.spec, now) if not self._recorder.holds(run))
        needed = [run for run in unrecorded if not (now.finished and run.id in now.discarded)]
        if not needed:
            self._runner.launch(step, pod, now, tasks)
        elif spare := tuple(run for run in step.instances if run not in needed):
            self._runner.launch(steps.Tidy(step.reason, spare, ()), pod, now, tasks)

    async def _look(self) -> Situation:
        if self._images_may_have_changed:
            # An image that someone has loaded by hand needs no pull, so its back-off is over.
            self._images_may_have_changed = False
            for container in self.pod.spec.every_container():
                is_waiting = (
                    container.name in self._runner.setbacks and container.image_pull_policy != "Always"
                )
                if is_waiting and await self._services.runtime.image(container.image):
                    self._runner.setbacks.pop(container.name, None)
        unreadable_for = self._services.clock.monotonic() - self._unreadable_since
        roughly = self.is_ending and unreadable_for >= UNREADABLE_SECONDS
        seen = await self._observer.look(self.pod, roughly)
        if not roughly:
            self._unreadable_since = math.inf
        return seen

    def _situation(self, seen: Situation, busy: frozenset[str], tasks: asyncio.TaskGroup) -> Situation:
        pod = self.pod
        self._clear_those_that_ended_by_themselves(seen)
        now = structs.replace(
            self._intent,
            sandboxes=seen.sandboxes,
            ips=seen.ips,
            instances=seen.instances,
            ended=seen.ended,
            health=self._prober.health,
            setbacks=dict(self._runner.setbacks),
            busy=busy,
            stopped_sandboxes=self._executor.stopped_sandboxes,
            deleted=pod.is_deleted,
            deletion_grace=pod.metadata.deletion_grace_period_seconds if pod.is_deleted else None,
        )
        ip = next(iter(pod_ips(pod.spec, now, self._services.node.value)), "")
        self._prober.follow(pod, now, ip, tasks, now.is_leaving or rules.outcome(pod.spec, now) is not None)
        return structs.replace(now, health=dict(self._prober.health))

    def _clear_those_that_ended_by_themselves(self, seen: Situation) -> None:
        """A probe or hook also fails when the container has just done its work, which must not run twice."""
        runs = {run.id: run for runs in seen.instances.values() for run in runs}
        self._cut_short_at = {key: at for key, at in self._cut_short_at.items() if key in runs}
        for key, health in self._prober.health.items():
            run = runs.get(key) if health.failure else None
            if run and run.succeeded and run.finished_at < self._cut_short_at.get(key, math.inf):
                self._prober.note(key, failure="")

    def _with_failures(self, plan: steps.Plan, now: Situation) -> Situation:
        """Noted before the stop: after a kill, an exit with 0 would otherwise pass for success."""
        for step in plan.steps:
            for instance in step.cuts_short:
                self._prober.note(instance.id, failure=step.reason)
                self._cut_short_at.setdefault(instance.id, int(self._services.clock.wall() * 1e9))
        return structs.replace(now, health=dict(self._prober.health))

    async def _report(self, pod: Pod, now: Situation) -> bool:
        before, services = self.status, self._services
        status = self._status_of(pod, now, before)
        is_saved = True
        # Saving during the removal would bring the pod's folder back.
        if not self._is_being_removed:
            is_saved = await self._recorder.save(pod, status, self._observer.remembered(), now)
        is_news = status != before or self.situation is None or self.situation.finished != now.finished
        self.status, self.situation = status, now
        announce_changes(services.journal, pod, before, status)
        if (before.phase, status.phase) == ("Pending", "Running") and self._recorder.is_new:
            services.meters.start_seconds.observe(services.clock.monotonic() - now.admitted_at)
        self._turned(self, is_news)
        return is_saved

    def _first_status(self, record: PodRecord | None) -> PodStatus:
        if record and (record.finished or record.boot_id == self._services.clock.boot_id):
            return record.status
        return self._status_of(self.pod, Situation(), record.status if record else None)

    def _status_of(self, pod: Pod, now: Situation, before: PodStatus | None) -> PodStatus:
        services = self._services
        runtime = services.view.info.value.name if services.view.info.value else ""
        clock, settings = services.clock, services.settings.value.pods
        around = Surroundings(services.node.value, settings, runtime, clock.wall(), clock.monotonic())
        return pod_status(pod, now, before, around)
