"""What the agent stands on, and what it consists of."""

import asyncio
from collections.abc import Callable, Coroutine, Iterable
from dataclasses import dataclass, field
from typing import Any, NoReturn

from prometheus_client import CollectorRegistry

from nodeagent.config.settings import Settings
from nodeagent.cri.runtime import Runtime
from nodeagent.cri.view import RuntimeView
from nodeagent.host.clock import Clock
from nodeagent.host.network import Network
from nodeagent.host.seam import Files, Host
from nodeagent.images.collector import ImageCollector
from nodeagent.images.layout import LayoutFinder
from nodeagent.journal import Journal
from nodeagent.model.caller import Reviewer
from nodeagent.model.node import Node
from nodeagent.model.pod_view import PodView
from nodeagent.model.problem import Problem
from nodeagent.pods.lifecycle.services import Services
from nodeagent.pods.manager import PodManager
from nodeagent.pods.manifests.source import ManifestReport
from nodeagent.pressure.control import PressureControl
from nodeagent.pressure.overrides import Overrides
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
    overrides: Overrides
    storage: StorageMeter
    pod_cidr: Live[str]
    probe_registry: CollectorRegistry = field(default_factory=CollectorRegistry)
    pressure: Live[dict[str, str]] = field(default_factory=lambda: Live({}))  # raised conditions, and why
    serving_pair: Live[str] = field(default_factory=lambda: Live(""))  # in PEM, issued by the cluster
    runtime_classes: Live[dict[str, str] | None] = field(default_factory=lambda: Live(None))  # -> handler
    problems: list[Callable[[], Iterable[Problem]]] = field(default_factory=list)  # for `nodeagent status`
    reviewer: Reviewer | None = None  # asks the cluster about callers
    cluster_problems: Callable[[], Iterable[Problem]] = list  # the calls to the API server that are failing
    root_dir_fault: Callable[[], str] = str
    manager: PodManager | None = None  # None, as are the services, under --observe-only
    services: Services | None = None
    pods: Callable[[], list[PodView]] = list
    manifests: Callable[[], list[ManifestReport]] = list
    pressure_desk: PressureControl = field(init=False)
    loops: dict[str, Loop] = field(default_factory=dict)

    async def run(self) -> NoReturn:
        """Until cancelled. A loop that ends in any way ends them all, so that systemd starts afresh."""
        try:
            async with asyncio.TaskGroup() as tasks:
                for name, loop in self.loops.items():
                    tasks.create_task(_never_ending(name, loop), name=name)
        finally:
            await self.images.flush()
        raise AssertionError("no loop may return")


async def _never_ending(name: str, loop: Loop) -> NoReturn:
    """A TaskGroup takes no notice of a task that returns, or that awaited something which was cancelled."""
    try:
        await loop()
    except asyncio.CancelledError as stray:
        if (task := asyncio.current_task()) and task.cancelling():
            raise
        raise RuntimeError(f"the loop {name!r} was cancelled from within") from stray
    raise RuntimeError(f"the loop {name!r} has ended")
