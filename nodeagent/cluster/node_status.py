"""What the Node object should say. Pure: values in, JSON out."""

from collections.abc import Iterable, Mapping

from msgspec import Struct

from nodeagent.cluster.transport import Json
from nodeagent.cri.state import Image, RuntimeInfo
from nodeagent.model.node import Node
from nodeagent.model.quantity import canonical_quantity

_NAMES_PER_IMAGE = 5
_BYTE_RESOURCES = ("memory", "ephemeral-storage", "hugepages-")
_OWN_FIELDS = (
    "addresses",
    "allocatable",
    "capacity",
    "daemonEndpoints",
    "features",
    "images",
    "nodeInfo",
    "runtimeHandlers",
)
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
    machine: Json  # nodeInfo, without the runtime's part
    port: int
    runtime: RuntimeInfo | None
    outage: str  # why the runtime counts as down; empty if it does not
    pressure: dict[str, str]
    images: list[Json] | None  # None: not listed yet


def describe_images(images: Iterable[Image], limit: int) -> list[Json]:
    largest = sorted(images, key=lambda image: (-image.size, image.id))
    return [
        {"names": [*image.digests, *image.tags][:_NAMES_PER_IMAGE], "sizeBytes": image.size}
        for image in (largest if limit < 0 else largest[:limit])
    ]


def wanted_status(seen: NodeObservation) -> Json:
    """Without times. What is not known yet is left out, so that a patch leaves it as it is."""
    node, runtime = seen.node, seen.runtime
    status: Json = {
        "capacity": _quantities(node.capacity),
        "allocatable": _quantities(node.allocatable),
        "conditions": [*(_pressure(kind, seen.pressure) for kind in _PRESSURES), _readiness(seen)],
        "daemonEndpoints": {"kubeletEndpoint": {"Port": seen.port}},
        "nodeInfo": seen.machine,
    }
    if node.ips:
        internal = ({"type": "InternalIP", "address": ip} for ip in node.ips)
        status["addresses"] = [*internal, {"type": "Hostname", "address": node.name}]
    if seen.images is not None:
        status["images"] = seen.images
    if runtime:
        status["nodeInfo"] = seen.machine | {"containerRuntimeVersion": f"{runtime.name}://{runtime.version}"}
        status["features"] = {"supplementalGroupsPolicy": runtime.supplemental_groups_policy}
        status["runtimeHandlers"] = [
            {
                "name": handler.name,
                "features": {
                    "recursiveReadOnlyMounts": handler.recursive_read_only_mounts,
                    "userNamespaces": handler.user_namespaces,
                },
            }
            for handler in sorted(runtime.handlers, key=lambda handler: handler.name)
        ]
    return status


def stamped(wanted: Json, stored: Json, now: str) -> Json:
    """With times. A condition keeps its transition time for as long as its status stays the same."""
    before = _conditions_by_type(stored)
    conditions = []
    for condition in wanted["conditions"]:
        old = before.get(condition["type"], {})
        since = old.get("lastTransitionTime") if old.get("status") == condition["status"] else None
        conditions.append(condition | {"lastHeartbeatTime": now, "lastTransitionTime": since or now})
    return wanted | {"conditions": conditions}


def status_patch(status: Json, stored: Json, withdrawn: Iterable[str]) -> Json:
    """`withdrawn` are resources that we once reported and no longer have."""
    zeros = dict.fromkeys(withdrawn, "0")
    # An administrator may advertise an extended resource by adding it to the capacity alone.
    advertised = {name: amount for name, amount in stored.get("capacity", {}).items() if "/" in name}
    gone = dict.fromkeys(stored.get("allocatable", {}))
    whole = status | {
        "capacity": zeros | status["capacity"],
        "allocatable": gone | advertised | zeros | status["allocatable"],
    }
    patch = {field: value for field, value in whole.items() if value != stored.get(field, [])}
    if "addresses" in patch:  # they would be merged by type, and a dual-stack node has two of one type
        patch["addresses"] = [*patch["addresses"], {"$patch": "replace"}]
    return patch


def our_part(stored: Json) -> Json:
    """Of a stored status, what only we should write."""
    conditions = _conditions_by_type(stored)
    return {field: stored.get(field) for field in _OWN_FIELDS} | {
        kind: conditions.get(kind) for kind in _ALL_WELL
    }


def is_ready(status: Json) -> bool:
    return _conditions_by_type(status).get("Ready", {}).get("status") == "True"


def _conditions_by_type(status: Json) -> dict[str, Json]:
    return {condition["type"]: condition for condition in status.get("conditions") or ()}


def _quantities(amounts: Mapping[str, int]) -> dict[str, str]:
    return {name: canonical_quantity(_quantity(name, amount)) for name, amount in amounts.items()}


def _quantity(resource: str, amount: int) -> str:
    if resource == "cpu":
        return f"{amount}m"
    return (
        f"{amount // 1024}Ki" if resource.startswith(_BYTE_RESOURCES) and not amount % 1024 else str(amount)
    )


def _pressure(kind: str, raised: Mapping[str, str]) -> Json:
    reason = _PRESSURES[kind][kind not in raised]
    return _condition(kind, kind in raised, reason, raised.get(kind, _ALL_WELL[kind]))


def _readiness(seen: NodeObservation) -> Json:
    runtime = seen.runtime
    if seen.outage or not runtime:
        trouble = f"container runtime is down: {seen.outage}"
    elif not runtime.ready:
        trouble = "container runtime is not ready"
    elif not runtime.network_ready:
        trouble = f"container runtime network not ready: {runtime.network_message}"
    else:
        return _condition("Ready", True, "Ready", _ALL_WELL["Ready"])
    return _condition("Ready", False, "NotReady", trouble)


def _condition(kind: str, holds: bool, reason: str, message: str) -> Json:
    return {"type": kind, "status": str(holds), "reason": f"Kubelet{reason}", "message": message}
