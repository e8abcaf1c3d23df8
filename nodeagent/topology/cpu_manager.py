"""The CPU manager's static policy: the reserved CPUs, the shared pool, and exclusive CPUs for one pod."""

import math
from collections import Counter

from nodeagent.config.settings import CpuManagerSettings
from nodeagent.topology.assignment import Demand, Unplaceable, allocation_failed
from nodeagent.topology.cpu_choice import choose_cpus
from nodeagent.topology.hints import Hint, fewest_nodes, hints_among
from nodeagent.topology.machine import NodeSet, Topology

_MAKE_ROOM = "Lower the request, or remove a pod that has exclusive CPUs."


def reserved_cpus(topology: Topology, settings: CpuManagerSettings) -> frozenset[int]:
    if not settings.is_static:
        return frozenset()
    count = min(settings.reserved_count, len(topology.cpus))
    return settings.reserved.intersection(topology.cpus) or choose_cpus(
        topology, topology.cpus, count, settings
    )


def shared_pool(
    topology: Topology, settings: CpuManagerSettings, reserved: frozenset[int], held: frozenset[int]
) -> frozenset[int]:
    """Where all other containers run. If it would be empty, the reserved CPUs are shared after all."""
    pool = frozenset(topology.cpus) - held
    return (pool - reserved if settings.strict_reservation else pool) or pool


class CpuPlanner:
    """For one pod. Call `allocate` for its containers in the order that they start."""

    def __init__(
        self, topology: Topology, settings: CpuManagerSettings, reserved: frozenset[int], held: frozenset[int]
    ) -> None:
        self._topology, self._settings, self._reserved = topology, settings, reserved
        self._free = frozenset(topology.cpus) - reserved - held
        self._reusable: frozenset[int] = frozenset()  # of init containers that will have ended

    def room_on(self, nodes: NodeSet) -> int:
        return len((self._free | self._reusable) & self._topology.cpus_on(nodes))

    def hints(self, count: int) -> list[Hint]:
        topology = self._topology
        sizes = Counter(cpu.numa_node for cpu in topology.cpus.values())
        room = {node: self.room_on((node,)) for node in sizes}
        bound_to = {topology.cpus[cpu].numa_node for cpu in self._reusable}
        fewest = fewest_nodes(sizes, lambda nodes: sum(sizes[node] for node in nodes) >= count)
        hints = hints_among(
            sizes, fewest, lambda nodes: bound_to <= set(nodes) and sum(room[n] for n in nodes) >= count
        )
        per_socket = len(sizes) // topology.count("socket")
        if not (self._settings.align_by_socket and per_socket):
            return hints
        sockets = math.ceil(fewest / per_socket)
        return [Hint(h.nodes, h.preferred or len(self._sockets_of(h.nodes or ())) == sockets) for h in hints]

    def allocate(self, demand: Demand, affinity: NodeSet | None) -> tuple[int, ...]:
        """Raises Unplaceable."""
        topology, settings, count = self._topology, self._settings, demand.cpus
        if settings.full_pcpus_only:
            self._require_whole_cores(count)
        usable = self._free | self._reusable
        aligned = usable & self._near(affinity or ())
        if len(usable) < count:
            figures = f"requested={count - len(aligned)}, available={len(usable - aligned)}"
            fault = f"not enough cpus available to satisfy request: {figures}"
            raise allocation_failed("cpu", fault, _MAKE_ROOM)
        cpus = choose_cpus(topology, aligned, min(count, len(aligned)), settings)
        cpus |= choose_cpus(topology, usable - cpus, count - len(cpus), settings)
        self._free -= cpus
        self._reusable = self._reusable | cpus if demand.is_init else self._reusable - cpus
        return tuple(sorted(cpus))

    def _sockets_of(self, nodes: NodeSet) -> set[int]:
        return {cpu.socket for cpu in self._topology.cpus.values() if cpu.numa_node in nodes}

    def _near(self, nodes: NodeSet) -> frozenset[int]:
        if not self._settings.align_by_socket:
            return self._topology.cpus_on(nodes)
        sockets = self._sockets_of(nodes)
        return frozenset(number for number, cpu in self._topology.cpus.items() if cpu.socket in sockets)

    def _require_whole_cores(self, count: int) -> None:
        cpus, threads = self._topology.cpus, self._topology.cpus_per("core")
        if count % threads:
            fault = f"requested {count} cpus not multiple cpus per core = {threads}"
            remedy = f"With full-pcpus-only, request a multiple of {threads}."
            raise Unplaceable("cpu", "SMTAlignmentError", f"SMT Alignment Error: {fault}", remedy)
        broken_into = {cpus[number].core for number in self._reserved}
        if count > (free := sum(cpus[number].core not in broken_into for number in self._free)):
            figures = f"available physical CPUs = {free}, requested CPUs = {count}, CPUs per core = {threads}"
            fault = f"not enough free physical CPUs: {figures}"
            raise Unplaceable("cpu", "SMTAlignmentError", f"SMT Alignment Error: {fault}", _MAKE_ROOM)
