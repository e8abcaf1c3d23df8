"""What a pod asks of the resource managers, and whether what it holds still suits the node. Pure."""

from collections.abc import Collection, Sequence

from nodeagent.config.settings import ResourceManagerSettings
from nodeagent.model.cpuset import format_cpuset
from nodeagent.model.huge_pages import is_huge_pages
from nodeagent.model.pod import Container, PodSpec, Resources
from nodeagent.pods.resources import container_requests, qos_class
from nodeagent.topology.assignment import Demand, PodAssignment, exclusive_cpus, memory_blocks
from nodeagent.topology.plan import Allocatable


def demands_of(spec: PodSpec, settings: ResourceManagerSettings, devices: Collection[str]) -> list[Demand]:
    """In the order that its containers start. `devices` are the resources to count."""
    is_pinned = qos_class(spec) == "Guaranteed" and spec.resources in (None, Resources())
    pins_cpus, pins_memory = is_pinned and settings.cpu.is_static, is_pinned and settings.memory.is_static

    def demand(container: Container, is_init: bool) -> Demand:
        requests = container_requests(container)
        cpus, fraction = divmod(requests.get("cpu", 0), 1000)
        return Demand(
            container.name,
            is_init and not container.is_sidecar,
            is_init and container.is_sidecar,
            cpus if pins_cpus and not fraction else 0,
            {name: size for name, size in requests.items() if pins_memory and _is_memory(name)},
            {name: count for name, count in requests.items() if name in devices},
        )

    first = [demand(each, True) for each in spec.init_containers]
    return first + [demand(each, False) for each in spec.containers]


def _is_memory(resource: str) -> bool:
    return resource == "memory" or (is_huge_pages(resource) and "/" not in resource)


def lacks_pinning(held: PodAssignment, demands: Sequence[Demand]) -> bool:
    """As a pod does that was admitted before a policy was turned on."""
    for demand in demands:
        has = held.get(demand.name)
        if demand.cpus and not (has and has.cpus):
            return True
        if demand.memory and not (demand.is_init or (has and has.memory)):
            return True
    return False


def conflict_of(held: PodAssignment, machine: Allocatable) -> str:
    """Why the node would not grant that today; empty if it would."""
    cpus, settings = exclusive_cpus([held]), machine.settings
    nodes = {node for block in memory_blocks([held]) for node in block.numa_affinity}
    if cpus and not settings.cpu.is_static:
        return f"holds CPUs {format_cpuset(cpus)}, though cpuManagerPolicy is no longer static"
    if reserved := cpus & machine.reserved_cpus:
        return f"holds CPUs {format_cpuset(reserved)}, which are now reserved"
    if offline := cpus.difference(machine.topology.cpus):
        return f"holds CPUs {format_cpuset(offline)}, which are not online"
    if nodes and not settings.memory.is_static:
        return "is held to NUMA nodes, though memoryManagerPolicy is no longer Static"
    if gone := nodes.difference(machine.topology.nodes):
        return f"holds memory on NUMA nodes {format_cpuset(gone)}, which the machine no longer has"
    return ""
