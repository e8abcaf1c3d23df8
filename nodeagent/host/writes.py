"""Sleeping until a folder is written to. All who wait share one inotify instance, of which a user has few."""

import asyncio
import contextlib
import os
from collections.abc import Callable

from asyncinotify import Inotify, Mask

from nodeagent.host.path_guard import PathGuard

# Once only, so that a busy writer costs one wake-up for each wait, and not one for each line.
_EVENTS = (
    Mask.MODIFY | Mask.CLOSE_WRITE | Mask.CREATE | Mask.MOVE | Mask.DELETE | Mask.DELETE_SELF | Mask.ONESHOT
)
UNWATCHED_SECONDS = 0.2  # the longest wait where inotify cannot be had


class WriteWatcher:
    def __init__(self, guard: PathGuard) -> None:
        self._guard = guard
        self._inotify: Inotify | None = None  # kept once made: closing one blocks for milliseconds
        self._waiting: dict[asyncio.Event, str] = {}  # each with its folder

    async def wait(self, path: str, has_changed: Callable[[], bool], seconds: float) -> bool:
        """`has_changed` blocks, and is asked once the watch is in place. False if the time ran out."""
        folder, written = os.path.dirname(path), asyncio.Event()
        self._waiting[written] = folder
        try:
            try:
                inotify = self._open()
                if await self._guard.run(
                    folder, lambda: inotify.add_watch(folder, _EVENTS) and has_changed()
                ):
                    return True
            except OSError:  # a limit of inotify, or the folder has gone
                seconds = min(seconds, UNWATCHED_SECONDS)
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(seconds):
                    await written.wait()
            return written.is_set()
        finally:
            del self._waiting[written]

    def _open(self) -> Inotify:
        if self._inotify is None:
            self._inotify = Inotify(sync_timeout=0)
            asyncio.get_running_loop().add_reader(self._inotify.fd, self._read, self._inotify)
        return self._inotify

    def _read(self, inotify: Inotify) -> None:
        events = (event for event in iter(inotify.sync_get, None) if not event.mask & Mask.IGNORED)
        # An overflow has no watch, and neither has an event that came before `add_watch` had returned.
        folders = {event.watch and str(event.watch.path) for event in events}
        for written, folder in self._waiting.items():
            if folder in folders or None in folders:
                written.set()
