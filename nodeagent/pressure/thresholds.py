"""Which thresholds are met, which of them call for action, and which node conditions follow. Pure."""

import math
from collections.abc import Collection, Iterator, Mapping
from typing import Literal

from msgspec import Struct

from nodeagent.config.settings import EvictionSettings, Settings, Threshold
from nodeagent.model.causes import ThresholdCrossed
from nodeagent.pressure.signals import (
    CONDITIONS,
    MEMORY,
    PODS_MEMORY,
    RESOURCES,
    SignalObservation,
    format_amount,
)

Kind = Literal["hard", "soft"]

_NOTHING = Threshold("0")


class Rule(Struct, frozen=True):
    signal: str
    kind: Kind
    threshold: Threshold
    grace: float = 0.0
    minimum_reclaim: Threshold = _NOTHING

    @property
    def key(self) -> tuple[str, Kind]:
        return self.signal, self.kind

    def goal(self, capacity: int) -> int:
        """What must be available again, once the threshold has been acted on."""
        return self.threshold.of(capacity) + self.minimum_reclaim.of(capacity)


class MetThreshold(Struct, frozen=True):
    """A threshold that is met."""

    rule: Rule
    reading: SignalObservation
    since: float
    due: bool  # its grace period is over

    @property
    def cause(self) -> ThresholdCrossed:
        rule, disk = self.rule, self.reading.filesystem
        return ThresholdCrossed(rule.signal, rule.kind, rule.threshold.text, disk.mountpoint if disk else "")

    @property
    def figures(self) -> str:
        rule, reading = self.rule, self.reading
        available, needed = (
            format_amount(reading.resource, amount)
            for amount in (reading.available, rule.goal(reading.capacity))
        )
        with_what = " with evictionMinimumReclaim" if rule.minimum_reclaim.of(reading.capacity) else ""
        return f"{available} available, {needed} needed{with_what}"


class RaisedCondition(Struct, frozen=True):
    cause: ThresholdCrossed  # the most urgent of its thresholds
    relieved_at: float = math.inf  # when the last of its thresholds ceased to be met


class Assessment(Struct, frozen=True):
    breaches: tuple[MetThreshold, ...] = ()  # the most urgent first
    conditions: dict[str, RaisedCondition] = {}
    next_due: float = math.inf  # when the passing of time alone changes this

    def breach_of(self, rule: Rule) -> MetThreshold | None:
        return next((breach for breach in self.breaches if breach.rule.key == rule.key), None)

    def meets(self, rule: Rule, reading: SignalObservation) -> bool:
        """Whether a new reading meets the rule, coming after this assessment."""
        earlier = self.breach_of(rule)
        bar = rule.goal if earlier and earlier.due else rule.threshold.of
        return reading.available < bar(reading.capacity)


def rules_for(settings: Settings, containerfs_follows: str) -> list[Rule]:
    """`containerfs_follows` is nodefs or imagefs."""
    eviction = settings.eviction
    rules: list[Rule] = []
    for signal in RESOURCES:
        rules += _rules_of(signal, signal.replace("containerfs", containerfs_follows), eviction)
    given = {rule.key for rule in rules}
    if settings.cgroups.enforce_allocatable and (PODS_MEMORY, "hard") not in given:
        rules += [rule for rule in _rules_of(PODS_MEMORY, MEMORY, eviction) if rule.kind == "hard"]
    return rules


def _rules_of(signal: str, source: str, eviction: EvictionSettings) -> Iterator[Rule]:
    reclaim = eviction.minimum_reclaim.get(source, _NOTHING)
    if source in eviction.hard:
        yield Rule(signal, "hard", eviction.hard[source], 0.0, reclaim)
    if source in eviction.soft:
        yield Rule(signal, "soft", eviction.soft[source], eviction.soft_grace.get(source, 0.0), reclaim)


def assess(
    rules: list[Rule],
    readings: Mapping[str, SignalObservation],
    before: Assessment,
    transition: float,
    now: float,
    unreadable: Collection[str] = (),
) -> Assessment:
    """A rule without a reading is passed over. A signal that is `unreadable` does not end its condition."""
    breaches = []
    for rule in rules:
        if (reading := readings.get(rule.signal)) and before.meets(rule, reading):
            since = earlier.since if (earlier := before.breach_of(rule)) else now
            breaches.append(MetThreshold(rule, reading, since, due=now >= since + rule.grace))
    breaches.sort(key=_urgency)
    conditions = {
        name: RaisedCondition(raised.cause, relieved_at)
        for name, raised in before.conditions.items()
        if now < (relieved_at := min(raised.relieved_at, now)) + transition
    }
    blind = {rule.signal for rule in rules if rule.signal in unreadable}
    for name, raised in before.conditions.items():
        if raised.cause.signal in blind and math.isinf(raised.relieved_at):
            conditions[name] = raised
    for breach in reversed(breaches):
        conditions[CONDITIONS[breach.reading.resource]] = RaisedCondition(breach.cause)
    deadlines = [breach.since + breach.rule.grace for breach in breaches if not breach.due]
    deadlines += [raised.relieved_at + transition for raised in conditions.values()]
    return Assessment(tuple(breaches), conditions, min(deadlines, default=math.inf))


def _urgency(breach: MetThreshold) -> tuple[bool, bool, int]:
    rule = breach.rule
    return breach.reading.resource != "memory", rule.grace > 0, list(RESOURCES).index(rule.signal)
