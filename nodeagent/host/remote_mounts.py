"""Mounts that a daemon or another machine serves. When it hangs, every path on them does."""

import os
import select
from collections.abc import Collection, Mapping

from nodeagent.host.mount_table import MOUNT_TABLE, read_mount_table

_SERVED = (
    *("fuse", "autofs", "9p", "virtiofs", "vboxsf"),
    *("nfs", "cifs", "smb3", "afs", "ceph", "lustre", "gpfs", "beegfs", "gfs2", "ocfs2"),
)
_KERNELS_OWN = ("fusectl", "nfsd")
_MOST_LINKS = 40  # as in the kernel


class RemoteMounts:
    def __init__(self) -> None:
        self._points: dict[str, int] | None = None
        self._table = open(MOUNT_TABLE, "rb", buffering=0)  # noqa: SIM115
        self._changes = select.poll()
        self._changes.register(self._table, select.POLLPRI)

    def __del__(self) -> None:
        self._table.close()

    def mount_points(self) -> Mapping[str, int]:
        """Each with its mount's ID, which is not given out again while a call is stuck in that mount."""
        if self._changes.poll(0) or self._points is None:
            self._points = {
                entry.point: entry.id
                for entry in read_mount_table()
                if entry.filesystem.startswith(_SERVED) and entry.filesystem not in _KERNELS_OWN
            }
        return self._points


def share_on_the_way_to(path: str, shares: Collection[str]) -> str:
    """The last of them that a path enters, or "". Touches none, so follows links only up to the first."""
    place, names, links = "/", os.path.abspath(path).split("/")[::-1], 0
    while names and links < _MOST_LINKS:
        entry = os.path.normpath(os.path.join(place, names.pop()))
        if entry in shares and entry != "/":
            whole = os.path.normpath(os.path.join(entry, *names[::-1]))
            inner = (share for share in shares if f"{whole}/".startswith(f"{share}/"))
            return max(inner, key=len, default=entry)  # autofs holds the shares of many servers
        if os.path.islink(entry):
            target = os.readlink(entry)
            names += target.split("/")[::-1]
            place, links = "/" if target.startswith("/") else place, links + 1
        else:
            place = entry
    return ""
