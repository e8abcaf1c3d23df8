"""Gives every wanted pod a worker, and retires the workers and leftovers of all others that are ours."""

import asyncio
import contextlib
import logging
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import NoReturn

from nodeagent.cri.errors import RuntimeFailure
from nodeagent.cri.state import Change
from nodeagent.cri.view import Listing
from nodeagent.images.holds import ImageHolds
from nodeagent.model.event import NODE, Subject
from nodeagent.model.pod import Metadata, Pod, PodSpec
from nodeagent.model.pod_status import PodStatus
from nodeagent.model.pod_view import PodView
from nodeagent.model.problem import Problem
from nodeagent.pods.admission import Rejection
from nodeagent.pods.cgroups import PodCgroups
from nodeagent.pods.entry import Check, Entry, Neighbours, is_stuck_in_clean_up, takes_the_place_of
from nodeagent.pods.held_back import deadline_of, failed_mount, held_back_status
from nodeagent.pods.lifecycle.record import PodRecord
from nodeagent.pods.lifecycle.services import Services
from nodeagent.pods.lifecycle.state import PodFailure, PodState
from nodeagent.pods.lifecycle.status import StatusContext
from nodeagent.pods.lifecycle.worker import PodWorker
from nodeagent.pods.manifests.decode import has_static_form
from nodeagent.pods.ownership import Ownership
from nodeagent.pods.recall import recall_pods
from nodeagent.waiting import Wakeup

SOURCE_PATIENCE = 3  # seconds that recalled pods wait for the sources, lest one be started only to be stopped
RETRY_SECONDS = 10
CGROUP_PATIENCE, PASS_PATIENCE = 60, 120  # seconds after which such work counts as stuck
PREEMPTED = PodFailure("Preempting", "Preempted in order to admit critical pod", disruption=True)

log = logging.getLogger(__name__)


