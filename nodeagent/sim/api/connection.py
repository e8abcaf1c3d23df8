"""The way from a client to the simulated API server, and what can go wrong on it."""

import asyncio
import contextlib
from collections import Counter, deque
from collections.abc import AsyncIterator, Callable, Iterator
from dataclasses import dataclass
from typing import Literal, get_args

import msgspec
from msgspec import Struct

from nodeagent.cluster.api.errors import ApiError, Unreachable
from nodeagent.cluster.api.seam import METHODS, ApiRequest, Bookmark, Changed, Json, Verb
from nodeagent.model.problem import Problem
from nodeagent.sim.api.storage import ApiStorage, FieldSelector, Write, parse_path

LATENCY = 0.001
_WATCH_ANSWER_SECONDS = 20
_LATE = "the API server did not answer in time"
_LOST = "cannot reach the API server: the connection was lost"
_REFUSED = "cannot reach the API server: connection refused"


class TracedCall(Struct, frozen=True):
    time: float  # the loop's
    client: str
    verb: str
    path: str
    body: Json  # of a list or watch: its query
    status: int  # 200 for any success, and 0 if it never reached the server


def copied(value: object) -> Json:
    """As over the wire, which is also the fastest deep copy."""
    copy: Json = msgspec.json.decode(msgspec.json.encode(value))
    return copy


@dataclass
class _PlannedFault:
    effect: ApiError | Literal["hang", "lose the answer"]
    verb: str
    resource: str
    client: str
    times: int | None


class ApiFaults:
    """A fault is for the next `times` calls that match; with `times=None` for all, until `heal`.

    `verb` is one of the seam's, or "watch". `resource` is as "pods" or "pods/status". Empty matches any.
    """

    def __init__(self, watches: "WatchCache") -> None:
        self._watches = watches
        self._planned: list[_PlannedFault] = []
        self._cut_off: set[str] = set()
        self.latency: Callable[[], float] = lambda: LATENCY  # each way, and of each event of a watch

    def fail(
        self,
        verb: str = "",
        resource: str = "",
        error: ApiError | None = None,
        times: int | None = 1,
        client: str = "",
    ) -> None:
        """The call does nothing."""
        error = error or Unreachable("the API server answered with status 503", 503)
        self._plan(_PlannedFault(error, verb, resource, client, times))

    def hang(self, verb: str = "", resource: str = "", times: int | None = 1, client: str = "") -> None:
        """The call does nothing, and fails at its deadline."""
        self._plan(_PlannedFault("hang", verb, resource, client, times))

    def time_out(self, verb: str = "", resource: str = "", times: int | None = 1, client: str = "") -> None:
        """The call takes effect, and yet fails at its deadline."""
        self._plan(_PlannedFault("lose the answer", verb, resource, client, times))

    def outage(self, client: str = "") -> None:
        """Watches break and calls are refused, until `heal`."""
        self._cut_off.add(client)
        self.break_watches(client=client)

    def heal(self) -> None:
        """A silent watch stays so, and a call that hangs goes on to its deadline."""
        self._planned.clear()
        self._cut_off.clear()

    def break_watches(self, resource: str = "", client: str = "") -> None:
        for watch in self._watches.all(resource, client):
            if not watch.is_silent:
                watch.fail(Unreachable(_LOST))

    def silence_watches(self, resource: str = "", client: str = "", noticed_in: float | None = None) -> None:
        """Those that are open tell nothing more, and end as if in order when their time is up.

        With `noticed_in` they break after so many seconds, as when a ping is not answered.
        """
        for watch in self._watches.all(resource, client):
            watch.silence(noticed_in)

    def take(self, verb: str, path: str, client: str) -> ApiError | str | None:
        if self._cut_off and ("" in self._cut_off or client in self._cut_off):
            return Unreachable(_REFUSED)
        for index, fault in enumerate(self._planned):
            at = parse_path(path)
            resources = ("", f"{at.resource}/{at.subresource}".rstrip("/"))
            if fault.verb in ("", verb) and fault.resource in resources and fault.client in ("", client):
                if fault.times == 1:
                    del self._planned[index]
                elif fault.times:
                    fault.times -= 1
                return fault.effect
        return None

    def _plan(self, fault: _PlannedFault) -> None:
        if fault.verb not in ("", "watch", *get_args(Verb)):
            raise ValueError(f"the API has no verb {fault.verb!r}")
        if fault.times != 0:
            self._planned.append(fault)


class SimApiConnection:
    """An ApiServer."""

    def __init__(
        self,
        client: str,
        serve: Callable[[ApiRequest, Json], Json],
        watches: "WatchCache",
        faults: ApiFaults,
        trace: list[TracedCall],
    ) -> None:
        self.client, self.watches, self.faults = client, watches, faults
        self._serve, self._trace = serve, trace
        self.answers: Counter[tuple[str, str, str]] = Counter()
        self._is_closed = False

    def close(self) -> None:
        """As when the client's process dies: nothing more arrives at either end."""
        self._is_closed = True
        for watch in self.watches.all():
            if watch.connection is self:
                self.watches.discard(watch)

    async def wait_for_credentials(self) -> None:
        pass

    async def call(self, request: ApiRequest) -> Json:
        body = copied(request.body or request.query)
        return await self.exchange(
            request.verb, request.path, body, request.seconds, lambda: copied(self._serve(request, body))
        )

    def watch(self, path: str, field_selector: str) -> "SimWatch":
        return SimWatch(self, path, field_selector)

    def drop_idle_connections(self) -> None:
        pass

    def problems(self) -> list[Problem]:
        return []

    async def exchange(
        self, verb: str, path: str, body: Json, seconds: float, serve: Callable[[], Json]
    ) -> Json:
        await asyncio.sleep(self.faults.latency())
        if self._is_closed:
            raise Unreachable(_LOST)
        fault = self.faults.take(verb, path, self.client)
        outcome: Json | ApiError
        if isinstance(fault, ApiError):
            outcome = type(fault)(str(fault), fault.status)
        elif fault == "hang":
            outcome = Unreachable(_LATE)
        else:
            try:
                outcome = serve()
            except ApiError as error:
                outcome = error
        status = outcome.status if isinstance(outcome, ApiError) else 200
        self._trace.append(
            TracedCall(asyncio.get_running_loop().time(), self.client, verb, path, body, status)
        )
        if isinstance(fault, str):
            await asyncio.sleep(seconds)
            outcome, status = Unreachable(_LATE), 0
        else:
            await asyncio.sleep(self.faults.latency())
        self.answers[str(status or "<error>"), "simulated", METHODS.get(verb, "GET")] += 1
        if isinstance(outcome, ApiError):
            raise outcome
        return outcome


