"""One listener's limits: on its connections, on what each may send, and on the requests in flight."""

import asyncio
import contextlib
import logging
import socket
import ssl
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Iterator
from typing import NoReturn, cast

from aiohttp import web
from aiohttp.typedefs import Handler

from nodeagent.server.access import HEALTH, LASTING, within

MAX_CONNECTIONS = 600
MAX_REQUEST_BYTES = 64 << 10
FIRST_REQUEST_SECONDS = 10
IDLE_SECONDS = 90
STALL_SECONDS = 30
PARTING_SECONDS = 2
GRACE_TURNS = 16  # of the loop: more than a handshake and a request take to reach the handler
RETELL_SECONDS = 600  # anyone can fail a handshake, and must not fill the log by it
WRITE_BUFFER = 16 << 10
UNSENT_IN_KERNEL = 128 << 10
BACKLOG = 1024
_TCP_NOTSENT_LOWAT = 25  # some builds of Python lack the name

TOO_LARGE = f"A request may have at most {MAX_REQUEST_BYTES >> 10} KiB, with its headers.\n"
_TOO_LARGE_ANSWER = (
    "HTTP/1.1 413 Content Too Large\r\nConnection: close\r\nContent-Type: text/plain\r\n"
    f"Content-Length: {len(TOO_LARGE)}\r\n\r\n{TOO_LARGE}"
).encode()

log = logging.getLogger(__name__)


MAX_REQUESTS = 256  # of each kind
MAX_UNSENT_BYTES = 16 << 20
QUIET_SECONDS = 0.1


class ClientConnection(asyncio.Protocol):
    """Stands between a transport and the HTTP protocol. Unless it is being served, it has a deadline."""

    def __init__(
        self, peer: socket.socket, http: asyncio.Protocol, among: dict["ClientConnection", None]
    ) -> None:
        self._peer, self._http, self._among = peer, http, among
        self._transport: asyncio.Transport | None = None
        self._deadline: asyncio.Handle | None = None
        self._patience: float | None = None  # with a reader who has stalled, while it is being served
        self._received = 0
        among[self] = None
        self._allow(FIRST_REQUEST_SECONDS)

    @property
    def is_served(self) -> bool:
        return self._patience is not None

    @property
    def sent_too_much(self) -> bool:
        return self._received > MAX_REQUEST_BYTES

    @contextlib.contextmanager
    def queued(self) -> Iterator[None]:
        """The time that a caller waits for our handshake does not count against it."""
        self._allow(0)
        yield
        self._allow(FIRST_REQUEST_SECONDS)

    @contextlib.contextmanager
    def requesting(self) -> Iterator[None]:
        self._allow(STALL_SECONDS)
        try:
            yield
        finally:
            self._received = 0
            self._allow(IDLE_SECONDS)
            if self in self._among:
                self._among[self] = self._among.pop(self)  # the most recently used come last

    @contextlib.contextmanager
    def served(self, patience: float) -> Iterator[None]:
        """Within `requesting`. 0 means no limit."""
        self._patience = patience
        self._allow(0)
        try:
            yield
        finally:
            self._patience = None

    def drop(self) -> None:
        self._forget()
        with contextlib.suppress(OSError):
            self._peer.shutdown(socket.SHUT_RDWR)  # this reaches a TLS handshake or farewell too
        if self._transport:
            self._transport.abort()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self._transport.set_write_buffer_limits(WRITE_BUFFER)
        self._http.connection_made(transport)

    def data_received(self, data: bytes) -> None:
        if self.sent_too_much:
            return  # read on, since closing now would destroy the refusal on its way
        self._received += len(data)
        if not self.sent_too_much:
            self._http.data_received(data)
        elif self._transport and not self.is_served:
            self._transport.write(_TOO_LARGE_ANSWER)
            self._allow(PARTING_SECONDS)
        else:
            self.drop()

    def pause_writing(self) -> None:
        if self._patience is not None:
            self._allow(self._patience)
        self._http.pause_writing()

    def resume_writing(self) -> None:
        if self.is_served:
            self._allow(0)
        self._http.resume_writing()

    def connection_lost(self, exc: Exception | None) -> None:
        self._forget()
        self._transport = None
        self._http.connection_lost(exc)

    def _forget(self) -> None:
        self._among.pop(self, None)
        self._allow(0)

    def _allow(self, seconds: float) -> None:
        if self._deadline:
            self._deadline.cancel()
        waits = seconds and self in self._among
        self._deadline = asyncio.get_running_loop().call_later(seconds, self._expire) if waits else None

    def _expire(self, turns: int = GRACE_TURNS) -> None:
        """On an overloaded loop the delay may be ours, so what has arrived is read first."""
        if turns:
            self._deadline = asyncio.get_running_loop().call_soon(self._expire, turns - 1)
        else:
            self.drop()


