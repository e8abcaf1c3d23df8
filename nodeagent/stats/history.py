"""What a sample owes to the one before it: times that only rise, and CPU rates."""

from msgspec import Struct
from msgspec.structs import replace

from nodeagent.host.clock import Clock
from nodeagent.stats.sample import Figures

SECOND = 10**9
MILLISECOND = 10**6
SHORTEST_WINDOW = 1 * SECOND  # less is noise
LONGEST_WINDOW = 330 * SECOND  # more is not the present rate
CATCH_UP_PACE = 0.9


class _Point(Struct, frozen=True, gc=False):
    figures: Figures
    window_start: int  # monotonic
    window_start_cpu: int


class History:
    """Call `begin`, then `settle` with each set of figures. Whatever is not settled is forgotten."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._points: dict[str, _Point] = {}
        self._earlier: dict[str, _Point] = {}
        self._shown = 0  # the time of the last sample as published
        self._monotonic = 0
        self._shift = 0
        self._wall_offset = 0
        self._latest = 0  # the latest time given to any figures
        self._floor = 0

    def begin(self) -> int:
        """Returns the time of the new sample.

        After the wall clock is set back, our times go on from where they were, a little slow, until it
        has caught up: consumers would drop samples from the past, and misjudge rates if time stood still.
        """
        wall, monotonic = int(self._clock.wall() * SECOND), int(self._clock.monotonic() * SECOND)
        least = self._shown + int((monotonic - self._monotonic) * CATCH_UP_PACE)
        self._shown, self._monotonic = max(wall, least), monotonic
        self._shift, self._wall_offset = self._shown - wall, wall - monotonic
        self._earlier, self._points = self._points, {}
        self._floor = self._latest + MILLISECOND
        return self._shown

    def settle(self, instance: str, figures: Figures) -> Figures:
        # A time ahead of the clock was taken just before the clock was set back.
        measured = min(figures.time - self._wall_offset, self._monotonic)
        time = measured + self._wall_offset + self._shift
        earlier = self._earlier.get(instance)
        if earlier is None:
            # It may carry on the series of an instance that it replaces.
            point = _Point(replace(figures, time=max(time, self._floor)), measured, figures.cpu_nanoseconds)
        elif time // MILLISECOND <= earlier.figures.time // MILLISECOND:
            point = earlier
        else:
            point = _advance(earlier, replace(figures, time=time), measured)
        self._points[instance] = point
        self._latest = max(self._latest, point.figures.time)
        return point.figures


def _advance(earlier: _Point, figures: Figures, measured: int) -> _Point:
    window = measured - earlier.window_start
    used = figures.cpu_nanoseconds - earlier.window_start_cpu
    if used >= 0 and window < SHORTEST_WINDOW:
        return replace(earlier, figures=replace(figures, nano_cores=earlier.figures.nano_cores))
    rate = used * SECOND // window if used >= 0 and window <= LONGEST_WINDOW else None
    return _Point(replace(figures, nano_cores=rate), measured, figures.cpu_nanoseconds)