class PodManager:
    def __init__(
        self,
        services: Services,
        cgroups: PodCgroups,
        holds: ImageHolds,
        sources: Collection[str],
        has_rejected_manifests: Callable[[], bool],
    ) -> None:
        self._services = services
        self._cgroups = cgroups
        self._holds = holds
        self._has_rejected_manifests = has_rejected_manifests
        self._wanted_by: dict[str, Sequence[Pod] | None] = dict.fromkeys(sources)  # None: has not reported
        self._workers: dict[str, PodWorker] = {}
        self._held_back: dict[str, PodView] = {}  # refused, or waiting to be admitted
        self._strays: dict[str, Metadata] = {}  # by UID: folders of ours without a usable record
        self._restarting: set[str] = set()  # UIDs: stopped, and their dead containers kept for the next life
        self._holders: dict[Subject, PodSpec] = {}
        self._faults: dict[str, Problem] = {}  # by UID: what our own code keeps raising for that pod
        self._cgroup_fault = ""
        self._stuck_at: tuple[float, str] | None = None  # when the work under way is overdue, and what it is
        self._wakeup = Wakeup()
        self._reported = asyncio.Event()
        self.settled = asyncio.Event()  # every source has reported, and its pods are listed here
        self._entry = Entry(services.node, services.settings)
        self._listeners: list[Callable[[str], None]] = []
        self._waiters: list[Wakeup] = []
        services.view.subscribe(self._runtime_changed)
        for checked in (services.node, services.settings, services.view.info):
            checked.subscribe(self.reconsider)

    async def recall(self) -> list[Pod]:
        """Call this first. Returns the pods that were wanted before this start."""
        recalled = await recall_pods(self._services)
        self._strays = recalled.unreadable
        workers = [self._add_worker(pod, record) for pod, record in recalled.pods]
        return [worker.pod for worker in workers if not worker.unwanted]

    def set_wanted(self, source: str, pods: Sequence[Pod]) -> None:
        self._wanted_by[source] = pods
        if None not in self._wanted_by.values():
            self._reported.set()
        self._wakeup.set()

    def pods(self) -> list[PodView]:
        views = [PodView(worker.pod, worker.status, worker.unwanted) for worker in self._workers.values()]
        return views + list(self._held_back.values())

    def admitted(self) -> list[PodView]:
        """The pods that hold their resources. Here `terminating` covers every way of being stopped."""
        return [
            PodView(w.pod, w.status, w.is_ending) for w in self._workers.values() if not w.status.finished
        ]

    def view(self, uid: str) -> PodView | None:
        worker, waiting = self._workers.get(uid), self._held_back.get(uid)
        # A pod that a restore of etcd has brought back must not get the final phase of its earlier life.
        if worker is None or (waiting and not waiting.pod.is_static and not waiting.pod.is_deleted):
            return waiting
        return PodView(worker.pod, worker.status, worker.unwanted)

    def situation(self, uid: str) -> PodState | None:
        """What its status and plan were last made from. None for a pod that has not been admitted."""
        return self._workers[uid].situation if uid in self._workers else None

    def fault(self) -> str:
        """Why no pod can be tended; empty if they can."""
        is_stuck = self._stuck_at is not None and self._services.clock.monotonic() > self._stuck_at[0]
        return self._stuck_at[1] if self._stuck_at and is_stuck else self._cgroup_fault

    def problems(self) -> list[Problem]:
        return list(self._faults.values())

    def subscribe(self, listener: Callable[[str], None]) -> None:
        """Hear the UID of each pod that comes, goes or changes its status."""
        self._listeners.append(listener)

    def add_check(self, check: Check) -> None:
        self._entry.checks.append(check)

    def reconsider(self) -> None:
        """A check may now pass a pod that waits."""
        self._wakeup.set()

    def restart(self, uid: str) -> None:
        """Stop a static pod that is still wanted, so that it starts anew."""
        if worker := self._workers.get(uid):
            worker.retire()
            worker.leaves_remains = _lives_on(worker.pod, self._wanted().get(uid))
            self._wakeup.set()

    def retry(self, uid: str) -> None:
        """What a step of this pod lacked may be there now."""
        if worker := self._workers.get(uid):
            worker.retry()

    def fail(self, uid: str, verdict: PodFailure) -> None:
        if worker := self._workers.get(uid):
            worker.fail(verdict)

    def remove_containers(self, uid: str, container_ids: Collection[str]) -> None:
        """Have these dead containers of a pod removed, with their logs. The pod's status stays as it is."""
        if worker := self._workers.get(uid):
            worker.discard(container_ids)

    async def evict(self, uid: str, verdict: PodFailure) -> None:
        """Returns once the pod has stopped, and its containers and volumes have gone."""
        if worker := self._workers.get(uid):
            worker.fail(verdict)
            await self._purge([worker])

    async def remove_dead_containers(self) -> int:
        """Those of finished pods; a pod that goes on keeps its last log. Returns how many pods had any."""
        finished = [
            w
            for w in self._workers.values()
            if w.is_outcome_recorded and w.situation and w.situation.sandboxes
        ]
        await self._purge(finished)
        return len(finished)

    async def _purge(self, workers: list[PodWorker]) -> None:
        def is_purged(worker: PodWorker) -> bool:
            now = worker.situation
            return self._workers.get(worker.pod.uid) is not worker or bool(
                now and now.finished and not now.sandboxes
            )

        for worker in workers:
            worker.purge()
        self._waiters.append(turned := Wakeup())
        try:
            while not all(map(is_purged, workers)):
                await turned.wait()
        finally:
            self._waiters.remove(turned)

    async def run(self) -> NoReturn:
        await self._start_cgroups()
        if self._workers:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(SOURCE_PATIENCE):
                    await self._reported.wait()
        running: dict[PodWorker, asyncio.Task[None]] = {}
        async with asyncio.TaskGroup() as tasks:
            while True:
                await self._services.view.connected()
                with self._within(PASS_PATIENCE, "looking over the pods"):
                    is_settled = await self._reconcile()
                for worker in self._workers.values():
                    if worker not in running:
                        running[worker] = tasks.create_task(
                            self._work(worker), name=f"pod-{worker.pod.metadata.name}"
                        )
                for worker in [w for w in running if self._workers.get(w.pod.uid) is not w]:
                    running.pop(worker).cancel()
                await self._wakeup.wait(self._until_a_deadline() if is_settled else RETRY_SECONDS)
        raise AssertionError("unreachable")

    def _until_a_deadline(self) -> float | None:
        waiting = (view for view in self._held_back.values() if not view.status.finished)
        deadlines = filter(None, (deadline_of(view.pod, view.status.start_time) for view in waiting))
        return min((at - self._services.clock.wall() for at in deadlines), default=None)

    async def _start_cgroups(self) -> None:
        while True:
            await self._services.view.connected()
            try:
                with self._within(CGROUP_PATIENCE, "making the node's cgroups"):
                    await self._cgroups.start()
                    await self._cgroups.adopt(w.pod for w in self._workers.values() if not w.status.finished)
                self._cgroup_fault = ""
                return
            except OSError as error:
                self._cgroup_fault = f"cannot make the node's cgroups: {error}"
                self._services.journal.warning(NODE, "FailedNodeCgroups", f"No pod can run yet: {error}")
                await asyncio.sleep(RETRY_SECONDS)

    @contextlib.contextmanager
    def _within(self, seconds: float, work: str) -> Iterator[None]:
        self._stuck_at = self._services.clock.monotonic() + seconds, f"{work} has taken over {seconds} s"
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
                self._services.journal.warning(pod.subject(), "FailedSync", f"{problem.message}. {remedy}")
            self._faults[pod.uid] = problem

    async def _reconcile(self) -> bool:
        """False if it must be done again even though nothing changes."""
        listing = self._services.view.listing.value
        assert listing is not None
        if any(map(self._may_retire, self._leftovers(listing, self._wanted()))):
            try:
                listing = await self._services.view.refresh()
            except RuntimeFailure:
                self._services.view.look_again()
                return False
        # Nothing is awaited from here on, so what is wanted cannot change under these decisions.
        has_reported, wanted = self._reported.is_set(), self._wanted()
        self._update_workers(wanted, listing)
        leftovers = self._leftovers(listing, wanted)
        for leftover in filter(self._may_retire, leftovers):
            self._add_worker(leftover, None).retire()
        for uid in self._held_back.keys() - wanted.keys():
            del self._held_back[uid]
            self._announce(uid)
        if newcomers := [
            pod for uid, pod in wanted.items() if uid not in self._workers or self._workers[uid].unwanted
        ]:
            neighbours = Neighbours(self._workers.values(), listing, self._services.settings.value.root_dir)
            # One that has been refused comes last: it gets the room that nobody else has a claim to.
            for pod in sorted(newcomers, key=lambda pod: self._is_refused(pod.uid)):
                with self._apart(pod):
                    self._consider(pod, listing, neighbours)
                    self._faults.pop(pod.uid, None)
        self._faults = {
            uid: each for uid, each in self._faults.items() if uid in wanted or uid in self._workers
        }
        self._hold_images()
        if has_reported:
            self._holds.sources_reported()
            self.settled.set()
        return all(leftover.uid in self._workers for leftover in leftovers)

    def _update_workers(self, wanted: dict[str, Pod], listing: Listing) -> None:
        for uid in [uid for uid in self._workers if self._ownership(listing).is_anothers(uid)]:
            del self._workers[uid]  # let go, not retired: admission says why it cannot run
            self._announce(uid)
        for uid, worker in self._workers.items():
            if uid in wanted and not worker.unwanted:
                with self._apart(worker.pod):
                    worker.update(*self._entry.allocate(wanted[uid], worker, self._workers.values()))
            elif not worker.unwanted and self._is_disowned(worker.pod):
                worker.retire()
            elif worker.unwanted:
                worker.leaves_remains = _lives_on(worker.pod, wanted.get(uid))

    def _wanted(self) -> dict[str, Pod]:
        return {pod.uid: pod for pods in self._wanted_by.values() for pod in pods or ()}

    def _is_refused(self, uid: str) -> bool:
        return uid in self._held_back and self._held_back[uid].status.finished

    def _is_disowned(self, pod: Pod) -> bool:
        """Of a pod that no source lists: its own has spoken. A static pod never waits for the API server."""
        return self._has_reported("file" if pod.is_static else "api")

    def _has_reported(self, source: str) -> bool:
        return self._wanted_by.get(source) is not None or self._reported.is_set()

    def _is_replaced(self, pod: Pod) -> bool:
        """The edited manifest may be the very one that brings the API server back, so it cannot wait."""
        return any(
            takes_the_place_of(other, pod) for pods in self._wanted_by.values() for other in pods or ()
        )

    def _leftovers(self, listing: Listing, wanted: Collection[str]) -> list[Pod]:
        """Stand-ins for the sandboxes and folders of ours that have no record to say what they are."""
        found = dict(self._strays)
        for uid in listing.pods.keys() - self._workers.keys():
            if sandbox := self._ownership(listing).own_sandbox(uid):
                found[uid] = Metadata(sandbox.name, sandbox.namespace, uid)
        return [
            Pod(found[uid], PodSpec(containers=()))
            for uid in sorted(found)
            if uid not in wanted and not self._ownership(listing).is_anothers(uid)
        ]

    def _may_retire(self, leftover: Pod) -> bool:
        """Only its UID tells where it came from, and a rejected manifest may be its own."""
        is_known = self._has_reported("file") if has_static_form(leftover.uid) else self._reported.is_set()
        return (is_known and not self._has_rejected_manifests()) or self._is_replaced(leftover)

    def _consider(self, pod: Pod, listing: Listing, neighbours: Neighbours) -> None:
        earlier = self._held_back.get(pod.uid)
        if earlier and earlier.status.finished and not pod.is_static:  # in a cluster, Failed is final
            self._held_back[pod.uid] = PodView(pod, earlier.status, is_held_back=True)
            return
        obstacle = None if self._is_exempt(pod, listing) else self._entry.obstacle(pod, neighbours)
        if obstacle is None:
            self._held_back.pop(pod.uid, None)
            neighbours.add(self._add_worker(pod, None))
            return
        for victim in obstacle.preempts:
            victim.fail(PREEMPTED)
        self._hold_back(pod, obstacle.rejection, earlier.status if earlier else None)

    def _hold_back(self, pod: Pod, rejection: Rejection, earlier: PodStatus | None) -> None:
        services, clock = self._services, self._services.clock
        settings, node = services.settings.value.pods, services.node.value
        around = StatusContext(node, settings, "", clock.wall(), clock.monotonic())
        status = held_back_status(pod, rejection, earlier, around)
        self._held_back[pod.uid] = PodView(pod, status, is_held_back=True)
        if status == earlier:
            return
        # The figures in a refusal move with every other pod, and are no news.
        is_news = (
            not earlier
            or earlier.reason != status.reason
            or (earlier.message != status.message and not status.finished)
        )
        if status.reason and is_news:
            message = rejection.message if rejection.lasting else status.message
            services.journal.warning(pod.subject(), status.reason, message)
            if rejection.volumes and not status.finished:
                services.journal.warning(pod.subject(), "FailedMount", failed_mount(rejection))
        self._announce(pod.uid)

    def _is_exempt(self, pod: Pod, listing: Listing) -> bool:
        """One that runs already, or is only here to be stopped, has nothing to be admitted to."""
        ownership = self._ownership(listing)
        if pod.uid in self._workers or pod.uid in self._restarting or ownership.is_anothers(pod.uid):
            return False
        # A worker would take a pod that we cannot read, which has no containers, for one that has completed.
        if ownership.own_sandbox(pod.uid):
            return pod.is_deleted or bool(pod.spec.containers)
        return pod.is_deleted and bool(pod.spec.containers)

    def _ownership(self, listing: Listing) -> Ownership:
        return Ownership(listing, self._services.settings.value.root_dir)

    def _add_worker(self, pod: Pod, record: PodRecord | None) -> PodWorker:
        worker = self._workers[pod.uid] = PodWorker(self._services, pod, record, self._turned)
        self._strays.pop(pod.uid, None)
        self._restarting.discard(pod.uid)
        return worker

    def _turned(self, worker: PodWorker, changed: bool) -> None:
        self._faults.pop(worker.pod.uid, None)
        for waiter in self._waiters:
            waiter.set()
        if self._held_back and is_stuck_in_clean_up(worker):
            self._wakeup.set()
        if changed:
            self._announce(worker.pod.uid)
            if worker.status.finished or worker.pod.metadata.generation > 1:
                self._wakeup.set()  # it has ended or may have shrunk, which makes room for others

    def _announce(self, uid: str) -> None:
        for listener in self._listeners:
            listener(uid)

    def _hold_images(self) -> None:
        may_run = (
            view
            for view in self.pods()
            if not view.status.finished or (view.pod.is_static and view.pod.uid in self._held_back)
        )
        holders = {view.pod.subject(): view.pod.spec for view in may_run}
        for subject, spec in holders.items():
            if self._holders.get(subject) is not spec:
                self._holds.want(subject, spec.images())
        for subject in self._holders.keys() - holders.keys():
            self._holds.release(subject)
        self._holders = holders

    async def _work(self, worker: PodWorker) -> None:
        while True:
            with self._apart(worker.pod):
                await worker.run()
                break
            await asyncio.sleep(RETRY_SECONDS)
        del self._workers[worker.pod.uid]
        if worker.has_left_remains:
            self._restarting.add(worker.pod.uid)
            self._strays[worker.pod.uid] = worker.pod.metadata  # in case it is never admitted again
        else:
            self._services.journal.normal(worker.pod.subject(), "Removed", "Removed the pod and its files")
        self._turned(worker, changed=True)
        self._wakeup.set()

    def _runtime_changed(self, change: Change) -> None:
        listing = self._services.view.listing.value
        is_anothers = listing is not None and self._ownership(listing).is_anothers(change.pod_uid)
        if change.topic == "images":
            for worker in self._workers.values():
                worker.images_changed()
        elif change.pod_uid in self._workers and not is_anothers:
            self._workers[change.pod_uid].wake()
        else:
            self._wakeup.set()


def _lives_on(stopping: Pod, wanted: Pod | None) -> bool:
    """A static pod that is back before it has gone keeps its logs and restart counts, as under the kubelet.

    Under another restart policy, its dead containers would keep it from running again.
    """
    if wanted is None or not wanted.is_static or wanted.spec.restart_policy != "Always":
        return False
    return (wanted.subject(), wanted.spec) == (stopping.subject(), stopping.spec)