class Acceptor:
    """Starts one handshake in each turn of the loop, so that a crowd's signatures delay nothing else."""

    def __init__(self, listener: socket.socket, tls: Callable[[], Awaitable[ssl.SSLContext]] | None) -> None:
        self._listener, self._tls = listener, tls
        self._refuses = False
        self._open: dict[ClientConnection, None] = {}
        self._shaking_hands: set[asyncio.Task[None]] = set()
        self._turn = asyncio.Lock()
        self._told_at: dict[tuple[str, str], float] = {}  # by cause, of which OpenSSL has a fixed list
        if listener.family != socket.AF_UNIX:  # accepted sockets inherit both
            listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            # Else the kernel would take megabytes for each caller who reads nothing.
            listener.setsockopt(socket.IPPROTO_TCP, _TCP_NOTSENT_LOWAT, UNSENT_IN_KERNEL)
        listener.setblocking(False)
        listener.listen(BACKLOG)

    async def run(self, http: Callable[[], asyncio.Protocol]) -> NoReturn:
        while True:
            try:
                peer, _ = await asyncio.get_running_loop().sock_accept(self._listener)
                self._admit(peer, http)
            except ConnectionError:
                continue
            except OSError as error:
                log.warning("cannot accept a connection: %s", error)
                await asyncio.sleep(1)
            await asyncio.sleep(0)

    def refuse(self, refuses: bool) -> None:
        """Meanwhile every connection is closed at once, and the port stays ours."""
        self._refuses = refuses
        for connection in list(self._open) if refuses else ():
            connection.drop()

    async def drop_all(self) -> None:
        self.refuse(True)
        await asyncio.gather(*self._shaking_hands)

    def _admit(self, peer: socket.socket, http: Callable[[], asyncio.Protocol]) -> None:
        if self._refuses:
            peer.close()
            return
        if len(self._open) >= MAX_CONNECTIONS:
            stalest = next((each for each in self._open if not each.is_served), None)
            if stalest is None:
                peer.close()
                return
            stalest.drop()
        task = asyncio.create_task(
            self._greet(peer, ClientConnection(peer, http(), self._open)), name="handshake"
        )
        self._shaking_hands.add(task)
        task.add_done_callback(self._shaking_hands.discard)

    async def _greet(self, peer: socket.socket, connection: ClientConnection) -> None:
        context, caller = None, ""
        try:
            if self._tls:
                caller = peer.getpeername()[0]
                await _readable(peer)
                with connection.queued():
                    context = await self._tls()
                    async with self._turn:
                        await asyncio.sleep(0)
            await asyncio.get_running_loop().connect_accepted_socket(lambda: connection, peer, ssl=context)
        except OSError as error:
            if isinstance(error, ssl.SSLError):  # else the caller has merely left
                self._tell_of_handshake(caller, error)
            connection.drop()

    def _tell_of_handshake(self, caller: str, error: ssl.SSLError) -> None:
        cause = getattr(error, "reason", ""), getattr(error, "verify_message", "")
        now = asyncio.get_running_loop().time()
        if cause not in self._told_at or now >= self._told_at[cause] + RETELL_SECONDS:
            self._told_at[cause] = now
            log.warning("TLS handshake error from %s: %s", caller, error)


async def _readable(peer: socket.socket) -> None:
    loop, readable = asyncio.get_running_loop(), asyncio.Event()
    loop.add_reader(peer, readable.set)
    try:
        await readable.wait()
    finally:
        loop.remove_reader(peer)


class InFlightLimit:
    """How much one listener does at once. Past that it answers 503, and the others are not affected."""

    def __init__(self, stream_idle_timeout: float) -> None:
        self._stream_idle_timeout = stream_idle_timeout
        self._under_way: Counter[str] = Counter()
        self._sending: dict[int, int] = {}  # the size of each large body, by its identity
        self._readers: Counter[int] = Counter()
        self._turn = asyncio.Lock()
        self._previous_at = self._latest_at = 0.0  # when the last two requests came

    async def serve(
        self, request: web.Request, handler: Handler, path: str, connection: ClientConnection
    ) -> web.StreamResponse:
        lasting = within(path, LASTING)
        kind = "streams" if lasting else "health checks" if within(path, HEALTH) else "requests"
        if self._under_way[kind] >= MAX_REQUESTS:
            return _busy(f"{MAX_REQUESTS} {kind} are under way, which is the limit")
        self._under_way[kind] += 1
        self._previous_at, self._latest_at = self._latest_at, time.monotonic()
        try:
            with connection.served(self._stream_idle_timeout if lasting else STALL_SECONDS):
                if kind != "health checks" and not self._is_quiet():
                    async with self._turn:  # one starts in each turn of the loop, and probes run in between
                        await asyncio.sleep(0)
                response = await handler(request)
                if isinstance(response, web.Response) and request.method != "HEAD":
                    body = response.body
                    if isinstance(body, bytes) and len(body) > WRITE_BUFFER:
                        return await self._send_in_pieces(request, response, body)
                return response
        finally:
            self._under_way[kind] -= 1

    def _is_quiet(self) -> bool:
        """A lone scraper needs no protecting from, and is served without the pauses that a crowd gets."""
        return self._under_way["requests"] <= 1 and self._latest_at - self._previous_at > QUIET_SECONDS

    async def _send_in_pieces(
        self, request: web.Request, whole: web.Response, body: bytes
    ) -> web.StreamResponse:
        """So that a slow reader gets no copy of its own, and scrapers of one snapshot share it."""
        if id(body) not in self._sending and sum(self._sending.values()) >= MAX_UNSENT_BYTES:
            return _busy(
                f"{MAX_UNSENT_BYTES >> 20} MiB of answers wait for their readers, which is the limit"
            )
        response = web.StreamResponse(status=whole.status, headers=whole.headers)
        response.content_length = len(body)
        self._readers[id(body)] += 1
        self._sending[id(body)] = len(body)
        try:
            await response.prepare(request)
            await write_in_pieces(
                request, response, body, UNSENT_IN_KERNEL if self._is_quiet() else WRITE_BUFFER
            )
        except ConnectionError:
            pass  # the client has left
        finally:
            self._readers[id(body)] -= 1
            if not self._readers[id(body)]:
                del self._readers[id(body)], self._sending[id(body)]
        return response


async def write_in_pieces(
    request: web.Request, response: web.StreamResponse, data: bytes, piece: int = WRITE_BUFFER
) -> None:
    for start in range(0, len(data), piece):
        await response.write(data[start : start + piece])
        await request.writer.drain()


def _busy(reason: str) -> web.Response:
    return web.Response(status=503, text=f"Too busy: {reason}. Try again.\n", headers={"Retry-After": "1"})
