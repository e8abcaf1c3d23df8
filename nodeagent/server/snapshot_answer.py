"""The JSON of /nodeagent/v1/snapshot: what a scenario needs to know of a live node."""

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
