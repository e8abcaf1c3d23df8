"""Holds the signals against the thresholds, and raises and clears the node's conditions. It never acts."""

import asyncio
import itertools
import math
from collections import defaultdict
from typing import NoReturn

from nodeagent.config.settings import Settings
from nodeagent.cri.view import RuntimeView
from nodeagent.host.clock import Clock
from nodeagent.journal import Journal
from nodeagent.model.causes import ThresholdCrossed
from nodeagent.model.event import NODE
from nodeagent.model.problem import Problem
from nodeagent.pressure.observer import SignalObserver
from nodeagent.pressure.thresholds import Assessment, MetThreshold, Rule, assess, rules_for
from nodeagent.ticker import Ticker
from nodeagent.waiting import Live, Wakeup, first_of

REST_SECONDS = 0.5  # between rounds, so that a figure that hovers at a threshold costs few of them
RETRY_SECONDS = 10.0  # after failing to find or read a disk
SETTLE_SECONDS = 2.0
SETTLE_LOOKS = 10

# The kubelet's event reasons: raised, cleared.
EVENT_REASONS = {
    "MemoryPressure": ("NodeHasInsufficientMemory", "NodeHasSufficientMemory"),
    "DiskPressure": ("NodeHasDiskPressure", "NodeHasNoDiskPressure"),
    "PIDPressure": ("NodeHasInsufficientPID", "NodeHasSufficientPID"),
}


class PressureMonitor:
    def __init__(
        self,
        observer: SignalObserver,
        view: RuntimeView,
        conditions: Live[dict[str, ThresholdCrossed]],
        settings: Live[Settings],
        clock: Clock,
        journal: Journal,
        period: float,
    ) -> None:
        self.observer = observer
        self.readings = Ticker(period, clock)
        self._view = view
        self._conditions = conditions
        self._settings = settings
        self._clock = clock
        self._journal = journal
        self._one_look = asyncio.Lock()
        self._wakeup = Wakeup()
        self._layout_is_stale = True
        self._layout_retry_at = -math.inf
        self._told: list[Problem] = []
        self.rules: list[Rule] = []
        self.assessment = Live(Assessment())
        self.assessment.subscribe(self._wakeup.set)  # someone else's look can bring a new deadline
        for source in (settings, view.info, view.error, observer.places):
            source.subscribe(self._doubt_layout)
        view.listing.subscribe(self._on_listing)

    async def look(self) -> Assessment:
        """Measure afresh."""
        async with self._one_look:
            await self._renew_layout()
            readings, layout, settings = (
                await self.observer.read(),
                self.observer.layout,
                self._settings.value,
            )
            self.rules = rules_for(
                settings, "imagefs" if layout and layout.kind == "dedicated-image" else "nodefs"
            )
            transition, now = settings.eviction.transition_period, self._clock.monotonic()
            assessment = assess(
                self.rules, readings, self.assessment.value, transition, now, self.observer.unreadable
            )
            self._tell_problems()
            self._publish({name: raised.cause for name, raised in assessment.conditions.items()})
            self.assessment.replace(assessment)
            return assessment

    async def still(self, breach: MetThreshold) -> MetThreshold | None:
        """The same breach with fresh figures, if it is still due."""
        again = (await self.look()).breach_of(breach.rule)
        return again if again and again.due else None

    async def any_is_met(self) -> bool:
        """With fresh figures, whatever the grace periods, and with every minimum reclaim."""
        await self.look()
        readings = ((rule, self.observer.latest.get(rule.signal)) for rule in self.rules)
        return any(each and each.available < rule.goal(each.capacity) for rule, each in readings)

    async def settle(
        self, breach: MetThreshold, pause: float = SETTLE_SECONDS, looks: int | None = SETTLE_LOOKS
    ) -> None:
        """The runtime frees space a while after it has removed a container. Wait while the figure rises."""
        last = await self.still(breach)
        for _ in itertools.islice(itertools.count(), looks):
            if last is None:
                return
            await asyncio.sleep(pause)
            before, last = last, await self.still(breach)
            if last and last.reading.available <= before.reading.available:
                return

    def problems(self) -> list[Problem]:
        """The thresholds that cannot be watched."""
        watched = {rule.signal for rule in self.rules}
        causes = defaultdict(list)
        for signal, cause in self.observer.unreadable.items():
            if signal in watched:
                causes[cause].append(signal)
        return [
            Problem(f"Cannot read {', '.join(signals)}, so nothing is reclaimed or evicted for it: {cause}")
            for cause, signals in causes.items()
        ]

    async def run(self) -> NoReturn:
        while True:
            await self.look()
            await self._wakeup.wait(0)  # that look's own changes are no reason for another
            await asyncio.sleep(REST_SECONDS)
            if not self._layout_is_stale:
                await first_of(self._wakeup.wait(self._patience()), self.observer.wait_for(self._has_crossed))
            await self.readings.wait()

    async def _renew_layout(self) -> None:
        is_time_to_retry = self._clock.monotonic() >= self._layout_retry_at
        if self._layout_is_stale or (is_time_to_retry and not self.observer.is_complete):
            self._layout_is_stale = False
            try:
                await self.observer.find_layout()
            except asyncio.CancelledError:
                self._doubt_layout()
                raise
            self._layout_retry_at = self._clock.monotonic() + RETRY_SECONDS

    def _patience(self) -> float | None:
        seconds = self.assessment.value.next_due - self._clock.monotonic()
        if not self.observer.is_complete and not self._view.error.value:
            seconds = min(seconds, RETRY_SECONDS)
        return None if math.isinf(seconds) else seconds

    def _has_crossed(self) -> bool:
        assessment, readings = self.assessment.value, self.observer.latest
        return any(
            assessment.meets(rule, readings[rule.signal]) != bool(assessment.breach_of(rule))
            for rule in self.rules
            if rule.signal in readings
        )

    def _doubt_layout(self) -> None:
        self._layout_is_stale = True
        self._wakeup.set()

    def _on_listing(self) -> None:
        if (layout := self.observer.layout) and not layout.image_disk_known:
            self._doubt_layout()  # a running pod can show where it is

    def _tell_problems(self) -> None:
        told, self._told = self._told, self.problems()
        for problem in self._told:
            if problem not in told:
                self._journal.warning(NODE, "SignalUnavailable", problem.message)

    def _publish(self, conditions: dict[str, ThresholdCrossed]) -> None:
        before = self._conditions.value
        for name, (raised, cleared) in EVENT_REASONS.items():
            if name in conditions and name not in before:
                self._journal.normal(NODE, raised, f"{name} is raised: {conditions[name]}")
            elif name in before and name not in conditions:
                self._journal.normal(NODE, cleared, f"{name} is over")
        self._conditions.replace(conditions)
