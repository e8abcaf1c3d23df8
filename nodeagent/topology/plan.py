"""The topology manager: places a whole pod, or says what fitted where."""

from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial

from msgspec import Struct

from nodeagent.config.settings import ResourceManagerSettings
from nodeagent.model.causes import NumaFit, NumaMisfit
from nodeagent.model.peak import peak_of
from nodeagent.topology.assignment import (
    ContainerAssignment,
    Demand,
    PodAssignment,
    Unplaceable,
    exclusive_cpus,
    memory_blocks,
)
from nodeagent.topology.cpu_manager import CpuPlanner, reserved_cpus
from nodeagent.topology.device_manager import DevicePlanner, DevicePool
from nodeagent.topology.hints import Hint, merge_hints
from nodeagent.topology.machine import NodeSet, Topology
from nodeagent.topology.memory_manager import MemoryPlanner, MemoryTable, allocatable_memory

_FITS_SHOWN = 8


class Allocatable(Struct, frozen=True):
    """The machine under its settings."""

    topology: Topology
    settings: ResourceManagerSettings
    reserved_cpus: frozenset[int]
    memory: MemoryTable

    @classmethod
    def of(cls, topology: Topology, settings: ResourceManagerSettings) -> "Allocatable":
        reserved = reserved_cpus(topology, settings.cpu)
        return cls(topology, settings, reserved, allocatable_memory(topology, settings.memory))


def place_pod(
    demands: Sequence[Demand],
    machine: Allocatable,
    others: Collection[PodAssignment],
    devices: Mapping[str, DevicePool],
) -> PodAssignment | NumaMisfit:
    """`demands` are in the order that the containers start. Raises DeviceShortage."""
    placement, settings = _Placement(machine, others, devices), machine.settings.topology
    concerned = whole = _whole_pod(demands)
    placed: list[tuple[Demand, Hint]] = []
    try:
        for_all = placement.affinity(whole) if settings.scope == "pod" else None
        for concerned in demands:
            placement.allocate(concerned, affinity := for_all or placement.affinity(concerned))
            placed.append((concerned, affinity))
    except Unplaceable as error:
        # Anew, or the CPUs that a container got before its memory was refused would not look free.
        before = _Placement(machine, others, devices)
        for each in placed:
            before.allocate(*each)
        fits = before.fits(concerned)
        return NumaMisfit(error.reason, error.fault, error.remedy, concerned.name, fits, error.manager)
    return placement.result()


def _whole_pod(demands: Sequence[Demand]) -> Demand:
    def peak(amounts: Callable[[Demand], Mapping[str, int]]) -> dict[str, int]:
        return peak_of((amounts(each), each.is_init) for each in demands)

    # The kubelet's hints for a pod leave out a kind of memory that no regular container asks for.
    kinds = {name for each in demands if not (each.is_init or each.is_sidecar) for name in each.memory}
    return Demand(
        cpus=peak(lambda each: {"cpu": each.cpus}).get("cpu", 0),
        memory={name: size for name, size in peak(lambda each: each.memory).items() if name in kinds},
        devices=peak(lambda each: each.devices),
    )


class _Placement:
    def __init__(
        self, machine: Allocatable, others: Collection[PodAssignment], devices: Mapping[str, DevicePool]
    ) -> None:
        self._topology, self._settings = machine.topology, machine.settings.topology
        held = exclusive_cpus(others)
        self._cpus = CpuPlanner(machine.topology, machine.settings.cpu, machine.reserved_cpus, held)
        self._memory = MemoryPlanner(machine.memory, memory_blocks(others))
        self._devices = DevicePlanner(machine.topology, devices)
        self._placed: dict[str, tuple[tuple[int, ...], NodeSet, dict[str, tuple[str, ...]]]] = {}

    def affinity(self, demand: Demand) -> Hint:
        if (policy := self._settings.policy) == "none":
            return Hint()
        # Memory that fits nowhere has no say here, and is refused when it is allocated.
        offers = [hints for name, hints in self._hints(demand).items() if hints or name not in demand.memory]
        if (merged := merge_hints(offers, self._topology, self._settings)) is None:
            where = "one NUMA node" if policy == "single-numa-node" else "as few NUMA nodes as could hold it"
            remedy = f"The policy {policy} needs all of it on {where}. Ask for less, or remove a pod."
            fault = "Resources cannot be allocated with Topology locality"
            raise Unplaceable("topology", "TopologyAffinityError", fault, remedy)
        return merged

    def allocate(self, demand: Demand, affinity: Hint) -> None:
        devices = self._devices.allocate(demand, affinity.nodes)
        cpus = self._cpus.allocate(demand, affinity.nodes) if demand.cpus else ()
        if demand.memory:
            self._memory.allocate(demand, affinity)
        if devices or cpus or demand.memory:
            self._placed[demand.name] = cpus, affinity.nodes or (), devices

    def result(self) -> PodAssignment:
        return {
            name: ContainerAssignment(cpus, tuple(self._memory.blocks.get(name, ())), nodes, devices)
            for name, (cpus, nodes, devices) in self._placed.items()
        }

    def fits(self, demand: Demand) -> tuple[NumaFit, ...]:
        asked: list[tuple[str, int, Callable[[NodeSet], int]]] = [
            ("cpu", demand.cpus, self._cpus.room_on),
            *((name, n, partial(self._memory.room_on, resource=name)) for name, n in demand.memory.items()),
            *(
                (name, n, partial(self._devices.room_on, resource=name))
                for name, n in self._devices.with_homes(demand).items()
            ),
        ]
        hints = self._hints(demand) if self._settings.policy != "none" or demand.memory else {}
        return tuple(
            NumaFit(
                name,
                amount,
                {node: room_on((node,)) for node in self._topology.nodes},
                _narrowest(hints[name]) if name in hints else None,
            )
            for name, amount, room_on in asked
            if amount
        )

    def _hints(self, demand: Demand) -> dict[str, list[Hint]]:
        hints = {
            name: self._devices.hints(name, count) for name, count in self._devices.with_homes(demand).items()
        }
        if demand.cpus:
            hints["cpu"] = self._cpus.hints(demand.cpus)
        return hints | dict.fromkeys(
            demand.memory, self._memory.hints(demand.memory) if demand.memory else []
        )


def _narrowest(hints: Sequence[Hint]) -> tuple[NodeSet, ...]:
    sets = [hint.nodes for hint in hints if hint.nodes]
    return tuple(nodes for nodes in sets if len(nodes) == len(sets[0]))[:_FITS_SHOWN]
