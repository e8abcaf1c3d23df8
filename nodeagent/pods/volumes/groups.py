"""The annotation pv.beta.kubernetes.io/gid: whoever uses the PersistentVolume joins that group."""

import re

from msgspec import structs

from nodeagent.cri.requests import ContainerConfig, SandboxConfig, Security
from nodeagent.journal import Journal
from nodeagent.model.pod import Pod, Volume
from nodeagent.pods.context import PodContexts
from nodeagent.pods.errors import mount_fails_as
from nodeagent.pods.hooks import ContainerRequest, PodHook
from nodeagent.pods.references import ReferenceMissing
from nodeagent.pods.volumes.local import noted_gid
from nodeagent.pods.volumes.plugin import mounted_volumes

_GROUP_IDS = range(1 << 31)


class VolumeGroups(PodHook):
    """It follows the hook for claims, which stops a container whose PersistentVolume is not known."""

    def __init__(self, contexts: PodContexts, journal: Journal) -> None:
        self._contexts, self._journal = contexts, journal

    async def prepare(self, pod: Pod) -> None:
        for name, text in (await self._annotations(pod)).items():
            if not text:
                continue
            found = f'volume "{name}": pv.beta.kubernetes.io/gid of its PersistentVolume is {text!r}'
            if (gid := _group(text)) is None:
                message = f'{found}, and is ignored; write one group ID, such as "1000"'
                self._journal.warning(pod.subject(), "FieldIgnored", message)
            elif gid not in _GROUP_IDS:  # passed on all the same, as by the kubelet
                outcome = "which the runtime refuses, or takes for another group"
                message = f"{found}, {outcome}; write a group ID from 0 to {_GROUP_IDS[-1]}"
                self._journal.warning(pod.subject(), "InvalidVolumeGroup", message)

    async def sandbox(self, pod: Pod, config: SandboxConfig) -> SandboxConfig:
        return structs.replace(config, security=await self._joined(pod, config.security))

    async def container(self, request: ContainerRequest, config: ContainerConfig) -> ContainerConfig:
        return structs.replace(config, security=await self._joined(request.pod, config.security))

    async def _joined(self, pod: Pod, security: Security) -> Security:
        groups = {gid for gid in map(_group, (await self._annotations(pod)).values()) if gid is not None}
        if not (added := sorted(groups - {*security.supplemental_groups})):
            return security
        return structs.replace(security, supplemental_groups=(*security.supplemental_groups, *added))

    async def _annotations(self, pod: Pod) -> dict[str, str]:
        """By the volume's name in the pod."""
        if not any(volume.is_claim for volume in pod.spec.volumes):
            return {}
        claims = [volume for volume in mounted_volumes(pod.spec) if volume.is_claim]
        return {volume.name: await self._annotation(pod, volume) for volume in claims}

    async def _annotation(self, pod: Pod, volume: Volume) -> str:
        context = self._contexts.of(pod)
        try:
            return context.references.bound_volume(volume).gid
        except ReferenceMissing:
            with mount_fails_as("cannot set up volume", volume.name):
                return await context.host.offload_at(context.paths.home, noted_gid, context, volume.name)


def _group(text: str) -> int | None:
    """Any number that fits 64 bits, as in the kubelet."""
    is_number = re.fullmatch(r"[-+]?[0-9]{1,30}", text)
    return int(text) if is_number and -(1 << 63) <= int(text) < 1 << 63 else None
