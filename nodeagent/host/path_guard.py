"""Blocking work on a path that may never answer, such as a share whose server has gone.

A thread that is stuck in the kernel cannot be ended. So the caller gives up, the call stays on record until
it returns, and later calls on that path or share fail without taking another thread. Once the share
is unmounted the call stands in nobody's way, though after `umount -l` it may never return.
"""

import asyncio
import errno
import os
import select
import threading
import time
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeVar

from nodeagent.backoff import TokenBucket
from nodeagent.host.mount_table import MOUNT_TABLE, mounts_of_types
from nodeagent.host.seam import PATH_DEADLINE_SECONDS, HungPath, PathHung
from nodeagent.host.threads import MOST_THREADS, Threads

T = TypeVar("T")

_CALLS_PER_SHARE = 4
_MOST_CALLS = MOST_THREADS - 32  # the rest is for the agent's own work
_this_thread = threading.local()


_SERVED = (
    *("fuse", "autofs", "9p", "virtiofs", "vboxsf"),
    *("nfs", "cifs", "smb3", "afs", "ceph", "lustre", "gpfs", "beegfs", "gfs2", "ocfs2"),
)
_KERNELS_OWN = ("fusectl", "nfsd")
_MOST_LINKS = 40  # as in the kernel
_READS_A_SECOND, _READS_AT_ONCE = 0.5, 5  # of the mount table, which every container's start and end changes


@dataclass(eq=False)
class _Call:
    path: str
    share: int | None  # its mount ID
    waiters: list[asyncio.Future[None]] = field(default_factory=list)
    has_ended: bool = False
    result: Any = None
    error: BaseException | None = None
    moved_at: float | None = None  # None until a thread has taken it
    abandoned: bool = False

    def silent_for(self) -> float:
        return 0.0 if self.moved_at is None else time.monotonic() - self.moved_at

    def wake_waiters(self) -> None:
        for waiter in self.waiters:
            if not waiter.done():
                waiter.set_result(None)


def progress() -> None:
    """Long work calls this at each step. It renews the deadline, or raises if the caller has given up."""
    if call := getattr(_this_thread, "call", None):
        if call.abandoned:
            raise OSError(errno.ECANCELED, "nobody waits for this any more", call.path)
        call.moved_at = time.monotonic()


