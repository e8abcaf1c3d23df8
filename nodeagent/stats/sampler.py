"""Decides when to sample: only for someone, and just before a regular scraper comes."""

import asyncio
import contextlib
import functools
import logging
import math
from typing import NoReturn

from nodeagent.config.settings import Settings
from nodeagent.cri.errors import RuntimeFailure
from nodeagent.cri.runtime import RuntimeReader
from nodeagent.cri.view import RuntimeView
from nodeagent.host.clock import Clock
from nodeagent.host.seam import Host
from nodeagent.images.layout import LayoutFinder
from nodeagent.journal import Journal
from nodeagent.stats.collector import SampleCollector
from nodeagent.stats.resource_metrics import render_resource_metrics
from nodeagent.stats.rhythm import Rhythm
from nodeagent.stats.sample import Sample
from nodeagent.stats.summary import render_summary
from nodeagent.waiting import Live, Wakeup

MAX_AGE = 15.0  # a request that finds anything older waits for a new sample
MAX_AGE_OF_FAILURE = 1.0
FRESH_ENOUGH = 5.0  # no sample is planned for a visit that will find one younger than this
PATIENCE_SECONDS = 8.0  # scrapers give up at 10
# A planned sample should land this long before the visit, plus as long as it takes, in case it is slower.
MARGIN_SECONDS = 1.0
MAX_MARGIN_SECONDS = 4.0  # under FRESH_ENOUGH, so that it serves the visit it was planned for

log = logging.getLogger(__name__)


class Snapshot:
    """A sample with its texts, or the reason that there is none."""

    def __init__(self, sample: Sample | None, error: str = "") -> None:
        self.sample = sample
        self.error = error
        self.resource_metrics = render_resource_metrics(sample)

    @functools.cached_property
    def summary(self) -> bytes | None:
        return render_summary(self.sample, only_cpu_and_memory=False) if self.sample else None

    @functools.cached_property
    def cpu_and_memory_summary(self) -> bytes | None:
        return render_summary(self.sample, only_cpu_and_memory=True) if self.sample else None


class Sampler:
    def __init__(
        self,
        runtime: RuntimeReader,
        view: RuntimeView,
        host: Host,
        layouts: LayoutFinder,
        settings: Live[Settings],
        clock: Clock,
        journal: Journal,
    ) -> None:
        self._collector = SampleCollector(runtime, view, host, layouts, settings, clock, journal)
        self._clock = clock
        self._rhythm = Rhythm()
        self._wakeup = Wakeup()
        self._latest = Snapshot(None, "no sample yet")
        self._begun_at = -math.inf
        self._serves_until = -math.inf
        self._expires_at = -math.inf
        self._lead = MARGIN_SECONDS
        self._wanted = False
        self._landed = asyncio.Event()  # replaced after each sample

    async def snapshot(self, visitor: str = "") -> Snapshot:
        """`visitor` tells one scraper from another; give it to have the caller's rhythm learnt."""
        now = self._clock.monotonic()
        if visitor:
            self._rhythm.visit(visitor, now)
            self._wakeup.set()
        if now < self._expires_at:
            return self._latest
        self._wanted = True
        self._wakeup.set()
        landed = self._landed
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(PATIENCE_SECONDS):
                await landed.wait()
        self._rhythm.waited(visitor, self._clock.monotonic() - now)
        # Old figures do no harm, since they carry their times, unless they are all there will ever be.
        if landed.is_set() or now - self._expires_at < MAX_AGE:
            return self._latest
        return Snapshot(None, f"no sample within {PATIENCE_SECONDS:g} s")

    async def fresh(self) -> Snapshot:
        """A sample begun after this call, for decisions that cannot be taken back."""
        asked = self._clock.monotonic()
        while self._begun_at < asked:
            self._wanted = True
            self._wakeup.set()
            await self._landed.wait()
        return self._latest

    async def run(self) -> NoReturn:
        while True:
            wait = 0.0 if self._wanted else self._time_to_next_sample()
            if wait is None or wait > 0:
                await self._wakeup.wait(wait)
            else:
                await self._sample()

    def _time_to_next_sample(self) -> float | None:
        now = self._clock.monotonic()
        unserved = [visit for visit in self._rhythm.expected(now) if visit > self._serves_until]
        return min(unserved) - self._lead - now if unserved else None

    async def _sample(self) -> None:
        begun = self._clock.monotonic()
        try:
            self._latest = Snapshot(await self._collector.collect())
        except (RuntimeFailure, OSError) as error:
            self._latest = Snapshot(None, str(error) or type(error).__name__)
        ended = self._clock.monotonic()
        took = ended - begun
        self._begun_at = begun
        self._serves_until = ended + FRESH_ENOUGH
        self._expires_at = ended + MAX_AGE_OF_FAILURE
        if self._latest.sample:
            self._expires_at = max(self._expires_at, begun + MAX_AGE)
        self._lead = took + min(MARGIN_SECONDS + took, MAX_MARGIN_SECONDS)
        log.debug("sampled", extra={"fields": {"seconds": round(took, 3)}})
        self._wanted = False
        self._landed.set()
        self._landed = asyncio.Event()
