"""The node's real files."""

import asyncio
import contextlib
import errno
import os
import stat
import time
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import BinaryIO, NoReturn

from nodeagent.host import trees
from nodeagent.host.descriptors import PIN, opened, path_of, pinned_inside
from nodeagent.host.mount_table import mount_id
from nodeagent.host.path_guard import PathGuard, progress
from nodeagent.host.seam import Disk, FileInfo, FileKind, Move, PathHung, TreeUsage
from nodeagent.host.threads import Threads
from nodeagent.host.trees import covered_usage
from nodeagent.host.watch import GrowthPoller, watch
from nodeagent.host.writes import WriteWatcher

DISK_POLL_SECONDS = 2.0
_BLOCK = 64 << 10

_KINDS: dict[int, FileKind] = {
    stat.S_IFREG: "file",
    stat.S_IFDIR: "directory",
    stat.S_IFLNK: "link",
    stat.S_IFSOCK: "socket",
    stat.S_IFCHR: "char",
    stat.S_IFBLK: "block",
    stat.S_IFIFO: "fifo",
}


UNWRITABLE = (errno.ENOSPC, errno.EDQUOT, errno.EROFS)  # these tell of the disk, not of the path


class LinuxFiles:
    """Each change begins with `progress`, so that work which was given up changes nothing when it wakes."""

    def __init__(self, threads: Threads) -> None:
        self.guard = PathGuard(threads)
        self._writes = WriteWatcher(self.guard)
        self._growth = GrowthPoller()  # outlives a wait, so a fast writer is still known after its rotation

    def info(self, path: str, follow: bool = True) -> FileInfo | None:
        try:
            status = os.stat(path, follow_symlinks=follow)
        except (FileNotFoundError, NotADirectoryError):
            return None
        kind, mode = _KINDS[stat.S_IFMT(status.st_mode)], stat.S_IMODE(status.st_mode)
        return FileInfo(
            kind, status.st_size, status.st_mtime_ns, status.st_ino, mode, status.st_gid, status.st_uid
        )

    def names(self, directory: str) -> list[str]:
        return sorted(os.listdir(directory))

    def read(self, path: str, limit: int = -1) -> bytes:
        with self.open(path) as file:
            return file.read(limit)

    def open(self, path: str) -> BinaryIO:
        with opened(path, os.O_PATH) as pinned:
            return open(_reopen_regular(pinned, os.O_RDONLY, path), "rb")

    def open_inside(self, root: str, path: str) -> BinaryIO:
        with pinned_inside(root, path) as pinned:
            return open(_reopen_regular(pinned, os.O_RDONLY, path), "rb")

    def write(self, path: str, data: bytes, mode: int = 0o644, durable: bool = False) -> None:
        with _replacing(path, mode, durable) as file:
            file.write(data)

    def overwrite(self, path: str, data: bytes, mode: int = 0o644) -> None:
        progress()
        with contextlib.suppress(FileExistsError):
            os.close(os.open(path, os.O_CREAT | os.O_EXCL | os.O_WRONLY, 0o600))
        with opened(path, PIN) as pinned, open(_reopen_regular(pinned, os.O_WRONLY, path), "wb") as file:
            # Cut afterwards: a container that reads meanwhile never finds it empty.
            file.write(data)
            file.truncate()
            os.fchmod(file.fileno(), mode)

    def make_directory(self, path: str, mode: int = 0o755) -> None:
        if os.path.isdir(path):
            return
        parent = os.path.dirname(path.rstrip("/"))
        if parent and not os.path.lexists(parent):
            self.make_directory(parent)
        progress()
        try:
            os.mkdir(path, mode)
        except FileExistsError:
            if not os.path.isdir(path):
                raise
        else:
            with opened(path, PIN | os.O_DIRECTORY) as made:
                os.chmod(path_of(made), mode)

    def link(self, target: str, path: str) -> None:
        with _temporary_beside(path) as temporary:
            os.symlink(target, temporary)
            os.rename(temporary, path)

    def link_target(self, path: str) -> str:
        return os.readlink(path)

    def without_links(self, path: str) -> str:
        return os.path.realpath(path)

    def rename(self, old: str, new: str) -> None:
        progress()
        os.rename(old, new)

    def compress(self, source: str, target: str) -> None:
        import gzip

        with (
            self.open(source) as plain,
            _replacing(target, stat.S_IMODE(os.fstat(plain.fileno()).st_mode), durable=False) as file,
            gzip.GzipFile("", "wb", compresslevel=1, fileobj=file) as packed,
        ):
            while block := plain.read(_BLOCK):
                progress()
                packed.write(block)

    def give_to_group(self, path: str, gid: int, read_only: bool) -> None:
        trees.give_to_group(path, gid, read_only)

    def give_to_user(self, path: str, uid: int) -> None:
        os.chown(path, uid, -1, follow_symlinks=False)

    def remove(self, path: str) -> None:
        progress()
        trees.remove_tree(path)

    def remove_entry(self, path: str) -> None:
        progress()
        with contextlib.suppress(FileNotFoundError):
            try:
                os.rmdir(path)
            except NotADirectoryError:
                os.unlink(path)

    def tree_usage(self, path: str) -> TreeUsage:
        return trees.tree_usage(path)

    def covered_usage(self, path: str) -> TreeUsage:
        return covered_usage(path)

    def disk(self, path: str) -> Disk:
        with opened(path, os.O_PATH) as pinned:
            device, figures = os.fstat(pinned).st_dev, os.statvfs(pinned)
            mountpoint = _mountpoint(os.readlink(path_of(pinned)), mount_id(pinned))
        return Disk(
            device,
            mountpoint,
            capacity=figures.f_blocks * figures.f_frsize,
            available=figures.f_bavail * figures.f_frsize,
            used=(figures.f_blocks - figures.f_bfree) * figures.f_frsize,
            inodes=figures.f_files,
            inodes_free=figures.f_ffree,
            read_only=bool(figures.f_flag & os.ST_RDONLY),
        )

    async def watch(
        self,
        path: str,
        changed: Callable[[], None],
        rescan: float,
        moved: Callable[[Move], None] | None = None,
        entry_changed: Callable[[str], None] | None = None,
    ) -> NoReturn:
        await watch(self.guard, path, changed, rescan, moved, entry_changed)

    async def wait_for_disk(self, path: str, wanted: Callable[[Disk], bool]) -> Disk:
        while not wanted(disk := await self.guard.run(path, partial(self.disk, path))):
            await asyncio.sleep(DISK_POLL_SECONDS)
        return disk

    async def wait_for_append(self, path: str, seen: FileInfo | None, seconds: float) -> bool:
        return await self._writes.wait(path, lambda: self.info(path) != seen, seconds)

    async def wait_for_writes(self, seconds: float) -> None:
        await asyncio.sleep(seconds)

    async def wait_for_size(
        self, limits: Callable[[], dict[str, int]], slowest: float, inodes: Mapping[str, int] | None = None
    ) -> list[str]:
        while True:
            current, expected = dict(limits()), dict(inodes or {})
            paths = list(current)
            try:
                # One call for all is far cheaper than one each.
                look = partial(_sizes_and_inodes, paths)
                found = await self.guard.run(_pattern(paths), look) if paths else {}
            except PathHung:
                await asyncio.sleep(slowest)
                return paths
            sizes = {path: size for path, (size, _) in found.items()}
            pause = self._growth.pause(sizes, current, time.monotonic(), slowest)
            due = [path for path, size in sizes.items() if size >= current[path]]
            due += [path for path, inode in expected.items() if found.get(path, (0, None))[1] != inode]
            if due:
                return due
            await asyncio.sleep(pause)


