"""The times at which a loop with a fixed period acts. It may sleep through those at which nothing is new."""

import asyncio
import math

from nodeagent.host.clock import Clock

_SLACK = 0.01  # seconds. A loop that wakes for a tick is a little late for it


class Ticker:
    """The first tick is now. With a period of 0, every moment is one."""

    def __init__(self, period: float, clock: Clock) -> None:
        self._period = period
        self._clock = clock
        self.started = clock.monotonic()

    async def wait(self) -> None:
        """For the next tick, unless this is one."""
        if self._period and (seconds := self.previous() + self._period - self._clock.monotonic()) > 0:
            await asyncio.sleep(seconds)

    def previous(self) -> float:
        """The last tick that has passed."""
        now = self._clock.monotonic()
        if not self._period:
            return now
        return self.started + math.floor((now - self.started - _SLACK) / self._period) * self._period
