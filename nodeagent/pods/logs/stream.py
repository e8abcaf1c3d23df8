"""A container's log as a stream of text."""

import asyncio
from collections.abc import AsyncGenerator, Callable

from nodeagent.backoff import Backoff
from nodeagent.host.seam import Host, PathHung
from nodeagent.pods.logs.reader import LogReader, Query

# containerd makes the new file first, and writes its last lines to the old one a moment later.
_HANDOVER_SECONDS = 0.1
_SHORTEST_PAUSE = 0.02
_LONGEST_PAUSE = 10


class OpenLogs:
    """Opens and closes readers off the loop: on a hung mount even closing a file waits."""

    def __init__(self, host: Host) -> None:
        self._host = host
        self._left_open: list[LogReader] = []

    async def open(self, log_path: str, query: Query) -> LogReader:
        return await self._host.offload_at(
            _being_read(log_path), LogReader, self._host.files, log_path, query
        )

    async def close(self, reader: LogReader) -> None:
        """One that hangs is kept, and tried again along with the next."""
        pending, self._left_open = [*self._left_open, reader], []
        try:
            while pending:
                try:
                    await self._host.offload_at(_being_read(pending[-1].path), pending[-1].close)
                except PathHung:
                    self._left_open.append(pending[-1])
                except OSError:
                    pass  # the descriptor is released all the same
                pending.pop()
        finally:
            self._left_open += pending


def _being_read(log_path: str) -> str:
    """With its rotations. Calls on one path take turns, and a reader must not hold up the log's rotation."""
    return f"{log_path}*"


async def stream_log(
    host: Host, reader: LogReader, goes_on: Callable[[], bool]
) -> AsyncGenerator[bytes, None]:
    """Yields until the log is exhausted and `goes_on()` is false."""
    backoff, is_last_round = Backoff(_SHORTEST_PAUSE, _LONGEST_PAUSE), False
    while True:
        if reader.spans_a_rotation:
            await asyncio.sleep(_HANDOVER_SECONDS)
        while (text := await host.offload_at(_being_read(reader.path), reader.read)) is not None:
            backoff.reset()
            if text:
                yield text
        if is_last_round or not reader.follows:
            return
        await asyncio.sleep(_SHORTEST_PAUSE)  # for lines to gather
        # The runtime closes the file a moment before the status shows the end, so the first waits are short.
        if await host.files.wait_for_append(reader.path, reader.last_seen, backoff.next()):
            backoff.reset()
        is_last_round = not goes_on()
        await host.offload_at(_being_read(reader.path), reader.catch_up)
