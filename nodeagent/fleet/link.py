"""One node's way to the API server, which can be cut."""

import contextlib
from collections import Counter
from collections.abc import AsyncIterator

from nodeagent.cluster.api.errors import ApiError, Conflict, Unreachable
from nodeagent.cluster.api.reflector import sole_item
from nodeagent.cluster.api.seam import METHODS, ApiRequest, ApiServer, ApiWatch, Bookmark, Changed, Json
from nodeagent.cluster.node.reporter import NODES
from nodeagent.model.problem import Problem
from nodeagent.waiting import uninterrupted

_CUT = "cannot reach the API server: the fleet has cut this node off"


class NodeLink:
    """An ApiServer. While the Node of its name lacks the fleet's `marks`, the agent can write nothing."""

    def __init__(self, server: ApiServer, host: str, name: str, marks: dict[str, str]) -> None:
        self._server, self._host, self._node_path, self.marks = server, host, f"{NODES}/{name}", marks
        self.open_watches: dict[ApiWatch, None] = {}
        self.is_cut = self._is_displaced = False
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
            if self._is_displaced and request.verb not in ("get", "list"):
                raise Conflict("the Node of this name is not the fleet's", 409)
            calling = self._server.call(request)
            # A Node that came into being after its agent had ended would be missed by the clean-up.
            is_registration = (request.verb, request.path) == ("create", NODES)
            answer = await (uninterrupted(calling) if is_registration else calling)
        except ApiError as error:
            self.answers[str(error.status or "<error>"), self._host, METHODS[request.verb]] += 1
            raise
        self.answers["201" if request.verb == "create" else "200", self._host, METHODS[request.verb]] += 1
        if request.path == self._node_path:
            self.saw_node(answer)
        elif (request.verb, request.path) == ("list", NODES):
            self.saw_node(next(iter(answer["items"] or ()), None))
        return answer

    def saw_node(self, node: Json | None) -> None:
        self._is_displaced = node is not None and not has_marks(node["metadata"].get("labels"), self.marks)

    def watch(self, path: str, field_selector: str) -> "LinkedWatch":
        return LinkedWatch(self, self._server.watch(path, field_selector), path == NODES)

    def drop_idle_connections(self) -> None:
        self._server.drop_idle_connections()

    def problems(self) -> list[Problem]:
        return self._server.problems()


class LinkedWatch:
    def __init__(self, link: NodeLink, watch: ApiWatch, is_of_node: bool) -> None:
        self._link, self._watch, self._is_of_node = link, watch, is_of_node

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
        event = await self._watch.next()
        if self._is_of_node and isinstance(event, Changed):
            self._link.saw_node(sole_item(event))
        return event

    def fail(self, error: ApiError) -> None:
        self._watch.fail(error)


def has_marks(labels: dict[str, str] | None, marks: dict[str, str]) -> bool:
    return marks.items() <= (labels or {}).items()
