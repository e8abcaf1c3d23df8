"""For `ssl`, which reads a key from a path only."""

from collections.abc import Iterator
from contextlib import contextmanager

from nodeagent.host.syscalls import memfd_create


@contextmanager
def memory_file(data: bytes) -> Iterator[str]:
    """The path of a file that never reaches a disk."""
    with open(memfd_create("pem"), "wb") as file:
        file.write(data)
        file.flush()
        yield f"/proc/self/fd/{file.fileno()}"
