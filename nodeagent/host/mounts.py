"""Real mounts, by system call."""

import contextlib
import ctypes
import errno
import os
import stat
from collections.abc import Iterator

from nodeagent.host.descriptors import PIN, opened, path_of
from nodeagent.host.mount_table import filesystem_at, read_mount_table
from nodeagent.host.paths import is_within, outermost
from nodeagent.host.same_mount import is_mount_point
from nodeagent.host.seam import Files

_MS_BIND = 1 << 12
_MS_REC = 1 << 14
_MS_SLAVE = 1 << 19
_MNT_DETACH = 2
_UMOUNT_NOFOLLOW = 8

_libc = ctypes.CDLL(None, use_errno=True)


class LinuxMounts:
    def __init__(self, files: Files) -> None:
        self._files = files

    def under(self, path: str) -> list[str]:
        # The table has no links in it, and --root-dir may. A link at `path` itself is not followed.
        parent, name = os.path.split(path := os.path.normpath(path))
        real = os.path.join(os.path.realpath(parent), name)
        points = {entry.point for entry in read_mount_table() if is_within(entry.point, real)}
        return [path + point.removeprefix(real) for point in outermost(points)]

    def filesystem_at(self, path: str) -> str:
        return filesystem_at(_without_links(path)) if is_mount_point(path) else ""

    def mount_tmpfs(self, path: str, size: int, mode: int) -> None:
        if is_mount_point(path):
            return
        options = f"size={size},mode={mode:o}"
        try:
            _mount("tmpfs", path, "tmpfs", 0, f"{options},noswap")
        except OSError as error:
            if error.errno != errno.EINVAL:
                raise
            _mount("tmpfs", path, "tmpfs", 0, options)  # before Linux 6.4

    def bind_sub_path(self, volume: str, sub_path: str, target: str) -> None:
        with _pin_inside(volume, sub_path) as source:
            status = os.fstat(source)
            if os.path.lexists(target) and os.path.samestat(os.lstat(target), status):
                return
            self.unmount(target)
            self._files.remove(target)
            self._files.make_directory(os.path.dirname(target), 0o750)
            if stat.S_ISDIR(status.st_mode):
                self._files.make_directory(target, 0o750)
            else:
                self._files.write(target, b"", 0o640)
            _mount(path_of(source), target, "", _MS_BIND)

    def unmount(self, path: str) -> None:
        with contextlib.suppress(FileNotFoundError, NotADirectoryError):
            while is_mount_point(path):
                # What is mounted below a bind can be the host's own, and must not go with our copy.
                _mount("", path, "", _MS_SLAVE | _MS_REC)
                if _libc.umount2(os.fsencode(path), _MNT_DETACH | _UMOUNT_NOFOLLOW):
                    raise _failure("unmount", path)


def _without_links(path: str) -> str:
    """The table has no links in it, and --root-dir may. A link at `path` itself is not followed."""
    parent, name = os.path.split(os.path.normpath(path))
    return os.path.join(os.path.realpath(parent), name)


def _mount(source: str, target: str, filesystem: str, flags: int, options: str = "") -> None:
    paths = os.fsencode(source), os.fsencode(target)
    if _libc.mount(*paths, filesystem.encode(), ctypes.c_ulong(flags), options.encode()):
        raise _failure("mount", target)


def _failure(action: str, path: str) -> OSError:
    code = ctypes.get_errno()
    return OSError(code, f"cannot {action}: {os.strerror(code)}", path)


@contextlib.contextmanager
def _pin_inside(volume: str, sub_path: str) -> Iterator[int]:
    """Resolve links first, then walk the result following none: one swapped in meanwhile is an error."""
    root = os.path.realpath(volume, strict=True)
    wanted = os.path.join(volume, sub_path)
    real = os.path.realpath(wanted)
    if not is_within(real, root):
        raise OSError(errno.EACCES, "the subPath leads out of its volume", wanted)
    with contextlib.ExitStack() as descriptors:
        current = descriptors.enter_context(opened(root, PIN))
        mode = stat.S_IMODE(os.fstat(current).st_mode)
        for name in filter(None, real.removeprefix(root).split("/")):
            made = _make_if_missing(name, current)
            current = descriptors.enter_context(opened(name, PIN | (os.O_DIRECTORY if made else 0), current))
            if stat.S_ISLNK(os.fstat(current).st_mode):
                raise OSError(errno.ELOOP, "the subPath holds a link that loops or keeps changing", wanted)
            if made:
                os.chmod(path_of(current), mode)
        yield current


def _make_if_missing(name: str, directory: int) -> bool:
    try:
        os.mkdir(name, 0o700, dir_fd=directory)
    except FileExistsError:
        return False
    return True
