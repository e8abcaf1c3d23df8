"""Whether a pod may start on this node, beside those that have. Pure."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from operator import attrgetter

from msgspec import Struct

from nodeagent.config.settings import Settings
from nodeagent.model.causes import OutOfResource, Shortage
from nodeagent.model.huge_pages import is_huge_pages
from nodeagent.model.node import Node
from nodeagent.model.pod import ContainerPort, Pod, PodSpec, Resources, Sysctl
from nodeagent.model.quantity import format_bytes
from nodeagent.pods.resources import container_requests, pod_requests, qos_class
from nodeagent.pods.selectors import why_not_selected

SAFE_SYSCTLS = frozenset(
    {
        "kernel.shm_rmid_forced",
        "net.ipv4.ip_local_port_range",
        "net.ipv4.ip_local_reserved_ports",
        "net.ipv4.ip_unprivileged_port_start",
        "net.ipv4.ping_group_range",
        "net.ipv4.tcp_fin_timeout",
        "net.ipv4.tcp_keepalive_intvl",
        "net.ipv4.tcp_keepalive_probes",
        "net.ipv4.tcp_keepalive_time",
        "net.ipv4.tcp_rmem",
        "net.ipv4.tcp_syncookies",
        "net.ipv4.tcp_wmem",
    }
)
UNSUPPORTED = "UnsupportedFeature"
_GATED_PROJECTIONS = (
    ("clusterTrustBundle", "ClusterTrustBundleProjection", attrgetter("cluster_trust_bundle")),
    ("podCertificate", "PodCertificateRequest", attrgetter("pod_certificate")),
)
_OS_LABEL = "kubernetes.io/os"
_EVERY_ADDRESS = ("", "0.0.0.0")
# A refusal opens with the kubelet's words, in the pod's status as in its event.
_PREDICATES = {
    "NodeAffinity": "didn't match Pod's node affinity/selector",
    "NodePorts": "didn't have free ports for the requested pod ports",
    "TaintToleration": "had taints that the pod didn't tolerate",
}


class Rejection(Struct, frozen=True):
    reason: str  # the kubelet's, where it has one
    message: str
    # The pod fails, which is only for what the kubelet fails a pod for: its controller makes another at
    # once, to meet the same end. Otherwise it stays Pending, and is looked at again when things change.
    lasting: bool = True
    volumes: tuple[str, ...] = ()  # those that cannot be mounted
    shortage: Shortage | None = None  # what `message` was made from


def _out_of(resource: str, wanted: int, used: int, capacity: int, explanation: str) -> Rejection:
    figures = f"{resource}, requested: {wanted}, used: {used}, capacity: {capacity}"
    shortage = OutOfResource(resource, f"Node didn't have enough resource: {figures}. {explanation}")
    return Rejection(f"OutOf{resource}", str(shortage), shortage=shortage)


def _predicate_failed(name: str, explanation: str) -> Rejection:
    return Rejection(name, f"Predicate {name} failed: node(s) {_PREDICATES[name]}. {explanation}")


def unsupported(message: str, volumes: Iterable[str] = ()) -> Rejection:
    return Rejection(UNSUPPORTED, message, lasting=False, volumes=tuple(dict.fromkeys(volumes)))


class AdmittedPods:
    """The pods that hold their resources (not refused, and not finished), with their requests added up."""

    def __init__(self, pods: Iterable[Pod] = ()) -> None:
        self.pods: dict[str, Pod] = {}  # by UID
        self.requested: Counter[str] = Counter()
        for pod in pods:
            self.add(pod)

    def add(self, pod: Pod) -> None:
        self.remove(pod.uid)
        self.pods[pod.uid] = pod
        self.requested.update(pod_requests(pod.spec))

    def remove(self, uid: str) -> None:
        if pod := self.pods.pop(uid, None):
            self.requested.subtract(pod_requests(pod.spec))

    def other_than(self, pod: Pod) -> "AdmittedPods":
        if pod.uid not in self.pods:
            return self
        return AdmittedPods(other for uid, other in self.pods.items() if uid != pod.uid)


def admit(pod: Pod, admitted: AdmittedPods, node: Node, settings: Settings) -> Rejection | None:
    """None admits it."""
    others = admitted.other_than(pod)
    return (
        _check_sysctls(pod.spec, settings.pods.allowed_unsafe_sysctls)
        or _check_os(pod, node)
        or _check_features(pod, settings.gates)
        or _check_taints(pod, node)
        or check_room(pod, others, node)
        or _check_affinity(pod.spec, node)
        or _check_ports(pod, others)
    )


def _name(pod: Pod) -> str:
    return f"{pod.metadata.namespace}/{pod.metadata.name}"


def _check_features(pod: Pod, gates: frozenset[str]) -> Rejection | None:
    lacking, volumes = [], list(pod.unsupported_volumes)
    for name, gate, source_of in _GATED_PROJECTIONS:
        projected = (
            each
            for each in pod.spec.volumes
            if each.projected and any(map(source_of, each.projected.sources))
        )
        if gate not in gates and (names := [each.name for each in projected]):
            lacking.append(f"A {name} projection needs the feature gate {gate} on this node.")
            volumes += names
    if pod.spec.resources not in (None, Resources()) and "PodLevelResources" not in gates:
        lacking.append(
            "Resources for the pod as a whole need the feature gate PodLevelResources on this node."
        )
    messages = [*pod.unsupported, *lacking]
    return unsupported(" ".join(messages), tuple(volumes)) if messages else None


def _check_sysctls(spec: PodSpec, allowed: Sequence[str]) -> Rejection | None:
    for sysctl in spec.security_context.sysctls:
        name = sysctl.dotted_name
        if {"hostNetwork": spec.host_network, "hostIPC": spec.host_ipc}.get(sysctl.shared_by):
            shared = "net" if sysctl.shared_by == "hostNetwork" else "ipc"
            message = f'forbidden sysctl: "{name}" not allowed with host {shared} enabled.'
            return Rejection("SysctlForbidden", f"{message} Remove it, or {sysctl.shared_by}.")
        if name not in SAFE_SYSCTLS and not any(_covers(pattern, name) for pattern in allowed):
            message = f'forbidden sysctl: "{name}" not allowlisted.'
            return Rejection("SysctlForbidden", f"{message} Remove it, or add it to allowedUnsafeSysctls.")
    return None


def _covers(pattern: str, name: str) -> bool:
    pattern = Sysctl(pattern).dotted_name
    return name.startswith(pattern[:-1]) if pattern.endswith("*") else name == pattern


def _check_os(pod: Pod, node: Node) -> Rejection | None:
    labelled = pod.metadata.labels.get(_OS_LABEL, "linux")
    if labelled != "linux":
        message = f"The pod's label {_OS_LABEL} is {labelled!r}, and {node.name} runs linux."
        opening = f"Failed to admit pod as the `{_OS_LABEL}` label doesn't match node label."
        return Rejection("PodOSSelectorNodeLabelDoesNotMatch", f"{opening} {message}")
    if pod.spec.os and pod.spec.os.name != "linux":
        message = f"The pod is for {pod.spec.os.name}, and {node.name} runs linux."
        opening = "Failed to admit pod as the OS field doesn't match node OS."
        return Rejection("PodOSNotSupported", f"{opening} {message}")
    return None


def check_room(pod: Pod, others: AdmittedPods, node: Node) -> Rejection | None:
    if len(others.pods) >= node.allocatable["pods"]:
        remedy = "Remove a pod, or raise maxPods or podsPerCore."
        return _out_of("pods", 1, len(others.pods), node.allocatable["pods"], remedy)
    wanted = pod_requests(pod.spec)
    # An extended resource that the node does not list is for the check of whoever provides devices.
    offered = node.allocatable if pod.is_static else node.advertised | node.allocatable
    for resource in dict.fromkeys(
        ("cpu", "memory", "ephemeral-storage", *offered, *filter(is_huge_pages, wanted))
    ):
        used, allocatable = others.requested[resource], offered.get(resource, 0)
        if resource in wanted.keys() - node.plugin_resources and wanted[resource] > allocatable - used:
            explanation = _shortage(resource, wanted[resource], allocatable, others)
            return _out_of(resource, wanted[resource], used, allocatable, explanation)
    return None


def why_infeasible(pod: Pod, node: Node) -> str:
    """Of a resize that the node could not take even if it were empty."""
    wanted = pod_requests(pod.spec)
    for resource in ("memory", "cpu"):
        if (asked := wanted.get(resource, 0)) > (allocatable := node.allocatable[resource]):
            figures = f"{resource}, requested: {asked}, capacity: {allocatable}"
            explanation = _shortage(resource, asked, allocatable, AdmittedPods())
            return f"Node didn't have enough capacity: {figures}. {explanation}"
    return ""


def why_pinned(pod: Pod, wanted: Pod, settings: Settings) -> str:
    """Of a resize that would change what the CPU or memory manager has granted."""
    managers = settings.resource_managers
    for resource, is_static, gate, manager in (
        ("cpu", managers.cpu.is_static, "CPUs", 'CPU Manager policy "static"'),
        ("memory", managers.memory.is_static, "Memory", 'Memory Manager policy "Static"'),
    ):
        if is_static and f"InPlacePodVerticalScalingExclusive{gate}" not in settings.gates:
            sizes = (
                [container_requests(c).get(resource) for c in p.spec.all_containers()] for p in (pod, wanted)
            )
            if next(sizes) != next(sizes) and qos_class(wanted.spec) == "Guaranteed":
                return f"Resize is infeasible for Guaranteed Pods alongside {manager}. Make the pod anew."
    return ""


def _shortage(resource: str, wanted: int, allocatable: int, others: AdmittedPods) -> str:
    def show(amount: int) -> str:
        if "/" in resource:
            return str(amount)
        return f"{amount}m" if resource == "cpu" else format_bytes(amount)

    asks = f"The pod requests {show(wanted)} of {resource}"
    if wanted > allocatable:
        remedy = ", or set more aside in /sys/kernel/mm/hugepages" if is_huge_pages(resource) else ""
        return f"{asks}, and the node has only {show(allocatable)} for pods. Lower the request{remedy}."
    free = max(allocatable - others.requested[resource], 0)
    most, holder = max((pod_requests(pod.spec).get(resource, 0), _name(pod)) for pod in others.pods.values())
    return (
        f"{asks}, and only {show(free)} of the node's {show(allocatable)} is not yet requested; "
        f"{holder} has the most, {show(most)}. Lower the request, or remove a pod."
    )


def _check_affinity(spec: PodSpec, node: Node) -> Rejection | None:
    for key, value in spec.node_selector.items():
        if node.labels.get(key) != value:
            has = f"has {key}={node.labels[key]}" if key in node.labels else "has no such label"
            message = f"The pod's nodeSelector wants {key}={value}, and the node {has}."
            return _predicate_failed(
                "NodeAffinity", f"{message} Change it, or start the agent with --node-labels."
            )
    if misses := why_not_selected(spec.affinity.node_affinity.required, node):
        message = f"The node meets no term of the pod's required node affinity: {misses}."
        return _predicate_failed(
            "NodeAffinity", f"{message} Change it, or start the agent with --node-labels."
        )
    return None


def _check_taints(pod: Pod, node: Node) -> Rejection | None:
    """The other effects are for the scheduler, and a pod that names its node passes it by."""
    for taint in () if pod.is_static else node.taints:
        is_tolerated = any(each.covers(taint.key, taint.value, taint.effect) for each in pod.spec.tolerations)
        if taint.effect == "NoExecute" and not is_tolerated:
            message = f"The node has the taint {taint.key}={taint.value}:NoExecute."
            return _predicate_failed(
                "TaintToleration", f"{message} Add a toleration to the pod, or remove the taint."
            )
    return None


def _host_ports(spec: PodSpec) -> Iterator[ContainerPort]:
    for container in (*(each for each in spec.init_containers if each.is_sidecar), *spec.containers):
        yield from (port for port in container.ports if port.host_port)


def _check_ports(pod: Pod, others: AdmittedPods) -> Rejection | None:
    for port in _host_ports(pod.spec):
        for other in others.pods.values():
            if any(_collide(port, held) for held in _host_ports(other.spec)):
                message = f"Host port {port.host_port}/{port.protocol} is taken by {_name(other)}."
                return _predicate_failed("NodePorts", f"{message} Choose another port, or remove that pod.")
    return None


def _collide(one: ContainerPort, other: ContainerPort) -> bool:
    return (one.host_port, one.protocol) == (other.host_port, other.protocol) and (
        one.host_ip == other.host_ip or one.host_ip in _EVERY_ADDRESS or other.host_ip in _EVERY_ADDRESS
    )
