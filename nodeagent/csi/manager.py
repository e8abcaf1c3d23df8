"""The volume manager: a worker for each CSI volume, so that one operation at a time runs on it."""

import asyncio
import logging
import math
from collections.abc import Callable, Coroutine, Iterator
from contextlib import suppress
from typing import Any, NoReturn
from weakref import WeakValueDictionary

from prometheus_client import CollectorRegistry

from nodeagent.config.settings import Settings
from nodeagent.csi import reports
from nodeagent.csi.cluster import ClusterFault, NotAttached, StorageApi, VolumesHeld
from nodeagent.csi.driver import CsiError
from nodeagent.csi.layout import CsiLayout, VolumeKey
from nodeagent.csi.metrics import StorageMetrics
from nodeagent.csi.operations import VolumeOperations
from nodeagent.csi.reconstruction import Reconstruction
from nodeagent.csi.registration import CsiDrivers, NotRegistered
from nodeagent.csi.use import VolumeUse
from nodeagent.csi.volume import READ_ONLY, CsiVolume, Publication, VolumeOperation, next_operation
from nodeagent.host.clock import Clock
from nodeagent.host.remedies import with_remedy
from nodeagent.host.seam import Host
from nodeagent.journal import Journal
from nodeagent.model.event import Subject
from nodeagent.model.problem import Problem
from nodeagent.model.retry import EndedBackoff
from nodeagent.model.times import format_age
from nodeagent.model.volume import STEP_WORDS, VolumeReport
from nodeagent.waiting import Live, Wakeup, first_of

PATIENCE = 2  # seconds that a pod's step waits. After that it ends, and is called again when there is news
LATE_SECONDS = 30

log = logging.getLogger(__name__)


