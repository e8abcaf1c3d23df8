"""Builds the agent's parts on the seams it is given. The same wiring serves real and simulated nodes."""

import asyncio
from collections.abc import Callable, Coroutine
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NoReturn

from prometheus_client import CollectorRegistry

from nodeagent.config.settings import Settings
from nodeagent.cri.runtime import Runtime
from nodeagent.cri.view import RuntimeView
from nodeagent.host.clock import Clock
from nodeagent.host.network import Network
from nodeagent.host.seam import Files, Host
from nodeagent.images.collector import ImageCollector
from nodeagent.images.holds import ImageHolds
from nodeagent.images.layout import LayoutFinder
from nodeagent.images.puller import ImagePuller
from nodeagent.journal import Journal
from nodeagent.model.node import Node
from nodeagent.model.pod_view import PodView
from nodeagent.pods.cgroups import PodCgroups
from nodeagent.pods.lifecycle.meters import PodMeters
from nodeagent.pods.lifecycle.services import Services
from nodeagent.pods.logs.rotation import LogRotator
from nodeagent.pods.manager import PodManager
from nodeagent.pods.manifests.source import ManifestReport, StaticPods
from nodeagent.pods.network import keep_pod_cidr
from nodeagent.pods.node import describe_node
from nodeagent.pods.setup import PodSetup
from nodeagent.stats.sampler import Sampler
from nodeagent.stats.storage import StorageMeter
from nodeagent.waiting import Live

Loop = Callable[[], Coroutine[Any, Any, NoReturn]]


@dataclass(frozen=True)
class Seams:
    runtime: Runtime
    host: Host
    network: Network
    clock: Clock
    manifests: Files  # the real disk's, even where the host is simulated


@dataclass
class Parts:
    """For whoever runs the agent. No part is ever given this."""

    settings: Live[Settings]
    node: Live[Node]
    journal: Journal
    view: RuntimeView
    layouts: LayoutFinder
    sampler: Sampler
    images: ImageCollector
    holds: ImageHolds
    storage: StorageMeter
    pod_cidr: Live[str]
    probe_registry: CollectorRegistry = field(default_factory=CollectorRegistry)
    pressure: Live[dict[str, str]] = field(default_factory=lambda: Live({}))  # raised conditions, and why
    manager: PodManager | None = None  # None, as are the services, under --observe-only
    services: Services | None = None
    pods: Callable[[], list[PodView]] = list
    manifests: Callable[[], list[ManifestReport]] = list
    loops: dict[str, Loop] = field(default_factory=dict)

    async def run(self) -> NoReturn:
        """Until cancelled. A loop that fails ends them all, so that systemd starts afresh."""
        try:
            async with asyncio.TaskGroup() as tasks:
                for name, loop in self.loops.items():
                    tasks.create_task(loop(), name=name)
        finally:
            await self.images.flush()
        raise AssertionError("no loop may return")


async def assemble(settings: Live[Settings], seams: Seams, registry: CollectorRegistry) -> Parts:
    """Reads what an earlier run left, and starts nothing."""
    runtime, host, clock = seams.runtime, seams.host, seams.clock
    journal = Journal(clock)
    view = RuntimeView(runtime)
    node = Live(await host.offload(describe_node, settings.value, host))
    holds = ImageHolds()
    layouts = LayoutFinder(runtime, view, host, settings)
    images = ImageCollector(runtime, view, host, holds, layouts, settings, clock, journal, registry)
    sampler = Sampler(runtime, view, host, layouts, settings, clock, journal)
    storage = StorageMeter(host, settings, clock)
    parts = Parts(
        settings,
        node,
        journal,
        view,
        layouts,
        sampler,
        images,
        holds,
        storage,
        Live(settings.value.pods.pod_cidr),
    )
    parts.loops |= {"runtime": view.run, "images": images.run, "stats": sampler.run, "storage": storage.run}
    if settings.value.mode == "observe":
        holds.sources_reported()
        return parts

    cgroups = PodCgroups(host, settings, settings.value.cgroups.driver)
    logs = LogRotator(runtime, host, settings, clock, journal)
    puller = ImagePuller(runtime, host, holds, settings, clock, journal, registry)
    setup = PodSetup(host, settings, node, view.info, cgroups, journal)
    meters = PodMeters(registry, parts.probe_registry)
    services = Services(
        settings, node, runtime, view, host, seams.network, clock, journal, puller, setup, logs, meters
    )
    static = StaticPods(seams.manifests, host.offload, settings, clock, journal, registry)
    sources = ["file", "api"] if settings.value.cluster.kubeconfig else ["file"]
    manager = PodManager(services, cgroups, holds, sources, lambda: any(r.rejected for r in static.reports()))
    recalled = [pod for pod in await manager.recall() if pod.is_static]
    parts.manager, parts.services = manager, services
    parts.pods, parts.manifests = manager.pods, static.reports
    parts.loops |= {
        "manifests": partial(static.run, recalled, partial(manager.set_wanted, "file")),
        "pods": manager.run,
        "logs": logs.run,
        "pod-cidr": partial(keep_pod_cidr, runtime, view, journal, parts.pod_cidr),
    }
    return parts
