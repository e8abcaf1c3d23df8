"""Volumes of type image, which the runtime mounts from its own store."""

from msgspec.structs import replace

from nodeagent.cri.requests import ContainerConfig, Mount, SandboxConfig
from nodeagent.model.pod import Container, Pod, VolumeMount
from nodeagent.pods.admission import Rejection, unsupported
from nodeagent.pods.features.common import gate_is_off
from nodeagent.pods.lifecycle.extension import Extension
from nodeagent.pods.lifecycle.services import Services
from nodeagent.pods.setup.environment import Expander
from nodeagent.pods.setup.errors import SetupError, failing_as
from nodeagent.pods.setup.mounts import CONFIG_FAILED
from nodeagent.pods.volumes.site import check_stays_inside

GATE = "ImageVolume"


class ImageVolumes(Extension):
    def __init__(self, services: Services) -> None:
        self._services = services

    def check(self, pod: Pod) -> Rejection | None:
        mounts = [mount for container in pod.spec.all_containers() for mount in container.volume_mounts]
        used = (v for v in pod.spec.volumes if pod.is_static or any(m.name == v.name for m in mounts))
        lacks = {v.name: lack for v in used if v.image and (lack := self._lack(v.name, mounts))}
        return unsupported(" ".join(lacks.values()), lacks) if lacks else None

    async def container(
        self, pod: Pod, container: Container, config: ContainerConfig, sandbox: SandboxConfig
    ) -> ContainerConfig:
        mounts: list[Mount] = []
        for volume in pod.spec.volumes:
            wanted = [mount for mount in container.volume_mounts if mount.name == volume.name]
            if not (volume.image and wanted):
                continue
            if lack := self._lack(volume.name, wanted):  # things can change after admission
                raise SetupError(CONFIG_FAILED, lack)
            # Beyond this block the image is safe too: an admitted pod holds all that its spec names.
            source, subject = volume.image, pod.subject(container.name)
            secrets = await self._services.setup.pull_secrets(pod)
            async with self._services.puller.ready(
                subject, source.reference, source.pull_policy, sandbox, secrets
            ) as image:
                mounts += (_mount(asked, image.id, config.env) for asked in wanted)
        return replace(config, mounts=(*config.mounts, *mounts)) if mounts else config

    def _lack(self, volume: str, mounts: list[VolumeMount]) -> str:
        asked, info = f'The image volume "{volume}"', self._services.view.info.value
        if GATE not in self._services.settings.value.gates:
            return gate_is_off(asked, GATE)
        has_sub_path = any(mount.sub_path or mount.sub_path_expr for mount in mounts if mount.name == volume)
        if info and has_sub_path and info.is_containerd_before(2, 2):  # 2.1 would mount the whole image
            return (
                f"{asked} has a subPath, which needs containerd 2.2 or later; this node has {info.version}."
            )
        if info and info.is_containerd_before(2, 1):
            return f"{asked} needs containerd 2.1 or later, and this node has {info.version}."
        return ""


def _mount(asked: VolumeMount, image_id: str, variables: dict[str, str]) -> Mount:
    with failing_as(CONFIG_FAILED, f'cannot mount volume "{asked.name}" at {asked.mount_path}'):
        sub_path = Expander(variables).expand_strictly(asked.sub_path_expr) or asked.sub_path
        try:
            check_stays_inside(sub_path, "subPath")
        except ValueError:
            if asked.sub_path_expr:  # the error quotes the path, which may hold a secret
                raise ValueError("subPathExpr does not expand to a usable path within the volume") from None
            raise
    return Mount(asked.place, "", read_only=True, image_id=image_id, image_sub_path=sub_path)
