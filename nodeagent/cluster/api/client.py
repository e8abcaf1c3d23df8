"""One node's client of the API server: paths and plain dicts in, plain dicts out."""

from collections import Counter
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from random import Random
from typing import Any, TypeVar, overload

import msgspec

from nodeagent.backoff import TokenBucket
from nodeagent.cluster.api.errors import ApiError, Unreachable, listed_counts
from nodeagent.cluster.api.reflector import Listed, Outages, Reflector
from nodeagent.cluster.api.seam import ApiRequest, ApiServer, Changed, Json, Verb
from nodeagent.model.node_problems import NodeProblem
from nodeagent.model.problem import Problem

T = TypeVar("T")

_CALL_SECONDS = 30
_HEARTBEAT_SECONDS = 10


class RestClient:
    """Calls that share connections and a rate limit. Each ends within a deadline, or raises ApiError.

    When to try again after a failure is the caller's choice. Bodies may hold msgspec Structs.
    """

    def __init__(
        self, server: ApiServer, pool: str, qps: float, burst: int, seconds: float = _CALL_SECONDS
    ) -> None:
        """Clients of different pools never wait for each other. 0 qps means no limit."""
        self._server, self._pool, self._seconds = server, pool, seconds
        self._limit = TokenBucket(qps, burst)

    @overload
    async def get(self, path: str) -> Json: ...
    @overload
    async def get(self, path: str, into: type[T]) -> T: ...
    async def get(self, path: str, into: Any = None) -> Any:
        return await self._call("get", path, None, into)

    @overload
    async def create(self, path: str, body: object) -> Json: ...
    @overload
    async def create(self, path: str, body: object, into: type[T]) -> T: ...
    async def create(self, path: str, body: object, into: Any = None) -> Any:
        return await self._call("create", path, body, into)

    @overload
    async def patch(self, path: str, body: Json) -> Json: ...
    @overload
    async def patch(self, path: str, body: Json, into: type[T]) -> T: ...
    async def patch(self, path: str, body: Json, into: Any = None) -> Any:
        """A strategic merge patch."""
        return await self._call("patch", path, body, into)

    async def replace(self, path: str, body: Json) -> Json:
        answer: Json = await self._call("update", path, body)
        return answer

    async def delete(self, path: str, options: Json | None = None) -> None:
        """`options` are the fields of DeleteOptions, such as gracePeriodSeconds and preconditions."""
        await self._call("delete", path, {"apiVersion": "v1", "kind": "DeleteOptions", **(options or {})})

    async def delete_collection(self, path: str, field_selector: str) -> None:
        query = {"fieldSelector": field_selector}
        await self._send(ApiRequest("delete", path, None, query, self._seconds, self._pool))

    async def _call(self, verb: Verb, path: str, body: object, into: Any = None) -> Any:
        answer = await self._send(ApiRequest(verb, path, body, {}, self._seconds, self._pool))
        (answer.get("metadata") or {}).pop("managedFields", None)
        return answer if into is None else typed(answer, into)

    async def _send(self, request: ApiRequest) -> Json:
        await self._limit.take()
        return await self._server.call(request)


class ApiClient(RestClient):
    """The main client, which also lists and watches."""

    def __init__(self, server: ApiServer, qps: float, burst: int, random: Random) -> None:
        super().__init__(server, "", qps, burst)
        self.heartbeats = RestClient(server, "heartbeats", 0, 0, _HEARTBEAT_SECONDS)
        self._random = random
        self._reflectors: dict[Reflector, None] = {}
        self._outages = Outages()

    async def watch(
        self, path: str, field_selector: str = "", failed: Callable[[ApiError], None] | None = None
    ) -> AsyncGenerator[Listed | Changed, None]:
        """A complete Listed, then each change; another Listed whenever changes may have been missed.

        After a restore of etcd, a Listed can be older than what came before.
        It never ends and raises no ApiError: it tells `failed`, pauses and tries again. Listed items may lack
        apiVersion and kind. To stop, cancel the task; to `break`, wrap it in contextlib.aclosing.
        """
        await self._server.wait_for_credentials()
        watch = self._server.watch(path, field_selector)
        reflector = Reflector(self._send, watch, path, field_selector, self._outages)
        self._reflectors[reflector] = None
        try:
            async with aclosing(reflector.updates(failed, self._random)) as updates:
                async for update in updates:
                    yield update
                    del update  # it would be kept until the next one, which may never come
        finally:
            del self._reflectors[reflector]

    def start_afresh(self) -> None:
        """For when the server's history is not the one that we have followed: every watch lists again."""
        self._server.drop_idle_connections()
        for reflector in self._reflectors:
            reflector.start_afresh()

    def problems(self) -> list[Problem]:
        """The watches that are broken, and the answers that are late."""
        broken: dict[str, Counter[str]] = {}
        for reflector in self._reflectors:
            if reflector.failure:
                broken.setdefault(reflector.failure, Counter())[reflector.resource] += 1
        missed = [
            NodeProblem(
                f"Changes to {listed_counts(resources)} are being missed: {failure}",
                cause="ClusterCallFailing",
            )
            for failure, resources in list(broken.items())[:5]
        ]
        return missed + self._server.problems()


def typed(answer: Json, into: type[T]) -> T:
    try:
        return msgspec.convert(answer, into)
    except msgspec.ValidationError as error:
        raise Unreachable(f"the API server's answer has an unexpected form: {error}") from None
