"""Sets up, refreshes and mounts one pod's volumes. Each call on a path has a deadline of its own."""

import asyncio
from collections.abc import Callable
from typing import TypeVar

from nodeagent.host.seam import PathHung
from nodeagent.model.pod import Volume
from nodeagent.pods.setup.errors import SetupError, failing_as
from nodeagent.pods.volumes import snapshot, table
from nodeagent.pods.volumes.site import PodContext

T = TypeVar("T")

MOUNT_FAILED = "FailedMount"


class VolumeManager:
    def __init__(self, site: Callable[[], PodContext], lock: asyncio.Lock) -> None:
        """The lock is the pod's, for the volumes that we fill. It is never held over a path of the node."""
        self._newest_site = site
        self._lock = lock
        self.site = site()

    async def set_up(self) -> None:
        for volume in table.mounted_volumes(self.site.pod.spec):
            with failing_as(MOUNT_FAILED, f'cannot set up volume "{volume.name}"'):
                await self._work_on(volume, table.set_up)

    async def refresh(self) -> list[SetupError]:
        """Only those that are in place. One that fails keeps its files, and holds up no other."""
        failures = []
        for volume in table.mounted_volumes(self.site.pod.spec):
            try:
                with failing_as(MOUNT_FAILED, f'cannot update volume "{volume.name}"'):
                    if table.type_of(volume).read_only:
                        await self._work_on(volume, table.refresh)
            except SetupError as error:
                failures.append(error)
        return failures

    async def source(self, volume: Volume, is_late: bool) -> str:
        """Where it is, for a container that is about to be made. `is_late`: set-up may not have known it."""
        host = self.site.host
        path, is_foreign = await self._work_on(volume, lambda site, _: table.ensure(site, volume, is_late))
        if is_foreign:
            try:
                await host.offload_at(path, host.files.info, path)
            except PathHung:
                raise  # the runtime would hang too, and not say on what
            except OSError:
                pass  # the runtime judges whether it will do
        return path

    async def bind(
        self, volume: Volume, source: str, part: str, target: str, two_way: bool, shown: str
    ) -> None:
        """The runtime gets a mount, which the pod cannot swap for a link between our check and its use."""
        host = self.site.host
        if table.type_of(volume).read_only and not snapshot.is_whole_volume(part):
            await self._work_on(volume, lambda site, _: snapshot.bind_copy(site, source, part, target))
        else:
            await host.offload_at(shown, host.mounts.bind_sub_path, source, part, target, two_way)

    async def _work_on(self, volume: Volume, work: Callable[[PodContext, Volume], T]) -> T:
        site, kind = self.site, table.type_of(volume)
        if volume.persistent_volume_claim:
            path = await site.host.offload_at(site.paths.home, table.location, site, volume)
        else:
            path = table.location(site, volume)
        if kind.plugin:
            path += "/"  # so as not to queue behind a measurement of the volume
        if not kind.read_only:
            return await site.host.offload_at(path, work, site, volume)
        async with self._lock:
            # What is written last must be the newest, so it is looked up only now.
            return await site.host.offload_at(path, work, self._newest_site(), volume)
