"""What all types of volume have in common. Each call on a path has a deadline of its own."""

import errno
import posixpath
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import ClassVar

from msgspec import structs

from nodeagent.cri.requests import ContainerConfig, Device, Mount
from nodeagent.cri.state import RuntimeInfo
from nodeagent.host.seam import Host, PathHung
from nodeagent.model.pod import Container, EphemeralContainer, Pod, PodSpec, Volume, VolumeDevice, VolumeMount
from nodeagent.pods.context import PodContext, PodContexts, check_stays_inside
from nodeagent.pods.environment import Expander
from nodeagent.pods.errors import (
    CONFIG_FAILED,
    SetupError,
    attempt_all,
    each_despite_mounts,
    failing_as,
    mount_fails_as,
)
from nodeagent.pods.hooks import ContainerRequest, PodHook
from nodeagent.waiting import uninterrupted


def mounted_volumes(spec: PodSpec) -> list[Volume]:
    """A volume that no container mounts is not set up, so it cannot fail the pod either."""
    names = {mount.name for container in spec.every_container() for mount in container.volume_uses()}
    return [volume for volume in spec.volumes if volume.name in names]


class VolumePlugin(PodHook, ABC):
    """One type of volume. Its own methods are safe to repeat, and raise OSError or ValueError."""

    field: ClassVar[str]  # the attribute of `Volume` that selects this type

    def __init__(self, contexts: PodContexts) -> None:
        self._contexts = contexts

    @abstractmethod
    async def set_up(self, context: PodContext, volume: Volume) -> None:
        """Never wipes what is there."""

    @abstractmethod
    async def path_for_container(self, context: PodContext, volume: Volume, is_late: bool) -> str:
        """Where it is on the node. Someone may have removed it; the runtime would then make a bare folder.

        `is_late`: for an ephemeral container, which `set_up` may not have known of.
        """

    async def device_for_container(self, context: PodContext, volume: Volume) -> str:
        raise ValueError("only a claim with volumeMode Block can be in volumeDevices")

    async def tear_down(self, context: PodContext, volume: Volume) -> None:
        """It may never have been set up. Not called if the pod's spec is lost."""

    async def is_relabelled(self, context: PodContext, volume: Volume) -> bool:
        """Under SELinux, whether the runtime gives its files the pod's label."""
        return False

    def is_read_only(self, volume: Volume) -> bool:
        return False

    async def name_on_node(self, context: PodContext, volume: Volume) -> str:
        """That of its folder under volume-subpaths."""
        return volume.name

    async def may_make(self, context: PodContext, volume: Volume, source: str, part: str) -> bool:
        """False for a sub-path that is missing, and must not be made."""
        return True

    async def bind(
        self, context: PodContext, source: str, part: str, target: str, two_way: bool, shown: str
    ) -> None:
        """The runtime gets a mount, which the pod cannot swap for a link between our check and its use."""

        def bind_sub_path() -> None:
            context.make_private_folder(posixpath.dirname(target))
            context.host.mounts.bind_sub_path(source, part, target, two_way)

        await context.host.offload_at(shown, bind_sub_path)

    def serves(self, volume: Volume) -> bool:
        return getattr(volume, self.field) is not None

    async def prepare(self, pod: Pod) -> None:
        await each_despite_mounts(partial(self._prepare, pod, volume) for volume in self._volumes_of(pod))

    async def _prepare(self, pod: Pod, volume: Volume) -> None:
        with mount_fails_as("cannot set up volume", volume.name):
            await uninterrupted(self.set_up(self._contexts.of(pod), volume))

    async def container(self, request: ContainerRequest, config: ContainerConfig) -> ContainerConfig:
        volumes = {volume.name: volume for volume in request.pod.spec.volumes if self.serves(volume)}
        asked_for, mounts = request.container.volume_mounts, []
        for index, asked in enumerate(asked_for):
            if volume := volumes.get(asked.name):
                with failing_as(CONFIG_FAILED, cannot_mount(asked)):
                    # It binds in a thread, which must not outlast the step and so the clean-up.
                    mounts.append(await uninterrupted(self._mount(request, config.env, volume, index)))
        for device in request.container.volume_devices:
            if volume := volumes.get(device.name):
                with failing_as(CONFIG_FAILED, cannot_mount(device)):
                    path = await uninterrupted(
                        self.device_for_container(self._contexts.of(request.pod), volume)
                    )
                given = Device(device.device_path, path, "r" if self.is_read_only(volume) else "mrw")
                config = structs.replace(config, devices=(*config.devices, given))
        return with_mounts(config, request.container, mounts)

    async def release(self, pod: Pod) -> None:
        await attempt_all(
            (f'remove volume "{volume.name}"', partial(self.tear_down, self._contexts.of(pod), volume))
            for volume in self._volumes_of(pod)
        )

    def _volumes_of(self, pod: Pod) -> list[Volume]:
        if not any(map(self.serves, pod.spec.volumes)):
            return []
        return list(filter(self.serves, mounted_volumes(pod.spec)))

    async def _mount(
        self, request: ContainerRequest, variables: dict[str, str], volume: Volume, index: int
    ) -> Mount:
        context, container = self._contexts.of(request.pod), request.container
        asked = container.volume_mounts[index]
        recursive = is_recursive(asked, context.runtime)
        source = await self.path_for_container(context, volume, isinstance(container, EphemeralContainer))
        if sub_path := sub_path_of(asked, variables):
            target = context.paths.sub_path(await self.name_on_node(context, volume), container.name, index)
            is_secret = bool(asked.sub_path_expr) and request.has_secret_variables
            which = f'volumeMount "{asked.name}" of container "{container.name}"'
            with failing_as(CONFIG_FAILED, f"failed to prepare subPath for {which}"), _explained(is_secret):
                check_stays_inside(sub_path, "subPath")
                if not await self.may_make(context, volume, source, sub_path):
                    cause = "its claim is read-only, so create that directory on the node"
                    raise SetupError(CONFIG_FAILED, cause, f"failed to create subPath directory for {which}")
                shown = target if is_secret else posixpath.join(source, sub_path)
                await self.bind(
                    context, source, sub_path, target, asked.mount_propagation == "Bidirectional", shown
                )
            source = target
        return Mount(
            container_path=container_path(asked),
            host_path=source,
            read_only=asked.read_only or self.is_read_only(volume),
            propagation=asked.mount_propagation,
            recursive_read_only=recursive,
            selinux_relabel=context.host.machine.facts.selinux and await self.is_relabelled(context, volume),
        )


