"""Answers `nodeagent pressure`."""

import math
from collections.abc import Collection, Mapping

from nodeagent.config.settings import Settings, Threshold
from nodeagent.host.clock import Clock
from nodeagent.model.times import rfc3339
from nodeagent.pressure.monitor import PressureMonitor
from nodeagent.pressure.observer import SignalObserver
from nodeagent.pressure.overrides import Overrides
from nodeagent.pressure.reports import (
    ConditionReport,
    OverrideReport,
    PressureReport,
    SignalReport,
    ThresholdReport,
)
from nodeagent.pressure.signals import RESOURCES, SignalObservation
from nodeagent.pressure.thresholds import Assessment, RaisedCondition
from nodeagent.waiting import Live


class PressureControl:
    def __init__(
        self,
        monitor: PressureMonitor,
        overrides: Overrides,
        real: SignalObserver,
        settings: Live[Settings],
        clock: Clock,
    ) -> None:
        """`real` reads the host without overrides."""
        self._monitor = monitor
        self._overrides = overrides
        self._real = real
        self._settings = settings
        self._clock = clock

    async def impose(self, figures: Mapping[str, Threshold], seconds: float) -> PressureReport:
        """Raises Refusal."""
        await self._real.find_layout()
        self._overrides.impose(figures, await self._real.read(), seconds)
        return await self.report()

    async def clear(self, signals: Collection[str]) -> PressureReport:
        self._overrides.clear(signals)
        return await self.report()

    async def report(self) -> PressureReport:
        assessment = await self._monitor.look()
        readings = self._monitor.observer.latest
        return PressureReport(
            observe_only=self._settings.value.mode == "observe",
            signals=tuple(self._signal(readings[name], assessment) for name in RESOURCES if name in readings),
            conditions=tuple(self._condition(*each) for each in sorted(assessment.conditions.items())),
            overrides=tuple(
                OverrideReport(o.signal, o.value, o.until) for o in self._overrides.in_force.value
            ),
        )

    def _signal(self, reading: SignalObservation, assessment: Assessment) -> SignalReport:
        thresholds = []
        for rule in self._monitor.rules:
            if rule.signal == reading.signal:
                breach = assessment.breach_of(rule)
                state = "Clear" if breach is None else "Due" if breach.due else "InGrace"
                amount = rule.threshold.of(reading.capacity)
                thresholds.append(ThresholdReport(rule.kind, rule.threshold.text, amount, rule.grace, state))
        mountpoint = reading.filesystem.mountpoint if reading.filesystem else ""
        return SignalReport(
            reading.signal, reading.available, reading.capacity, mountpoint, tuple(thresholds)
        )

    def _condition(self, name: str, raised: RaisedCondition) -> ConditionReport:
        left = raised.relieved_at + self._settings.value.eviction.transition_period - self._clock.monotonic()
        return ConditionReport(
            name, str(raised.cause), "" if math.isinf(left) else rfc3339(self._clock.wall() + left)
        )
