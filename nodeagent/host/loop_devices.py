"""Loop devices that only hold another device open, so that its number is not given to a third."""

import errno
import fcntl
import glob
import os
from contextlib import suppress

from nodeagent.host.descriptors import opened

_SET_FD, _CLEAR_FD, _GET_FREE = 0x4C00, 0x4C01, 0x4C82
_TRIES = 20  # another process may take the free one first


def attach_loop(path: str) -> None:
    """Does nothing if there is one."""
    if _loops_on(path):
        return
    with opened(path, os.O_RDONLY) as backing, opened("/dev/loop-control", os.O_RDWR) as control:
        for tries_left in reversed(range(_TRIES)):
            try:
                with opened(f"/dev/loop{fcntl.ioctl(control, _GET_FREE)}", os.O_RDONLY) as loop:
                    fcntl.ioctl(loop, _SET_FD, backing)
                return
            except OSError as error:
                if error.errno != errno.EBUSY or not tries_left:
                    raise


def detach_loops(path: str) -> None:
    for device in _loops_on(path):
        with opened(device, os.O_RDONLY) as loop:
            fcntl.ioctl(loop, _CLEAR_FD)


def _loops_on(path: str) -> list[str]:
    """Once a bound device file has been removed, as by udev, the kernel marks the path."""
    real, found = os.fsencode(os.path.realpath(path)), []
    for name in glob.glob("/sys/block/loop*/loop/backing_file"):
        with suppress(OSError), open(name, "rb") as file:  # another's may go meanwhile
            if file.read().removesuffix(b"\n").removesuffix(b" (deleted)") == real:
                found.append(f"/dev/{name.split('/')[3]}")
    return found
