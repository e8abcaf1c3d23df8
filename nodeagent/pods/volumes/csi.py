"""CSI volumes, inline or behind a claim. The volume manager does the work; a pod asks and waits."""

from contextlib import suppress

import msgspec

from nodeagent.csi.layout import VolumeKey, digest
from nodeagent.csi.on_demand import Csi
from nodeagent.csi.use import VolumeUse
from nodeagent.model.pod import CsiSource, Pod, Volume
from nodeagent.pods.context import PodContext, PodContexts
from nodeagent.pods.errors import (
    CLEANUP_FAILED,
    MOUNT_FAILED,
    SetupError,
    VolumesPending,
    failing_as,
    mount_fails_as,
)
from nodeagent.pods.references import BoundVolume, ReferenceMissing
from nodeagent.pods.volumes.bound import bound_volume, require_usable
from nodeagent.pods.volumes.plugin import VolumePlugin, mounted_volumes


class CsiPlugin(VolumePlugin):
    field = "csi"

    def __init__(self, contexts: PodContexts, csi: Csi) -> None:
        super().__init__(contexts)
        self._csi = csi

    async def set_up(self, context: PodContext, volume: Volume) -> None:
        """It only asks, so that a pod's volumes are set up side by side."""
        manager, use = self._csi.manager(), _use(context, volume)
        if volume.is_claim and not await manager.has(use):
            require_usable(context, volume, bound_volume(context, volume))
        await manager.want(use)

    async def prepare(self, pod: Pod) -> None:
        """It follows the hook for claims, and waits for those too."""
        await super().prepare(pod)
        await self._require_published(pod)

    async def refresh(self, pod: Pod) -> list[SetupError]:
        """After a restart, this has the volumes of a running pod confirmed."""
        manager, failures = self._csi.loaded, []
        for volume in mounted_volumes(pod.spec) if manager else ():
            try:
                with mount_fails_as("cannot confirm volume", volume.name):
                    if manager and _is_csi(context := self._contexts.of(pod), volume):
                        await manager.resume(_use(context, volume))
            except SetupError as error:
                failures.append(error)
        return failures

    async def path_for_container(self, context: PodContext, volume: Volume, is_late: bool) -> str:
        use = await self._confirmed(context, volume)
        return self._csi.manager().layout.target(use.key, use.pod.uid, use.name)

    async def device_for_container(self, context: PodContext, volume: Volume) -> str:
        use = await self._confirmed(context, volume)
        return f"{self._csi.manager().layout.pod_devices(use.pod.uid)}/{use.name}"

    async def name_on_node(self, context: PodContext, volume: Volume) -> str:
        return _use(context, volume).name

    async def is_relabelled(self, context: PodContext, volume: Volume) -> bool:
        use = _use(context, volume)
        target = self._csi.manager().layout.target(use.key, use.pod.uid, use.name)
        return not use.read_only and await context.host.offload(context.host.mounts.takes_labels, target)

    def is_read_only(self, volume: Volume) -> bool:
        return volume.is_read_only

    async def release(self, pod: Pod) -> None:
        if manager := self._csi.loaded:
            with failing_as(CLEANUP_FAILED, "cannot take down the pod's CSI volumes"):
                if waits := await manager.release(pod.subject()):
                    raise VolumesPending(CLEANUP_FAILED, waits)

    async def _confirmed(self, context: PodContext, volume: Volume) -> VolumeUse:
        await self.set_up(context, volume)
        await self._csi.manager().verify(use := _use(context, volume))
        await self._require_published(context.pod)
        return use

    async def _require_published(self, pod: Pod) -> None:
        if self._csi.loaded and (waits := await self._csi.loaded.settle(pod.uid)):
            raise VolumesPending(MOUNT_FAILED, waits)


def _is_csi(context: PodContext, volume: Volume) -> bool:
    with suppress(ReferenceMissing):
        return bool(context.references.bound_volume(volume).csi if volume.is_claim else volume.csi)
    return False


def _use(context: PodContext, volume: Volume) -> VolumeUse:
    pod = context.pod
    claim = volume.claim_of(pod.metadata.name)
    if volume.csi:
        source = msgspec.convert(msgspec.to_builtins(volume.csi), CsiSource)
        bound = BoundVolume(volume.name, "csi", None, False, False, None, csi=source)
        key, twins = (
            VolumeKey(volume.csi.driver, f"csi-{digest(pod.uid + volume.name)}", is_inline=True),
            [volume],
        )
    else:
        bound = bound_volume(context, volume)
        assert bound.csi
        key = VolumeKey(bound.csi.driver, bound.csi.volume_handle, bound.name if bound.is_block else "")
        twins = [each for each in mounted_volumes(pod.spec) if each.claim_of(pod.metadata.name) == claim]
    assert bound.csi
    return VolumeUse(
        key=key,
        name=bound.name,
        source=bound.csi,
        pod=pod.subject(),
        account=pod.spec.service_account_name,
        security=pod.spec.security_context,
        names_in_pod=tuple(each.name for each in twins),
        read_only=all(each.is_read_only for each in twins),
        claim=claim,
        access_modes=bound.access_modes,
        mount_options=bound.mount_options,
    )
