"""One pod's loop: observe, compute its actions, act, report."""

import asyncio
import contextlib
import math
from collections.abc import Callable, Collection

from msgspec import structs

from nodeagent.config.settings import Settings
from nodeagent.cri.errors import RuntimeFailure, Unavailable
from nodeagent.cri.state import Change, PodPart
from nodeagent.cri.view import PodListing, RuntimeView
from nodeagent.host.clock import Clock
from nodeagent.journal import Journal
from nodeagent.model.causes import StepFailed
from nodeagent.model.node import Node
from nodeagent.model.pod import Pod
from nodeagent.model.retry import EndedBackoff
from nodeagent.pods.lifecycle import rules, steps
from nodeagent.pods.lifecycle.health import HealthTracker
from nodeagent.pods.lifecycle.observer import Observer
from nodeagent.pods.lifecycle.pacing import StatusPacer
from nodeagent.pods.lifecycle.pod_actions import compute_pod_actions, waiting_restarts
from nodeagent.pods.lifecycle.prober import Prober
from nodeagent.pods.lifecycle.record import PodRecord, PodRecorder
from nodeagent.pods.lifecycle.reporter import StatusReporter
from nodeagent.pods.lifecycle.resize import resources_by_name
from nodeagent.pods.lifecycle.runner import StepRunner
from nodeagent.pods.lifecycle.state import RESIZING, WHOLE_POD, PodFailure, PodState, ResizeRefusal
from nodeagent.pods.lifecycle.status import pod_ips
from nodeagent.waiting import Live, Wakeup

OUTAGE_RETRY_SECONDS = 0.5
RETRY_SECONDS = 2
SANDBOX_EXIT_SECONDS = 0.2
STEP_PATIENCE = 2
BRIEF_RUN_SECONDS = 0.5
SAVE_RETRY_SECONDS = 10
UNREADABLE_SECONDS = 10  # after which a pod that is to end is stopped without knowing its full state


