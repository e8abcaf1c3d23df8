"""The one path that every request takes: rate limit, credentials, deadline, 401 and 429."""

import asyncio
import contextlib
import socket
from collections import Counter
from collections.abc import AsyncIterator, Mapping
from typing import Any
from urllib.parse import urlsplit

import aiohttp
import msgspec

from nodeagent import __version__
from nodeagent.cluster.credentials import Credentials, Identity
from nodeagent.cluster.errors import ApiError, Unreachable, error_for
from nodeagent.cluster.pacing import TokenBucket

Json = dict[str, Any]

_ATTEMPTS = 10
_LONGEST_RETRY_AFTER = 60
_CONNECT_SECONDS = 10
_IDLE_SECONDS = 30
_LONGEST_MESSAGE = 1024


class Transport:
    """A pool of connections with a rate limit of its own."""

    def __init__(
        self, credentials: Credentials, limit: TokenBucket, answers: Counter[tuple[str, str, str]]
    ) -> None:
        """`answers` counts calls by status code, host and method."""
        self.credentials, self._limit, self._answers = credentials, limit, answers
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=_IDLE_SECONDS, socket_factory=_socket),
            headers={"Accept": "application/json", "User-Agent": f"nodeagent/{__version__}"},
            skip_auto_headers=("Accept-Encoding",),
            cookie_jar=aiohttp.DummyCookieJar(),
        )

    async def close(self) -> None:
        await self._session.close()

    @contextlib.asynccontextmanager
    async def open(
        self, method: str, path: str, query: Mapping[str, str], body: Json | None, seconds: float
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        """A successful answer, whose body must be read within `seconds` too. Raises ApiError."""
        try:
            async with await self._succeed(method, path, query, body, seconds) as response:
                yield response
        except TimeoutError:
            raise Unreachable("the API server did not answer in time") from None
        except (aiohttp.ClientError, OSError) as error:
            raise Unreachable(f"cannot reach the API server: {_cause(error)}") from None

    async def _succeed(
        self, method: str, path: str, query: Mapping[str, str], body: Json | None, seconds: float
    ) -> aiohttp.ClientResponse:
        attempts, renewed = 0, False
        while True:
            attempts += 1
            if "watch" not in query:
                await self._limit.take()
            identity = await self.credentials.current()
            host = urlsplit(identity.config.server).netloc.rpartition("@")[2]
            try:
                response = await self._send(identity, method, path, query, body, seconds)
            except (aiohttp.ClientError, OSError):
                self._answers["<error>", host, method] += 1
                raise
            self._answers[str(response.status), host, method] += 1
            if response.status < 300:
                return response
            async with response:
                error = _error(response.status, await response.content.read(1 << 16))
            if response.status == 401 and not renewed and await self.credentials.replace(identity):
                renewed = True
            elif (pause := _retry_after(response)) is not None and attempts < _ATTEMPTS:
                await asyncio.sleep(pause)
            else:
                raise error

    async def _send(
        self,
        identity: Identity,
        method: str,
        path: str,
        query: Mapping[str, str],
        body: Json | None,
        seconds: float,
    ) -> aiohttp.ClientResponse:
        config, token = identity.config, identity.secrets.token
        secure = config.server.startswith("https:")
        headers = {"Authorization": f"Bearer {token.decode()}"} if token and secure else {}
        if body is not None:
            patch = "strategic-merge-patch+" if method == "PATCH" else ""
            headers["Content-Type"] = f"application/{patch}json"
        return await self._session.request(
            method,
            config.server + path,
            params=query,
            data=None if body is None else msgspec.json.encode(body),
            headers=headers,
            ssl=identity.tls,
            server_hostname=config.server_name if config.server_name and secure else None,
            proxy=config.proxy or None,
            allow_redirects=False,
            timeout=aiohttp.ClientTimeout(total=seconds, connect=_CONNECT_SECONDS),
        )


def decode(data: bytes | bytearray) -> Json:
    try:
        return msgspec.json.decode(data, type=Json)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise Unreachable(f"the answer is not the JSON of an API server: {error}") from None


def _socket(address: aiohttp.AddrInfoType) -> socket.socket:
    """A quiet watch looks just like one whose peer is gone. These probes tell them apart within 45 s."""
    made = socket.socket(*address[:3])
    made.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    for option, value in ((socket.TCP_KEEPIDLE, 30), (socket.TCP_KEEPINTVL, 5), (socket.TCP_KEEPCNT, 3)):
        made.setsockopt(socket.IPPROTO_TCP, option, value)
    return made


def _error(status: int, body: bytes) -> ApiError:
    message = f"the API server answered with status {status}"
    with contextlib.suppress(Unreachable):
        message = str(decode(body).get("message") or message)
    if status == 401:
        message += "; check that the kubeconfig's credentials are for this cluster and have not expired"
    return error_for(status, message[:_LONGEST_MESSAGE])


def _retry_after(response: aiohttp.ClientResponse) -> int | None:
    asked = response.headers.get("Retry-After", "")
    if (response.status == 429 or response.status >= 500) and asked.isdecimal():
        return min(int(asked), _LONGEST_RETRY_AFTER)
    return 1 if response.status == 429 else None


def _cause(error: Exception) -> str:
    if isinstance(error, aiohttp.ClientConnectorCertificateError):
        reason = getattr(error.certificate_error, "verify_message", "")
        return f"its certificate is not trusted ({reason}); check the kubeconfig's certificate-authority"
    if isinstance(error, aiohttp.ClientConnectorError):
        return f"{error.host}:{error.port}: {error.strerror or 'the connection was closed'}"
    if isinstance(error, aiohttp.ClientResponseError):  # its text holds the URL, which may be a proxy's
        return error.message
    return str(error) or type(error).__name__
