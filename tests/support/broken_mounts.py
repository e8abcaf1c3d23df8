"""Mounts that hang or are dead. For use inside a lab."""

import ctypes
import os
import stat


def hung_mount(path):
    """A FUSE mount, on a folder or a file, whose daemon never answers. Close the result, and it has died."""
    daemon = os.open("/dev/fuse", os.O_RDWR)
    options = f"fd={daemon},rootmode={stat.S_IFMT(os.stat(path).st_mode):o},user_id=0,group_id=0,allow_other"
    libc = ctypes.CDLL(None, use_errno=True)
    if libc.mount(b"share", os.fsencode(path), b"fuse", 0, options.encode()):
        raise OSError(ctypes.get_errno(), "cannot mount FUSE", str(path))
    return daemon
