"""What happened on a node, put together from frames. Times are seconds since the first frame."""

from array import array
from dataclasses import dataclass, field

from nodeagent.server.snapshot_answer import Frame, FrameImage, FramePod, PodFacts, SnapshotAnswer
from nodeagent.sim.scenario.model import DiskName

FRAME_SECONDS = 1.0
GAP_SECONDS = 10.0  # without a frame for so long, the node was out of sight
_MOST_READINGS = 128


class Readings:
    """A figure over time. It is thinned out as it grows, so that a week costs no more than minutes."""

    def __init__(self) -> None:
        self.points: list[tuple[float, int]] = []  # evenly spread, and the latest
        self.peak = 0
        self._spacing = 0.0

    def add(self, at: float, value: int) -> None:
        self.peak = max(self.peak, value)
        if len(self.points) > 1 and self.points[-1][0] - self.points[-2][0] < self._spacing:
            self.points.pop()
        self.points.append((at, value))
        if len(self.points) > _MOST_READINGS:
            self.points = self.points[::2]
            self._spacing = (at - self.points[0][0]) / len(self.points)


@dataclass(eq=False)
class PodLife:
    facts: PodFacts
    start: float  # below 0 if it was there already
    held_until: float  # when it was last seen to have a container
    finished: float | None = None  # since when nothing of it runs
    is_gone: bool = False
    created: dict[str, float] = field(default_factory=dict)  # its first container of each image, by ID
    memory: Readings = field(default_factory=Readings)
    written: Readings = field(default_factory=Readings)


@dataclass(frozen=True)
class ImageChange:
    image_id: str
    is_pull: bool  # or else a removal
    after: float  # it took place between these two frames
    by: float


class NodeHistory:
    def __init__(self, node: SnapshotAnswer) -> None:
        self.node = node
        self.is_kubelets = False
        self.times = array("d")
        self.used: dict[DiskName, array[int]] = {"disk": array("q")}
        if node.layout != "single":
            self.used["imageDisk"] = array("q")
        self.other_memory = Readings()  # that no pod uses
        self.peak_memory = node.memory.used_bytes
        self.pods: list[PodLife] = []
        self.images: dict[str, FrameImage] = {}  # by ID, as first seen with a name
        self.layers: dict[str, dict[str, int]] = {}  # by ID; the caller fills it in
        self.present_at_start: frozenset[str] = frozenset()
        self.changes: list[ImageChange] = []
        self.gaps: list[tuple[float, float]] = []
        self._present: frozenset[str] = frozenset()
        self._listed: dict[str, PodLife] = {}  # by UID

    @property
    def length(self) -> float:
        return self.times[-1]

    @property
    def image_disk(self) -> DiskName:
        return "imageDisk" if "imageDisk" in self.used else "disk"

    @property
    def writable_disk(self) -> DiskName:
        return "disk" if self.node.layout == "split-image" else self.image_disk

    def capacity(self, disk: DiskName) -> int:
        return (self.node.node_disk if disk == "disk" else self.node.image_disk).capacity_bytes

    def add(self, at: float, frame: Frame) -> None:
        before = self.times[-1] if self.times else None
        self.times.append(at)
        for name, used in self.used.items():
            used.append((frame.node_disk if name == "disk" else frame.image_disk).used_bytes)
        if before is not None and at - before > GAP_SECONDS:
            self.gaps.append((before, at))
        self.is_kubelets |= frame.is_kubelets
        self._add_images(before, at, frame.images)
        self._add_pods(before, at, frame.pods)
        if frame.memory_bytes is not None:
            of_pods = sum(pod.use.memory_bytes for pod in frame.pods if pod.use)
            self.other_memory.add(at, frame.memory_bytes - of_pods)
            self.peak_memory = max(self.peak_memory, frame.memory_bytes)

    def _add_images(self, before: float | None, at: float, images: tuple[FrameImage, ...]) -> None:
        present = frozenset(image.id for image in images)
        for image in images:
            if image.id not in self.images or not self.images[image.id].names:
                self.images[image.id] = image
        if before is None:
            self.present_at_start = present
        else:
            changed = sorted(present ^ self._present)
            self.changes += [ImageChange(each, each in present, before, at) for each in changed]
        self._present = present

    def _add_pods(self, before: float | None, at: float, pods: tuple[FramePod, ...]) -> None:
        earlier, self._listed = self._listed, {}
        between = at if before is None else (before + at) / 2
        for pod in pods:
            life = earlier.pop(pod.uid, None)
            # A static pod comes back under the same UID, perhaps before its old sandbox has gone.
            if life is None or (life.is_gone and pod.is_live):
                born = at - pod.age_seconds
                start = min(born, -FRAME_SECONDS) if before is None else min(max(born, before), at)
                self.pods.append(life := PodLife(pod.facts, start, at))
            self._listed[pod.uid] = life
            if not life.is_gone:
                _follow(life, pod, at, between)
        for life in earlier.values():
            if not life.is_gone:
                life.is_gone, life.held_until = True, between


def _follow(life: PodLife, pod: FramePod, at: float, between: float) -> None:
    if not (pod.is_live or pod.containers):  # the kubelet leaves a deleted pod's sandbox for a minute
        life.is_gone, life.held_until = True, max(between, life.start)
        return
    life.held_until = at
    if pod.is_live:
        life.finished = None
    elif life.finished is None:
        life.finished = max(between, life.start)
    if pod.facts.requests or pod.facts.limits or pod.facts.priority:  # an agent that starts knows none yet
        life.facts = pod.facts
    for container in pod.containers:
        life.created.setdefault(container.image_id, at - container.age_seconds)
    if pod.use:
        life.memory.add(at, pod.use.memory_bytes)
        if pod.use.written_bytes is not None:
            life.written.add(at - pod.use.written_age_seconds, pod.use.written_bytes)
