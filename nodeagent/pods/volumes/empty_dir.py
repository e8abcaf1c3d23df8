"""emptyDir: a folder that lasts as long as the pod, on disk or in memory."""

import posixpath

from nodeagent.model.pod import EmptyDir, Quantity, Volume
from nodeagent.model.quantity import to_units
from nodeagent.pods.context import PodContext
from nodeagent.pods.resources import pod_memory_limit
from nodeagent.pods.volumes.plugin import PodFolderPlugin, queue_of, require_answer


class EmptyDirPlugin(PodFolderPlugin):
    field, folder = "empty_dir", "empty-dir"

    async def set_up(self, context: PodContext, volume: Volume) -> None:
        path = self.path(context, volume)
        await context.host.offload_at(queue_of(path), _set_up, context, volume, path)

    async def path_for_container(self, context: PodContext, volume: Volume, is_late: bool) -> str:
        host, path = context.host, self.path(context, volume)

        def ensure() -> str:
            _set_up(context, volume, path)
            return host.mounts.filesystem_at(path)

        if await host.offload_at(queue_of(path), ensure) not in ("", "tmpfs"):
            await require_answer(host, path)
        return path


def _set_up(context: PodContext, volume: Volume, path: str) -> None:
    name, source = volume.name, volume.empty_dir or EmptyDir()
    if source.medium not in ("", "Memory"):
        raise ValueError(f"emptyDir.medium {source.medium!r} is not supported; leave it out, or use Memory")
    files, ready = context.host.files, context.paths.empty_dir_ready(name)
    # A container's own mount may cover the volume, and be hung or dead.
    present = context.host.mounts.filesystem_at(path) or (not source.medium and files.info(path))
    if present and files.info(ready):
        return  # owners and modes are the containers' business from here on
    files.remove(ready)  # after a reboot the mark outlives a tmpfs
    if source.medium:
        mount_memory(context, path, source.size_limit)
    else:
        context.make_volume_folder(path)
    context.apply_fs_group(path, read_only=False)
    context.make_private_folder(posixpath.dirname(ready))
    files.write(ready, b"")


def mount_memory(context: PodContext, path: str, size_limit: Quantity | None = None) -> None:
    """A tmpfs no larger than the node's allocatable memory, the pod's limit or its own."""
    bounds = (
        context.node.allocatable.get("memory"),
        pod_memory_limit(context.pod.spec),
        to_units(size_limit or 0),
    )
    size = min((bound for bound in bounds if bound), default=context.host.machine.facts.memory)
    context.make_volume_folder(path)
    context.host.mounts.mount_tmpfs(path, size, 0o1777)