class SimWatch:
    """An ApiWatch. Its one bookmark comes at its end, so that a quiet watch wakes nobody."""

    def __init__(self, connection: SimApiConnection, path: str, field_selector: str) -> None:
        self.connection, self.path, self._field_selector = connection, path, field_selector
        self.resource = parse_path(path).resource
        self._now = asyncio.get_running_loop().time
        self._events: deque[tuple[float, Changed | Bookmark | None]] = deque()  # with when each arrives
        self._arrived = asyncio.Event()
        self._failure: ApiError | None = None
        self._timers: list[asyncio.TimerHandle] = []
        self._after = 0
        self.selector = FieldSelector("", "")
        self.is_silent = False

    @contextlib.asynccontextmanager
    async def open(self, version: str, seconds: int, is_resumed: bool) -> AsyncIterator[None]:
        query = {"fieldSelector": self._field_selector, "resourceVersion": version}
        try:
            await self.connection.exchange(
                "watch", self.path, query, _WATCH_ANSWER_SECONDS, lambda: self._begin(int(version), seconds)
            )
            yield
        finally:
            self.connection.watches.discard(self)
            while self._timers:
                self._timers.pop().cancel()

    async def next(self) -> Changed | Bookmark | None:
        while not (self._events or self._failure):
            self._arrived.clear()
            await self._arrived.wait()
        if self._events and (on_its_way := self._events[0][0] - self._now()) > 0:
            await asyncio.sleep(on_its_way)
        if self._failure:
            raise self._failure
        event = self._events.popleft()[1]
        return Changed(event.kind, copied(event.item)) if isinstance(event, Changed) else event

    def fail(self, error: ApiError) -> None:
        self._failure = error
        self._arrived.set()

    def silence(self, noticed_in: float | None) -> None:
        self.is_silent = True
        if noticed_in is not None:
            self._later(noticed_in, lambda: self.fail(Unreachable(_LATE)))

    def offer(self, write: Write) -> None:
        """From a version that the server has yet to reach, as after a restore, it is silent until then."""
        if self.is_silent or write.revision <= self._after:
            return
        was_there = self.selector.matches(write.old)
        if write.new and self.selector.matches(write.new):
            self._send(Changed("MODIFIED" if was_there else "ADDED", write.new))
        elif write.old and was_there:
            metadata = write.old["metadata"] | {"resourceVersion": str(write.revision)}
            self._send(Changed("DELETED", write.old | {"metadata": metadata}))

    def _begin(self, after: int, seconds: int) -> Json:
        self.selector = FieldSelector(self._field_selector, parse_path(self.path).namespace)
        self._after, self._failure, self.is_silent = after, None, False
        self._events.clear()
        self.connection.watches.add(self, after)
        self._later(seconds, self._end)
        return {}

    def _end(self) -> None:
        if not self.is_silent:
            self._send(Bookmark(str(max(self._after, self.connection.watches.revision))))
        self._send(None)
        self.connection.watches.discard(self)

    def _send(self, event: Changed | Bookmark | None) -> None:
        self._events.append((self._now() + self.connection.faults.latency(), event))
        self._arrived.set()

    def _later(self, seconds: float, callback: Callable[[], None]) -> None:
        self._timers.append(asyncio.get_running_loop().call_later(seconds, callback))


class WatchCache:
    """The open watches, kept so that a write visits only those that it may concern."""

    def __init__(self, storage: ApiStorage) -> None:
        self._storage = storage
        self._open: dict[tuple[str, str], dict[SimWatch, None]] = {}  # by resource, and the name if just one
        storage.listeners.append(self._dispatch)

    @property
    def revision(self) -> int:
        return self._storage.revision

    def add(self, watch: SimWatch, after: int) -> None:
        for write in self._storage.writes_after(after):
            if write.resource == watch.resource:
                watch.offer(write)
        self._open.setdefault((watch.resource, watch.selector.name), {})[watch] = None

    def discard(self, watch: SimWatch) -> None:
        self._open.get((watch.resource, watch.selector.name), {}).pop(watch, None)

    def all(self, resource: str = "", client: str = "") -> Iterator[SimWatch]:
        for watch in [watch for watches in self._open.values() for watch in watches]:
            if resource in ("", watch.resource) and client in ("", watch.connection.client):
                yield watch

    def _dispatch(self, write: Write) -> None:
        for name in ("", write.name):
            for watch in self._open.get((write.resource, name), ()):
                watch.offer(write)
