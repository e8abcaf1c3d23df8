"""Each node's secure port, and the fleet's socket, behind one table of routes.

A node's own handlers are made when it is first asked, so one that nobody asks costs only its port.
"""

import asyncio
import contextlib
import resource
import socket
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import NoReturn

from aiohttp import web
from aiohttp.typedefs import Handler, Middleware

from nodeagent.agent.build import Agent
from nodeagent.agent.duties import Loop
from nodeagent.config.settings import ServerSettings
from nodeagent.fleet.node import FleetNode
from nodeagent.fleet.node_config import as_shown
from nodeagent.fleet.plan import GROUP_LABEL
from nodeagent.model.problem import Problem, Refusal
from nodeagent.server.answers import NODE_HEADER
from nodeagent.server.connections import Acceptor
from nodeagent.server.listeners import bind_port
from nodeagent.server.server import Route, list_routes, new_gate, new_runner
from nodeagent.server.tls import ServingTls
from nodeagent.waiting import Live

SPARE_FILES = 500  # for the API server's connections, and callers
NAME_A_NODE = "this is a fleet. Add --node NAME; 'nodeagent fleet status' lists the nodes.\n"


@dataclass(frozen=True)
class _Routing:
    handlers: dict[tuple[str, str], Handler]  # by method and path
    gates: dict[bool, Middleware]  # by whether the request came over TLS
    agent: Agent | None = None


def _by_route(routes: Iterable[Route]) -> dict[tuple[str, str], Handler]:
    return {(route.method, route.path): route.handler for route in routes}


def node_routes(node: FleetNode, agent: Agent) -> list[Route]:
    routes = agent.routes(
        Live(as_shown(node.config)), lambda: [*agent.duties.problems(), *node.config.warnings]
    )
    return [*routes, list_routes(node.config.settings.server)]


class FleetServer:
    def __init__(
        self, address: str, first_port: int, tls: Mapping[str, ServingTls], files_per_node: int
    ) -> None:
        """With a `first_port` of 0, each node has any free one. `tls` is by group."""
        self._address, self._first_port, self._tls, self._files_per_node = (
            address,
            first_port,
            tls,
            files_per_node,
        )
        self._ports: dict[str, socket.socket] = {}
        self._nodes: dict[str | int, FleetNode] = {}  # by name, and by port
        self._routings: dict[str, _Routing] = {}

    async def start(
        self, sample: Iterable[Route], own: Iterable[Route], missing: Callable[[str], Problem]
    ) -> None:
        """`sample` are the routes of any node, and `own` the fleet's. `missing` says why it lacks a node."""
        self._own = _Routing(_by_route(own), {False: new_gate("socket", ServerSettings(), None, None)})
        self._missing = missing

        @web.middleware
        async def gate(request: web.Request, handler: Handler) -> web.StreamResponse:
            return await self._routing_for(request).gates[request.secure](request, handler)

        keys = _by_route(sample) | self._own.handlers
        self._runner = await new_runner([web.route(*key, partial(self._handle, key)) for key in keys], gate)

    async def stop(self) -> None:
        await self._runner.cleanup()

    async def serve_socket(self, bound: socket.socket) -> NoReturn:
        await self._accept(Acceptor(bound, None))

    def require_room(self, nodes: int) -> None:
        limit, needed = (
            resource.getrlimit(resource.RLIMIT_NOFILE)[0],
            nodes * self._files_per_node + SPARE_FILES,
        )
        if limit < needed:
            message = f"{nodes} nodes need {needed} open files, and this process may have {limit}"
            raise Refusal(Problem(message, "Raise the hard limit ('ulimit -Hn'), or use --shard."))

    def open_port(self, name: str, number: int) -> None:
        """Raises Refusal."""
        port = self._first_port and self._first_port + number - 1
        if port > 65535:
            raise Refusal(
                Problem(f"the node {name} would have port {port}", "Give a lower one.", field="port")
            )
        self._ports[name] = bind_port(self._address, port, "address", "port")

    def port_of(self, name: str) -> int:
        return int(self._ports[name].getsockname()[1])

    def close_port(self, name: str) -> None:
        if bound := self._ports.pop(name, None):
            self._nodes.pop(bound.getsockname()[1], None)
            self._nodes.pop(name, None)
            self._routings.pop(name, None)
            bound.close()

    def attach(self, node: FleetNode) -> Loop:
        """Returns the loop that serves its port."""
        acceptor = Acceptor(self._ports[node.name], self._tls_of(node).current)
        self._nodes[node.name] = self._nodes[node.config.settings.server.port] = node

        def follow() -> None:
            acceptor.refuse(not node.reachable.value)
            if not node.is_on:
                self._routings.pop(node.name, None)

        follow()
        node.reachable.subscribe(follow)
        return partial(self._accept, acceptor)

    async def _accept(self, acceptor: Acceptor) -> NoReturn:
        assert self._runner.server is not None
        try:
            await acceptor.run(self._runner.server)
        finally:
            with contextlib.suppress(asyncio.CancelledError):
                await acceptor.drop_all()

    def _tls_of(self, node: FleetNode) -> ServingTls:
        return self._tls[node.config.settings.node_labels[GROUP_LABEL]]

    async def _handle(self, route: tuple[str, str], request: web.Request) -> web.StreamResponse:
        routing = self._routing_for(request)
        if handler := routing.handlers.get(route):
            return await handler(request)
        raise web.HTTPBadRequest(text=NAME_A_NODE) if routing is self._own else web.HTTPNotFound()

    def _routing_for(self, request: web.Request) -> _Routing:
        """On a port, that of the port's node, whatever the request says."""
        if request.secure:
            node = self._nodes.get(request.get_extra_info("sockname", ("", 0))[1])
            if not (node and node.agent):
                raise web.HTTPServiceUnavailable
        elif (name := request.headers.get(NODE_HEADER)) is None:
            return self._own
        elif (node := self._nodes.get(name)) is None:
            raise web.HTTPNotFound(text=f"{self._missing(name)}\n")
        if not (agent := node.agent):
            why = node.fault or f"it is stopped. Try: nodeagent fleet start {node.name}"
            raise web.HTTPConflict(text=f"the node {node.name} cannot answer: {why}\n")
        if (routing := self._routings.get(node.name)) is None or routing.agent is not agent:
            settings, reviewer = node.config.settings.server, agent.membership.reviewer
            gates = {
                True: new_gate("tls", settings, reviewer, self._tls_of(node)),
                False: new_gate("socket", settings, reviewer, None),
            }
            routing = self._routings[node.name] = _Routing(_by_route(node_routes(node, agent)), gates, agent)
        return routing
