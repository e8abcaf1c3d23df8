"""Decides when to sample: only for someone, and just before a regular scraper comes."""

import asyncio
import contextlib
import logging
import math
import zlib
from abc import ABC, abstractmethod
from typing import Generic, NoReturn, TypeVar

from nodeagent.cri.errors import RuntimeFailure, Unavailable
from nodeagent.host.clock import Clock
from nodeagent.host.seam import Host
from nodeagent.stats.scrape_schedule import LONGEST_PERIOD, ScrapeSchedule
from nodeagent.stats.warnings import StatsWarnings
from nodeagent.waiting import Wakeup

T = TypeVar("T")
Form = TypeVar("Form", bound=str)

MAX_AGE = 15.0  # a request that finds anything older waits for a new sample
MAX_AGE_OF_FAILURE = 1.0
FRESH_ENOUGH = 5.0  # no sample is planned for a visit that will find one younger than this
PATIENCE_SECONDS = 8.0  # scrapers give up at 10
# A planned sample should land this long before the visit, plus as long as it takes, in case it is slower.
MARGIN_SECONDS = 1.0
MAX_MARGIN_SECONDS = 4.0  # under FRESH_ENOUGH, so that it serves the visit it was planned for

log = logging.getLogger(__name__)


def compress(body: bytes) -> bytes:
    return zlib.compress(body, level=1, wbits=16 + zlib.MAX_WBITS)  # gzip's framing


class SampleResult(Generic[T]):
    """A sample, or the reason that there is none."""

    def __init__(self, sample: T | None, error: str = "") -> None:
        self.sample = sample
        self.error = error
        self.bodies: dict[tuple[str, bool], bytes] = {}  # by form, and whether compressed
        self.rendering = asyncio.Lock()


class SampleScheduler(ABC, Generic[T, Form]):
    """Each sample is rendered ahead of the visit, in the forms that were asked for lately."""

    def __init__(self, host: Host, clock: Clock) -> None:
        self._host = host
        self._clock = clock
        self._rhythm = ScrapeSchedule()
        self._failed_samples = StatsWarnings()
        self._wakeup = Wakeup()
        self._latest: SampleResult[T] | None = None
        self._begun_at = -math.inf
        self._serves_until = -math.inf
        self._expires_at = -math.inf
        self._lead = MARGIN_SECONDS
        self._wanted = False
        self._landed = asyncio.Event()  # replaced after each sample
        self._asked_at: dict[tuple[Form, bool], float] = {}

    @abstractmethod
    async def _collect(self) -> T:
        """One call at a time. Raises RuntimeFailure or OSError."""

    @abstractmethod
    async def _render(self, sample: T | None, form: Form) -> bytes: ...

    def _rest(self) -> None:
        """Nobody is expected any more."""
        self._latest = None

    async def snapshot(self, visitor: str = "") -> SampleResult[T]:
        """`visitor` tells one scraper from another; give it to have the caller's rhythm learnt."""
        now = self._clock.monotonic()
        if visitor:
            self._rhythm.visit(visitor, now)
            self._wakeup.set()
        if self._latest and now < self._expires_at:
            return self._latest
        self._wanted = True
        self._wakeup.set()
        landed = self._landed
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(PATIENCE_SECONDS):
                await landed.wait()
        self._rhythm.waited(visitor, self._clock.monotonic() - now)
        # Old figures do no harm, since they carry their times, unless they are all there will ever be.
        if self._latest and (landed.is_set() or now - self._expires_at < MAX_AGE):
            return self._latest
        return SampleResult(None, f"no sample within {PATIENCE_SECONDS:g} s")

    async def answer(self, form: Form, visitor: str = "", gzip: bool = False) -> tuple[bytes, str]:
        """The body, and the reason if there was no sample for it."""
        self._asked_at[form, gzip] = self._clock.monotonic()
        taken = await self.snapshot(visitor)
        return await self._body(taken, form, gzip), taken.error

    async def fresh(self) -> SampleResult[T]:
        """A sample begun after this call, for decisions that cannot be taken back."""
        asked = self._clock.monotonic()
        while self._latest is None or self._begun_at < asked:
            self._wanted = True
            self._wakeup.set()
            await self._landed.wait()
        return self._latest

    async def run(self) -> NoReturn:
        while True:
            wait = 0.0 if self._wanted else self._time_to_next_sample()
            if wait is None:
                await self._idle()
            elif wait > 0:
                await self._wakeup.wait(wait)
            else:
                await self._sample()

    def _forms_in_demand(self) -> list[tuple[Form, bool]]:
        since = self._clock.monotonic() - LONGEST_PERIOD
        return sorted(wish for wish, asked_at in self._asked_at.items() if asked_at > since)

    def _time_to_next_sample(self) -> float | None:
        now = self._clock.monotonic()
        unserved = [visit for visit in self._rhythm.expected(now) if visit > self._serves_until]
        return min(unserved) - self._lead - now if unserved else None

    async def _idle(self) -> None:
        useful_for = self._expires_at + MAX_AGE - self._clock.monotonic()
        if not await self._wakeup.wait(max(0, useful_for) if self._latest else None):
            self._rest()

    async def _sample(self) -> None:
        begun = self._clock.monotonic()
        taken: SampleResult[T]
        try:
            taken = SampleResult(await self._collect())
            self._failed_samples.keep_only(())
        except (RuntimeFailure, OSError) as error:
            if not isinstance(error, Unavailable):  # an outage is reported once, elsewhere
                self._failed_samples.make("", "cannot take a sample", error)
            taken = SampleResult(None, str(error) or type(error).__name__)
        for form, gzip in self._forms_in_demand():
            await self._body(taken, form, gzip)
        ended = self._clock.monotonic()
        took = ended - begun
        self._latest = taken
        self._begun_at = begun
        self._serves_until = ended + FRESH_ENOUGH
        self._expires_at = ended + MAX_AGE_OF_FAILURE
        if taken.sample:
            self._expires_at = max(self._expires_at, begun + MAX_AGE)
        self._lead = took + min(MARGIN_SECONDS + took, MAX_MARGIN_SECONDS)
        log.debug("sampled", extra={"fields": {"seconds": round(took, 3), "by": type(self).__name__}})
        self._wanted = False
        self._landed.set()
        self._landed = asyncio.Event()

    async def _body(self, taken: SampleResult[T], form: Form, gzip: bool) -> bytes:
        bodies = taken.bodies
        if (form, gzip) not in bodies:
            async with taken.rendering:
                if (form, gzip) not in bodies:
                    plain = bodies.get((form, False)) or await self._render(taken.sample, form)
                    bodies[form, gzip] = await self._host.offload(compress, plain) if gzip else plain
        return bodies[form, gzip]
