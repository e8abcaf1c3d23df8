"""What is mounted where."""

import os
import re

from msgspec import Struct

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


def read_mount_table() -> list[MountEntry]:
    with open(MOUNT_TABLE, "rb") as file:
        return [_parse(line) for line in file]


def filesystem_at(point: str) -> str:
    """The type of the last mount at a path without links. A full node's table is long, so it is searched."""
    with open(MOUNT_TABLE, "rb") as file:
        table = file.read()
    field = re.sub(rb"[ \t\n\\]", lambda special: b"\\%03o" % special[0][0], os.fsencode(point))
    lines = (_parse(line) for line in reversed(table.split(b"\n")) if field in line)
    return next((entry.filesystem for entry in lines if entry.point == point), "")


def _parse(line: bytes) -> MountEntry:
    fields = line.rstrip(b"\n").split(b" ")
    dash = fields.index(b"-", 6)
    tags = dict(tag.partition(b":")[::2] for tag in fields[6:dash])
    return MountEntry(
        id=int(fields[0]),
        root=_text(fields[3]),
        point=_text(fields[4]),
        filesystem=_text(fields[dash + 1]),
        options=(*_text(fields[-1]).split(","),),
        parent=int(fields[1]),
        device=fields[2].decode(),
        peers=int(tags.get(b"shared", 0)),
        master=int(tags.get(b"master", 0)),
    )


def _text(field: bytes) -> str:
    if b"\\" in field:
        field = re.sub(rb"\\([0-7]{3})", lambda escape: bytes([int(escape[1], 8)]), field)
    return os.fsdecode(field)


def mount_id(descriptor: int) -> int:
    """Unlike the device number, this tells a bind mount from the filesystem that it came from."""
    with open(f"/proc/self/fdinfo/{descriptor}", "rb", buffering=0) as file:
        return int(file.read(4096).partition(b"mnt_id:")[2].split()[0])
