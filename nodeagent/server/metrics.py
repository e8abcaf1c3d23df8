"""/metrics, /metrics/probes and /metrics/slis: the agent's own figures."""

from collections.abc import Iterable

from aiohttp import web
from prometheus_client import CollectorRegistry, Metric, ProcessCollector, generate_latest
from prometheus_client.registry import Collector

from nodeagent.host.seam import Host
from nodeagent.server.bodies import accepts_gzip, encoded_response
from nodeagent.stats.exposition import CONTENT_TYPE
from nodeagent.stats.scheduler import compress

# The kubelet's counters that lack "_total". The library insists on adding it, so they are declared otherwise.
_BARE_COUNTERS = (
    "kubelet_evictions",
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
