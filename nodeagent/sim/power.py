"""What a disk keeps through a power cut.

As on ext4 and XFS, changes of names and sizes reach the disk in order, so those up to some moment survive,
and an fsync commits all before it. A file's data follows later: unless flushed, it may come back empty.
"""

from collections.abc import Callable
from copy import copy

from nodeagent.sim.tree import Inode

WRITEBACK_SECONDS = 35  # Linux: dirty_expire_centisecs, and one round of the flusher


class DiskCheckpoint:
    def __init__(self, top: Inode) -> None:
        self._disk = top.disk
        self._entries: list[tuple[Inode, Inode]] = []  # each, with a copy of how it was
        pending = [top]
        while pending:
            entry = pending.pop()
            was = copy(entry)
            was.children, was.data = dict(entry.children), entry.data[:]
            self._entries.append((entry, was))
            pending.extend(entry.children.values())

    def restore(self, now: float, is_lost: Callable[[], bool]) -> int:
        """Returns how many files have lost their data."""
        emptied = 0
        for entry, was in self._entries:
            entry.children, entry.data, entry.size = dict(was.children), was.data[:], was.size
            entry.mode, entry.uid, entry.gid = was.mode, was.uid, was.gid
            if entry.size and now - was.dirty_since < WRITEBACK_SECONDS and is_lost():
                entry.data, entry.size = bytearray(), 0
                emptied += 1
            entry.dirty_since = float("-inf")
        self._disk.used = sum(entry.size for entry, _ in self._entries)
        self._disk.inodes_used = len(self._entries) - 1
        return emptied
