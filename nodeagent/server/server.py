"""The HTTP server: one set of routes behind four listeners."""

import asyncio
import logging
import socket
from collections.abc import Callable, Coroutine, Iterable, Sequence
from contextlib import AsyncExitStack
from functools import partial
from typing import Any, NoReturn, Self

from aiohttp import web
from aiohttp.http import HttpProcessingError
from aiohttp.typedefs import Handler, Middleware
from msgspec.structs import replace

from nodeagent.config.settings import ServerSettings
from nodeagent.host.children import ChildProcesses, Subprocesses
from nodeagent.host.clock import SystemClock
from nodeagent.host.linux import LinuxHost
from nodeagent.host.seam import Host
from nodeagent.journal import Journal
from nodeagent.model.caller import Reviewer
from nodeagent.model.problem import Problem, Refusal
from nodeagent.server.access import Listener, subresources, verb
from nodeagent.server.answers import API
from nodeagent.server.auth_filter import AuthFilter
from nodeagent.server.connections import (
    MAX_REQUEST_BYTES,
    TOO_LARGE,
    Acceptor,
    ClientConnection,
    InFlightLimit,
)
from nodeagent.server.handling import json_response
from nodeagent.server.listeners import NoRoom, bind_port, limit_open_files, owner_socket
from nodeagent.server.socket_path import spare_socket_path
from nodeagent.server.tls import ServingTls, shrink_tls_buffers
from nodeagent.waiting import Live, end_task

SHUTDOWN_SECONDS = 0.5

Route = web.RouteDef


def _is_our_fault(record: logging.LogRecord) -> bool:
    """A client that sends something other than HTTP gets its 400, and no traceback in our log."""
    return not (record.exc_info and isinstance(record.exc_info[1], HttpProcessingError))


log = logging.getLogger(__name__)
log.addFilter(_is_our_fault)


class Server:
    """Entering binds every listener, or none and raises Refusal.

    `names`, and the `addresses` of the moment, go in a self-signed certificate.
    """

    def __init__(
        self,
        settings: ServerSettings,
        socket_path: str,
        routes: Iterable[web.AbstractRouteDef],
        names: Sequence[str] = (),
        issued_pair: Live[str] | None = None,
        reviewer: Reviewer | None = None,
        *,
        addresses: Callable[[], Sequence[str]] = tuple,
        host: Host | None = None,
        children: ChildProcesses | None = None,
        journal: Journal | None = None,
    ) -> None:
        self._settings = settings
        self._socket_path = socket_path
        self._routes = list(routes)
        self._tls = ServingTls(
            settings,
            lambda: (*names, *addresses()),
            issued_pair or Live(""),
            host or LinuxHost(),
            children or Subprocesses(),
            journal or Journal(SystemClock()),
        )
        self._reviewer = reviewer
        self._held = AsyncExitStack()
        self._tasks: list[asyncio.Task[NoReturn]] = []
        self._problems: list[Problem] = []

    @property
    def problems(self) -> list[Problem]:
        return [*self._problems, *self._tls.problems()]

    async def __aenter__(self) -> Self:
        limit_open_files(self._settings.max_open_files)
        shrink_tls_buffers()
        async with AsyncExitStack() as held:
            sockets = self._bind_ports(held)
            tls = await self._prepare_tls(held) if "tls" in sockets else None
            sockets["socket"] = self._bind_owner_socket(held)
            for listener, bound in sockets.items():
                await self._serve(held, listener, bound, tls if listener == "tls" else None)
            self._held = held.pop_all()
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self._held.aclose()

    async def supervise(self) -> NoReturn:
        """Raises what has ended one of the server's tasks, since a port would then hang in silence."""
        ended, _ = await asyncio.wait(self._tasks, return_when=asyncio.FIRST_COMPLETED)
        ended.pop().result()

    def _start(self, held: AsyncExitStack, loop: Coroutine[Any, Any, NoReturn], name: str) -> None:
        self._tasks.append(task := asyncio.create_task(loop, name=name))
        held.push_async_callback(end_task, task)

    def _bind_owner_socket(self, held: AsyncExitStack) -> socket.socket:
        try:
            return held.enter_context(owner_socket(self._socket_path))
        except NoRoom as refusal:
            spare = spare_socket_path(self._socket_path)
            remedy = f"It listens at {spare} instead, where the commands find it."
            self._problems += [replace(problem, remedy=remedy) for problem in refusal.problems]
            return held.enter_context(owner_socket(spare))

    def _bind_ports(self, held: AsyncExitStack) -> dict[Listener, socket.socket]:
        settings = self._settings
        wanted: dict[Listener, tuple[str, int, str, str]] = {
            "tls": (settings.address, settings.port if settings.enabled else 0, "address", "port"),
            "read-only": (settings.address, settings.read_only_port, "address", "readOnlyPort"),
            "healthz": (settings.healthz_address, settings.healthz_port, "healthzBindAddress", "healthzPort"),
        }
        sockets: dict[Listener, socket.socket] = {}
        problems: list[Problem] = []
        for listener, (address, port, *fields) in wanted.items():
            try:
                if port:
                    sockets[listener] = held.enter_context(bind_port(address, port, *fields))
            except Refusal as refusal:
                problems += refusal.problems
        if problems:
            raise Refusal(*problems)
        return sockets

    async def _prepare_tls(self, held: AsyncExitStack) -> ServingTls:
        await self._tls.prepare()
        self._start(held, self._tls.follow(), "certificates")
        return self._tls

    async def _serve(
        self, held: AsyncExitStack, listener: Listener, bound: socket.socket, tls: ServingTls | None
    ) -> None:
        gate = new_gate(listener, self._settings, self._reviewer, tls)
        runner = await new_runner([*self._routes, list_routes(self._settings)], gate)
        assert runner.server is not None
        acceptor = Acceptor(bound, tls.current if tls else None)
        held.push_async_callback(acceptor.drop_all)
        held.push_async_callback(runner.cleanup)
        self._start(held, acceptor.run(runner.server), listener)