class VolumeManager:
    def __init__(
        self,
        api: StorageApi,
        pod_changed: Callable[[str], None],
        host: Host,
        settings: Live[Settings],
        clock: Clock,
        journal: Journal,
        registry: CollectorRegistry,
    ) -> None:
        """`pod_changed` hears the UID of a pod for which an operation has ended."""
        self._api, self._pod_changed, self._host = api, pod_changed, host
        self._settings, self._clock, self._journal = settings, clock, journal
        self._volumes: dict[VolumeKey, CsiVolume] = {}
        self._wakeups: dict[VolumeKey, Wakeup] = {}
        self._unstarted: list[CsiVolume] = []
        self._volume_came = Wakeup()
        self._ended = asyncio.Condition()  # an operation has
        # One handle may be behind a block volume and a filesystem, or two block volumes.
        self._turns: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        self._metrics = StorageMetrics(registry, self._volumes.values())
        self.layout = CsiLayout(settings.value.root_dir)
        self._found = Reconstruction(self.layout, host, self._volume, self._knowledge_changed)
        self.drivers = CsiDrivers(api, self._metrics.call_seconds, journal)
        self.drivers.on_arrival = self._driver_came
        api.attached.subscribe(self._attachments_changed)

    async def run(self) -> NoReturn:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._found.run(), name="reconstruct-volumes")
            while True:
                while self._unstarted:
                    tasks.create_task(self._work(self._unstarted.pop(0)), name="volume")
                await self._volume_came.wait()
        raise AssertionError("unreachable")

    async def want(self, use: VolumeUse) -> None:
        """Raises OSError if what an earlier run has left cannot be read, or ValueError."""
        await self._found.require_for(use, self._settings.value.node_name)
        for volume, other in self._of_pod(use.pod.uid):
            is_same_place = other.name == use.name and bool(volume.key.block_name) == bool(use.key.block_name)
            if is_same_place and volume.key != use.key:
                raise ValueError(f'the pod has another CSI volume called "{use.name}"; rename one of them')
        volume, place = self._volume(use.key), (use.pod.uid, use.name)
        self._assign(
            volume, volume.publications.setdefault(place, Publication(use.pod, use.name, "absent")), use
        )

    async def resume(self, use: VolumeUse) -> None:
        """Of a pod that is running or has changed. It never takes a volume that the pod does not have."""
        await self._found.require_for(use, self._settings.value.node_name)
        volume = self._volumes.get(use.key)
        if volume and (found := volume.publications.get((use.pod.uid, use.name))) and not found.is_leaving:
            if found.republishes and not found.schedule.error:
                found.schedule.hurry()
            self._assign(volume, found, use)

    async def has(self, use: VolumeUse) -> bool:
        """Whether the pod has been given it before."""
        await self._found.require_for(use, self._settings.value.node_name)
        return use.key in self._volumes and (use.pod.uid, use.name) in self._volumes[use.key].publications

    async def verify(self, use: VolumeUse) -> None:
        """Someone may have unmounted it, and a container would then write to the node's own disk."""
        host, target = self._host, self.layout.target(use.key, use.pod.uid, use.name)

        def is_in_place(was_mount: bool) -> bool:
            return bool(host.mounts.filesystem_at(target) if was_mount else host.files.info(target))

        for volume, each in self._of_pod(use.pod.uid):
            if (
                each.use == use
                and each.is_ready
                and not await host.offload_at(target, is_in_place, each.is_mount)
            ):
                each.is_ready, each.presence = False, "uncertain"
                volume.staged = "absent" if use.key.is_inline else "uncertain"
                each.schedule.start_over("publish")
                self._wakeups[volume.key].set()

    async def release(self, pod: Subject) -> str:
        """As `settle`, for taking all its volumes away. Raises OSError."""
        folder, files = self.layout.pod_volumes(pod.uid), self._host.files
        try:
            await self._found.require(pod.uid)
        except OSError:  # perhaps about another pod's volume
            if await self._host.offload_at(folder, self.layout.is_used_by, files, pod.uid):
                raise
        self._found.released(pod.uid)
        for volume, each in self._of_pod(pod.uid):
            if not each.is_leaving:
                each.pod, each.is_leaving = pod, True
                each.schedule.start_over("unpublish")
                self._wakeups[volume.key].set()
        if not (waits := await self.settle(pod.uid)):
            await self._host.offload_at(folder, self.layout.clear_pod, files, pod.uid)
        return waits

    async def settle(self, uid: str) -> str:
        """Gives the pod's operations a moment. Returns what it still waits for, or nothing."""

        def pending() -> list[Publication]:
            return [each for _, each in self._of_pod(uid) if each.is_pending]

        def is_stuck(each: Publication) -> bool:
            schedule = each.schedule
            return schedule.step != "attach" and self._clock.monotonic() < schedule.due_at < math.inf

        with suppress(TimeoutError):
            async with asyncio.timeout(PATIENCE), self._ended:
                await self._ended.wait_for(lambda: all(map(is_stuck, pending())))
        return "; ".join(
            f'volume "{each.name}" waits for {STEP_WORDS[each.schedule.step]}'
            + (f": {each.schedule.error}" if each.schedule.error else "")
            for each in pending()
        )

    def end_backoffs(self, uid: str) -> list[EndedBackoff]:
        """Of the pod's own operations, and of those on its volumes as a whole."""
        now, ended = self._clock.monotonic(), []
        for volume in dict.fromkeys(volume for volume, _ in self._of_pod(uid)):
            for owner, schedule in reports.outstanding(volume):
                if owner in ("", uid) and now < schedule.due_at < math.inf:
                    ended.append(EndedBackoff("Volume", schedule.step, volume.name, schedule.due_at - now))
                    schedule.hurry()
                    self._wakeups[volume.key].set()
        return ended

    def reports(self) -> list[VolumeReport]:
        """Figures that are older than volumeStatsAggPeriod are renewed for the next call."""
        if (period := self._settings.value.eviction.volume_stats_period) > 0:
            self._measure_those_before(self._clock.monotonic() - period)
        now, wall = self._clock.monotonic(), self._clock.wall()
        return [reports.report_of(volume, now, wall) for volume in self._volumes.values()]

    async def measure(self) -> None:
        """Afresh. Drivers that take longer than a moment are not waited for."""
        asked = [volume.measuring for volume in self._measure_those_before(math.inf)]
        with suppress(TimeoutError):
            async with asyncio.timeout(PATIENCE), self._ended:
                await self._ended.wait_for(lambda: all(each.is_idle for each in asked))

    def problems(self) -> list[Problem]:
        problems = self._found.problems()
        for volume in self._volumes.values():
            source = f"volume {volume.name or volume.key.handle}"
            for uid, schedule in reports.outstanding(volume):
                waits = f"waits for {STEP_WORDS[schedule.step]}"
                if (
                    schedule.began_at is not None
                    and (age := self._clock.monotonic() - schedule.began_at) >= LATE_SECONDS
                ):
                    remedy = f"See the log of the driver {volume.key.driver}. Only this volume's pods wait."
                    problems.append(Problem(f"{waits}, after {format_age(age)}", remedy, source))
                elif schedule.error and not uid:  # a pod tells of its own
                    problems.append(Problem(f"{waits}: {schedule.error}", "See 'nodeagent volumes'.", source))
        return problems

    def _volume(self, key: VolumeKey) -> CsiVolume:
        if key not in self._volumes:
            self._volumes[key], self._wakeups[key] = CsiVolume(key), Wakeup()
            self._unstarted.append(self._volumes[key])
            self._volume_came.set()
        self._wakeups[key].set()
        return self._volumes[key]

    def _of_pod(self, uid: str) -> list[tuple[CsiVolume, Publication]]:
        return [(volume, each) for volume, each in self._publications() if each.pod.uid == uid]

    def _publications(self) -> Iterator[tuple[CsiVolume, Publication]]:
        return ((volume, each) for volume in self._volumes.values() for each in volume.publications.values())

    def _assign(self, volume: CsiVolume, publication: Publication, use: VolumeUse) -> None:
        if publication.use is None or publication.is_leaving:
            publication.is_leaving = publication.is_ready = False
            publication.schedule.start_over("publish")
        publication.pod, publication.use, volume.name = use.pod, use, use.name
        self._wakeups[volume.key].set()

    def _measure_those_before(self, time: float) -> list[CsiVolume]:
        due = [each for each in self._volumes.values() if each.measured_at <= time and each.in_service()]
        for volume in due:
            if volume.measuring.began_at is None:
                volume.measuring.hurry()
                self._wakeups[volume.key].set()
        return due

    def _driver_came(self, name: str) -> None:
        for volume in self._volumes.values():
            if volume.key.driver == name:
                for _, schedule in reports.outstanding(volume):
                    schedule.hurry()
                self._wakeups[volume.key].set()

    def _attachments_changed(self) -> None:
        for volume, each in self._publications():
            is_waiting = each.is_pending and each.schedule.step in ("attach", "stage")
            if (
                is_waiting
                and volume.staged != "present"
                and volume.key.name_in_node in self._api.attached.value
            ):
                each.schedule.hurry()
                self._wakeups[volume.key].set()

    def _knowledge_changed(self) -> None:
        self._declare_held()
        for wakeup in self._wakeups.values():
            wakeup.set()

    def _declare_held(self) -> None:
        def names(is_attachable: bool | None) -> frozenset[str]:
            volumes = (each for each in self._volumes.values() if each.is_attachable is is_attachable)
            return frozenset(each.key.name_in_node for each in volumes)

        self._api.held.replace(VolumesHeld(names(True), names(None), self._found.is_complete))

    async def _work(self, volume: CsiVolume) -> None:
        wakeup, turn = (
            self._wakeups[volume.key],
            self._turns.setdefault(volume.key.name_in_node, asyncio.Lock()),
        )
        operations = VolumeOperations(
            volume,
            self.drivers,
            self._api,
            self.layout,
            self._host,
            self._settings,
            self._clock,
            self._journal,
        )
        while not volume.is_gone:
            async with turn:
                if operation := self._due(volume):
                    await self._carry_out(volume, operation, operations)
                    continue
            coming = next_operation(volume, self._found.is_complete, self._clock.monotonic())
            due_at = coming.schedule.due_at if coming else math.inf
            await wakeup.wait(None if due_at == math.inf else max(0, due_at - self._clock.monotonic()))
        del self._volumes[volume.key], self._wakeups[volume.key]
        self._declare_held()

    def _due(self, volume: CsiVolume) -> VolumeOperation | None:
        operation = next_operation(volume, self._found.is_complete, now := self._clock.monotonic())
        return operation if operation and operation.schedule.due_at <= now else None

    async def _carry_out(
        self, volume: CsiVolume, operation: VolumeOperation, operations: VolumeOperations
    ) -> None:
        operation.schedule.begin(began := self._clock.monotonic())
        attempt = self._attempt(volume, operation, getattr(operations, operation.kind))
        if operation.kind in READ_ONLY:
            try:
                await first_of(attempt, self._until_needed(volume, operations))
            finally:
                if operation.schedule.began_at is not None:
                    operation.schedule.succeed(began)  # it has given way, and is still due
        else:
            if await attempt:
                name, seconds = reports.metric_name(volume, operation), self._clock.monotonic() - began
                self._metrics.operation_ended(volume, name, bool(operation.schedule.error), seconds)
            self._declare_held()
            self._tell_waiting_pods(volume, operation)
        async with self._ended:
            self._ended.notify_all()

    async def _attempt(
        self, volume: CsiVolume, operation: VolumeOperation, work: Callable[..., Coroutine[Any, Any, float]]
    ) -> bool:
        """False if it has only found that it must wait."""
        schedule, publication = operation.schedule, operation.publication
        try:
            schedule.succeed(await (work(publication) if publication else work()))
            return True
        except NotAttached as waiting:
            schedule.fail(str(waiting), self._clock.monotonic())
            return False
        except (CsiError, NotRegistered, ClusterFault, OSError, ValueError) as error:
            text, lacks_driver = (
                with_remedy(error) if isinstance(error, OSError) else str(error),
                isinstance(error, NotRegistered),
            )
        except Exception as error:  # one volume must not end the agent
            log.exception("cannot %s volume %s", operation.kind, volume.key.handle)
            text, lacks_driver = f"the agent fails with {type(error).__name__}. Report this as a bug", False
        schedule.fail(text, self._clock.monotonic())
        if operation.kind == "measure":
            schedule.due_at = math.inf  # until someone asks again
        elif operation.kind != "check":
            subject = (
                publication.pod
                if publication and publication.pod.name
                else Subject("File", self.layout.staging(volume.key))
            )
            self._journal.warning(subject, *reports.failure_event(volume, operation, lacks_driver))
        return True

    async def _until_needed(self, volume: CsiVolume, operations: VolumeOperations) -> None:
        while not ((due := self._due(volume)) and due.kind not in READ_ONLY):
            if due and due.kind == "check":  # it asks the cluster alone, so it need not wait for the driver
                await self._carry_out(volume, due, operations)
            else:
                await self._wakeups[volume.key].wait(PATIENCE)

    def _tell_waiting_pods(self, volume: CsiVolume, operation: VolumeOperation) -> None:
        if operation.kind == "unpublish" and not operation.schedule.error:
            for each in volume.publications.values():
                if each.is_pending:  # perhaps for its turn at a ReadWriteOncePod volume
                    each.schedule.hurry()
        if operation.publication and operation.kind != "expand":
            self._pod_changed(operation.publication.pod.uid)
