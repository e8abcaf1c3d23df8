"""A subPath of a volume that we keep current.

An update removes the files of the version before, and the kernel cannot mount what has been removed. So
the container is given a copy, in a tmpfs that lasts for as long as it is bound anywhere.
"""

import posixpath

from nodeagent.host.paths import is_within
from nodeagent.pods.volumes import atomic
from nodeagent.pods.volumes.site import PRIVATE_FOLDER, PodContext

_LARGEST_PAGE = 64 << 10


def is_whole_volume(sub_path: str) -> bool:
    return posixpath.normpath(sub_path) == "."


def bind_copy(site: PodContext, volume: str, sub_path: str, target: str) -> None:
    """No update may run meanwhile. A path that the volume lacks becomes an empty folder."""
    files, mounts = site.host.files, site.host.mounts
    wanted, copy = posixpath.normpath(sub_path), f"{target}.copy"
    prefix = f"{atomic.DATA}/" if is_within(wanted, atomic.DATA) else ""
    published = ((prefix + path, content) for path, content in atomic.published(files, volume).items())
    payload = {path: content for path, content in published if is_within(path, wanted)}
    size = sum((len(content.data) + _LARGEST_PAGE for content in payload.values()), _LARGEST_PAGE)
    mounts.unmount(copy)
    files.make_directory(posixpath.dirname(copy), PRIVATE_FOLDER)
    files.make_directory(copy, PRIVATE_FOLDER)
    mounts.mount_tmpfs(copy, size, 0o777)
    try:
        atomic.write_files(files, copy, payload)
        site.apply_fs_group(copy, read_only=True)
        mounts.bind_sub_path(copy, wanted, target, two_way=True)  # no mount of the host's can get here
    finally:
        mounts.unmount(copy)
        files.remove(copy)
