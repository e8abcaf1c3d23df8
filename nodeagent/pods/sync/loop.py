"""Gives every wanted pod a worker, and retires the workers and leftovers of all others that are ours.

A pass looks only at the pods that have changed, and at those that wait if there may now be room for them.
"""

import asyncio
import contextlib
import logging
import math
from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Sequence
from typing import NoReturn

from nodeagent.config.settings import Settings
from nodeagent.cri.errors import RuntimeFailure
from nodeagent.cri.state import Change
from nodeagent.cri.view import PodListing, RuntimeView
from nodeagent.host.clock import Clock
from nodeagent.images.holds import ImageHolds
from nodeagent.journal import Journal
from nodeagent.model.causes import Preempted
from nodeagent.model.event import NODE, Subject
from nodeagent.model.node import Node
from nodeagent.model.pod import Metadata, Pod, PodSpec
from nodeagent.model.pod_view import PodView
from nodeagent.model.problem import Problem
from nodeagent.pods.admission import Rejection
from nodeagent.pods.cgroups import PodCgroups
from nodeagent.pods.lifecycle.record import PodRecord
from nodeagent.pods.lifecycle.state import PodFailure
from nodeagent.pods.lifecycle.status import StatusContext
from nodeagent.pods.lifecycle.worker import PodWorker
from nodeagent.pods.manager import PodManager
from nodeagent.pods.manifests.decode import has_static_form
from nodeagent.pods.sources import PodSources
from nodeagent.pods.sync.admitter import Admitter
from nodeagent.pods.sync.held_back import UNSEEN, announce_rejection, deadline_of, held_back_view
from nodeagent.pods.sync.ownership import Leftovers, Ownership
from nodeagent.pods.sync.recall import Found, Recalled
from nodeagent.pods.take_over.inheritance import Inheritance
from nodeagent.waiting import Live, Wakeup

SOURCE_PATIENCE = 3  # seconds that recalled pods wait for the sources, lest one be started only to be stopped
MIRROR_PATIENCE = 10  # and adopted static pods, whose mirror pods know whether they are ready
RETRY_SECONDS = 10
CGROUP_PATIENCE, PASS_PATIENCE = 60, 120  # seconds after which such work counts as stuck
PREEMPTED = PodFailure(Preempted(), disruption=True)

NewWorker = Callable[[Pod, PodRecord | None, Callable[[PodWorker, bool], None]], PodWorker]

log = logging.getLogger(__name__)


