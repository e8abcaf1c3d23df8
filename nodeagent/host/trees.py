"""Work on whole trees that a container may have built, and may still be changing.

Every step is relative to an open directory, so no link is followed, and neither the length of a path
nor the limit on open files bounds the depth.
"""

import contextlib
import errno
import os
import stat
from collections.abc import Iterator
from typing import NamedTuple

from nodeagent.host.descriptors import PIN, opened, path_of
from nodeagent.host.mount_table import mount_id
from nodeagent.host.permissions import group_mode
from nodeagent.host.seam import TreeUsage

_DIRECTORY = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW


class _Found(NamedTuple):
    directory: int  # open until the walk moves on
    name: str
    status: os.stat_result
    is_mount: bool = False  # told for directories only


class _Level(NamedTuple):
    name: str
    status: os.stat_result
    pending: list[str]


def _below(top: int, path: str) -> Iterator[_Found]:
    """All that an open directory holds, each directory after its contents. Mounts are not entered."""
    mount = mount_id(top)
    levels = [_Level("", os.fstat(top), os.listdir(top))]
    current = os.dup(top)
    try:
        while len(levels) > 1 or levels[0].pending:
            if not levels[-1].pending:
                done = levels.pop()
                current = _step(current, os.open("..", _DIRECTORY, dir_fd=current))
                if not os.path.samestat(os.fstat(current), levels[-1].status):
                    raise OSError(errno.EAGAIN, "a directory was moved during the walk", path)
                yield _Found(current, done.name, done.status)
                continue
            name = levels[-1].pending.pop()
            try:
                status = os.lstat(name, dir_fd=current)
                child = os.open(name, _DIRECTORY, dir_fd=current) if stat.S_ISDIR(status.st_mode) else None
            except (FileNotFoundError, NotADirectoryError):
                continue
            if child is None:
                yield _Found(current, name, status)
            elif mount_id(child) != mount:
                os.close(child)
                yield _Found(current, name, status, is_mount=True)
            else:
                current = _step(current, child)
                levels.append(_Level(name, os.fstat(current), os.listdir(current)))
    finally:
        os.close(current)


def _step(old: int, new: int) -> int:
    os.close(old)
    return new


def is_mount_point(path: str) -> bool:
    with opened(path, PIN) as inner, opened(os.path.dirname(path) or ".", os.O_PATH) as outer:
        return mount_id(inner) != mount_id(outer)


def remove_tree(path: str) -> None:
    parent, name = os.path.split(path.rstrip("/"))  # a trailing slash would follow a link
    if name in ("", ".", ".."):
        raise OSError(errno.EINVAL, "will not remove a path that does not end in a name", path)
    with (
        contextlib.suppress(FileNotFoundError, NotADirectoryError),
        opened(parent or ".", os.O_PATH) as outer,
    ):
        status = os.lstat(name, dir_fd=outer)
        if stat.S_ISDIR(status.st_mode):
            with opened(name, _DIRECTORY, outer) as top:
                if mount_id(top) != mount_id(outer):
                    raise OSError(errno.EBUSY, "it is a mount point", path)
                for found in _below(top, path):
                    _remove(found, path)
        _remove(_Found(outer, name, status), path)


def _remove(found: _Found, tree: str) -> None:
    try:
        # The kernel refuses either call on a mount point, with EBUSY.
        (os.rmdir if stat.S_ISDIR(found.status.st_mode) else os.unlink)(found.name, dir_fd=found.directory)
    except FileNotFoundError:
        pass
    except OSError as error:
        reason = "it is a mount point" if error.errno == errno.EBUSY else error.strerror
        raise OSError(error.errno, f"cannot remove {found.name!r}: {reason}", tree) from None


def tree_usage(path: str) -> TreeUsage:
    """Blocks in use, as `du -x` counts them: a file with several names counts once."""
    status = os.lstat(path)
    blocks, inodes = status.st_blocks, 1
    if stat.S_ISDIR(status.st_mode):
        linked: set[int] = set()
        with opened(path, _DIRECTORY) as top:
            for _, _, status, is_mount in _below(top, path):
                if is_mount or status.st_ino in linked:
                    continue
                if status.st_nlink > 1 and not stat.S_ISDIR(status.st_mode):
                    linked.add(status.st_ino)
                blocks, inodes = blocks + status.st_blocks, inodes + 1
    return TreeUsage(blocks * 512, inodes)


def give_to_group(path: str, gid: int, read_only: bool) -> None:
    def give(descriptor: int) -> None:
        mode = os.fstat(descriptor).st_mode
        if not stat.S_ISLNK(mode) and mount_id(descriptor) == mount:
            os.chown(path_of(descriptor), -1, gid)
            os.chmod(path_of(descriptor), group_mode(stat.S_IMODE(mode), stat.S_ISDIR(mode), read_only))

    with opened(path, PIN) as pinned:
        mount = mount_id(pinned)
        if stat.S_ISDIR(os.fstat(pinned).st_mode):
            with opened(".", _DIRECTORY, pinned) as top:
                for found in _below(top, path):
                    with (
                        contextlib.suppress(FileNotFoundError),
                        opened(found.name, PIN, found.directory) as entry,
                    ):
                        give(entry)
        give(pinned)
