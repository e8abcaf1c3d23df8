"""Removing, measuring and handing over whole trees. None of it touches a mount within the tree."""

import contextlib
import ctypes
import errno
import os
import stat

from nodeagent.host.descriptors import PIN, opened, path_of, pin_unless_mount
from nodeagent.host.seam import KEEPS_ITS_OWNER, TreeUsage
from nodeagent.host.walk import Walk

# A tree that changed while it was measured is measured again, and then more often while that is cheap.
_MOST_WALKS = 24
_MOST_STEPS = 10_000
# A file that is moved may be met twice. To spare memory, only large ones are remembered beyond so many.
_MOST_REMEMBERED = 50_000
_LARGE_FILE_BLOCKS = 2048  # 1 MiB


_OPEN_TREE = 428  # on every architecture that Kubernetes runs on, since Linux 5.2
_OPEN_TREE_CLONE = 1
_AT_FDCWD = -100

_libc = ctypes.CDLL(None, use_errno=True)


def remove_tree(path: str) -> None:
    """All that can go does, and only then is the first obstacle raised."""
    parent, name = os.path.split(path.rstrip("/"))  # a trailing slash would follow a link
    if name in ("", ".", ".."):
        raise OSError(errno.EINVAL, "will not remove a path that does not end in a name", path)
    with contextlib.ExitStack() as descriptors:
        try:
            outer = descriptors.enter_context(opened(parent or ".", os.O_PATH))
            if (top := pin_unless_mount(name, outer)) is None:
                raise OSError(errno.EBUSY, "it is a mount point", path)
            descriptors.callback(os.close, top)
            status = os.fstat(top)
            if stat.S_ISDIR(status.st_mode):
                _empty(top, path)
            _remove(outer, name, status)
        except (FileNotFoundError, NotADirectoryError):
            return
        except OSError as error:
            culprit = error.filename if str(error.filename).startswith(path) else path
            raise OSError(error.errno, error.strerror, culprit) from None


def _empty(top: int, path: str) -> None:
    walk = Walk(top, path, is_removing=True)
    for found in walk:
        try:
            _remove(found.directory, found.name, found.status)
        except OSError as error:
            walk.failed(found.name, error)
    if walk.mount:
        raise OSError(errno.EBUSY, "it is a mount point", walk.mount)
    if walk.fault:
        raise walk.fault


def _remove(directory: int, name: str, status: os.stat_result) -> None:
    (os.rmdir if stat.S_ISDIR(status.st_mode) else os.unlink)(name, dir_fd=directory)


def tree_usage(path: str) -> TreeUsage:
    """Blocks in use, as `du -x` counts them: a file with several names counts once."""
    with opened(path, PIN) as top:
        status = os.fstat(top)
        if not stat.S_ISDIR(status.st_mode):
            return TreeUsage(status.st_blocks * 512, 1)
        attempts: list[TreeUsage] = []
        while len(attempts) < _MOST_WALKS and sum(usage.inodes for usage in attempts[1:]) < _MOST_STEPS:
            walk = Walk(top, path)
            attempts.append(_count(walk, status))
            if not walk.disturbed:
                return attempts[-1]
    # A move can hide files from a walk, but adds next to nothing to it.
    return max(attempts, key=lambda usage: (usage.bytes, usage.inodes))


def _count(walk: Walk, top: os.stat_result) -> TreeUsage:
    blocks, inodes = top.st_blocks, 1
    counted: set[tuple[int, int]] = set()
    for found in walk:
        status = found.status
        has_other_names = status.st_nlink > 1 and not stat.S_ISDIR(status.st_mode)
        if (identity := (status.st_dev, status.st_ino)) in counted:
            continue
        if has_other_names or status.st_blocks >= _LARGE_FILE_BLOCKS or len(counted) < _MOST_REMEMBERED:
            counted.add(identity)
        blocks, inodes = blocks + status.st_blocks, inodes + 1
    unread = f"{walk.fault.filename}: {walk.fault.strerror}" if walk.fault else ""
    return TreeUsage(blocks * 512, inodes, unread)


def give_to_group(path: str, gid: int, read_only: bool) -> None:
    """The top comes last, and only if another try would do no more: OnRootMismatch judges the tree by it."""

    def give(pinned: int, mode: int) -> None:
        if not stat.S_ISLNK(mode):
            os.chown(path_of(pinned), -1, gid)
            os.chmod(path_of(pinned), group_mode(stat.S_IMODE(mode), stat.S_ISDIR(mode), read_only))

    with opened(path, PIN) as top:
        mode, walk = os.fstat(top).st_mode, Walk(top, path)
        for found in walk if stat.S_ISDIR(mode) else ():
            try:
                give(found.pinned, found.status.st_mode)
            except OSError as error:
                walk.failed(found.name, error)
        try:
            if not walk.fault or walk.fault.errno in KEEPS_ITS_OWNER:
                give(top, mode)
        except OSError as error:
            raise OSError(error.errno, error.strerror, path) from None
        if walk.fault:
            raise walk.fault


def covered_usage(path: str) -> TreeUsage:
    """Of a folder that a mount covers: what was written there before still fills the disk.

    Measured through a detached copy of the parent's mount, which has none of the mounts below it.
    """
    parent, name = os.path.split(path)
    copy = _libc.syscall(_OPEN_TREE, _AT_FDCWD, os.fsencode(parent), _OPEN_TREE_CLONE | os.O_CLOEXEC)
    if copy < 0:
        code = ctypes.get_errno()
        raise OSError(code, f"cannot look beneath the mount on it: {os.strerror(code)}", path)
    try:
        return tree_usage(f"{path_of(copy)}/{name}")
    finally:
        os.close(copy)


def group_mode(mode: int, directory: bool, read_only: bool) -> int:
    """The mode that a pod's fsGroup gives to a file."""
    mode |= 0o440 if read_only else 0o660
    return mode | stat.S_ISGID | 0o110 if directory else mode
