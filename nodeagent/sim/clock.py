"""Virtual time: an event loop that jumps to its next timer, and a clock that follows the loop."""

import asyncio
import math
import selectors
from collections.abc import Callable, Coroutine
from typing import Any, TypeVar

from nodeagent.sim.identity import LONE_NODE, NodeIdentity

T = TypeVar("T")

START = 1_767_225_600.0  # 2026-01-01T00:00:00Z
_UPTIME_AT_START = 100.0  # not 0, which would hide code that takes a zero time for "never"
_SHORTEST_SLEEP = 1e-6


class Deadlock(RuntimeError):
    """Every task is waiting, and no timer will wake any of them."""


class _SkippingSelector(selectors.SelectSelector):
    def __init__(self, skip: Callable[[float | None], None]) -> None:
        super().__init__()
        self._skip = skip

    def select(self, timeout: float | None = None) -> list[tuple[selectors.SelectorKey, int]]:
        if timeout == 0:
            return []
        ready = super().select(0)  # signals still arrive through the loop's own socket
        if not ready:
            self._skip(timeout)
        return ready


class VirtualLoop(asyncio.SelectorEventLoop):
    """For code that uses no threads and no real sockets: it never waits for either."""

    def __init__(self) -> None:
        self._now = 0.0
        super().__init__(_SkippingSelector(self._skip))

    def time(self) -> float:
        return self._now

    def call_at(self, when: float, callback: Any, *args: Any, context: Any = None) -> asyncio.TimerHandle:  # type: ignore[override]
        # Any sleep takes some time, or waiting out a remainder that is lost in rounding would never end.
        return super().call_at(max(when, self._now + _SHORTEST_SLEEP), callback, *args, context=context)

    def _skip(self, seconds: float | None) -> None:
        if seconds is None:
            waiting = ", ".join(sorted(_describe(task) for task in asyncio.all_tasks(self)))
            raise Deadlock(f"nothing is left to wake these tasks: {waiting}")
        self._now += max(seconds, math.ulp(self._now))
        # asyncio runs timers before now + resolution. After some months its nanosecond adds nothing.
        self._clock_resolution = math.ulp(self._now)


def _describe(task: "asyncio.Task[Any]") -> str:
    return str(getattr(task.get_coro(), "__qualname__", task.get_name()))


def run_simulated(main: Coroutine[Any, Any, T]) -> T:
    """`asyncio.run` on virtual time."""
    with asyncio.Runner(loop_factory=VirtualLoop) as runner:
        return runner.run(main)


class SimClock:
    """Runs with whichever loop is running, virtual or real, and stands still outside one."""

    def __init__(self, start: float = START, identity: NodeIdentity = LONE_NODE) -> None:
        self._identity = identity
        self._start = start
        self._boots = 1
        self._booted_at = -_UPTIME_AT_START
        self._loop: asyncio.AbstractEventLoop | None = None
        self._origin = 0.0
        self._elapsed = 0.0
        self.elapsed()

    @property
    def boot_id(self) -> str:
        return self._identity.boot_id(self._boots)

    def wall(self) -> float:
        return self._start + self.elapsed()

    def monotonic(self) -> float:
        return self.elapsed() - self._booted_at

    def elapsed(self) -> float:
        """Seconds since the simulation began, whatever jumps and reboots there were."""
        try:
            loop = asyncio.get_running_loop()
        except RuntimeError:
            return self._elapsed
        if loop is not self._loop:
            self._loop, self._origin = loop, loop.time() - self._elapsed
        self._elapsed = loop.time() - self._origin
        return self._elapsed

    def jump(self, seconds: float) -> None:
        """Step the wall clock, forwards or back."""
        self._start += seconds

    def reboot(self) -> None:
        """A new boot ID, and monotonic time starts again. Add a `jump` for the time powered off."""
        self._boots += 1
        self._booted_at = self.elapsed() - _UPTIME_AT_START
