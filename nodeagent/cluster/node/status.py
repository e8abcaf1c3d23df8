"""What the Node object should say. Pure."""

from collections.abc import Iterable, Mapping

from msgspec import Struct
from msgspec.structs import fields, replace

from nodeagent.cluster.api.seam import Json
from nodeagent.cluster.node.api_node import (
    DaemonEndpoint,
    DaemonEndpoints,
    NodeAddress,
    NodeCondition,
    NodeFeatures,
    NodeHandlerFeatures,
    NodeImage,
    NodeRuntimeHandler,
    NodeStatus,
    NodeSystemInfo,
)
from nodeagent.cri.state import Image, RuntimeInfo
from nodeagent.model import huge_pages
from nodeagent.model.causes import ThresholdCrossed
from nodeagent.model.node import Node
from nodeagent.model.quantity import canonical_quantity

_NAMES_PER_IMAGE = 5
_BYTE_RESOURCES = ("memory", "ephemeral-storage", huge_pages.RESOURCE_PREFIX)
_WIRE_NAMES = {field.name: field.encode_name for field in fields(NodeStatus)}
# condition -> what follows "Kubelet" in its reason when it is raised, and when not
_PRESSURES = {
    "MemoryPressure": ("HasInsufficientMemory", "HasSufficientMemory"),
    "DiskPressure": ("HasDiskPressure", "HasNoDiskPressure"),
    "PIDPressure": ("HasInsufficientPID", "HasSufficientPID"),
}
_ALL_WELL = {
    "MemoryPressure": "kubelet has sufficient memory available",
    "DiskPressure": "kubelet has no disk pressure",
    "PIDPressure": "kubelet has sufficient PID available",
    "Ready": "kubelet is posting ready status",
}


class NodeObservation(Struct, frozen=True):
    node: Node
    machine: NodeSystemInfo  # without the runtime's part
    port: int
    runtime: RuntimeInfo | None
    outage: str  # why the runtime counts as down; empty if it does not
    pressure: dict[str, ThresholdCrossed]
    images: tuple[NodeImage, ...] | None  # None: not listed yet
    is_shutting_down: bool = False


def describe_images(images: Iterable[Image], limit: int) -> tuple[NodeImage, ...]:
    largest = sorted(images, key=lambda image: (-image.size, image.id))
    return tuple(
        NodeImage((*image.digests, *image.tags)[:_NAMES_PER_IMAGE], image.size)
        for image in (largest if limit < 0 else largest[:limit])
    )


def node_addresses(name: str, ips: Iterable[str]) -> tuple[NodeAddress, ...]:
    return (*(NodeAddress("InternalIP", ip) for ip in ips), NodeAddress("Hostname", name))


def wanted_status(seen: NodeObservation) -> NodeStatus:
    """Without times. What is not known yet is None, so that a patch leaves it as it is."""
    node, runtime = seen.node, seen.runtime
    status = NodeStatus(
        capacity=_quantities(node.capacity),
        allocatable=_quantities(node.allocatable),
        conditions=(*(_pressure(kind, seen.pressure) for kind in _PRESSURES), _readiness(seen)),
        daemon_endpoints=DaemonEndpoints(DaemonEndpoint(seen.port)),
        node_info=seen.machine,
        addresses=node_addresses(node.name, node.ips) if node.ips else None,
        images=seen.images,
    )
    if not runtime:
        return status
    return replace(
        status,
        node_info=replace(seen.machine, container_runtime_version=f"{runtime.name}://{runtime.version}"),
        features=NodeFeatures(runtime.supplemental_groups_policy),
        runtime_handlers=tuple(
            NodeRuntimeHandler(
                handler.name, NodeHandlerFeatures(handler.recursive_read_only_mounts, handler.user_namespaces)
            )
            for handler in sorted(runtime.handlers, key=lambda handler: handler.name)
        ),
    )


def stamped(wanted: NodeStatus, stored: NodeStatus, now: str) -> NodeStatus:
    """With times. A condition keeps its transition time for as long as its status stays the same."""
    conditions = []
    for condition in wanted.conditions or ():
        old = stored.condition(condition.type)
        since = old.last_transition_time if old and old.status == condition.status else None
        conditions.append(replace(condition, last_heartbeat_time=now, last_transition_time=since or now))
    return replace(wanted, conditions=tuple(conditions))


def node_status_patch(status: NodeStatus, stored: NodeStatus, reported: Iterable[str]) -> Json:
    """`reported` are the resources of our last report. Those that we no longer have become 0."""
    capacity = status.capacity or {}
    zeros = {name: "0" for name in reported if name not in capacity}
    # An administrator may advertise an extended resource by adding it to the capacity alone.
    advertised = {name: amount for name, amount in (stored.capacity or {}).items() if "/" in name}
    gone = dict.fromkeys(stored.allocatable or ())
    whole = {name: getattr(status, name) for name in _WIRE_NAMES}
    whole["capacity"] = zeros | capacity
    whole["allocatable"] = gone | advertised | zeros | (status.allocatable or {})
    patch = {
        _WIRE_NAMES[name]: value
        for name, value in whole.items()
        if value is not None and value != (getattr(stored, name) or ())
    }
    if "addresses" in patch:  # they would be merged by type, and a dual-stack node has two of one type
        patch["addresses"] = [*patch["addresses"], {"$patch": "replace"}]
    return patch


def our_part(stored: NodeStatus) -> NodeStatus:
    """What only the Node's reporter should write."""
    conditions = tuple(filter(None, map(stored.condition, _ALL_WELL)))
    return replace(stored, conditions=conditions, volumes_in_use=None, volumes_attached=None)


def _quantities(amounts: Mapping[str, int]) -> dict[str, str]:
    return {name: canonical_quantity(_quantity(name, amount)) for name, amount in amounts.items()}


def _quantity(resource: str, amount: int) -> str:
    if resource == "cpu":
        return f"{amount}m"
    return (
        f"{amount // 1024}Ki" if resource.startswith(_BYTE_RESOURCES) and not amount % 1024 else str(amount)
    )


def _pressure(kind: str, raised: Mapping[str, ThresholdCrossed]) -> NodeCondition:
    reason = _PRESSURES[kind][kind not in raised]
    return _condition(kind, kind in raised, reason, str(raised.get(kind, _ALL_WELL[kind])))


def _readiness(seen: NodeObservation) -> NodeCondition:
    runtime = seen.runtime
    if seen.is_shutting_down:
        failure = "node is shutting down"
    elif seen.outage or not runtime:
        failure = f"container runtime is down: {seen.outage}"
    elif not runtime.ready:
        failure = "container runtime is not ready"
    elif not runtime.network_ready:
        failure = f"container runtime network not ready: {runtime.network_message}"
    else:
        return _condition("Ready", True, "Ready", _ALL_WELL["Ready"])
    return _condition("Ready", False, "NotReady", failure)


def _condition(kind: str, holds: bool, reason: str, message: str) -> NodeCondition:
    return NodeCondition(kind, str(holds), f"Kubelet{reason}", message)
