"""Layers --config and the drop-ins, and writes values back as the tree that /configz shows."""

import os
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from msgspec.structs import replace

from nodeagent.config import defaults
from nodeagent.config.decode import decode
from nodeagent.config.fields import FIELDS, OBJECT_TYPES, ConfigField, members
from nodeagent.config.sources import File
from nodeagent.config.values import DEFAULT, Values
from nodeagent.documents import KeyPath


def read_base(file: File | None, gates_from_flags: Mapping[str, bool], offline: bool) -> Values:
    if file is None:
        return defaults.without_config_file()
    values = decode(file.document.value, file.origin, merged=False)
    defaults.fill_defaults(values, gates_from_flags)
    defaults.fill_hard_thresholds(values)
    for name, value in list(values.by_name.items()):
        if FIELDS[name].type == "path" and value and not os.path.isabs(value):
            if offline:  # where the file will lie is not known
                note = "starts from the directory of --config"
                values.put(name, value, replace(values.origin(name), note=note))
            else:
                values.by_name[name] = os.path.abspath(os.path.join(os.path.dirname(file.path), value))
    return values


def merge_drop_ins(base: Values, drop_ins: Sequence[File], gates_from_flags: Mapping[str, bool]) -> Values:
    """Types are checked only at the end, so a later file can replace a bad value."""
    tree, origins = as_tree(base), dict(base.origins)
    for file in drop_ins:
        tree = merge_patch(tree, file.document.value)
        origins.update((path, file.origin(path)) for path in _paths(file.document.value, ()))
    values = decode(tree, lambda path: origins.get(path, DEFAULT), merged=True)
    defaults.fill_defaults(values, gates_from_flags)
    return values


def merge_patch(target: Any, patch: Any) -> Any:
    """RFC 7386: mappings merge by key, null deletes, anything else replaces."""
    if not isinstance(patch, dict):
        return patch
    merged = dict(target) if isinstance(target, dict) else {}
    for key, value in patch.items():
        if value is None:
            merged.pop(key, None)
        else:
            merged[key] = merge_patch(merged.get(key), value)
    return merged


def as_tree(values: Values, parent: str = "") -> dict[str, Any]:
    tree = {}
    for key, field in members(parent).items():
        value = values.get(field.name)
        if field.type in OBJECT_TYPES:
            if field.type == "object" or value is not None:
                tree[key] = as_tree(values, field.name)
        elif _is_shown(field, value):
            tree[key] = dict(sorted(value.items())) if isinstance(value, dict) else value
    return tree


def _is_shown(field: ConfigField, value: Any) -> bool:
    return value is not None and (field.keeps_zero or bool(value))


def _paths(value: Any, at: KeyPath) -> Iterator[KeyPath]:
    yield at
    if isinstance(value, dict | list):
        for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _paths(inner, (*at, key))
