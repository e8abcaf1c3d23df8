"""A pod's status, in the API's JSON shape."""

from typing import Any, Literal

from msgspec import Struct, field, json

from nodeagent.model.pod import Quantity

Phase = Literal["Pending", "Running", "Succeeded", "Failed"]
DeviceHealth = Literal["Healthy", "Unhealthy", "Unknown"]
RESIZE_CONDITIONS = ("PodResizePending", "PodResizeInProgress")


class StatusPart(Struct, frozen=True, rename="camel", omit_defaults=True):
    pass


class Waiting(StatusPart, frozen=True):
    reason: str
    message: str = ""


class Running(StatusPart, frozen=True):
    started_at: str


class Terminated(StatusPart, frozen=True):
    exit_code: int
    started_at: str | None
    finished_at: str | None
    reason: str = ""
    message: str = ""
    container_id: str = field(default="", name="containerID")


class State(StatusPart, frozen=True):
    waiting: Waiting | None = None
    running: Running | None = None
    terminated: Terminated | None = None


class MountStatus(StatusPart, frozen=True):
    name: str
    mount_path: str
    read_only: bool = False
    recursive_read_only: str = ""


class LinuxUser(StatusPart, frozen=True):
    uid: int
    gid: int
    supplemental_groups: tuple[int, ...] = ()


class User(StatusPart, frozen=True):
    linux: LinuxUser


class ResourceHealth(StatusPart, frozen=True):
    resource_id: str = field(name="resourceID")
    health: DeviceHealth


class ResourceStatus(StatusPart, frozen=True):
    name: str  # an extended resource, or claim:NAME or claim:NAME/REQUEST
    resources: tuple[ResourceHealth, ...] = ()


class ContainerStatus(StatusPart, frozen=True):
    name: str
    state: State
    last_state: State
    ready: bool
    started: bool
    restart_count: int
    image: str
    image_id: str = field(name="imageID")
    container_id: str = field(default="", name="containerID")
    allocated_resources: dict[str, Quantity] | None = None
    resources: dict[str, Any] | None = None  # limits and requests by resource, and a list of claims
    volume_mounts: tuple[MountStatus, ...] = ()
    user: User | None = None
    allocated_resources_status: tuple[ResourceStatus, ...] = ()
    stop_signal: str = ""


class Condition(StatusPart, frozen=True):
    type: str
    status: Literal["True", "False"]
    last_probe_time: None
    last_transition_time: str
    reason: str = ""
    message: str = ""
    observed_generation: int = 0


class Address(StatusPart, frozen=True):
    ip: str


class PodStatus(StatusPart, frozen=True):
    phase: Phase
    conditions: tuple[Condition, ...] = ()
    reason: str = ""
    message: str = ""
    host_ip: str = field(default="", name="hostIP")
    host_ips: tuple[Address, ...] = field(default=(), name="hostIPs")
    pod_ip: str = field(default="", name="podIP")
    pod_ips: tuple[Address, ...] = field(default=(), name="podIPs")
    start_time: str = ""
    init_container_statuses: tuple[ContainerStatus, ...] = ()
    container_statuses: tuple[ContainerStatus, ...] = ()
    ephemeral_container_statuses: tuple[ContainerStatus, ...] = ()
    qos_class: str = ""
    observed_generation: int = 0

    @property
    def finished(self) -> bool:
        return self.phase in ("Succeeded", "Failed")

    def all_containers(self) -> tuple[ContainerStatus, ...]:
        return self.init_container_statuses + self.container_statuses + self.ephemeral_container_statuses

    def as_the_kubelets(self) -> dict[str, Any]:
        """As JSON. It differs in two fields from the form that records keep."""
        shown: dict[str, Any] = json.decode(json.encode(self))
        for debugger in shown.get("ephemeralContainerStatuses", ()):
            del debugger["started"]
        for condition in shown.get("conditions", ()):
            if condition["type"] in RESIZE_CONDITIONS:
                condition["lastProbeTime"] = condition["lastTransitionTime"]
        return shown

    def holds(self, condition: str) -> bool:
        return any(c.type == condition and c.status == "True" for c in self.conditions)
