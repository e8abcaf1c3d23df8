"""One listener's connections: how many there may be, how much each may send, and how long it may dawdle."""

import asyncio
import contextlib
import logging
import socket
import ssl
from collections.abc import Awaitable, Callable, Iterator
from typing import NoReturn, cast

MAX_CONNECTIONS = 600
MAX_REQUEST_BYTES = 64 << 10
FIRST_REQUEST_SECONDS = 10
IDLE_SECONDS = 90
STALL_SECONDS = 30
PARTING_SECONDS = 2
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


class ClientConnection(asyncio.Protocol):
    """Stands between a transport and the HTTP protocol. Unless it is being served, it has a deadline."""

    def __init__(
        self, peer: socket.socket, http: asyncio.Protocol, among: dict["ClientConnection", None]
    ) -> None:
        self._peer, self._http, self._among = peer, http, among
        self._transport: asyncio.Transport | None = None
        self._deadline: asyncio.TimerHandle | None = None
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
        self._deadline = asyncio.get_running_loop().call_later(seconds, self.drop) if waits else None


class Acceptor:
    """Starts one handshake in each turn of the loop, so that a crowd's signatures delay nothing else."""

    def __init__(self, listener: socket.socket, tls: Callable[[], Awaitable[ssl.SSLContext]] | None) -> None:
        self._listener, self._tls = listener, tls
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

    async def drop_all(self) -> None:
        for connection in list(self._open):
            connection.drop()
        await asyncio.gather(*self._shaking_hands)

    def _admit(self, peer: socket.socket, http: Callable[[], asyncio.Protocol]) -> None:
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
