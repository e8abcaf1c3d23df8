"""When an entry of a scenario happens: `at`, `every` and `until`."""

import math

from nodeagent.model.times import format_age
from nodeagent.sim.scenario import units
from nodeagent.sim.scenario.section import Section

KEYS = "at every until"


class Schedule:
    """Of all the entries under one key, which together may happen only so often."""

    def __init__(self, duration: float, limit: int, what: str) -> None:
        self.duration = duration
        self._limit = self._room = limit
        self._what = what

    def times(self, entry: Section, copies: int = 1) -> list[float]:
        first = entry.get("at", units.duration, 0.0)
        if first >= self.duration:
            message = f"the scenario is over by then, as its duration is {format_age(self.duration)}"
            entry.refuse(("at",), message, "Choose an earlier time.")
        if (end := min(self.end(entry), self.duration)) <= first:
            entry.refuse(("until",), "this is not after the time in at", "Choose a later time.")
        every = entry.get("every", units.period, self.duration)
        count = math.ceil((end - first) / every)
        self._room -= count * copies
        if self._room < 0:
            message = f"this makes {self._limit - self._room} {self._what}, and the limit is {self._limit}"
            entry.refuse(
                ("every",) if "every" in entry else (), message, "Repeat less often, or for less long."
            )
        return [first + index * every for index in range(count)]

    def end(self, entry: Section) -> float:
        return entry.get("until", units.duration, math.inf)
