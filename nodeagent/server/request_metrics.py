"""Counts and times of requests. Their labels come from the table of routes, never from a caller."""

import functools
from collections.abc import Iterable

from aiohttp import web
from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram

from nodeagent.model.metrics import QUICK_BUCKETS
from nodeagent.server.access import LASTING, within

_LABELS = ("long_running", "method", "path", "server_type")


def counted(routes: Iterable[web.RouteDef], registry: CollectorRegistry) -> list[web.RouteDef]:
    """The same routes. A request that is refused before it reaches its route is not counted."""
    total = Counter("kubelet_http_requests", "Requests served.", _LABELS, registry=registry)
    under_way = Gauge("kubelet_http_inflight_requests", "Requests under way.", _LABELS, registry=registry)
    seconds = Histogram(
        "kubelet_http_requests_duration_seconds",
        "Time taken to make an answer.",
        _LABELS,
        registry=registry,
        buckets=QUICK_BUCKETS,
    )

    def counting(route: web.RouteDef) -> web.RouteDef:
        parts = route.path.split("/")[1:]
        path = "/".join(parts[: 2 if parts[0] == "metrics" else 1])  # as the kubelet groups them
        long_running = "true" if within(route.path, LASTING) else "false"

        @functools.cache
        def series(server_type: str) -> tuple[Counter, Gauge, Histogram]:
            labels = (long_running, route.method, path, server_type)
            return total.labels(*labels), under_way.labels(*labels), seconds.labels(*labels)

        async def handle(request: web.Request) -> web.StreamResponse:
            count, busy, duration = series(_server_type(request))
            count.inc()
            with busy.track_inprogress(), duration.time():
                response: web.StreamResponse = await route.handler(request)
                return response

        return web.RouteDef(route.method, route.path, handle, route.kwargs)

    return [counting(route) for route in routes]


def _server_type(request: web.Request) -> str:
    return "readwrite" if request.secure else "readonly" if request.remote else "socket"
