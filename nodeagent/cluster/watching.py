"""List, then watch, for ever."""

import asyncio
import logging
import random
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from typing import Literal

from msgspec import Struct

from nodeagent.cluster.errors import ApiError, Expired, Forbidden, Unreachable, error_for
from nodeagent.cluster.pacing import Backoff
from nodeagent.cluster.streams import WatchStream
from nodeagent.cluster.transport import Json, Transport, decode

PAGE_SIZE = 500
_LIST_SECONDS = 60
_WATCH_SECONDS = (300, 600)
_OVERDUE_SECONDS = 30
_STEADY_SECONDS = 1  # a watch that ends sooner counts as a failure, so that nothing spins
_QUIET_FAILURES = 4  # the authorizer may not know a new pod yet, or any just after its own start
# Seconds: over which lists are spread when every node loses its watches at once, and the longest pause.
_PACE = (2, 7)
_NAMESPACED_PACE = (10, 30)  # a node has hundreds of these, for its pods' ConfigMaps and Secrets
_NOT_ABOUT_THE_UPGRADE = (401, 410, 429, 504)

log = logging.getLogger(__name__)


class Listed(Struct, frozen=True):
    """Everything that matches. It replaces all that came before, and may come again at any time."""

    items: list[Json]


class Changed(Struct, frozen=True):
    kind: Literal["ADDED", "MODIFIED", "DELETED"]
    item: Json


def sole_item(update: Listed | Changed) -> Json | None:
    """In a watch of one name: the object as it is now, or None if there is none."""
    if isinstance(update, Listed):
        return next(iter(update.items), None)
    return None if update.kind == "DELETED" else update.item


class Watch:
    """It resumes only after an orderly end. After any failure the server may be one with another history,
    from which a watch with our resourceVersion would get silence, or changes to a state that we never saw.
    """

    def __init__(self, transport: Transport, path: str, field_selector: str) -> None:
        self._transport, self._link, self._path = transport, transport.link, path
        self._selector = {"fieldSelector": field_selector} if field_selector else {}
        self._version = ""  # empty: a list is due
        self._is_outdated = False
        self._upgrade = True
        self._stream: WatchStream | None = None
        self._failures, self._failed_with = 0, 0  # in a row, and their status
        self._was_listed = False
        self.resource, self.failure = path.rpartition("/")[2], ""

    def check(self) -> None:
        if self._stream:
            self._stream.check()

    def start_afresh(self) -> None:
        self._is_outdated = True
        if self._stream:
            self._stream.fail(Expired("the server's history has changed", 410))

    async def updates(
        self, failed: Callable[[ApiError], None] | None
    ) -> AsyncGenerator[Listed | Changed, None]:
        spread, longest = _NAMESPACED_PACE if "/namespaces/" in self._path else _PACE
        backoff, now = Backoff(longest=longest), asyncio.get_running_loop().time
        await self._transport.credentials.given.wait()
        self._link.watchers[self] = None
        try:
            while True:
                began, resumed = None, bool(self._version)
                try:
                    if not resumed:
                        yield await self._list()
                    began = now()
                    async with aclosing(self._changes(resumed)) as changes:
                        async for change in changes:
                            yield change
                            del change  # it would be kept until the next one, which may never come
                except Expired:
                    self._version = ""
                    if resumed:  # the server is clearly there
                        backoff.reset()
                except ApiError as error:
                    self._version = ""
                    self._note(error, failed)
                if began is not None and now() - began >= _STEADY_SECONDS:
                    backoff.reset()
                    if not self._version:
                        await asyncio.sleep(random.uniform(0, spread))
                else:
                    await backoff.sleep()
        finally:
            del self._link.watchers[self]

    def _note(self, error: ApiError, failed: Callable[[ApiError], None] | None) -> None:
        self._failures = self._failures + 1 if error.status == self._failed_with else 1
        self.failure, self._failed_with = str(error), error.status
        if self._failures == _QUIET_FAILURES + 1 and self._link.complaints.try_take():
            log.warning("Cannot watch %s: %s", " ".join((self._path, *self._selector.values())), error)
        may_pass = isinstance(error, Forbidden) and self._was_listed and self._failures <= _QUIET_FAILURES
        if failed and not may_pass:
            failed(error)

    async def _list(self) -> Listed:
        # With no resourceVersion the answer is current. A stale one could bring deleted pods back.
        query = self._selector | {"limit": str(PAGE_SIZE)}
        items: list[Json] = []
        self._is_outdated = False
        while True:
            page = await self._transport.call("GET", self._path, query, None, _LIST_SECONDS)
            version = _version_of(page)
            if "items" not in page:
                raise Unreachable(f"the answer for {self._path} is not a list")
            items += map(_slim, page["items"] or ())
            if not (more := page["metadata"].get("continue")):
                self._version, self._was_listed = version, True
                return Listed(items)
            query["continue"] = more

    async def _changes(self, resumed: bool) -> AsyncGenerator[Changed, None]:
        seconds = random.randint(*_WATCH_SECONDS)
        until = asyncio.get_running_loop().time() + seconds + _OVERDUE_SECONDS
        query = self._selector | {
            "watch": "true",
            "allowWatchBookmarks": "true",
            "resourceVersion": self._version,
            "timeoutSeconds": str(seconds),
        }
        name, stream, status = f"the watch of {self.resource}", None, 0
        try:
            async with self._transport.watch(self._path, query, name, self._upgrade) as stream:
                self._stream, self.failure = stream, ""
                if self._is_outdated:
                    self.start_afresh()
                while (data := await stream.read(until)) is not None:
                    change, self._failures = self._take_event(data), 0
                    del data
                    if change:
                        yield change
                        del change
        except ApiError as error:
            status = error.status
            raise
        finally:
            self._stream = None
            if status not in _NOT_ABOUT_THE_UPGRADE:
                self._choose_manner(stream, resumed)

    def _choose_manner(self, last: WatchStream | None, resumed: bool) -> None:
        """A proxy may refuse, drop or mangle a WebSocket. If one fails just after a good list, do without."""
        if not self._upgrade:
            self._upgrade = last is None or self._link.pings_work
        elif not resumed and not (last and last.was_ponged):
            self._upgrade = False

    def _take_event(self, data: bytes | bytearray | str) -> Changed | None:
        event = decode(data)
        kind, item = event.get("type"), event.get("object") or {}
        if kind == "ERROR":
            raise error_for(item.get("code") or 500, item.get("message") or "the watch failed")
        if kind not in ("ADDED", "MODIFIED", "DELETED", "BOOKMARK"):
            return None  # of a newer server
        self._version = _version_of(item)
        return None if kind == "BOOKMARK" else Changed(kind, _slim(item))


def _version_of(item: Json) -> str:
    if not (version := (item.get("metadata") or {}).get("resourceVersion")):
        raise Unreachable("the API server sent an object without a resourceVersion")
    return str(version)


def _slim(item: Json) -> Json:
    item.get("metadata", {}).pop("managedFields", None)
    return item
