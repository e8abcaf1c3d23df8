"""List, then watch, for ever."""

import asyncio
import random
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from typing import Literal

from aiohttp import StreamReader
from msgspec import Struct

from nodeagent.cluster.errors import ApiError, Expired, Unreachable, error_for
from nodeagent.cluster.pacing import Backoff
from nodeagent.cluster.transport import Json, Transport, decode

PAGE_SIZE = 500
_LIST_SECONDS = 60
_WATCH_SECONDS = (300, 600)
_OVERDUE_SECONDS = 30
_STEADY_SECONDS = 1  # a watch that ends sooner counts as a failure, so that nothing spins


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
    def __init__(self, transport: Transport, path: str, field_selector: str) -> None:
        self._transport, self._path = transport, path
        self._selector = {"fieldSelector": field_selector} if field_selector else {}
        self._version = ""  # empty: a list is due

    async def updates(self, failed: Callable[[ApiError], None]) -> AsyncGenerator[Listed | Changed, None]:
        backoff, now = Backoff(), asyncio.get_running_loop().time
        await self._transport.credentials.given.wait()
        while True:
            began, resumed = None, bool(self._version)
            try:
                if not resumed:
                    yield await self._list()
                began = now()
                async with aclosing(self._changes()) as changes:
                    async for change in changes:
                        yield change
                        del change  # it would be kept until the next one, which may never come
            except ApiError as error:
                if error.status:  # a refusal may mean a version from another history, or lost rights
                    self._version = ""
                if not isinstance(error, Expired):
                    failed(error)
                elif resumed:  # usual after an outage, and the server is clearly back
                    backoff.reset()
            if began is not None and now() - began >= _STEADY_SECONDS:
                backoff.reset()
            else:
                await backoff.sleep()

    async def _list(self) -> Listed:
        # With no resourceVersion the answer is current. A stale one could bring deleted pods back.
        query = self._selector | {"limit": str(PAGE_SIZE)}
        items: list[Json] = []
        while True:
            async with self._transport.open("GET", self._path, query, None, _LIST_SECONDS) as response:
                page = decode(await response.read())
            version = _version_of(page)
            if "items" not in page:
                raise Unreachable(f"the answer for {self._path} is not a list")
            items += map(_slim, page["items"] or ())
            if not (more := page["metadata"].get("continue")):
                self._version = version
                return Listed(items)
            query["continue"] = more

    async def _changes(self) -> AsyncGenerator[Changed, None]:
        seconds = random.randint(*_WATCH_SECONDS)
        query = self._selector | {
            "watch": "true",
            "allowWatchBookmarks": "true",
            "resourceVersion": self._version,
            "timeoutSeconds": str(seconds),
        }
        async with self._transport.open("GET", self._path, query, None, seconds + _OVERDUE_SECONDS) as answer:
            pending = bytearray()
            while await _fill_line(pending, answer.content):
                if change := self._take_event(pending):
                    yield change
                    del change

    def _take_event(self, pending: bytearray) -> Changed | None:
        end = pending.index(b"\n") + 1
        event = decode(pending[:end])
        del pending[:end]
        kind, item = event.get("type"), event.get("object") or {}
        if kind == "ERROR":
            raise error_for(item.get("code") or 500, item.get("message") or "the watch failed")
        self._version = _version_of(item)
        return Changed(kind, _slim(item)) if kind in ("ADDED", "MODIFIED", "DELETED") else None


async def _fill_line(pending: bytearray, stream: StreamReader) -> bool:
    """Reads until there is a whole line; False at the end. aiohttp's own lines cannot hold a large object."""
    searched = 0
    while pending.find(b"\n", searched) < 0:
        searched = len(pending)
        pending += await stream.readany()
        if len(pending) == searched:
            return False
    return True


def _version_of(item: Json) -> str:
    if not (version := (item.get("metadata") or {}).get("resourceVersion")):
        raise Unreachable("the API server sent an object without a resourceVersion")
    return str(version)


def _slim(item: Json) -> Json:
    item.get("metadata", {}).pop("managedFields", None)
    return item
