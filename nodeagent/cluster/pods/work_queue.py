"""Work that is due for a key: once however often it is asked for, and again until it is done."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Hashable
from random import Random
from typing import Generic, NoReturn, TypeVar

from nodeagent.cluster.api.errors import Unreachable, retry_backoff
from nodeagent.waiting import Wakeup

K = TypeVar("K", bound=Hashable)

_AT_ONCE = 4  # each call under way takes a connection, or a thread
_LONGEST_PAUSE = 60

log = logging.getLogger(__name__)


class WorkQueue(Generic[K]):
    def __init__(self, do: Callable[[K], Awaitable[bool]], random: Random) -> None:
        """`do` returns whether it is done, or raises Unreachable. Calls for one key never overlap."""
        self._do, self._random = do, random
        self._due: dict[K, None] = {}
        self._under_way: dict[K, Wakeup] = {}
        self._unstarted: list[K] = []
        self._wakeup = Wakeup()
        self._turns = asyncio.Semaphore(_AT_ONCE)

    def add(self, key: K) -> None:
        self._due[key] = None
        if key in self._under_way:
            self._under_way[key].set()
        else:
            self._under_way[key] = Wakeup()
            self._unstarted.append(key)
            self._wakeup.set()

    async def run(self) -> NoReturn:
        async with asyncio.TaskGroup() as tasks:
            while True:
                for key in self._unstarted:
                    tasks.create_task(self._see_through(key), name=f"work-{key}")
                self._unstarted.clear()
                await self._wakeup.wait()
        raise AssertionError("unreachable")

    async def _see_through(self, key: K) -> None:
        outage, refusal = retry_backoff(self._random), retry_backoff(self._random, _LONGEST_PAUSE)
        while True:
            try:
                is_done = await self._attempt(key)
            except Unreachable as error:
                log.debug("%s has to wait: %s", key, error)
                await outage.sleep()
                continue
            if not is_done:
                await self._under_way[key].wait(refusal.next())
            elif key not in self._due:
                del self._under_way[key]
                return

    async def _attempt(self, key: K) -> bool:
        async with self._turns:
            self._due.pop(key, None)
            try:
                return await self._do(key)
            except Unreachable:
                raise
            except Exception:  # a fault of ours that one pod runs into must not take down the others
                log.exception("the work for %s failed, and will be tried again", key)
                return False
