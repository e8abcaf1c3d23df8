"""Takes one sample: what runs, what the runtime says of it, and what only the machine knows."""

import asyncio
import contextlib
from collections.abc import Callable, Sequence
from typing import TypeVar

from msgspec import Struct
from msgspec.structs import replace

from nodeagent.cgroup_driver import kubepods_path
from nodeagent.config.settings import Settings
from nodeagent.cri.dialects import Dialect
from nodeagent.cri.errors import RuntimeFailure
from nodeagent.cri.runtime import RuntimeReader
from nodeagent.cri.state import dialect_of
from nodeagent.cri.usage import ContainerUsage, InterfaceUsage, MemoryUsage, SandboxUsage
from nodeagent.cri.view import RuntimeView
from nodeagent.host.clock import Clock
from nodeagent.host.seam import Host, Interface
from nodeagent.images.layout import LayoutFinder
from nodeagent.journal import Journal
from nodeagent.stats.cgroup_finder import CgroupFinder, LivePod, list_live_pods
from nodeagent.stats.disks import known_disks
from nodeagent.stats.gather import RuntimeStats, UsageGatherer
from nodeagent.stats.history import SECOND, History
from nodeagent.stats.sample import ContainerSample, Figures, NodeSample, PodSample, Sample, Swap
from nodeagent.stats.warnings import StatsWarnings
from nodeagent.waiting import Live

T = TypeVar("T")


class NodeReadings(Struct, frozen=True):
    figures: Figures | None
    system: dict[str, Figures]
    interfaces: tuple[Interface, ...]
    tasks: int | None


class StatsReader:
    """Figures from the runtime's answers and from the machine. Those that read the machine block."""

    def __init__(self, host: Host, clock: Clock) -> None:
        self._machine = host.machine
        self._usage = host.usage
        self._clock = clock
        self._complaints = StatsWarnings()

    def node(self, cgroups: dict[str, str]) -> NodeReadings:
        """`cgroups` are the paths of the system containers besides the agent, by name."""
        machine = self._machine
        figures = self._cgroup("/", machine.facts.memory)
        used = self._read("swap use", machine.swap_used)
        if figures and used is not None:
            figures = replace(figures, swap=Swap(used, max(0, machine.facts.swap - used)))
        paths = {
            "kubelet": self._read("the agent's cgroup", lambda: machine.cgroup_of(0)) or "",
            **cgroups,
        }
        system = {
            name: figures if path == "/" else self._in_cgroup(self._cgroup(path), path)
            for name, path in paths.items()
        }
        return NodeReadings(
            figures,
            {name: found for name, found in system.items() if found},
            tuple(self._read("network counters", machine.interfaces) or ()),
            self._read("the number of tasks", self._usage.task_count),
        )

    def pods(
        self, pods: Sequence[LivePod], gathered: RuntimeStats, paths: dict[str, str], dialect: Dialect
    ) -> dict[str, Figures]:
        """By sandbox or container ID."""

        def best(usage: ContainerUsage | SandboxUsage | None, path: str) -> Figures | None:
            return _reported(usage) if dialect.has_sound_stats else self._cgroup(path) or _essential(usage)

        found: dict[str, Figures] = {}
        for pod in pods:
            places = {container.id: paths.get(container.id, "") for container in pod.containers}
            members = {
                key: self._in_cgroup(best(gathered.containers.get(key), place), place)
                for key, place in places.items()
            }
            found |= {key: figures for key, figures in members.items() if figures}
            path = paths.get(pod.sandbox.id)
            own = best(gathered.sandboxes.get(pod.sandbox.id), path or "") or self._cgroup(path or "")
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
        usage = self._read("a cgroup's usage", lambda: self._usage.cgroup_usage(path)) if path else None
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


def _essential(usage: ContainerUsage | SandboxUsage | None) -> Figures | None:
    """CPU time and the working set, which every runtime gets right."""
    return _sum([_reported(usage)])


def _sum(members: Sequence[Figures | None]) -> Figures | None:
    known = [figures for figures in members if figures]
    if not known or len(known) < len(members):
        return None
    time = max(figures.time for figures in known)
    memory = MemoryUsage(time, sum(figures.memory.working_set for figures in known))
    return Figures(time, sum(figures.cpu_nanoseconds for figures in known), memory)