class PathGuard:
    def __init__(self, threads: Threads, deadline: float = PATH_DEADLINE_SECONDS) -> None:
        self._threads = threads
        self._deadline = deadline
        self._shares = RemoteMounts()
        self._calls: list[_Call] = []
        self._alarm: tuple[asyncio.AbstractEventLoop, asyncio.TimerHandle] | None = None

    def hung(self) -> list[HungPath]:
        silences = ((call.path, call.silent_for()) for call in self._still_mounted(self._calls))
        return [HungPath(path, seconds) for path, seconds in silences if seconds >= self._deadline]

    async def run(self, path: str, work: Callable[[], T]) -> T:
        share = None
        if shares := self._shares.mount_points():
            share = shares.get(await self._run(path, None, lambda: share_on_the_way_to(path, shares)))
        return await self._run(path, share, work)

    async def _run(self, path: str, share: int | None, work: Callable[[], T]) -> T:
        while ahead := self._ahead_of(path, share):
            await self._one_of(ahead, path)
        call = _Call(path, share)
        self._calls.append(call)
        self._threads.submit(partial(_as_call, call, work), partial(self._end, call))
        try:
            while not call.has_ended:
                await self._one_of([call], path)
        finally:
            call.abandoned = True
            if not call.has_ended and share is None:
                self._find_share(call)
        if call.error:
            raise call.error
        result: T = call.result
        return result

    def _find_share(self, call: _Call) -> None:
        """It may have been too new to be known when the call began."""

        def found(point: str, _: BaseException | None) -> None:
            call.share = shares.get(point)

        self._shares.catch_up()
        if shares := self._shares.mount_points():
            self._threads.submit(partial(share_on_the_way_to, call.path, shares), found)

    def _still_mounted(self, calls: list[_Call]) -> list[_Call]:
        """All calls but those that hang in a share that has gone."""
        mounted = {None, *self._shares.mount_points().values()}
        return [call for call in calls if call.share in mounted or call.silent_for() < self._deadline]

    def _ahead_of(self, path: str, share: int | None) -> list[_Call]:
        """The calls of which one must end before another on this path may begin."""
        if not self._calls:
            return []
        on_path = [call for call in self._calls if call.path == path]
        if on_path and (still := self._still_mounted(on_path)):
            return still
        on_share = [call for call in self._calls if call.share == share]
        if share is not None and len(on_share) >= _CALLS_PER_SHARE:
            return on_share
        return list(self._calls) if len(self._calls) >= _MOST_CALLS else []

    async def _one_of(self, calls: list[_Call], path: str) -> None:
        """Returns when one has ended or it is time to look again. Raises if all of them hang."""
        left = self._deadline - min(call.silent_for() for call in calls)
        if left <= 0:
            raise PathHung(path)
        # Every file operation comes by here, and `asyncio.wait` would cost each two more turns of the loop.
        loop = asyncio.get_running_loop()
        waiter = loop.create_future()
        self._wake_all_by(loop, loop.time() + left)
        for call in calls:
            call.waiters.append(waiter)
        try:
            await waiter
        finally:
            for call in calls:
                call.waiters.remove(waiter)

    def _wake_all_by(self, loop: asyncio.AbstractEventLoop, time: float) -> None:
        """One timer serves every waiter: those that it wakes too soon set it again."""
        if self._alarm:
            if self._alarm[0] is loop and self._alarm[1].when() <= time:
                return
            self._alarm[1].cancel()
        self._alarm = loop, loop.call_at(time, self._wake_all)

    def _wake_all(self) -> None:
        self._alarm = None
        for call in self._calls:
            call.wake_waiters()

    def _end(self, call: _Call, result: object, error: BaseException | None) -> None:
        self._calls.remove(call)
        call.has_ended, call.result, call.error = True, result, error
        call.wake_waiters()


def _as_call(call: _Call, work: Callable[[], T]) -> T:
    _this_thread.call = call
    try:
        progress()
        return work()
    finally:
        _this_thread.call = None


class RemoteMounts:
    """Mounts that a daemon or another machine serves. When it hangs, every path on them does."""

    def __init__(self) -> None:
        self._points: dict[str, int] = {}
        self._is_outdated = True
        self._reads = TokenBucket(_READS_A_SECOND, _READS_AT_ONCE)
        self._table = open(MOUNT_TABLE, "rb", buffering=0)  # noqa: SIM115
        self._changes = select.poll()
        self._changes.register(self._table, select.POLLPRI)

    def __del__(self) -> None:
        self._table.close()

    def mount_points(self) -> Mapping[str, int]:
        """Each with its mount's ID, which is not given out again while a call is stuck in that mount."""
        if self._has_changed() and self._reads.try_take():
            self.catch_up()
        return self._points

    def catch_up(self) -> None:
        """However often the table has been read lately."""
        if self._has_changed():
            self._is_outdated = False
            self._points = {
                entry.point: entry.id
                for entry in mounts_of_types(_SERVED)
                if entry.filesystem not in _KERNELS_OWN
            }

    def _has_changed(self) -> bool:
        self._is_outdated = bool(self._changes.poll(0)) or self._is_outdated
        return self._is_outdated


def share_on_the_way_to(path: str, shares: Collection[str]) -> str:
    """The last of them that a path enters, or "". Touches none, so follows links only up to the first."""
    place, names, links = "/", os.path.abspath(path).split("/")[::-1], 0
    while names and links < _MOST_LINKS:
        entry = os.path.normpath(os.path.join(place, names.pop()))
        if entry in shares and entry != "/":
            whole = os.path.normpath(os.path.join(entry, *names[::-1]))
            inner = (share for share in shares if f"{whole}/".startswith(f"{share}/"))
            return max(inner, key=len, default=entry)  # autofs holds the shares of many servers
        if os.path.islink(entry):
            target = os.readlink(entry)
            names += target.split("/")[::-1]
            place, links = "/" if target.startswith("/") else place, links + 1
        else:
            place = entry
    return ""
