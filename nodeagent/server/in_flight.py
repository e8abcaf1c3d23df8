"""How much one listener does at once. Past that it answers 503, and the other listeners are not affected."""

import asyncio
import time
from collections import Counter

from aiohttp import web
from aiohttp.typedefs import Handler

from nodeagent.server.access import HEALTH, LASTING, within
from nodeagent.server.connections import STALL_SECONDS, UNSENT_IN_KERNEL, WRITE_BUFFER, ClientConnection

MAX_REQUESTS = 256  # of each kind
MAX_UNSENT_BYTES = 16 << 20
QUIET_SECONDS = 0.1


class InFlightLimit:
    def __init__(self, stream_idle_timeout: float) -> None:
        self._stream_idle_timeout = stream_idle_timeout
        self._under_way: Counter[str] = Counter()
        self._sending: dict[int, int] = {}  # the size of each large body, by its identity
        self._readers: Counter[int] = Counter()
        self._turn = asyncio.Lock()
        self._previous_at = self._latest_at = 0.0  # when the last two requests came

    async def serve(
        self, request: web.Request, handler: Handler, path: str, connection: ClientConnection
    ) -> web.StreamResponse:
        lasting = within(path, LASTING)
        kind = "streams" if lasting else "health checks" if within(path, HEALTH) else "requests"
        if self._under_way[kind] >= MAX_REQUESTS:
            return _busy(f"{MAX_REQUESTS} {kind} are under way, which is the limit")
        self._under_way[kind] += 1
        self._previous_at, self._latest_at = self._latest_at, time.monotonic()
        try:
            with connection.served(self._stream_idle_timeout if lasting else STALL_SECONDS):
                if kind != "health checks" and not self._is_quiet():
                    async with self._turn:  # one starts in each turn of the loop, and probes run in between
                        await asyncio.sleep(0)
                response = await handler(request)
                if isinstance(response, web.Response) and request.method != "HEAD":
                    body = response.body
                    if isinstance(body, bytes) and len(body) > WRITE_BUFFER:
                        return await self._send_in_pieces(request, response, body)
                return response
        finally:
            self._under_way[kind] -= 1

    def _is_quiet(self) -> bool:
        """A lone scraper needs no protecting from, and is served without the pauses that a crowd gets."""
        return self._under_way["requests"] <= 1 and self._latest_at - self._previous_at > QUIET_SECONDS

    async def _send_in_pieces(
        self, request: web.Request, whole: web.Response, body: bytes
    ) -> web.StreamResponse:
        """So that a slow reader gets no copy of its own, and scrapers of one snapshot share it."""
        if id(body) not in self._sending and sum(self._sending.values()) >= MAX_UNSENT_BYTES:
            return _busy(
                f"{MAX_UNSENT_BYTES >> 20} MiB of answers wait for their readers, which is the limit"
            )
        response = web.StreamResponse(status=whole.status, headers=whole.headers)
        response.content_length = len(body)
        self._readers[id(body)] += 1
        self._sending[id(body)] = len(body)
        try:
            await response.prepare(request)
            await write_in_pieces(
                request, response, body, UNSENT_IN_KERNEL if self._is_quiet() else WRITE_BUFFER
            )
        except ConnectionError:
            pass  # the client has left
        finally:
            self._readers[id(body)] -= 1
            if not self._readers[id(body)]:
                del self._readers[id(body)], self._sending[id(body)]
        return response


async def write_in_pieces(
    request: web.Request, response: web.StreamResponse, data: bytes, piece: int = WRITE_BUFFER
) -> None:
    for start in range(0, len(data), piece):
        await response.write(data[start : start + piece])
        await request.writer.drain()


def _busy(reason: str) -> web.Response:
    return web.Response(status=503, text=f"Too busy: {reason}. Try again.\n", headers={"Retry-After": "1"})
