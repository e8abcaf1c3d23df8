"""Checks a file's keys and values against the fields. As in the kubelet, nothing is converted."""

from collections.abc import Callable, Iterable
from typing import Any

from nodeagent.config.fields import FIELDS, FLAGS, MAP_TYPES, OBJECT_TYPES, ConfigField, members
from nodeagent.config.sources import HEADER, File
from nodeagent.config.spelling import closest, did_you_mean, quoted
from nodeagent.config.values import DEFAULT, Assignment, Origin, Values
from nodeagent.config.warnings import WarningName
from nodeagent.documents import KeyPath, format_path
from nodeagent.model.problem import NamedWarning, Problem, Refusal
from nodeagent.model.quantity import canonical_quantity
from nodeagent.model.times import format_duration, parse_duration

INTEGER_RANGES = {"int32": range(-(2**31), 2**31), "int64": range(-(2**63), 2**63), "uint32": range(2**32)}

# For each list of objects: its items' keys, their types, and what /configz shows for one left out.
_OMITTED = object()
ITEM_KEYS: dict[str, dict[str, tuple[str, object]]] = {
    "taints": {
        "key": ("string", ""),
        "value": ("string", _OMITTED),
        "effect": ("string", ""),
        "timeAdded": ("string", _OMITTED),
    },
    "vmodule": {"filePattern": ("string", ""), "verbosity": ("uint32", 0)},
    "periods": {"priority": ("int32", 0), "shutdownGracePeriodSeconds": ("int64", 0)},
    "memory": {"numaNode": ("int32", 0), "limits": ("quantities", None)},
}
_ENTRY_TYPES = {
    "map": "string",
    "options": "string",
    "thresholds": "string",
    "headers": "strings",
    "gates": "bool",
    "quantities": "quantity",
}
_NULL_MEANS = {"string": "", "bool": False, "quantity": "0"}
_NULLABLE_DURATIONS = (
    "cpuCFSQuotaPeriod",
    "containerLogMonitorInterval",
    "crashLoopBackOff.maxContainerRestartPeriod",
)


_MOST_UNKNOWN_KEYS = 50  # each suggestion costs a search, and a wrong file may hold thousands


def decode(tree: dict[str, Any], origin_of: Callable[[KeyPath], Origin], *, merged: bool) -> Values:
    """Unknown keys are dropped. In a tree that drop-ins were `merged` into, letter case does not matter."""
    decoder = _Decoder(origin_of, merged)
    decoder.read_object(tree, "", ())
    if decoder.problems:
        raise Refusal(*decoder.problems)
    return decoder.values


def match_key(key: str, known: Iterable[str]) -> str:
    """The known key that differs from this one in letter case at most, or ""."""
    return next((name for name in known if name.lower() == key.lower()), "")


class _Decoder:
    def __init__(self, origin_of: Callable[[KeyPath], Origin], merged: bool) -> None:
        self._origin_of = origin_of
        self._merged = merged
        self.values = Values()
        self.problems: list[Problem] = []

    def read_object(self, tree: dict[str, Any], parent: str, at: KeyPath) -> None:
        fields = members(parent)
        for key, name in self._known_keys(tree, fields):
            field, raw = fields[name], tree[key]
            if raw is None and (field.type != "duration" or field.name in _NULLABLE_DURATIONS):
                continue
            value = self._convert(raw, field.type, (*at, key))
            if value is not None and field.type in OBJECT_TYPES:
                self.values.by_name.update({field.name: {}} if field.type == "optional" else {})
                self.read_object(value, field.name, (*at, key))
            elif value is not None:
                self._store(field, value, (*at, key))

    def _known_keys(self, tree: dict[str, Any], known: dict[str, Any]) -> list[tuple[str, str]]:
        if not self._merged:
            return [(key, key) for key in tree if key in known]
        # The kubelet writes the merged tree out with sorted keys, so the last spelling wins.
        return [(key, name) for key in sorted(tree) if (name := match_key(key, known))]

    def _store(self, field: ConfigField, value: Any, at: KeyPath) -> None:
        inner: Iterable[str | int] = range(len(value)) if isinstance(value, list) else ()
        if field.type in MAP_TYPES:
            inner, value = list(value), self.values.get(field.name, {}) | value
        self.values.by_name[field.name] = value
        for suffix in [(), *((key,) for key in inner)]:
            self.values.origins.pop((*field.path, *suffix), None)
            if (origin := self._origin_of((*at, *suffix))) != DEFAULT:
                self.values.origins[(*field.path, *suffix)] = origin

    def _convert(self, raw: Any, type: str, at: KeyPath) -> Any:
        """None if the value was refused."""
        try:
            if type in OBJECT_TYPES:
                return _mapping(raw)
            if type in _ENTRY_TYPES:
                return {key: self._entry(raw[key], _ENTRY_TYPES[type], (*at, key)) for key in _mapping(raw)}
            if type == "strings":
                return [self._entry(item, "string", (*at, i)) for i, item in enumerate(_list(raw))]
            if type in ITEM_KEYS:
                return [self._item(item, type, (*at, i)) for i, item in enumerate(_list(raw))]
            # Merging rewrites the JSON number 7.0 as 7.
            whole = self._merged and isinstance(raw, float) and raw.is_integer()
            return _scalar(int(raw) if whole else raw, type)
        except ValueError as error:
            self.problems.append(self._origin_of(at).problem(at, *error.args))
            return None

    def _entry(self, raw: Any, type: str, at: KeyPath) -> Any:
        return _NULL_MEANS.get(type) if raw is None else self._convert(raw, type, at)

    def _item(self, raw: Any, type: str, at: KeyPath) -> dict[str, Any]:
        tree = self._entry(raw, "object", at) or {}
        keys = ITEM_KEYS[type]
        item = {name: unset for name, (_, unset) in keys.items()}
        for key, name in self._known_keys(tree, keys):
            if tree[key] not in (None, "") or (tree[key] == "" and keys[name][0] != "string"):
                item[name] = self._convert(tree[key], keys[name][0], (*at, key))
        return {name: value for name, value in item.items() if value is not _OMITTED}


