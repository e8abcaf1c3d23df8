"""Noticing changes to a file or directory: inotify for speed, and a rescan for what it misses."""

import asyncio
import contextlib
import errno
import logging
import os
import stat
from collections.abc import Callable, Iterator
from typing import NamedTuple, NoReturn

from asyncinotify import Event, Inotify, Mask, Watch

from nodeagent.host.path_guard import PathGuard, progress
from nodeagent.host.seam import Move

_EVENTS = (
    Mask.CREATE | Mask.MODIFY | Mask.CLOSE_WRITE | Mask.ATTRIB | Mask.MOVE | Mask.DELETE
    | Mask.MOVE_SELF | Mask.DELETE_SELF | Mask.ONLYDIR
)  # fmt: skip
_MOVES = Mask.CREATE | Mask.MOVE | Mask.DELETE
_EVENTS_AT_ONCE = 1000

log = logging.getLogger(__name__)


_BURST_RATE = 8e6  # bytes a second that a quiet file is assumed able to reach
_SHORTEST_QUIET_PAUSE = 0.25
_SHORTEST_PAUSE = 0.02
_HALF_LIFE = 2.0  # of a remembered rate, in seconds


async def watch(
    guard: PathGuard,
    path: str,
    changed: Callable[[], None],
    rescan: float,
    moved: Callable[[Move], None] | None,
    entry_changed: Callable[[str], None] | None,
) -> NoReturn:
    try:
        inotify = Inotify(sync_timeout=0)
    except OSError as error:
        log.warning(
            "cannot watch %s (%s); looking every %g s instead. Raise fs.inotify.max_user_instances.",
            *(path, error.strerror, rescan),
        )
        while True:
            changed()
            await asyncio.sleep(rescan)
    with inotify:
        watcher = _Watcher(guard, inotify, os.path.abspath(path), moved, entry_changed)
        while True:
            await watcher.arm()
            is_outdated = await watcher.catch_up()
            changed()
            if not is_outdated:
                await watcher.wait(rescan)


