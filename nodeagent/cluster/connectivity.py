"""What all calls and watches know together of the way to the API server."""

import asyncio
import contextlib
from collections import Counter
from collections.abc import Iterator
from typing import Protocol

from nodeagent.cluster.pacing import TokenBucket
from nodeagent.model.problem import Problem

LATE_SECONDS = 5


class Watcher(Protocol):
    resource: str
    failure: str  # why it is not watching; empty if it is

    def check(self) -> None: ...

    def start_afresh(self) -> None: ...


class ApiConnectivity:
    def __init__(self) -> None:
        self.answers: Counter[tuple[str, str, str]] = Counter()  # by status code, host and method
        self.watchers: dict[Watcher, None] = {}
        self.generation = 0  # connections made in an earlier one take no new call
        self.pings_work = False  # a watch has had an answer to one
        self.complaints = TokenBucket(1 / 300, 5)  # for the log: an outage breaks hundreds of watches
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
        for watcher in self.watchers:
            watcher.check()

    def problems(self) -> list[Problem]:
        broken: dict[str, Counter[str]] = {}
        for watcher in self.watchers:
            if watcher.failure:
                broken.setdefault(watcher.failure, Counter())[watcher.resource] += 1
        found = [
            Problem(f"Changes to {_listed(resources)} are being missed: {failure}")
            for failure, resources in list(broken.items())[:5]
        ]
        now = asyncio.get_running_loop().time()
        if late := [
            (what, now - began) for what, began in self._awaited.values() if now - began >= LATE_SECONDS
        ]:
            waiting = _listed(Counter(what for what, _ in late))
            found.append(
                Problem(f"No answer from the API server, for up to {late[0][1]:.0f} s, to {waiting}")
            )
        return found


def _listed(counts: Counter[str], most: int = 8) -> str:
    named = [name if count == 1 else f"{name} ({count})" for name, count in counts.items()]
    return ", ".join(named[:most]) + (f" and {len(named) - most} more" if named[most:] else "")
