"""Relays the status page from the owner's socket to loopback, for the one browser that shows the token."""

import asyncio
import logging
import os
import re
import secrets
import socket
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from threading import Thread

import aiohttp
from aiohttp import web

from nodeagent.model.problem import Problem, Refusal
from nodeagent.server.answers import API, NODE_HEADER
from nodeagent.server.socket_path import short_path
from nodeagent.server.ui import FILE_NAME, PAGE, SAFETY_HEADERS, file_response

LOOPBACK = "127.0.0.1"
PATIENCE_SECONDS = 30
READABLE = re.compile(rf"{PAGE}(/{FILE_NAME})?|{API}/(status|pods|images|events|top|why|settings|fleet)")
# The page that waits for the agent has files of its own, so that an agent that hangs cannot hold them up.
PAGE_FILE = re.compile(rf"{PAGE}(?P<away>/away)?/(?P<name>{FILE_NAME})")
NODE_NAME = re.compile(r"[-.a-z0-9]{0,253}")
# Any port will do, for the sake of ssh -L. It is the name that a rebound DNS record would give away.
OWN_HOST = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:[0-9]{1,5})?", re.IGNORECASE)

NO_ENTRY = (
    "An address of the status page works once, in one browser, and this browser has not used one.\n"
    "For a new address, run 'nodeagent ui' on the node."
)

# What strangers send to the port is no news for the user's terminal.
_silent = logging.Logger(__name__, logging.CRITICAL)


class Relay:
    def __init__(self, socket_path: str, port: int) -> None:
        self._socket_path = socket_path
        self._token: str | None = secrets.token_urlsafe(24)  # None once it is spent
        self._session = secrets.token_urlsafe(32)
        self._cookie = f"nodeagent-{port}"  # a browser keeps one set of cookies for all ports of a host
        self.address = f"http://{LOOPBACK}:{port}{PAGE}?token={self._token}"

    async def answer(self, request: web.BaseRequest) -> web.Response:
        try:
            response = _refuse_outright(request) or await self._answer_browser(request)
        except web.HTTPNotFound:
            response = _text(404, "The page has no such file.")
        response.headers.update(SAFETY_HEADERS)
        return response

    async def _answer_browser(self, request: web.BaseRequest) -> web.Response:
        if request.path == PAGE and _matches(request.query.get("token", ""), self._token):
            self._token = None
            # Not a redirect: after a link from another site, that would arrive without a Strict cookie.
            response = await _or_away_page(request, await self._fetch(PAGE))
            response.set_cookie(self._cookie, self._session, httponly=True, samesite="Strict")
            return response
        if not _matches(request.cookies.get(self._cookie, ""), self._session):
            return _text(403, NO_ENTRY)
        if request.path in ("/", f"{PAGE}/"):
            return web.Response(status=302, headers={"Location": PAGE})
        file = PAGE_FILE.fullmatch(request.rel_url.raw_path)
        if file and file["away"]:
            return await file_response(file["name"])
        if not READABLE.fullmatch(request.rel_url.raw_path):
            return _text(404, "Only the status page and what it shows are served here.")
        node = request.query.get("node", "")
        if request.query.keys() - {"name", "node", "token"} or not NODE_NAME.fullmatch(node):
            return _text(400, "The page asks with no parameter but name, and a node's name.")
        response = await self._fetch(request.rel_url.raw_path, request.query.get("name"), node)
        if file and response.status == 502:  # the agent went while the page was loading
            return await file_response(file["name"])
        return await _or_away_page(request, response)

    async def _fetch(self, path: str, name: str | None = None, node: str = "") -> web.Response:
        """A request of our own: no header or body of the browser's reaches the agent."""
        query, about = {"name": name} if name else {}, {NODE_HEADER: node} if node else {}
        try:
            with short_path(self._socket_path) as address:
                async with (
                    asyncio.timeout(PATIENCE_SECONDS),
                    aiohttp.ClientSession(connector=aiohttp.UnixConnector(address)) as agent,
                    agent.get(
                        f"http://nodeagent{path}", params=query, headers=about, allow_redirects=False
                    ) as reply,
                ):
                    headers = {"Content-Type": reply.headers.get("Content-Type", "text/plain")}
                    return web.Response(status=reply.status, body=await reply.read(), headers=headers)
        except (OSError, aiohttp.ClientError) as error:
            cause = getattr(error, "strerror", None) or str(error) or f"{PATIENCE_SECONDS:g} s have passed"
            return _text(502, f"The agent does not answer at {self._socket_path}: {cause}.")


@contextmanager
def relayed_page(socket_path: str, port: int = 0) -> Iterator[str]:
    """Serves from a thread of its own, and gives the address. Port 0 is any free one. Raises Refusal."""
    with _listen(port) as listener:
        relay = Relay(socket_path, listener.getsockname()[1])
        ended: Future[None] = Future()
        thread = Thread(target=asyncio.run, args=(_serve(relay, listener, ended),), daemon=True)
        thread.start()
        try:
            yield relay.address
        finally:
            ended.set_result(None)
            thread.join()


def _listen(port: int) -> socket.socket:
    try:
        return socket.create_server((LOOPBACK, port))
    except OSError as error:
        message = f"cannot listen on {LOOPBACK}:{port}: {os.strerror(error.errno or 0)}"
        raise Refusal(Problem(message, "Choose another --port, or leave it out for any free one.")) from None


async def _serve(relay: Relay, listener: socket.socket, ended: Future[None]) -> None:
    server = web.Server(relay.answer, access_log=None, logger=_silent, handler_cancellation=True)
    runner = web.ServerRunner(server, shutdown_timeout=0.1)
    await runner.setup()
    try:
        await web.SockSite(runner, listener).start()
        await asyncio.wrap_future(ended)
    finally:
        await runner.cleanup()


async def _or_away_page(request: web.BaseRequest, response: web.Response) -> web.Response:
    """A browser that cannot have the page gets one that waits for it."""
    if response.status < 400 or request.path != PAGE or "text/html" not in request.headers.get("Accept", ""):
        return response
    page = await file_response("away.html")
    page.set_status(response.status)
    return page


def _refuse_outright(request: web.BaseRequest) -> web.Response | None:
    host = request.headers.get("Host", "")
    if not OWN_HOST.fullmatch(host):
        return _text(403, f"Open this page as {LOOPBACK} or localhost.")
    if request.headers.get("Origin", f"http://{host}") != f"http://{host}":
        return _text(403, "A page from another origin may not read this one.")
    if request.method != "GET" or "Upgrade" in request.headers:
        refusal = _text(405, "The status page only reads: nothing but a plain GET is served here.")
        refusal.headers["Allow"] = "GET"
        return refusal
    return None


def _matches(shown: str, secret: str | None) -> bool:
    return secret is not None and shown.isascii() and secrets.compare_digest(shown, secret)


def _text(status: int, message: str) -> web.Response:
    return web.Response(status=status, text=f"{message}\n".encode(errors="replace").decode())
