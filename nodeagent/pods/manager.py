"""The pods on this node, for all who ask about them or give them orders. The sync loop keeps it current."""

import asyncio
from collections.abc import Callable, Collection, Mapping

from nodeagent.model.pod import Pod
from nodeagent.model.pod_view import PodView
from nodeagent.model.retry import EndedBackoff
from nodeagent.pods.lifecycle.state import PodFailure, PodState
from nodeagent.pods.lifecycle.worker import PodWorker
from nodeagent.waiting import Wakeup


class PodManager:
    def __init__(self) -> None:
        self._workers: dict[str, PodWorker] = {}
        self._held_back: dict[str, PodView] = {}  # refused, or waiting to be admitted
        self.workers: Mapping[str, PodWorker] = self._workers
        self.held_back: Mapping[str, PodView] = self._held_back
        self.inherited: set[str] = set()  # UIDs: adopted from a kubelet, and yet to get a worker
        self.lost_records: set[str] = set()  # UIDs: ours from before this start, and yet to get a worker
        self.settled = asyncio.Event()  # every source has listed its pods, and they are here
        self._listeners: list[Callable[[str], None]] = []
        self._admitters: list[Callable[[], None]] = []
        self._waiters: list[Wakeup] = []

    def pods(self) -> list[PodView]:
        views = [PodView(worker.pod, worker.status, worker.unwanted) for worker in self._workers.values()]
        return views + list(self._held_back.values())

    def admitted(self) -> list[PodView]:
        """The pods that hold their resources. Here `terminating` covers every way of being stopped."""
        return [
            PodView(w.pod, w.status, w.is_ending) for w in self._workers.values() if not w.status.finished
        ]

    def is_admitted(self, uid: str) -> bool:
        return uid in self._workers and not self._workers[uid].status.finished

    def may_run(self, uid: str) -> bool:
        """It is admitted, or is adopted and will be. What it holds is then not to be freed."""
        return self.is_admitted(uid) or uid in self.inherited

    def is_staying(self, uid: str) -> bool:
        return self.is_admitted(uid) and not self._workers[uid].is_ending

    def view(self, uid: str) -> PodView | None:
        worker, waiting = self._workers.get(uid), self._held_back.get(uid)
        # A pod that a restore of etcd has brought back must not get the final phase of its earlier life.
        if worker is None or (waiting and not waiting.pod.is_static and not waiting.pod.is_deleted):
            return waiting
        return PodView(worker.pod, worker.status, worker.unwanted)

    def known_pod(self, uid: str) -> Pod | None:
        """None also for the stand-in of a pod whose record is lost, which has no containers."""
        view = self.view(uid)
        return view.pod if view and view.pod.spec.containers else None

    def state_of(self, uid: str) -> PodState | None:
        """What its status and plan were last made from. None for a pod that has not been admitted."""
        return self._workers[uid].state if uid in self._workers else None

    def subscribe(self, listener: Callable[[str], None]) -> None:
        """Hear the UID of each pod that comes, goes or changes its status."""
        self._listeners.append(listener)

    def reconsider(self) -> None:
        """A pod that waits may now be admitted."""
        for admitter in self._admitters:
            admitter()

    def retry(self, uid: str) -> None:
        """What a step of this pod lacked may be there now."""
        if worker := self._workers.get(uid):
            worker.retry()

    def retry_all(self) -> None:
        for worker in self._workers.values():
            worker.retry()

    def end_backoffs(self, uid: str) -> list[EndedBackoff]:
        """Those of its worker, and its wait for admission."""
        ended = worker.end_backoffs() if (worker := self._workers.get(uid)) else []
        waiting = self._held_back.get(uid)
        # In a cluster, Failed is final.
        if waiting and (waiting.pod.is_static or not waiting.status.finished):
            self.reconsider()
            ended.append(EndedBackoff("Admission", waiting.status.reason))
        return ended

    def fail(self, uid: str, failure: PodFailure) -> None:
        if worker := self._workers.get(uid):
            worker.fail(failure)

    def remove_containers(self, uid: str, container_ids: Collection[str]) -> None:
        """Have these dead containers of a pod removed, with their logs. The pod's status stays as it is."""
        if worker := self._workers.get(uid):
            worker.discard(container_ids)

    async def evict(self, uid: str, failure: PodFailure) -> None:
        """Returns once the pod has stopped, and its containers and volumes have gone."""
        if worker := self._workers.get(uid):
            worker.fail(failure)
            await self._purge([worker])

    async def remove_dead_containers(self) -> int:
        """Those of finished pods; a pod that goes on keeps its last log. Returns how many pods had any."""
        finished = [
            w for w in self._workers.values() if w.is_outcome_recorded and w.state and w.state.sandboxes
        ]
        await self._purge(finished)
        return len(finished)

    async def _purge(self, workers: list[PodWorker]) -> None:
        def is_purged(worker: PodWorker) -> bool:
            now = worker.state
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

    # The rest is for the sync loop alone.

    def on_reconsider(self, admitter: Callable[[], None]) -> None:
        self._admitters.append(admitter)

    def add_worker(self, worker: PodWorker) -> None:
        """Announced only after its first look at the runtime."""
        self._held_back.pop(worker.pod.uid, None)
        self.inherited.discard(worker.pod.uid)
        self.lost_records.discard(worker.pod.uid)
        self._workers[worker.pod.uid] = worker

    def worker_turned(self, uid: str, changed: bool) -> None:
        for waiter in self._waiters:
            waiter.set()
        if changed:
            self._announce(uid)

    def drop_worker(self, uid: str) -> None:
        del self._workers[uid]
        self.worker_turned(uid, changed=True)

    def hold_back(self, view: PodView) -> None:
        earlier, self._held_back[view.pod.uid] = self._held_back.get(view.pod.uid), view
        if earlier is None or earlier.status != view.status:
            self._announce(view.pod.uid)

    def drop_held_back(self, uid: str) -> None:
        if self._held_back.pop(uid, None):
            self._announce(uid)

    def _announce(self, uid: str) -> None:
        for listener in self._listeners:
            listener(uid)
