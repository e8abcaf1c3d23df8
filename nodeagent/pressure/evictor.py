"""Acts on thresholds that are due: reclaim, measure afresh, and only then evict, one pod at a time."""

import asyncio
import contextlib
from typing import NoReturn

from nodeagent.config.settings import Settings
from nodeagent.cri.errors import RuntimeFailure
from nodeagent.cri.view import RuntimeView
from nodeagent.host.clock import Clock
from nodeagent.images.collector import ImageCollector
from nodeagent.journal import Journal
from nodeagent.model.event import NODE
from nodeagent.model.pod import Pod
from nodeagent.pods.lifecycle.situation import Verdict
from nodeagent.pods.manager import PodManager
from nodeagent.pressure.evictions import CLEANUP_SECONDS, Evictions
from nodeagent.pressure.limit_keeper import LimitKeeper
from nodeagent.pressure.monitor import PressureMonitor
from nodeagent.pressure.racing import first_of
from nodeagent.pressure.ranking import SHORTEST_GRACE, rank, verdict_for
from nodeagent.pressure.signals import Filesystem
from nodeagent.pressure.thresholds import Assessment, Breach
from nodeagent.pressure.weighing import Scales
from nodeagent.waiting import Live, Wakeup

REST_SECONDS = 2.0
FIRST_RETRY_SECONDS = 10.0  # while nothing can be done; a change of pods or settings cuts it short
LAST_RETRY_SECONDS = 300.0
SETTLE_SECONDS = 2.0
SETTLE_LOOKS = 10
SOURCE_PATIENCE = 60.0


