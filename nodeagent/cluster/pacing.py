"""Rate limits and pauses between attempts."""

import asyncio
import random


class TokenBucket:
    """`rate` tokens a second, of which `burst` can be saved up. A rate of 0 means no limit."""

    def __init__(self, rate: float, burst: int) -> None:
        self._rate, self._burst = rate, max(burst, 1)
        self._tokens = float(self._burst)
        self._counted_at = asyncio.get_running_loop().time()

    def try_take(self) -> bool:
        self._refill()
        if self._tokens < 1:
            return not self._rate
        self._tokens -= 1
        return True

    async def take(self) -> None:
        """Callers are served in the order in which they came."""
        if self.try_take():
            return
        self._tokens -= 1
        try:
            await asyncio.sleep(-self._tokens / self._rate)
        except asyncio.CancelledError:
            self._tokens += 1
            raise

    def _refill(self) -> None:
        now = asyncio.get_running_loop().time()
        self._tokens = min(self._burst, self._tokens + (now - self._counted_at) * self._rate)
        self._counted_at = now


class Backoff:
    """Pauses that double, with jitter so that many watches do not come back all at once."""

    def __init__(self, first: float = 0.2, longest: float = 7.0) -> None:
        self._first, self._longest = first, longest
        self._next = first

    def next(self) -> float:
        pause, self._next = self._next, min(self._next * 2, self._longest)
        return pause * random.uniform(0.75, 1.0)

    async def sleep(self) -> None:
        await asyncio.sleep(self.next())

    def reset(self) -> None:
        self._next = self._first
