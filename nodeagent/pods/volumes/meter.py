"""Reports of the volumes that the node reaches by a path: hostPath and local claims, NFS and iSCSI."""

import asyncio
import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import NoReturn

from msgspec import Struct

from nodeagent.config.settings import Settings
from nodeagent.host.clock import Clock
from nodeagent.model.event_causes import MountFailed
from nodeagent.model.pod import Pod, Volume
from nodeagent.model.pod_view import PodView
from nodeagent.model.times import rfc3339
from nodeagent.model.volume import VolumeFigures, VolumeReport, VolumeUser, VolumeWait
from nodeagent.pods.context import PodContexts
from nodeagent.pods.references import ReferenceMissing
from nodeagent.pods.volumes import iscsi, nfs
from nodeagent.pods.volumes.plugin import mounted_volumes
from nodeagent.waiting import Live, Wakeup, all_of

PATIENCE = 2  # seconds


class _PathVolume(Struct, frozen=True):
    name: str
    type: str
    handle: str
    is_block: bool = False


class PathVolumeMeter:
    """It measures only for someone who asks. As in the kubelet, a hostPath has no figures."""

    def __init__(
        self,
        pods: Callable[[], Iterable[PodView]],
        failed_mounts: Callable[[str], Iterable[tuple[MountFailed, float]]],
        contexts: PodContexts,
        settings: Live[Settings],
        clock: Clock,
    ) -> None:
        """`failed_mounts` gives those of a pod, each with the monotonic time of its next try."""
        self._pods, self._contexts, self._settings, self._clock = pods, contexts, settings, clock
        self._failed_mounts = failed_mounts
        self._figures: dict[_PathVolume, tuple[float, VolumeFigures | None]] = {}  # with when they were tried
        self._due: dict[_PathVolume, str] = {}  # with a path to it
        self._wakeup = Wakeup()

    def reports(self) -> list[VolumeReport]:
        """Figures that are older than volumeStatsAggPeriod are renewed for the next call."""
        users, paths = self._in_use()
        self._figures = {volume: self._figures.get(volume, (-math.inf, None)) for volume in users}
        if (period := self._settings.value.eviction.volume_stats_period) > 0:
            now = self._clock.monotonic()
            self._due = {v: path for v, path in paths.items() if self._figures[v][0] + period <= now}
            if self._due:
                self._wakeup.set()
        return [
            VolumeReport(
                volume.name,
                volume.type,
                volume.handle,
                volume.is_block,
                "Mounted" if any(user.is_mounted for user in pods) else "Mounting",
                tuple(pods),
                self._figures[volume][1],
                tuple(self._waits(volume, pods)),
            )
            for volume, pods in users.items()
        ]

    async def measure(self) -> None:
        """Afresh. A path that takes longer than a moment is not waited for."""
        with suppress(TimeoutError):
            async with asyncio.timeout(PATIENCE):
                await all_of(self._measure(*each) for each in self._in_use()[1].items())

    async def run(self) -> NoReturn:
        while True:
            await self._wakeup.wait()
            await all_of([self._measure(*each) for each in self._due.items()])

    def _waits(self, volume: _PathVolume, users: Iterable[VolumeUser]) -> Iterator[VolumeWait]:
        now, wall = self._clock.monotonic(), self._clock.wall()
        for user in users:
            for cause, retry_at in self._failed_mounts(user.uid):
                # Which of its two names a failure has depends on how far the volume got.
                if cause.volume in (user.volume, volume.name):
                    time = rfc3339(wall + retry_at - now)
                    since, next_try = ("", time) if retry_at > now else (time, "")
                    yield VolumeWait("mount", user.uid, cause.output, since, next_try)

    async def _measure(self, volume: _PathVolume, path: str) -> None:
        host, time, figures = self._contexts.host, rfc3339(self._clock.wall()), None

        def read() -> VolumeFigures | None:
            if volume.is_block:
                return VolumeFigures(time, host.mounts.device_size(path))
            if volume.type in ("nfs", "iscsi") and not host.mounts.filesystem_at(path):
                return None
            disk = host.files.disk(path)
            inodes = disk.inodes, disk.inodes_free, disk.inodes - disk.inodes_free
            return VolumeFigures(time, disk.capacity, disk.available, disk.used, *inodes)

        with suppress(OSError):  # `status` names a path that hangs
            figures = await host.offload_at(path, read)
        self._figures[volume] = self._clock.monotonic(), figures

    def _in_use(self) -> tuple[dict[_PathVolume, list[VolumeUser]], dict[_PathVolume, str]]:
        users: dict[_PathVolume, list[VolumeUser]] = {}
        paths: dict[_PathVolume, str] = {}
        for view in self._pods():
            metadata = view.pod.metadata
            for volume, found, path in self._of_pod(view.pod):
                is_mounted = view.status.holds("PodReadyToStartContainers")
                claim = volume.claim_of(metadata.name)
                user = VolumeUser(
                    metadata.uid, metadata.namespace, metadata.name, volume.name, claim, is_mounted
                )
                users.setdefault(found, []).append(user)
                if is_mounted and found.type != "hostPath":
                    paths[found] = path
        return users, paths

    def _of_pod(self, pod: Pod) -> Iterator[tuple[Volume, _PathVolume, str]]:
        if not any(volume.is_claim or volume.nfs or volume.iscsi for volume in pod.spec.volumes):
            return
        context = self._contexts.of(pod)
        for volume in mounted_volumes(pod.spec):
            name, share, disk, is_block = volume.name, volume.nfs, volume.iscsi, False
            with suppress(ReferenceMissing):
                if volume.is_claim:
                    bound = context.references.bound_volume(volume)
                    name, share, disk, is_block = bound.name, bound.nfs, bound.iscsi, bound.is_block
                    if place := bound.place:
                        yield volume, _PathVolume(name, bound.type, place.path, bound.is_block), place.path
            if share:
                found = _PathVolume(name, "nfs", f"{share.server}:{share.path}")
                yield volume, found, context.paths.volume(nfs.FOLDER, name)
            if disk:
                found = _PathVolume(name, "iscsi", disk.handle, is_block)
                yield volume, found, iscsi.path_in_pod(context.paths, name, is_block)
