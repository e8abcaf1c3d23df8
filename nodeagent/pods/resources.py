"""What a pod asks for, and the kubelet's cgroup values for it. CPU is in millicores, the rest in units."""

import mmap
from collections import Counter
from collections.abc import Callable, Mapping
from typing import Literal

from nodeagent.config.settings import CgroupSettings
from nodeagent.cri.requests import LinuxResources
from nodeagent.host.cgroup_values import DEFAULT_PERIOD, CgroupLimits, hugetlb_name
from nodeagent.host.seam import MachineFacts
from nodeagent.model import pod as pod_model
from nodeagent.model.huge_pages import huge_pages_resource, is_huge_pages
from nodeagent.model.peak import StartOrder, peak_of
from nodeagent.model.pod import Container, Pod, PodSpec, Quantity
from nodeagent.model.quantity import to_millis, to_units

QosClass = Literal["Guaranteed", "Burstable", "BestEffort"]

MIN_SHARES = 2
MAX_SHARES = 262_144
MIN_QUOTA = 1000
GUARANTEED_OOM_SCORE = -997
BEST_EFFORT_OOM_SCORE = 1000
_QOS_RESOURCES = ("cpu", "memory")
_NONE = pod_model.Resources()


def container_limits(container: Container) -> dict[str, int]:
    """Without zeros: a limit of 0 is no limit."""
    return _amounts(container.resources.limits)


def container_requests(container: Container) -> dict[str, int]:
    """Without zeros. A request that is left out equals the limit."""
    return _amounts(container.resources.limits | container.resources.requests)


def limits_in_force(spec: PodSpec, container: Container) -> dict[str, int]:
    """A container without a limit is held to the pod's own."""
    return _own_limits(spec) | container_limits(container)


def in_start_order(spec: PodSpec, amounts: Callable[[Container], dict[str, int]]) -> StartOrder:
    first = [(amounts(each), not each.is_sidecar) for each in spec.init_containers]
    return first + [(amounts(each), False) for each in spec.containers]


def containers_requests(spec: PodSpec) -> dict[str, int]:
    return _peak(spec, container_requests)


def qos_class(spec: PodSpec) -> QosClass:
    if not spec.resources and all(each.resources == _NONE for each in spec.all_containers()):
        return "BestEffort"
    asked = [(container_requests(each), container_limits(each)) for each in spec.all_containers()]
    if own := _own_requests(spec):
        asked = [(own, _own_limits(spec))]
    pairs = [(requests.get(name), limits.get(name)) for requests, limits in asked for name in _QOS_RESOURCES]
    if not any(request or limit for request, limit in pairs):
        return "BestEffort"
    return "Guaranteed" if all(limit and request == limit for request, limit in pairs) else "Burstable"


def pod_requests(spec: PodSpec) -> dict[str, int]:
    """With the overhead of its runtime class."""
    return dict(Counter(containers_requests(spec) | _own_requests(spec)) + Counter(_amounts(spec.overhead)))


def pod_limits(spec: PodSpec) -> dict[str, int]:
    """Adds up the limits that are set, even where another container has none. Overhead widens those."""
    overhead = _amounts(spec.overhead)
    limits = _peak(spec, container_limits) | _own_limits(spec)
    return {name: limit + overhead.get(name, 0) for name, limit in limits.items()}


def pod_memory_limit(spec: PodSpec) -> int | None:
    """What the pod's cgroup is held to."""
    return _binding_limits(spec).get("memory")


