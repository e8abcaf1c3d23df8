"""Gives every wanted pod a worker, and retires the workers and leftovers of all others that are ours."""

import asyncio
import logging
from collections.abc import Callable, Collection, Sequence
from typing import NoReturn

import msgspec

from nodeagent.cri.errors import RuntimeFailure
from nodeagent.cri.state import Change, Sandbox
from nodeagent.cri.view import Listing
from nodeagent.images.holds import ImageHolds
from nodeagent.model.event import NODE, Subject
from nodeagent.model.pod import Metadata, Pod, PodSpec
from nodeagent.model.pod_status import PodStatus
from nodeagent.model.pod_view import PodView
from nodeagent.model.times import rfc3339
from nodeagent.pods.admission import Rejection, admit
from nodeagent.pods.cgroups import PodCgroups
from nodeagent.pods.lifecycle.record import PodRecord
from nodeagent.pods.lifecycle.services import Services
from nodeagent.pods.lifecycle.worker import PodWorker
from nodeagent.pods.recall import recall_pods
from nodeagent.pods.resources import qos_class
from nodeagent.waiting import Wakeup

SOURCE_PATIENCE = 3  # seconds that recalled pods wait for the sources, lest one be started only to be stopped
RETRY_SECONDS = 10
NAME_TAKEN = "NameTaken"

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
        self._held_back: dict[str, PodView] = {}  # refused, or waiting for another pod to stop
        self._strays: set[str] = set()
        self._holders: dict[Subject, PodSpec] = {}
        self._wakeup = Wakeup()
        self._reported = asyncio.Event()
        services.view.subscribe(self._runtime_changed)

    async def recall(self) -> list[Pod]:
        """Call this first. Returns the pods from before this start."""
        recalled = await recall_pods(self._services)
        self._strays = recalled.unreadable
        return [self._add_worker(pod, record).pod for pod, record in recalled.pods]

    def set_wanted(self, source: str, pods: Sequence[Pod]) -> None:
        self._wanted_by[source] = pods
        if None not in self._wanted_by.values():
            self._reported.set()
        self._wakeup.set()

    def pods(self) -> list[PodView]:
        views = [PodView(worker.pod, worker.status, worker.unwanted) for worker in self._workers.values()]
        return views + list(self._held_back.values())

    async def run(self) -> NoReturn:
        await self._start_cgroups()
        if self._workers:
            await asyncio.wait(
                [waiting := asyncio.create_task(self._reported.wait())], timeout=SOURCE_PATIENCE
            )
            waiting.cancel()
        running: set[PodWorker] = set()
        async with asyncio.TaskGroup() as tasks:
            while True:
                is_settled = await self._reconcile()
                for worker in self._workers.values():
                    if worker not in running:
                        tasks.create_task(self._work(worker), name=f"pod-{worker.pod.metadata.name}")
                running = set(self._workers.values())
                await self._wakeup.wait(None if is_settled else RETRY_SECONDS)
        raise AssertionError("unreachable")

    async def _start_cgroups(self) -> None:
        while True:
            info = await self._services.view.connected()
            try:
                await self._cgroups.start(info.cgroup_driver or None)
                await self._cgroups.adopt(w.pod for w in self._workers.values() if not w.status.finished)
                return
            except OSError as error:
                self._services.journal.warning(NODE, "FailedNodeCgroups", f"No pod can run yet: {error}")
                await asyncio.sleep(RETRY_SECONDS)

    async def _reconcile(self) -> bool:
        """False if it must be done again even though nothing changes."""
        await self._services.view.connected()
        listing = self._services.view.listing.value
        assert listing is not None
        has_reported = self._reported.is_set()
        wanted = {pod.uid: pod for pods in self._wanted_by.values() for pod in pods or ()}
        for uid, worker in self._workers.items():
            if uid in wanted and not worker.unwanted:
                worker.update(wanted[uid])
            elif has_reported and not worker.unwanted:
                worker.retire()
        is_settled = not has_reported or await self._retire_leftovers(wanted, listing)
        self._held_back = {uid: view for uid, view in self._held_back.items() if uid in wanted}
        for uid, pod in wanted.items():
            if uid not in self._workers or self._workers[uid].unwanted:
                self._consider(pod, listing)
        self._hold_images()
        if has_reported:
            self._holds.sources_reported()
        return is_settled

    async def _retire_leftovers(self, wanted: Collection[str], listing: Listing) -> bool:
        """Sandboxes and folders of ours that have no record to say what they are."""

        def leftovers(listing: Listing) -> set[str]:
            ours = {
                uid for uid in listing.pods.keys() - self._workers.keys() if self._own_sandbox(listing, uid)
            }
            return {uid for uid in ours | self._strays if uid not in wanted and uid not in self._workers}

        if not leftovers(listing):
            return True
        if self._has_rejected_manifests():
            return False  # one of those may be its manifest
        try:
            listing = await self._services.view.refresh()
        except RuntimeFailure:
            return False
        for uid in sorted(leftovers(listing)):
            sandbox = self._own_sandbox(listing, uid)
            metadata = (
                Metadata(sandbox.name, sandbox.namespace, uid) if sandbox else Metadata("lost", "lost", uid)
            )
            self._add_worker(Pod(metadata, PodSpec(containers=())), None).retire()
        return True

    def _consider(self, pod: Pod, listing: Listing) -> None:
        earlier = self._held_back.get(pod.uid)
        if earlier and earlier.status.finished and earlier.status.reason != NAME_TAKEN:
            return
        runs_already = pod.uid not in self._workers and self._own_sandbox(listing, pod.uid)
        obstacle = None if runs_already else self._obstacle(pod, listing)
        if obstacle is None:
            self._held_back.pop(pod.uid, None)
            self._add_worker(pod, None)
            return
        start = earlier.status.start_time if earlier else rfc3339(self._services.clock.wall())
        status = msgspec.structs.replace(obstacle, start_time=start, qos_class=qos_class(pod.spec))
        if status.finished and not (earlier and earlier.status == status):
            self._services.journal.warning(pod.subject(), status.reason, status.message)
        self._held_back[pod.uid] = PodView(pod, status)

    def _obstacle(self, pod: Pod, listing: Listing) -> PodStatus | None:
        name = (pod.metadata.namespace, pod.metadata.name)
        for worker in self._workers.values():
            if worker.pod.uid == pod.uid or (worker.pod.metadata.namespace, worker.pod.metadata.name) == name:
                return PodStatus("Pending", message="Waiting for the earlier pod of this name to stop")
        active = [worker for worker in self._workers.values() if not worker.status.finished]
        rejection = self._name_clash(name, listing) or self._admit(pod, active)
        if rejection is None:
            return None
        staying = [worker for worker in active if not worker.unwanted]
        if rejection.reason != NAME_TAKEN and len(staying) < len(active) and not self._admit(pod, staying):
            return PodStatus("Pending", message=f"Waiting for other pods to stop: {rejection.message}")
        return PodStatus("Failed", reason=rejection.reason, message=f"Pod was rejected: {rejection.message}")

    def _admit(self, pod: Pod, beside: Sequence[PodWorker]) -> Rejection | None:
        services = self._services
        return admit(pod, [worker.pod for worker in beside], services.node.value, services.settings.value)

    def _name_clash(self, name: tuple[str, str], listing: Listing) -> Rejection | None:
        for sandbox in (sandbox for pod in listing.pods.values() for sandbox in pod.sandboxes):
            if (sandbox.namespace, sandbox.name) == name and not self._is_ours(sandbox):
                short = sandbox.id[:13]
                remedy = f"Remove it (crictl rmp -f {short}), or rename this pod."
                return Rejection(
                    NAME_TAKEN, f"sandbox {short} has this name, and is not this agent's. {remedy}"
                )
        return None

    def _is_ours(self, sandbox: Sandbox) -> bool:
        return sandbox.owner == self._services.settings.value.root_dir

    def _own_sandbox(self, listing: Listing, uid: str) -> Sandbox | None:
        return next(filter(self._is_ours, listing.pods[uid].sandboxes), None) if uid in listing.pods else None

    def _add_worker(self, pod: Pod, record: PodRecord | None) -> PodWorker:
        def changed() -> None:
            if worker.status.finished:
                self._wakeup.set()  # its images and its share of the node are free

        worker = self._workers[pod.uid] = PodWorker(self._services, pod, record, changed)
        self._strays.discard(pod.uid)
        return worker

    def _hold_images(self) -> None:
        holders = {view.pod.subject(): view.pod.spec for view in self.pods() if not view.status.finished}
        for subject, spec in holders.items():
            if self._holders.get(subject) is not spec:
                self._holds.want(subject, [container.image for container in spec.all_containers()])
        for subject in self._holders.keys() - holders.keys():
            self._holds.release(subject)
        self._holders = holders

    async def _work(self, worker: PodWorker) -> None:
        while True:
            try:
                await worker.run()
                break
            except Exception:  # a fault of ours that one pod runs into must not take down the others
                log.exception("the worker of %s failed, and starts again", worker.pod.subject())
                await asyncio.sleep(RETRY_SECONDS)
        del self._workers[worker.pod.uid]
        self._services.journal.normal(worker.pod.subject(), "Removed", "Removed the pod and its files")
        self._wakeup.set()

    def _runtime_changed(self, change: Change) -> None:
        if change.topic == "images":
            for worker in self._workers.values():
                worker.images_changed()
        elif change.pod_uid in self._workers:
            self._workers[change.pod_uid].wake()
        else:
            self._wakeup.set()
