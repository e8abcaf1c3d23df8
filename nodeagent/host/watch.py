"""Noticing changes to a file or directory: inotify for speed, and a rescan for what it misses."""

import asyncio
import contextlib
import logging
import os
import stat
from collections.abc import Callable, Iterator
from typing import NoReturn

from asyncinotify import Event, Inotify, Mask, Watch

_EVENTS = (
    Mask.CREATE | Mask.MODIFY | Mask.CLOSE_WRITE | Mask.ATTRIB | Mask.MOVE | Mask.DELETE
    | Mask.MOVE_SELF | Mask.DELETE_SELF | Mask.ONLYDIR
)  # fmt: skip

log = logging.getLogger(__name__)


async def watch(path: str, changed: Callable[[], None], rescan: float) -> NoReturn:
    try:
        inotify = Inotify()
    except OSError as error:
        log.warning(
            "cannot watch %s (%s); looking every %g s instead. Raise fs.inotify.max_user_instances.",
            *(path, error.strerror, rescan),
        )
        while True:
            changed()
            await asyncio.sleep(rescan)
    with inotify:
        watcher = _Watcher(inotify, os.path.abspath(path))
        while True:
            watcher.arm()
            changed()
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(rescan):
                    while not watcher.matters(await inotify.get()):
                        pass


class _Watcher:
    def __init__(self, inotify: Inotify, path: str) -> None:
        self._inotify = inotify
        self._path = path
        self._names: dict[Watch, set[str]] = {}  # what matters in each directory; "" is everything
        self._being_written: set[str] = set()

    def arm(self) -> None:
        """Watch what the path leads to now, which may not be what it led to before."""
        names: dict[Watch, set[str]] = {}
        for directory, name in self._targets():
            with contextlib.suppress(OSError):
                names.setdefault(self._inotify.add_watch(directory, _EVENTS), set()).add(name)
        for stale in self._names.keys() - names.keys():
            with contextlib.suppress(OSError):  # the kernel drops the watch of a removed directory
                self._inotify.rm_watch(stale)
        self._names = names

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

    def matters(self, event: Event) -> bool:
        if event.mask & Mask.Q_OVERFLOW:
            self._being_written.clear()
            return True
        names = self._names.get(event.watch) if event.watch else None
        if names is None or (event.name and names.isdisjoint(("", str(event.name)))):
            return False
        path = str(event.path)
        if event.mask & Mask.MODIFY or (event.mask & Mask.CREATE and _is_new_file(path)):
            self._being_written.add(path)
        elif not event.mask & Mask.ATTRIB:
            self._being_written.discard(path)
        return path not in self._being_written


def _is_new_file(path: str) -> bool:
    """Its writer will close it. No such event follows a new link or directory."""
    try:
        status = os.lstat(path)
    except OSError:
        return False
    return stat.S_ISREG(status.st_mode) and status.st_nlink == 1
