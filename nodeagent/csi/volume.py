"""What is wanted of a volume, what it may be, and which operation is next. No I/O and no clock."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from nodeagent.backoff import next_delay
from nodeagent.csi.layout import VolumeKey
from nodeagent.csi.use import VolumeUse
from nodeagent.model.event import Subject
from nodeagent.model.volume import VolumeFigures, VolumeStep

FIRST_DELAY, MAX_DELAY = 0.5, 30

# A call that got no clear answer may have worked, and so may one before a restart.
Presence = Literal["absent", "uncertain", "present"]
OperationKind = Literal["unpublish", "publish", "unstage", "expand", "check", "measure"]
READ_ONLY: tuple[OperationKind, ...] = ("check", "measure")  # these give way to any other


@dataclass(eq=False)
class OperationSchedule:
    """Of one operation: when it is due, how far it has got, and its back-off."""

    step: VolumeStep
    due_at: float = math.inf
    began_at: float | None = None  # while it is under way
    error: str = ""
    _delay: float = 0
    _is_hurried: bool = False

    @property
    def is_idle(self) -> bool:
        return self.began_at is None and self.due_at == math.inf

    def hurry(self) -> None:
        """What it lacked may be there now. A try that is under way may have missed that."""
        self.due_at, self._is_hurried = -math.inf, True

    def start_over(self, step: VolumeStep) -> None:
        self.step, self.error, self._delay = step, "", 0
        self.hurry()

    def begin(self, now: float) -> None:
        self.began_at, self.due_at, self._is_hurried = now, math.inf, False

    def succeed(self, again_at: float) -> None:
        self.began_at, self.error, self._delay = None, "", 0
        self.due_at = min(self.due_at, again_at)

    def fail(self, error: str, now: float) -> None:
        self.began_at, self.error = None, error
        self._delay = next_delay(self._delay, FIRST_DELAY, MAX_DELAY)
        self.due_at = now if self._is_hurried else now + self._delay


@dataclass(eq=False)
class Publication:
    pod: Subject
    name: str
    presence: Presence
    use: VolumeUse | None = None  # None: it was found on disk, and no pod has asked for it yet
    is_ready: bool = False  # for containers: confirmed since our start, with its fsGroup and its size
    is_leaving: bool = False
    is_mount: bool = False  # the driver has mounted something on its target
    is_inherited: bool = False  # from before our start, so containers may be running on it
    republishes: bool = False
    schedule: OperationSchedule = field(default_factory=lambda: OperationSchedule("publish"))

    @property
    def is_pending(self) -> bool:
        return self.is_leaving or (self.use is not None and not self.is_ready)


@dataclass(eq=False)
class CsiVolume:
    key: VolumeKey
    staged: Presence = "absent"
    staging_is_mount: bool = False
    publications: dict[tuple[str, str], Publication] = field(default_factory=dict)  # by UID and name
    name: str = ""  # the last that it was known by
    is_attachable: bool | None = None
    size: int | None = None  # as far as this node has followed its claim
    usage: VolumeFigures | None = None
    measured_at: float = -math.inf
    secrets: dict[str, tuple[str, ...]] = field(default_factory=dict, repr=False)  # the last of each kind
    unstaging: OperationSchedule = field(default_factory=lambda: OperationSchedule("unstage", -math.inf))
    expansion: OperationSchedule = field(default_factory=lambda: OperationSchedule("expand"))
    checking: OperationSchedule = field(
        default_factory=lambda: OperationSchedule("expand")
    )  # whether its claim has grown
    measuring: OperationSchedule = field(default_factory=lambda: OperationSchedule("stats"))

    @property
    def is_gone(self) -> bool:
        return not self.publications and self.staged == "absent"

    def in_service(self) -> Publication | None:
        """One through which the driver can reach it; a writable one, if there is any."""
        ready = (each for each in self.publications.values() if each.is_ready and not each.is_leaving)
        return min(ready, key=lambda each: bool(each.use and each.use.read_only), default=None)


class VolumeOperation(NamedTuple):
    kind: OperationKind
    schedule: OperationSchedule
    publication: Publication | None = None


def next_operation(volume: CsiVolume, knows_all_users: bool, now: float) -> VolumeOperation | None:
    """The most pressing of those that are due, or else the soonest."""
    return min(
        _wanted(volume, knows_all_users), key=lambda each: max(each.schedule.due_at, now), default=None
    )


def _wanted(volume: CsiVolume, knows_all_users: bool) -> Iterator[VolumeOperation]:
    publications = volume.publications.values()
    yield from (VolumeOperation("unpublish", p.schedule, p) for p in publications if p.is_leaving)
    yield from (VolumeOperation("publish", p.schedule, p) for p in publications if p.use and not p.is_leaving)
    if not publications and knows_all_users:
        yield VolumeOperation("unstage", volume.unstaging)
    if serving := volume.in_service():
        yield VolumeOperation("expand", volume.expansion, serving)
        yield VolumeOperation("check", volume.checking, serving)
        yield VolumeOperation("measure", volume.measuring, serving)
