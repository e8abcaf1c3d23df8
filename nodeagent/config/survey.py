"""What one file tries to set, and which of its keys are not fields."""

from typing import Any

from nodeagent.config.decode import ITEM_KEYS, match_key
from nodeagent.config.fields import FIELDS, FLAGS, MAP_TYPES, OBJECT_TYPES, ConfigField, members
from nodeagent.config.sources import HEADER, File
from nodeagent.config.spelling import closest, did_you_mean
from nodeagent.config.values import Assignment
from nodeagent.documents import KeyPath
from nodeagent.model.problem import Problem

_MOST_UNKNOWN_KEYS = 50  # each suggestion costs a search, and a wrong file may hold thousands


class FieldWalker:
    def __init__(self, file: File) -> None:
        self._file = file
        self.assignments: list[Assignment] = []
        self.warnings: list[Problem] = []
        content = {key: value for key, value in file.document.value.items() if not match_key(key, HEADER)}
        self._object(content, "", ())

    def _object(self, tree: dict[str, Any], parent: str, at: KeyPath) -> None:
        fields = members(parent)
        for key, value in tree.items():
            if name := self._resolve((*at, key), fields):
                self._field(fields[name], value, (*at, key))

    def _field(self, field: ConfigField, value: Any, at: KeyPath) -> None:
        if isinstance(value, dict) and field.type in OBJECT_TYPES:
            self._object(value, field.name, at)
        elif isinstance(value, dict) and value and field.type in MAP_TYPES:
            for key, entry in value.items():
                self._assign((*field.path, key), entry, (*at, key))
        else:
            self._assign(field.path, value, at)
        if isinstance(value, list) and field.type in ITEM_KEYS:
            for index, item in enumerate(value):
                for key in item if isinstance(item, dict) else ():
                    self._resolve((*at, index, key), ITEM_KEYS[field.type])

    def _assign(self, path: KeyPath, value: Any, at: KeyPath) -> None:
        is_blank = value is None and at in self._file.document.blanks
        self.assignments.append(Assignment(path, value, self._file.origin(at), is_blank))

    def _resolve(self, at: KeyPath, known: dict[str, Any]) -> str:
        """The name under which the key counts, or "" if it is ignored."""
        key = str(at[-1])
        if key in known:
            return key
        name = match_key(key, known)
        if name and self._file.is_drop_in:
            # The right spelling is already there if the field has a default.
            outcome = (
                f"overrides {name} in every file" if key > name else f"loses to {name}, even to its default"
            )
            self._warn(at, f"wrong letter case: this spelling {outcome}", f"Write {name}.")
            return name
        if name:
            self._warn(at, "wrong letter case, so it is ignored", f"Write {name}.")
        elif len(self.warnings) < _MOST_UNKNOWN_KEYS:
            self._warn(at, "unknown field, so it is ignored", _suggestion(key, known))
        return ""

    def _warn(self, at: KeyPath, message: str, remedy: str) -> None:
        self.warnings.append(self._file.origin(at).problem(at, message, remedy))


def _suggestion(key: str, siblings: dict[str, Any]) -> str:
    if key in FIELDS and "." in key:
        return f"Nest it: {': {'.join(key.split('.'))}: ...{'}' * key.count('.')}"
    if elsewhere := [field for field in FIELDS.values() if field.path[-1] == key and not field.flag_only]:
        parents = (".".join(field.path[:-1]) for field in elsewhere)
        return (
            f"It belongs {' or '.join(f'under {name}' if name else 'at the top level' for name in parents)}."
        )
    if advice := did_you_mean(key, siblings):
        return advice
    if flag := closest(key, FLAGS):
        field = FLAGS[flag]
        return f"Did you mean the flag {flag}?" if field.flag_only else f"Did you mean {field.name}?"
    return f"The fields here are {', '.join(siblings)}." if len(siblings) < 8 else "Remove it."
