"""What the mount table says about the copies of mounts. No I/O.

Where a folder can be seen through several mounts, as when it is a bind mount, the kernel repeats each
mount below it in all of them, and an unmount takes the copies along.
"""

from collections.abc import Iterable

from nodeagent.host.mount_table import MountEntry
from nodeagent.host.paths import is_within, outermost


class Propagation:
    def __init__(self, table: Iterable[MountEntry]) -> None:
        self._entries = {entry.id: entry for entry in table}

    def points_in(self, folder: str, holder: int) -> list[str]:
        """The outermost mount points in a folder, and in its other views. `holder` is its parent's mount."""
        own = {entry.point for entry in self._entries.values() if is_within(entry.point, folder)}
        copies: set[str] = set()
        if mount := self._entries.get(holder):
            place = _rebased(folder, mount.point, mount.root)
            copies = {
                entry.point
                for entry, parent in self._with_parents()
                if parent.device == mount.device
                and not is_within(parent.root, place)  # that is a bind of a part, and may be anyone's
                and is_within(_rebased(entry.point, parent.point, parent.root), place)
            }
        return [*outermost(own), *outermost(copies - own)]

    def has_mounts_in(self, point: str) -> bool:
        return any(is_within(parent.point, point) for _, parent in self._with_parents())

    def reaches_beyond(self, point: str, doomed: Iterable[str]) -> bool:
        """Whether unmounting a mount with those within it could take along one that is not doomed."""
        below = tuple(f"{path}/" for path in doomed)
        spared = [entry for entry in self._entries.values() if not f"{entry.point}/".startswith(below)]
        inner = {
            (parent.peers, _rebased(entry.point, parent.point, parent.root))
            for entry, parent in self._with_parents()
            if parent.peers and is_within(parent.point, point)
        }
        if not inner:  # but a peer could hand it one at any moment
            groups = {entry.peers for entry in self._entries.values() if entry.peers and entry.point == point}
            return any(entry.peers in groups for entry in spared)
        return any(
            (group, _rebased(entry.point, parent.point, parent.root)) in inner
            for entry in spared
            if (parent := self._entries.get(entry.parent))
            for group in (parent.peers, parent.master)
        )

    def _with_parents(self) -> Iterable[tuple[MountEntry, MountEntry]]:
        entries = self._entries
        return ((entry, entries[entry.parent]) for entry in entries.values() if entry.parent in entries)


def _rebased(path: str, old: str, new: str) -> str:
    return f"{new.rstrip('/')}/{path.removeprefix(old).lstrip('/')}".rstrip("/") or "/"
