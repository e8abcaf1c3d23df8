"""The kubelet's routes for settings, pods and resource use."""

from collections.abc import Callable

from aiohttp import web

from nodeagent.config.load import Config
from nodeagent.server.bodies import json_response
from nodeagent.stats.resource_metrics import CONTENT_TYPE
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


def stats_routes(sampler: Sampler) -> list[web.RouteDef]:
    async def resource_metrics(request: web.Request) -> web.Response:
        snapshot = await sampler.snapshot(_visitor(request))
        return web.Response(body=snapshot.resource_metrics, headers={"Content-Type": CONTENT_TYPE})

    async def summary(request: web.Request) -> web.Response:
        brief = request.query.get("only_cpu_and_memory") == "true"
        snapshot = await sampler.snapshot(_visitor(request))
        if snapshot.sample is None:
            raise web.HTTPInternalServerError(text=f"Internal Error: no stats: {snapshot.error}\n")
        return json_response(snapshot.cpu_and_memory_summary if brief else snapshot.summary)

    return [
        web.get("/metrics/resource", resource_metrics),
        web.get("/stats/summary", summary),
        web.post("/stats/summary", summary),
    ]


def _visitor(request: web.Request) -> str:
    return f"{request.remote} {request.path} {request.headers.get('User-Agent', '')}"[:MAX_VISITOR_NAME]
