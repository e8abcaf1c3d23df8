"""Which part answers which route."""

import asyncio
from typing import TYPE_CHECKING, NoReturn

from msgspec import Struct

from nodeagent.agent.core import Core
from nodeagent.agent.duties import ProblemSource
from nodeagent.agent.pods import Membership, Pods
from nodeagent.agent.seams import Seams
from nodeagent.config.load import Config
from nodeagent.explain.facts import NodeState
from nodeagent.model.pod_view import pod_list_json
from nodeagent.pressure.control import PressureControl
from nodeagent.server.answers import API
from nodeagent.server.api import event_routes, image_routes, pod_routes, topology_routes, volume_routes
from nodeagent.server.handling import built_on_demand
from nodeagent.server.health import health_routes
from nodeagent.server.kubelet import (
    cadvisor_routes,
    configz_routes,
    pod_list_routes,
    running_pod_routes,
    stats_routes,
)
from nodeagent.server.logs import log_routes
from nodeagent.server.metrics import NodeCollector, metrics_routes
from nodeagent.server.pressure import pressure_routes
from nodeagent.server.request_metrics import counted
from nodeagent.server.retry import retry_routes
from nodeagent.server.server import Route
from nodeagent.server.status import status_routes
from nodeagent.server.streams import stream_routes
from nodeagent.server.system_logs import Queries, system_log_routes
from nodeagent.server.top import top_routes
from nodeagent.server.ui import ui_routes
from nodeagent.server.why import Explainer, Renewal, why_routes
from nodeagent.waiting import Live

if TYPE_CHECKING:
    from nodeagent.stats.cadvisor.surveyor import CgroupSurveyor

_SNAPSHOT_PATHS = (f"{API}/snapshot", f"{API}/snapshot/frame", f"{API}/snapshot/layers")


class Cadvisor:
    """Loaded at the first scrape, so that other nodes do without its memory."""

    def __init__(self, core: Core, seams: Seams) -> None:
        self._needs = seams.runtime, core.view, core.measured_host, core.layouts, core.settings, seams.clock
        self._surveyor: asyncio.Future[CgroupSurveyor] = asyncio.Future()
        self.is_asked = Live(False)

    async def page(self, visitor: str, gzip: bool) -> bytes:
        self.is_asked.replace(True)
        surveyor = await asyncio.shield(self._surveyor)
        body, _ = await surveyor.answer("text", visitor, gzip)
        return body

    async def run(self) -> NoReturn:
        from nodeagent.stats.cadvisor.surveyor import CgroupSurveyor

        surveyor = CgroupSurveyor(*self._needs)
        self._surveyor.set_result(surveyor)
        await surveyor.run()


def build_routes(
    core: Core,
    membership: Membership,
    pods: Pods,
    pressure: PressureControl,
    cadvisor: Cadvisor,
    seams: Seams,
    config: Live[Config],
    warnings: ProblemSource,
    renew: Renewal | None = None,
) -> list[Route]:
    """Once for an agent: it adds the families that only /metrics needs to the registry."""
    runtime, host, view, views = seams.runtime, seams.host, core.view, core.manager.pods
    name = core.node.value.name
    core.registry.register(NodeCollector(name, host.machine.facts, view, views, core.storage))
    explainer = build_explainer(core, membership, pods, pressure, seams, config, warnings, renew)

    async def topology() -> Struct:
        from nodeagent.agent.topology_report import topology_report

        return await topology_report(core, pods, host)

    def snapshots() -> list[Route]:
        from nodeagent.server.snapshot import snapshot_routes
        from nodeagent.server.snapshot_frames import frame_routes

        return [
            *snapshot_routes(config, view, host, core.images, core.sampler, views),
            *frame_routes(core.settings, runtime, view, host, core.layouts, core.sampler, views, seams.clock),
        ]

    def checkpoints() -> list[Route]:
        from nodeagent.server.checkpoint import checkpoint_routes

        return checkpoint_routes(views, runtime, core.settings.value, seams.clock)

    routes = [
        *health_routes(view, host, pods.fault, pods.root_dir_fault),
        *running_pod_routes(view),
        *metrics_routes(core.registry, core.probe_registry, host),
        *stats_routes(core.sampler),
        *cadvisor_routes(cadvisor.page),
        *configz_routes(config),
        *pod_list_routes(lambda: pod_list_json(views())),
        *log_routes(core.manager, runtime, host, seams.clock),
        *system_log_routes(host, core.settings.value.server.system_logs, _log_queries(core, seams)),
        *status_routes(
            core.settings,
            core.node,
            view,
            core.measured_host,
            core.layouts,
            core.sampler,
            pressure,
            views,
            explainer,
            warnings,
            core.is_in_cluster,
            membership.failing_calls,
        ),
        *pod_routes(name, views, view, pods.manifests),
        *why_routes(explainer),
        *retry_routes(explainer, pods.end_backoffs, core.journal),
        *top_routes(core.sampler, core.node, views, seams.clock),
        *pressure_routes(pressure),
        *built_on_demand("GET", _SNAPSHOT_PATHS, snapshots),
        *stream_routes(views, runtime, core.settings.value),
        *built_on_demand("POST", ["/checkpoint/{namespace}/{pod}/{container}"], checkpoints),
        *event_routes(core.journal),
        *volume_routes(core.volumes),
        *topology_routes(topology),
        *image_routes(core.images),
        *ui_routes(config),
    ]
    return counted(routes, core.registry)


def _log_queries(core: Core, seams: Seams) -> Queries | None:
    settings = core.settings.value
    if not settings.server.system_log_query:
        return None
    from nodeagent.server.service_logs import ServiceLogs

    return ServiceLogs(seams.host, seams.children if settings.mode == "act" else None).answer


def build_explainer(
    core: Core,
    membership: Membership,
    pods: Pods,
    pressure: PressureControl,
    seams: Seams,
    config: Live[Config],
    warnings: ProblemSource,
    renew: Renewal | None = None,
) -> Explainer:
    async def node_state() -> NodeState:
        return NodeState(
            conditions=(await pressure.report()).conditions,
            is_shutting_down=core.is_shutting_down.value,
            pod_sync_fault=pods.fault(),
            root_dir_fault=pods.root_dir_fault(),
            is_unregistered=seams.api is not None and not core.node.value.uid,
            certificate_ends=membership.certificate_ends(),
        )

    return Explainer(
        config,
        core.manager.pods,
        core.manager.state_of,
        pods.manifests,
        core.conditions,
        core.volumes.reports,
        warnings,
        renew,
        node_state,
        core.view,
        core.images,
        core.journal,
        seams.host,
        seams.clock,
    )
