"""The memory manager's Static policy: which NUMA nodes guarantee a container's memory and huge pages."""

from collections import Counter
from collections.abc import Iterable, Mapping

from msgspec import structs

from nodeagent.config.settings import MemoryManagerSettings
from nodeagent.topology.assignment import Demand, MemoryBlock, allocation_failed
from nodeagent.topology.hints import Hint, fewest_nodes, hints_among, narrowness
from nodeagent.topology.machine import NodeSet, Topology

_NO_HINT = "failed to get the default NUMA affinity, no NUMA nodes with enough memory is available"
_NO_WIDER_HINT = "failed to find NUMA nodes to extend the current topology hint"
_REMEDY = "Lower the request, or remove a Guaranteed pod."

MemoryTable = dict[int, Counter[str]]  # bytes, by NUMA node and resource


def allocatable_memory(topology: Topology, settings: MemoryManagerSettings) -> MemoryTable:
    table = {}
    for number, node in topology.nodes.items():
        total = Counter({"memory": node.memory - sum(node.huge_pages.values())} | node.huge_pages)
        table[number] = total - Counter(settings.reserved.get(number, {}))
    return table


def free_memory(allocatable: MemoryTable, held: Iterable[MemoryBlock]) -> MemoryTable:
    free = {node: amounts.copy() for node, amounts in allocatable.items()}
    for block in held:
        _charge(free, block.numa_affinity, block.type, block.size)
    return free


def _charge(free: MemoryTable, nodes: NodeSet, resource: str, size: int) -> None:
    for amounts in (free[node] for node in nodes if node in free):
        part = min(size, amounts[resource])
        amounts[resource] -= part
        size -= part


class MemoryPlanner:
    """For one pod. Call `allocate` for its containers in the order that they start."""

    def __init__(self, allocatable: MemoryTable, held: Iterable[MemoryBlock]) -> None:
        held = list(held)
        self._allocatable, self._free = allocatable, free_memory(allocatable, held)
        # The kernel may take a block's pages from any of its nodes. So a node that is in use serves
        # either alone or in one group, or no promise about it could be kept.
        self._group_of = {node: block.numa_affinity for block in held for node in block.numa_affinity}
        self._init_containers: list[str] = []
        self.blocks: dict[str, list[MemoryBlock]] = {}  # by container

    def room_on(self, nodes: NodeSet, resource: str) -> int:
        reusable = (block for name in self._init_containers for block in self.blocks[name])
        spare = sum(each.size for each in reusable if (each.type, each.numa_affinity) == (resource, nodes))
        return spare + sum(self._free[node][resource] for node in nodes)

    def hints(self, wanted: Mapping[str, int]) -> list[Hint]:
        def has_room(nodes: NodeSet) -> bool:
            return self._may_join(nodes) and all(self.room_on(nodes, r) >= size for r, size in wanted.items())

        fewest = fewest_nodes(self._free, lambda nodes: _covers(self._allocatable, nodes, wanted))
        return hints_among(self._free, fewest, has_room)

    def allocate(self, demand: Demand, affinity: Hint) -> None:
        """Raises Unplaceable."""
        nodes = self._choose(demand.memory, affinity)
        for resource, size in demand.memory.items():
            _charge(self._free, nodes, resource, self._reuse(nodes, resource, size))
        self._group_of |= dict.fromkeys(nodes, nodes)
        self.blocks[demand.name] = [MemoryBlock(name, size, nodes) for name, size in demand.memory.items()]
        if demand.is_init:
            self._init_containers.append(demand.name)

    def _choose(self, wanted: Mapping[str, int], affinity: Hint) -> NodeSet:
        nodes = affinity.nodes
        if nodes is None or not _covers(self._free, nodes, wanted):
            around = [hint for hint in self.hints(wanted) if set(nodes or ()) <= set(hint.nodes or ())]
            best = min(around, key=lambda h: (not h.preferred, narrowness(h.nodes or ())), default=Hint())
            if best.nodes is None:
                raise _failed(_NO_WIDER_HINT if nodes else _NO_HINT)
            if affinity.preferred and not best.preferred:
                raise _failed(f"failed to find the {'extended' if nodes else 'default'} preferred hint")
            return best.nodes
        if len(nodes) > 1 and not self._may_join(nodes):
            raise _failed("preferred hint violates NUMA node allocation")
        return nodes

    def _may_join(self, nodes: NodeSet) -> bool:
        return all(self._group_of.get(node, nodes) == nodes for node in nodes)

    def _reuse(self, nodes: NodeSet, resource: str, size: int) -> int:
        """Takes what it can from the init containers. Returns what is still needed."""
        for blocks in (self.blocks[name] for name in self._init_containers):
            for index, block in enumerate(blocks):
                if (block.type, block.numa_affinity) == (resource, nodes):
                    part = min(size, block.size)
                    blocks[index], size = structs.replace(block, size=block.size - part), size - part
        return size


def _covers(table: MemoryTable, nodes: NodeSet, wanted: Mapping[str, int]) -> bool:
    return all(sum(table[node][resource] for node in nodes) >= size for resource, size in wanted.items())


def _failed(fault: str) -> Exception:
    return allocation_failed("memory", f"[memorymanager] {fault}", _REMEDY)
