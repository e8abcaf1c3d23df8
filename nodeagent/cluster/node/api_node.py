"""The Node object, in the API's JSON shape: the fields that we read or write.

None is a field that is not there. We never replace a whole Node, so what is missing here stays untouched.
"""

from msgspec import Struct, field


class NodePart(Struct, frozen=True, rename="camel", omit_defaults=True):
    pass


class NodeMetadata(NodePart, frozen=True):
    name: str | None = None
    uid: str = ""
    labels: dict[str, str] | None = None
    annotations: dict[str, str] | None = None


class NodeTaint(NodePart, frozen=True):
    key: str | None = None
    effect: str | None = None
    value: str | None = None


class NodeSpec(NodePart, frozen=True):
    taints: tuple[NodeTaint, ...] | None = None
    provider_id: str | None = field(default=None, name="providerID")
    pod_cidrs: tuple[str, ...] | None = field(default=None, name="podCIDRs")
    unschedulable: bool = False


class NodeCondition(NodePart, frozen=True):
    type: str
    status: str
    reason: str | None = None
    message: str | None = None
    last_heartbeat_time: str | None = None
    last_transition_time: str | None = None


class NodeAddress(NodePart, frozen=True):
    type: str
    address: str


class DaemonEndpoint(NodePart, frozen=True):
    port: int = field(name="Port")


class DaemonEndpoints(NodePart, frozen=True):
    kubelet_endpoint: DaemonEndpoint | None = None


class NodeSwap(NodePart, frozen=True):
    capacity: int | None = None


class NodeSystemInfo(NodePart, frozen=True):
    machine_id: str | None = field(default=None, name="machineID")
    system_uuid: str | None = field(default=None, name="systemUUID")
    boot_id: str | None = field(default=None, name="bootID")
    kernel_version: str | None = None
    os_image: str | None = None
    operating_system: str | None = None
    architecture: str | None = None
    kubelet_version: str | None = None
    kube_proxy_version: str | None = None
    swap: NodeSwap | None = None
    container_runtime_version: str | None = None


class NodeImage(NodePart, frozen=True):
    names: tuple[str, ...] | None = None
    size_bytes: int | None = None


class NodeFeatures(NodePart, frozen=True):
    supplemental_groups_policy: bool | None = None


class NodeHandlerFeatures(NodePart, frozen=True):
    recursive_read_only_mounts: bool | None = None
    user_namespaces: bool | None = None


class NodeRuntimeHandler(NodePart, frozen=True):
    name: str | None = None
    features: NodeHandlerFeatures | None = None


class AttachedVolume(NodePart, frozen=True):
    name: str


class NodeStatus(NodePart, frozen=True):
    capacity: dict[str, str] | None = None
    allocatable: dict[str, str] | None = None
    conditions: tuple[NodeCondition, ...] | None = None
    daemon_endpoints: DaemonEndpoints | None = None
    node_info: NodeSystemInfo | None = None
    addresses: tuple[NodeAddress, ...] | None = None
    images: tuple[NodeImage, ...] | None = None
    features: NodeFeatures | None = None
    runtime_handlers: tuple[NodeRuntimeHandler, ...] | None = None
    volumes_in_use: tuple[str, ...] | None = None
    volumes_attached: tuple[AttachedVolume, ...] | None = None

    def condition(self, kind: str) -> NodeCondition | None:
        return next((each for each in self.conditions or () if each.type == kind), None)

    @property
    def is_ready(self) -> bool:
        ready = self.condition("Ready")
        return ready is not None and ready.status == "True"


class ApiNode(NodePart, frozen=True):
    metadata: NodeMetadata
    spec: NodeSpec = NodeSpec()
    status: NodeStatus = NodeStatus()
