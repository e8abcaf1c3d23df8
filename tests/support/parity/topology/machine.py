"""A made-up machine, and the files in which Linux would describe it."""

from typing import Literal, NamedTuple

from msgspec import Struct

CPUS, NODES, HUGE_PAGES = "/sys/devices/system/cpu", "/sys/devices/system/node", "/sys/kernel/mm/hugepages"
PAGE_KIB = {"2Mi": 2 << 10, "1Gi": 1 << 20}


class Cpu(NamedTuple):
    socket: int
    node: int
    cache: int  # its L3
    core: int  # counted through the whole machine


class Machine(Struct, frozen=True):
    """Its cores are dealt evenly and in order to the sockets, to the NUMA nodes and to the L3 caches."""

    sockets: int
    caches: int
    cores: int
    threads: int  # of each core
    # adjacent: a core's threads are 0 and 1. split: all first threads come before the second ones.
    # alternating: split, and the sockets take turns.
    numbering: Literal["adjacent", "split", "alternating"]
    memory: list[int]  # MiB on each NUMA node, huge pages included
    huge_pages: dict[str, list[int]]  # size -> pages on each NUMA node
    distances: list[list[int]]

    @property
    def nodes(self):
        return len(self.memory)

    def cpus(self):
        """In the order of their numbers."""
        cores = list(range(self.cores))
        if self.numbering == "alternating":
            cores.sort(key=lambda core: core % (self.cores // self.sockets))
        cores *= self.threads
        if self.numbering == "adjacent":
            cores.sort()
        parts = (self.sockets, self.nodes, self.caches)
        return [Cpu(*(core * count // self.cores for count in parts), core) for core in cores]

    def files(self):
        """Path -> text."""
        cpus = self.cpus()
        files = {f"{CPUS}/{name}": f"0-{len(cpus) - 1}" for name in ("online", "possible", "present")}
        files |= {f"{NODES}/{name}": f"0-{self.nodes - 1}" for name in ("online", "possible", "has_memory")}
        for number, cpu in enumerate(cpus):
            described = self._cpu_files(cpu, cpus)
            # A node's folder has links to its CPUs' folders. Here they are copies.
            for folder in (CPUS, f"{NODES}/node{cpu.node}"):
                files |= {f"{folder}/cpu{number}/{name}": text for name, text in described.items()}
        for node, mib in enumerate(self.memory):
            files |= {
                f"{NODES}/node{node}/cpulist": _listed(_numbers(cpus, "node", node)),
                f"{NODES}/node{node}/meminfo": f"Node {node} MemTotal: {mib << 10} kB",
                f"{NODES}/node{node}/distance": " ".join(map(str, self.distances[node])),
            }
        for size, pages in self.huge_pages.items():
            name = f"hugepages-{PAGE_KIB[size]}kB/nr_hugepages"
            files[f"{HUGE_PAGES}/{name}"] = sum(pages)
            files |= {f"{NODES}/node{node}/hugepages/{name}": count for node, count in enumerate(pages)}
        files["/proc/cpuinfo"] = "\n".join(
            f"processor\t: {number}\ncpu MHz\t\t: 2000.000\nphysical id\t: {cpu.socket}\n"
            f"core id\t\t: {self._core_id(cpu)}\n"
            for number, cpu in enumerate(cpus)
        )
        total = sum(self.memory) << 10
        memory = {"MemTotal": total, "MemFree": total, "MemAvailable": total, "SwapTotal": 0, "SwapFree": 0}
        files["/proc/meminfo"] = "\n".join(f"{name}: {kib} kB" for name, kib in memory.items())
        return {path: f"{text}\n" for path, text in files.items()}

    def _cpu_files(self, cpu, cpus):
        siblings = _numbers(cpus, "core", cpu.core)
        files = {
            "topology/core_id": self._core_id(cpu),
            "topology/physical_package_id": cpu.socket,
            "topology/thread_siblings_list": _listed(siblings),
        }
        caches = {2: (cpu.core, siblings), 3: (cpu.cache, _numbers(cpus, "cache", cpu.cache))}
        for level, (cache, sharers) in caches.items():
            mask = f"{sum(1 << number for number in sharers):x}"
            words = [mask[max(end - 8, 0) : end] for end in range(len(mask), 0, -8)]
            facts = {"id": cache, "level": level, "type": "Unified", "size": f"{128 << level}K"}
            facts |= {"shared_cpu_list": _listed(sharers), "shared_cpu_map": ",".join(reversed(words))}
            files |= {f"cache/index{level}/{name}": text for name, text in facts.items()}
        return files

    def _core_id(self, cpu):
        return cpu.core % (self.cores // self.sockets)


def _numbers(cpus, part, value):
    return [number for number, cpu in enumerate(cpus) if getattr(cpu, part) == value]


def _listed(numbers):
    return ",".join(map(str, numbers))
