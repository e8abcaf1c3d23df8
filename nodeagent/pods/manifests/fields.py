"""The table of Pod fields, read from fields.txt."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal, cast

from msgspec import Struct

from nodeagent.documents import KeyPath

Fate = Literal["supported", "refused", "ignored", "gate", "inherited"]
StaticFate = Literal["", "rejected", "ignored"]
Mapping = dict[str, Any]
Gates = frozenset[str]  # the feature gates that are on
NO_GATES: Gates = frozenset()

_TYPE = re.compile(r"(\*)?(\[\]|map\[)?([\w|]+)\]?(!)?(?:=(.*))?")


class PodField(Struct, frozen=True):
    type: str  # of the value, or of each member of a list or map
    shape: Literal["one", "list", "map"]
    keeps_zero: bool
    required: bool
    default: Any  # None: there is none
    fate: Fate
    static_fate: StaticFate  # empty: the same as `fate`
    gate: str
    note: str

    def is_acted_on(self, gates: Gates) -> bool:
        return self.fate == "supported" or self.gate in gates


def _field(spelling: str, fate: str = "inherited", note: str = "") -> PodField:
    parts = _TYPE.fullmatch(spelling)
    assert parts, spelling
    pointer, collection, name, required, default = parts.groups()
    if default is not None and name != "quantity" and re.fullmatch(r"\d+|true|\{\}", default):
        default = json.loads(default)
    fate, _, static_fate = fate.partition("/")
    fate, _, gate = fate.partition(":")
    return PodField(
        name,
        "one" if not collection else "list" if collection == "[]" else "map",
        bool(pointer),
        bool(required),
        default,
        cast(Fate, fate),
        cast(StaticFate, static_fate),
        gate,
        note,
    )


def _read_table() -> dict[str, dict[str, PodField]]:
    types: dict[str, dict[str, PodField]] = {}
    for line in Path(__file__).with_name("fields.txt").read_text(encoding="utf-8").splitlines():
        if line.startswith("["):
            type_name, _, base = line.strip("[]").partition(" ")
            fields = types[type_name] = dict(types[base]) if base else {}
        elif line and not line.startswith("#"):
            name, *columns = line.split(maxsplit=3)
            fields[name] = _field(*columns)
    return types


TYPES = _read_table()


def parts(
    type_name: str, value: Mapping, path: KeyPath = (), gates: Gates = NO_GATES
) -> Iterator[tuple[str, Mapping, KeyPath]]:
    """A well-typed value and every object inside the fields that we act on, each with its type and path."""
    yield type_name, value, path
    for name, member in value.items():
        field = TYPES[type_name].get(name)
        if field is None or field.type not in TYPES or not field.is_acted_on(gates):
            continue
        if field.shape == "one":
            yield from parts(field.type, member, (*path, name), gates)
        else:
            for index, item in enumerate(member):
                yield from parts(field.type, item, (*path, name, index), gates)
