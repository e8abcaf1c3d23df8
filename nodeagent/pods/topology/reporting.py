"""What the resource managers add to the pod-resources socket."""

from nodeagent.model.pod import Container, Pod
from nodeagent.plugins.stubs import podresources_pb2 as pb
from nodeagent.pods.topology.allocations import Allocations
from nodeagent.topology.assignment import MemoryBlock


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
