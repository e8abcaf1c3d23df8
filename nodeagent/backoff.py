"""Exponential back-off and the token bucket. Both go by the event loop's time, so also by virtual time."""

import asyncio
from random import Random

_LEAST_JITTERED = 0.75  # of a delay


def next_delay(last: float, first: float, longest: float) -> float:
    """For a caller that keeps the last delay itself. 0 stands for none yet."""
    return min(max(2 * last, first), longest)


class Backoff:
    """Delays that double. `jitter` makes each up to a quarter shorter, so that clients fall out of step."""

    def __init__(self, first: float, longest: float, jitter: Random | None = None) -> None:
        self._first, self._longest, self._jitter = first, longest, jitter
        self.upcoming = next_delay(0, first, longest)  # before jitter

    def next(self) -> float:
        delay, self.upcoming = self.upcoming, next_delay(self.upcoming, self._first, self._longest)
        return delay * self._jitter.uniform(_LEAST_JITTERED, 1) if self._jitter else delay

    async def sleep(self) -> None:
        await asyncio.sleep(self.next())

    def reset(self) -> None:
        self.upcoming = next_delay(0, self._first, self._longest)


class TokenBucket:
    """`rate` tokens a second, of which `burst`, at least one, can be saved up. A rate of 0 means no limit."""

    def __init__(self, rate: float, burst: int) -> None:
        self._spent = 0.0  # more than the burst while callers wait
        self._counted_at = 0.0
        self.set_limits(rate, burst)

    def set_limits(self, rate: float, burst: int) -> None:
        """What has been spent stays spent, up to the new burst."""
        self._rate, self._burst = rate, max(burst, 1)
        self._spent = min(self._spent, self._burst)

    def try_take(self) -> bool:
        if not self._rate:
            return True
        now = asyncio.get_running_loop().time()
        self._spent = max(0.0, self._spent - (now - self._counted_at) * self._rate)
        self._counted_at = now
        if self._spent + 1 > self._burst:
            return False
        self._spent += 1
        return True

    async def take(self) -> None:
        """Callers are served in the order in which they came."""
        if self.try_take():
            return
        self._spent += 1
        try:
            await asyncio.sleep((self._spent - self._burst) / self._rate)
        except asyncio.CancelledError:
            self._spent -= 1
            raise
