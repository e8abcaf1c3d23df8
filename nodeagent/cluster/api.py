"""A small Kubernetes client: paths and plain dicts in, plain dicts out. Failures are in `errors`."""

from collections.abc import AsyncGenerator, Callable
from typing import Any, Self, TypeVar, overload

import msgspec

from nodeagent.cluster.connectivity import ApiConnectivity
from nodeagent.cluster.credentials import Credentials
from nodeagent.cluster.errors import ApiError, Unreachable
from nodeagent.cluster.pacing import TokenBucket
from nodeagent.cluster.transport import Json, Transport
from nodeagent.cluster.watching import Changed, Listed, Watch
from nodeagent.model.problem import Problem

__all__ = ["ApiClient", "Changed", "Json", "Lane", "Listed"]

T = TypeVar("T")

_CALL_SECONDS = 30
_HEARTBEAT_SECONDS = 10


class Lane:
    """Calls that share connections and a rate limit. Each ends within a deadline, or raises ApiError.

    Only 429 and a first 401 are retried here; when to try again after other failures is the caller's choice.
    """

    def __init__(self, transport: Transport, seconds: float) -> None:
        self._transport, self._seconds = transport, seconds

    @overload
    async def get(self, path: str) -> Json: ...
    @overload
    async def get(self, path: str, into: type[T]) -> T: ...
    async def get(self, path: str, into: Any = None) -> Any:
        return _convert(await self._call("GET", path, None), into)

    @overload
    async def create(self, path: str, body: Json) -> Json: ...
    @overload
    async def create(self, path: str, body: Json, into: type[T]) -> T: ...
    async def create(self, path: str, body: Json, into: Any = None) -> Any:
        return _convert(await self._call("POST", path, body), into)

    async def replace(self, path: str, body: Json) -> Json:
        return await self._call("PUT", path, body)

    async def patch(self, path: str, body: Json) -> Json:
        """A strategic merge patch."""
        return await self._call("PATCH", path, body)

    async def delete(self, path: str, options: Json | None = None) -> None:
        """`options` are the fields of DeleteOptions, such as gracePeriodSeconds and preconditions."""
        await self._call("DELETE", path, {"apiVersion": "v1", "kind": "DeleteOptions", **(options or {})})

    async def _call(self, method: str, path: str, body: Json | None) -> Json:
        answer = await self._transport.call(method, path, {}, body, self._seconds)
        (answer.get("metadata") or {}).pop("managedFields", None)
        return answer


class ApiClient(Lane):
    """An async context manager. Bodies may hold msgspec Structs."""

    def __init__(self, credentials: Credentials, qps: float, burst: int) -> None:
        self.credentials = credentials
        self._link = ApiConnectivity()
        self.answers = self._link.answers  # of every lane
        super().__init__(Transport(credentials, TokenBucket(qps, burst), self._link), _CALL_SECONDS)
        self._transports = [self._transport]
        self.heartbeats = self.lane(0, 0, _HEARTBEAT_SECONDS)

    def lane(self, qps: float, burst: int, seconds: float = _CALL_SECONDS) -> Lane:
        """For calls that must neither wait behind the others nor hold them up. 0 qps means no limit."""
        self._transports.append(Transport(self._transport.credentials, TokenBucket(qps, burst), self._link))
        return Lane(self._transports[-1], seconds)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        for transport in self._transports:
            await transport.close()

    def watch(
        self, path: str, field_selector: str = "", failed: Callable[[ApiError], None] | None = None
    ) -> AsyncGenerator[Listed | Changed, None]:
        """A complete Listed, then each change; another Listed whenever changes may have been missed.

        After a restore of etcd, a Listed can be older than what came before.
        It never ends and raises no ApiError: it tells `failed`, pauses and tries again. Listed items lack
        apiVersion and kind. To stop, cancel the task; to `break`, wrap it in contextlib.aclosing.
        """
        return Watch(self._transport, path, field_selector).updates(failed)

    def start_afresh(self) -> None:
        """For when the server's history is not the one that we have followed: every watch lists again."""
        self._link.drop_idle()
        for watcher in self._link.watchers:
            watcher.start_afresh()

    def problems(self) -> list[Problem]:
        """The watches that are broken, and the answers that are late."""
        return self._link.problems()


def _convert(answer: Json, into: Any) -> Any:
    try:
        return answer if into is None else msgspec.convert(answer, into)
    except msgspec.ValidationError as error:
        raise Unreachable(f"the API server's answer has an unexpected form: {error}") from None
