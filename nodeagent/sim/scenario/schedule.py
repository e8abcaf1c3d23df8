"""When an entry of a scenario happens: `at`, `every` and `until`."""

import math

from nodeagent.model.times import format_age
from nodeagent.sim.scenario import units
from nodeagent.sim.scenario.model import Recording
from nodeagent.sim.scenario.section import Section

KEYS = "at every until"


def entries(
    top: Section, key: str, keys: str, recording: Recording | None
) -> list[tuple[Section, Recording | None]]:
    """Those under `key`, and then the recording's. That repeats as a whole, so its entries have only `at`."""
    recorded = top.section("recording", None).sections(key, keys.replace(KEYS, "at"))
    return [(entry, None) for entry in top.sections(key, keys)] + [(entry, recording) for entry in recorded]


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
        self._take(entry, count * copies, "Repeat less often, or for less long.")
        return [first + index * every for index in range(count)]

    def recorded_times(self, entry: Section, recording: Recording, copies: int = 1) -> list[float]:
        """Once in each repeat. There are none if the scenario ends before the first."""
        if (offset := entry.get("at", units.duration, 0.0)) >= recording.length:
            message = f"the recording is over by then, as its length is {units.spell_time(recording.length)}"
            entry.refuse(("at",), message, "Choose an earlier time.")
        count = recording.repeats_in(self.duration - offset)
        self._take(entry, count * copies, "Shorten the duration, so that the recording repeats less often.")
        return [recording.at + offset + index * recording.length for index in range(count)]

    def _take(self, entry: Section, count: int, remedy: str) -> None:
        self._room -= count
        if self._room < 0:
            message = f"this makes {self._limit - self._room} {self._what}, and the limit is {self._limit}"
            entry.refuse(("every",) if "every" in entry else (), message, remedy)

    def end(self, entry: Section) -> float:
        return entry.get("until", units.duration, math.inf)
