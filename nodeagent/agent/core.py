"""The parts that every agent has, whether it runs pods or only observes."""

from dataclasses import dataclass

from prometheus_client import CollectorRegistry

from nodeagent.agent.duties import Duties
from nodeagent.agent.seams import Seams
from nodeagent.config.settings import Settings
from nodeagent.cri.view import RuntimeView
from nodeagent.host.seam import Host
from nodeagent.images.collector import ImageCollector
from nodeagent.images.holds import ImageHolds
from nodeagent.images.layout import LayoutFinder
from nodeagent.journal import Journal
from nodeagent.model.causes import ThresholdCrossed
from nodeagent.model.node import Node
from nodeagent.model.node_problems import typed_as
from nodeagent.model.rules import Rules
from nodeagent.pods.manager import PodManager
from nodeagent.pods.node import describe_node
from nodeagent.pods.node_follower import NodeFollower
from nodeagent.pods.sources import PodSources, SourceName
from nodeagent.pressure.overrides import OverriddenHost, Overrides
from nodeagent.stats.sampler import Sampler
from nodeagent.stats.storage import StorageMeter
from nodeagent.stats.timed_view import TimedView
from nodeagent.stats.volumes import VolumeStats
from nodeagent.waiting import Live


@dataclass(frozen=True)
class Core:
    """For the builder and whoever runs the agent. No part is ever given this."""

    settings: Live[Settings]
    is_in_cluster: bool
    node: Live[Node]
    own_ips: Live[tuple[str, ...]]
    cloud_ips: Live[tuple[str, ...] | None]  # see NodeFollower
    journal: Journal
    registry: CollectorRegistry
    probe_registry: CollectorRegistry
    view: RuntimeView
    overrides: Overrides
    measured_host: Host  # with the overrides, for those who judge or report how full the node is
    layouts: LayoutFinder
    holds: ImageHolds
    images: ImageCollector
    storage: StorageMeter
    volumes: VolumeStats
    sampler: Sampler
    sources: PodSources
    manager: PodManager  # an observer's stays empty
    conditions: Live[dict[str, ThresholdCrossed]]  # the pressure conditions that are raised, and why
    is_shutting_down: Live[bool]
    pod_cidr: Live[str]
    runtime_classes: Live[dict[str, str] | None]  # the handler of each; None until a cluster has said


async def build_core(
    settings: Live[Settings], seams: Seams, journal: Journal, rules: Rules
) -> tuple[Core, Duties]:
    runtime, host, clock = seams.runtime, seams.host, seams.clock
    registry = CollectorRegistry()
    for collector in seams.collectors:
        registry.register(collector)
    overrides = Overrides(settings, clock, journal)
    measured = OverriddenHost(host, overrides)
    view = TimedView(runtime, clock, registry)
    node = Live(await host.offload(describe_node, settings.value, host))
    follower = NodeFollower(node, settings, host, clock, journal)
    await follower.start()
    holds = ImageHolds()
    layouts = LayoutFinder(runtime, view, host, settings, clock)
    images = ImageCollector(
        runtime, view, measured, holds, layouts, settings, clock, journal, registry, rules.image_gc
    )
    storage = StorageMeter(measured, settings, clock, journal)
    registry.register(volumes := VolumeStats())
    sampler = Sampler(runtime, view, measured, layouts, storage, volumes, settings, clock, journal)
    is_in_cluster = seams.api is not None or bool(settings.value.cluster.kubeconfig)
    sources: dict[SourceName, bool] = {"file": True, "http": seams.download is not None, "api": is_in_cluster}
    core = Core(
        settings=settings,
        is_in_cluster=is_in_cluster,
        node=node,
        own_ips=follower.own_ips,
        cloud_ips=follower.cloud_ips,
        journal=journal,
        registry=registry,
        probe_registry=CollectorRegistry(),
        view=view,
        overrides=overrides,
        measured_host=measured,
        layouts=layouts,
        holds=holds,
        images=images,
        storage=storage,
        volumes=volumes,
        sampler=sampler,
        sources=PodSources([name for name, is_used in sources.items() if is_used]),
        manager=PodManager(),
        conditions=Live({}),
        is_shutting_down=Live(False),
        pod_cidr=Live(settings.value.pods.pod_cidr),
        runtime_classes=Live(None),
    )
    loops = {
        "runtime": view.run,
        "images": images.run,
        "stats": sampler.run,
        "storage": storage.run,
        "node": follower.run,
        "overrides": overrides.run,
    }
    problems = (
        typed_as("NodeAddressProblem", follower.problems),
        typed_as("StorageUnmeasured", storage.problems),
        typed_as("PressureOverride", overrides.problems),
    )
    return core, Duties(loops, problems)