class SampleCollector:
    def __init__(
        self,
        runtime: RuntimeReader,
        view: RuntimeView,
        host: Host,
        layouts: LayoutFinder,
        settings: Live[Settings],
        clock: Clock,
        journal: Journal,
    ) -> None:
        self._runtime = runtime
        self._view = view
        self._host = host
        self._layouts = layouts
        self._settings = settings
        self._gatherer = UsageGatherer(runtime, clock, journal)
        self._cgroups = CgroupFinder(runtime, host.machine, clock)
        self._reader = StatsReader(host, clock)
        self._history = History(clock)
        self._started_at = int(clock.wall() * SECOND)

    async def collect(self) -> Sample:
        """One call at a time. Raises RuntimeFailure if the runtime is out of reach."""
        pods = await list_live_pods(self._view)
        async with asyncio.TaskGroup() as tasks:
            paths = tasks.create_task(self._cgroups.find(pods, dialect_of(self._view.info.value)))
            disks = tasks.create_task(
                known_disks(self._layouts, self._host, self._settings.value.root_dir, with_usage=True)
            )
            gathered = await self._gather(pods)
        if isinstance(gathered, RuntimeFailure):
            raise gathered
        node, figures = await self._host.offload(self._read, pods, gathered, paths.result())
        node_sample = self._node_sample(node, self._history.begin())
        figures = {key: self._history.settle(key, found) for key, found in figures.items()}
        pod_samples = tuple(
            _pod_sample(pod, gathered, figures, self._cgroups.on_host_network) for pod in pods
        )
        all_disks, node_disk = disks.result()
        return Sample(
            node_sample, pod_samples, all_disks, gathered.source, gathered.fallback_reason, node_disk
        )

    async def _gather(self, pods: list[LivePod]) -> RuntimeStats | RuntimeFailure:
        try:
            info = self._view.info.value or await self._runtime.info()
            return await self._gatherer.gather([pod.sandbox for pod in pods], info)
        except RuntimeFailure as failure:
            return failure  # raised inside a task group, it would come out wrapped

    def _read(
        self, pods: list[LivePod], gathered: RuntimeStats, paths: dict[str, str]
    ) -> tuple[NodeReadings, dict[str, Figures]]:
        info = self._view.info.value
        settings = self._settings.value.cgroups
        named = {
            "pods": kubepods_path(settings, info),
            "runtime": settings.runtime_cgroup,
            "misc": settings.system_cgroup,
        }
        system = {name: path for name, path in named.items() if path}
        readings = self._reader.node(system), self._reader.pods(pods, gathered, paths, dialect_of(info))
        if gathered.source == "ListContainerStats":
            for pod in pods:
                gathered.sandboxes.setdefault(pod.sandbox.id, self._stand_in(pod, paths))
        return readings

    def _stand_in(self, pod: LivePod, paths: dict[str, str]) -> SandboxUsage:
        """The network and process figures that only the sandbox calls would have given."""
        machine, sandbox = self._host.machine, pod.sandbox
        network = None
        if sandbox.ready and (pid := self._cgroups.pids.get(sandbox.id)):
            with contextlib.suppress(OSError):  # it has ended since
                named = (each for each in machine.interfaces_of(pid) if each.name == "eth0")
                network = next(
                    (InterfaceUsage(e.name, e.rx_bytes, e.rx_errors, e.tx_bytes, e.tx_errors) for e in named),
                    None,
                )
        counts = [machine.cgroup_details(path).processes for c in pod.containers if (path := paths.get(c.id))]
        known = [count for count in counts if count is not None]
        is_whole = known and len(known) == len(pod.containers)
        return SandboxUsage(sandbox.id, network=network, process_count=sum(known) if is_whole else None)

    def _node_sample(self, node: NodeReadings, now: int) -> NodeSample:
        facts, settle = self._host.machine.facts, self._history.settle
        return NodeSample(
            name=self._settings.value.node_name,
            time=now,
            booted_at=int(facts.boot_time * SECOND),
            agent_started_at=self._started_at,
            figures=settle("/", node.figures) if node.figures else None,
            system={name: settle(f"/{name}", figures) for name, figures in node.system.items()},
            interfaces=node.interfaces,
            max_pids=facts.max_pids,
            tasks=node.tasks,
        )


def _pod_sample(
    pod: LivePod, gathered: RuntimeStats, figures: dict[str, Figures], on_host_network: set[str]
) -> PodSample:
    layers = {c.id: found.writable_layer for c in pod.containers if (found := gathered.containers.get(c.id))}
    containers = tuple(
        ContainerSample(c.name, c.created_at, figures[c.id], layers.get(c.id))
        for c in pod.containers
        if c.id in figures
    )
    usage = gathered.sandboxes.get(pod.sandbox.id)
    network, process_count = (usage.network, usage.process_count) if usage else (None, None)
    own, host_network = figures.get(pod.sandbox.id), pod.sandbox.id in on_host_network
    return PodSample(
        pod.sandbox,
        own,
        containers,
        network,
        process_count,
        host_network,
        _in_layers(pod, gathered),
        is_idle=not pod.containers,
    )


def _in_layers(pod: LivePod, gathered: RuntimeStats) -> tuple[int, int] | None:
    size = inodes = 0
    for container in pod.containers:
        layer = usage.writable_layer if (usage := gathered.containers.get(container.id)) else None
        if layer is None:
            return None
        # As in the kubelet, a new container counts as empty until the runtime has measured it.
        size, inodes = size + (layer.used_bytes or 0), inodes + (layer.inodes_used or 0)
    return size, inodes
