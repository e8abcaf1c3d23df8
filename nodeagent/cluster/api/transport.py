"""The real API server, over HTTP: connections, credentials, deadlines, 401 and 429."""

import asyncio
import base64
import contextlib
import socket
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from typing import Any, Self, TypeVar
from urllib.parse import urlsplit

import aiohttp
import msgspec

from nodeagent import __version__
from nodeagent.cluster.api.connectivity import ApiConnectivity
from nodeagent.cluster.api.errors import ApiError, Unreachable, error_for
from nodeagent.cluster.api.seam import METHODS, ApiRequest, Bookmark, Changed, Json, version_of
from nodeagent.cluster.api.streams import PlainStream, SocketStream, WatchStream
from nodeagent.cluster.auth.credentials import ClientIdentity, Credentials
from nodeagent.model.problem import Problem

A = TypeVar("A", bound=aiohttp.ClientResponse | aiohttp.ClientWebSocketResponse)

_ATTEMPTS = 10
_LONGEST_RETRY_AFTER = 60
_CONNECT_SECONDS = 10
_IDLE_SECONDS = 30
_SILENT_SECONDS = 30
_WATCH_ANSWER_SECONDS = 20  # a busy server queues a request for up to 15 s
_LONGEST_MESSAGE = 1024
_OVERDUE_SECONDS = 30
_NOT_ABOUT_THE_UPGRADE = (401, 410, 429, 504)


class HttpApiServer:
    """An ApiServer, and an async context manager. Only 429 and a first 401 are retried here."""

    def __init__(self, credentials: Credentials) -> None:
        self._credentials, self._link = credentials, ApiConnectivity()
        self._transports: dict[str, Transport] = {}
        self.answers = self._link.answers

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        for transport in list(self._transports.values()):
            await transport.close()

    async def wait_for_credentials(self) -> None:
        await self._credentials.given.wait()

    async def call(self, request: ApiRequest) -> Json:
        return await self._transport(request.pool).call(request)

    def watch(self, path: str, field_selector: str) -> "HttpWatch":
        return HttpWatch(self._transport(""), path, field_selector)

    def drop_idle_connections(self) -> None:
        self._link.drop_idle()

    def problems(self) -> list[Problem]:
        return self._link.problems()

    def _transport(self, pool: str) -> "Transport":
        if pool not in self._transports:
            self._transports[pool] = Transport(self._credentials, self._link)
        return self._transports[pool]


class HttpWatch:
    """An ApiWatch."""

    def __init__(self, transport: "Transport", path: str, field_selector: str) -> None:
        self._transport, self._link, self._path = transport, transport.link, path
        self._selector = {"fieldSelector": field_selector} if field_selector else {}
        self._upgrade = True
        self._stream: WatchStream | None = None
        self._until = 0.0

    @contextlib.asynccontextmanager
    async def open(self, version: str, seconds: int, is_resumed: bool) -> AsyncIterator[None]:
        self._until = asyncio.get_running_loop().time() + seconds + _OVERDUE_SECONDS
        query = self._selector | {
            "watch": "true",
            "allowWatchBookmarks": "true",
            "resourceVersion": version,
            "timeoutSeconds": str(seconds),
        }
        name, stream, status = f"the watch of {self._path.rpartition('/')[2]}", None, 0
        try:
            async with self._transport.watch(self._path, query, name, self._upgrade) as stream:
                self._stream = stream
                self._link.checks[stream.check] = None
                yield
        except ApiError as error:
            status = error.status
            raise
        finally:
            self._stream = None
            if stream:
                del self._link.checks[stream.check]
            if status not in _NOT_ABOUT_THE_UPGRADE:
                self._choose_manner(stream, is_resumed)

    async def next(self) -> Changed | Bookmark | None:
        assert self._stream, "it is not open"
        while (data := await self._stream.read(self._until)) is not None:
            event = decode(data)
            kind, item = event.get("type"), event.get("object") or {}
            if kind == "ERROR":
                raise error_for(item.get("code") or 500, item.get("message") or "the watch failed")
            if kind == "BOOKMARK":
                return Bookmark(version_of(item))
            if kind in ("ADDED", "MODIFIED", "DELETED"):  # any other is of a newer server
                return Changed(kind, item)
        return None

    def fail(self, error: ApiError) -> None:
        if self._stream:
            self._stream.fail(error)

    def _choose_manner(self, last: WatchStream | None, is_resumed: bool) -> None:
        """A proxy may refuse, drop or mangle a WebSocket. If one fails just after a good list, do without."""
        if not self._upgrade:
            self._upgrade = last is None or self._link.pings_work
        elif not is_resumed and not (last and last.was_ponged):
            self._upgrade = False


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
    """A pool of connections."""

    def __init__(self, credentials: Credentials, link: ApiConnectivity) -> None:
        self.credentials, self.link = credentials, link
        self._pools: list[_Pool] = []  # all but the last only wait for their calls to end

    async def close(self) -> None:
        while self._pools:
            await self._pools.pop().session.close()

    async def call(self, call: ApiRequest) -> Json:
        """Raises ApiError."""
        method, path, body = METHODS[call.verb], call.path, call.body

        async def send(identity: ClientIdentity) -> aiohttp.ClientResponse:
            options = _options(identity)
            if body is not None:
                patch = "strategic-merge-patch+" if method == "PATCH" else ""
                options["headers"].append(("Content-Type", f"application/{patch}json"))
                options["data"] = msgspec.json.encode(body)
            silence = None if call.seconds and call.seconds <= _SILENT_SECONDS else _SILENT_SECONDS
            timeout = aiohttp.ClientTimeout(call.seconds, _CONNECT_SECONDS, sock_read=silence)
            url = identity.config.server + path
            return await session().request(
                method,
                url,
                params=call.query,
                allow_redirects=False,
                timeout=timeout,
                middlewares=(),
                **options,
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
    headers = list(config.impersonation)  # a name may be repeated
    if secure and config.login:
        headers.append(("Authorization", f"Basic {base64.b64encode(config.login.data).decode()}"))
    elif secure and token:
        headers.append(("Authorization", f"Bearer {token.decode()}"))
    return {
        "headers": headers,
        "ssl": identity.tls,
        "server_hostname": config.server_name if config.server_name and secure else None,
        "proxy": config.proxy or config.environment_proxy or None,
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
