"""The one path that every request takes: rate limit, credentials, deadline, 401 and 429."""

import asyncio
import contextlib
import socket
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from typing import Any, TypeVar
from urllib.parse import urlsplit

import aiohttp
import msgspec

from nodeagent import __version__
from nodeagent.cluster.connectivity import ApiConnectivity
from nodeagent.cluster.credentials import ClientIdentity, Credentials
from nodeagent.cluster.errors import ApiError, Unreachable, error_for
from nodeagent.cluster.pacing import TokenBucket
from nodeagent.cluster.streams import PlainStream, SocketStream, WatchStream

Json = dict[str, Any]
A = TypeVar("A", bound=aiohttp.ClientResponse | aiohttp.ClientWebSocketResponse)

_ATTEMPTS = 10
_LONGEST_RETRY_AFTER = 60
_CONNECT_SECONDS = 10
_IDLE_SECONDS = 30
_SILENT_SECONDS = 30
_WATCH_ANSWER_SECONDS = 20  # a busy server queues a request for up to 15 s
_LONGEST_MESSAGE = 1024


class _NotUpgraded(Exception):
    def __init__(self, response: aiohttp.ClientResponse) -> None:
        self.response = response


class _Pool:
    def __init__(self, generation: int) -> None:
        self.generation, self.users = generation, 0
        self.session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=_IDLE_SECONDS, socket_factory=_socket),
            headers={"Accept": "application/json", "User-Agent": f"nodeagent/{__version__}"},
            skip_auto_headers=("Accept-Encoding",),
            cookie_jar=aiohttp.DummyCookieJar(),
            timeout=aiohttp.ClientTimeout(connect=_CONNECT_SECONDS),
            middlewares=(_keep_answer,),
        )


