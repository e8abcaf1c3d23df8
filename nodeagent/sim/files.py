"""Files in memory, on disks that fill up. Waits are woken by changes, so an idle month costs nothing."""

import asyncio
import contextlib
import errno
import gzip
import io
import posixpath
from collections.abc import Callable, Iterator, Mapping
from typing import Any, BinaryIO, NoReturn

from nodeagent.host.paths import is_within
from nodeagent.host.seam import Disk, FileInfo, FileKind, Move, TreeUsage
from nodeagent.host.trees import group_mode
from nodeagent.sim.path_map import PathMap
from nodeagent.sim.tree import FileTree, Inode, ResolvedPath, failure
from nodeagent.waiting import Wakeup


class _Reader(io.RawIOBase):
    def __init__(self, entry: Inode) -> None:
        self._entry = entry
        self._position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._entry.size)[whence]
        return self._position

    def readinto(self, buffer: Any) -> int:
        count = max(0, min(len(buffer), self._entry.size - self._position))
        buffer[:count] = self._entry.data[self._position : self._position + count].ljust(count, b"\0")
        self._position += count
        return count


_LONGEST_QUIET = 3600.0  # a container that writes steadily touches the disk only now and then


class _WatchedSizes:
    """The files of one `wait_for_size`, so that a look costs only what has changed since the last."""

    def __init__(self, without_links: Callable[[str], str]) -> None:
        self._without_links = without_links
        self.limits: dict[str, int] = {}
        self._resolved: dict[str, str] = {}  # each file's path without links
        self._files: PathMap[set[str]] = PathMap()  # by either of those paths
        self._touched: set[str] = set()

    def touch(self, path: str) -> set[str]:
        """Returns the files at or below that path."""
        files = {file for each in self._files.within(path) for file in self._files[each]}
        self._touched |= files
        return files

    def take_touched(self, limits: dict[str, int]) -> list[str]:
        """With those whose limit is new."""
        touched, self._touched = self._touched, set()
        if limits != self.limits:
            touched.update(path for path, _ in limits.items() ^ self.limits.items())
            self.limits = dict(limits)
        for path in sorted(touched):
            for way in {path, self._resolved.pop(path)} if path in self._resolved else ():
                self._files[way].remove(path)
                if not self._files[way]:
                    del self._files[way]
            if path in limits:
                self._resolved[path] = self._without_links(path)
                for way in (path, self._resolved[path]):
                    self._files.setdefault(way, set()).add(path)
        return sorted(path for path in touched if path in limits)


