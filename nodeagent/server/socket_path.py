"""Unix sockets at paths of any length, and on disks that cannot hold one."""

import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager

from nodeagent.config.places import user_run_dir

MAX_ADDRESS = 107  # bytes of sun_path, less its final NUL


@contextmanager
def short_path(path: str) -> Iterator[str]:
    """A name for `path` that fits a socket address."""
    if len(os.fsencode(path)) <= MAX_ADDRESS:
        yield path
        return
    directory = os.open(os.path.dirname(path) or ".", os.O_PATH | os.O_DIRECTORY)
    try:
        yield f"/proc/self/fd/{directory}/{os.path.basename(path)}"
    finally:
        os.close(directory)


def spare_socket_path(path: str) -> str:
    """Stands in for a socket whose own disk is full or read-only."""
    return os.path.join(user_run_dir(), f"spare-{zlib.crc32(os.fsencode(os.path.abspath(path))):08x}.sock")
