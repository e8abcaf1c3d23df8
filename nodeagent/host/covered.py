"""Measuring a folder that a mount covers. What was written there before still fills the disk."""

import ctypes
import os

from nodeagent.host.descriptors import path_of
from nodeagent.host.seam import TreeUsage
from nodeagent.host.trees import tree_usage

_OPEN_TREE = 428  # on every architecture that Kubernetes runs on, since Linux 5.2
_OPEN_TREE_CLONE = 1
_AT_FDCWD = -100

_libc = ctypes.CDLL(None, use_errno=True)


def covered_usage(path: str) -> TreeUsage:
    """Through a detached copy of the parent's mount, which has none of the mounts below it."""
    parent, name = os.path.split(path)
    copy = _libc.syscall(_OPEN_TREE, _AT_FDCWD, os.fsencode(parent), _OPEN_TREE_CLONE | os.O_CLOEXEC)
    if copy < 0:
        code = ctypes.get_errno()
        raise OSError(code, f"cannot look beneath the mount on it: {os.strerror(code)}", path)
    try:
        return tree_usage(f"{path_of(copy)}/{name}")
    finally:
        os.close(copy)
