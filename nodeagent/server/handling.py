"""What the routes' handlers share: reading a request's path and query, and making a response."""

import functools
import re
from collections.abc import Callable, Iterable, Mapping, Sequence

import msgspec
from aiohttp import web

from nodeagent.model.pod_status import ContainerStatus
from nodeagent.model.pod_view import PodView
from nodeagent.server.answers import NODE_HEADER

JSON = "application/json"
_GZIP = re.compile(r"\s*gzip\s*(;\s*q=(1|0\.0*[1-9]).*)?", re.IGNORECASE)


def json_response(value: object) -> web.Response:
    """Bytes are taken to be JSON already."""
    body = value if isinstance(value, bytes) else msgspec.json.encode(value)
    return web.Response(body=body, content_type=JSON)


def only_for(node_name: str, routes: Iterable[web.RouteDef]) -> list[web.RouteDef]:
    """The same routes. Someone who names another node is turned away: `gc` removes things."""

    def guarded(route: web.RouteDef) -> web.RouteDef:
        async def handle(request: web.Request) -> web.StreamResponse:
            if (asked := request.headers.get(NODE_HEADER, node_name)) != node_name:
                raise web.HTTPNotFound(text=f"this is the agent of {node_name}, not of {asked!r}\n")
            response: web.StreamResponse = await route.handler(request)
            return response

        return web.RouteDef(route.method, route.path, handle, route.kwargs)

    return [guarded(route) for route in routes]


def built_on_demand(
    method: str, paths: Sequence[str], build: Callable[[], list[web.RouteDef]]
) -> list[web.RouteDef]:
    """Stands in for the routes that `build` gives, so that their code is loaded only if someone asks."""
    handlers = functools.cache(lambda: {route.path: route.handler for route in build()})

    async def handle(path: str, request: web.Request) -> web.StreamResponse:
        response: web.StreamResponse = await handlers()[path](request)
        return response

    return [web.route(method, path, functools.partial(handle, path)) for path in paths]


def accepts_gzip(request: web.Request) -> bool:
    offers = ",".join(request.headers.getall("Accept-Encoding", ())).split(",")
    return any(map(_GZIP.fullmatch, offers))


def encoded_response(body: bytes, content_type: str, gzip: bool) -> web.Response:
    """`gzip` says that the body is compressed already."""
    headers = {"Content-Type": content_type, "Vary": "Accept-Encoding"}
    return web.Response(body=body, headers=headers | {"Content-Encoding": "gzip"} if gzip else headers)


def flag(request: web.Request, name: str) -> bool:
    """A boolean in the query, spelt as Go accepts it. A misspelling must not pass for false."""
    text = request.query.get(name, "false")
    if text.lower() not in ("true", "t", "1", "false", "f", "0"):
        raise web.HTTPBadRequest(text=f"{name} must be true or false\n")
    return text.lower() in ("true", "t", "1")


def find_pod(views: Sequence[PodView], path: Mapping[str, str]) -> PodView:
    """`path` has a namespace, a pod, and perhaps a uid. Raises the HTTP error that says why not."""
    named = [
        view
        for view in views
        if (view.pod.metadata.namespace, view.pod.metadata.name) == (path["namespace"], path["pod"])
        and path.get("uid") in (None, view.pod.uid)
    ]
    if not named:
        raise web.HTTPNotFound(text=f'pod "{path["pod"]}" does not exist')
    # A pod that waits for its predecessor to stop has no containers yet.
    return min(named, key=lambda view: (not view.status.container_statuses, view.terminating))


def find_container(view: PodView, name: str) -> ContainerStatus:
    pod, spec = view.pod.metadata.name, view.pod.spec
    names = [container.name for container in (*spec.all_containers(), *spec.ephemeral_containers)]
    if name not in names:
        text = f'container "{name}" not found in pod "{pod}"; it has {", ".join(names)}\n'
        raise web.HTTPNotFound(text=text)
    for status in view.status.all_containers():
        if status.name == name:
            return status
    raise web.HTTPBadRequest(text=f'container "{name}" in pod "{pod}" is not available')
