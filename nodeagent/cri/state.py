"""What the runtime reports about itself, its pods and its images. Times are nanoseconds since the epoch."""

import re
from typing import Literal

from msgspec import Struct

from nodeagent.cri.dialects import CONTAINERD_BEFORE_1_6_22, UNKNOWN, Dialect, dialect_named
from nodeagent.cri.requests import IdRange, LinuxResources

ContainerState = Literal["created", "running", "exited", "unknown"]

POD_NAME_LABEL = "io.kubernetes.pod.name"
POD_NAMESPACE_LABEL = "io.kubernetes.pod.namespace"
POD_UID_LABEL = "io.kubernetes.pod.uid"
CONTAINER_NAME_LABEL = "io.kubernetes.container.name"
OWNER_LABEL = "nodeagent.owner"  # its value is the --root-dir of the agent that made the sandbox
TERMINATION_PATH_ANNOTATION = "io.kubernetes.container.terminationMessagePath"


class Handler(Struct, frozen=True):
    name: str  # empty for the default one
    recursive_read_only_mounts: bool = False
    user_namespaces: bool = False


class RuntimeInfo(Struct, frozen=True):
    name: str
    version: str
    ready: bool = True
    network_ready: bool = True
    network_message: str = ""
    # The rest is empty where the runtime does not say.
    cgroup_driver: Literal["cgroupfs", "systemd", ""] = ""
    sandbox_image: str = ""
    root_dir: str = ""  # holds the content store
    supplemental_groups_policy: bool = False
    recursive_read_only_mounts: bool = False  # under the default handler
    handlers: tuple[Handler, ...] = ()  # containerd lists them from 2.0
    cdi: bool = False  # whether CDI devices would take effect
    network_reason: str = ""

    @property
    def network_failure(self) -> str:
        """In the kubelet's words."""
        condition = f"NetworkReady=false reason:{self.network_reason} message:{self.network_message}"
        return f"container runtime network not ready: {condition}"

    def handler(self, name: str) -> Handler | None:
        return next((handler for handler in self.handlers if handler.name == name), None)

    def is_containerd_before(self, major: int, minor: int, patch: int = 0) -> bool:
        """False for another runtime, and for a version that cannot be read."""
        numbers = re.search(r"(\d+)\.(\d+)(?:\.(\d+))?", self.version)
        if self.name != "containerd" or numbers is None:
            return False
        return tuple(map(int, numbers.groups("0"))) < (major, minor, patch)


def dialect_of(info: RuntimeInfo | None) -> Dialect:
    if info and info.is_containerd_before(1, 6, 22):
        return CONTAINERD_BEFORE_1_6_22
    return dialect_named(info.name) if info else UNKNOWN


class Sandbox(Struct, frozen=True):
    id: str
    name: str
    namespace: str
    uid: str
    attempt: int
    ready: bool
    created_at: int
    owner: str = ""
    runtime_handler: str = ""
    has_uid_label: bool = False  # one that was made by hand has none

    @property
    def is_kubelets(self) -> bool:
        return self.has_uid_label and not self.owner


class SandboxStatus(Struct, frozen=True):
    id: str
    ready: bool
    ips: tuple[str, ...] = ()
    pid: int = 0  # this and the rest are 0 or empty where the runtime does not say
    image: str = ""
    cgroup_parent: str = ""
    runtime_handler: str = ""
    user_namespace: IdRange | None = None  # only one that took effect


class RuntimeContainer(Struct, frozen=True):
    id: str
    sandbox_id: str
    name: str
    attempt: int
    state: ContainerState
    created_at: int
    image_id: str
    pod_uid: str = ""  # its POD_UID_LABEL, which one that was made by hand may lack


class ContainerUser(Struct, frozen=True):
    uid: int
    gid: int
    supplemental_groups: tuple[int, ...] = ()


class RuntimeContainerStatus(Struct, frozen=True):
    id: str
    name: str
    attempt: int
    state: ContainerState
    created_at: int
    started_at: int = 0
    finished_at: int = 0
    exit_code: int = 0
    reason: str = ""
    message: str = ""
    image: str = ""
    image_ref: str = ""
    log_path: str = ""
    annotations: dict[str, str] = {}
    user: ContainerUser | None = None
    pid: int = 0  # 0 unless it runs and the runtime says
    resources: LinuxResources | None = None  # its CPU and memory as last set
    mounted_images: tuple[str, ...] = ()  # as its maker named them: by ID, or by digest
    termination_file: str = ""  # the node's path of its termination message
    stop_signal: str = ""  # as a pod writes it; empty from a runtime that does not know the field


class ExecResult(Struct, frozen=True):
    exit_code: int
    stdout: bytes = b""
    stderr: bytes = b""


class Image(Struct, frozen=True):
    id: str
    tags: tuple[str, ...] = ()
    digests: tuple[str, ...] = ()
    size: int = 0  # compressed, shared layers included: not what removal frees
    pinned: bool = False
    uid: int | None = None
    username: str = ""
    handler: str = ""  # filled only by a runtime that keeps a copy for each handler

    @property
    def ids(self) -> tuple[str, ...]:
        """CRI-O lists an ID without the "sha256:" that a user writes."""
        return (self.id,) if ":" in self.id else (self.id, f"sha256:{self.id}")

    @property
    def short_names(self) -> list[str]:
        """CRI-O, known by that ID, finds a name that has no registry under any of them."""
        return [] if ":" in self.id else [tag.partition("/")[2] for tag in self.tags]

    @property
    def key(self) -> str:
        """Tells it from the other copies."""
        return f"{self.id},{self.handler}" if self.handler else self.id


PodPart = Literal["sandboxes", "containers", "both"]
Stage = Literal["created", "started", "stopped"]


class Transition(Struct, frozen=True):
    id: str  # of a sandbox or a container
    stage: Stage


class Change(Struct, frozen=True):
    """A hint to look again. It proves nothing, and may be lost or repeated."""

    topic: Literal["pods", "images", "runtime"]
    pod_uid: str = ""  # as in its POD_UID_LABEL; empty: any pod
    part: PodPart = "both"  # of that pod
    transition: Transition | None = None  # in that part, where an event names one