def _mapping(raw: Any) -> dict[str, Any]:
    if not isinstance(raw, dict):
        raise ValueError(f"expected a mapping, found {quoted(raw)}", "Write indented 'key: value' lines.")
    return raw


def _list(raw: Any) -> list[Any]:
    if not isinstance(raw, list):
        raise ValueError(
            f"expected a list, found {quoted(raw)}", "Put it in [ ], or start each item with '- '."
        )
    return raw


def _scalar(raw: Any, type: str) -> Any:
    is_number = isinstance(raw, int | float) and not isinstance(raw, bool)
    unquote = "Write it without quotes or a unit." if isinstance(raw, str) else ""
    if type == "bool":
        if not isinstance(raw, bool):
            raise ValueError(f"expected true or false, found {quoted(raw)}", "Write one, without quotes.")
        return raw
    if type == "float":
        if not is_number:
            raise ValueError(f"expected a number, found {quoted(raw)}", unquote)
        return raw
    if type in INTEGER_RANGES or (type == "interval" and is_number):
        allowed = INTEGER_RANGES.get(type, INTEGER_RANGES["int64"])
        if not is_number or isinstance(raw, float):
            raise ValueError(f"expected a whole number, found {quoted(raw)}", unquote)
        if raw not in allowed:
            raise ValueError(f"{quoted(raw)} is not between {allowed[0]} and {allowed[-1]}")
        return raw
    if type == "quantity":
        return canonical_quantity(raw if is_number else _text(raw).strip())
    return _duration(raw) if type in ("duration", "interval") else _text(raw)


def _duration(raw: Any) -> str:
    if not isinstance(raw, str):
        raise ValueError(
            f"expected a duration, found {quoted(raw)}", "Give it a unit, as in 90s, 5m or 1h30m."
        )
    return format_duration(parse_duration(raw))


def _text(raw: Any) -> str:
    if isinstance(raw, bool):
        remedy = "Put it in quotes: YAML reads y, n, yes, no, on and off as true or false."
        raise ValueError(f"expected text, found {quoted(raw)}", remedy)
    if not isinstance(raw, str):
        remedy = f'Put it in quotes: "{raw}".' if isinstance(raw, int | float) else ""
        raise ValueError(f"expected text, found {quoted(raw)}", remedy)
    return raw


class FieldWalker:
    """What one file tries to set, and which of its keys are not fields."""

    def __init__(self, file: File) -> None:
        self._file = file
        self.assignments: list[Assignment] = []
        self.warnings: list[NamedWarning] = []
        self._unknown_keys = 0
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
            self._warn(
                WarningName.LETTER_CASE, at, f"wrong letter case: this spelling {outcome}", f"Write {name}."
            )
            return name
        if name:
            self._warn(WarningName.LETTER_CASE, at, "wrong letter case, so it is ignored", f"Write {name}.")
        else:
            self._warn_of_unknown(at, known)
        return ""

    def _warn_of_unknown(self, at: KeyPath, known: dict[str, Any]) -> None:
        from nodeagent.config.releases import field_history  # late, so that a daemon need not hold the tables

        if history := field_history(format_path(at)):
            message = f"this field {history}, so kubelet 1.34 ignores it"
            self._warn(WarningName.OTHER_RELEASE_FIELD, at, message, "Remove it from the files for 1.34.")
        elif self._unknown_keys < _MOST_UNKNOWN_KEYS:
            self._unknown_keys += 1
            remedy = _suggestion(str(at[-1]), known)
            self._warn(WarningName.UNKNOWN_FIELD, at, "unknown field, so it is ignored", remedy)

    def _warn(self, name: WarningName, at: KeyPath, message: str, remedy: str) -> None:
        self.warnings.append(name.of(self._file.origin(at).problem(at, message, remedy)))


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
