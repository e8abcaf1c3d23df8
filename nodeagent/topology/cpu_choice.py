"""Which of the free CPUs make up an exclusive set. The result is the one that the kubelet comes to."""

import itertools
import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence

from nodeagent.config.settings import CpuManagerSettings
from nodeagent.topology.machine import Topology

Groups = dict[int, set[int]]  # CPUs by their socket, NUMA node, cache or core


def choose_cpus(
    topology: Topology, free: Collection[int], count: int, options: CpuManagerSettings
) -> frozenset[int]:
    """There must be enough."""
    if options.distribute_across_numa:
        step = topology.cpus_per("core") if options.full_pcpus_only else 1
        shares = _even_shares(topology, free, count, step) if count and not count % step else None
        chosen: set[int] = set()
        for node, share in shares or ():
            there = topology.cpus_on((node,)).intersection(free) - chosen
            chosen |= _Packing(topology, there, share).pack(options.distribute_across_cores, False)
        return frozenset(
            chosen or _Packing(topology, free, count).pack(options.distribute_across_cores, False)
        )
    packing = _Packing(topology, free, count)
    return frozenset(packing.pack(options.distribute_across_cores, options.prefer_uncore_cache))


def _grouped(topology: Topology, cpus: Iterable[int], level: str) -> Groups:
    groups: Groups = defaultdict(set)
    for number in cpus:
        groups[getattr(topology.cpus[number], level)].add(number)
    return groups


def _path_to(topology: Topology, level: str) -> list[str]:
    """The levels from the outermost down to this one. Either sockets or NUMA nodes may be the larger."""
    levels = ["numa_node", "socket", "core"]
    if topology.count("socket") < topology.count("numa_node"):
        levels[:2] = "socket", "numa_node"
    if level == "uncore_cache":
        return [*levels[: levels.index("numa_node") + 1], level]
    return levels[: levels.index(level) + 1]


def _fullest_first(topology: Topology, free: Collection[int], level: str) -> Groups:
    """The free CPUs of each group. At every level the one with the fewest leads, to keep others whole."""
    order: Groups = {0: set(free)}
    for each in _path_to(topology, level):
        groups, parents, order = _grouped(topology, free, each), order.values(), {}
        for parent in parents:
            for _, name in sorted((len(groups[name]), name) for name in _grouped(topology, parent, each)):
                order.setdefault(name, groups[name])
    return order


class _Packing:
    """Takes whole sockets and NUMA nodes, then whole cores, then single threads."""

    def __init__(self, topology: Topology, free: Iterable[int], count: int) -> None:
        self._topology = topology
        self._free, self._needed = set(free), count
        self._taken: set[int] = set()

    def pack(self, across_cores: bool, by_cache: bool) -> set[int]:
        for level in _path_to(self._topology, "core")[:2]:
            self._take_whole(level)
        if by_cache:
            self._take_by_cache()
        if not across_cores:
            self._take_whole("core")
        groups = self._ranked("socket" if across_cores else "core").values()
        self._take([number for group in groups for number in sorted(group)][: self._needed])
        return self._taken

    def _ranked(self, level: str) -> Groups:
        return _fullest_first(self._topology, self._free, level) if self._needed else {}

    def _take(self, cpus: Collection[int]) -> None:
        self._taken.update(cpus)
        self._free.difference_update(cpus)
        self._needed -= len(cpus)

    def _take_whole(self, level: str) -> None:
        whole = _grouped(self._topology, self._topology.cpus, level)
        # Where cores or sockets differ in size, only those of the average size count as whole.
        size = self._topology.cpus_per(level) if level in ("core", "socket") else None
        for name, cpus in self._ranked(level).items():
            if cpus == whole[name] and size in (None, len(cpus)) and len(cpus) <= self._needed:
                self._take(cpus)

    def _take_by_cache(self) -> None:
        topology, threads = self._topology, self._topology.cpus_per("core")
        for cache in self._ranked("uncore_cache"):
            if self._needed >= topology.cpus_per("uncore_cache"):
                self._take_whole("uncore_cache")
            cores = _grouped(topology, _grouped(topology, self._free, "uncore_cache")[cache], "core")
            lowest = sorted(cores)[: math.ceil(self._needed / threads)]
            cpus = sorted(number for core in lowest for number in cores[core])
            if self._needed % 2 and threads > 1 and len(cpus) > self._needed:
                cpus.pop()
            if len(cpus) == self._needed:
                self._take(cpus)


Shares = list[tuple[int, int]]  # a NUMA node, and how many CPUs to take there in one go


def _even_shares(topology: Topology, free: Collection[int], count: int, step: int) -> Shares | None:
    """On as few NUMA nodes as will do, and so that what stays free is as even as can be."""
    room = {node: len(cpus) for node, cpus in _fullest_first(topology, free, "numa_node").items()}
    steps_per_node = math.ceil(math.ceil(len(topology.cpus) / step) / topology.count("numa_node"))
    for width in range(math.ceil(count // step / steps_per_node), min(count // step, len(room)) + 1):
        ways = (
            shares
            for nodes in itertools.combinations(room, width)
            for shares in _ways_to_share(room, nodes, count, step)
        )
        if best := min(ways, key=lambda shares: _imbalance(room, shares), default=None):
            return best
    return None


def _ways_to_share(room: Mapping[int, int], nodes: Sequence[int], count: int, step: int) -> Iterator[Shares]:
    each = count // len(nodes) // step * step
    if any(room[node] < each for node in nodes):
        return
    even, odd_steps = [(node, each) for node in nodes], (count - each * len(nodes)) // step
    if not odd_steps:
        yield even
        return
    spare = {node: steps for node in nodes if (steps := (room[node] - each) // step)}
    for width in range(len(spare), 0, -1):
        for takers in itertools.combinations(spare, width):
            in_turn = [(node, step) for turn in range(odd_steps) for node in takers if spare[node] > turn]
            if len(in_turn) >= odd_steps:
                yield even + in_turn[:odd_steps]


def _imbalance(room: Mapping[int, int], shares: Shares) -> float:
    """The standard deviation of what is left. The kubelet rounds it to thousandths, which decides ties."""
    left = dict(room)
    for node, share in shares:
        left[node] -= share
    mean = math.floor(sum(left.values()) / len(left) * 1000 + 0.5) / 1000
    return math.floor(math.sqrt(sum((each - mean) ** 2 for each in left.values()) / len(left)) * 1000 + 0.5)