class SimFiles:
    def __init__(self, tree: FileTree) -> None:
        self._tree = tree
        self.disk_pause = 0.0  # seconds from a change to the look at its disk, which then sees many at once

    # What other programs do to the node's files. These make missing directories.

    def put(self, path: str, data: bytes | str) -> None:
        self.make_directory(posixpath.dirname(path))
        self.write(path, data.encode() if isinstance(data, str) else data)

    def allocate(self, path: str, size: int) -> None:
        """Make or resize a file that takes disk space but no memory."""
        place = self._open_for_writing(path)
        self._tree.resize(place, size)
        del place.existing().data[size:]

    def append(self, path: str, data: bytes) -> None:
        place = self._open_for_writing(path)
        entry = place.existing()
        end = entry.size
        self._tree.resize(place, end + len(data))
        entry.data += bytes(end - len(entry.data)) + data

    def make_socket(self, path: str) -> int:
        """Returns its inode. It replaces a socket and nothing else, in a directory that exists."""
        place = self._tree.locate(path, follow=False)
        if place.entry and place.entry.kind != "socket":
            raise failure(errno.EADDRINUSE, path)
        return self._tree.create(place, "socket", 0o755).inode

    def make_entry(self, path: str, kind: FileKind) -> None:
        """An empty one, in a directory that exists."""
        self._tree.create(self._tree.locate(path), kind, 0o755)

    def set_read_only(self, path: str, read_only: bool = True) -> None:
        """Applies to the whole disk that holds `path`."""
        self._entry(path).disk.read_only = read_only

    # The seam.

    def info(self, path: str, follow: bool = True) -> FileInfo | None:
        try:
            entry = self._entry(path, follow)
        except (FileNotFoundError, NotADirectoryError):
            return None
        return FileInfo(
            entry.kind, entry.size, entry.modified_ns, entry.inode, entry.mode, entry.gid, entry.uid
        )

    def names(self, directory: str) -> list[str]:
        entry = self._entry(directory)
        if entry.kind != "directory":
            raise failure(errno.ENOTDIR, directory)
        return sorted(entry.children)

    def read(self, path: str, limit: int = -1) -> bytes:
        with self.open(path) as file:
            return file.read(limit)

    def open(self, path: str) -> BinaryIO:
        return io.BufferedReader(_Reader(_regular(self._tree.locate(path))))

    def open_inside(self, root: str, path: str) -> BinaryIO:
        return io.BufferedReader(_Reader(_regular(self._tree.locate_inside(root, path))))

    def write(self, path: str, data: bytes, mode: int = 0o644, durable: bool = False) -> None:
        entry = self._tree.create(self._tree.locate(path, follow=False), "file", mode, len(data))
        entry.data[:] = data
        if not durable:
            self._tree.dirty(entry)

    def overwrite(self, path: str, data: bytes, mode: int = 0o644) -> None:
        place = self._tree.locate(path, follow=False)
        entry = _regular(place) if place.entry else self._tree.create(place, "file", mode)
        self._tree.resize(place, len(data))
        entry.data[:], entry.mode = data, mode
        self._tree.dirty(entry)

    def make_directory(self, path: str, mode: int = 0o755) -> None:
        try:
            place = self._tree.locate(path)
        except FileNotFoundError:
            self.make_directory(posixpath.dirname(path.rstrip("/")))
            place = self._tree.locate(path)
        if place.entry is None:
            self._tree.create(place, "directory", mode)
        elif place.entry.kind != "directory":
            raise failure(errno.EEXIST, path)

    def link(self, target: str, path: str) -> None:
        self._tree.create(self._tree.locate(path, follow=False), "link", 0o777).target = target

    def link_target(self, path: str) -> str:
        entry = self._entry(path, follow=False)
        if entry.kind != "link":
            raise failure(errno.EINVAL, path)
        return entry.target

    def rename(self, old: str, new: str) -> None:
        source, target = self._tree.locate(old, follow=False), self._tree.locate(new, follow=False)
        entry = source.existing()
        if source.path == target.path:
            return
        if source.path in self._tree.mounted or entry.disk is not target.parent.disk:
            raise failure(errno.EXDEV, old)
        entry.disk.require(old)
        if replaced := target.entry:
            if (replaced.kind == "directory") != (entry.kind == "directory"):
                raise failure(errno.EISDIR if replaced.kind == "directory" else errno.ENOTDIR, new)
            if replaced.children:
                raise failure(errno.ENOTEMPTY, new)
            self._tree.delete(target, is_replaced=True)
        target.parent.children[target.name] = source.parent.children.pop(source.name)
        self._tree.announce_rename(source, target)

    def compress(self, source: str, target: str) -> None:
        self.write(target, gzip.compress(self.read(source), 1, mtime=0), self._entry(source).mode)

    def give_to_group(self, path: str, gid: int, read_only: bool) -> None:
        for entry in self._entry(path, follow=False).walk():
            entry.disk.require(path)
            if entry.kind != "link":
                entry.gid, entry.mode = gid, group_mode(entry.mode, entry.kind == "directory", read_only)

    def give_to_user(self, path: str, uid: int) -> None:
        self._entry(path, follow=False).uid = uid

    def remove(self, path: str) -> None:
        if not self.info(path, follow=False):
            return
        place = self._tree.locate(path, follow=False)
        try:
            self._tree.delete(place)
        except OSError as error:
            if error.errno == errno.EBUSY and place.path not in self._tree.mounted:
                for name in self.names(path):
                    with contextlib.suppress(OSError):  # the error at hand stands for all of them
                        self.remove(f"{path}/{name}")
            raise

    def remove_entry(self, path: str) -> None:
        if self.info(path, follow=False):
            place = self._tree.locate(path, follow=False)
            if place.existing().children and place.path not in self._tree.mounted:
                raise failure(errno.ENOTEMPTY, path)
            self._tree.delete(place)

    def tree_usage(self, path: str) -> TreeUsage:
        return _usage(self._entry(path, follow=False))

    def covered_usage(self, path: str) -> TreeUsage:
        place = self._tree.locate(path, follow=False)
        return _usage(self._tree.mounted.get(place.path) or place.existing())

    def disk(self, path: str) -> Disk:
        return self._entry(path).disk.measure()

    async def watch(
        self,
        path: str,
        changed: Callable[[], None],
        rescan: float,
        moved: Callable[[Move], None] | None = None,
        entry_changed: Callable[[str], None] | None = None,
    ) -> NoReturn:
        def concerns(other: str) -> bool:
            if is_within(path, other):
                return True
            resolved = self.without_links(path)
            if entry_changed and other.startswith(f"{resolved}/"):
                entry_changed(other[len(resolved) + 1 :].partition("/")[0])
                return False
            return is_within(other, resolved)

        def tell(directory: str, move: Move) -> None:
            home = (
                path
                if (found := self._found(path)) and found.kind == "directory"
                else posixpath.dirname(path)
            )
            if moved and directory == self.without_links(home):
                moved(move)

        self._tree.move_listeners.append(tell)
        try:
            with self._changes(concerns) as wakeup:
                while True:
                    changed()
                    await wakeup.wait()
        finally:
            self._tree.move_listeners.remove(tell)

    async def wait_for_disk(self, path: str, wanted: Callable[[Disk], bool]) -> Disk:
        with self._changes() as wakeup:
            while not wanted(disk := self.disk(path)):
                await wakeup.wait()
                if self.disk_pause:
                    await asyncio.sleep(self.disk_pause)
        return disk

    async def wait_for_append(self, path: str, seen: FileInfo | None, seconds: float) -> bool:
        folder = posixpath.dirname(path)
        with self._changes(lambda other: is_within(other, folder) or is_within(folder, other)) as wakeup:
            # Its containers close no files, so an end is only found by looking.
            return self.info(path) != seen or await wakeup.wait(min(seconds, 1))

    async def wait_for_writes(self, seconds: float) -> None:
        with self._changes() as wakeup:
            await wakeup.wait(_LONGEST_QUIET)
        await asyncio.sleep(seconds)

    async def wait_for_size(
        self, limits: Callable[[], dict[str, int]], slowest: float, inodes: Mapping[str, int] | None = None
    ) -> list[str]:
        watched = _WatchedSizes(self.without_links)

        def has_filled(path: str) -> bool:
            return any(self._reached(each, watched.limits[each]) for each in watched.touch(path))

        def is_due(path: str) -> bool:
            if inodes and path in inodes and ((found := self._found(path)) and found.inode) != inodes[path]:
                return True
            return self._reached(path, watched.limits[path])

        with self._changes() as changed, self._changes(has_filled) as filled:
            recently_changed = True
            while not (full := list(filter(is_due, watched.take_touched(limits())))):
                if not recently_changed:
                    await changed.wait()
                # Other changes earn a later look: the caller may hear of a file after it is written.
                recently_changed = await filled.wait(slowest) or await changed.wait(0)
        return full

    def without_links(self, path: str) -> str:
        try:
            return self._tree.locate(path).path
        except OSError:
            return path

    def _reached(self, path: str, limit: int) -> bool:
        info = self._found(path)
        return info is not None and info.size >= limit

    def _found(self, path: str) -> FileInfo | None:
        try:
            return self.info(path)
        except OSError:
            return None

    def _entry(self, path: str, follow: bool = True) -> Inode:
        return self._tree.locate(path, follow).existing()

    def _open_for_writing(self, path: str) -> ResolvedPath:
        if self.info(path) is None:
            self.put(path, b"")
        place = self._tree.locate(path)
        _regular(place)
        return place

    @contextlib.contextmanager
    def _changes(self, concerns: Callable[[str], bool] = lambda path: True) -> Iterator[Wakeup]:
        wakeup = Wakeup()

        def listener(path: str) -> None:
            if concerns(path):
                wakeup.set()

        self._tree.listeners.append(listener)
        try:
            yield wakeup
        finally:
            self._tree.listeners.remove(listener)


def _usage(top: Inode) -> TreeUsage:
    sizes = [entry.size for entry in top.walk()]
    return TreeUsage(sum(sizes), len(sizes))


def _regular(place: ResolvedPath) -> Inode:
    entry = place.existing()
    if entry.kind != "file":
        raise failure(errno.EISDIR if entry.kind == "directory" else errno.EINVAL, place.path)
    return entry
