"""Learns when regular scrapers come, from nothing but the times of their visits."""

from msgspec import Struct

SHORTEST_PERIOD = 0.9  # visits closer than this are one burst
LONGEST_PERIOD = 330.0
TRUSTED_AFTER = 3  # visits on time in a row; from then on one may be missed
MAX_VISITORS = 32
MAX_BEATS = 8
MAX_STRAYS = 16


def _slack(period: float) -> float:
    """How far from its time a visit still counts as on time."""
    return min(max(0.12 * period, 0.35), 3.0)


class _Beat(Struct):
    """One regular scraper.

    Some keep a timetable, and some sleep between requests, so that any wait for an answer delays
    their next visit. We cannot tell which, so after a wait we allow for both.
    """

    period: float
    due: float
    doubt: float  # so much of `period` may be a wait
    wait: float = 0.0  # of the latest visit
    streak: int = 0
    jitter: float = 0.0

    def lives_at(self, now: float) -> bool:
        while now > self.due + self.wait + _slack(self.period):
            if self.streak < TRUSTED_AFTER:
                return False
            self.streak = 0
            self.due += self.period
        return True

    def expected(self) -> list[float]:
        earliest = self.due - max(self.jitter, self.doubt)
        return [earliest, earliest + self.period] if self.streak >= TRUSTED_AFTER else [earliest]

    def is_near(self, now: float) -> bool:
        return now >= self.due - self.doubt - _slack(self.period)

    def claim(self, now: float) -> None:
        error = now - self.due
        if not (self.doubt or self.wait):
            self.jitter = max(abs(error), 0.9 * self.jitter)
            error /= 4
        self.period = max(SHORTEST_PERIOD, self.period + error)
        self.due, self.doubt, self.wait = now + self.period, self.wait, 0.0
        self.streak += 1


class _Stray(Struct):
    """A visit that no beat explains."""

    time: float
    wait: float = 0.0


def _evenly_spaced(first: _Stray, second: _Stray, third: float) -> bool:
    """By arrivals, or by the pauses between an answer and the next request."""
    error = (third - second.time) - (second.time - first.time)
    return min(abs(error), abs(error - second.wait + first.wait)) <= _slack(third - second.time)


class _Visitor:
    """Visits that look alike. Several scrapers, and a person, may be behind them."""

    def __init__(self) -> None:
        self.beats: list[_Beat] = []
        self._strays: list[_Stray] = []  # oldest first
        self._is_new = True
        self._latest: list[_Beat | _Stray] = []  # what the latest visit belongs to

    def visit(self, now: float) -> None:
        self.forget_lapsed(now)
        if on_time := [beat for beat in self.beats if beat.is_near(now)]:
            nearest = min(on_time, key=lambda beat: abs(now - beat.due))
            nearest.claim(now)
            self._latest = [nearest]
        elif not self._strays or now - self._strays[-1].time >= SHORTEST_PERIOD:
            self._add_stray(now)

    def waited(self, seconds: float) -> None:
        for record in self._latest:
            record.wait = max(record.wait, seconds)

    def forget_lapsed(self, now: float) -> None:
        self.beats = [beat for beat in self.beats if beat.lives_at(now)]

    def _add_stray(self, now: float) -> None:
        self._strays = [s for s in self._strays[-MAX_STRAYS:] if now - s.time <= 2 * LONGEST_PERIOD]
        previous = self._previous_in_rhythm(now)
        self._strays.append(_Stray(now))
        self._latest = [self._strays[-1]]
        if previous and (period := now - previous.time) <= LONGEST_PERIOD:
            self.beats = [*self.beats[1 - MAX_BEATS :], _Beat(period, now + period, previous.wait)]
            self._latest.append(self.beats[-1])

    def _previous_in_rhythm(self, now: float) -> _Stray | None:
        if self._is_new and self._strays:
            # A newcomer's second visit is worth a guess. If it is wrong, it costs one sample.
            self._is_new = False
            return self._strays[-1]
        for second in reversed(self._strays):
            for first in self._strays:
                if first.time < second.time and _evenly_spaced(first, second, now):
                    self._strays.remove(first)
                    return second
        return None


class ScrapeSchedule:
    def __init__(self) -> None:
        self._visitors: dict[str, _Visitor] = {}  # least recently seen first

    def visit(self, who: str, now: float) -> None:
        visitor = self._visitors[who] = self._visitors.pop(who, _Visitor())
        visitor.visit(now)
        if len(self._visitors) > MAX_VISITORS:
            irregular = (name for name, other in self._visitors.items() if not other.beats and name != who)
            del self._visitors[next(irregular, next(iter(self._visitors)))]

    def waited(self, who: str, seconds: float) -> None:
        """The latest visit was kept waiting for so long."""
        if who in self._visitors:
            self._visitors[who].waited(seconds)

    def expected(self, now: float) -> list[float]:
        """The times from which visits are likely. That of a scraper that is late lies in the past."""
        for visitor in self._visitors.values():
            visitor.forget_lapsed(now)
        beats = (beat for visitor in self._visitors.values() for beat in visitor.beats)
        return [time for beat in beats for time in beat.expected()]
