"""Follows the kernel's log for the processes that it kills because the whole machine is out of memory."""

import asyncio
import contextlib
import errno
import os
import re
from collections.abc import AsyncIterator

from nodeagent.host.descriptors import opened
from nodeagent.host.seam import OomVictim

PAUSE_SECONDS = 2.0  # every pod's network makes the kernel write, so records are read in batches
_LONGEST_RECORD = 8192
# Since Linux 4.19. A priority below 8 is the kernel's own. A kill for a cgroup's limit lacks global_oom.
_SYSTEM_OOM = re.compile(
    rb"^[0-7],[^;\n]*;oom-kill:.*,global_oom,.*?,task=(.*),pid=(\d+),uid=\d+$", re.MULTILINE
)


async def system_oom_victims(
    path: str = "/dev/kmsg", pause: float = PAUSE_SECONDS
) -> AsyncIterator[OomVictim]:
    """From now on. Raises OSError if the log may not be read."""
    with opened(path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOCTTY) as log:
        if os.isatty(log):  # in LXC it is often a link to the console, whose input is not ours to read
            raise OSError(errno.ENODEV, "it is a terminal", path)
        with contextlib.suppress(OSError):
            os.lseek(log, 0, os.SEEK_END)
        while True:
            await _readable(log)
            for name, pid in _SYSTEM_OOM.findall(_drained(log)):
                yield OomVictim(name.decode(errors="replace"), int(pid))
            await asyncio.sleep(pause)


async def _readable(descriptor: int) -> None:
    loop, readable = asyncio.get_running_loop(), asyncio.Event()
    loop.add_reader(descriptor, readable.set)
    try:
        await readable.wait()
    finally:
        loop.remove_reader(descriptor)


def _drained(log: int) -> bytes:
    records = []
    with contextlib.suppress(BlockingIOError, BrokenPipeError):  # the latter: some were overwritten unread
        while record := os.read(log, _LONGEST_RECORD):
            records.append(record)
    return b"".join(records)
