"""What can go wrong with a call to the simulated runtime. Operations are named as the seam's methods."""

import asyncio
import contextlib
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterator

from nodeagent.cri.errors import RuntimeFailure, TimedOut, Unavailable
from nodeagent.cri.runtime import Runtime


class Faults:
    def __init__(self) -> None:
        self.calls: Counter[str] = Counter()  # made so far, failed ones included
        self.down = False
        self._before: dict[str, deque[RuntimeFailure]] = defaultdict(deque)
        self._always: dict[str, RuntimeFailure] = {}
        self._after: Counter[str] = Counter()
        self._waiters: list[asyncio.Event] = []  # in order, so that a seed gives one trace

    def fail(self, operation: str, error: RuntimeFailure | None = None, times: int | None = 1) -> None:
        """The next calls fail and do nothing. With `times=None` they all do, until `heal`."""
        error = error or RuntimeFailure(f"simulated failure of {operation}")
        if times is None:
            self._always[_checked(operation)] = error
        else:
            self._before[_checked(operation)].extend([error] * times)

    def time_out(self, operation: str, times: int = 1) -> None:
        """The next calls take effect, and yet raise TimedOut."""
        self._after[_checked(operation)] += times

    def heal(self) -> None:
        self._before.clear()
        self._always.clear()
        self._after.clear()

    @contextlib.contextmanager
    def call(self, operation: str) -> Iterator[None]:
        self.calls[operation] += 1
        self._require_up()
        planned = self._before[operation]
        if error := planned.popleft() if planned else self._always.get(operation):
            raise error.with_traceback(None)
        yield
        if self._after[operation]:
            self._after[operation] -= 1
            raise TimedOut(f"{operation} timed out")

    async def wait(self, seconds: float | None, done: Callable[[], bool] = lambda: False) -> bool:
        """Spend time inside a call, and say whether `done` came true. An outage ends the call at once."""
        changed = asyncio.Event()
        self._waiters.append(changed)
        try:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(seconds):
                    while not done():
                        await changed.wait()
                        changed.clear()
                        self._require_up()
        finally:
            self._waiters.remove(changed)
        return done()

    def wake(self) -> None:
        for changed in self._waiters:
            changed.set()

    def _require_up(self) -> None:
        if self.down:
            raise Unavailable("cannot reach the simulated container runtime: it is stopped")


def _checked(operation: str) -> str:
    if not hasattr(Runtime, operation):
        raise ValueError(f"the Runtime seam has no operation {operation!r}")
    return operation
