"""When each image was first seen and last used. It outlives the agent, and losing it only delays removals."""

import asyncio
import contextlib
from collections.abc import Iterable

from msgspec import Struct

from nodeagent.host.clock import Clock
from nodeagent.host.seam import Host
from nodeagent.journal import Journal
from nodeagent.model.rules import OWN_RULES, ImageGcRules
from nodeagent.state import StateFile
from nodeagent.ticker import Ticker

FILE_NAME = "images.json"
FORMAT = 1


class Moment(Struct, frozen=True, gc=False):
    uptime: float  # on this boot's monotonic clock, so negative if it was before the boot; decides
    wall: float  # only shown


class ImageRecord(Struct, frozen=True, rename="camel", omit_defaults=True, gc=False):
    first_seen: Moment
    last_used: Moment | None = None
    in_use: bool = False  # stays set until the image is seen unused, so a long use needs no writes

    @property
    def idle_since(self) -> float:
        return (self.last_used or self.first_seen).uptime


class _Saved(Struct, frozen=True, rename="camel"):
    boot_id: str
    uptime: float
    images: dict[str, ImageRecord]


class ImageRecords:
    def __init__(
        self,
        host: Host,
        clock: Clock,
        journal: Journal,
        state_dir: str,
        rules: ImageGcRules = OWN_RULES.image_gc,
    ) -> None:
        self._host = host
        self._clock = clock
        self._rules = rules
        self.rounds = Ticker(rules.period, clock)
        self._surveyed_at = self.rounds.started
        self._path = f"{state_dir}/{FILE_NAME}"
        self._file = StateFile(host, journal, self._path, _Saved, FORMAT)
        self._by_image: dict[str, ImageRecord] = {}
        self._io = asyncio.Lock()
        self._loaded = False
        self._is_first_survey = True
        self.undated: set[str] = set()  # found at the start without a record: they may be of any age
        self.unsaved = False
        self.saved_at = clock.monotonic()

    async def load(self) -> None:
        """Reads the file the first time it is called."""
        if self._loaded:
            return
        async with self._io:
            if not self._loaded:
                saved = await self._file.load() if self._rules.keeps_ages else None
                self._by_image = self._restore(saved) if saved else {}
                self._loaded = True

    def note(self, image_id: str, in_use: bool, was_used: bool) -> ImageRecord:
        """Record a sighting. `was_used`: it has been in use at some time since the last one."""
        now = Moment(self._clock.monotonic(), self._clock.wall())
        before = self._by_image.get(image_id)
        record = before or ImageRecord(now)
        if before is None and self._is_first_survey and self._rules.keeps_ages:
            self.undated.add(image_id)
        if in_use != record.in_use or (was_used and not in_use and self._rules.sees_every_use):
            record = ImageRecord(record.first_seen, now if in_use else self._end_of_use(now), in_use)
        if record is not before:
            self._by_image[image_id] = record
            self.unsaved = True
        return record

    def forget(self, image_ids: Iterable[str]) -> None:
        for image_id in image_ids:
            self.undated.discard(image_id)
            if self._by_image.pop(image_id, None):
                self.unsaved = True

    def keep_only(self, image_ids: Iterable[str]) -> None:
        """Ends a survey."""
        self._is_first_survey, self._surveyed_at = False, self._clock.monotonic()
        self.forget(self._by_image.keys() - image_ids)

    async def save(self) -> None:
        async with self._io:
            if not self._loaded:
                return
            self.unsaved, self.saved_at = False, self._clock.monotonic()
            saved = _Saved(self._clock.boot_id, self.saved_at, dict(self._by_image))
            if not await self._file.save(saved):
                self.unsaved = True
                # The old file lacks the latest uses, so the next start would remove images too early.
                with contextlib.suppress(OSError):  # the failed save has named that disk
                    await self._host.offload_at(self._path, self._host.files.remove, self._path)

    def _end_of_use(self, now: Moment) -> Moment:
        """A round that was slept through would have seen what the last survey did."""
        if self._rules.sees_every_use:
            return now
        seen = max(self._surveyed_at, self.rounds.previous())
        return Moment(seen, now.wall - (now.uptime - seen))

    def _restore(self, saved: _Saved) -> dict[str, ImageRecord]:
        now = self._clock.monotonic()
        if saved.boot_id == self._clock.boot_id and saved.uptime <= now:
            return saved.images
        # The moment of the last save becomes the moment of this boot: nothing in between is counted.
        self.unsaved = True
        return {image_id: _earlier(record, saved.uptime) for image_id, record in saved.images.items()}


def _earlier(record: ImageRecord, seconds: float) -> ImageRecord:
    def moved(moment: Moment) -> Moment:
        return Moment(moment.uptime - seconds, moment.wall)

    return ImageRecord(
        moved(record.first_seen), moved(record.last_used) if record.last_used else None, record.in_use
    )
