"""A configuration, as pieces that can be taken away. `spell.render` makes files and flags of it."""

from typing import Any

from msgspec import Struct

CONFIG, FLAGS = "--config", "flags"  # any other place is the name of a drop-in


class Entry(Struct, frozen=True, omit_defaults=True):
    """One setting, given once."""

    place: str
    name: str  # a dotted field; in FLAGS, the flag
    value: Any
    spelling: int = 0  # the seed of an odd way to write it; 0 for the plain one


class Configuration(Struct, frozen=True, omit_defaults=True):
    entries: tuple[Entry, ...] = ()
    files: dict[str, tuple[str, ...]] = {}  # each place that is a file -> the quirks of its layout
    links: tuple[str, ...] = ()  # the drop-ins that are links to files elsewhere
