"""Mounts that hang or are dead. `hung_mount` is for use inside a lab."""

import ctypes
import os
import stat
import sys

from tests.support.waiting import wait_until

_DAEMON = """import runpy, signal, sys
sys.path.append(sys.argv[1].removesuffix("/tests/support/broken_mounts.py"))
runpy.run_path(sys.argv[1])["hung_mount"](sys.argv[2])
signal.pause()
"""


def hung_mount(path):
    """A FUSE mount, on a folder or a file, whose daemon never answers. Close the result, and it has died."""
    daemon = os.open("/dev/fuse", os.O_RDWR)
    options = f"fd={daemon},rootmode={stat.S_IFMT(os.stat(path).st_mode):o},user_id=0,group_id=0,allow_other"
    libc = ctypes.CDLL(None, use_errno=True)
    if libc.mount(b"share", os.fsencode(path), b"fuse", 0, options.encode()):
        raise OSError(ctypes.get_errno(), "cannot mount FUSE", str(path))
    return daemon


def hang(lab, path):
    """From outside: a hung mount in a lab. Returns its daemon, whose `kill` makes it a dead one."""
    daemon = lab.spawn(sys.executable, "-c", _DAEMON, __file__, str(path), log="hung-mount")
    is_mounted = lambda: f" {path} " in lab.run("cat", "/proc/self/mountinfo").stdout  # noqa: E731
    wait_until(is_mounted, f"the mount at {path}")
    return daemon
