"""The JSON of the agent's own API. The commands import this too, so it stays free of aiohttp."""

from msgspec import Struct, field

from nodeagent.model.event import Event
from nodeagent.model.problem import Problem
from nodeagent.pressure.reports import PressureReport

API = "/nodeagent/v1"
NODE_HEADER = "Nodeagent-Node"  # the node that a request is for, which a fleet needs to know


class Answer(Struct, frozen=True, rename="camel"):
    pass


class RuntimeAnswer(Answer, frozen=True):
    endpoint: str
    name: str  # this and the version are empty until it has answered
    version: str
    error: str
    network_ready: bool


class DiskAnswer(Answer, frozen=True):
    role: str  # nodefs, imagefs, containerfs or contentfs
    path: str
    mountpoint: str
    capacity_bytes: int
    available_bytes: int
    inodes: int
    inodes_free: int
    gc_high_percent: int | None  # None: no image is removed for this disk's sake
    gc_low_percent: int | None


class FilesystemsAnswer(Answer, frozen=True):
    layout: str  # empty if unknown; the reason then says why
    reason: str
    disks: tuple[DiskAnswer, ...] = ()


class StatsAnswer(Answer, frozen=True):
    source: str  # the CRI call in use; empty if none works
    reason: str  # why it is not the first choice


class PodCounts(Answer, frozen=True):
    total: int  # ours
    ready: int
    by_phase: dict[str, int]
    foreign: int


class UnreadyPod(Answer, frozen=True):
    namespace: str
    name: str
    cause: str  # this and the summary are those of `why`
    summary: str


class ClusterAnswer(Answer, frozen=True):
    kubeconfig: str
    registered: bool  # the API server has shown its Node since the agent started
    failures: tuple[str, ...]  # of the calls that are failing now


class StatusAnswer(Answer, frozen=True):
    version: str
    mode: str
    node: str
    runtime: RuntimeAnswer
    cgroup_version: int
    cgroup_driver: str
    filesystems: FilesystemsAnswer
    stats: StatsAnswer
    pods: PodCounts
    pressure: PressureReport
    cluster: ClusterAnswer | None
    warnings: tuple[Problem, ...]
    not_ready: tuple[UnreadyPod, ...] = ()  # the worst of them; a pod that has completed is not among them
    not_ready_count: int = 0


class PodAnswer(Answer, frozen=True):
    """Of a foreign pod we know only what the runtime shows: no phase, readiness or manifest."""

    namespace: str
    name: str
    uid: str
    foreign: bool
    status: str  # one word, as kubectl shows it
    containers: int
    restarts: int
    start_time: str = ""
    ready_containers: int | None = None
    phase: str = ""
    message: str = ""
    pod_ip: str = field(default="", name="podIP")
    manifest: str = ""
    container_names: tuple[str, ...] = ()  # the default one first; init and ephemeral ones last
    last_restart: str = ""  # when the latest of its running containers that have restarted came back


class ManifestAnswer(Answer, frozen=True):
    file: str
    rejected: bool  # else its problems are warnings
    problems: tuple[Problem, ...]
    pod: str  # namespace/name of what runs from it; if it is rejected, from its last good content


class PodsAnswer(Answer, frozen=True):
    node: str
    pods: tuple[PodAnswer, ...]
    manifests: tuple[ManifestAnswer, ...]  # only those with something to report


class EventsAnswer(Answer, frozen=True):
    events: tuple[Event, ...]  # oldest first


class ContainerUse(Answer, frozen=True):
    name: str
    cpu_millicores: float | None
    memory_bytes: int  # the working set
    cpu_limit_millicores: int | None
    memory_limit_bytes: int | None


class PodUse(Answer, frozen=True):
    namespace: str
    name: str
    uid: str
    cpu_millicores: float | None
    memory_bytes: int | None
    cpu_limit_millicores: int | None  # None unless each container has one, and the pod is ours
    memory_limit_bytes: int | None
    containers: tuple[ContainerUse, ...]


class NodeUse(Answer, frozen=True):
    name: str
    cpu_millicores: float | None
    memory_bytes: int | None
    cpu_capacity_millicores: int
    memory_capacity_bytes: int


class TopAnswer(Answer, frozen=True):
    """A figure of None is "not measured"."""

    time: str
    node: NodeUse
    pods: tuple[PodUse, ...]  # by namespace and name
