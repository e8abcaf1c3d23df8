"""emptyDir: a folder that lasts as long as the pod, on disk or in memory."""

import posixpath

from nodeagent.model.pod import EmptyDir, Quantity
from nodeagent.model.quantity import to_units
from nodeagent.pods.resources import pod_memory_limit
from nodeagent.pods.volumes.site import PRIVATE_FOLDER, PodContext


def set_up(site: PodContext, name: str, path: str, source: EmptyDir) -> None:
    if source.medium not in ("", "Memory"):
        raise ValueError(f"emptyDir.medium {source.medium!r} is not supported; leave it out, or use Memory")
    files, ready = site.host.files, site.paths.empty_dir_ready(name)
    # A container's own mount may cover the volume, and be hung or dead.
    present = site.host.mounts.filesystem_at(path) or (not source.medium and files.info(path))
    if present and files.info(ready):
        return  # owners and modes are the containers' business from here on
    files.remove(ready)  # after a reboot the mark outlives a tmpfs
    if source.medium:
        mount_memory(site, path, source.size_limit)
    else:
        site.make_volume_folder(path)
    site.apply_fs_group(path, read_only=False)
    files.make_directory(posixpath.dirname(ready), PRIVATE_FOLDER)
    files.write(ready, b"")


def mount_memory(site: PodContext, path: str, size_limit: Quantity | None = None) -> None:
    """A tmpfs no larger than the node's allocatable memory, the pod's limit or its own."""
    bounds = (site.node.allocatable.get("memory"), pod_memory_limit(site.pod.spec), to_units(size_limit or 0))
    size = min((bound for bound in bounds if bound), default=site.host.machine.facts.memory)
    site.make_volume_folder(path)
    site.host.mounts.mount_tmpfs(path, size, 0o1777)
