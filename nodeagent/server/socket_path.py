"""Unix sockets at paths of any length."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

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
