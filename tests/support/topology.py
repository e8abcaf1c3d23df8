"""A simulated node with two NUMA nodes, and pods that ask for CPUs and memory of their own."""

from msgspec import structs

from nodeagent.config.settings import (
    CpuManagerSettings,
    MemoryManagerSettings,
    ResourceManagerSettings,
    TopologyManagerSettings,
)
from tests.support.parity.topology.machine import Machine

# Node 0 has the cores [0 4] and [1 5], node 1 has [2 6] and [3 7].
TWO_NODES = Machine(2, 2, 4, 2, "split", [2048, 2048], {}, [[10, 20], [20, 10]])


def give_machine(host, machine=TWO_NODES):
    for path, text in machine.files().items():
        if path.startswith("/sys/devices"):
            host.files.put(path, text)
    size = {"cpus": len(machine.cpus()), "memory": sum(machine.memory) << 20}
    host.machine.facts = structs.replace(host.machine.facts, **size)


def managers(policy="none", scope="container", memory=False, **cpu):
    """The CPU manager is static, with CPU 0 reserved, unless `cpu` says otherwise."""
    return ResourceManagerSettings(
        CpuManagerSettings(**{"is_static": True, "reserved": frozenset({0}), "reserved_count": 1} | cpu),
        MemoryManagerSettings(memory, {0: {"memory": 100 << 20}} if memory else {}),
        TopologyManagerSettings(policy, scope),
    )


def guaranteed(cpu, memory="64Mi", limits=None, **fields):
    """The fields of a container."""
    return {"resources": {"limits": {"cpu": cpu, "memory": memory} | (limits or {})}, **fields}
