"""File descriptors that pin what a path named at one moment."""

import contextlib
import os
from collections.abc import Iterator

PIN = os.O_PATH | os.O_NOFOLLOW


@contextlib.contextmanager
def opened(path: str, flags: int, directory: int | None = None) -> Iterator[int]:
    descriptor = os.open(path, flags, 0o600, dir_fd=directory)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def path_of(descriptor: int) -> str:
    """A path that leads to the open file, whatever has been renamed since."""
    return f"/proc/self/fd/{descriptor}"
