"""Hints and a first choice for the devices of plugins that say which NUMA nodes those are on."""

from collections import Counter
from collections.abc import Mapping
from functools import partial

from msgspec import Struct

from nodeagent.topology.assignment import Demand
from nodeagent.topology.hints import Hint, fewest_nodes, hints_among
from nodeagent.topology.machine import NodeSet, Topology


class DevicePool(Struct, frozen=True):
    """One resource's."""

    homes: dict[str, NodeSet]  # of every device, by ID
    free: tuple[str, ...]  # and healthy


class DeviceShortage(Exception):
    """There are too few, wherever they are. The admission of devices says so."""


class DevicePlanner:
    """For one pod. Call `allocate` for its containers in the order that they start."""

    def __init__(self, topology: Topology, pools: Mapping[str, DevicePool]) -> None:
        self._nodes, self._pools = topology.nodes, pools
        self._free = {resource: list(pool.free) for resource, pool in pools.items()}
        self._reusable: dict[str, list[str]] = {resource: [] for resource in pools}

    def with_homes(self, demand: Demand) -> dict[str, int]:
        """The others have no say in where it goes."""
        return {
            name: count for name, count in demand.devices.items() if any(self._pools[name].homes.values())
        }

    def room_on(self, nodes: NodeSet, resource: str) -> int:
        usable = self._reusable[resource] + self._free[resource]
        return sum(self._is_on(nodes, resource, device) for device in usable)

    def hints(self, resource: str, count: int) -> list[Hint]:
        homes = self._pools[resource].homes
        # Devices are counted by their homes, since there may be hundreds, and thousands of sets of nodes.
        every = Counter(homes.values())
        usable = Counter(homes[device] for device in self._reusable[resource] + self._free[resource])
        bound = {homes[device] for device in self._reusable[resource] if homes[device]}

        def are_enough(devices: Counter[NodeSet], nodes: NodeSet) -> bool:
            is_away = set(nodes).isdisjoint
            return sum(number for home, number in devices.items() if not is_away(home)) >= count

        def has_room(nodes: NodeSet) -> bool:
            return not any(map(set(nodes).isdisjoint, bound)) and are_enough(usable, nodes)

        return hints_among(self._nodes, fewest_nodes(self._nodes, partial(are_enough, every)), has_room)

    def allocate(self, demand: Demand, affinity: NodeSet | None) -> dict[str, tuple[str, ...]]:
        """Raises DeviceShortage."""
        return {
            name: self._take(name, count, demand, affinity or ()) for name, count in demand.devices.items()
        }

    def _take(self, resource: str, count: int, demand: Demand, nodes: NodeSet) -> tuple[str, ...]:
        homes, free, reusable = self._pools[resource].homes, self._free[resource], self._reusable[resource]
        nearest = sorted(free, key=lambda each: (not self._is_on(nodes, resource, each), not homes[each]))
        if len(ids := (reusable + nearest)[:count]) < count:
            raise DeviceShortage(resource)
        self._free[resource] = [device for device in free if device not in ids]
        kept = [device for device in reusable if device not in ids]
        self._reusable[resource] = ids + kept if demand.is_init else kept
        return tuple(ids)

    def _is_on(self, nodes: NodeSet, resource: str, device: str) -> bool:
        return any(node in nodes for node in self._pools[resource].homes[device])
