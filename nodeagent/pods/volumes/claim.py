"""persistentVolumeClaim and ephemeral: each is handed to the plugin for its PersistentVolume's type."""

from collections.abc import Mapping
from contextlib import suppress

from nodeagent.model.pod import Pod, Volume
from nodeagent.pods.context import PodContext, PodContexts
from nodeagent.pods.references import ReferenceMissing
from nodeagent.pods.volumes.local import LocalPlugin
from nodeagent.pods.volumes.plugin import VolumePlugin


class ClaimPlugin(VolumePlugin):
    def __init__(self, contexts: PodContexts, local: LocalPlugin, others: Mapping[str, VolumePlugin]) -> None:
        """`others` are by the field of a PersistentVolume's spec."""
        super().__init__(contexts)
        self._local, self._others = local, others

    def serves(self, volume: Volume) -> bool:
        return volume.is_claim

    async def set_up(self, context: PodContext, volume: Volume) -> None:
        await self._plugin(context, volume).set_up(context, volume)

    async def path_for_container(self, context: PodContext, volume: Volume, is_late: bool) -> str:
        return await self._plugin(context, volume).path_for_container(context, volume, is_late)

    async def device_for_container(self, context: PodContext, volume: Volume) -> str:
        return await self._plugin(context, volume).device_for_container(context, volume)

    async def name_on_node(self, context: PodContext, volume: Volume) -> str:
        return await self._plugin(context, volume).name_on_node(context, volume)

    async def may_make(self, context: PodContext, volume: Volume, source: str, part: str) -> bool:
        return await self._plugin(context, volume).may_make(context, volume, source, part)

    async def is_relabelled(self, context: PodContext, volume: Volume) -> bool:
        return await self._plugin(context, volume).is_relabelled(context, volume)

    def is_read_only(self, volume: Volume) -> bool:
        return volume.is_read_only

    async def release(self, pod: Pod) -> None:
        """The other plugins are hooks, and release their own."""
        await self._local.release(pod)

    def _plugin(self, context: PodContext, volume: Volume) -> VolumePlugin:
        with suppress(ReferenceMissing):  # the local one may have a note, and otherwise says what is missing
            return self._others.get(context.references.bound_volume(volume).type, self._local)
        return self._local
