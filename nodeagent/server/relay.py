"""Joins a caller to the runtime's streaming server. What they say to each other is not our concern."""

import asyncio
import contextlib
import fcntl
import re
import socket
import sys
import termios
from collections.abc import Callable
from urllib.parse import urlsplit

from aiohttp import web

from nodeagent.host.dialing import connect

CHUNK = 1 << 16
PIECE = 1 << 18  # the most that is read from the runtime at once
HANDSHAKE_SECONDS = 30
DELIVERY_CHECK_SECONDS = 0.05
# Only what the handshake needs: never a caller's credentials, under whatever name.
PASSED_ON = re.compile(rb"upgrade|user-agent|x-stream-protocol-version|sec-websocket-[a-z]+", re.IGNORECASE)


async def relay(request: web.Request, url: str, idle_seconds: float) -> web.StreamResponse:
    """Returns when the session has ended. 0 `idle_seconds` means no limit."""
    with contextlib.ExitStack() as held:
        try:
            async with asyncio.timeout(HANDSHAKE_SECONDS):
                runtime = await _connect(url, held)
                status, answer = await _handshake(runtime, request, url)
                if status != 101:
                    # Joined now, the caller could send the runtime requests that nobody has authorized.
                    return web.Response(status=status, text=await _complaint(runtime, answer))
        except (OSError, ValueError) as error:
            cause = str(error) or f"no answer within {HANDSHAKE_SECONDS} s"
            raise web.HTTPBadGateway(text=f"cannot reach the runtime's streaming server: {cause}\n") from None
        if transport := request.transport:
            http = transport.get_protocol()
            try:
                await _Session(transport, runtime, idle_seconds).run(answer)
            finally:
                http.connection_lost(None)
    return web.StreamResponse()  # never sent: the connection is gone


async def _connect(url: str, held: contextlib.ExitStack) -> socket.socket:
    """A bare socket, because asyncio's transports drop what is still to be read once a write has failed."""
    parts = urlsplit(url)
    if parts.scheme != "http":
        raise ValueError("it does not offer plain HTTP; turn off the runtime's TLS for streaming")
    runtime = held.enter_context(await connect(parts.hostname or "localhost", parts.port or 80))
    runtime.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return runtime


async def _handshake(runtime: socket.socket, request: web.Request, url: str) -> tuple[int, bytes]:
    """The runtime's status, and all that it has sent so far."""
    loop, parts = asyncio.get_running_loop(), urlsplit(url)
    target = parts._replace(scheme="", netloc="").geturl()
    lines = [f"{request.method} {target} HTTP/1.1\r\nHost: {parts.netloc}\r\nConnection: Upgrade".encode()]
    lines += [name + b": " + value for name, value in request.raw_headers if PASSED_ON.fullmatch(name)]
    if request.remote:
        lines.append(f"X-Forwarded-For: {request.remote}".encode())
    await loop.sock_sendall(runtime, b"\r\n".join([*lines, b"", b""]))
    answer = b""
    while b"\r\n\r\n" not in answer and len(answer) < CHUNK:
        if not (more := await loop.sock_recv(runtime, CHUNK)):
            raise ValueError("it closed the connection")
        answer += more
    if not (status := re.match(rb"HTTP/1\.[01] (101|[45]\d\d)\b.*?\r\n\r\n", answer, re.DOTALL)):
        raise ValueError("its answer is neither an upgrade nor an error")
    return int(status[1]), answer


async def _complaint(runtime: socket.socket, answer: bytes) -> str:
    head, _, body = answer.partition(b"\r\n\r\n")
    announced = re.search(rb"\r\ncontent-length: *(\d+)", head, re.IGNORECASE)
    length = min(int(announced[1]), CHUNK) if announced else 0
    while len(body) < length and (more := await asyncio.get_running_loop().sock_recv(runtime, CHUNK)):
        body += more
    return body[:length].decode(errors="replace") or "the runtime refused the upgrade\n"


class _Caller(asyncio.StreamReaderProtocol):
    def __init__(self, reader: asyncio.StreamReader, forward: Callable[[bytes], bytes]) -> None:
        """`forward` returns what it could not pass on at once. Only that goes through the reader."""
        super().__init__(reader)
        self._forward = forward

    def data_received(self, data: bytes) -> None:
        if rest := self._forward(data):
            super().data_received(rest)


class _Session:
    """Takes the caller's connection away from the HTTP server. Each side is read as fast as the other."""

    def __init__(self, transport: asyncio.Transport, runtime: socket.socket, idle_seconds: float) -> None:
        self._loop = asyncio.get_running_loop()
        self._transport, self._runtime, self._idle_seconds = transport, runtime, idle_seconds
        self._deadline = asyncio.timeout(idle_seconds or None)
        self._is_open = False
        self._queued = 0  # bytes that wait for the runtime, and that later ones must not overtake
        self._reader = asyncio.StreamReader(CHUNK)
        protocol = _Caller(self._reader, self._forward)
        transport.set_protocol(protocol)
        protocol.connection_made(transport)
        self._writer = asyncio.StreamWriter(transport, protocol, self._reader, self._loop)

    async def run(self, first: bytes) -> None:
        inward = asyncio.create_task(self._copy_inward(), name="stream-inward")
        try:
            async with self._deadline:
                try:
                    self._is_open = True
                    await self._copy_outward(first)
                    await self._await_delivery()
                finally:
                    self._is_open = False
                    inward.cancel()
        except OSError:  # the caller has left, or the session was idle for too long
            self._transport.abort()
        finally:
            await asyncio.wait([inward])  # it must let go of the socket before that is closed

    def _forward(self, data: bytes) -> bytes:
        if self._is_open and not self._queued:
            self._note_activity()
            with contextlib.suppress(OSError):  # it is full, or has closed
                data = data[self._runtime.send(data) :]
        self._queued += len(data)
        return data

    async def _copy_inward(self) -> None:
        with contextlib.suppress(OSError):
            while data := await self._reader.read(CHUNK):
                self._note_activity()
                with contextlib.suppress(OSError):  # the runtime may have closed, with output still to come
                    await self._loop.sock_sendall(self._runtime, data)
                self._queued -= len(data)
        with contextlib.suppress(OSError):
            gone = self._transport.is_closing() or not self._transport.can_write_eof()
            self._runtime.shutdown(socket.SHUT_RDWR if gone else socket.SHUT_WR)

    async def _copy_outward(self, data: bytes) -> None:
        while data:
            self._writer.write(data)
            await self._writer.drain()
            await asyncio.sleep(0)  # neither call yields while data flows freely
            self._note_activity()
            try:
                data = await self._loop.sock_recv(self._runtime, PIECE)
            except OSError:
                return

    async def _await_delivery(self) -> None:
        """Closed any sooner, the kernel would answer the caller's next ping by dropping the output's tail."""
        while not self._transport.is_closing() and _undelivered(self._transport):
            await asyncio.sleep(DELIVERY_CHECK_SECONDS)

    def _note_activity(self) -> None:
        """With some slack, since a timer costs more than passing on a piece."""
        due, idle = self._deadline.when(), self._idle_seconds
        if due is not None and due < (earliest := self._loop.time() + idle) and not self._deadline.expired():
            self._deadline.reschedule(earliest + min(idle / 100, 1))


def _undelivered(transport: asyncio.Transport) -> bool:
    connection = transport.get_extra_info("socket")
    if connection is None or connection.fileno() < 0:
        return False
    queued = fcntl.ioctl(connection.fileno(), termios.TIOCOUTQ, bytes(4))
    return bool(transport.get_write_buffer_size() or int.from_bytes(queued, sys.byteorder))
