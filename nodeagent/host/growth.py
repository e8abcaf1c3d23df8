"""When to look at growing files again, so that none gets far past its limit."""

from typing import NamedTuple

_BURST_RATE = 8e6  # bytes a second that a quiet file is assumed able to reach
_SHORTEST_QUIET_PAUSE = 0.25
_SHORTEST_PAUSE = 0.02
_HALF_LIFE = 2.0  # of a remembered rate, in seconds


class _Seen(NamedTuple):
    size: int
    time: float
    rate: float


class GrowthPoller:
    def __init__(self) -> None:
        self._seen: dict[str, _Seen] = {}

    def pause(self, sizes: dict[str, int], limits: dict[str, int], now: float, slowest: float) -> float:
        """Take note of the sizes, and return the seconds until the next look."""
        self._seen = {path: _Seen(size, now, self._rate(path, size, now)) for path, size in sizes.items()}
        # With no files yet there is no limit to go by, and the first may be written fast from its start.
        smallest = min(limits.values(), default=_BURST_RATE)
        pause = max(_SHORTEST_QUIET_PAUSE, smallest / _BURST_RATE)
        for path, seen in self._seen.items():
            if seen.rate >= 1:
                pause = min(pause, (limits[path] - seen.size) / seen.rate)
        return min(slowest, max(_SHORTEST_PAUSE, pause))

    def _rate(self, path: str, size: int, now: float) -> float:
        before = self._seen.get(path)
        if before is None:
            return 0.0
        seconds = max(now - before.time, _SHORTEST_PAUSE)
        grown = size - before.size if size >= before.size else size  # it was rotated
        return max(grown / seconds, before.rate * float(0.5 ** (seconds / _HALF_LIFE)))
