"""The books of the resource managers: what the machine offers, and which pod holds what."""

from collections.abc import Callable, Sequence

from msgspec import structs

from nodeagent.config.settings import ResourceManagerSettings
from nodeagent.devices.allocator import Alignment
from nodeagent.devices.checkpoint import DeviceCheckpoint
from nodeagent.devices.inventory import PluginResource
from nodeagent.model.causes import NumaMisfit
from nodeagent.model.pod import Pod
from nodeagent.pods.topology.checkpoint import TopologyCheckpoint
from nodeagent.pods.topology.cpusets import Cpuset
from nodeagent.pods.topology.demands import demands_of
from nodeagent.topology.assignment import ContainerAssignment, Demand, PodAssignment, exclusive_cpus
from nodeagent.topology.cpu_manager import shared_pool
from nodeagent.topology.device_manager import DevicePool
from nodeagent.topology.machine import Topology
from nodeagent.topology.plan import Allocatable, place_pod
from nodeagent.waiting import Live


class Allocations:
    def __init__(
        self,
        topology: Topology,
        settings: ResourceManagerSettings,
        checkpoint: TopologyCheckpoint,
        offers: Live[dict[str, PluginResource]],
        devices: DeviceCheckpoint,
    ) -> None:
        self.machine = Allocatable.of(topology, settings)
        self.checkpoint = checkpoint
        self._offers, self._devices = offers, devices
        self.shared_pool: Live[frozenset[int]] = Live(frozenset())
        self._listeners: list[Callable[[], None]] = []
        self._last_plan: tuple[object, PodAssignment | NumaMisfit] | None = None  # after its inputs
        self._note_change()

    def subscribe(self, listener: Callable[[], None]) -> None:
        """Hear when the machine, its devices or what pods hold has changed."""
        self._listeners.append(listener)
        self._offers.subscribe(listener)

    @property
    def pods(self) -> dict[str, PodAssignment]:
        """By UID. Only this class changes it."""
        return self.checkpoint.pods

    def of(self, uid: str, container: str) -> ContainerAssignment:
        return self.pods.get(uid, {}).get(container, ContainerAssignment())

    def set_topology(self, topology: Topology) -> None:
        self.machine = Allocatable.of(topology, self.machine.settings)
        self._note_change()

    def restore(self, pods: dict[str, PodAssignment]) -> None:
        self.checkpoint.pods = pods
        self._note_change()

    def record(self, uid: str, held: PodAssignment) -> None:
        self.pods[uid] = held
        self._note_change()

    def free(self, uid: str) -> None:
        del self.pods[uid]
        self._note_change()

    def free_memory_of(self, uid: str, containers: Sequence[str]) -> bool:
        """False if they held none."""
        held = self.pods.get(uid, {})
        freed = {
            name: structs.replace(held[name], memory=()) for name in containers if self.of(uid, name).memory
        }
        if freed:
            self.record(uid, held | freed)
        return bool(freed)

    def _note_change(self) -> None:
        machine, held = self.machine, exclusive_cpus(self.pods.values())
        self.shared_pool.replace(
            shared_pool(machine.topology, machine.settings.cpu, machine.reserved_cpus, held)
        )
        for listener in self._listeners:
            listener()

    def cpuset(self, uid: str, container: str) -> Cpuset:
        held, topology = self.of(uid, container), self.machine.topology
        cpus = frozenset(held.cpus).intersection(topology.cpus) or self.shared_pool.value
        mems = frozenset(held.memory_nodes).intersection(topology.nodes)
        return Cpuset(cpus, mems, len(cpus) == len(topology.cpus))

    def demands(self, pod: Pod) -> list[Demand]:
        """Empty if the managers have no say in it.

        If they have, devices without NUMA nodes count too: their lack is the first reason for a refusal.
        """
        settings, offers = self.machine.settings, self._offers.value
        demands = demands_of(pod.spec, settings, [name for name, offer in offers.items() if offer.devices])
        devices = (
            device for each in demands for name in each.devices for device in offers[name].devices.values()
        )
        is_aligned = settings.topology.policy != "none" and any(device.numa_nodes for device in devices)
        return demands if is_aligned or any(each.cpus or each.memory for each in demands) else []

    def place(
        self, uid: str, demands: Sequence[Demand], counts: Callable[[str], bool] = bool
    ) -> PodAssignment | NumaMisfit:
        """Beside the other pods for whose UID `counts` holds. Grants nothing. Raises DeviceShortage."""
        others = [held for other, held in self.pods.items() if other != uid and counts(other)]
        pools = {name: self._pool(name, uid, counts) for demand in demands for name in demand.devices}
        # A pod is placed to be admitted and again to be reserved, and that is slow on a large machine.
        inputs = (demands, self.machine, others, pools)
        if self._last_plan is None or self._last_plan[0] != inputs:
            self._last_plan = inputs, place_pod(*inputs)
        return self._last_plan[1]

    def _pool(self, resource: str, uid: str, counts: Callable[[str], bool]) -> DevicePool:
        offer, holders = self._offers.value[resource], {*self._devices.holders, *self.pods}
        taken = {
            name for other in holders if other != uid and counts(other) for name in self._has(other, resource)
        }
        own = self._devices.held_by(uid, resource)  # a pod that runs already must make do with those
        free = sorted(own.intersection(offer.devices)) or [
            name for name in offer.healthy if name not in taken
        ]
        return DevicePool({name: device.numa_nodes for name, device in offer.devices.items()}, tuple(free))

    def _has(self, uid: str, resource: str) -> set[str]:
        return self._devices.held_by(uid, resource) | self._promised(uid, resource)

    def _promised(self, uid: str, resource: str) -> set[str]:
        """Kept for those of its containers that have yet to get their devices."""
        return {
            device
            for name, held in self.pods.get(uid, {}).items()
            if resource not in self._devices.grants(uid, name)
            for device in held.devices.get(resource, ())
        }

    def alignment(self, uid: str, container: str, resource: str) -> Alignment:
        """Containers of one pod that go on the same NUMA nodes may swap, if their plugin prefers that."""
        held = self.of(uid, container)
        alike = (each for each in self.pods.get(uid, {}).values() if each.numa_affinity == held.numa_affinity)
        ours = {device for each in alike for device in each.devices.get(resource, ())}
        promised = {device for each in self.pods for device in self._promised(each, resource)}
        return Alignment(held.numa_affinity, held.devices.get(resource, ()), frozenset(promised - ours))
