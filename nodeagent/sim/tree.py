"""The in-memory directory tree under the simulated files and mounts: lookup and disk accounting."""

import errno
import itertools
import math
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from nodeagent.host.clock import Clock
from nodeagent.host.seam import Disk, FileKind, Move
from nodeagent.sim.path_map import PathMap

_MAX_LINKS = 40


def failure(code: int, path: str) -> OSError:
    return OSError(code, os.strerror(code), path)


@dataclass(eq=False)
class SimDisk:
    """Only the bytes of regular files take space; every entry takes an inode."""

    device: int
    mountpoint: str
    capacity: int
    inodes: int
    used: int = 0
    inodes_used: int = 0
    read_only: bool = False
    filesystem: str = "ext4"

    def measure(self) -> Disk:
        available, free = max(0, self.capacity - self.used), max(0, self.inodes - self.inodes_used)
        return Disk(
            self.device,
            self.mountpoint,
            self.capacity,
            available,
            self.used,
            self.inodes,
            free,
            self.read_only,
        )

    def require(self, path: str, size: int = 0, inodes: int = 0) -> None:
        if self.read_only:
            raise failure(errno.EROFS, path)
        if size > max(0, self.capacity - self.used) or inodes > max(0, self.inodes - self.inodes_used):
            raise failure(errno.ENOSPC, path)


@dataclass(eq=False, slots=True)
class Inode:
    kind: FileKind
    disk: SimDisk
    inode: int
    mode: int
    modified_ns: int
    gid: int = 0
    uid: int = 0
    size: int = 0  # whatever exceeds `data` reads as zeros
    data: bytearray = field(default_factory=bytearray)
    dirty_since: float = -math.inf  # when data was written and not flushed, on the monotonic clock
    target: str = ""
    children: dict[str, "Inode"] = field(default_factory=dict)
    covered_by: "Inode | None" = None  # what is mounted here

    def visible(self) -> "Inode":
        return self.covered_by.visible() if self.covered_by else self

    def walk(self) -> Iterator["Inode"]:
        """This entry and all below it, short of any mount."""
        pending = [self]
        while pending:
            entry = pending.pop()
            yield entry
            pending.extend(child for child in entry.children.values() if not child.covered_by)


@dataclass(slots=True)
class ResolvedPath:
    """Where a path leads, whether or not anything is there."""

    path: str  # without links
    parent: Inode
    name: str

    @property
    def entry(self) -> Inode | None:
        found = self.parent.children.get(self.name)
        return found.visible() if found else None

    def existing(self) -> Inode:
        if (entry := self.entry) is None:
            raise failure(errno.ENOENT, self.path)
        return entry


