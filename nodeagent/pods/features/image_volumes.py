"""Volumes of type image, which the runtime mounts from its own store."""

from nodeagent.config.settings import Settings
from nodeagent.cri.requests import ContainerConfig, Mount
from nodeagent.cri.view import RuntimeView
from nodeagent.images.puller import ImagePuller
from nodeagent.model.pod import Pod, Volume, VolumeMount
from nodeagent.pods.admission import Rejection, unsupported
from nodeagent.pods.context import check_stays_inside
from nodeagent.pods.errors import CONFIG_FAILED, SetupError, failing_as
from nodeagent.pods.features.common import gate_is_off
from nodeagent.pods.hooks import ContainerRequest, PodHook
from nodeagent.pods.setup.pull_secrets import PullSecrets
from nodeagent.pods.volumes.plugin import cannot_mount, container_path, is_recursive, sub_path_of, with_mounts
from nodeagent.waiting import Live

GATE = "ImageVolume"


class ImageVolumes(PodHook):
    def __init__(
        self, puller: ImagePuller, secrets: PullSecrets, view: RuntimeView, settings: Live[Settings]
    ) -> None:
        self._puller = puller
        self._secrets = secrets
        self._view = view
        self._settings = settings

    def serves(self, volume: Volume) -> bool:
        return volume.image is not None

    async def admit(self, pod: Pod) -> Rejection | None:
        mounts = [mount for container in pod.spec.all_containers() for mount in container.volume_mounts]
        used = (v for v in pod.spec.volumes if pod.is_static or any(m.name == v.name for m in mounts))
        lacks = {v.name: lack for v in used if v.image and (lack := self._lack(v.name, mounts))}
        return unsupported(" ".join(lacks.values()), lacks) if lacks else None

    async def container(self, request: ContainerRequest, config: ContainerConfig) -> ContainerConfig:
        pod, container = request.pod, request.container
        mounts: list[Mount] = []
        for volume in pod.spec.volumes:
            wanted = [mount for mount in container.volume_mounts if mount.name == volume.name]
            if not (volume.image and wanted):
                continue
            if lack := self._lack(volume.name, wanted):  # things can change after admission
                raise SetupError(CONFIG_FAILED, lack)
            # Beyond this block the image is safe too: an admitted pod holds all that its spec names.
            source, subject = volume.image, pod.subject()  # as in the kubelet, its events name no container
            secrets = await self._secrets.of(pod)
            async with self._puller.ready(
                subject, source.reference, source.pull_policy, request.sandbox, secrets
            ) as image:
                mounts += (
                    self._mount(asked, image.id, source.reference, pod, config.env) for asked in wanted
                )
        return with_mounts(config, container, mounts)

    def _lack(self, volume: str, mounts: list[VolumeMount]) -> str:
        asked, info = f'The image volume "{volume}"', self._view.info.value
        if GATE not in self._settings.value.gates:
            return gate_is_off(asked, GATE)
        has_sub_path = any(mount.sub_path or mount.sub_path_expr for mount in mounts if mount.name == volume)
        if info and has_sub_path and info.is_containerd_before(2, 2):  # 2.1 would mount the whole image
            return (
                f"{asked} has a subPath, which needs containerd 2.2 or later; this node has {info.version}."
            )
        if info and info.is_containerd_before(2, 1):
            return f"{asked} needs containerd 2.1 or later, and this node has {info.version}."
        return ""

    def _mount(
        self, asked: VolumeMount, image_id: str, image: str, pod: Pod, variables: dict[str, str]
    ) -> Mount:
        with failing_as(CONFIG_FAILED, cannot_mount(asked)):
            recursive = is_recursive(asked, self._view.info.value)
            sub_path = sub_path_of(asked, variables)
            try:
                check_stays_inside(sub_path, "subPath")
            except ValueError:
                if asked.sub_path_expr:  # the error quotes the path, which may hold a secret
                    raise ValueError(
                        "subPathExpr does not expand to a usable path within the volume"
                    ) from None
                raise
        return Mount(
            container_path(asked),
            "",
            read_only=True,
            recursive_read_only=recursive,
            image_id=image_id,
            image=image,
            image_annotations=pod.metadata.annotations,
            image_sub_path=sub_path,
        )
