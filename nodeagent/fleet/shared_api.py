"""One way to the API server for many nodes: a few connections, and one watch for all who want the same."""

import asyncio
import contextlib
import math
from collections import deque
from collections.abc import AsyncIterator, Callable, Iterator
from random import Random

import msgspec

from nodeagent.cluster.api.client import ApiClient
from nodeagent.cluster.api.errors import ApiError, Expired
from nodeagent.cluster.api.reflector import Listed
from nodeagent.cluster.api.seam import ApiRequest, ApiServer, Changed, Json, Kind
from nodeagent.cluster.node.lease import LEASES
from nodeagent.cluster.node.reporter import NODES
from nodeagent.cluster.resource_claims import SLICES
from nodeagent.model.problem import Problem

PODS = "/api/v1/pods"
# Calls under way, by pool. Leases have their own, so that none waits behind the Nodes' statuses.
AT_ONCE = {"leases": 128, "heartbeats": 32, "events": 8, "reviews": 16, "": 32}
LINGER_SECONDS = 30  # for which a watch outlives its last user
RELIST_SECONDS = 60  # at most this often, however many nodes ask for it

# What each node watches for itself: the field that names the node, and a selector for all nodes together.
_BY_NODE = {
    PODS: ("spec", "nodeName", "spec.nodeName!="),
    SLICES: ("spec", "nodeName", "spec.nodeName!="),
    NODES: ("metadata", "name", ""),
}


class _Part:
    """What one selector matches. Objects are kept as JSON, which is small and gives each reader a copy."""

    def __init__(self) -> None:
        self.items: dict[str, bytes] = {}  # by UID
        self.version = 1  # a watch can begin only from the present one
        self.watches: dict[SharedWatch, None] = {}


class _Informer:
    """Follows one real watch, and hands each change to the part that it belongs to."""

    def __init__(self, part_of: Callable[[Json], str | None]) -> None:
        """`part_of` gives None for an object that nobody here will ask for."""
        self._part_of = part_of
        self._parts: dict[str, _Part] = {}
        self._answered = asyncio.Event()
        self._failure: ApiError | None = None  # only before the first list
        self._is_listed = False
        self.users = 0
        self.ending: asyncio.TimerHandle | None = None

    def part(self, name: str) -> _Part:
        if name not in self._parts:
            self._parts[name] = _Part()
        return self._parts[name]

    async def listed(self) -> None:
        await self._answered.wait()
        if self._failure:
            raise type(self._failure)(str(self._failure), self._failure.status)

    async def run(self, api: ApiClient, path: str, selector: str) -> None:
        async for update in api.watch(path, selector, self._failed):
            if isinstance(update, Listed):
                self._take_list(update.items)
            elif (name := self._part_of(update.item)) is not None:
                self._take_change(self.part(name), update)
            del update

    def _failed(self, error: ApiError) -> None:
        if not self._is_listed:
            self._failure = error
            self._answered.set()

    def _take_list(self, items: list[Json]) -> None:
        """Nodes whose part has changed list it again, since the list may be older than what they know."""
        fresh: dict[str, dict[str, bytes]] = {name: {} for name in self._parts}
        for item in items:
            if (name := self._part_of(item)) is not None:
                fresh.setdefault(name, {})[item["metadata"]["uid"]] = _encoded(item)
        for name, encoded in fresh.items():
            if (part := self.part(name)).items != encoded:
                part.items, part.version = encoded, part.version + 1
                for watch in part.watches:
                    watch.fail(Expired("the shared watch has listed again", 410))
        self._is_listed, self._failure = True, None
        self._answered.set()

    def _take_change(self, part: _Part, change: Changed) -> None:
        uid, encoded = change.item["metadata"]["uid"], _encoded(change.item)
        part.version += 1
        if change.kind == "DELETED":
            part.items.pop(uid, None)
        else:
            part.items[uid] = encoded
        for watch in part.watches:
            watch.deliver(change.kind, encoded)


def _encoded(item: Json) -> bytes:
    item.pop("kind", None)  # which a list leaves out, as it does the next
    item.pop("apiVersion", None)
    return bytes(memoryview(msgspec.json.encode(item)))  # a copy, without the encoder's spare room


