"""The types of volume. A new one is a module and a row here."""

import errno
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from msgspec import Struct

from nodeagent.model.pod import PodSpec, Volume
from nodeagent.pods.references import NotAnswered, ReferenceMissing
from nodeagent.pods.volumes import claim, downward_api, empty_dir, host_path, key_files, projected
from nodeagent.pods.volumes.atomic import is_published, make_mount_points
from nodeagent.pods.volumes.site import PodContext


class VolumeType(Struct, frozen=True):
    source: str  # the attribute of `Volume` that selects this type; `set_up` is given its value
    plugin: str  # names its folder under volumes/. Empty: the files are the node's, not the pod's
    set_up: Callable[[PodContext, str, str, Any], None]  # site, volume name, host path, source
    read_only: bool = False  # we write its files, and keep them current


TYPES = (
    VolumeType("empty_dir", "empty-dir", empty_dir.set_up),
    VolumeType("host_path", "", host_path.set_up),
    VolumeType("downward_api", "downward-api", downward_api.set_up, read_only=True),
    VolumeType("projected", "projected", projected.set_up, read_only=True),
    VolumeType("config_map", "configmap", key_files.set_up_config_map, read_only=True),
    VolumeType("secret", "secret", key_files.set_up_secret, read_only=True),
    VolumeType("persistent_volume_claim", "", claim.set_up),
)


def mounted_volumes(spec: PodSpec) -> list[Volume]:
    """A volume that no container mounts is not set up, so it cannot fail the pod either."""
    names = {mount.name for container in spec.every_container() for mount in container.volume_mounts}
    # A container that mounts another type is held back by itself, and must not fail the whole pod.
    known = (
        volume for volume in spec.volumes if any(getattr(volume, row.source) is not None for row in TYPES)
    )
    return [volume for volume in known if volume.name in names]


def type_of(volume: Volume) -> VolumeType:
    for row in TYPES:
        if getattr(volume, row.source) is not None:
            return row
    raise ValueError("its type is not supported; docs/volumes.md lists those that are")


def location(site: PodContext, volume: Volume) -> str:
    """Where the volume's files are on the node."""
    if volume.host_path:
        return volume.host_path.path
    if volume.persistent_volume_claim:
        return claim.location(site, volume.name, volume.persistent_volume_claim)
    return site.paths.volume(type_of(volume).plugin, volume.name)


def is_read_only(volume: Volume) -> bool:
    claimed = volume.persistent_volume_claim
    return claimed.read_only if claimed else type_of(volume).read_only


def is_filled(site: PodContext, volume: Volume) -> bool:
    return type_of(volume).read_only and is_published(site.host.files, location(site, volume))


def set_up(site: PodContext, volume: Volume) -> None:
    """A volume that is in place will do when its source is gone or out of reach, or the disk is full.

    The refresh that the source's next answer brings says why it is not current.
    """
    try:
        _renew(site, volume)
    except (ReferenceMissing, OSError) as error:
        is_passing = isinstance(error, ReferenceMissing) or error.errno in (errno.ENOSPC, errno.EDQUOT)
        if not (is_passing and is_filled(site, volume)):
            raise


def refresh(site: PodContext, volume: Volume) -> None:
    with suppress(NotAnswered):  # the supplier says why there is no answer
        if is_filled(site, volume):
            _renew(site, volume)


def ensure(site: PodContext, volume: Volume, is_late: bool) -> tuple[str, bool]:
    """For a new container: its path, and whether another's filesystem may be there.

    Someone may have removed or unmounted it, and the runtime would then make a bare folder.
    """
    kind, path = type_of(volume), location(site, volume)
    if is_filled(site, volume):
        make_mount_points(site, volume.name, path)
    elif is_late or not volume.host_path:
        set_up(site, volume)
    if kind.read_only:
        return path, False
    return path, not kind.plugin or site.host.mounts.filesystem_at(path) not in ("", "tmpfs")


def _renew(site: PodContext, volume: Volume) -> None:
    row = type_of(volume)
    row.set_up(site, volume.name, location(site, volume), getattr(volume, row.source))
