"""What all calls and watches know together of the way to the API server."""

import asyncio
import contextlib
from collections import Counter
from collections.abc import Callable, Iterator

from nodeagent.cluster.api.errors import listed_counts
from nodeagent.model.node_problems import NodeProblem
from nodeagent.model.problem import Problem

LATE_SECONDS = 5


class ApiConnectivity:
    def __init__(self) -> None:
        self.answers: Counter[tuple[str, str, str]] = Counter()  # by status code, host and method
        self.checks: dict[Callable[[], None], None] = {}  # each has an open watch make sure of its connection
        self.generation = 0  # connections made in an earlier one take no new call
        self.pings_work = False  # a watch has had an answer to one
        self._awaited: dict[object, tuple[str, float]] = {}  # oldest first

    @contextlib.contextmanager
    def awaiting(self, what: str) -> Iterator[None]:
        key = object()
        self._awaited[key] = (what, asyncio.get_running_loop().time())
        try:
            yield
        finally:
            del self._awaited[key]

    def drop_idle(self) -> None:
        self.generation += 1

    def doubt(self) -> None:
        """A connection has gone silent. Behind a load balancer, others may lead to the same hung server."""
        self.drop_idle()
        for check in self.checks:
            check()

    def problems(self) -> list[Problem]:
        now = asyncio.get_running_loop().time()
        late = [(what, now - began) for what, began in self._awaited.values() if now - began >= LATE_SECONDS]
        if not late:
            return []
        waiting = listed_counts(Counter(what for what, _ in late))
        message = f"No answer from the API server, for up to {late[0][1]:.0f} s, to {waiting}"
        return [NodeProblem(message, cause="ApiServerLate")]
