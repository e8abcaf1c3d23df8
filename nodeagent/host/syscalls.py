"""System calls that `os` lacks in Pythons built against old headers, as conda-forge's and uv's are."""

import ctypes
import os
from collections.abc import Iterator
from contextlib import contextmanager

_PIDFD_OPEN = 434  # on every architecture but alpha and MIPS
_MFD_CLOEXEC = 1

_libc = ctypes.CDLL(None, use_errno=True)


def pidfd_open(pid: int) -> int:
    # By number, since glibc has had a function for it only from 2.36.
    return _checked(_libc.syscall(ctypes.c_long(_PIDFD_OPEN), ctypes.c_long(pid), ctypes.c_long(0)))


def memfd_create(name: str) -> int:
    return _checked(_libc.memfd_create(name.encode(), _MFD_CLOEXEC))


def _checked(result: int) -> int:
    if result < 0:
        code = ctypes.get_errno()
        raise OSError(code, os.strerror(code))
    return result


@contextmanager
def memory_file(data: bytes) -> Iterator[str]:
    """The path of a file that never reaches a disk. For `ssl`, which reads a key from a path only."""
    with open(memfd_create("pem"), "wb") as file:
        file.write(data)
        file.flush()
        yield f"/proc/self/fd/{file.fileno()}"
