"""What is mounted where, and which mounts are copies of which."""

import os
import re
from collections.abc import Iterable
from functools import lru_cache

from msgspec import Struct

from nodeagent.host.paths import is_within, outermost

MOUNT_TABLE = "/proc/self/mountinfo"


class MountEntry(Struct, frozen=True):
    id: int
    root: str  # the directory of the filesystem that is mounted
    point: str
    filesystem: str
    options: tuple[str, ...]  # the filesystem's own
    parent: int = 0
    device: str = ""  # major:minor
    peers: int = 0  # the group with which it shares mounts and unmounts
    master: int = 0  # the group from which it only receives them


def read_mount_table(if_it_has: str = "") -> list[MountEntry]:
    """Empty if that text is nowhere in it, which spares the parsing."""
    table = _read()
    return [_parse(line) for line in table.split("\n") if line] if _escaped(if_it_has) in table else []


def mounts_of_types(prefixes: tuple[str, ...]) -> list[MountEntry]:
    """The table is long and changes with every container, so it is searched before it is parsed."""
    table, marks = _read(), re.compile(f" - (?:{'|'.join(map(re.escape, prefixes))})")
    lines = filter(marks.search, table.split("\n")) if marks.search(table) else ()
    return [entry for entry in map(_parse, lines) if entry.filesystem.startswith(prefixes)]


def mount_at(point: str) -> MountEntry | None:
    """The last mount at a path without links."""
    field = _escaped(point)
    lines = (_parse(line) for line in reversed(_read().split("\n")) if field in line)
    return next((entry for entry in lines if entry.point == point), None)


def _read() -> str:
    with open(MOUNT_TABLE, "rb", buffering=0) as file:
        return os.fsdecode(file.readall())


@lru_cache(maxsize=256)  # a pod's end reads the table twice, and few lines change in between
def _parse(line: str) -> MountEntry:
    fields = line.split(" ")
    dash = fields.index("-", 6)
    if "\\" in line:
        fields = [_unescaped(field) for field in fields]
    tags = dict(tag.partition(":")[::2] for tag in fields[6:dash]) if dash > 6 else {}
    return MountEntry(
        id=int(fields[0]),
        root=fields[3],
        point=fields[4],
        filesystem=fields[dash + 1],
        options=tuple(fields[-1].split(",")),
        parent=int(fields[1]),
        device=fields[2],
        peers=int(tags.get("shared", 0)),
        master=int(tags.get("master", 0)),
    )


def _escaped(field: str) -> str:
    return re.sub(r"[ \t\n\\]", lambda special: f"\\{ord(special[0]):03o}", field)


def _unescaped(field: str) -> str:
    return os.fsdecode(
        re.sub(rb"\\([0-7]{3})", lambda escape: bytes([int(escape[1], 8)]), os.fsencode(field))
    )


def mount_id(descriptor: int) -> int:
    """Unlike the device number, this tells a bind mount from the filesystem that it came from."""
    with open(f"/proc/self/fdinfo/{descriptor}", "rb", buffering=0) as file:
        return int(file.read(4096).partition(b"mnt_id:")[2].split()[0])


class Propagation:
    """Where a folder can be seen through several mounts, as when it is a bind mount, the kernel repeats each
    mount below it in all of them, and an unmount takes the copies along. No I/O.
    """

    def __init__(self, table: Iterable[MountEntry]) -> None:
        self._entries = {entry.id: entry for entry in table}

    def points_in(self, folder: str, holder: int) -> list[str]:
        """The outermost mount points in a folder, and in its other views. `holder` is its parent's mount."""
        name = os.path.basename(folder)  # in every view; the table is long, and few lines have it
        named = [entry for entry in self._entries.values() if name in entry.point]
        own = {entry.point for entry in named if is_within(entry.point, folder)}
        copies: set[str] = set()
        if mount := self._entries.get(holder):
            place = _rebased(folder, mount.point, mount.root)
            copies = {
                entry.point
                for entry in named
                if (parent := self._entries.get(entry.parent))
                and parent.device == mount.device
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