def _pattern(paths: list[str]) -> str:
    return os.path.join(os.path.commonpath([os.path.dirname(min(paths)), os.path.dirname(max(paths))]), "**")


def _sizes_and_inodes(paths: list[str]) -> dict[str, tuple[int, int]]:
    found = {}
    for path in paths:
        progress()
        try:
            status = os.stat(path)
        except OSError:
            continue  # whoever expects it there is told, and finds the cause
        found[path] = status.st_size, status.st_ino
    return found


def _mountpoint(real_path: str, mount: int) -> str:
    """Found by climbing, because the mount table of a full node is long."""
    while real_path != "/":
        with opened(os.path.dirname(real_path), os.O_PATH) as parent:
            if mount_id(parent) != mount:
                break
        real_path = os.path.dirname(real_path)
    return real_path


def _reopen_regular(pinned: int, flags: int, path: str) -> int:
    """The kind is checked first, since merely opening a pipe or device can wait or have effects."""
    mode = os.fstat(pinned).st_mode
    if not stat.S_ISREG(mode):
        raise OSError(errno.EISDIR if stat.S_ISDIR(mode) else errno.EINVAL, "Not a regular file", path)
    with _blaming(path):
        return os.open(path_of(pinned), flags)


@contextlib.contextmanager
def _blaming(path: str) -> Iterator[None]:
    """Errors name the path that the caller knows."""
    try:
        yield
    except OSError as error:
        raise OSError(error.errno, error.strerror, path) from None


@contextlib.contextmanager
def _temporary_beside(path: str) -> Iterator[str]:
    progress()
    temporary = os.path.join(os.path.dirname(path), f".nodeagent-{os.urandom(6).hex()}.tmp")
    try:
        with _blaming(path):
            yield temporary
    except BaseException:
        with contextlib.suppress(OSError):
            os.unlink(temporary)
        raise


@contextlib.contextmanager
def _replacing(path: str, mode: int, durable: bool) -> Iterator[BinaryIO]:
    with _temporary_beside(path) as temporary:
        with open(os.open(temporary, os.O_CREAT | os.O_EXCL | os.O_WRONLY, 0o600), "wb") as file:
            yield file
            os.fchmod(file.fileno(), mode)
            if durable:
                file.flush()
                os.fsync(file.fileno())
        os.rename(temporary, path)
    if durable:
        with opened(os.path.dirname(path) or ".", os.O_RDONLY | os.O_DIRECTORY) as directory:
            os.fsync(directory)