class _Watcher:
    """Whatever looks a path up does so off the loop, since a mount on the way may hang."""

    def __init__(
        self,
        guard: PathGuard,
        inotify: Inotify,
        path: str,
        moved: Callable[[Move], None] | None,
        entry_changed: Callable[[str], None] | None,
    ) -> None:
        self._guard = guard
        self._inotify = inotify
        self._path = path
        self._moved = moved
        self._entry_changed = entry_changed
        self._names: dict[Watch, set[str]] = {}  # what matters in each directory; "" is everything
        self._home: Watch | None = None  # of the directory, or else of the file's
        self._being_written: set[str] = set()
        self._fault = ""

    async def arm(self) -> None:
        """Watch what the path leads to now, which may not be what it led to before."""
        try:
            names, self._home, fault = await self._guard.run(self._path, self._add_watches)
        except OSError as error:
            names, fault = self._names, str(error.strerror)
        if fault and fault != self._fault:
            log.warning("cannot watch %s, so changes are noticed late: %s", self._path, fault)
        for stale in self._names.keys() - names.keys():
            with contextlib.suppress(OSError):  # the kernel drops the watch of a removed directory
                self._inotify.rm_watch(stale)
        self._names, self._fault = names, fault

    async def catch_up(self) -> bool:
        """Take in the events that are waiting. True if one matters, or there may be more."""
        matters = False
        for _ in range(_EVENTS_AT_ONCE):
            if (event := self._inotify.sync_get()) is None:
                return matters
            matters |= await self._matters(event)
        return True

    async def wait(self, seconds: float) -> None:
        deadline = asyncio.get_running_loop().time() + seconds
        while True:
            try:
                async with asyncio.timeout_at(deadline):
                    event = await self._inotify.get()
            except TimeoutError:
                return
            if await self._matters(event):
                await self.catch_up()  # while their watches are still known
                return

    def _add_watches(self) -> tuple[dict[Watch, set[str]], Watch | None, str]:
        names: dict[Watch, set[str]] = {}
        home, fault = None, ""
        for directory, name in self._targets():
            progress()
            try:
                added = self._inotify.add_watch(directory, _EVENTS)
            except (FileNotFoundError, NotADirectoryError):
                continue  # it has just gone, which the watch of its parent tells
            except OSError as error:
                is_limit = error.errno == errno.ENOSPC
                fault = "raise fs.inotify.max_user_watches" if is_limit else f"{directory}: {error.strerror}"
                continue
            names.setdefault(added, set()).add(name)
            if not name or (home is None and os.path.join(directory, name) == self._path):
                home = added
        return names, home, fault

    def _targets(self) -> Iterator[tuple[str, str]]:
        # Lazily, and outermost first: a directory made meanwhile is then either seen here or reported.
        for path in dict.fromkeys((self._path, os.path.realpath(self._path))):
            directory = "/"
            for name in path.split("/")[1:]:
                below = os.path.join(directory, name)
                if below == path or not os.path.isdir(below):
                    yield directory, name
                    if not os.path.isdir(below):
                        break
                directory = below
            else:
                yield directory, ""

    async def _matters(self, event: Event) -> bool:
        if self._moved and event.name and event.watch is self._home and event.mask & _MOVES:
            self._moved(Move(str(event.name), bool(event.mask & (Mask.CREATE | Mask.MOVED_TO)), event.cookie))
        if event.mask & Mask.Q_OVERFLOW:
            self._being_written.clear()
            return True
        names = self._names.get(event.watch) if event.watch else None
        if names is None or (event.name and names.isdisjoint(("", str(event.name)))):
            return False
        path = str(event.path)
        if event.mask & Mask.MODIFY or (event.mask & Mask.CREATE and await self._is_new_file(path)):
            self._being_written.add(path)
        elif not event.mask & Mask.ATTRIB:
            self._being_written.discard(path)
        if path in self._being_written:
            return False
        if self._entry_changed and event.name and names == {""}:
            self._entry_changed(str(event.name))
            if event.mask & Mask.DELETE:  # a hard link to it passes for a new file, but no close follows
                for other in sorted(self._being_written):
                    self._entry_changed(os.path.basename(other))
            return False
        return True

    async def _is_new_file(self, path: str) -> bool:
        """Its writer will close it. No such event follows a new link or directory."""
        try:
            status = await self._guard.run(self._path, lambda: os.lstat(path))
        except OSError:
            return False  # so it counts as a change, and whoever looks finds the cause
        return stat.S_ISREG(status.st_mode) and status.st_nlink == 1


class _Seen(NamedTuple):
    size: int
    time: float
    rate: float


class GrowthPoller:
    """When to look at growing files again, so that none gets far past its limit."""

    def __init__(self) -> None:
        self._seen: dict[str, _Seen] = {}

    def pause(self, sizes: dict[str, int], limits: dict[str, int], now: float, slowest: float) -> float:
        """Take note of the sizes, and return the seconds until the next look."""
        self._seen = {path: _Seen(size, now, self._rate(path, size, now)) for path, size in sizes.items()}
        # With no files yet there is no limit to go by, and the first may be written fast from its start.
        smallest = min(limits.values(), default=_BURST_RATE)
        pause = max(_SHORTEST_QUIET_PAUSE, smallest / _BURST_RATE)
        for path, seen in self._seen.items():
            if seen.rate >= 1:
                pause = min(pause, (limits[path] - seen.size) / seen.rate)
        return min(slowest, max(_SHORTEST_PAUSE, pause))

    def _rate(self, path: str, size: int, now: float) -> float:
        before = self._seen.get(path)
        if before is None:
            return 0.0
        seconds = max(now - before.time, _SHORTEST_PAUSE)
        grown = size - before.size if size >= before.size else size  # it was rotated
        return max(grown / seconds, before.rate * float(0.5 ** (seconds / _HALF_LIFE)))
