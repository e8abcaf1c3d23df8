"""Acts on thresholds that are due: reclaim, measure afresh, and only then evict, one pod at a time."""

import asyncio
import math
from typing import NoReturn

from nodeagent.backoff import Backoff
from nodeagent.config.settings import Settings
from nodeagent.cri.errors import RuntimeFailure
from nodeagent.cri.view import RuntimeView
from nodeagent.host.clock import Clock
from nodeagent.journal import Journal
from nodeagent.model.event import NODE
from nodeagent.model.pod import Pod
from nodeagent.model.rules import EvictionRules
from nodeagent.pods.lifecycle.state import PodFailure
from nodeagent.pressure.evictions import Evictions
from nodeagent.pressure.local_storage import LocalStorageEvictor
from nodeagent.pressure.monitor import SETTLE_SECONDS, PressureMonitor
from nodeagent.pressure.ranking import SHORTEST_GRACE, failure_for, rank
from nodeagent.pressure.reclaim import Reclaimer
from nodeagent.pressure.thresholds import Assessment, MetThreshold
from nodeagent.pressure.usage_meter import PodUsageMeter
from nodeagent.waiting import Live, Wakeup, first_of

REST_SECONDS = 2.0
FIRST_RETRY_SECONDS = 10.0  # while nothing can be done; a change of pods or settings cuts it short
LAST_RETRY_SECONDS = 300.0
LAYOUT_PATIENCE = 20.0
# The kubelet acts on each figure once, and containerd dates these anew only as often as the signals are read.
_FROM_RUNTIME = ("imagefs", "containerfs")


