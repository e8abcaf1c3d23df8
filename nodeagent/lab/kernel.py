"""The system calls a lab needs that Python 3.11 does not wrap."""

import ctypes
import os
from pathlib import Path

NEW_MOUNT, NEW_CGROUP, NEW_UTS = 0x00020000, 0x02000000, 0x04000000
NEW_IPC, NEW_PID, NEW_NET = 0x08000000, 0x20000000, 0x40000000
BIND, RECURSIVE, PRIVATE, SHARED = 0x1000, 0x4000, 0x40000, 0x100000
_DETACH = 2

_libc = ctypes.CDLL(None, use_errno=True)


def _check(result: int, action: str) -> None:
    if result != 0:
        code = ctypes.get_errno()
        raise OSError(code, f"cannot {action}: {os.strerror(code)}")


def unshare(namespaces: int) -> None:
    _check(_libc.unshare(namespaces), "make namespaces")


def join_network(namespace_fd: int) -> None:
    """Moves the calling thread, and no other."""
    _check(_libc.setns(namespace_fd, NEW_NET), "join the lab's network")


def mount(source: str | Path, target: str | Path, kind: str = "", flags: int = 0, options: str = "") -> None:
    names = map(os.fsencode, (source, target, kind))
    _check(_libc.mount(*names, ctypes.c_ulong(flags), os.fsencode(options)), f"mount {source} on {target}")


def detach(target: str) -> None:
    _check(_libc.umount2(os.fsencode(target), _DETACH), f"unmount {target}")
