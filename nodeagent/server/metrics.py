"""/metrics, /metrics/probes and /metrics/slis: the agent's own figures."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping

from aiohttp import web
from prometheus_client import CollectorRegistry, Metric, ProcessCollector, generate_latest
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from nodeagent.cri.view import RuntimeView
from nodeagent.host.seam import Host, MachineFacts
from nodeagent.model.metrics import CONTENT_TYPE
from nodeagent.model.pod_view import PodView
from nodeagent.server.handling import accepts_gzip, encoded_response
from nodeagent.stats.scheduler import compress
from nodeagent.stats.storage import StorageMeter, running_pods

# The kubelet's counters that lack "_total". The library insists on adding it, so they are declared otherwise.
_BARE_COUNTERS = (
    "kubelet_evictions",
    "kubelet_container_aligned_compute_resources_count",
    "kubelet_container_aligned_compute_resources_failure_count",
    "kubelet_certificate_manager_client_expiration_renew_errors",
    "kubelet_server_expiration_renew_errors",
)


class _Collected(Collector):
    def __init__(self, families: Iterable[Metric]) -> None:
        self._families = list(families)

    def collect(self) -> Iterable[Metric]:
        return self._families


def page(collector: Collector, gzip: bool) -> bytes:
    """Takes tens of milliseconds on a full node."""
    text = generate_latest(collector)
    for name in _BARE_COUNTERS:
        text = text.replace(f"\n# TYPE {name} untyped\n".encode(), f"\n# TYPE {name} counter\n".encode())
    return compress(text) if gzip else text


def metrics_routes(registry: CollectorRegistry, probes: CollectorRegistry, host: Host) -> list[web.RouteDef]:
    """Adds the process's families to the registries."""
    process = ProcessCollector(registry=registry).collect()
    started = _Collected(family for family in process if family.name == "process_start_time_seconds")
    probes.register(started)

    async def respond(request: web.Request, collector: Collector) -> web.Response:
        gzip = accepts_gzip(request)
        return encoded_response(await host.offload(page, collector, gzip), CONTENT_TYPE, gzip)

    async def own(request: web.Request) -> web.Response:
        return await respond(request, _Collected(registry.collect()))  # its collectors read the loop's state

    async def of_probes(request: web.Request) -> web.Response:
        return await respond(request, probes)

    async def slis(request: web.Request) -> web.Response:
        return await respond(request, started)

    return [web.get("/metrics", own), web.get("/metrics/probes", of_probes), web.get("/metrics/slis", slis)]


class NodeCollector(Collector):
    """The families of /metrics that are counted at each scrape."""

    def __init__(
        self,
        node_name: str,
        facts: MachineFacts,
        view: RuntimeView,
        pods: Callable[[], list[PodView]],
        storage: StorageMeter,
    ) -> None:
        self._node_name = node_name
        self._facts = facts
        self._view = view
        self._pods = pods
        self._storage = storage

    def collect(self) -> Iterator[Metric]:
        yield _gauge("kubelet_node_name", "The node's name, as a label.", "node", {(self._node_name,): 1})
        yield GaugeMetricFamily("kubelet_cgroup_version", "1 or 2.", self._facts.cgroup_version)
        yield from self._in_the_runtime()
        yield from self._our_pods()
        yield self._log_sizes()

    def _in_the_runtime(self) -> Iterator[Metric]:
        if self._view.listing.value is None:
            return
        pods = self._view.listing.value.pods.values()
        running = sum(any(sandbox.ready for sandbox in pod.sandboxes) for pod in pods)
        yield GaugeMetricFamily("kubelet_running_pods", "Pods that have a ready sandbox.", running)
        states = Counter[tuple[str, ...]]({("running",): 0})
        states.update((container.state,) for pod in pods for container in pod.containers)
        yield _gauge("kubelet_running_containers", "Containers in the runtime.", "container_state", states)

    def _our_pods(self) -> Iterator[Metric]:
        wanted = [view for view in self._pods() if not view.terminating]
        active = [view for view in wanted if not view.status.finished]
        yield _gauge("kubelet_desired_pods", "Pods that a source asks for.", "static", _by_source(wanted))
        yield _gauge(
            "kubelet_active_pods", "Desired pods that have not finished.", "static", _by_source(active)
        )
        yield _gauge(
            "nodeagent_container_waiting",
            "1 for each container that is waiting, with the reason.",
            "container namespace pod reason",
            {
                (c.name, view.pod.metadata.namespace, view.pod.metadata.name, c.state.waiting.reason): 1
                for view in active
                for c in view.status.all_containers()
                if c.state.waiting
            },
        )

    def _log_sizes(self) -> Metric:
        pods = running_pods(self._view)
        stored = self._storage.latest(pods)
        return _gauge(
            "kubelet_container_log_filesystem_used_bytes",
            "Space taken by a container's logs.",
            "container namespace pod uid",
            {
                (container, pod.namespace, pod.name, pod.uid): logs.bytes
                for pod in pods
                if pod.uid in stored
                for container, logs in stored[pod.uid].logs.items()
            },
        )


def _by_source(views: list[PodView]) -> dict[tuple[str, ...], int]:
    static = sum(view.pod.is_static for view in views)
    return {("",): len(views) - static, ("true",): static}


def _gauge(name: str, text: str, labels: str, values: Mapping[tuple[str, ...], int]) -> Metric:
    family = GaugeMetricFamily(name, text, labels=labels.split())
    for label_values, value in sorted(values.items()):
        family.add_metric(label_values, value)
    return family
