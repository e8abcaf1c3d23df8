"""Takes one sample: what runs, what the runtime says of it, and what only the machine knows."""

import asyncio
import logging
from collections.abc import Iterator

from nodeagent.config.settings import Settings
from nodeagent.cri.errors import RuntimeFailure, TimedOut
from nodeagent.cri.runtime import RuntimeReader
from nodeagent.cri.view import Listing, RuntimeView
from nodeagent.host.clock import Clock
from nodeagent.host.seam import Host
from nodeagent.images.layout import LayoutFinder
from nodeagent.journal import Journal
from nodeagent.stats.cgroup_finder import CgroupFinder, LivePod
from nodeagent.stats.disks import measure_disks
from nodeagent.stats.gather import Gathered, UsageGatherer
from nodeagent.stats.history import SECOND, History
from nodeagent.stats.readings import NodeReadings, Reader
from nodeagent.stats.sample import ContainerSample, Disks, Figures, NodeSample, PodSample, Sample
from nodeagent.waiting import Live

LISTING_SECONDS = 3.0

log = logging.getLogger(__name__)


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
        self._reader = Reader(host.machine, clock)
        self._history = History(clock)
        self._started_at = int(clock.wall() * SECOND)

    async def collect(self) -> Sample:
        """One call at a time. Raises RuntimeFailure if the runtime is out of reach."""
        pods = list(_live_pods(await self._listing()))
        async with asyncio.TaskGroup() as tasks:
            paths = tasks.create_task(self._cgroups.find(pods))
            disks = tasks.create_task(self._disks())
            gathered = await self._gather(pods)
        if isinstance(gathered, RuntimeFailure):
            raise gathered
        node, figures = await self._host.offload(self._read, pods, gathered, paths.result())
        node_sample = self._node_sample(node, self._history.begin())
        figures = {key: self._history.settle(key, found) for key, found in figures.items()}
        pod_samples = tuple(_pod_sample(pod, gathered, figures) for pod in pods)
        return Sample(node_sample, pod_samples, disks.result(), gathered.source, gathered.fallback_reason)

    async def _listing(self) -> Listing:
        try:
            async with asyncio.timeout(LISTING_SECONDS):
                return await self._view.refresh()
        except TimeoutError:
            raise TimedOut(f"the runtime did not list its pods within {LISTING_SECONDS:g} s") from None

    async def _gather(self, pods: list[LivePod]) -> Gathered | RuntimeFailure:
        try:
            return await self._gatherer.gather([pod.sandbox for pod in pods])
        except RuntimeFailure as failure:
            return failure  # raised inside a task group, it would come out wrapped

    async def _disks(self) -> Disks | None:
        try:
            return await measure_disks(self._layouts, self._host)
        except (RuntimeFailure, OSError) as error:
            log.debug("cannot measure the disks: %r", error)
            return None

    def _read(
        self, pods: list[LivePod], gathered: Gathered, paths: dict[str, str]
    ) -> tuple[NodeReadings, dict[str, Figures]]:
        return self._reader.node(self._settings.value.cgroups), self._reader.pods(pods, gathered, paths)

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


def _live_pods(listing: Listing) -> Iterator[LivePod]:
    """For each pod, its newest ready sandbox, or else its newest in which something still runs."""
    for pod in listing.pods.values():
        running = [container for container in pod.containers if container.state == "running"]
        busy = {container.sandbox_id for container in running}
        candidates = [s for s in pod.sandboxes if s.ready] or [s for s in pod.sandboxes if s.id in busy]
        if candidates:
            newest = {c.name: c for c in reversed(running) if c.sandbox_id == candidates[0].id}
            yield LivePod(candidates[0], tuple(newest[name] for name in sorted(newest)))


def _pod_sample(pod: LivePod, gathered: Gathered, figures: dict[str, Figures]) -> PodSample:
    containers = tuple(
        ContainerSample(c.name, c.created_at, figures[c.id], gathered.containers[c.id].writable_layer)
        for c in pod.containers
        if c.id in figures
    )
    usage = gathered.sandboxes.get(pod.sandbox.id)
    network, process_count = (usage.network, usage.process_count) if usage else (None, None)
    return PodSample(pod.sandbox, figures.get(pod.sandbox.id), containers, network, process_count)
