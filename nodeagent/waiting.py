"""Sleeping until something changes or a deadline passes."""

import asyncio
import contextlib
from collections.abc import Callable, Coroutine, Iterable
from typing import Any, Generic, TypeVar

T = TypeVar("T")

CANCEL_PATIENCE = 10  # seconds


class Wakeup:
    """Tells one loop to look again. Calls made while it is busy fold into one."""

    def __init__(self) -> None:
        self._event = asyncio.Event()
        self._timer: asyncio.TimerHandle | None = None
        self._due_at = 0.0

    def set(self) -> None:
        self._event.set()

    def set_within(self, seconds: float) -> None:
        """For news that can wait: a look that begins sooner will do for it too."""
        loop = asyncio.get_running_loop()
        if self._timer and self._due_at <= loop.time() + seconds:
            return
        self._stop_timer()
        self._timer, self._due_at = loop.call_later(seconds, self._event.set), loop.time() + seconds

    def _stop_timer(self) -> None:
        if self._timer:
            self._timer.cancel()
            self._timer = None

    async def wait(self, seconds: float | None = None) -> bool:
        """True if woken, False if the time ran out. None waits for ever."""
        if seconds is None:
            await self._event.wait()
        elif not self._event.is_set():
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(seconds):
                    await self._event.wait()
        self._stop_timer()
        woken = self._event.is_set()
        self._event.clear()
        return woken


class Live(Generic[T]):
    """A value that its owner replaces from time to time. Read `value` at each use."""

    def __init__(self, value: T) -> None:
        self.value = value
        self._listeners: list[Callable[[], None]] = []

    def subscribe(self, listener: Callable[[], None]) -> None:
        self._listeners.append(listener)

    def replace(self, value: T) -> None:
        if value != self.value:
            self.value = value
            self.notify()

    def notify(self) -> None:
        for listener in self._listeners:
            listener()


class SlowQuery(Generic[T]):
    """For work that may take longer than its callers can wait. It is under way at most once."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._task: asyncio.Task[T] | None = None
        self._answer: T | None = None

    async def latest(self, work: Callable[[], Coroutine[Any, Any, T]], patience: float) -> T | None:
        """The new answer if it comes in time, or else the one before. What `work` raises is raised once."""
        self._take_answer()
        self._task = self._task or asyncio.create_task(work(), name=self._name)
        await asyncio.wait([self._task], timeout=patience)
        self._take_answer()
        return self._answer

    def _take_answer(self) -> None:
        if self._task and self._task.done():
            task, self._task = self._task, None
            self._answer = task.result()


async def first_of(*waits: Coroutine[Any, Any, object]) -> None:
    """The others are cancelled. If the first raises, so does this."""
    tasks = [asyncio.create_task(wait) for wait in waits]
    try:
        await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for task in tasks:
            task.cancel()
        outcomes = await asyncio.gather(*tasks, return_exceptions=True)
    for outcome in outcomes:
        if isinstance(outcome, Exception):
            raise outcome


async def all_of(works: Iterable[Coroutine[Any, Any, T]]) -> list[T]:
    """Side by side. The first failure cancels the others, and is raised as it is."""
    try:
        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(work) for work in works]
    except ExceptionGroup as failures:
        raise failures.exceptions[0] from None
    return [task.result() for task in tasks]


async def end_task(task: asyncio.Task[Any]) -> None:
    task.cancel()
    await asyncio.wait([task])


async def uninterrupted(call: Coroutine[Any, Any, T]) -> T:
    """Let a call that makes something end before a cancellation does: a half-made thing is the hard case."""
    task = asyncio.ensure_future(call)
    try:
        return await asyncio.shield(task)
    except asyncio.CancelledError:
        await asyncio.wait([task], timeout=CANCEL_PATIENCE)
        if not task.cancel() and not task.cancelled():
            task.exception()  # looked at; the next observation shows what came of it
        raise