class Evictor:
    def __init__(
        self,
        monitor: PressureMonitor,
        evictions: Evictions,
        meter: PodUsageMeter,
        limits: LocalStorageEvictor,
        reclaimer: Reclaimer,
        view: RuntimeView,
        settings: Live[Settings],
        clock: Clock,
        journal: Journal,
        rules: EvictionRules,
    ) -> None:
        self._monitor = monitor
        self._evictions = evictions
        self._meter = meter
        self._limits = limits
        self._reclaimer = reclaimer
        self._view = view
        self._settings = settings
        self._clock = clock
        self._journal = journal
        self._rules = rules
        self._one_eviction = asyncio.Lock()
        self._urgent = asyncio.Event()  # set while a hard threshold is met
        monitor.assessment.subscribe(self._note_urgency)

    async def run(self, for_disks: bool) -> NoReturn:
        """Run it for disks and for the rest side by side, so that memory never waits for a slow reclaim."""
        wakeup, backoff = Wakeup(), Backoff(FIRST_RETRY_SECONDS, LAST_RETRY_SECONDS)
        due: Live[set[tuple[str, str]]] = Live(set())
        assessment = self._monitor.assessment
        assessment.subscribe(
            lambda: due.replace({b.rule.key for b in self._due(assessment.value, for_disks)})
        )
        for source in (due, self._settings):
            source.subscribe(wakeup.set)
        self._view.listing.subscribe(lambda: wakeup.set() if self._due(assessment.value, for_disks) else None)
        while True:
            await self._view.connected()
            if not self._due(assessment.value, for_disks):
                backoff.reset()
                await wakeup.wait()
            elif await self._round(for_disks):
                backoff.reset()
                if all(
                    b.rule.signal.startswith(_FROM_RUNTIME) for b in self._due(assessment.value, for_disks)
                ):
                    await self._monitor.readings.wait()
            else:
                await asyncio.sleep(REST_SECONDS)
                await wakeup.wait(min(backoff.next(), self._until_more_can_go()))
                await self._monitor.readings.wait()

    def _due(self, assessment: Assessment, for_disks: bool) -> list[MetThreshold]:
        due = [breach for breach in assessment.breaches if breach.due]
        if self._rules.disks_wait_for_memory:
            due = [breach for breach in due if breach.reading.resource == "memory"] or due
        return [breach for breach in due if bool(breach.reading.filesystem) == for_disks]

    def _until_more_can_go(self) -> float:
        """With a period, backing off may only skip the rounds that would do nothing."""
        seconds = self._reclaimer.next_reclaimable - self._clock.monotonic()
        return max(0, seconds) if self._rules.period and seconds > -REST_SECONDS else math.inf

    async def _round(self, for_disks: bool) -> bool:
        """True if a pod was evicted."""
        seen = set()
        for breach in self._due(await self._monitor.look(), for_disks):
            # Signals of one disk with one threshold are one matter.
            filesystem, rule = breach.reading.filesystem, breach.rule
            matter = (
                filesystem.device if filesystem else rule.signal,
                breach.reading.resource,
                rule.threshold,
            )
            if matter in seen:
                continue
            seen.add(matter)
            try:
                if await self._relieve(breach):
                    if filesystem:  # a large volume can take minutes to delete, and may be enough
                        await self._monitor.settle(breach, looks=None)
                    return True
            except (RuntimeFailure, OSError) as error:
                self._journal.warning(NODE, "EvictionFailed", f"{breach.cause}, but cannot act: {error}")
        return False

    async def _relieve(self, found: MetThreshold) -> bool:
        if not (breach := await self._monitor.still(found)):
            return False
        filesystem, observer = breach.reading.filesystem, self._monitor.observer
        if (
            filesystem
            and observer.layout is None
            and self._clock.monotonic() < breach.since + LAYOUT_PATIENCE
        ):
            raise RuntimeFailure(f"it is not known which disk holds the images: {observer.layout_failure}")
        message = f"Attempting to reclaim {breach.reading.resource}: {breach.cause}"
        self._journal.warning(NODE, "EvictionThresholdMet", message)
        if filesystem:
            if not await self._reclaimer.reclaim(breach, filesystem):
                return False
            await self._limits.enforce(walk_again=True)  # a pod over its own limit goes first
            if await self._limits.has_just_evicted(within=SETTLE_SECONDS):
                await self._monitor.settle(breach)
                return True
        return await self._evict_first(breach)

    async def _evict_first(self, found: MetThreshold) -> bool:
        async with self._one_eviction:
            pass  # figures taken before another pod's grace period would be stale by its end
        if not (pods := self._evictions.candidates()):
            self._tell_nobody_can_go(found)
            return False
        measured = await self._meter.measure(pods, self._evictions.others(), found)
        async with self._one_eviction:
            if await self._limits.has_just_evicted(within=SETTLE_SECONDS):
                await self._monitor.settle(found)
            breach = await self._monitor.still(found)
            if not breach and found.reading.filesystem and self._rules.evicts_for_any_threshold:
                breach = found if await self._monitor.any_is_met() else None
            left = {pod.uid for pod in self._evictions.candidates()}
            ranked = rank(
                (each for each in measured.candidates if each.pod.uid in left), found.reading.resource
            )
            if not (breach and ranked):
                return False
            signal = breach.rule.signal
            self._evictions.metrics.stats_age.labels(signal).observe(
                self._clock.monotonic() - measured.sampled_at
            )
            failure = failure_for(breach, ranked, self._settings.value.eviction)
            await self._evict(ranked[0].pod, failure, signal)
            await self._monitor.settle(breach)
        return True

    async def _evict(self, pod: Pod, failure: PodFailure, signal: str) -> None:
        """A hard threshold cannot wait out a grace period, and what this pod holds may be enough for it."""

        async def hurry_when_urgent() -> None:
            await self._urgent.wait()
            await self._evictions.hurry(pod, failure)

        hurrying = [] if failure.grace == SHORTEST_GRACE else [hurry_when_urgent()]
        await first_of(self._evictions.evict(pod, failure, signal), *hurrying)

    def _note_urgency(self) -> None:
        if any(not breach.rule.grace for breach in self._monitor.assessment.value.breaches):
            self._urgent.set()
        else:
            self._urgent.clear()

    def _tell_nobody_can_go(self, breach: MetThreshold) -> None:
        message = f"{breach.cause}, but no pod may be evicted."
        has_static = any(pod.is_static for pod in self._evictions.running())
        if has_static and not self._settings.value.eviction.evict_static_pods:
            message += " Static pods are critical unless nodeagent.evictStaticPods is true."
        self._journal.warning(NODE, "NothingToEvict", message)
