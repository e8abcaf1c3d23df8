"""Whether the runtime answers now. A call to one that hangs fails only after runtimeRequestTimeout."""

import asyncio
import contextlib
import math
from collections.abc import Callable, Iterator
from typing import NoReturn

from nodeagent.cri.errors import RuntimeFailure
from nodeagent.cri.runtime import RuntimeReader
from nodeagent.cri.state import RuntimeInfo
from nodeagent.waiting import Live

PATIENCE_SECONDS = 3.0


class RuntimeLiveness:
    """It makes a call only for someone who asks, or when other work is late."""

    def __init__(self, runtime: RuntimeReader, heard: Callable[[RuntimeInfo | RuntimeFailure], None]) -> None:
        """`heard` gets the outcome of each call, and is to set `fault` by it."""
        self._runtime, self._heard = runtime, heard
        self.fault: Live[str] = Live("not asked yet")  # the latest word; empty while it answers
        self._wanted, self._verdict = asyncio.Event(), asyncio.Event()
        self._judged_at = -math.inf

    async def check(self, max_age: float = 0) -> str:
        """`fault`, made current. Callers at the same time share one call."""
        if not self.fault.value and asyncio.get_running_loop().time() - self._judged_at >= max_age:
            self._verdict.clear()
            self._wanted.set()
            try:
                async with asyncio.timeout(PATIENCE_SECONDS):
                    await self._verdict.wait()
            except TimeoutError:
                if not self._verdict.is_set():  # else it has just answered, and no call would clear this
                    self._is_silent()
        return self.fault.value

    def watching(self) -> contextlib.AbstractContextManager[None]:
        """Around calls that are quick as a rule. If they are not, this finds out whether it hangs."""
        return _when_late(self._wanted.set)

    async def run(self) -> NoReturn:
        """A call goes on past our patience, so a runtime that is only slow is cleared by its answer."""
        while True:
            await self._wanted.wait()
            try:
                with _when_late(self._is_silent):
                    self._heard(await self._runtime.info())
            except RuntimeFailure as failure:
                self._heard(failure)
            self._wanted.clear()
            self._judged()

    def _is_silent(self) -> None:
        self.fault.replace(f"no answer within {PATIENCE_SECONDS:g} s")
        self._judged()

    def _judged(self) -> None:
        self._judged_at = asyncio.get_running_loop().time()
        self._verdict.set()


@contextlib.contextmanager
def _when_late(call: Callable[[], None]) -> Iterator[None]:
    timer = asyncio.get_running_loop().call_later(PATIENCE_SECONDS, call)
    try:
        yield
    finally:
        timer.cancel()
