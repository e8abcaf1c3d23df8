"""Mounts that hang, are dead or go stale. `hung_mount` and `Share` are for use inside a lab."""

import ctypes
import errno
import os
import stat
import struct
import sys
import threading

from nodeagent.testing import wait_until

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


class Share:
    """A FUSE mount in which every name is the same folder. As on NFS, handles of a former one are stale."""

    _LOOKUP, _FORGET, _GETATTR, _INIT, _BATCH_FORGET = 1, 2, 3, 26, 42

    def __init__(self, path):
        self.folder = 2  # its inode; the top has 1
        threading.Thread(target=self._serve, args=[hung_mount(path)], daemon=True).start()

    def replace_folder(self):
        self.folder += 1

    def _serve(self, daemon):
        while True:
            _, call, number, inode = struct.unpack_from("IIQQ", os.read(daemon, 1 << 20))
            if call not in (self._FORGET, self._BATCH_FORGET):
                error, body = self._answer(call, inode)
                os.write(daemon, struct.pack("IiQ", 16 + len(body), -error, number) + body)

    def _answer(self, call, inode):
        attributes = lambda inode: struct.pack("Q52xII20x", inode, stat.S_IFDIR | 0o755, 2)  # noqa: E731
        if call == self._INIT:
            return 0, struct.pack("II56x", 7, 26)
        if inode not in (1, self.folder):
            return errno.ESTALE, b""
        if call == self._LOOKUP:
            return 0, struct.pack("Q32x", self.folder) + attributes(self.folder)
        return (0, bytes(16) + attributes(inode)) if call == self._GETATTR else (errno.ENOSYS, b"")


def hang(lab, path):
    """From outside: a hung mount in a lab. Returns its daemon, whose `kill` makes it a dead one."""
    daemon = lab.spawn(sys.executable, "-c", _DAEMON, __file__, str(path), log="hung-mount")
    is_mounted = lambda: f" {path} " in lab.run("cat", "/proc/self/mountinfo").stdout  # noqa: E731
    wait_until(is_mounted, f"the mount at {path}")
    return daemon
