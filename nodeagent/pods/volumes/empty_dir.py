"""emptyDir: a folder that lasts as long as the pod, on disk, in memory or in huge pages."""

import posixpath

from nodeagent.model.huge_pages import MEDIUM, is_huge_pages, is_huge_pages_medium, page_size_of
from nodeagent.model.pod import EmptyDir, PodSpec, Quantity, Resources, Volume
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

        if await host.offload_at(queue_of(path), ensure) not in ("", "tmpfs", "hugetlbfs"):
            await require_answer(host, path)
        return path


def _set_up(context: PodContext, volume: Volume, path: str) -> None:
    name, source = volume.name, volume.empty_dir or EmptyDir()
    if source.medium not in ("", "Memory") and not is_huge_pages_medium(source.medium):
        remedy = "leave it out, or use Memory or HugePages"
        raise ValueError(f"emptyDir.medium {source.medium!r} is not supported; {remedy}")
    files, ready = context.host.files, context.paths.empty_dir_ready(name)
    # A container's own mount may cover the volume, and be hung or dead.
    present = context.host.mounts.filesystem_at(path) or (not source.medium and files.info(path))
    if present and files.info(ready):
        return  # owners and modes are the containers' business from here on
    files.remove(ready)  # after a reboot the mark outlives a tmpfs
    if source.medium == "Memory":
        mount_memory(context, path, source.size_limit)
    elif source.medium:
        context.make_volume_folder(path)
        context.host.mounts.mount_hugetlbfs(path, _page_size(source.medium, context.pod.spec))
    else:
        context.make_volume_folder(path)
    context.apply_fs_group(path, read_only=False)
    context.make_private_folder(posixpath.dirname(ready))
    files.write(ready, b"")


def _page_size(medium: str, spec: PodSpec) -> int:
    """The errors open with the kubelet's words."""
    asked = (spec.resources or Resources(), *(container.resources for container in spec.all_containers()))
    names = {name for each in asked for name in each.limits | each.requests if is_huge_pages(name)}
    sizes = set(filter(None, map(page_size_of, names)))
    if medium != MEDIUM:
        sizes &= {page_size_of(medium)}
    if len(sizes) > 1:
        opening = f"medium: {medium} can't be used if container requests multiple huge page sizes"
        raise ValueError(f"{opening}; name one, as in {MEDIUM}-2Mi")
    if not sizes:
        opening = (
            f"medium {medium}: hugePages storage requested, but there is no resource request for huge pages"
        )
        raise ValueError(
            f"{opening}; give a container a limit of hugepages-{medium.partition('-')[2] or 'SIZE'}"
        )
    return sizes.pop()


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
