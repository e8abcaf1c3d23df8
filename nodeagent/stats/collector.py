"""Takes one sample: what runs, what the runtime says of it, and what only the machine knows."""

import asyncio
import contextlib

from nodeagent.cgroup_driver import kubepods_path
from nodeagent.config.settings import Settings
from nodeagent.cri.errors import RuntimeFailure
from nodeagent.cri.runtime import RuntimeReader
from nodeagent.cri.usage import InterfaceUsage, SandboxUsage
from nodeagent.cri.view import RuntimeView
from nodeagent.host.clock import Clock
from nodeagent.host.seam import Host
from nodeagent.images.layout import LayoutFinder
from nodeagent.journal import Journal
from nodeagent.stats.cgroup_finder import CgroupFinder, LivePod, list_live_pods
from nodeagent.stats.disks import known_disks
from nodeagent.stats.gather import RuntimeStats, UsageGatherer
from nodeagent.stats.history import SECOND, History
from nodeagent.stats.readings import NodeReadings, StatsReader
from nodeagent.stats.sample import ContainerSample, Figures, NodeSample, PodSample, Sample
from nodeagent.waiting import Live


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
        self._view = view
        self._host = host
        self._layouts = layouts
        self._settings = settings
        self._gatherer = UsageGatherer(runtime, clock, journal)
        self._cgroups = CgroupFinder(runtime, host.machine, clock)
        self._reader = StatsReader(host.machine, clock)
        self._history = History(clock)
        self._started_at = int(clock.wall() * SECOND)

    async def collect(self) -> Sample:
        """One call at a time. Raises RuntimeFailure if the runtime is out of reach."""
        pods = await list_live_pods(self._view)
        async with asyncio.TaskGroup() as tasks:
            paths = tasks.create_task(self._cgroups.find(pods))
            disks = tasks.create_task(known_disks(self._layouts, self._host, self._settings.value.root_dir))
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
            return await self._gatherer.gather([pod.sandbox for pod in pods], self._view.info.value)
        except RuntimeFailure as failure:
            return failure  # raised inside a task group, it would come out wrapped

    def _read(
        self, pods: list[LivePod], gathered: RuntimeStats, paths: dict[str, str]
    ) -> tuple[NodeReadings, dict[str, Figures]]:
        kubepods = kubepods_path(self._settings.value.cgroups, self._view.info.value)
        readings = self._reader.node(kubepods), self._reader.pods(pods, gathered, paths)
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
    containers = tuple(
        ContainerSample(c.name, c.created_at, figures[c.id], gathered.containers[c.id].writable_layer)
        for c in pod.containers
        if c.id in figures
    )
    usage = gathered.sandboxes.get(pod.sandbox.id)
    network, process_count = (usage.network, usage.process_count) if usage else (None, None)
    own, host_network = figures.get(pod.sandbox.id), pod.sandbox.id in on_host_network
    return PodSample(
        pod.sandbox, own, containers, network, process_count, host_network, _in_layers(pod, gathered)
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
