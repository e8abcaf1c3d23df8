"""A container's log as a stream of text."""

import asyncio
from collections.abc import AsyncGenerator

from nodeagent.host.seam import Host, PathHung
from nodeagent.pods.logs.reader import LogReader, Query
from nodeagent.waiting import first_of

# containerd makes the new file first, and writes its last lines to the old one a moment later.
_HANDOVER_SECONDS = 0.1
_GATHER_SECONDS = 0.02  # so that a busy log is sent in few pieces
# A write wakes a follower. These looks are for one that went unnoticed, as to a file that was just rotated.
_AFTER_WRITE_SECONDS, _SILENT_SECONDS = 1, 300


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


async def stream_log(host: Host, reader: LogReader, ended: asyncio.Event) -> AsyncGenerator[bytes, None]:
    """Yields until the log is exhausted and the container has `ended`."""
    is_last_round = False
    while True:
        if reader.spans_a_rotation:
            await asyncio.sleep(_HANDOVER_SECONDS)
        patience = _SILENT_SECONDS
        while (text := await host.offload_at(_being_read(reader.path), reader.read)) is not None:
            patience = _AFTER_WRITE_SECONDS
            if text:
                yield text
        if is_last_round or not reader.follows:
            return
        await asyncio.sleep(_GATHER_SECONDS)
        if not ended.is_set():
            await first_of(ended.wait(), host.files.wait_for_append(reader.path, reader.last_seen, patience))
        is_last_round = ended.is_set()
        await host.offload_at(_being_read(reader.path), reader.catch_up)
