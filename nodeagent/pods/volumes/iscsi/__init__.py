"""iscsi, in the pod or behind a claim. The rest of this package is loaded with the first such volume."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from nodeagent.csi.layout import names_in
from nodeagent.model.pod import Pod, Volume
from nodeagent.pods.context import PodContext, PodContexts
from nodeagent.pods.errors import CLEANUP_FAILED, failing_as
from nodeagent.pods.paths import PodPaths
from nodeagent.pods.volumes.bound import bound_volume
from nodeagent.pods.volumes.plugin import VolumePlugin, require_answer

if TYPE_CHECKING:
    from nodeagent.pods.volumes.iscsi.manager import IscsiManager

# Below --root-dir. Records are not in the pod's folder, which is cleared even if a logout fails.
DISKS, RECORDS = "plugins/kubernetes.io/iscsi", "plugins/nodeagent~iscsi"


class IscsiPlugin(VolumePlugin):
    """The `Unmounter` takes down the pod's own mounts, before `release`."""

    field = "iscsi"

    def __init__(self, contexts: PodContexts, build: Callable[[], "IscsiManager"]) -> None:
        super().__init__(contexts)
        self._build = build
        self._loaded: IscsiManager | None = None

    def manager(self) -> "IscsiManager":
        self._loaded = self._loaded or self._build()
        return self._loaded

    async def finds_disks(self, root_dir: str) -> bool:
        """Whether an earlier run, or a kubelet, may have left any. Then the manager must `recover`."""
        host = self._contexts.host

        def look() -> bool:
            return any(names_in(host.files, f"{root_dir}/{folder}") for folder in (RECORDS, DISKS))

        try:
            return await host.offload_at(f"{root_dir}/{RECORDS}", look)
        except OSError:
            return True

    async def set_up(self, context: PodContext, volume: Volume) -> None:
        await self.manager().set_up(context, volume)

    async def path_for_container(self, context: PodContext, volume: Volume, is_late: bool) -> str:
        path = await self.manager().set_up(context, volume)
        await require_answer(context.host, path)
        return path

    async def device_for_container(self, context: PodContext, volume: Volume) -> str:
        if volume.iscsi:
            return await super().device_for_container(context, volume)
        return await self.manager().set_up(context, volume)

    async def name_on_node(self, context: PodContext, volume: Volume) -> str:
        return volume.name if volume.iscsi else bound_volume(context, volume).name

    async def is_relabelled(self, context: PodContext, volume: Volume) -> bool:
        return not volume.is_read_only

    def is_read_only(self, volume: Volume) -> bool:
        return volume.is_read_only

    async def release(self, pod: Pod) -> None:
        may_have_any = not pod.spec.containers or any(v.iscsi or v.is_claim for v in pod.spec.volumes)
        if self._loaded and may_have_any:
            with failing_as(CLEANUP_FAILED, "cannot take down the pod's iSCSI volumes"):
                await self._loaded.release(pod.uid)


def path_in_pod(paths: PodPaths, name: str, is_block: bool) -> str:
    """The mount, or the link to the device."""
    return f"{paths.devices}/kubernetes.io~iscsi/{name}" if is_block else paths.volume("iscsi", name)
