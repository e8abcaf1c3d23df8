"""The types of volume. A new one is a module and a row here."""

from collections.abc import Callable
from typing import Any

from msgspec import Struct

from nodeagent.model.pod import PodSpec, Volume
from nodeagent.pods.volumes import downward_api, empty_dir, host_path, projected
from nodeagent.pods.volumes.site import Site


class VolumeType(Struct, frozen=True):
    source: str  # the attribute of `Volume` that selects this type; `set_up` is given its value
    plugin: str  # names its folder under volumes/. Empty: the files are the node's, not the pod's
    set_up: Callable[[Site, str, str, Any], None]  # site, volume name, host path, source
    read_only: bool = False


TYPES = (
    VolumeType("empty_dir", "empty-dir", empty_dir.set_up),
    VolumeType("host_path", "", host_path.set_up),
    VolumeType("downward_api", "downward-api", downward_api.set_up, read_only=True),
    VolumeType("projected", "projected", projected.set_up, read_only=True),
)


def mounted_volumes(spec: PodSpec) -> list[Volume]:
    """A volume that no container mounts is not set up, so it cannot fail the pod either."""
    containers = (*spec.all_containers(), *spec.ephemeral_containers)
    names = {mount.name for container in containers for mount in container.volume_mounts}
    return [volume for volume in spec.volumes if volume.name in names and not volume.image]


def type_of(volume: Volume) -> VolumeType:
    for row in TYPES:
        if getattr(volume, row.source) is not None:
            return row
    raise ValueError("its type is not supported; use emptyDir, hostPath, downwardAPI or projected")


def location(site: Site, volume: Volume) -> str:
    """Where the volume's files are on the node."""
    if volume.host_path:
        return volume.host_path.path
    return site.paths.volume(type_of(volume).plugin, volume.name)


def set_up(site: Site, volume: Volume) -> None:
    row = type_of(volume)
    row.set_up(site, volume.name, location(site, volume), getattr(volume, row.source))
