"""The kubelet's --lock-file: an flock, for which a contender asks by opening the file."""

import asyncio
import fcntl
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from asyncinotify import Inotify, Mask

from nodeagent.host.descriptors import path_of


def open_lock_file(path: str) -> int:
    """Blocks. Open it once only: each time tells the holder that someone waits."""
    return os.open(path, os.O_CREAT | os.O_RDWR | os.O_NONBLOCK, 0o600)


def try_lock(descriptor: int) -> bool:
    """Blocks on a network share."""
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


@contextmanager
def on_contention(descriptor: int, contended: Callable[[], None]) -> Iterator[None]:
    """Calls `contended` once, on the loop, when another opens the file. Raises OSError."""
    loop = asyncio.get_running_loop()

    def opened() -> None:
        loop.remove_reader(inotify.fd)
        contended()

    with Inotify() as inotify:
        inotify.add_watch(path_of(descriptor), Mask.OPEN)
        loop.add_reader(inotify.fd, opened)
        try:
            yield
        finally:
            loop.remove_reader(inotify.fd)