class PodFolderPlugin(VolumePlugin, ABC):
    """A type whose files are the pod's own. `PodFolders` removes them with the rest."""

    folder: ClassVar[str]  # the kubelet's name for the plugin, after "kubernetes.io~"

    async def is_relabelled(self, context: PodContext, volume: Volume) -> bool:
        return True

    def path(self, context: PodContext, volume: Volume) -> str:
        return context.paths.volume(self.folder, volume.name)


def with_mounts(config: ContainerConfig, container: Container, mounts: Sequence[Mount]) -> ContainerConfig:
    """Those of volumes come first, in the order of the container's spec."""
    if not mounts:
        return config
    order = {container_path(asked): index for index, asked in enumerate(container.volume_mounts)}
    mounts = sorted((*mounts, *config.mounts), key=lambda each: order.get(each.container_path, len(order)))
    return structs.replace(config, mounts=tuple(mounts))


def queue_of(path: str) -> str:
    """For `offload_at`, so that work on a volume does not queue behind a measurement of it."""
    return f"{path}/"


def sub_path_of(asked: VolumeMount, variables: dict[str, str]) -> str:
    with failing_as(CONFIG_FAILED, ""):
        return Expander(variables).expand_strictly(asked.sub_path_expr) or asked.sub_path


def cannot_mount(asked: VolumeMount | VolumeDevice) -> str:
    if isinstance(asked, VolumeDevice):
        return f'cannot map volume "{asked.name}" to {asked.device_path}'
    return f'cannot mount volume "{asked.name}" at {asked.mount_path}'


async def require_answer(host: Host, path: str) -> None:
    """Of another's filesystem: the runtime would hang on it too, and not say on what."""
    try:
        await host.offload_at(path, host.files.info, path)
    except PathHung:
        raise
    except OSError:
        pass  # the runtime judges whether it will do


def container_path(asked: VolumeMount) -> str:
    return posixpath.join("/", asked.mount_path)


@contextmanager
def _explained(is_secret: bool) -> Iterator[None]:
    """What is wrong with a sub-path, without quoting one that may come from a Secret."""
    try:
        yield
    except (OSError, ValueError) as error:
        if is_secret:
            cause = f": {error.strerror}" if isinstance(error, OSError) else ""
            raise ValueError(
                f"subPathExpr does not expand to a usable path within the volume{cause}"
            ) from None
        if isinstance(error, OSError) and error.errno in (errno.EACCES, errno.ELOOP):
            remedy = "remove the link, or use another subPath"
            raise ValueError(f"{error.filename}: {error.strerror}; {remedy}") from error
        raise


def is_recursive(asked: VolumeMount, runtime: RuntimeInfo | None) -> bool:
    possible = runtime is not None and runtime.recursive_read_only_mounts
    if asked.recursive_read_only == "Enabled" and not possible:
        raise ValueError(
            "recursiveReadOnly: this runtime cannot give Enabled; "
            "use containerd 2 with runc 1.1 on Linux 5.12 or later, or IfPossible"
        )
    return possible and asked.recursive_read_only != "Disabled"
