"""Gathers the answer of `nodeagent topology` from all who hand out parts of the machine."""

from collections import defaultdict

from nodeagent.agent.core import Core
from nodeagent.agent.pods import Pods
from nodeagent.host.seam import Host
from nodeagent.model.topology import (
    CoreReport,
    HeldMemory,
    HolderReport,
    MemoryReport,
    NumaNodeReport,
    TopologyReport,
)
from nodeagent.pods.topology.checkpoint import kubelet_assignments
from nodeagent.topology.assignment import ContainerAssignment, PodAssignment, exclusive_cpus, memory_blocks
from nodeagent.topology.cpu_manager import shared_pool
from nodeagent.topology.machine import read_topology
from nodeagent.topology.memory_manager import MemoryTable, free_memory
from nodeagent.topology.plan import Allocatable


async def topology_report(core: Core, pods: Pods, host: Host) -> TopologyReport:
    """Raises OSError."""
    settings, books = core.settings.value.resource_managers, pods.allocations
    if books:
        machine, held, shared = books.machine, books.pods, books.shared_pool.value
    else:
        machine = Allocatable.of(await host.offload(read_topology, host.files, host.machine.facts), settings)
        held = await _given_by_the_kubelet(core, host) if core.settings.value.mode == "observe" else {}
        shared = shared_pool(
            machine.topology, settings.cpu, machine.reserved_cpus, exclusive_cpus(held.values())
        )
    free = free_memory(machine.memory, memory_blocks(held.values()))
    return TopologyReport(
        "static" if settings.cpu.is_static else "none",
        "Static" if settings.memory.is_static else "None",
        settings.topology.policy,
        settings.topology.scope,
        tuple(sorted(machine.reserved_cpus)),
        tuple(sorted(shared)),
        tuple(_numa_node(node, machine, free, pods) for node in machine.topology.nodes),
        _holders(core, pods, held),
    )


async def _given_by_the_kubelet(core: Core, host: Host) -> dict[str, PodAssignment]:
    """Its files keep a pod that has ended until it admits the next."""
    given = await kubelet_assignments(host, core.settings.value, core.journal)
    return {uid: held for uid, held in given.items() if any(s.ready for s in core.view.pod(uid).sandboxes)}


def _numa_node(node: int, machine: Allocatable, free: MemoryTable, pods: Pods) -> NumaNodeReport:
    cores: dict[tuple[int, int], list[int]] = defaultdict(list)
    for number, cpu in machine.topology.cpus.items():
        if cpu.numa_node == node:
            cores[cpu.socket, cpu.core].append(number)
    devices = {
        resource: tuple(name for name, device in offer.devices.items() if node in device.numa_nodes)
        for resource, offer in pods.devices.offers.value.items()
    }
    amounts = sorted(machine.memory[node].items(), key=lambda each: each[0] != "memory")
    return NumaNodeReport(
        node,
        tuple(CoreReport(socket, tuple(cpus)) for (socket, _), cpus in sorted(cores.items())),
        tuple(MemoryReport(name, size, size - free[node][name]) for name, size in amounts),
        {resource: ids for resource, ids in devices.items() if ids},
    )


def _holders(core: Core, pods: Pods, held: dict[str, PodAssignment]) -> tuple[HolderReport, ...]:
    devices: dict[tuple[str, str], dict[str, tuple[str, ...]]] = {
        (uid, name): {} for uid, pod in held.items() for name, each in pod.items() if each.cpus or each.memory
    }
    for uid, container, resource, ids in pods.device_checkpoint.entries() if pods.device_checkpoint else ():
        devices.setdefault((uid, container), {})[resource] = ids
    for each in pods.claims.holders() if pods.claims else ():
        own = devices.setdefault((each.pod_uid, each.container), {})
        own[each.driver] = (*own.get(each.driver, ()), f"{each.pool}/{each.device}")

    def holder(uid: str, container: str) -> HolderReport:
        view, pinned = core.manager.view(uid), held.get(uid, {}).get(container, ContainerAssignment())
        named = view.pod.metadata if view else next(iter(core.view.pod(uid).sandboxes), None)
        name = f"{named.namespace}/{named.name}" if named else ""
        memory = tuple(
            HeldMemory(each.type, each.size, each.numa_affinity) for each in pinned.memory if each.size
        )
        return HolderReport(uid, name, container, pinned.cpus, memory, devices[uid, container])

    return tuple(sorted((holder(*key) for key in devices), key=lambda each: (each.pod, each.uid)))
