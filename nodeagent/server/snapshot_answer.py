"""The JSON of /nodeagent/v1/snapshot and the routes below it: what a scenario needs of a live node."""

from typing import Any

from nodeagent.images.reports import ImageReport
from nodeagent.server.answers import Answer

# Those that bear on pulls, image collection, admission and eviction.
DECIDING_SETTINGS = (
    "imageGCHighThresholdPercent",
    "imageGCLowThresholdPercent",
    "imageMinimumGCAge",
    "imageMaximumGCAge",
    "evictionHard",
    "evictionSoft",
    "evictionSoftGracePeriod",
    "evictionMinimumReclaim",
    "evictionMaxPodGracePeriod",
    "evictionPressureTransitionPeriod",
    "localStorageCapacityIsolation",
    "serializeImagePulls",
    "maxParallelImagePulls",
    "registryPullQPS",
    "registryBurst",
    "maxPods",
    "podsPerCore",
    "systemReserved",
    "kubeReserved",
    "nodeagent.keepImages",
    "nodeagent.evictStaticPods",
)


class Usage(Answer, frozen=True):
    capacity_bytes: int
    used_bytes: int


class PodFacts(Answer, frozen=True):
    namespace: str
    name: str
    image_ids: tuple[str, ...]
    memory_bytes: int
    written_bytes: int  # to writable layers
    static: bool
    # The rest is known only of our own pods.
    priority: int = 0
    requests: dict[str, int] = {}  # CPU in millicores
    limits: dict[str, int] = {}


class SnapshotAnswer(Answer, frozen=True):
    time: str
    node: str
    settings: dict[str, Any]  # by field name; the hard thresholds, and what a file or flag has set
    layout: str
    node_disk: Usage
    image_disk: Usage
    memory: Usage
    cpus: int
    sandbox_image: str
    snapshot_bytes: int  # unpacked and writable layers on the image disk; 0 until the runtime measures them
    images: tuple[ImageReport, ...]
    pods: tuple[PodFacts, ...]
    is_kubelets: bool = False  # the agent only observes, and a kubelet has pods here


class FrameUse(Answer, frozen=True):
    memory_bytes: int
    written_bytes: int | None  # None until the runtime has measured each writable layer
    written_age_seconds: float  # how long ago it did


class FrameContainer(Answer, frozen=True):
    image_id: str
    age_seconds: float


class FramePod(Answer, frozen=True):
    uid: str
    facts: PodFacts  # without figures
    age_seconds: float
    is_live: bool  # otherwise it has finished, and only holds its images and writable layers
    containers: tuple[FrameContainer, ...]  # oldest first
    use: FrameUse | None = None


class FrameImage(Answer, frozen=True):
    id: str
    names: tuple[str, ...]
    size_bytes: int


class Frame(Answer, frozen=True):
    """/snapshot/frame: what a recording asks for every second."""

    is_kubelets: bool
    node_disk: Usage
    image_disk: Usage
    images: tuple[FrameImage, ...]
    pods: tuple[FramePod, ...]
    memory_bytes: int | None = None  # the node's. This and each pod's `use` come only with ?usage=true


class LayersAnswer(Answer, frozen=True):
    """/snapshot/layers."""

    layers: dict[str, int]  # compressed sizes by digest; empty if they cannot be known