def cpu_shares(millicores: int) -> int:
    return min(max(millicores * 1024 // 1000, MIN_SHARES), MAX_SHARES)


def has_memory_qos(settings: CgroupSettings, machine: MachineFacts) -> bool:
    return settings.memory_throttling_factor is not None and machine.cgroup_version == 2


def pod_cgroup_limits(spec: PodSpec, settings: CgroupSettings, machine: MachineFacts) -> CgroupLimits:
    bounded, requests = _binding_limits(spec), pod_requests(spec)
    # Overhead alone earns a BestEffort pod no share.
    millicores = 0 if qos_class(spec) == "BestEffort" else requests.get("cpu", 0)
    return CgroupLimits(
        cpu_shares=cpu_shares(millicores),
        cpu_quota=_cpu_quota(bounded.get("cpu", 0), settings) or None,
        cpu_period=settings.cfs_period_us if "cpu" in bounded else DEFAULT_PERIOD,
        memory=bounded.get("memory"),
        pids=settings.pod_pids_limit if settings.pod_pids_limit > 0 else None,
        huge_pages={size: requests.get(huge_pages_resource(size), 0) for size in machine.huge_pages},
        memory_min=requests.get("memory", 0) if has_memory_qos(settings, machine) else None,
    )


def sandbox_resources(spec: PodSpec, settings: CgroupSettings) -> LinuxResources:
    """The runtime does not apply these; it passes them on to sandboxes that need sizing."""
    requests, limits = containers_requests(spec), _peak(spec, container_limits)
    return _cpu_and_memory(requests | _own_requests(spec), limits | _own_limits(spec), settings)


def overhead_resources(spec: PodSpec, settings: CgroupSettings) -> LinuxResources:
    """Passed on in the same way, beside those."""
    overhead = _amounts(spec.overhead)
    return _cpu_and_memory(overhead, overhead, settings)


def container_resources(
    pod: Pod, container: Container, settings: CgroupSettings, machine: MachineFacts, swap_accounted: bool
) -> LinuxResources:
    """`swap_accounted`: the kernel can limit a cgroup's swap. Asking for that where it cannot fails."""
    limits = limits_in_force(pod.spec, container)
    asked = _amounts(_own(pod.spec).limits | container.resources.limits | container.resources.requests)
    base = _cpu_and_memory(asked, limits, settings)
    unified = {}
    if machine.cgroup_version == 2 and not settings.single_process_oom_kill:
        unified["memory.oom.group"] = "1"
    if machine.cgroup_version == 2 and swap_accounted:
        unified["memory.swap.max"] = str(swap_limit(pod, container, machine) if settings.limited_swap else 0)
    if has_memory_qos(settings, machine):
        unified |= _memory_qos(container, settings, machine)
    # Here a container's own limit of 0 counts, also against the pod's.
    pages = limits | {name: 0 for name, amount in container.resources.limits.items() if not to_units(amount)}
    return LinuxResources(
        cpu_shares=base.cpu_shares,
        cpu_quota=base.cpu_quota,
        cpu_period=base.cpu_period,
        memory_limit=base.memory_limit,
        # cgroup v1 limits memory and swap together.
        memory_swap_limit=base.memory_limit if machine.cgroup_version == 1 and swap_accounted else 0,
        oom_score_adj=oom_score_adj(pod, container, machine.memory),
        unified=unified,
        hugepage_limits={
            hugetlb_name(size): pages.get(huge_pages_resource(size), 0) for size in machine.huge_pages
        },
    )


def _memory_qos(container: Container, settings: CgroupSettings, machine: MachineFacts) -> dict[str, str]:
    """Its request is never reclaimed, and it is throttled part of the way from there to its limit."""
    request = container_requests(container).get("memory", 0)
    limit = container_limits(container).get("memory", 0)
    unified = {"memory.min": str(request)} if request else {}
    room = (limit or machine.memory - settings.reserved.memory) - request
    high = int(request + room * (settings.memory_throttling_factor or 1)) // mmap.PAGESIZE * mmap.PAGESIZE
    # As in the kubelet, one with neither a request nor a limit is not throttled.
    return unified | {"memory.high": str(high)} if request != limit and high > request else unified


def oom_score_adj(pod: Pod, container: Container, node_memory: int) -> int:
    qos = qos_class(pod.spec)
    if qos == "Guaranteed" or (pod.is_critical and pod.spec.priority_class_name == "system-node-critical"):
        return GUARANTEED_OOM_SCORE
    if qos == "BestEffort":
        return BEST_EFFORT_OOM_SCORE
    request = container_requests(container).get("memory", 0)
    if container.is_sidecar:  # never killed before all the containers that it serves
        request = max(request, min(container_requests(each).get("memory", 0) for each in pod.spec.containers))
    if own := _own_requests(pod.spec).get("memory"):  # what no container claims is shared out
        request += (own - containers_requests(pod.spec).get("memory", 0)) // len([*pod.spec.all_containers()])
    score = 1000 - 1000 * request // node_memory
    # Above a Guaranteed container that fills the node, and below every BestEffort one.
    return min(max(score, 1000 + GUARANTEED_OOM_SCORE), BEST_EFFORT_OOM_SCORE - 1)


def swap_limit(pod: Pod, container: Container, machine: MachineFacts) -> int:
    """Under LimitedSwap: the same share of the swap as the container requests of the memory."""
    request = container_requests(container).get("memory", 0)
    if pod.is_critical or request == container_limits(container).get("memory") or request > machine.memory:
        return 0
    return request * machine.swap // machine.memory


def _own(spec: PodSpec) -> pod_model.Resources:
    return spec.resources or _NONE


def _own_limits(spec: PodSpec) -> dict[str, int]:
    """Once the pod has any resources, huge pages that it leaves out are its containers' sum."""
    if (own := _own(spec)) == _NONE:
        return {}
    sums = {name: total for name, total in _peak(spec, container_limits).items() if is_huge_pages(name)}
    return sums | _amounts(own.limits)


def _own_requests(spec: PodSpec) -> dict[str, int]:
    """Once the pod has a limit, a request that is left out is its containers' sum, or else that limit."""
    limits = _own_limits(spec)
    sums = (
        {name: total for name, total in containers_requests(spec).items() if name in _QOS_RESOURCES}
        if limits
        else {}
    )
    return limits | sums | _amounts(_own(spec).requests)


def _amounts(quantities: Mapping[str, Quantity]) -> dict[str, int]:
    if not quantities:
        return {}
    amounts = {name: (to_millis if name == "cpu" else to_units)(value) for name, value in quantities.items()}
    return {name: amount for name, amount in amounts.items() if amount}


def _peak(spec: PodSpec, amounts: Callable[[Container], dict[str, int]]) -> dict[str, int]:
    return peak_of(in_start_order(spec, amounts))


def _binding_limits(spec: PodSpec) -> dict[str, int]:
    """One container without a limit leaves the whole pod without it.

    As in the kubelet, a sidecar's limit also stands for the init containers that come after it.
    """
    each = [limits_in_force(spec, container) for container in spec.containers]
    of_sidecars: dict[str, int] = {}
    for container in spec.init_containers:
        each.append(of_sidecars | limits_in_force(spec, container))
        if container.is_sidecar:
            of_sidecars = each[-1]
    return {name: total for name, total in pod_limits(spec).items() if all(name in one for one in each)}


def _cpu_quota(millicores: int, settings: CgroupSettings) -> int:
    if not millicores or not settings.cfs_quota:
        return 0
    return max(millicores * settings.cfs_period_us // 1000, MIN_QUOTA)


def _cpu_and_memory(
    requests: dict[str, int], limits: dict[str, int], settings: CgroupSettings
) -> LinuxResources:
    return LinuxResources(
        cpu_shares=cpu_shares(requests.get("cpu", 0)),
        cpu_quota=_cpu_quota(limits.get("cpu", 0), settings),
        cpu_period=settings.cfs_period_us if settings.cfs_quota else 0,
        memory_limit=limits.get("memory", 0),
    )
