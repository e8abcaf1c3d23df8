"""What came of playing a scenario under one configuration. Times are seconds from its start."""

from msgspec import Struct

from nodeagent.model.causes import ThresholdCrossed
from nodeagent.model.event import Subject


class TimelineEntry(Struct, frozen=True, rename="camel"):
    """A line of the timeline. The reason and message are the agent's, unless the scenario itself acted."""

    at_seconds: float
    reason: str
    subject: Subject
    message: str
    warning: bool
    group: str  # entries of one reason and group are repeats of each other


class Tally(Struct, frozen=True):
    """A contribution to a total."""

    total: str
    name: str  # of the image, or of the pod's entry
    amount: float = 1


class Span(Struct, frozen=True):
    name: str
    start: float
    end: float


class ThresholdLine(Struct, frozen=True):
    label: str
    used: int
    evicts: bool


class UsageSeries(Struct, frozen=True):
    title: str
    capacity: int
    thresholds: tuple[ThresholdLine, ...]
    points: list[tuple[float, int]]  # each change
    signals: tuple[str, ...] = ()  # those that watch it
    mountpoint: str = ""

    def is_watched_by(self, threshold: ThresholdCrossed) -> bool:
        return threshold.signal in self.signals and threshold.mountpoint == self.mountpoint

    @property
    def peak(self) -> int:
        return max((amount for _, amount in self.points), default=0)


class ScenarioOutcome(Struct, frozen=True):
    timeline: list[TimelineEntry]
    tallies: list[Tally]
    disks: list[UsageSeries]
    memory: UsageSeries
    pods: UsageSeries  # those that are running
    pressure: list[tuple[Span, ThresholdCrossed]]
    evictions: list[tuple[TimelineEntry, ThresholdCrossed]]  # for pressure, of pods that had been admitted
    images: list[Span]  # on the node
    image_uses: list[Span]
