"""Joins a caller to the runtime's streaming server. What they say to each other is not our concern."""

import asyncio
import contextlib
import fcntl
import math
import re
import socket
import sys
import termios
from urllib.parse import urlsplit

from aiohttp import web

from nodeagent.host.dialing import connect
from nodeagent.server.tls import widen_tls_buffer

CHUNK = 1 << 16
PIECE = 1 << 18  # the most that is read from either side at once
BULK = 1 << 14  # no typist sends so much at once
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


class _Session(asyncio.Protocol):
    """Takes the caller's connection away from the HTTP server. Each side is read as fast as the other."""

    def __init__(self, transport: asyncio.Transport, runtime: socket.socket, idle_seconds: float) -> None:
        self._loop = asyncio.get_running_loop()
        self._transport, self._runtime, self._idle_seconds = transport, runtime, idle_seconds
        self._active_at = self._loop.time()
        self._unsent = bytearray()  # for the runtime
        self._shutdown: int | None = None  # what the runtime is told after that, once the caller has ended
        self._output_ended = asyncio.Event()
        self._is_lost = self._is_over = False

    async def run(self, first: bytes) -> None:
        self._transport.set_protocol(self)
        self.resume_writing()
        self._transport.write(first)
        try:
            while not self._output_ended.is_set() and self._patience() > 0:
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(self._patience() if self._idle_seconds else None):
                        await self._output_ended.wait()
            # Closed any sooner, the kernel would answer the caller's next ping by dropping the output's tail.
            while not self._is_gone() and _undelivered(self._transport) and self._patience() > 0:
                await asyncio.sleep(DELIVERY_CHECK_SECONDS)
            if self._patience() <= 0:
                self._transport.abort()
        finally:
            self._is_over = True
            self._end_output()
            self._loop.remove_writer(self._runtime)

    def data_received(self, data: bytes) -> None:
        if self._is_over:
            return
        self._active_at = self._loop.time()
        if len(data) >= BULK:
            widen_tls_buffer(self._transport, PIECE)
        if self._unsent:
            self._unsent += data
        elif (sent := self._send(data)) < len(data):
            self._unsent += memoryview(data)[sent:]
            self._transport.pause_reading()
            self._loop.add_writer(self._runtime, self._send_rest)

    def eof_received(self) -> bool:
        """Only without TLS can a caller go on reading."""
        stays = self._transport.can_write_eof()
        self._end_input(socket.SHUT_WR if stays else socket.SHUT_RDWR)
        return stays

    def connection_lost(self, exc: Exception | None) -> None:
        self._is_lost = True
        self._end_input(socket.SHUT_RDWR)
        self.resume_writing()  # to hear of the runtime's end

    def pause_writing(self) -> None:
        if not self._is_over:
            self._loop.remove_reader(self._runtime)

    def resume_writing(self) -> None:
        if not self._output_ended.is_set():
            self._loop.add_reader(self._runtime, self._pass_on_output)

    def _pass_on_output(self) -> None:
        try:
            data = self._runtime.recv(PIECE)
        except BlockingIOError:
            return
        except OSError:
            data = b""
        if data and not self._is_gone():
            self._active_at = self._loop.time()
            self._transport.write(data)
        else:
            self._end_output()

    def _send(self, data: bytes | bytearray) -> int:
        try:
            return self._runtime.send(data)
        except BlockingIOError:
            return 0
        except OSError:  # the runtime may have closed, with output still to come
            return len(data)

    def _send_rest(self) -> None:
        self._active_at = self._loop.time()
        del self._unsent[: self._send(self._unsent)]
        if self._unsent:
            return
        self._loop.remove_writer(self._runtime)
        if self._shutdown is not None:
            self._end_input(self._shutdown)
        elif not self._is_gone():
            self._transport.resume_reading()

    def _end_input(self, how: int) -> None:
        self._shutdown = how
        if not self._unsent:
            with contextlib.suppress(OSError):
                self._runtime.shutdown(how)

    def _end_output(self) -> None:
        self._output_ended.set()
        self._loop.remove_reader(self._runtime)

    def _is_gone(self) -> bool:
        return self._is_lost or self._transport.is_closing()

    def _patience(self) -> float:
        """Seconds until the session has been idle for too long."""
        return self._active_at + (self._idle_seconds or math.inf) - self._loop.time()


def _undelivered(transport: asyncio.Transport) -> bool:
    connection = transport.get_extra_info("socket")
    if connection is None or connection.fileno() < 0:
        return False
    queued = fcntl.ioctl(connection.fileno(), termios.TIOCOUTQ, bytes(4))
    return bool(transport.get_write_buffer_size() or int.from_bytes(queued, sys.byteorder))
