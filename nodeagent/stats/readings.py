"""Figures from the runtime's answers and from the machine. Those that read the machine block."""

from collections.abc import Callable, Sequence
from typing import TypeVar

from msgspec import Struct
from msgspec.structs import replace

from nodeagent.cri.usage import ContainerUsage, MemoryUsage, SandboxUsage
from nodeagent.host.clock import Clock
from nodeagent.host.seam import Interface, Machine
from nodeagent.stats.cgroup_finder import LivePod
from nodeagent.stats.gather import RuntimeStats
from nodeagent.stats.sample import Figures, Swap
from nodeagent.stats.warnings import StatsWarnings

T = TypeVar("T")


class NodeReadings(Struct, frozen=True):
    figures: Figures | None
    system: dict[str, Figures]
    interfaces: tuple[Interface, ...]
    tasks: int | None


class StatsReader:
    def __init__(self, machine: Machine, clock: Clock) -> None:
        self._machine = machine
        self._clock = clock
        self._complaints = StatsWarnings()

    def node(self, kubepods: str) -> NodeReadings:
        machine = self._machine
        figures = self._cgroup("/", machine.facts.memory)
        used = self._read("swap use", machine.swap_used)
        if figures and used is not None:
            figures = replace(figures, swap=Swap(used, max(0, machine.facts.swap - used)))
        paths = {
            "kubelet": self._read("the agent's cgroup", lambda: machine.cgroup_of(0)) or "",
            "pods": kubepods,
        }
        system = {name: self._in_cgroup(self._cgroup(path), path) for name, path in paths.items()}
        return NodeReadings(
            figures,
            {name: found for name, found in system.items() if found},
            tuple(self._read("network counters", machine.interfaces) or ()),
            self._read("the number of tasks", machine.task_count),
        )

    def pods(
        self, pods: Sequence[LivePod], gathered: RuntimeStats, paths: dict[str, str]
    ) -> dict[str, Figures]:
        """By sandbox or container ID."""
        found: dict[str, Figures] = {}
        for pod in pods:
            members = {
                container.id: self._in_cgroup(
                    _reported(gathered.containers.get(container.id)), paths.get(container.id, "")
                )
                for container in pod.containers
            }
            found |= {key: figures for key, figures in members.items() if figures}
            path = paths.get(pod.sandbox.id)
            own = _reported(gathered.sandboxes.get(pod.sandbox.id)) or self._cgroup(path or "")
            if path == "":  # known to have no cgroup; otherwise a sum would make its counter dip
                own = own or _sum(list(members.values()))
            if own := self._in_cgroup(own, path or ""):
                found[pod.sandbox.id] = own
        return found

    def _read(self, what: str, read: Callable[[], T]) -> T | None:
        try:
            return read()
        except OSError as error:
            self._complaints.make(what, f"stats lack {what}", error)
            return None

    def _cgroup(self, path: str, capacity: int | None = None) -> Figures | None:
        usage = self._read("a cgroup's usage", lambda: self._machine.cgroup_usage(path)) if path else None
        if not (usage and usage.cpu_nanoseconds and usage.working_set):
            return None
        now = int(self._clock.wall() * 1e9)
        limit = capacity or usage.memory_limit
        memory = MemoryUsage(
            time=now,
            working_set=usage.working_set,
            usage=usage.memory_usage,
            rss=usage.rss,
            available=max(0, limit - usage.working_set) if limit else None,
            page_faults=usage.page_faults,
            major_page_faults=usage.major_page_faults,
        )
        return Figures(now, usage.cpu_nanoseconds, memory, cgroup=path)

    def _in_cgroup(self, figures: Figures | None, path: str) -> Figures | None:
        """Adds what only the cgroup tells."""
        if figures is None or not path:
            return figures
        swap = figures.swap
        if swap is None and (found := self._read("a cgroup's swap", lambda: self._machine.cgroup_swap(path))):
            used, limit = found
            swap = Swap(used, None if limit is None else max(0, limit - used))
        return replace(figures, swap=swap, cgroup=path)


def _reported(usage: ContainerUsage | SandboxUsage | None) -> Figures | None:
    # One container with a zero in either figure would make metrics-server drop its whole pod.
    if not (usage and usage.cpu and usage.memory and usage.cpu.nanoseconds and usage.memory.working_set):
        return None
    swap = usage.swap if isinstance(usage, ContainerUsage) else None
    return Figures(
        usage.cpu.time,
        usage.cpu.nanoseconds,
        usage.memory,
        Swap(swap.usage, swap.available) if swap else None,
    )


def _sum(members: Sequence[Figures | None]) -> Figures | None:
    known = [figures for figures in members if figures]
    if not known or len(known) < len(members):
        return None
    time = max(figures.time for figures in known)
    memory = MemoryUsage(time, sum(figures.memory.working_set for figures in known))
    return Figures(time, sum(figures.cpu_nanoseconds for figures in known), memory)
