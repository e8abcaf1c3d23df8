"""The kubelet's routes for settings, pods and resource use."""

from collections.abc import Awaitable, Callable, Iterator

from aiohttp import web

from nodeagent.config.load import Config
from nodeagent.cri.errors import RuntimeFailure
from nodeagent.cri.view import Listing, RuntimeView
from nodeagent.model.metrics import CONTENT_TYPE
from nodeagent.server.handling import JSON, accepts_gzip, encoded_response, json_response
from nodeagent.stats.sampler import Sampler
from nodeagent.waiting import Live

MAX_VISITOR_NAME = 200


def configz_routes(config: Live[Config]) -> list[web.RouteDef]:
    async def configz(_: web.Request) -> web.Response:
        return json_response(config.value.configz)

    return [web.get("/configz", configz)]


def pod_list_routes(list_json: Callable[[], bytes]) -> list[web.RouteDef]:
    async def pods(_: web.Request) -> web.Response:
        return json_response(list_json())

    return [web.get("/pods", pods), web.get("/pods/", pods)]


def running_pod_routes(view: RuntimeView) -> list[web.RouteDef]:
    async def running_pods(_: web.Request) -> web.Response:
        try:
            items = list(_running_pods(await view.refresh()))
        except RuntimeFailure as failure:
            raise web.HTTPInternalServerError(text=f"Internal Error: no listing: {failure}\n") from None
        return json_response({"kind": "PodList", "apiVersion": "v1", "metadata": {}, "items": items})

    return [web.get("/runningpods", running_pods), web.get("/runningpods/", running_pods)]


def _running_pods(listing: Listing) -> Iterator[dict[str, object]]:
    for uid, pod in listing.pods.items():
        sandbox, running = pod.sandboxes[0], [c for c in pod.containers if c.state == "running"]
        if running or any(each.ready for each in pod.sandboxes):
            containers = [{"name": c.name, "image": c.image_id, "resources": {}} for c in running]
            metadata = {"name": sandbox.name, "namespace": sandbox.namespace, "uid": uid}
            yield {"metadata": metadata, "spec": {"containers": containers or None}, "status": {}}


def stats_routes(sampler: Sampler) -> list[web.RouteDef]:
    async def resource_metrics(request: web.Request) -> web.Response:
        gzip = accepts_gzip(request)
        body, _ = await sampler.answer("resource", _visitor(request), gzip)
        return encoded_response(body, CONTENT_TYPE, gzip)

    async def summary(request: web.Request) -> web.Response:
        brief, gzip = request.query.get("only_cpu_and_memory") == "true", accepts_gzip(request)
        body, error = await sampler.answer("cpu-and-memory" if brief else "summary", _visitor(request), gzip)
        if error:
            raise web.HTTPInternalServerError(text=f"Internal Error: no stats: {error}\n")
        return encoded_response(body, JSON, gzip)

    return [
        web.get("/metrics/resource", resource_metrics),
        web.get("/stats/summary", summary),
        web.post("/stats/summary", summary),
    ]


def cadvisor_routes(page: Callable[[str, bool], Awaitable[bytes]]) -> list[web.RouteDef]:
    """`page` is told who asks, and whether to compress."""

    async def cadvisor(request: web.Request) -> web.Response:
        gzip = accepts_gzip(request)
        return encoded_response(await page(_visitor(request), gzip), CONTENT_TYPE, gzip)

    return [web.get("/metrics/cadvisor", cadvisor)]


def _visitor(request: web.Request) -> str:
    return f"{request.remote} {request.path} {request.headers.get('User-Agent', '')}"[:MAX_VISITOR_NAME]
