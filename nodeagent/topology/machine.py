"""The machine's CPUs and NUMA nodes, and how they are read from sysfs."""

import re
from collections import Counter

from msgspec import Struct, structs

from nodeagent.host.seam import Files, MachineFacts
from nodeagent.model.cpuset import parse_cpuset
from nodeagent.model.huge_pages import huge_pages_resource, page_folders

CPU_FOLDER = "/sys/devices/system/cpu"
NODE_FOLDER = "/sys/devices/system/node"

NodeSet = tuple[int, ...]  # NUMA nodes, in ascending order


class Cpu(Struct, frozen=True):
    core: int  # named after its lowest CPU, since the kernel numbers the cores of each socket from 0
    socket: int
    numa_node: int
    uncore_cache: int


class NumaNode(Struct, frozen=True):
    memory: int  # with its huge pages
    huge_pages: dict[str, int] = {}  # bytes, by resource name
    distances: dict[int, int] = {}  # by NUMA node


class Topology(Struct, frozen=True):
    cpus: dict[int, Cpu]  # those that are online
    nodes: dict[int, NumaNode]

    def cpus_on(self, nodes: NodeSet) -> frozenset[int]:
        return frozenset(number for number, cpu in self.cpus.items() if cpu.numa_node in nodes)

    def count(self, level: str) -> int:
        """`level` is a field of Cpu."""
        return len({getattr(cpu, level) for cpu in self.cpus.values()})

    def cpus_per(self, level: str) -> int:
        return len(self.cpus) // self.count(level)


def read_topology(files: Files, facts: MachineFacts) -> Topology:
    """Raises OSError. What the kernel does not describe is one NUMA node of plain cores."""
    folders = {number: f"{NODE_FOLDER}/node{number}" for number in _numbered(files, NODE_FOLDER, "node")}
    nodes = {number: _node(files, folder, list(folders)) for number, folder in folders.items()}
    homes = {cpu: node for node, folder in folders.items() for cpu in _numbered(files, folder, "cpu")}
    flat = flat_topology(facts)
    return Topology(_cpus(files, homes) or flat.cpus, nodes or flat.nodes)


def flat_topology(facts: MachineFacts) -> Topology:
    return Topology(
        {number: Cpu(number, 0, 0, 0) for number in range(facts.cpus)}, {0: NumaNode(facts.memory)}
    )


def _cpus(files: Files, homes: dict[int, int]) -> dict[int, Cpu]:
    cpus: dict[int, Cpu] = {}
    cores: dict[tuple[int, int, str], int] = {}
    for number in sorted(parse_cpuset(_text(files, f"{CPU_FOLDER}/online"))):
        folder, node = f"{CPU_FOLDER}/cpu{number}/topology", homes.get(number, 0)
        socket = int(_text(files, f"{folder}/physical_package_id") or 0)
        core = cores.setdefault((node, socket, _text(files, f"{folder}/core_id") or f"cpu{number}"), number)
        cpus[number] = Cpu(core, socket, node, socket)
    sizes = Counter(cpu.numa_node for cpu in cpus.values())
    caches = {core: _uncore_cache(files, core, sizes[cpus[core].numa_node]) for core in cores.values()}
    return {
        number: cpu if (cache := caches[cpu.core]) is None else structs.replace(cpu, uncore_cache=cache)
        for number, cpu in cpus.items()
    }


def _uncore_cache(files: Files, cpu: int, cpus_in_node: int) -> int | None:
    """As in cAdvisor, a last-level cache that spans just its NUMA node is none."""
    caches = f"{CPU_FOLDER}/cpu{cpu}/cache"
    for folder in (f"{caches}/index{index}" for index in _numbered(files, caches, "index")):
        if int(_text(files, f"{folder}/level") or 0) > 2 and (cache := _text(files, f"{folder}/id")):
            sharers = int(_text(files, f"{folder}/shared_cpu_map").replace(",", "") or "0", 16).bit_count()
            if sharers != cpus_in_node:
                return int(cache)
    return None


def _node(files: Files, folder: str, all_nodes: list[int]) -> NumaNode:
    total = re.search(r"MemTotal:\s*(\d+) kB", _text(files, f"{folder}/meminfo"))
    huge_pages = {
        huge_pages_resource(size): size * int(_text(files, f"{folder}/hugepages/{name}/nr_hugepages") or 0)
        for size, name in page_folders(_names(files, f"{folder}/hugepages")).items()
    }
    distances = dict(zip(all_nodes, map(int, _text(files, f"{folder}/distance").split()), strict=False))
    return NumaNode(int(total[1]) << 10 if total else 0, huge_pages, distances)


def _numbered(files: Files, folder: str, prefix: str) -> list[int]:
    found = (re.fullmatch(rf"{prefix}(\d+)", name) for name in _names(files, folder))
    return sorted(int(each[1]) for each in found if each)


def _names(files: Files, folder: str) -> list[str]:
    return files.names(folder) if files.info(folder) else []


def _text(files: Files, path: str) -> str:
    try:
        return files.read(path).decode().strip()
    except FileNotFoundError:
        return ""
