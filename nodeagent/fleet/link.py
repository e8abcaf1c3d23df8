"""One node's way to the API server, which can be cut."""

import contextlib
from collections import Counter
from collections.abc import AsyncIterator

from nodeagent.cluster.api.errors import ApiError, Conflict, Unreachable
from nodeagent.cluster.api.seam import METHODS, ApiRequest, ApiServer, ApiWatch, Bookmark, Changed, Json
from nodeagent.cluster.node.reporter import NODES
from nodeagent.model.problem import Problem

_CUT = "cannot reach the API server: the fleet has cut this node off"


class NodeLink:
    """An ApiServer. It keeps the agent from writing to a Node of its name that lacks the fleet's `marks`."""

    def __init__(self, server: ApiServer, host: str, name: str, marks: dict[str, str]) -> None:
        self._server, self._host, self._node_path, self._marks = server, host, f"{NODES}/{name}", marks
        self.open_watches: dict[ApiWatch, None] = {}
        self.is_cut = False
        self.answers: Counter[tuple[str, str, str]] = Counter()

    def cut(self, is_cut: bool) -> None:
        self.is_cut = is_cut
        for watch in self.open_watches if is_cut else ():
            watch.fail(Unreachable(_CUT))

    def require_whole(self) -> None:
        if self.is_cut:
            raise Unreachable(_CUT)

    async def wait_for_credentials(self) -> None:
        await self._server.wait_for_credentials()

    async def call(self, request: ApiRequest) -> Json:
        try:
            self.require_whole()
            answer = await self._server.call(request)
        except ApiError as error:
            self.answers[str(error.status or "<error>"), self._host, METHODS[request.verb]] += 1
            raise
        self.answers["201" if request.verb == "create" else "200", self._host, METHODS[request.verb]] += 1
        if request.path == self._node_path and not has_marks(answer["metadata"].get("labels"), self._marks):
            raise Conflict("the Node of this name is not the fleet's", 409)
        return answer

    def watch(self, path: str, field_selector: str) -> "LinkedWatch":
        return LinkedWatch(self, self._server.watch(path, field_selector))

    def drop_idle_connections(self) -> None:
        self._server.drop_idle_connections()

    def problems(self) -> list[Problem]:
        return self._server.problems()


class LinkedWatch:
    def __init__(self, link: NodeLink, watch: ApiWatch) -> None:
        self._link, self._watch = link, watch

    @contextlib.asynccontextmanager
    async def open(self, version: str, seconds: int, is_resumed: bool) -> AsyncIterator[None]:
        self._link.require_whole()
        async with self._watch.open(version, seconds, is_resumed):
            self._link.require_whole()
            self._link.open_watches[self] = None
            try:
                yield
            finally:
                del self._link.open_watches[self]

    async def next(self) -> Changed | Bookmark | None:
        return await self._watch.next()

    def fail(self, error: ApiError) -> None:
        self._watch.fail(error)


def has_marks(labels: dict[str, str] | None, marks: dict[str, str]) -> bool:
    return marks.items() <= (labels or {}).items()
