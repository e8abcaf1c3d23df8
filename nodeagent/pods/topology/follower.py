"""Reads the machine's topology, and again when its CPUs, memory or huge pages have changed."""

import asyncio
from collections.abc import Callable
from typing import NoReturn

from nodeagent.config.settings import ResourceManagerSettings
from nodeagent.host.seam import Host
from nodeagent.model.cpuset import format_cpuset
from nodeagent.model.huge_pages import is_huge_pages
from nodeagent.model.node import Node
from nodeagent.model.problem import Problem
from nodeagent.topology.machine import CPU_FOLDER, Topology, flat_topology, read_topology
from nodeagent.waiting import Live, Wakeup

MOST_NUMA_NODES = 12  # hints are made for every set of them, so each one doubles the work
RETRY_SECONDS = 10


class TopologyFollower:
    def __init__(self, host: Host, node: Live[Node], settings: ResourceManagerSettings) -> None:
        self._host, self._node = host, node
        aligns = settings.topology.policy != "none"
        self._most_nodes = (
            min(settings.topology.max_numa_nodes, MOST_NUMA_NODES) if aligns else MOST_NUMA_NODES
        )
        self._has_hints = aligns or settings.memory.is_static
        self._reserved_cpus = settings.cpu.reserved
        self._reserved_on = set(settings.memory.reserved)
        self._unreadable: Problem | None = None
        self._wakeup = Wakeup()
        self.topology: Topology = flat_topology(host.machine.facts)
        self.is_known = asyncio.Event()  # until then, `topology` is a guess
        self._size = self._size_now()
        node.subscribe(self._node_changed)

    async def read(self) -> None:
        try:
            self.topology = await self._host.offload(
                read_topology, self._host.files, self._host.machine.facts
            )
            self._unreadable = None
            self.is_known.set()
        except OSError as error:
            remedy = (
                "The last reading is used." if self.is_known.is_set() else "No container starts until it can."
            )
            self._unreadable = Problem(f"the topology cannot be read: {error}", remedy, CPU_FOLDER)

    def fault(self) -> Problem | None:
        """Why no pod can be placed."""
        if self._has_hints and (count := len(self.topology.nodes)) > self._most_nodes:
            remedy = "Turn the topology and memory managers off."
            if count <= MOST_NUMA_NODES:
                remedy = "Raise max-allowable-numa-nodes in topologyManagerPolicyOptions."
            return Problem(
                f"the machine has {count} NUMA nodes, and at most {self._most_nodes} are served", remedy
            )
        return None

    def problems(self) -> list[Problem]:
        absent = sorted(self._reserved_on.difference(self.topology.nodes))
        messages = (f"names NUMA node {node}, which the machine does not have" for node in absent)
        unreserved = [Problem(each, "Reserve it on another.", field="reservedMemory") for each in messages]
        if offline := self._reserved_cpus.difference(self.topology.cpus):
            message = f"names CPUs {format_cpuset(offline)}, which are not online"
            unreserved.append(Problem(message, "Reserve others.", field="reservedSystemCPUs"))
        return [*filter(None, [self._unreadable, self.fault()]), *unreserved]

    async def run(self, changed: Callable[[Topology], None]) -> NoReturn:
        while True:
            await self._wakeup.wait(RETRY_SECONDS if self._unreadable else None)
            await self.read()
            changed(self.topology)

    def _size_now(self) -> dict[str, int]:
        sizes = self._node.value.capacity.items()
        return {name: size for name, size in sizes if name in ("cpu", "memory") or is_huge_pages(name)}

    def _node_changed(self) -> None:
        if (size := self._size_now()) != self._size:
            self._size = size
            self._wakeup.set()
