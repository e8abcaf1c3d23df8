"""What containers ask of the resource managers, and what they hold. The assignments are stored."""

from collections.abc import Iterable, Iterator

from msgspec import Struct

from nodeagent.model.causes import Manager
from nodeagent.topology.machine import NodeSet


class Demand(Struct, frozen=True):
    """One container's, or a whole pod's. It has only what a manager is in charge of."""

    name: str = ""
    is_init: bool = False  # it has ended before the next one starts; a sidecar has not
    is_sidecar: bool = False
    cpus: int = 0
    memory: dict[str, int] = {}  # "memory" and "hugepages-SIZE"
    devices: dict[str, int] = {}


class MemoryBlock(Struct, frozen=True, rename="camel"):
    type: str
    size: int  # of an init container, without what later containers have taken over
    numa_affinity: NodeSet


class ContainerAssignment(Struct, frozen=True, rename="camel", omit_defaults=True):
    """One container's."""

    cpus: tuple[int, ...] = ()
    memory: tuple[MemoryBlock, ...] = ()
    numa_affinity: NodeSet = ()  # what the topology manager chose
    devices: dict[str, tuple[str, ...]] = {}  # kept free for it until their plugin has had its say

    @property
    def memory_nodes(self) -> NodeSet:
        return tuple(sorted({node for block in self.memory for node in block.numa_affinity}))


PodAssignment = dict[str, ContainerAssignment]  # by container, in the order that they start


def exclusive_cpus(pods: Iterable[PodAssignment]) -> frozenset[int]:
    return frozenset(cpu for pod in pods for each in pod.values() for cpu in each.cpus)


def memory_blocks(pods: Iterable[PodAssignment]) -> Iterator[MemoryBlock]:
    return (block for pod in pods for each in pod.values() for block in each.memory)


class Unplaceable(Exception):
    """`reason` is the kubelet's for refusing the pod, and `fault` its words."""

    def __init__(self, manager: Manager, reason: str, fault: str, remedy: str) -> None:
        super().__init__(fault)
        self.manager, self.reason, self.fault, self.remedy = manager, reason, fault, remedy


def allocation_failed(manager: Manager, fault: str, remedy: str) -> Unplaceable:
    return Unplaceable(
        manager, "UnexpectedAdmissionError", f"Allocate failed due to {fault}, which is unexpected", remedy
    )
