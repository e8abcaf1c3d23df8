"""/exec, /attach, /portForward and /run, with the kubelet's parameters."""

import asyncio
import re
from collections.abc import Awaitable, Callable, Sequence
from typing import TypeVar
from urllib.parse import parse_qs

from aiohttp import web

from nodeagent.config.settings import Settings
from nodeagent.cri.errors import RuntimeFailure, RuntimeNotFound, Unimplemented
from nodeagent.cri.runtime import Runtime
from nodeagent.model.pod_view import PodView
from nodeagent.server.handling import find_container, find_pod
from nodeagent.server.relay import relay

T = TypeVar("T")

BODY_SECONDS = 10
RUN_SECONDS = 600


def stream_routes(
    pods: Callable[[], Sequence[PodView]], runtime: Runtime, settings: Settings
) -> list[web.RouteDef]:
    """`pods` are those that this agent runs, so an observer has none. No other pod can be reached."""
    idle_seconds = settings.server.stream_idle_timeout

    def container_id(request: web.Request) -> str:
        name, view = request.match_info["container"], find_pod(pods(), request.match_info)
        status = find_container(view, name)
        if not status.state.running:
            text = f'container "{name}" in pod "{view.pod.metadata.name}" is not running\n'
            raise web.HTTPBadRequest(text=text)
        return status.container_id.rpartition("://")[2]

    async def execute(request: web.Request) -> web.StreamResponse:
        target, command = container_id(request), request.query.getall("command", [])
        if not command:
            raise web.HTTPBadRequest(text="give a command, as command=ls&command=-l\n")
        _require_upgrade(request)
        url = await _ask(runtime.exec_url(target, command, *_channels(request)))
        return await relay(request, url, idle_seconds)

    async def attach(request: web.Request) -> web.StreamResponse:
        target = container_id(request)
        _require_upgrade(request)
        url = await _ask(runtime.attach_url(target, *_channels(request)))
        return await relay(request, url, idle_seconds)

    async def port_forward(request: web.Request) -> web.StreamResponse:
        pod = find_pod(pods(), request.match_info).pod
        _require_upgrade(request)
        sandboxes = await _ask(runtime.sandboxes(pod.uid))
        ours = [sandbox for sandbox in sandboxes if sandbox.ready and sandbox.owner == settings.root_dir]
        if not ours:
            raise web.HTTPBadRequest(text=f'pod "{pod.metadata.name}" is not running\n')
        newest = max(ours, key=lambda sandbox: sandbox.created_at)
        url = await _ask(runtime.port_forward_url(newest.id, _ports(request)))
        return await relay(request, url, idle_seconds)

    async def run(request: web.Request) -> web.Response:
        command = await _command_line(request)
        result = await _ask(runtime.exec(container_id(request), command.split(" "), RUN_SECONDS))
        headers = {"Content-Type": "text/plain", "X-Content-Type-Options": "nosniff"}
        if result.exit_code:
            said = f"command '{command}' exited with {result.exit_code}: ".encode()
            return web.Response(status=500, body=said + result.stderr, headers=headers)
        return web.Response(body=result.stdout + result.stderr, headers=headers)

    routes: list[web.RouteDef] = []
    for pod in ("{namespace}/{pod}", "{namespace}/{pod}/{uid}"):
        routes.append(web.post(f"/run/{pod}/{{container}}", run))
        for path, handler in {
            f"/exec/{pod}/{{container}}": execute,
            f"/attach/{pod}/{{container}}": attach,
            f"/portForward/{pod}": port_forward,
        }.items():
            routes += [web.get(path, handler, allow_head=False), web.post(path, handler)]
    return routes


async def _ask(call: Awaitable[T]) -> T:
    try:
        return await call
    except RuntimeFailure as failure:
        kinds = {RuntimeNotFound: web.HTTPNotFound, Unimplemented: web.HTTPNotImplemented}
        raise kinds.get(type(failure), web.HTTPInternalServerError)(text=f"{failure}\n") from None


def _require_upgrade(request: web.Request) -> None:
    if "Upgrade" not in request.headers or "upgrade" not in request.headers.get("Connection", "").lower():
        raise web.HTTPBadRequest(text="Upgrade request required: use SPDY/3.1 or WebSocket\n")


def _channels(request: web.Request) -> tuple[bool, bool, bool, bool]:
    stdin, stdout, stderr, tty = (
        request.query.get(name) == "1" for name in ("input", "output", "error", "tty")
    )
    stderr = stderr and not tty  # a terminal has one output
    if not (stdin or stdout or stderr):
        raise web.HTTPBadRequest(text="give at least one of input=1, output=1 and error=1\n")
    return stdin, stdout, stderr, tty


def _ports(request: web.Request) -> list[int]:
    """Over SPDY, the caller names them later, inside the stream."""
    if request.headers["Upgrade"].lower() != "websocket":
        return []
    ports = ",".join(request.query.getall("port", [])).split(",")
    if not all(re.fullmatch(r"[0-9]{1,5}", port) and 0 < int(port) < 65536 for port in ports):
        raise web.HTTPBadRequest(text="give ports from 1 to 65535, as port=80,443\n")
    return [int(port) for port in ports]


async def _command_line(request: web.Request) -> str:
    command = request.query.get("cmd", "")
    if not command and request.content_type == "application/x-www-form-urlencoded":
        try:
            async with asyncio.timeout(BODY_SECONDS):
                form = parse_qs((await request.read()).decode(errors="replace"))
        except TimeoutError:
            raise web.HTTPRequestTimeout(text=f"the body did not come within {BODY_SECONDS} s\n") from None
        command = form.get("cmd", [""])[0]
    if not command:
        raise web.HTTPBadRequest(text="give a command, as cmd=ls+-l\n")
    return command
