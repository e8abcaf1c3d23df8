"""The Network seam on real sockets, making the same requests as the kubelet's probes and hooks.

Probes are most of what an idle agent does, so this works on bare sockets: aiohttp's client costs
about half as much CPU again.
"""

import asyncio
import contextlib
import errno
import functools
import os
import socket
from collections.abc import AsyncIterator

from nodeagent.host.dialing import connect, is_looking_up
from nodeagent.host.http_wire import Exchange, Get, Head, Http1, prepare, request_headers
from nodeagent.host.network import BadHost, HttpAnswer, HttpRequest, PlainAnswer, authority
from nodeagent.host.probe_stream import ProbeStream, TlsStream
from nodeagent.host.urls import Url, parse_url, probe_url, resolve

MAX_BODY = 10 << 10
_MAX_REDIRECT_BODY = 2 << 10
_MAX_REQUESTS = 10
_REDIRECTS = (301, 302, 303, 307, 308)
_PORTS = {"http": 80, "https": 443}


class SocketNetwork:
    async def http_get(self, request: HttpRequest, timeout: float) -> HttpAnswer:
        chain = _Chain(request)
        try:
            async with _attempt(request.host, request.port, timeout):
                return await chain.run()
        except OSError as error:
            if chain.status is None:
                raise
            return HttpAnswer(chain.status, flaw=str(error))

    async def tcp_connect(self, host: str, port: int, timeout: float) -> None:
        async with _attempt(host, port, timeout):
            with await connect(host, port) as connection, contextlib.suppress(OSError):
                connection.shutdown(socket.SHUT_WR)  # an ordinary end, even if a greeting lies unread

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
    except TimeoutError as error:
        if error.errno:  # the kernel gave up before the deadline
            raise TimeoutError(f"{authority(host, port)}: connection timed out") from None
        silent = "the name lookup gave no answer" if is_looking_up(host) else "no answer"
        raise TimeoutError(f"{authority(host, port)}: {silent} within {round(timeout, 2):g}s") from None
    except ConnectionError as error:
        reason = os.strerror(error.errno or errno.ECONNRESET).lower()
        raise type(error)(f"{authority(host, port)}: {reason}") from None
    except (OSError, ValueError, OverflowError) as error:  # the last two: not a URL, or not a port
        kind = type(error) if isinstance(error, BadHost | PlainAnswer) else OSError
        raise kind(f"{authority(host, port)}: {getattr(error, 'strerror', None) or error}") from None


@functools.lru_cache(maxsize=512)  # a probe is the same every time
def _first_get(request: HttpRequest) -> Get:
    url = probe_url(request.tls, request.host, request.port, request.path)
    return prepare(url, request_headers(request), request.hook)


class _Chain:
    """A request, and those that redirects lead to."""

    def __init__(self, request: HttpRequest) -> None:
        self._request = request
        self.status: int | None = None  # the last answer's, while its body is being read

    async def run(self) -> HttpAnswer:
        get, keeps_host = _first_get(self._request), True
        for _ in range(_MAX_REQUESTS):
            if isinstance(outcome := await self._ask(get), HttpAnswer):
                return outcome
            url = resolve(get.url, outcome)
            if url.scheme not in _PORTS:
                raise ValueError(f"it redirects to the scheme {url.scheme[:30]}, which is not HTTP")
            headers = request_headers(self._request)
            if not (keeps_host := keeps_host and not outcome.scheme):
                headers.pop("Host", None)  # a chosen one follows only relative redirects
            if (get.url.scheme, url.scheme) != ("https", "http"):
                headers.setdefault("Referer", [str(get.url)])
            get = prepare(url, headers, self._request.hook)
        raise OSError(errno.ELOOP, f"stopped after {_MAX_REQUESTS} redirects")

    async def _ask(self, get: Get) -> HttpAnswer | Url:
        """The answer, or a redirect that is to be followed."""
        host, hook, url = self._request.host, self._request.hook, get.url
        with await connect(host, _PORTS[url.scheme] if url.port is None else url.port) as connection:
            stream = (
                TlsStream(connection, host, get.offers_http2)
                if url.scheme == "https"
                else ProbeStream(connection)
            )
            try:
                exchange: Exchange = Http1(stream)
                if isinstance(stream, TlsStream) and await stream.handshake() == "h2":
                    from nodeagent.host.http2 import Http2

                    exchange = Http2(stream)
                head = await exchange.ask(get)
                if (location := _location(head)) and resolve(url, location).host == host:
                    if (head.length or 0) <= _MAX_REDIRECT_BODY:
                        with contextlib.suppress(OSError):  # it is read only to spare the server a reset
                            await exchange.body(_MAX_REDIRECT_BODY)
                    return location
                self.status = head.status
                is_skipped = hook and (head.length or 0) > MAX_BODY
                return HttpAnswer(head.status, b"" if is_skipped else await exchange.body(MAX_BODY))
            finally:
                stream.finish()


def _location(head: Head) -> Url | None:
    try:
        return parse_url(head.location) if head.status in _REDIRECTS and head.location else None
    except ValueError as error:
        raise ValueError(f"it redirects to {head.location[:80]!r}, which is no URL: {error}") from None
