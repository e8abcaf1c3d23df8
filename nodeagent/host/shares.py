"""Mounts that a daemon or another machine serves. When it hangs, every path on them does."""

import os
import select
from collections.abc import Collection

from nodeagent.host.mount_table import MOUNT_TABLE, read_mount_table

_SERVED = (
    *("fuse", "autofs", "9p", "virtiofs", "vboxsf"),
    *("nfs", "cifs", "smb3", "afs", "ceph", "lustre", "gpfs", "beegfs", "gfs2", "ocfs2"),
)
_KERNELS_OWN = ("fusectl", "nfsd")
_MOST_LINKS = 40  # as in the kernel


class Shares:
    def __init__(self) -> None:
        self._points: frozenset[str] | None = None
        self._table = open(MOUNT_TABLE, "rb", buffering=0)  # noqa: SIM115
        self._changes = select.poll()
        self._changes.register(self._table, select.POLLPRI)

    def __del__(self) -> None:
        self._table.close()

    def mount_points(self) -> frozenset[str]:
        if self._changes.poll(0) or self._points is None:
            self._points = frozenset(
                entry.point
                for entry in read_mount_table()
                if entry.filesystem.startswith(_SERVED) and entry.filesystem not in _KERNELS_OWN
            )
        return self._points


def share_on_the_way_to(path: str, shares: Collection[str]) -> str:
    """The first of them that a path enters, through links too, or "". Touches none of them."""
    place, names, links = "/", os.path.abspath(path).split("/")[::-1], 0
    while names and links < _MOST_LINKS:
        entry = os.path.normpath(os.path.join(place, names.pop()))
        if entry in shares and entry != "/":
            return entry
        if os.path.islink(entry):
            target = os.readlink(entry)
            names += target.split("/")[::-1]
            place, links = "/" if target.startswith("/") else place, links + 1
        else:
            place = entry
    return ""
