"""Walks a tree that a container may have built, and may still be changing.

Every step is relative to an open directory, so no link is followed, and neither the length of a path
nor the limit on open files bounds the depth. A mount within the tree is named, but never touched.
"""

import contextlib
import errno
import os
import stat
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from nodeagent.host.descriptors import opened, pin_unless_mount
from nodeagent.host.path_guard import progress

_LEVELS_HELD = 32  # deeper directories are closed while we are below them
_MOST_LISTINGS = 8  # of a directory that keeps changing
_CLOCK_TICK_NS = 20_000_000  # file times are coarse


class Found(NamedTuple):
    """The descriptors are open until the walk moves on."""

    directory: int
    name: str
    pinned: int
    status: os.stat_result


@dataclass(slots=True)
class _Level:
    name: str
    pinned: int | None
    status: os.stat_result
    pending: list[tuple[str, int]] = field(default_factory=list)  # names, with their inodes
    listings: int = 0
    met: set[int] | None = None  # the inodes dealt with, if it changed while it was listed

    def close(self) -> None:
        if self.pinned is not None:
            os.close(self.pinned)
            self.pinned = None


class Walk:
    """All below a pinned directory, each directory after its contents. One entry never ends the walk."""

    def __init__(self, top: int, path: str, is_removing: bool = False) -> None:
        """`is_removing`: the changes are the caller's own, so a directory that is found empty is done."""
        self._top = top
        self._is_removing = is_removing
        self._path = path
        self._levels: list[_Level] = []
        self._entered: set[tuple[int, int]] = set()  # a directory that is moved may be met again
        self._began = time.time_ns() - _CLOCK_TICK_NS
        self.fault: OSError | None = None  # of the first entry that could not be read or worked on
        self.mount = ""  # the first mount point that was passed by
        self.disturbed = False  # something may have been moved from where we had yet to look

    def __iter__(self) -> Iterator[Found]:
        try:
            self._levels.append(_Level("", os.dup(self._top), os.fstat(self._top)))
            self._list(self._levels[0])
            while self._has_more() or len(self._levels) > 1:
                progress()
                yield from self._visit() if self._levels[-1].pending else self._leave()
        finally:
            while self._levels:
                self._levels.pop().close()

    def failed(self, name: str, error: OSError) -> None:
        """Take note of what went wrong with an entry of the present directory."""
        if error.errno == errno.ECANCELED:
            raise error
        if error.errno in (errno.ENOENT, errno.ENOTDIR):
            self.disturbed = True
        elif self.fault is None:
            self.fault = OSError(error.errno, error.strerror, self._path_of(name))

    def _path_of(self, name: str) -> str:
        path = os.path.join(self._path, *(level.name for level in self._levels[1:][:_LEVELS_HELD]), name)
        return os.fsencode(path).decode(errors="replace")  # it ends up in messages

    def _has_more(self) -> bool:
        """In the present directory. What is moved to and fro can be missing from any one listing."""
        here = self._levels[-1]
        while not here.pending and here.met is not None and here.listings < _MOST_LISTINGS:
            try:
                self._list(here)
            except OSError as error:
                self.failed("", error)
        return bool(here.pending)

    def _visit(self) -> Iterator[Found]:
        here = self._levels[-1]
        name, inode = here.pending.pop()
        assert here.pinned is not None
        entry = None
        try:
            if (pinned := pin_unless_mount(name, here.pinned)) is None:
                self.mount = self.mount or self._path_of(name)
                return
            if here.met is not None:
                here.met.add(inode)
            entry = _Level(name, pinned, here.status)
            entry.status = os.fstat(pinned)
            if not stat.S_ISDIR(entry.status.st_mode):
                yield Found(here.pinned, name, pinned, entry.status)
            elif (identity := (entry.status.st_dev, entry.status.st_ino)) not in self._entered:
                self._entered.add(identity)
                self._enter(entry)
                entry = None
        except OSError as error:
            self.failed(name, error)
        finally:
            if entry:
                entry.close()

    def _enter(self, level: _Level) -> None:
        try:
            self._list(level)
        except OSError as error:
            self.failed(level.name, error)
        if len(self._levels) > _LEVELS_HELD:
            self._levels[-1].close()
        self._levels.append(level)

    def _list(self, level: _Level) -> None:
        level.listings += 1
        met, began = level.met or set(), time.time_ns() - _CLOCK_TICK_NS
        is_done = self._is_removing
        with opened(".", os.O_RDONLY | os.O_DIRECTORY, level.pinned) as directory:
            with os.scandir(directory) as entries:
                for entry in entries:
                    progress()
                    is_done = False
                    if entry.inode() not in met:
                        level.pending.append((entry.name, entry.inode()))
            changed_at = os.fstat(directory).st_ctime_ns
        is_past = changed_at <= time.time_ns() + _CLOCK_TICK_NS  # the clock may have been set back
        self.disturbed |= is_past and changed_at >= self._began
        level.met = met if is_past and changed_at >= began and not is_done else None

    def _leave(self) -> Iterator[Found]:
        with contextlib.closing(self._levels.pop()) as done:
            assert done.pinned is not None
            parent = self._levels[-1]
            if parent.pinned is None and not _reopen(parent, "..", done.pinned):
                self._find_the_way_back()
            if parent.pinned is not None:
                yield Found(parent.pinned, done.name, done.pinned, done.status)

    def _find_the_way_back(self) -> None:
        """A deep directory was moved. Go down again by name, as far as that leads to the same places."""
        self.disturbed = True
        for depth in range(_LEVELS_HELD, len(self._levels)):
            above, level = self._levels[depth - 1 : depth + 1]
            assert above.pinned is not None
            if not _reopen(level, level.name, above.pinned):
                del self._levels[depth:]
                return
            if depth > _LEVELS_HELD:
                above.close()


def _reopen(level: _Level, name: str, directory: int) -> bool:
    """False unless the name still leads to that very directory."""
    with contextlib.suppress(OSError):
        level.pinned = pin_unless_mount(name, directory)
        if level.pinned is not None and os.path.samestat(os.fstat(level.pinned), level.status):
            return True
    level.close()
    return False
