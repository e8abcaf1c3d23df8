"""What the resource managers add to the pod-resources socket and to /metrics."""

from collections.abc import Iterator

from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from nodeagent.model.pod import Container, Pod
from nodeagent.plugins.stubs import podresources_pb2 as pb
from nodeagent.pods.topology.allocations import Allocations
from nodeagent.topology.assignment import MemoryBlock, exclusive_cpus


def describe_container(
    books: Allocations, pod: Pod, container: Container, told: pb.ContainerResources
) -> None:
    held = books.of(pod.uid, container.name)
    told.cpu_ids.extend(held.cpus)
    told.memory.extend(map(_memory, held.memory))


def describe_allocatable(books: Allocations, told: pb.AllocatableResourcesResponse) -> None:
    machine = books.machine
    if machine.settings.cpu.is_static:
        told.cpu_ids.extend(sorted(machine.topology.cpus.keys() - machine.reserved_cpus))
    for node, amounts in machine.memory.items() if machine.settings.memory.is_static else ():
        told.memory.extend(_memory(MemoryBlock(name, size, (node,))) for name, size in amounts.items())


def _memory(block: MemoryBlock) -> pb.ContainerMemory:
    topology = pb.TopologyInfo(nodes=[pb.NUMANode(ID=node) for node in block.numa_affinity])
    return pb.ContainerMemory(memory_type=block.type, size=block.size, topology=topology)


class CpuManagerMetrics(Collector):
    def __init__(self, books: Allocations) -> None:
        self._books = books

    def collect(self) -> Iterator[Metric]:
        machine, held = self._books.machine, exclusive_cpus(self._books.pods.values())
        yield GaugeMetricFamily(
            "kubelet_cpu_manager_shared_pool_size_millicores",
            "The CPUs that are neither reserved nor any container's own.",
            1000 * len(machine.topology.cpus.keys() - machine.reserved_cpus - held),
        )
        yield GaugeMetricFamily(
            "kubelet_cpu_manager_exclusive_cpu_allocation_count",
            "CPUs that containers have to themselves.",
            len(held),
        )
        by_node = GaugeMetricFamily(
            "kubelet_cpu_manager_allocation_per_numa", "Those CPUs, by NUMA node.", labels=["numa_node"]
        )
        for node in machine.topology.nodes:
            by_node.add_metric([str(node)], len(held & machine.topology.cpus_on((node,))))
        yield by_node
