"""/metrics: the agent's own figures."""

from collections import Counter
from collections.abc import Iterator

from aiohttp import web
from prometheus_client import (
    CollectorRegistry,
    Metric,
    ProcessCollector,
    disable_created_metrics,
    generate_latest,
)
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from nodeagent.cri.view import RuntimeView
from nodeagent.stats.resource_metrics import CONTENT_TYPE


class _NodeCollector(Collector):
    def __init__(self, view: RuntimeView, node_name: str) -> None:
        self._view = view
        self._node_name = node_name

    def collect(self) -> Iterator[Metric]:
        name = GaugeMetricFamily(
            "kubelet_node_name", "The node's name, as a label. Always 1.", labels=["node"]
        )
        name.add_metric([self._node_name], 1)
        yield name
        if self._view.listing.value is None:
            return
        pods = self._view.listing.value.pods.values()
        running = sum(any(sandbox.ready for sandbox in pod.sandboxes) for pod in pods)
        yield GaugeMetricFamily("kubelet_running_pods", "Pods that have a ready sandbox.", running)
        containers = GaugeMetricFamily(
            "kubelet_running_containers", "Containers in the runtime, by state.", labels=["container_state"]
        )
        counts = Counter({"running": 0})
        counts.update(container.state for pod in pods for container in pod.containers)
        for state, count in sorted(counts.items()):
            containers.add_metric([state], count)
        yield containers


def metrics_routes(registry: CollectorRegistry, view: RuntimeView, node_name: str) -> list[web.RouteDef]:
    """Adds the process's and the node's families to the registry."""
    disable_created_metrics()  # type: ignore[no-untyped-call]
    ProcessCollector(registry=registry)
    registry.register(_NodeCollector(view, node_name))

    async def metrics(_: web.Request) -> web.Response:
        return web.Response(body=generate_latest(registry), headers={"Content-Type": CONTENT_TYPE})

    return [web.get("/metrics", metrics)]
