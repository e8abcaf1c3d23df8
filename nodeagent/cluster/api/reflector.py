"""List, then watch, for ever."""

import asyncio
import logging
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import aclosing
from random import Random

from msgspec import Struct

from nodeagent.backoff import TokenBucket
from nodeagent.cluster.api.errors import ApiError, Expired, Forbidden, Unreachable, retry_backoff
from nodeagent.cluster.api.seam import ApiRequest, ApiWatch, Changed, Json, version_of

PAGE_SIZE = 500
_LIST_SECONDS = 60
_WATCH_SECONDS = (300, 600)
_STEADY_SECONDS = 1  # a watch that ends sooner counts as a failure, so that nothing spins
_QUIET_FAILURES = 4  # the authorizer may not know a new pod yet, or any just after its own start
# Seconds: over which lists are spread when every node loses its watches at once, and the longest pause.
_PACE = (2, 7)
_NAMESPACED_PACE = (10, 30)  # a node has hundreds of these, for its pods' ConfigMaps and Secrets

log = logging.getLogger(__name__)


class Listed(Struct, frozen=True):
    """Everything that matches. It replaces all that came before, and may come again at any time."""

    items: list[Json]


def sole_item(update: Listed | Changed) -> Json | None:
    """In a watch of one name: the object as it is now, or None if there is none."""
    if isinstance(update, Listed):
        return next(iter(update.items), None)
    return None if update.kind == "DELETED" else update.item


class Outages:
    """What the watches of one client know together."""

    def __init__(self) -> None:
        self.lost_watches = 0
        self.complaints = TokenBucket(1 / 300, 5)  # for the log: an outage breaks hundreds of watches


class Reflector:
    """It resumes only after an orderly end. After any failure the server may be one with another history,
    from which a watch with our resourceVersion would get silence, or changes to a state that we never saw.
    """

    def __init__(
        self,
        call: Callable[[ApiRequest], Awaitable[Json]],
        watch: ApiWatch,
        path: str,
        field_selector: str,
        outages: Outages,
    ) -> None:
        self._call, self._watch, self._path, self._outages = call, watch, path, outages
        self._selector = {"fieldSelector": field_selector} if field_selector else {}
        self._version = ""  # empty: a list is due
        self._is_outdated = False
        self._failures, self._failed_with = 0, 0  # in a row, and their status
        self._was_listed = False
        self.resource, self.failure = path.rpartition("/")[2], ""

    def start_afresh(self) -> None:
        self._is_outdated = True
        self._watch.fail(Expired("the server's history has changed", 410))

    async def updates(
        self, failed: Callable[[ApiError], None] | None, random: Random
    ) -> AsyncGenerator[Listed | Changed, None]:
        spread, longest = _NAMESPACED_PACE if "/namespaces/" in self._path else _PACE
        backoff, now = retry_backoff(random, longest), asyncio.get_running_loop().time
        while True:
            began, resumed, lost_before = None, bool(self._version), self._outages.lost_watches
            try:
                if not resumed:
                    yield await self._list()
                began = now()
                changes = self._changes(random.randint(*_WATCH_SECONDS), resumed, lost_before)
                async with aclosing(changes):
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

    def _note(self, error: ApiError, failed: Callable[[ApiError], None] | None) -> None:
        self._failures = self._failures + 1 if error.status == self._failed_with else 1
        self.failure, self._failed_with = str(error), error.status
        if self._failures == _QUIET_FAILURES + 1 and self._outages.complaints.try_take():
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
            page = await self._call(ApiRequest("list", self._path, None, query, _LIST_SECONDS))
            version = version_of(page)
            if "items" not in page:
                raise Unreachable(f"the answer for {self._path} is not a list")
            items += map(_slim, page["items"] or ())
            if not (more := page["metadata"].get("continue")):
                self._version, self._was_listed = version, True
                return Listed(items)
            query["continue"] = more

    async def _changes(self, seconds: int, resumed: bool, lost_before: int) -> AsyncGenerator[Changed, None]:
        has_opened = False
        try:
            async with self._watch.open(self._version, seconds, resumed):
                self.failure, has_opened = "", True
                # Between two of our calls, only another watch can notice that the server was replaced.
                if self._is_outdated or self._outages.lost_watches > lost_before:
                    self.start_afresh()
                while event := await self._watch.next():
                    self._failures = 0
                    if isinstance(event, Changed):
                        self._version = version_of(_slim(event.item))
                        yield event
                    else:
                        self._version = event.version
                    del event
        except Unreachable:
            self._outages.lost_watches += has_opened
            raise


def _slim(item: Json) -> Json:
    item.get("metadata", {}).pop("managedFields", None)
    return item