class PodWorker:
    """Owns what we intend for the pod, and hands each step's results to the part that keeps them."""

    def __init__(
        self,
        pod: Pod,
        record: PodRecord | None,
        turned: Callable[["PodWorker", bool], None],
        *,
        wakeup: Wakeup,
        observer: Observer,
        health: HealthTracker,
        prober: Prober,
        runner: StepRunner,
        recorder: PodRecorder,
        reporter: StatusReporter,
        view: RuntimeView,
        node: Live[Node],
        settings: Live[Settings],
        clock: Clock,
        journal: Journal,
    ) -> None:
        """`turned` is called after each look, with whether it was the first or changed the status."""
        self._turned, self._wakeup = turned, wakeup
        self._observer, self._health, self._prober, self._runner = observer, health, prober, runner
        self._recorder, self._reporter = recorder, reporter
        self._view, self._node, self._settings = view, node, settings
        self._clock, self._journal = clock, journal
        # The part of the pod's state that is our own doing, not the runtime's.
        self._intent = PodState(admitted_at=recorder.admitted_at)
        if record:
            self._intend(failure=record.pod_failure(), finished=record.finished, resizing=record.resizing)
            self._intend(resize_refusal=record.resize_refusal, unwanted=record.unwanted)
        self._pacer = StatusPacer()
        self._unreadable_since = math.inf
        self._listing = PodListing()
        self._outdated: PodPart | None = "both"  # the part of it that a hint or a step may have changed
        self._heard_meanwhile: list[Change] | None = None  # a list while the runtime is being listed
        self._has_news = False  # since the last listing began, of anything but a creation or a start
        self._awaits_brief_run = False
        self._has_just_listed_sandboxes = False
        self._images_may_have_changed = False
        self._keeps_files = False
        self._is_being_removed = False
        self._is_removed = False
        self._node_ips = node.value.ips
        self.pod = pod  # with the resources that it is allocated
        self.state: PodState | None = None  # as last seen
        self.status = reporter.first_status(pod, record)

    @property
    def unwanted(self) -> bool:
        return self._intent.unwanted

    @property
    def resize_refusal(self) -> ResizeRefusal | None:
        return self._intent.resize_refusal

    @property
    def is_ending(self) -> bool:
        return self.unwanted or self.pod.is_deleted or self._intent.failure is not None

    @property
    def is_outcome_recorded(self) -> bool:
        """Until then, only its dead containers keep a finished pod from running again."""
        return self._recorder.holds_outcome

    @property
    def has_kept_files(self) -> bool:
        return self._is_removed and not self._is_being_removed

    def wake(self) -> None:
        self._wakeup.set()

    def runtime_changed(self, change: Change) -> None:
        """During a step, that is as a rule the step's own doing, and its end brings a look anyway."""
        transition = change.transition
        if transition and self._heard_meanwhile is not None:
            self._heard_meanwhile.append(change)
            return
        if transition and self._listing.shows(transition):
            return
        self._outdate(change.part)
        self._has_news |= transition is None or transition.stage == "stopped"
        is_expected = self._awaits_brief_run and not self._has_news
        if is_expected or (self._runner.is_busy and not self._observer.awaits_exit):
            self._wakeup.set_within(STEP_PATIENCE)
        else:
            self.wake()

    def update(self, pod: Pod, resize_refusal: ResizeRefusal | None = None) -> None:
        if self._node_ips != self._node.value.ips:
            self._node_ips = self._node.value.ips
            self.wake()
        if resize_refusal != self._intent.resize_refusal:
            self._intend(resize_refusal=resize_refusal)
            if resize_refusal:
                self._journal.warning(pod.subject(), f"Resize{resize_refusal.reason}", resize_refusal.message)
        if structs.replace(pod, metadata_json=self.pod.metadata_json) == self.pod:
            self.pod = pod  # at most its finalizers and the like have changed, which nothing here acts on
        else:
            if resources_by_name(pod.spec) != resources_by_name(self.pod.spec):
                self._intend(resizing=True)
                self._runner.end_backoff(RESIZING)
            images = {container.name: container.image for container in self.pod.spec.every_container()}
            for container in pod.spec.every_container():
                if container.image != images.get(container.name):
                    self._runner.reset_backoff(container.name)
            self._reporter.announce_ignored_images(self.pod, pod, self.state or PodState())
            self.pod = pod
            self.wake()

    def retire(self, keep_files: bool = False) -> None:
        """Stop the pod and remove all that is left of it. `run` then returns.

        `keep_files` leaves its files and dead containers for its next life. The last call decides.
        """
        self._keeps_files = keep_files
        if not self.unwanted:
            self._intend(unwanted=True)

    def fail(self, failure: PodFailure) -> None:
        """Stop the pod for good, and leave it Failed. A second failure can only shorten the grace period."""
        if self._intent.finished or self.status.finished:
            return
        if (first := self._intent.failure) is None:
            self._intend(failure=failure)
            self._journal.warning(self.pod.subject(), failure.reason, failure.cause)
        elif failure.grace is not None and (first.grace is None or failure.grace < first.grace):
            self._intend(failure=structs.replace(first, grace=failure.grace))

    def purge(self) -> None:
        """Once the pod has finished, remove its dead containers and their logs."""
        self._intend(purge=True)

    def discard(self, container_ids: Collection[str]) -> None:
        """Remove these dead containers and their logs. Their runs stay in the status."""
        self._observer.expect_removal(container_ids)
        self._intend(discarded=frozenset(container_ids))

    def retry(self) -> None:
        self._runner.retry_now()

    def end_backoffs(self) -> list[EndedBackoff]:
        """Each ends as if its time had come, so the wait after another failure is as long as ever."""
        time, spec = self._clock.monotonic(), self.pod.spec
        now = structs.replace(self.state or PodState(), excused=self._intent.excused)
        restarts = waiting_restarts(spec, now, self._settings.value.pods, time) if not self.is_ending else {}
        self._intend(
            excused=now.excused & now.ended.keys() | {now.instances[name][0].id for name in restarts}
        )
        ended = [
            EndedBackoff("CrashLoop", "CrashLoopBackOff", name, at - time) for name, at in restarts.items()
        ]
        names = {container.name for container in spec.every_container()}
        for slot, backoff in self._runner.hurry().items():
            name, left = slot if slot in names else WHOLE_POD, backoff.retry_at - time
            ended.append(EndedBackoff("ImagePull" if backoff.is_pull else "Step", backoff.reason, name, left))
        return ended

    def images_changed(self) -> None:
        if self._runner.awaits_pull:
            self._images_may_have_changed = True
            self.wake()

    async def run(self) -> None:
        try:
            with self._view.claim(self.pod.uid):
                async with asyncio.TaskGroup() as tasks:
                    while not self._is_removed:
                        await self._wakeup.wait(await self._turn(tasks))
                    self._prober.close(self.pod.uid)
                with contextlib.suppress(RuntimeFailure):  # or its sandbox would pass for a leftover
                    await self._view.refresh_pod(self.pod.uid)
        finally:
            self._prober.close(self.pod.uid)
            self._observer.close()

    def _intend(self, **changes: object) -> None:
        self._intent = structs.replace(self._intent, **changes)
        self.wake()

    def _take(self, result: steps.StepResult) -> None:
        match result:
            case steps.Started(instance):
                self._observer.started(instance)
            case steps.StartFailed(instance_id):
                self._observer.start_failed(instance_id)
            case steps.PostStartEnded(instance_id, failure):
                self._health.post_start_ended(instance_id, failure)
            case steps.Resized(instance_id, resources):
                self._health.resized(instance_id, resources)
            case steps.Succeeded(steps.StopPod(sandbox_ids=stopped)):
                self._intent = structs.replace(self._intent, stopped_sandboxes=frozenset(stopped))
            case steps.Succeeded(steps.FinishPod()):
                self._intent = structs.replace(self._intent, finished=True)
            case steps.Succeeded(steps.RemovePod()):
                self._is_removed = True
            case steps.Succeeded(steps.Resize(), pod):
                if resources_by_name(pod.spec) == resources_by_name(self.pod.spec):
                    self._intend(resizing=False)

    async def _turn(self, tasks: asyncio.TaskGroup) -> float | None:
        """Returns how long to sleep."""
        await self._view.connected()
        busy, results = self._runner.collect()
        for result in results:
            self._take(result)
        if self._is_removed:
            return 0
        self._awaits_brief_run = any(map(self._has_begun_brief_run, results))
        if self._awaits_brief_run:
            return BRIEF_RUN_SECONDS
        try:
            seen = await self._look(bool(busy))
        except Unavailable:
            self._view.look_again()
            return OUTAGE_RETRY_SECONDS
        except RuntimeFailure as failure:
            cause = StepFailed(str(failure), "FailedSync", "Cannot read its state", failure.code)
            self._journal.warning(self.pod.subject(), cause.reason, cause)
            self._unreadable_since = min(self._unreadable_since, self._clock.monotonic())
            return RETRY_SECONDS
        if self._observer.awaits_sandbox_exit(self.pod, seen) and not self.is_ending:
            self._outdate("both")
            return SANDBOX_EXIT_SECONDS
        pod, time = self.pod, self._clock.monotonic()
        self._runner.end_overtaken_backoffs(seen)
        self._health.follow(pod.spec, seen)
        now = self._state_of(pod, seen, busy)
        self._prober.follow(pod, now, self._ip_of(pod, now), tasks)
        actions = compute_pod_actions(pod.spec, now, self._settings.value.pods, time)
        failing = next((step for step in actions.steps if isinstance(step, steps.FailPod)), None)
        if failing and not self.status.finished:  # its next status is to say so already
            self.fail(failing.failure)
            return 0
        self._health.cut_short(actions.steps)
        now = structs.replace(now, health=self._health.snapshot())
        now, due = self._pacer.pace(pod.spec, now, actions.steps, self.status, time)
        # The record comes first: it marks the folder as ours, and what we show must survive a kill.
        is_saved = await self._report(pod, now)
        self._runner.interrupt(actions)
        for step in due:
            self._outdate(step.changes)
            if isinstance(step, steps.FailPod):
                continue  # it has ended already
            if isinstance(step, steps.RemovePod) and self._keeps_files and not self._is_being_removed:
                self._is_removed = True
                self.wake()
            elif isinstance(step, steps.Prune) and not is_saved and not now.purge:
                self._prune_what_is_recorded(step, pod, now, tasks)
            else:
                self._is_being_removed |= isinstance(step, steps.RemovePod)
                self._runner.launch(step, pod, now, self._ip_of(pod, now), tasks)
        times = (
            actions.wake_at,
            self._pacer.next_change(time),
            self._observer.look_again_at(),
            None if is_saved else time + SAVE_RETRY_SECONDS,
        )
        soonest = min((at for at in times if at is not None), default=None)
        return None if soonest is None else soonest - self._clock.monotonic()

    def _has_begun_brief_run(self, result: steps.StepResult) -> bool:
        """It may be over before the kubelet next looks, and then the cluster never sees it running."""
        match result:
            case steps.Succeeded(steps.StartContainer(container=container), pod):
                can_wait = self._view.has_events and not (self._has_news or self.is_ending or pod.is_static)
                return can_wait and rules.may_be_brief(pod.spec, container)
        return False

    def _prune_what_is_recorded(
        self, step: steps.Prune, pod: Pod, now: PodState, tasks: asyncio.TaskGroup
    ) -> None:
        """Until its end is in the record, only the dead container keeps finished work from running again.

        A finished pod's goes all the same as the last resort before an eviction: that makes room to write.
        """
        unrecorded = (run for run in rules.final_runs(pod.spec, now) if not self._recorder.holds(run))
        needed = [run for run in unrecorded if not (now.finished and run.id in now.discarded)]
        if not needed:
            self._runner.launch(step, pod, now, self._ip_of(pod, now), tasks)
        elif spare := tuple(run for run in step.instances if run not in needed):
            self._runner.launch(steps.Prune(step.cause, spare, ()), pod, now, self._ip_of(pod, now), tasks)

    async def _look(self, is_busy: bool) -> PodState:
        if self._images_may_have_changed:
            # An image that someone has loaded by hand needs no pull, so its back-off is over.
            self._images_may_have_changed = False
            for container in self.pod.spec.every_container():
                is_waiting = (
                    container.name in self._runner.backoffs() and container.image_pull_policy != "Always"
                )
                if is_waiting and await self._observer.has_image(container.image):
                    self._runner.reset_backoff(container.name)
        unreadable_for = self._clock.monotonic() - self._unreadable_since
        roughly = self.is_ending and unreadable_for >= UNREADABLE_SECONDS
        seen = await self._observer.look(self.pod, await self._list(is_busy), roughly)
        if not roughly:
            self._unreadable_since = math.inf
        return seen

    def _outdate(self, part: PodPart | None) -> None:
        if part:
            self._outdated = part if self._outdated in (None, part) else "both"

    async def _list(self, is_busy: bool) -> PodListing:
        """Afresh, unless the pod is new, or has finished and stays, and nothing is known to have changed it.

        Where the runtime has events, news of one part has only that listed: the other's would follow.
        """
        part, is_leaving = self._outdated, self.is_ending or self._intent.purge
        self._has_just_listed_sandboxes = False
        if part is None and self._intent.finished and not is_leaving:
            return self._listing
        is_new = self.state is None and self._recorder.is_new and not is_leaving
        # Another agent may have a static pod's UID too, and take the runtime's events from us.
        if is_new and not self.pod.is_static and self._view.has_no_trace_of(self.pod.uid):
            self._outdated = None
            return self._listing
        if part is None or is_leaving or not self._view.has_events:
            part = "both"
        if not is_busy:
            self._outdated = None
        heard = self._heard_meanwhile = []
        self._has_news = False
        try:
            self._listing = await self._view.refresh_pod(self.pod.uid, part, self._listing)
        except BaseException:
            self._outdated = "both"
            raise
        finally:
            self._heard_meanwhile = None
            for change in heard:
                self.runtime_changed(change)
        self._has_just_listed_sandboxes = part != "containers"
        return self._listing

    def _state_of(self, pod: Pod, seen: PodState, busy: frozenset[str]) -> PodState:
        return structs.replace(
            self._intent,
            sandboxes=seen.sandboxes,
            ips=seen.ips,
            instances=seen.instances,
            ended=seen.ended,
            health=self._health.snapshot(),
            backoffs=self._runner.backoffs(),
            busy=busy,
            has_uid_to_itself=self._has_just_listed_sandboxes and seen.sandboxes == self._listing.sandboxes,
            has_final_phase=self.status.finished,
            deleted=pod.is_deleted,
            deletion_grace=pod.metadata.deletion_grace_period_seconds if pod.is_deleted else None,
        )

    def _ip_of(self, pod: Pod, now: PodState) -> str:
        return next(iter(pod_ips(pod.spec, now, self._node.value)), "")

    async def _report(self, pod: Pod, now: PodState) -> bool:
        before = self.status
        status = self._reporter.status_of(pod, now, before)
        is_saved = True
        # Saving during the removal would bring the pod's folder back.
        if not self._is_being_removed:
            is_saved = await self._recorder.save(pod, status, self._observer.remembered(), now)
        is_news = status != before or self.state is None or self.state.finished != now.finished
        self.status, self.state = status, now
        self._reporter.announce(pod, now, before, status, self._recorder.is_new)
        self._turned(self, is_news)
        return is_saved
