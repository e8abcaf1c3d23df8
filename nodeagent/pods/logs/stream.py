"""A container's log as a stream of text."""

import asyncio
from collections.abc import AsyncGenerator, Callable

from nodeagent.host.seam import Host
from nodeagent.pods.logs.reader import LogReader

# containerd makes the new file first, and writes its last lines to the old one a moment later.
_HANDOVER_SECONDS = 0.1
_SHORTEST_PAUSE = 0.02
_LONGEST_PAUSE = 0.2


async def stream_log(
    host: Host, reader: LogReader, goes_on: Callable[[], bool]
) -> AsyncGenerator[bytes, None]:
    """Yields until the log is exhausted and `goes_on()` is false."""
    pause, is_last_round = _SHORTEST_PAUSE, False
    while True:
        if reader.spans_a_rotation:
            await asyncio.sleep(_HANDOVER_SECONDS)
        while (text := await host.offload(reader.read)) is not None:
            pause = _SHORTEST_PAUSE
            if text:
                yield text
        if is_last_round or not reader.follows:
            return
        # Only a connected client keeps this going: inotify would wake us for every line written.
        await asyncio.sleep(pause)
        pause = min(pause * 2, _LONGEST_PAUSE)
        is_last_round = not goes_on()
        await host.offload(reader.catch_up)
