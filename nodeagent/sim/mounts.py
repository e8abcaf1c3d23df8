"""Mounts in the simulated tree."""

import errno
import posixpath

from nodeagent.host.paths import is_within, outermost
from nodeagent.sim.files import SimFiles
from nodeagent.sim.tree import FileTree, Inode, ResolvedPath, failure

_TMPFS_INODES = 1 << 20
_HUGETLBFS_PAGES = 1 << 20  # a real one has no size, and the pod's cgroup is its limit
_BYTES_PER_INODE = 4096
_OFF_THE_NODE = ""  # in place of the mount point of a disk that is a volume


class SimMounts:
    def __init__(self, tree: FileTree, files: SimFiles) -> None:
        self._tree = tree
        self._files = files

    def new_volume(self, size: int, is_block: bool) -> Inode:
        """For a storage driver: a filesystem or a device that is not mounted anywhere yet."""
        top = self._tree.new_disk(_OFF_THE_NODE, size, size // _BYTES_PER_INODE)
        if is_block:
            top.kind, top.size = "block", size
        return top

    def mount_volume(self, volume: Inode, path: str) -> None:
        """On an entry that exists. Does nothing if that is a mount point already."""
        place = self._tree.locate(path)
        place.existing()
        if place.path not in self._tree.mounted:
            self._tree.mount(place, volume)

    def is_on_volume(self, path: str) -> bool:
        return bool(self._files.info(path)) and self._files.disk(path).mountpoint == _OFF_THE_NODE

    def points_of(self, volume: Inode) -> list[str]:
        """Where it, or a part of it, is mounted."""
        mounted = self._tree.mounted
        return [point for point in mounted if mounted[point].visible().disk is volume.disk]

    def under(self, path: str) -> list[str]:
        real = self._without_links(path)
        points = outermost(self._tree.mounted.within(real))
        return [path + point.removeprefix(real) for point in points]

    def make_shared(self, path: str) -> None:
        """There is one view of each simulated mount, so only the path can be wrong."""
        self._tree.locate(path).existing()

    def filesystem_at(self, path: str) -> str:
        covered = self._tree.mounted.get(self._without_links(path))
        return covered.visible().disk.filesystem if covered else ""

    def takes_labels(self, path: str) -> bool:
        return self.filesystem_at(path) in ("ext4", "xfs", "tmpfs")

    def mount_tmpfs(self, path: str, size: int, mode: int) -> None:
        self._mount_empty("tmpfs", path, size, mode)

    def mount_hugetlbfs(self, path: str, page_size: int) -> None:
        self._mount_empty("hugetlbfs", path, _HUGETLBFS_PAGES * page_size, 0o755)

    def _mount_empty(self, filesystem: str, path: str, size: int, mode: int) -> None:
        place = self._tree.locate(path)
        place.existing()
        if place.path not in self._tree.mounted:
            top = self._tree.new_disk(place.path, size, _TMPFS_INODES, mode)
            top.disk.filesystem = filesystem
            self._tree.mount(place, top)

    def bind_sub_path(self, volume: str, sub_path: str, target: str, two_way: bool = False) -> None:
        source = self._reach(volume, sub_path).existing()
        self.unmount(target)
        self._files.remove(target)
        self._files.make_directory(posixpath.dirname(target), 0o750)
        place = self._tree.locate(target)
        self._tree.create(place, "directory" if source.kind == "directory" else "file", 0o750)
        self._tree.mount(place, source)

    def hold_device(self, device: str, target: str) -> None:
        if (source := self._tree.locate(device).existing()).kind != "block":
            raise failure(errno.ENOTBLK, device)
        if self._tree.locate(target).entry is not source:
            self.unmount(target)
            self._files.write(target, b"", 0o750)
            self._tree.mount(self._tree.locate(target), source)

    def release_device(self, target: str) -> None:
        self.unmount(target)

    def device_size(self, device: str) -> int:
        return self._tree.locate(device).existing().size

    def is_device_busy(self, device: str) -> bool:
        """A device holds the filesystem that is on the same simulated disk."""
        found = self._tree.locate(device).entry
        return bool(found and self._filesystem_points(found))

    def sharing_filesystem(self, path: str) -> list[str]:
        covered = self._tree.mounted.get(self._without_links(path))
        return self._filesystem_points(covered.visible()) if covered else []

    def _filesystem_points(self, volume: Inode) -> list[str]:
        return [each for each in self.points_of(volume) if self._tree.mounted[each].visible().kind != "block"]

    def unmount(self, path: str, doomed: str = "") -> None:
        if (path := self._without_links(path)) not in self._tree.mounted:
            return
        for point in self._tree.mounted.within(path):
            self._tree.mounted.pop(point).covered_by = None
            self._tree.announce(point)

    def _without_links(self, path: str) -> str:
        parent, name = posixpath.split(path)
        return f"{self._files.without_links(parent)}/{name}"

    def _reach(self, volume: str, sub_path: str) -> ResolvedPath:
        root = place = self._tree.locate(volume)
        for name in sub_path.split("/"):
            place = self._tree.locate(f"{place.path}/{name}")
            if not is_within(place.path, root.path):
                raise failure(errno.EACCES, f"{volume}/{sub_path}")
            if place.entry is None:
                self._tree.create(place, "directory", root.existing().mode)
        return place
