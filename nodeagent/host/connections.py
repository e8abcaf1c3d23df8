"""The Network seam on real sockets, making the same requests as the kubelet's probes.

Probes are most of what an idle agent does, so this works on bare sockets: aiohttp's client costs
about half as much CPU again.
"""

import asyncio
import contextlib
import errno
import functools
import os
import socket
import ssl
import struct
from collections.abc import AsyncIterator, Awaitable, Callable
from urllib.parse import urljoin, urlsplit

from msgspec.structs import replace

from nodeagent.host.http_wire import Response, authority, encode_request, parse_response
from nodeagent.host.network import HttpAnswer, HttpRequest

_MAX_REQUESTS = 10
_REDIRECTS = (301, 302, 303, 307, 308)
_READ_SIZE = 16384
_RESET_ON_CLOSE = struct.pack("ii", 1, 0)  # leaves no socket in TIME_WAIT


class SocketNetwork:
    async def http_get(self, request: HttpRequest, timeout: float) -> HttpAnswer:
        async with _attempt(request.host, request.port, timeout):
            for _ in range(_MAX_REQUESTS):
                response = await _exchange(request)
                following = _redirected(request, response)
                if following is None:
                    return HttpAnswer(response.status, response.body)
                request = following
            raise OSError(errno.ELOOP, f"stopped after {_MAX_REQUESTS} redirects")

    async def tcp_connect(self, host: str, port: int, timeout: float) -> None:
        async with _attempt(host, port, timeout):
            with await _connect(host, port) as connection, contextlib.suppress(OSError):
                connection.shutdown(socket.SHUT_WR)  # the server reads an ordinary end, not the reset

    async def grpc_health(self, host: str, port: int, service: str, timeout: float) -> str:
        from nodeagent.host.grpc_health import check_health

        async with _attempt(host, port, timeout):
            return await check_health(host, port, service, timeout)


@contextlib.asynccontextmanager
async def _attempt(host: str, port: int, timeout: float) -> AsyncIterator[None]:
    """Sets the deadline, and words every failure alike, so that repeats fold into one event."""
    try:
        async with asyncio.timeout(timeout):
            yield
    except TimeoutError:
        raise TimeoutError(f"{authority(host, port)}: no answer within {timeout:g}s") from None
    except ConnectionError as error:
        reason = os.strerror(error.errno or errno.ECONNRESET).lower()
        raise type(error)(f"{authority(host, port)}: {reason}") from None
    except (OSError, ValueError, OverflowError) as error:  # the last two: not a host name, or not a port
        raise OSError(f"{authority(host, port)}: {getattr(error, 'strerror', None) or error}") from None


async def _connect(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        socket.inet_pton(family, host)
    except OSError:
        *others, last = await asyncio.get_running_loop().getaddrinfo(host, port, type=socket.SOCK_STREAM)
        for other in others:
            with contextlib.suppress(OSError):
                return await _connect_to(other[0], other[4])
        return await _connect_to(last[0], last[4])
    return await _connect_to(family, (host, port))


async def _connect_to(family: int, address: tuple[object, ...]) -> socket.socket:
    connection = socket.socket(family, socket.SOCK_STREAM | socket.SOCK_NONBLOCK)
    try:
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, _RESET_ON_CLOSE)
        # A pod on this node has accepted by the time the first call returns, which the second tells.
        # That saves a turn of the loop.
        outcome = connection.connect_ex(address)
        if outcome == errno.EINPROGRESS:
            outcome = connection.connect_ex(address)
        if outcome == errno.EALREADY:
            outcome = await _outcome_of_connecting(connection)
        if outcome:
            raise OSError(outcome, os.strerror(outcome).lower())
    except BaseException:
        connection.close()
        raise
    return connection


async def _outcome_of_connecting(connection: socket.socket) -> int:
    loop, settled = asyncio.get_running_loop(), asyncio.Event()
    loop.add_writer(connection.fileno(), settled.set)
    try:
        await settled.wait()
    finally:
        loop.remove_writer(connection.fileno())
    return connection.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR)


async def _exchange(request: HttpRequest) -> Response:
    message = encode_request(request)
    with await _connect(request.host, request.port) as connection:
        if not request.tls:
            loop = asyncio.get_running_loop()
            await loop.sock_sendall(connection, message)
            return await _receive(lambda: loop.sock_recv(connection, _READ_SIZE))
        reader, writer = await asyncio.open_connection(
            sock=connection, ssl=_trusting_context(), server_hostname=request.host
        )
        try:
            writer.write(message)
            return await _receive(lambda: reader.read(_READ_SIZE))
        finally:
            writer.transport.abort()


async def _receive(read: Callable[[], Awaitable[bytes]]) -> Response:
    data = b""
    while True:
        more = await read()
        data += more
        if response := parse_response(data, ended=not more):
            return response


@functools.cache
def _trusting_context() -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = False
    context.verify_mode = ssl.CERT_NONE
    return context


def _redirected(request: HttpRequest, response: Response) -> HttpRequest | None:
    if response.status not in _REDIRECTS or not response.location:
        return None
    base = f"{'https' if request.tls else 'http'}://{authority(request.host, request.port)}"
    url = urlsplit(urljoin(f"{base}/{request.path.removeprefix('/')}", response.location))
    if url.hostname != request.host.lower() or url.scheme not in ("http", "https"):
        return None
    headers = request.headers
    if urlsplit(response.location).scheme:  # a chosen Host header follows only a relative redirect
        headers = tuple(header for header in headers if header[0].lower() != "host")
    tls = url.scheme == "https"
    path = f"{url.path}?{url.query}" if url.query else url.path
    return replace(request, port=url.port or (443 if tls else 80), path=path, tls=tls, headers=headers)