class FileTree:
    def __init__(self, clock: Clock, capacity: int, inodes: int) -> None:
        self._clock = clock
        self._numbers = itertools.count(1)
        self.listeners: list[Callable[[str], None]] = []
        self.move_listeners: list[Callable[[str, Move], None]] = []  # given the directory too
        self.mounted: PathMap[Inode] = PathMap()  # the covered entries, by path
        # Holds "/" under the empty name, so that the root has a Place like any other entry.
        self._top = self.new_disk("/", capacity, inodes)
        self._top.children[""] = self.new_entry("directory", self._top.disk, 0o755)

    def new_disk(self, mountpoint: str, capacity: int, inodes: int, mode: int = 0o755) -> Inode:
        return self.new_entry("directory", SimDisk(next(self._numbers), mountpoint, capacity, inodes), mode)

    def new_entry(self, kind: FileKind, disk: SimDisk, mode: int) -> Inode:
        return Inode(kind, disk, next(self._numbers), mode, int(self._clock.wall() * 1e9))

    def locate(self, path: str, follow: bool = True) -> ResolvedPath:
        """Raises if a directory on the way is missing."""
        root, *folders, name = path.split("/") if "/" in path else (path, "")
        if root or name in ("", ".", ".."):
            return self._resolve(path, follow)
        # The short way, for a path of plain names.
        directory = self._top.children[""].visible()
        for folder in folders:
            inner = directory.children.get(folder)
            if inner is None or inner.kind != "directory":
                return self._resolve(path, follow)
            directory = inner.visible() if inner.covered_by else inner
        if follow and (entry := directory.children.get(name)) and entry.kind == "link":
            return self._resolve(path, follow)
        return ResolvedPath(path, directory, name)

    def locate_inside(self, root: str, path: str) -> ResolvedPath:
        return self._resolve(path, follow=True, root=self.locate(root))

    def _resolve(self, path: str, follow: bool, root: ResolvedPath | None = None) -> ResolvedPath:
        trail = [root or ResolvedPath("", self._top, "")]
        pending = path.split("/")[::-1]
        links = 0
        while pending:
            name = pending.pop()
            if name in ("", "."):
                continue
            directory = trail[-1].entry
            if directory is None or directory.kind != "directory":
                raise failure(errno.ENOTDIR if directory else errno.ENOENT, path)
            entry = directory.children.get(name)
            if name == "..":
                del trail[max(1, len(trail) - 1) :]
            elif entry and entry.kind == "link" and (follow or pending):
                if (links := links + 1) > _MAX_LINKS:
                    raise failure(errno.ELOOP, path)
                pending.extend(entry.target.split("/")[::-1])
                if entry.target.startswith("/"):
                    del trail[1:]
            else:
                trail.append(ResolvedPath(f"{trail[-1].path}/{name}", directory, name))
        return trail[-1]

    def create(self, place: ResolvedPath, kind: FileKind, mode: int, size: int = 0) -> Inode:
        """Replaces a file or link. As with a real atomic write, old and new must fit side by side."""
        disk = place.parent.disk
        if old := place.entry:
            if old.kind == "directory":
                raise failure(errno.EISDIR, place.path)
            disk.require(place.path, size, 1)
            self.delete(place, is_replaced=True)
        disk.require(place.path, size, 1)
        entry = place.parent.children[place.name] = self.new_entry(kind, disk, mode)
        disk.inodes_used += 1
        if not old:
            self.announce_move(place, arrived=True)
        self.resize(place, size)
        return entry

    def resize(self, place: ResolvedPath, size: int) -> None:
        entry = place.existing()
        entry.disk.require(place.path, size - entry.size)
        entry.disk.used += size - entry.size
        entry.size, entry.modified_ns = size, int(self._clock.wall() * 1e9)
        self.announce(place.path)

    def dirty(self, entry: Inode) -> None:
        entry.dirty_since = self._clock.monotonic()

    def delete(self, place: ResolvedPath, is_replaced: bool = False) -> None:
        top = place.parent.children[place.name]
        top.disk.require(place.path)
        doomed = list(top.walk())
        if top.covered_by or any(child.covered_by for entry in doomed for child in entry.children.values()):
            raise failure(errno.EBUSY, place.path)
        del place.parent.children[place.name]
        top.disk.used -= sum(entry.size for entry in doomed)
        top.disk.inodes_used -= len(doomed)
        for entry in doomed:
            entry.children.clear()  # a bind mount of it shows that too
        if not is_replaced:
            self.announce_move(place, arrived=False)
        self.announce(place.path)

    def mount(self, place: ResolvedPath, source: Inode) -> None:
        covered = self.mounted[place.path] = place.parent.children[place.name]
        covered.covered_by = source
        self.announce(place.path)

    def announce_rename(self, source: ResolvedPath, target: ResolvedPath) -> None:
        number = next(self._numbers)
        for place in (source, target):
            self.announce_move(place, place is target, number)
            self.announce(place.path)

    def announce_move(self, place: ResolvedPath, arrived: bool, rename: int = 0) -> None:
        for listener in tuple(self.move_listeners):
            listener(place.path.rpartition("/")[0], Move(place.name, arrived, rename))

    def announce(self, path: str) -> None:
        for listener in tuple(self.listeners):
            listener(path)
