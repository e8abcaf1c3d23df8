"""Which part answers which route."""

from collections.abc import Callable, Iterable

from prometheus_client import CollectorRegistry

from nodeagent.agent.monitoring import monitoring_routes
from nodeagent.agent.parts import Parts, Seams
from nodeagent.config.load import Config
from nodeagent.model.pod_view import pod_list_json
from nodeagent.model.problem import Problem
from nodeagent.pressure.overridden_host import with_overrides
from nodeagent.server.api import event_routes, image_routes, pod_routes
from nodeagent.server.kubelet import configz_routes, pod_list_routes
from nodeagent.server.logs import log_routes
from nodeagent.server.pressure import pressure_routes
from nodeagent.server.request_metrics import counted
from nodeagent.server.server import Route
from nodeagent.server.snapshot import snapshot_routes
from nodeagent.server.status import status_routes
from nodeagent.server.streams import stream_routes
from nodeagent.server.top import top_routes
from nodeagent.server.ui import ui_routes
from nodeagent.server.why import Explainer, why_routes
from nodeagent.waiting import Live


def all_routes(
    parts: Parts,
    seams: Seams,
    config: Live[Config],
    registry: CollectorRegistry,
    warnings: Callable[[], Iterable[Problem]],
) -> list[Route]:
    view, pods = parts.view, parts.pods
    measured = with_overrides(seams.host, parts.overrides)
    routes = [
        *monitoring_routes(parts, seams, registry),
        *configz_routes(config),
        *pod_list_routes(lambda: pod_list_json(pods())),
        *log_routes(pods, seams.runtime, seams.host, seams.clock),
        *status_routes(
            parts.settings,
            parts.node,
            view,
            measured,
            parts.layouts,
            parts.sampler,
            parts.pressure_desk,
            pods,
            warnings,
            parts.cluster_problems,
        ),
        *pod_routes(parts.node.value.name, pods, view, parts.manifests),
        *why_routes(explainer_of(parts, seams, config)),
        *top_routes(parts.sampler, parts.node, pods, seams.clock),
        *pressure_routes(parts.pressure_desk),
        *snapshot_routes(config, view, seams.host, parts.images, parts.sampler, pods),
        *stream_routes(pods, seams.runtime, parts.settings.value),
        *event_routes(parts.journal),
        *image_routes(parts.images),
        *ui_routes(config),
    ]
    return counted(routes, registry)


def explainer_of(parts: Parts, seams: Seams, config: Live[Config]) -> Explainer:
    situation = parts.manager.situation if parts.manager else lambda _: None
    return Explainer(
        config,
        parts.pods,
        situation,
        parts.manifests,
        parts.pressure,
        parts.view,
        parts.images,
        parts.journal,
        seams.host,
        seams.clock,
    )