class Evictor:
    def __init__(
        self,
        monitor: PressureMonitor,
        evictions: Evictions,
        scales: Scales,
        limits: LimitKeeper,
        manager: PodManager,
        images: ImageCollector,
        view: RuntimeView,
        settings: Live[Settings],
        clock: Clock,
        journal: Journal,
    ) -> None:
        self._monitor = monitor
        self._evictions = evictions
        self._scales = scales
        self._limits = limits
        self._manager = manager
        self._images = images
        self._view = view
        self._settings = settings
        self._clock = clock
        self._journal = journal
        self._one_eviction = asyncio.Lock()
        self._urgent = asyncio.Event()  # set while a hard threshold is met
        monitor.assessment.subscribe(self._note_urgency)

    async def run(self, for_disks: bool) -> NoReturn:
        """Run it for disks and for the rest side by side, so that memory never waits for a slow reclaim."""
        wakeup, delay = Wakeup(), FIRST_RETRY_SECONDS
        due: Live[set[tuple[str, str]]] = Live(set())
        assessment = self._monitor.assessment
        assessment.subscribe(lambda: due.replace({b.rule.key for b in _due(assessment.value, for_disks)}))
        for source in (due, self._view.listing, self._settings):
            source.subscribe(wakeup.set)
        while True:
            await self._view.connected()
            if not _due(assessment.value, for_disks):
                delay = FIRST_RETRY_SECONDS
                await wakeup.wait()
            elif await self._round(for_disks):
                delay = FIRST_RETRY_SECONDS
            else:
                await asyncio.sleep(REST_SECONDS)
                await wakeup.wait(delay)
                delay = min(2 * delay, LAST_RETRY_SECONDS)

    async def _round(self, for_disks: bool) -> bool:
        """True if a pod was evicted."""
        seen = set()
        for breach in _due(await self._monitor.look(), for_disks):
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
                    return True
            except (RuntimeFailure, OSError) as error:
                self._journal.warning(NODE, "EvictionFailed", f"{breach.headline}, but cannot act: {error}")
        return False

    async def _relieve(self, found: Breach) -> bool:
        if not (breach := await self._still(found)):
            return False
        filesystem = breach.reading.filesystem
        if filesystem and self._monitor.sensors.layout is None:
            raise RuntimeFailure("the runtime has not said which disk holds its images")
        message = f"The node must free {breach.reading.resource}: {breach.headline}"
        self._journal.warning(NODE, "EvictionThresholdMet", message)
        if filesystem:
            if not await self._reclaim(breach, filesystem):
                return False
            if await self._limits.enforce(walk_again=True):  # a pod over its own limit goes first
                await self._settle(breach)
                return True
        return await self._evict_first(breach)

    async def _reclaim(self, breach: Breach, filesystem: Filesystem) -> bool:
        """True if that is all that can be reclaimed, and it was not enough."""
        if filesystem.holds_layers and await self._remove_dead_containers():
            await self._settle(breach)
        if filesystem.holds_images and await self._still(breach):
            if self._images.awaits_pods and self._clock.monotonic() < breach.since + SOURCE_PATIENCE:
                return False  # just after a start; images may yet be enough
            goal = breach.rule.goal(breach.reading.capacity)
            available, inodes_free = (0, goal) if breach.reading.resource == "inodes" else (goal, 0)
            await self._images.reclaim(filesystem.path, available, breach.headline, inodes_free)
        if await self._still(breach):
            return True
        self._journal.normal(NODE, "Reclaimed", f"{breach.headline}; enough is free now without an eviction")
        return False

    async def _remove_dead_containers(self) -> bool:
        """True if any may have gone."""
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(CLEANUP_SECONDS):
                return await self._manager.remove_dead_containers() > 0
        return True

    async def _evict_first(self, found: Breach) -> bool:
        async with self._one_eviction:
            pass  # figures taken before another pod's grace period would be stale by its end
        if not (pods := self._evictions.candidates()):
            self._tell_nobody_can_go(found)
            return False
        weighed = await self._scales.weigh(pods, found)
        async with self._one_eviction:
            if await self._limits.has_just_evicted(within=SETTLE_SECONDS):
                await self._settle(found)
            breach = await self._still(found)
            left = {pod.uid for pod in self._evictions.candidates()}
            ranked = rank(
                (each for each in weighed.candidates if each.pod.uid in left), found.reading.resource
            )
            if not (breach and ranked):
                return False
            signal = breach.rule.signal
            self._evictions.metrics.stats_age.labels(signal).observe(
                self._clock.monotonic() - weighed.sampled_at
            )
            verdict = verdict_for(breach, ranked, self._settings.value.eviction)
            await self._evict(ranked[0].pod, verdict, signal)
            await self._settle(breach)
        return True

    async def _evict(self, pod: Pod, verdict: Verdict, signal: str) -> None:
        """A hard threshold cannot wait out a grace period, and what this pod holds may be enough for it."""

        async def hurry_when_urgent() -> None:
            await self._urgent.wait()
            await self._evictions.hurry(pod, verdict)

        hurrying = [] if verdict.grace == SHORTEST_GRACE else [hurry_when_urgent()]
        await first_of(self._evictions.evict(pod, verdict, signal), *hurrying)

    def _note_urgency(self) -> None:
        if any(not breach.rule.grace for breach in self._monitor.assessment.value.breaches):
            self._urgent.set()
        else:
            self._urgent.clear()

    def _tell_nobody_can_go(self, breach: Breach) -> None:
        message = f"{breach.headline}, but no pod may be evicted."
        has_static = any(pod.is_static for pod in self._evictions.running())
        if has_static and not self._settings.value.eviction.evict_static_pods:
            message += " Static pods are critical unless nodeagent.evictStaticPods is true."
        self._journal.warning(NODE, "NothingToEvict", message)

    async def _still(self, breach: Breach) -> Breach | None:
        """The same breach with fresh figures, if it is still due."""
        again = (await self._monitor.look()).breach_of(breach.rule)
        return again if again and again.due else None

    async def _settle(self, breach: Breach) -> None:
        """The runtime frees space a while after it has removed a container. Wait while the figure rises."""
        last = await self._still(breach)
        for _ in range(SETTLE_LOOKS):
            if last is None:
                return
            await asyncio.sleep(SETTLE_SECONDS)
            before, last = last, await self._still(breach)
            if last and last.reading.available <= before.reading.available:
                return


def _due(assessment: Assessment, for_disks: bool) -> list[Breach]:
    return [b for b in assessment.breaches if b.due and bool(b.reading.filesystem) == for_disks]