async def new_runner(routes: Iterable[web.AbstractRouteDef], gate: Middleware) -> web.AppRunner:
    application = web.Application(middlewares=[gate])
    application.add_routes(routes)
    runner = web.AppRunner(
        application,
        access_log=None,
        logger=log,
        handler_cancellation=True,
        shutdown_timeout=SHUTDOWN_SECONDS,
        max_line_size=MAX_REQUEST_BYTES,
        max_field_size=MAX_REQUEST_BYTES,
        auto_decompress=False,
    )
    await runner.setup()
    return runner


def list_routes(settings: ServerSettings) -> Route:
    return web.get(f"{API}/routes", partial(_list_routes, settings))


async def _list_routes(settings: ServerSettings, request: web.Request) -> web.Response:
    """With the rights that each needs under Webhook authorization."""
    served = [(each.method, each.resource.canonical) for each in request.app.router.routes() if each.resource]
    rows = [
        {
            "method": method,
            "path": path,
            "verb": verb(method, path),
            "subresources": subresources(path, settings),
        }
        for method, path in served
    ]
    return json_response({"routes": rows})


def new_gate(
    listener: Listener, settings: ServerSettings, reviewer: Reviewer | None, tls: ServingTls | None
) -> Middleware:
    """What a request passes on the way to its route."""
    auth_filter, in_flight = (
        AuthFilter(listener, settings, reviewer),
        InFlightLimit(settings.stream_idle_timeout),
    )

    @web.middleware
    async def gate(request: web.Request, handler: Handler) -> web.StreamResponse:
        connection = request.transport and request.transport.get_protocol()
        if not isinstance(connection, ClientConnection):
            raise web.HTTPBadRequest  # the client has left
        if connection.sent_too_much or (request.content_length or 0) > MAX_REQUEST_BYTES:
            refusal = web.Response(status=413, text=TOO_LARGE)
            refusal.force_close()
            return refusal
        # Judge the route that will run, however its path was spelt.
        resource = request.match_info.route.resource
        path = resource.canonical if resource else request.path
        with connection.requesting():
            if tls and not tls.still_trusts(request.get_extra_info("ssl_object")):
                connection.drop()  # a new handshake will tell whether its authority is one of those left
                raise web.HTTPUnauthorized
            if denial := await auth_filter.check(request, path):
                return web.Response(status=denial.status, text=f"{denial.message}\n")
            return await in_flight.serve(request, handler, path, connection)

    return gate
