"""The open connection of a watch, and telling a quiet one from one whose server hangs.

The kubelet does that with HTTP/2 pings. HTTP/1.1 has none, but the API server also serves a watch as a
WebSocket, whose pings are no API calls either. Where a proxy prevents that, only bookmarks show life.
"""

import asyncio
import math
from abc import ABC, abstractmethod

from aiohttp import ClientResponse, ClientWebSocketResponse, WSMsgType

from nodeagent.cluster.api.connectivity import ApiConnectivity
from nodeagent.cluster.api.errors import ApiError, Unreachable

PING_SECONDS = 30
PONG_SECONDS = 10
BOOKMARK_SECONDS = 65  # the server sends one about every minute


class WatchStream(ABC):
    def __init__(self) -> None:
        self._now = asyncio.get_running_loop().time
        self._due = self._now()
        self._timer: asyncio.Timeout | None = None
        self._failure: ApiError | None = None
        self.was_ponged = False

    @abstractmethod
    async def read(self, until: float) -> bytes | bytearray | str | None:
        """The next event; None at the end, and soon after `until`. Raises if the connection is lost."""

    @abstractmethod
    async def aclose(self) -> None: ...

    @abstractmethod
    def check(self) -> None:
        """Make sure of the connection soon."""

    def fail(self, error: ApiError) -> None:
        self._failure = error
        self._move_due(self._now())

    def _move_due(self, due: float) -> None:
        self._due = due
        if self._timer and not self._timer.expired():
            self._timer.reschedule(due)

    def _raise_if_failed(self) -> None:
        if self._failure:
            raise self._failure


class SocketStream(WatchStream):
    def __init__(self, socket: ClientWebSocketResponse, link: ApiConnectivity, name: str) -> None:
        super().__init__()
        self._socket, self._link, self._name = socket, link, name
        self._is_pinging = False

    def check(self) -> None:
        if not self._is_pinging:
            self._move_due(self._now())

    async def read(self, until: float) -> str | bytes | None:
        while self._now() < until:
            try:
                data = await self._receive()
            except TimeoutError:
                self._raise_if_failed()
                data = await self._ping()
            # On the same beat for every watch, so that the process wakes once for them all.
            self._due = (math.floor(self._now() / PING_SECONDS) + 1) * PING_SECONDS
            if data != "":
                return data
        return None

    async def aclose(self) -> None:
        await self._socket.close()

    async def _ping(self) -> str | bytes | None:
        self._is_pinging, self._due = True, self._now() + PONG_SECONDS
        try:
            with self._link.awaiting(self._name):
                await self._socket.ping()
                return await self._receive()
        except TimeoutError:
            self._raise_if_failed()
            raise
        finally:
            self._is_pinging = False

    async def _receive(self) -> str | bytes | None:
        """Empty for a mere sign of life."""
        self._raise_if_failed()
        try:
            async with asyncio.timeout_at(self._due) as self._timer:
                message = await self._socket.receive()
        finally:
            self._timer = None
        if message.type is WSMsgType.TEXT or message.type is WSMsgType.BINARY:
            return message.data or ""
        if message.type is WSMsgType.CLOSE:
            return None
        if message.type is WSMsgType.PING:
            await self._socket.pong(message.data)
        elif message.type is WSMsgType.PONG:
            self.was_ponged = self._link.pings_work = True
        else:
            raise Unreachable("cannot reach the API server: the connection was lost")
        return ""


class PlainStream(WatchStream):
    """It cannot ask whether the server is there, so when in doubt it ends, and the watch resumes."""

    def __init__(self, response: ClientResponse, link: ApiConnectivity) -> None:
        super().__init__()
        self._response, self._link = response, link
        self._pending = bytearray()  # aiohttp's own lines cannot hold a large object
        self._note_life()

    def check(self) -> None:
        self._move_due(self._heard_at + PING_SECONDS)  # no sooner, or one bad server would cause a storm

    async def read(self, until: float) -> bytearray | None:
        searched = 0
        while (end := self._pending.find(b"\n", searched) + 1) == 0:
            searched = len(self._pending)
            self._pending += await self._receive(until)
            if len(self._pending) == searched:
                return None
        self._raise_if_failed()
        line = self._pending[:end]
        del self._pending[:end]
        return line

    async def aclose(self) -> None:
        self._response.release()

    async def _receive(self, until: float) -> bytes:
        self._raise_if_failed()
        try:
            async with asyncio.timeout_at(min(self._due, until)) as self._timer:
                data = await self._response.content.readany()
        except TimeoutError:
            self._raise_if_failed()
            self._link.drop_idle()
            return b""
        finally:
            self._timer = None
        self._note_life()
        return data

    def _note_life(self) -> None:
        self._heard_at = self._now()
        self._due = self._heard_at + BOOKMARK_SECONDS