class SharedApi:
    """An ApiServer. Lists come from its watches, whose tasks it puts into `tasks` until `close`."""

    def __init__(self, server: ApiServer, is_ours: Callable[[str], bool], tasks: asyncio.TaskGroup) -> None:
        """`is_ours` says whether a node of that name may ever ask."""
        self._server, self._is_ours, self._tasks = server, is_ours, tasks
        self._client = ApiClient(server, 0, 0, Random())
        self._informers: dict[tuple[str, str], tuple[_Informer, asyncio.Task[None]]] = {}
        self._turns = {pool: asyncio.Semaphore(count) for pool, count in AT_ONCE.items()}
        self._arrivals = asyncio.Lock()
        self._relisted_at = -math.inf
        self.answers = server.answers

    def close(self) -> None:
        for key in list(self._informers):
            self._end(key)

    async def wait_for_credentials(self) -> None:
        await self._server.wait_for_credentials()

    async def call(self, request: ApiRequest) -> Json:
        if request.verb != "list":
            async with self._turns["leases" if request.path.startswith(LEASES) else request.pool]:
                return await self._server.call(request)
        with self.using(request.path, request.query.get("fieldSelector", "")) as (informer, part):
            await informer.listed()
            items = [msgspec.json.decode(item) for item in part.items.values()]
            return {"metadata": {"resourceVersion": str(part.version)}, "items": items}

    def watch(self, path: str, field_selector: str) -> "SharedWatch":
        return SharedWatch(self, path, field_selector)

    def drop_idle_connections(self) -> None:
        """A node asks for this when the server's history has changed, which concerns the watches too."""
        if (now := asyncio.get_running_loop().time()) >= self._relisted_at + RELIST_SECONDS:
            self._relisted_at = now
            self._client.start_afresh()

    def problems(self) -> list[Problem]:
        return self._client.problems()

    async def room_for_a_pod(self) -> None:
        """New pods are handed out one by one, and behind the calls of those before them.

        Thousands that began at once would each wait for minutes, time out on their tokens and begin again.
        """
        async with self._arrivals, self._turns[""]:
            await asyncio.sleep(0)

    @contextlib.contextmanager
    def using(self, path: str, selector: str) -> Iterator[tuple[_Informer, _Part]]:
        section, field, for_all = _BY_NODE.get(path, ("", "", ""))
        node = selector.partition("=")[2] if field and selector.startswith(f"{section}.{field}=") else ""

        def part_of(item: Json) -> str | None:
            return "" if not node else name if self._is_ours(name := item[section].get(field, "")) else None

        key = (path, f"by node: {for_all}" if node else selector)
        if key not in self._informers:
            informer = _Informer(part_of)
            work = informer.run(self._client, path, for_all if node else selector)
            self._informers[key] = informer, self._tasks.create_task(work, name=f"shared-watch-{path}")
        informer = self._informers[key][0]
        informer.users += 1
        if informer.ending:
            informer.ending.cancel()
        try:
            yield informer, informer.part(node)
        finally:
            informer.users -= 1
            if not informer.users and key in self._informers:
                informer.ending = asyncio.get_running_loop().call_later(LINGER_SECONDS, self._end, key)

    def _end(self, key: tuple[str, str]) -> None:
        informer, task = self._informers.pop(key)
        task.cancel()
        if informer.ending:
            informer.ending.cancel()


class SharedWatch:
    """An ApiWatch that never ends in an orderly way, so that it is only ever opened after a list."""

    def __init__(self, api: SharedApi, path: str, selector: str) -> None:
        self._api, self._path, self._selector = api, path, selector
        self._unread: deque[tuple[Kind, bytes]] | None = None  # made when needed: a fleet has thousands
        self._failure: ApiError | None = None
        self._waiter: asyncio.Future[None] | None = None

    @contextlib.asynccontextmanager
    async def open(self, version: str, seconds: int, is_resumed: bool) -> AsyncIterator[None]:
        with self._api.using(self._path, self._selector) as (_, part):
            if version != str(part.version):
                raise Expired("it has changed since the list", 410)
            self._unread = self._failure = None
            part.watches[self] = None
            try:
                yield
            finally:
                del part.watches[self]

    async def next(self) -> Changed:
        while not (self._unread or self._failure):
            self._unread, self._waiter = None, asyncio.get_running_loop().create_future()
            await self._waiter
        if self._path == PODS and self._unread and self._unread[0][0] == "ADDED":
            await self._api.room_for_a_pod()
        if self._failure:
            raise self._failure
        assert self._unread
        kind, item = self._unread.popleft()
        return Changed(kind, msgspec.json.decode(item))

    def deliver(self, kind: Kind, item: bytes) -> None:
        self._unread = self._unread or deque()
        self._unread.append((kind, item))
        self._wake()

    def fail(self, error: ApiError) -> None:
        self._failure = error
        self._wake()

    def _wake(self) -> None:
        if self._waiter and not self._waiter.done():
            self._waiter.set_result(None)
