"""The totals of a run, and the `expect` lines that hold them to account."""

import operator
import re
from collections.abc import Callable, Mapping, Sequence
from fnmatch import fnmatchcase

from msgspec import Struct

from nodeagent.config.spelling import did_you_mean, quoted
from nodeagent.model.image_reference import normalise, split_registry
from nodeagent.model.quantity import format_bytes
from nodeagent.model.times import format_age
from nodeagent.sim.scenario import units
from nodeagent.sim.scenario.outcome import ScenarioOutcome, Span


class Unit(Struct, frozen=True):
    parse: Callable[[object], float]
    show: Callable[[float], str]
    json_suffix: str = ""


class Total(Struct, frozen=True):
    label: str
    unit: Unit
    of: str = ""  # "image" or "pod", if it can be narrowed to some of those


_COUNT = Unit(units.whole(0, 10**9), lambda count: f"{count:.0f}")
_BYTES = Unit(units.size, lambda size: format_bytes(int(size)), "Bytes")
_TIME = Unit(units.duration, format_age, "Seconds")
_PERCENT = Unit(units.percent, lambda share: f"{share:.1f}%", "Percent")

TOTALS = {
    "peakDisk": Total("Peak use of the node's disk", _PERCENT),
    "peakImageDisk": Total("Peak use of the disk with the images", _PERCENT),
    "peakMemory": Total("Peak use of memory", _PERCENT),
    "timeUnderPressure": Total("Time under pressure", _TIME),
    "pulls": Total("Images pulled", _COUNT, "image"),
    "pulled": Total("Bytes pulled", _BYTES, "image"),
    "pullsAgain": Total("Images pulled again after removal", _COUNT, "image"),
    "pulledAgain": Total("Bytes pulled again", _BYTES, "image"),
    "failedPulls": Total("Failed pulls", _COUNT, "image"),
    "removals": Total("Images removed", _COUNT, "image"),
    "removalsForAge": Total("Images removed for their age", _COUNT, "image"),
    "evictions": Total("Pods evicted or preempted", _COUNT, "pod"),
    "refusals": Total("Pods refused", _COUNT, "pod"),
    "crashes": Total("Containers that crashed", _COUNT, "pod"),
    "oomKills": Total("Containers killed at their memory limit", _COUNT, "pod"),
}

_COMPARISONS = {
    "==": operator.eq,
    "!=": operator.ne,
    "<=": operator.le,
    ">=": operator.ge,
    "<": operator.lt,
    ">": operator.gt,
}
_LINE = re.compile(r"(\w+)(?: of ([^ <>=!]+))? ?(==|!=|<=|>=|<|>) ?([^<>=]+)")


class Expectation(Struct, frozen=True):
    text: str
    line: int
    total: str
    names: frozenset[str] | None  # None: all
    comparison: str
    bound: float


class Check(Struct, frozen=True, rename="camel"):
    expect: str
    line: int
    met: bool
    actual: float
    shown: str


def parse_expectation(value: object, line: int, names: Mapping[str, Sequence[str]]) -> Expectation:
    """`names` has the scenario's, under "image" and "pod". Raises ValueError."""
    text = " ".join(str(value).split())
    if not isinstance(value, str) or not (parts := _LINE.fullmatch(text)):
        raise ValueError(
            f"{quoted(value)} is not a comparison; write one such as '- evictions == 0' or '- peakDisk < 90%'"
        )
    name, pattern, comparison, bound = parts.groups()
    if name not in TOTALS:
        remedy = did_you_mean(name, TOTALS, f"The totals are: {', '.join(TOTALS)}.")
        raise ValueError(f"no total is called {quoted(name)}. {remedy}")
    total = TOTALS[name]
    if pattern and not total.of:
        raise ValueError(f"{name} is of the whole node; leave out 'of'")
    matching = _matching(pattern, total.of, names[total.of]) if pattern else None
    return Expectation(text, line, name, matching, comparison, total.unit.parse(bound))


def _matching(pattern: str, kind: str, names: Sequence[str]) -> frozenset[str]:
    """A pattern that matches nothing would make a check that cannot fail."""
    patterns = [pattern]
    if kind == "image":
        patterns.append(
            "/".join(split_registry(pattern)) if set("*?[") & set(pattern) else normalise(pattern)
        )
    if found := frozenset(name for name in names if any(fnmatchcase(name, each) for each in patterns)):
        return found
    raise ValueError(
        f"{quoted(pattern)} matches no {kind} of this scenario. {did_you_mean(pattern, names)}".strip()
    )


def totals_of(outcome: ScenarioOutcome) -> dict[str, float]:
    peaks = {"peakDisk": outcome.disks[0], "peakImageDisk": outcome.disks[-1], "peakMemory": outcome.memory}
    totals = {name: _sum(outcome, name, None) for name in TOTALS}
    totals |= {name: round(100 * gauge.peak / gauge.capacity, 1) for name, gauge in peaks.items()}
    return totals | {"timeUnderPressure": round(_covered([span for span, _ in outcome.pressure]))}


def check(expectation: Expectation, outcome: ScenarioOutcome) -> Check:
    name, names = expectation.total, expectation.names
    actual = _sum(outcome, name, names) if names else totals_of(outcome)[name]
    met = _COMPARISONS[expectation.comparison](actual, expectation.bound)
    return Check(expectation.text, expectation.line, met, actual, TOTALS[name].unit.show(actual))


def _sum(outcome: ScenarioOutcome, total: str, names: frozenset[str] | None) -> float:
    return sum(t.amount for t in outcome.tallies if t.total == total and (names is None or t.name in names))


def _covered(spans: Sequence[Span]) -> float:
    """Time in which spans overlap counts once."""
    covered = reached = 0.0
    for span in sorted(spans, key=lambda span: span.start):
        covered += max(0.0, span.end - max(span.start, reached))
        reached = max(reached, span.end)
    return covered