class Transport:
    """A pool of connections with a rate limit of its own."""

    def __init__(self, credentials: Credentials, limit: TokenBucket, link: ApiConnectivity) -> None:
        self.credentials, self._limit, self.link = credentials, limit, link
        self._pools: list[_Pool] = []  # all but the last only wait for their calls to end

    async def close(self) -> None:
        while self._pools:
            await self._pools.pop().session.close()

    async def call(
        self, method: str, path: str, query: Mapping[str, str], body: Json | None, seconds: float
    ) -> Json:
        """Raises ApiError."""

        async def send(identity: ClientIdentity) -> aiohttp.ClientResponse:
            options = _options(identity)
            if body is not None:
                patch = "strategic-merge-patch+" if method == "PATCH" else ""
                options["headers"]["Content-Type"] = f"application/{patch}json"
                options["data"] = msgspec.json.encode(body)
            timeout = aiohttp.ClientTimeout(seconds, _CONNECT_SECONDS, sock_read=_SILENT_SECONDS)
            url = identity.config.server + path
            return await session().request(
                method, url, params=query, allow_redirects=False, timeout=timeout, **options
            )

        name = f"{method} {path}"
        async with self._session() as session:
            response = await self._succeed(name, method, send, is_watch=False)
            async with response:
                with self.link.awaiting(name):
                    return decode(await response.read())

    @contextlib.asynccontextmanager
    async def watch(
        self, path: str, query: Mapping[str, str], name: str, upgrade: bool
    ) -> AsyncIterator[WatchStream]:
        """Raises ApiError, also for what goes wrong with the stream."""

        async def send(identity: ClientIdentity) -> aiohttp.ClientResponse | aiohttp.ClientWebSocketResponse:
            server, options = identity.config.server, _options(identity)
            options["params"] = query
            async with asyncio.timeout(_WATCH_ANSWER_SECONDS):
                if not upgrade:
                    return await session().get(server + path, allow_redirects=False, **options)
                try:
                    upgraded: aiohttp.ClientWebSocketResponse = await session().ws_connect(
                        server + path,
                        origin=server,  # the API server insists on one
                        autoping=False,
                        max_msg_size=0,
                        timeout=aiohttp.ClientWSTimeout(ws_close=0),
                        **options,
                    )
                except _NotUpgraded as refusal:
                    return refusal.response
                return upgraded

        async with self._session() as session:
            answer = await self._succeed(name, "GET", send, is_watch=True)
            if isinstance(answer, aiohttp.ClientResponse):
                stream: WatchStream = PlainStream(answer, self.link)
            else:
                stream = SocketStream(answer, self.link, name)
            async with contextlib.aclosing(stream):
                yield stream

    @contextlib.asynccontextmanager
    async def _session(self) -> AsyncIterator[Callable[[], aiohttp.ClientSession]]:
        """Gives the call that picks a pool, at the moment of sending. What goes wrong becomes an ApiError."""
        used: list[_Pool] = []

        def pick() -> aiohttp.ClientSession:
            if not self._pools or self._pools[-1].generation != self.link.generation:
                self._pools.append(_Pool(self.link.generation))
            used.append(pool := self._pools[-1])
            pool.users += 1
            return pool.session

        try:
            yield pick
        except TimeoutError:
            self.link.doubt()
            raise Unreachable("the API server did not answer in time") from None
        except (aiohttp.ClientError, OSError) as error:
            raise Unreachable(f"cannot reach the API server: {_cause(error)}") from None
        finally:
            for pool in used:
                pool.users -= 1
            while spent := next((pool for pool in self._pools[:-1] if not pool.users), None):
                self._pools.remove(spent)
                await spent.session.close()

    async def _succeed(
        self, name: str, method: str, send: Callable[[ClientIdentity], Awaitable[A]], is_watch: bool
    ) -> A:
        attempts, renewed = 0, False
        while True:
            attempts += 1
            if not is_watch:
                await self._limit.take()
            identity = await self.credentials.current()
            host = urlsplit(identity.config.server).netloc.rpartition("@")[2]
            try:
                with self.link.awaiting(name):
                    response = await send(identity)
            except (aiohttp.ClientError, OSError) as failure:
                self.link.answers["<error>", host, method] += 1
                is_untrusted = isinstance(failure, aiohttp.ClientConnectorCertificateError)
                if renewed or not (is_untrusted and await self.credentials.replace(identity)):
                    raise
                renewed = True
                continue
            if not isinstance(response, aiohttp.ClientResponse):
                self.link.answers["200", host, method] += 1  # as the kubelet counts a watch
                return response
            self.link.answers[str(response.status), host, method] += 1
            if response.status < 300:
                return response
            async with response, asyncio.timeout(_SILENT_SECONDS):
                error = _error(response.status, await response.content.read(1 << 16))
            # A watch from a history that the server does not have is told to retry too, in vain.
            pause = _retry_after(response) if response.status == 429 or not is_watch else None
            if response.status == 401 and not renewed and await self.credentials.replace(identity):
                renewed = True
            elif pause is not None and attempts < _ATTEMPTS:
                await asyncio.sleep(pause)
            else:
                raise error


def _options(identity: ClientIdentity) -> dict[str, Any]:
    config, token = identity.config, identity.secrets.token
    secure = config.server.startswith("https:")
    return {
        "headers": {"Authorization": f"Bearer {token.decode()}"} if token and secure else {},
        "ssl": identity.tls,
        "server_hostname": config.server_name if config.server_name and secure else None,
        "proxy": config.proxy or None,
    }


async def _keep_answer(
    request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
) -> aiohttp.ClientResponse:
    """aiohttp would throw away any other answer to a WebSocket request: a reason, or a plain watch."""
    response = await send(request)
    if "Upgrade" in request.headers and response.status != 101:
        raise _NotUpgraded(response)
    return response


def decode(data: bytes | bytearray | str) -> Json:
    try:
        return msgspec.json.decode(data, type=Json)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise Unreachable(f"the answer is not the JSON of an API server: {error}") from None


def _socket(address: aiohttp.AddrInfoType) -> socket.socket:
    """For a watch without pings: these probes find a peer that has gone within 45 s."""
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
    if isinstance(error, aiohttp.ClientPayloadError):
        return "the connection was lost"
    if isinstance(error, aiohttp.ClientResponseError):  # its text holds the URL, which may be a proxy's
        return error.message
    return str(error) or type(error).__name__
