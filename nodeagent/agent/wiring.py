"""Builds the agent's parts on the seams it is given. The same wiring serves real and simulated nodes."""

from functools import partial

from prometheus_client import CollectorRegistry

from nodeagent.agent.features import add_features
from nodeagent.agent.parts import Parts, Seams
from nodeagent.agent.pressure import add_pressure
from nodeagent.config.settings import Settings
from nodeagent.images.collector import ImageCollector
from nodeagent.images.holds import ImageHolds
from nodeagent.images.layout import LayoutFinder
from nodeagent.images.puller import ImagePuller
from nodeagent.journal import Journal
from nodeagent.pods.cgroups import PodCgroups
from nodeagent.pods.lifecycle.meters import PodMeters
from nodeagent.pods.lifecycle.services import Services
from nodeagent.pods.logs.rotation import LogRotator
from nodeagent.pods.manager import PodManager
from nodeagent.pods.manifests.source import StaticPods
from nodeagent.pods.network import keep_pod_cidr
from nodeagent.pods.node import describe_node
from nodeagent.pods.node_follower import NodeFollower
from nodeagent.pods.setup import PodSetup
from nodeagent.pressure.overridden_host import with_overrides
from nodeagent.pressure.overrides import Overrides
from nodeagent.stats.sampler import Sampler
from nodeagent.stats.storage import StorageMeter
from nodeagent.stats.timed_view import TimedView
from nodeagent.waiting import Live


async def assemble(settings: Live[Settings], seams: Seams, registry: CollectorRegistry) -> Parts:
    """Reads what an earlier run left, and starts nothing."""
    runtime, host, clock = seams.runtime, seams.host, seams.clock
    journal = Journal(clock)
    overrides = Overrides(settings, clock, journal)
    measured = with_overrides(host, overrides)  # for those who judge or report how full the node is
    view = TimedView(runtime, clock, registry)
    node = Live(await host.offload(describe_node, settings.value, host))
    follower = NodeFollower(node, settings, host, clock, journal)
    await follower.start()
    holds = ImageHolds()
    layouts = LayoutFinder(runtime, view, host, settings)
    images = ImageCollector(runtime, view, measured, holds, layouts, settings, clock, journal, registry)
    storage = StorageMeter(measured, settings, clock, journal)
    sampler = Sampler(runtime, view, measured, layouts, storage, settings, clock, journal)
    parts = Parts(
        settings,
        node,
        journal,
        view,
        layouts,
        sampler,
        images,
        overrides,
        storage,
        Live(settings.value.pods.pod_cidr),
    )
    parts.loops |= {"runtime": view.run, "images": images.run, "stats": sampler.run, "storage": storage.run}
    parts.loops["node"] = follower.run
    parts.problems.append(follower.problems)
    if settings.value.mode == "observe":
        holds.sources_reported()
    else:
        await _add_pods(parts, seams, holds, registry)
        add_features(parts)
    parts.pressure_desk = add_pressure(parts, seams, registry)
    return parts


async def _add_pods(parts: Parts, seams: Seams, holds: ImageHolds, registry: CollectorRegistry) -> None:
    runtime, host, clock = seams.runtime, seams.host, seams.clock
    settings, node, view, journal = parts.settings, parts.node, parts.view, parts.journal
    cgroups = PodCgroups(host, settings, settings.value.cgroups.driver)
    cgroups.follow(view)
    registry.register(cgroups.seconds)
    logs = LogRotator(runtime, host, settings, clock, journal)
    puller = ImagePuller(runtime, host, holds, settings, clock, journal, registry)
    setup = PodSetup(host, settings, node, view.info, cgroups, journal)
    meters = PodMeters(registry, parts.probe_registry)
    services = Services(
        settings, node, runtime, view, host, seams.network, clock, journal, puller, setup, logs, meters
    )
    static = StaticPods(seams.manifests, host, settings, clock, journal, registry)
    sources = ["file", "api"] if settings.value.cluster.kubeconfig else ["file"]
    manager = PodManager(services, cgroups, holds, sources, lambda: any(r.rejected for r in static.reports()))
    static.remember([pod for pod in await manager.recall() if pod.is_static])
    parts.manager, parts.services = manager, services
    parts.pods, parts.manifests = manager.pods, static.reports
    parts.problems.append(manager.problems)
    parts.loops |= {
        "manifests": partial(static.run, partial(manager.set_wanted, "file"), manager.restart),
        "pods": manager.run,
        "logs": logs.run,
        "pod-cidr": partial(keep_pod_cidr, runtime, view, journal, parts.pod_cidr),
    }
