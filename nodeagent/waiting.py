"""Sleeping until something changes or a deadline passes."""

import asyncio
import contextlib
from collections.abc import Callable
from typing import Generic, TypeVar

T = TypeVar("T")


class Wakeup:
    """Tells one loop to look again. Calls made while it is busy fold into one."""

    def __init__(self) -> None:
        self._event = asyncio.Event()

    def set(self) -> None:
        self._event.set()

    async def wait(self, seconds: float | None = None) -> bool:
        """True if woken, False if the time ran out. None waits for ever."""
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self._event.wait()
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
            for listener in self._listeners:
                listener()
