"""File descriptors that pin what a path named at one moment."""

import contextlib
import ctypes
import errno
import os
import stat
from collections.abc import Iterator

from nodeagent.host.mount_table import mount_id

PIN = os.O_PATH | os.O_NOFOLLOW

_MAX_STEPS = 255  # each may hold a descriptor

_OPENAT2 = ctypes.c_long(437)  # on every architecture but Alpha and MIPS
_RESOLVE_NO_XDEV = 1
_HOW = (ctypes.c_uint64 * 3)(PIN | os.O_CLOEXEC, 0, _RESOLVE_NO_XDEV)
_HOW_SIZE = ctypes.c_size_t(ctypes.sizeof(_HOW))

_syscall = ctypes.CDLL(None, use_errno=True).syscall


class opened:  # a class, since nearly all file work comes by here and a generator costs several calls more
    def __init__(self, path: str, flags: int, directory: int | None = None) -> None:
        self._descriptor = os.open(path, flags, 0o600, dir_fd=directory)

    def __enter__(self) -> int:
        return self._descriptor

    def __exit__(self, *_: object) -> None:
        os.close(self._descriptor)


def path_of(descriptor: int) -> str:
    """A path that leads to the open file, whatever has been renamed since."""
    return f"/proc/self/fd/{descriptor}"


@contextlib.contextmanager
def pinned_inside(root: str, path: str) -> Iterator[int]:
    """Pins `path` as if `root` were "/". The kernel follows no link and no "..", so no rename leads out."""
    with contextlib.ExitStack() as descriptors:
        trail = [descriptors.enter_context(opened(root, os.O_PATH | os.O_DIRECTORY))]
        pending, steps = path.split("/")[::-1], 0
        while pending:
            name = pending.pop()
            if name == "..":
                del trail[max(1, len(trail) - 1) :]
            elif name not in ("", "."):
                if (steps := steps + 1) > _MAX_STEPS:
                    raise OSError(errno.ELOOP, os.strerror(errno.ELOOP), path)
                pinned = descriptors.enter_context(opened(name, PIN, trail[-1]))
                if not stat.S_ISLNK(os.fstat(pinned).st_mode):
                    trail.append(pinned)
                    continue
                target = os.readlink("", dir_fd=pinned)
                pending += target.split("/")[::-1]
                if target.startswith("/"):
                    del trail[1:]
        yield trail[-1]


def pin_unless_mount(name: str, directory: int) -> int | None:
    """A descriptor that pins an entry of an open directory, and follows no link. None for a mount point.

    It does not step onto the mount, where even `stat` can hang or fail.
    """
    if (pinned := int(_syscall(_OPENAT2, directory, os.fsencode(name), _HOW, _HOW_SIZE))) >= 0:
        return pinned
    code = ctypes.get_errno()
    if code == errno.EXDEV:
        return None
    if code not in (errno.ENOSYS, errno.EPERM):
        raise OSError(code, os.strerror(code), name)
    # Before Linux 5.6, or under a filter. Pinning asks nothing of a filesystem, and nor does its mount ID.
    with opened(name, PIN, directory) as pinned:
        return os.dup(pinned) if mount_id(pinned) == mount_id(directory) else None


def is_mount_point(path: str) -> bool:
    """False if nothing is there."""
    parent, name = os.path.split(os.path.normpath(path))
    try:
        with opened(parent or ".", os.O_PATH) as outer:
            pinned = pin_unless_mount(name, outer)
    except (FileNotFoundError, NotADirectoryError):
        return False
    if pinned is not None:
        os.close(pinned)
    return pinned is None
