"""What `nodeagent images` and `nodeagent gc` are told. These are also their JSON output."""

from typing import Literal

from msgspec import Struct

from nodeagent.config.settings import ImageGcSettings
from nodeagent.cri.state import Image
from nodeagent.images.plan import (
    Cause,
    ImageDecision,
    ImageRemoval,
    State,
    WatchedDisk,
    is_over,
    used_percent,
)
from nodeagent.model.event import Subject
from nodeagent.model.times import rfc3339

SHORT_ID = 12


class DiskReport(Struct, frozen=True, rename="camel"):
    holds: Literal["images", "content"]
    mountpoint: str
    capacity_bytes: int
    available_bytes: int
    used_percent: int
    high_percent: int
    low_percent: int
    over_high_mark: bool

    @classmethod
    def of(cls, watched: WatchedDisk, policy: ImageGcSettings) -> "DiskReport":
        disk = watched.disk
        return cls(
            holds=watched.holds,
            mountpoint=disk.mountpoint,
            capacity_bytes=disk.capacity,
            available_bytes=disk.available,
            used_percent=used_percent(disk),
            high_percent=policy.high_percent,
            low_percent=policy.low_percent,
            over_high_mark=is_over(disk, policy),
        )


class ImageReport(Struct, frozen=True, rename="camel"):
    id: str
    names: tuple[str, ...]
    size_bytes: int
    first_seen: str
    last_used: str | None  # None: never; the time of the report while it is in use
    in_use: bool
    state: State
    reason: str
    expires_at: str | None  # when the maximum age takes it, if nothing uses it first
    expires_in_seconds: int | None
    handler: str = ""  # only where the runtime keeps a copy for each

    @classmethod
    def of(cls, decision: ImageDecision, now: float, wall: float) -> "ImageReport":
        record = decision.record
        last_used = rfc3339(wall if record.in_use else record.last_used.wall) if record.last_used else None
        left = None if decision.expires_at is None else max(0.0, decision.expires_at - now)
        return cls(
            id=decision.image.id,
            names=names_of(decision.image),
            size_bytes=decision.image.size,
            first_seen=rfc3339(record.first_seen.wall),
            last_used=last_used,
            in_use=record.in_use,
            state=decision.state,
            reason=decision.reason,
            expires_at=None if left is None else rfc3339(wall + left),
            expires_in_seconds=None if left is None else round(left),
            handler=decision.image.handler,
        )


class ImagesReport(Struct, frozen=True, rename="camel"):
    time: str
    observe_only: bool
    layout: str  # empty if the disks could not be measured
    layout_reason: str
    minimum_age_seconds: float
    maximum_age_seconds: float  # 0: off
    disks: tuple[DiskReport, ...]
    images: tuple[ImageReport, ...]  # longest idle first
    warnings: tuple[str, ...]


class RemovalReport(Struct, frozen=True, rename="camel"):
    id: str
    names: tuple[str, ...]
    size_bytes: int
    cause: Cause
    reason: str
    error: str = ""
    handler: str = ""

    @classmethod
    def of(cls, step: ImageRemoval, error: str = "") -> "RemovalReport":
        image = step.decision.image
        return cls(image.id, names_of(image), image.size, step.cause, step.reason, error, image.handler)


class RoundReport(Struct, frozen=True, rename="camel"):
    dry_run: bool  # then `removed` is what would go, judged by listed sizes
    observe_only: bool
    removed: tuple[RemovalReport, ...]
    failed: tuple[RemovalReport, ...]
    remaining: int  # images
    freed_bytes: int  # measured, on all of `disks`
    disks: tuple[DiskReport, ...]  # after the round
    shortfalls: tuple[str, ...]
    warnings: tuple[str, ...]


def names_of(image: Image) -> tuple[str, ...]:
    return (*image.tags, *image.digests)


def subject_of(image: Image) -> Subject:
    return Subject("Image", title(image.id, names_of(image)), uid=image.id)


def title(image_id: str, names: tuple[str, ...]) -> str:
    """What people call an image."""
    return names[0] if names else image_id.rpartition(":")[2][:SHORT_ID]
