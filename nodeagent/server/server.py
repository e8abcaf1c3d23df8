"""The HTTP server: one set of routes behind four listeners."""

import asyncio
import logging
import socket
import ssl
from collections.abc import Iterable, Sequence
from contextlib import AsyncExitStack
from typing import Self

from aiohttp import web
from aiohttp.http import HttpProcessingError
from aiohttp.typedefs import Handler, Middleware

from nodeagent.config.settings import ServerSettings
from nodeagent.model.problem import Problem, Refusal
from nodeagent.server.access import Attempt, Caller, Listener, decide
from nodeagent.server.listeners import bind_port, owner_socket
from nodeagent.server.tls import ServingTls
from nodeagent.waiting import Live

SHUTDOWN_SECONDS = 0.5

Route = web.RouteDef


def _is_our_fault(record: logging.LogRecord) -> bool:
    """A client that sends something other than HTTP gets its 400, and no traceback in our log."""
    return not (record.exc_info and isinstance(record.exc_info[1], HttpProcessingError))


log = logging.getLogger(__name__)
log.addFilter(_is_our_fault)


class Server:
    """Entering binds every listener, or none and raises Refusal. `names` go in a self-signed certificate."""

    def __init__(
        self,
        settings: ServerSettings,
        socket_path: str,
        routes: Iterable[web.AbstractRouteDef],
        names: Sequence[str] = (),
        issued_pair: Live[str] | None = None,
    ) -> None:
        self._settings = settings
        self._socket_path = socket_path
        self._routes = list(routes)
        self._names = names
        self._issued_pair = issued_pair
        self._held = AsyncExitStack()

    async def __aenter__(self) -> Self:
        async with AsyncExitStack() as held:
            sockets = self._bind_ports(held)
            tls = await self._prepare_tls(held) if "tls" in sockets else None
            sockets["socket"] = held.enter_context(owner_socket(self._socket_path))
            for listener, bound in sockets.items():
                await self._serve(held, listener, bound, tls if listener == "tls" else None)
            self._held = held.pop_all()
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self._held.aclose()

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

    async def _prepare_tls(self, held: AsyncExitStack) -> ssl.SSLContext:
        tls = ServingTls(self._settings, self._names)
        await tls.prepare()
        if pair := self._issued_pair:
            pair.subscribe(lambda: tls.use_issued(pair.value))
        held.callback(asyncio.create_task(tls.keep_renewed(), name="certificate-renewal").cancel)
        return tls.context

    async def _serve(
        self, held: AsyncExitStack, listener: Listener, bound: socket.socket, tls: ssl.SSLContext | None
    ) -> None:
        application = web.Application(middlewares=[_guard(listener, self._settings)])
        application.add_routes(self._routes)
        runner = web.AppRunner(
            application,
            access_log=None,
            logger=log,
            handler_cancellation=True,
            shutdown_timeout=SHUTDOWN_SECONDS,
        )
        await runner.setup()
        held.push_async_callback(runner.cleanup)
        await web.SockSite(runner, bound, ssl_context=tls).start()


def _guard(listener: Listener, settings: ServerSettings) -> Middleware:
    @web.middleware
    async def guard(request: web.Request, handler: Handler) -> web.StreamResponse:
        # Judge the route that will run, however its path was spelt.
        resource = request.match_info.route.resource
        attempt = Attempt(
            listener,
            path=resource.canonical if resource else request.path,
            caller=_certificate_holder(request),
            upgrade="Upgrade" in request.headers,
            origin=request.headers.get("Origin", ""),
            host=request.headers.get("Host", ""),
        )
        if denial := decide(attempt, settings):
            return web.Response(status=denial.status, text=f"{denial.message}\n")
        return await handler(request)

    return guard


def _certificate_holder(request: web.Request) -> Caller | None:
    """The handshake has verified any certificate against clientCAFile. Its common name is the user."""
    certificate = request.get_extra_info("peercert") or {}
    subject = dict(pair for part in certificate.get("subject", ()) for pair in part)
    return Caller(subject["commonName"]) if subject.get("commonName") else None