class SyncLoop:
    def __init__(
        self,
        sources: PodSources,
        manager: PodManager,
        admitter: Admitter,
        ownership: Ownership,
        leftovers: Leftovers,
        inheritance: Inheritance,
        new_worker: NewWorker,
        cgroups: PodCgroups,
        holds: ImageHolds,
        view: RuntimeView,
        node: Live[Node],
        settings: Live[Settings],
        clock: Clock,
        journal: Journal,
    ) -> None:
        self._sources, self._manager, self._admitter = sources, manager, admitter
        self._ownership, self._leftovers, self._new_worker = ownership, leftovers, new_worker
        self._cgroups, self._holds, self._view = cgroups, holds, view
        self._node, self._settings, self._clock, self._journal = node, settings, clock, journal
        self._inheritance, self._workers = inheritance, manager.workers
        # These are all by UID. A dictionary of None is a set that keeps its order.
        self._changed: dict[str, None] = {}
        self._waiting: dict[str, None] = {}  # wanted, not admitted, and not refused for good
        self._unallocated: dict[str, None] = {}  # running with other resources than they ask for
        self._deadlines: dict[str, float] = {}  # of those that wait, on the wall clock
        self._restarting: set[str] = set()  # stopped, and their dead containers kept for the next life
        self._holders: dict[str, dict[Subject, PodSpec]] = {}
        self._faults: dict[str, Problem] = {}  # what our own code keeps raising for that pod
        self._unstarted: list[PodWorker] = []
        self._tasks: dict[str, asyncio.Task[None]] = {}
        self._unseen: set[str] = set()  # their folders could not be looked into at the start
        self._late_folders: AsyncIterator[tuple[str, Found]] | None = None
        self._late_records: dict[str, tuple[Pod, PodRecord]] = {}  # found there since, and not yet asked for
        self._may_have_room = False
        self._retry_at = math.inf
        self._cgroup_fault = ""
        self._stuck_at: tuple[float, str] | None = None  # when the work under way is overdue, and what it is
        self._wakeup = Wakeup()
        self._all_listed = asyncio.Event()
        sources.subscribe(self._sources_changed)
        view.subscribe(self._runtime_changed)
        view.subscribe_to_pods(self._pod_listed)
        manager.on_reconsider(self._reconsider)
        node.subscribe(self._look_at_all)
        settings.subscribe(self._reconsider)
        view.info.subscribe(self._reconsider)

    async def adopt(self, recalled: Recalled) -> list[Pod]:
        """Call this first. Returns the pods that were wanted before this start."""
        for metadata in recalled.unreadable.values():
            self._leftovers.add_folder(metadata)
        self._manager.lost_records.update(recalled.unreadable)
        self._unseen, self._late_folders = set(recalled.unseen), recalled.late
        workers = [self._add_worker(pod, record) for pod, record in recalled.pods]
        wanted = [worker.pod for worker in workers if not worker.unwanted]
        if self._settings.value.take_over:  # until their records are known to be current
            self._manager.inherited.update(pod.uid for pod in wanted)
        self._look_at(self._workers)
        await self._admitter.settle()
        return wanted

    def restart(self, uid: str) -> None:
        """Stop a static pod that is still wanted, so that it starts anew."""
        if worker := self._workers.get(uid):
            worker.retire(keep_files=_lives_on(worker.pod, self._sources.get(uid)))
            self._look_at([uid])

    def fault(self) -> str:
        """Why no pod can be synced; empty if they can."""
        is_stuck = self._stuck_at is not None and self._clock.monotonic() > self._stuck_at[0]
        return self._stuck_at[1] if self._stuck_at and is_stuck else self._cgroup_fault

    def problems(self) -> list[Problem]:
        left = [] if self._settings.value.take_over else self._ownership.problems()  # it has said why
        return [*self._faults.values(), *left]

    async def run(self) -> NoReturn:
        await self._start_cgroups()
        unrecorded = filter(has_static_form, self._manager.inherited - self._workers.keys())
        awaits_mirror = any(map(self._ownership.has_ready_sandbox, unrecorded))
        if self._workers or awaits_mirror:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(MIRROR_PATIENCE if awaits_mirror else SOURCE_PATIENCE):
                    await self._all_listed.wait()
        self._drop_overtaken_records()
        async with asyncio.TaskGroup() as tasks:
            if self._late_folders:
                tasks.create_task(self._claim(self._late_folders), name="late-folders")
            while True:
                await self._view.connected()
                with self._within(PASS_PATIENCE, "looking over the pods"):
                    await self._sync()
                self._start_workers(tasks)
                await self._wakeup.wait(self._until_due())
        raise AssertionError("unreachable")

    def _drop_overtaken_records(self) -> None:
        for uid in sorted(self._manager.inherited & self._workers.keys()):
            worker = self._workers[uid]
            if self._sources.get(uid):
                if (status := self._inheritance.resumed_status(worker.pod, worker.status)) is None:
                    self._drop_worker(uid)
                    continue
                worker.status = status
            self._manager.inherited.remove(uid)

    async def _claim(self, folders: AsyncIterator[tuple[str, Found]]) -> None:
        async for uid, found in folders:
            if uid not in self._unseen:
                continue  # a worker has had it meanwhile
            self._unseen.remove(uid)
            if isinstance(found, Metadata):
                self._leftovers.add_folder(found)
            elif found:
                self._late_records[uid] = found
                self._leftovers.add_folder(found[0].metadata)
            self._look_at([uid])

    def _look_at(self, uids: Iterable[str]) -> None:
        for uid in uids:
            self._changed[uid] = None
            self._leftovers.suspect(uid)
        self._wakeup.set()

    def _look_at_all(self) -> None:
        self._look_at(self._workers)
        self._reconsider()

    def _reconsider(self) -> None:
        self._may_have_room = True
        self._wakeup.set()

    def _retry_later(self) -> None:
        self._retry_at = min(self._retry_at, self._clock.monotonic() + RETRY_SECONDS)

    def _until_due(self) -> float | None:
        first_deadline = min(self._deadlines.values(), default=math.inf)
        seconds = min(self._retry_at - self._clock.monotonic(), first_deadline - self._clock.wall())
        return None if math.isinf(seconds) else seconds

    def _sources_changed(self, uids: Sequence[str], has_just_listed: bool) -> None:
        self._look_at(uids)
        if has_just_listed:
            self._look_at(self._workers)  # those that it does not list
        if self._sources.all_have_listed:
            self._all_listed.set()

    def _runtime_changed(self, change: Change) -> None:
        if change.topic == "images":
            for each in self._workers.values():
                each.images_changed()
            return
        worker = self._workers.get(change.pod_uid)
        if worker and not self._ownership.is_anothers(change.pod_uid):
            worker.runtime_changed(change)

    def _pod_listed(self, uid: str, _before: PodListing, _now: PodListing) -> None:
        if self._ownership.note(uid):
            self._reconsider()  # a name may be free
        if uid not in self._workers or self._ownership.is_anothers(uid):
            self._look_at([uid])

    async def _start_cgroups(self) -> None:
        while True:
            await self._view.connected()
            try:
                with self._within(CGROUP_PATIENCE, "making the node's cgroups"):
                    await self._cgroups.start()
                    await self._cgroups.adopt(view.pod for view in self._manager.admitted())
                self._cgroup_fault = ""
                if self._cgroups.is_enabled:
                    self._journal.normal(
                        NODE, "NodeAllocatableEnforced", "Updated Node Allocatable limit across pods"
                    )
                return
            except OSError as error:
                self._cgroup_fault = f"cannot make the node's cgroups: {error}"
                self._journal.warning(NODE, "FailedNodeCgroups", f"No pod can run yet: {error}")
                await asyncio.sleep(RETRY_SECONDS)

    @contextlib.contextmanager
    def _within(self, seconds: float, work: str) -> Iterator[None]:
        self._stuck_at = self._clock.monotonic() + seconds, f"{work} has taken over {seconds} s"
        try:
            yield
        finally:
            self._stuck_at = None

    @contextlib.contextmanager
    def _apart(self, pod: Pod) -> Iterator[None]:
        """A fault of ours that one pod runs into must not take down the others."""
        try:
            yield
        except Exception as error:
            cause: BaseException = error
            while isinstance(cause, BaseExceptionGroup):
                cause = cause.exceptions[0]
            remedy = "Report this as a bug; the log has the details."
            problem = Problem(f"the agent fails on this pod with {cause!r}", remedy, str(pod.subject()))
            if self._faults.get(pod.uid) != problem:
                log.exception("the work on %s failed, and will be tried again", pod.subject())
                self._journal.warning(pod.subject(), "FailedSync", f"{problem.message}. {remedy}")
            self._faults[pod.uid] = problem
            self._retry_later()

    async def _sync(self) -> None:
        if (seconds := self._until_due()) is not None and seconds <= 0:
            self._may_have_room, self._retry_at = True, math.inf
        if self._leftovers.due():
            try:
                await self._view.refresh()
            except RuntimeFailure:
                self._view.look_again()
                self._retry_at = self._clock.monotonic() + RETRY_SECONDS
                self._deadlines.clear()  # the next pass finds them again
                self._may_have_room = True
                return
        # Nothing is awaited until admission, so what is wanted cannot change under these decisions.
        all_have_listed, changed, self._changed = self._sources.all_have_listed, self._changed, {}
        for uid in changed:
            self._follow(uid)
        for leftover in self._leftovers.due():
            self._add_worker(leftover, None).retire()
        if self._leftovers.any_wait():
            self._retry_later()
        looks_at_all, self._may_have_room = self._may_have_room or self._admitter.keeps_room, False
        if looks_at_all:
            for uid in list(self._unallocated):
                self._follow(uid)
        await self._admit(
            [uid for uid in (self._waiting if looks_at_all else changed) if uid in self._waiting]
        )
        if all_have_listed:
            self._holds.sources_reported()
            self._manager.settled.set()

    def _follow(self, uid: str) -> None:
        """Bring one pod in line with its source, but for its admission."""
        pod, worker = self._sources.get(uid), self._workers.get(uid)
        self._unallocated.pop(uid, None)
        if worker and self._ownership.is_anothers(uid):
            if task := self._tasks.get(uid):
                task.cancel()
            self._drop_worker(uid)  # let go, not retired: admission says why it cannot run
            worker = None
        if worker:
            self._update(worker, pod)
        if pod and (worker is None or worker.unwanted):
            self._waiting[uid] = None
        else:
            self._stop_waiting(uid)
            self._manager.drop_held_back(uid)
        if pod is None and worker is None:
            self._faults.pop(uid, None)
        self._hold_images(uid)

    def _update(self, worker: PodWorker, wanted: Pod | None) -> None:
        if worker.unwanted:
            worker.retire(keep_files=_lives_on(worker.pod, wanted))
        elif wanted:
            self._unallocated[wanted.uid] = None
            with self._apart(worker.pod):
                allocated, refusal = self._admitter.allocate(wanted, worker)
                worker.update(allocated, refusal)
                if refusal is None:
                    del self._unallocated[wanted.uid]
        elif self._sources.has_listed("file" if worker.pod.is_static else "api"):
            worker.retire()  # so a static pod never waits for the API server
        if self._admitter.note(worker):
            self._reconsider()

    async def _admit(self, uids: Sequence[str]) -> None:
        def turn(pod: Pod) -> tuple[bool, bool, bool, str, int]:
            """One that is here already takes its room first. One that has been refused gets what is left."""
            earlier = self._manager.held_back.get(pod.uid)
            was_refused = bool(earlier and earlier.status.finished)
            return not self._is_exempt(pod), was_refused, *self._sources.turn_of(pod)

        self._admitter.begin_round()
        for pod in sorted(filter(None, map(self._sources.get, uids)), key=turn):
            with self._apart(pod):
                await self._consider(pod)
                self._faults.pop(pod.uid, None)
            self._hold_images(pod.uid)
        await self._admitter.settle()

    async def _consider(self, pod: Pod) -> None:
        self._deadlines.pop(pod.uid, None)  # first, or after a fault one that has passed would stay due
        earlier = self._manager.held_back.get(pod.uid)
        if earlier and earlier.status.finished and not pod.is_static:  # in a cluster, Failed is final
            self._manager.hold_back(PodView(pod, earlier.status, is_held_back=True, failure=earlier.failure))
            self._stop_waiting(pod.uid)
            return
        if pod.uid in self._unseen and not (pod.is_deleted or self._can_do_without_record(pod)):
            self._hold_back(pod, UNSEEN, earlier)
            return
        if (late := self._late_records.get(pod.uid)) and not self._ownership.is_anothers(pod.uid):
            self._add_worker(*late)
            self._look_at([pod.uid])
            return
        if await self._inherit(pod):
            return
        obstacle = None if self._is_exempt(pod) else await self._admitter.admit(pod)
        if self._sources.get(pod.uid) is not pod:
            return  # it has changed while a hook thought, and the next pass has it
        if obstacle is None:
            self._add_worker(pod, None)
            return
        for victim in obstacle.preempts:
            victim.fail(PREEMPTED)
        if obstacle.is_unanswered:
            self._retry_later()
        self._hold_back(pod, obstacle.rejection, earlier)

    async def _inherit(self, pod: Pod) -> bool:
        """True if the kubelet had admitted it, or if only the API server still knows that it has finished."""
        is_kubelets = pod.uid in self._manager.inherited
        if (
            not (is_kubelets or (pod.uid in self._manager.lost_records and not pod.is_static))
            or not pod.spec.containers
            or self._ownership.is_anothers(pod.uid)
        ):
            return False
        if (found := self._inheritance.record_of(pod)) is None or not (is_kubelets or found[1].finished):
            return False
        worker = self._add_worker(*found)
        self._look_at([pod.uid])  # a resize may be open
        if not worker.status.finished:
            with contextlib.suppress(OSError):  # the shares are set again with the next pod
                await self._cgroups.adopt([worker.pod])
        return True

    def _is_exempt(self, pod: Pod) -> bool:
        """One that runs already, or is only here to be stopped, has nothing to be admitted to."""
        if pod.uid in self._workers or pod.uid in self._restarting or self._ownership.is_anothers(pod.uid):
            return False
        # A worker would take a pod that we cannot read, which has no containers, for one that has completed.
        if self._ownership.own_sandbox(pod.uid):
            return pod.is_deleted or bool(pod.spec.containers)
        return pod.is_deleted and bool(pod.spec.containers)

    def _hold_back(self, pod: Pod, rejection: Rejection, earlier: PodView | None) -> None:
        clock, before = self._clock, earlier.status if earlier else None
        around = StatusContext(
            self._node.value, self._settings.value.pods, "", clock.wall(), clock.monotonic()
        )
        view = held_back_view(pod, rejection, before, around)
        status = view.status
        if not status.finished and (deadline := deadline_of(pod, rejection, status.start_time)) is not None:
            self._deadlines[pod.uid] = deadline
        announce_rejection(self._journal, pod, rejection, before, status)
        self._manager.hold_back(view)

    def _stop_waiting(self, uid: str) -> None:
        self._waiting.pop(uid, None)
        self._deadlines.pop(uid, None)

    def _hold_images(self, uid: str) -> None:
        worker, waiting = self._workers.get(uid), self._manager.held_back.get(uid)
        may_run = [worker.pod] if worker and not worker.status.finished else []
        if waiting and (waiting.pod.is_static or not waiting.status.finished):
            may_run.append(waiting.pod)
        before, holders = self._holders.pop(uid, {}), {pod.subject(): pod.spec for pod in may_run}
        for subject, spec in holders.items():
            if before.get(subject) is not spec:
                self._holds.want(subject, spec.images())
        for subject in before:
            if subject not in holders:
                self._holds.release(subject)
        if holders:
            self._holders[uid] = holders

    def _add_worker(self, pod: Pod, record: PodRecord | None) -> PodWorker:
        worker = self._new_worker(pod, record, self._turned)
        self._manager.add_worker(worker)
        self._admitter.note(worker)
        self._unstarted.append(worker)
        self._stop_waiting(pod.uid)
        self._leftovers.claim(pod.uid)
        self._restarting.discard(pod.uid)
        self._unseen.discard(pod.uid)
        self._late_records.pop(pod.uid, None)
        return worker

    def _can_do_without_record(self, pod: Pod) -> bool:
        """Only the record tells whether an exit with 0 was the end of its work, or a stop of ours."""
        exited = {each.name for each in self._view.pod(pod.uid).containers if each.state == "exited"}
        may_be_done = any(
            c.name in exited and pod.spec.restart_policy_of(c) != "Always" for c in pod.spec.containers
        )
        return self._ownership.has_ready_sandbox(pod.uid) and not may_be_done

    def _start_workers(self, tasks: asyncio.TaskGroup) -> None:
        for worker in self._unstarted:
            if self._workers.get(worker.pod.uid) is worker:
                name = f"pod-{worker.pod.metadata.name}"
                self._tasks[worker.pod.uid] = tasks.create_task(self._work(worker), name=name)
        self._unstarted.clear()

    def _drop_worker(self, uid: str) -> None:
        self._tasks.pop(uid, None)
        self._faults.pop(uid, None)
        self._admitter.forget(uid)
        self._manager.drop_worker(uid)
        self._reconsider()

    def _turned(self, worker: PodWorker, changed: bool) -> None:
        self._faults.pop(worker.pod.uid, None)
        if self._admitter.note(worker):
            self._look_at([worker.pod.uid])
            self._reconsider()
        self._manager.worker_turned(worker.pod.uid, changed)

    async def _work(self, worker: PodWorker) -> None:
        while True:
            with self._apart(worker.pod):
                await worker.run()
                break
            await asyncio.sleep(RETRY_SECONDS)
        pod = worker.pod
        if worker.has_kept_files:
            self._restarting.add(pod.uid)
            self._leftovers.add_folder(pod.metadata)  # in case it is never admitted again
        else:
            self._journal.normal(pod.subject(), "Removed", "Removed the pod and its files")
        self._drop_worker(pod.uid)
        self._look_at([pod.uid])


def _lives_on(stopping: Pod, wanted: Pod | None) -> bool:
    """A static pod that is back before it has gone keeps its logs and restart counts, as under the kubelet.

    Under another restart policy, its dead containers would keep it from running again.
    """
    if wanted is None or not wanted.is_static or wanted.spec.restart_policy != "Always":
        return False
    return (wanted.subject(), wanted.spec) == (stopping.subject(), stopping.spec)
