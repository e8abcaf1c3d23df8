"""Each value in force, the place that set it, and what it overrode."""

from typing import Any

from msgspec import Struct

from nodeagent.config import defaults
from nodeagent.config.fields import FIELDS, FLAGS, MAP_TYPES, OBJECT_TYPES, ConfigField, FieldUse
from nodeagent.config.spelling import closest, printable
from nodeagent.config.values import Values
from nodeagent.documents import KeyPath
from nodeagent.model.problem import Problem, UsageError


class Overridden(Struct, frozen=True):
    value: Any
    origin: str


class SettingExplanation(Struct, frozen=True, rename="camel"):
    field: str
    value: Any  # None: not set
    origin: str
    note: str
    overrode: tuple[Overridden, ...]  # latest first
    acted_on: bool
    reloads: bool


def explain(values: Values, wanted: str = "") -> list[SettingExplanation]:
    """For a field, an object, a map's key or a flag; by default for all that have or were given a value."""
    base = defaults.with_empty_config_file() if values.get("--config") else defaults.without_config_file()
    every = [
        _explanation(values, base, field, key)
        for field in FIELDS.values()
        if field.type not in OBJECT_TYPES
        for key in _keys(values, base, field)
    ]
    if not wanted:
        return [entry for entry in every if entry.value is not None or entry.overrode]
    name = FLAGS[f"--{wanted}"].name if f"--{wanted}" in FLAGS and wanted not in FIELDS else wanted
    found = [entry for entry in every if f"{entry.field}.".startswith(f"{name}.")]
    if not found:
        from nodeagent.config.releases import setting_history  # late: a daemon need not hold the tables

        if history := setting_history(wanted):
            raise UsageError(Problem(f"this {history}, so kubelet 1.34 does not have it", field=wanted))
        match = closest(wanted, [*FIELDS, *(entry.field for entry in every)]).lstrip("-")
        remedy = f"Did you mean {printable(match)}?" if match else "Leave it out to see every field."
        raise UsageError(Problem("no such field", remedy, field=printable(wanted)))
    return found


def _keys(values: Values, base: Values, field: ConfigField) -> list[str | None]:
    """A map is explained key by key, including keys that it once had."""
    keys: set[str] = set()
    if field.type in MAP_TYPES:
        keys.update(values.get(field.name, {}), base.get(field.name, {}))
        keys.update(str(entry.path[-1]) for entry in values.history if entry.path[:-1] == field.path)
    return [*sorted(keys)] or [None]


def _explanation(values: Values, base: Values, field: ConfigField, key: str | None) -> SettingExplanation:
    def value_in(side: Values) -> Any:
        return side.get(field.name) if key is None else side.get(field.name, {}).get(key)

    path: KeyPath = field.path if key is None else (*field.path, key)
    value, origin = value_in(values), values.origin(field.name, key)
    given = [entry for entry in values.history if path[: len(entry.path)] == entry.path]
    note = origin.note
    if not origin.source and given and given[-1].value is None:
        note = f"deleted by null at {given[-1].origin}"
        given.pop()
    elif value is None and key is not None and values.chosen(field.name) and not origin.source:
        origin, note = values.origin(field.name), f"{field.name} was replaced whole"
    overrode = [
        Overridden(entry.value, str(entry.origin))
        for entry in reversed(given)
        if (entry.origin.source, entry.origin.line) != (origin.source, origin.line)
    ]
    if value_in(base) not in (None, value):
        overrode.append(Overridden(value_in(base), "default"))
    return SettingExplanation(
        field=".".join(map(str, path)),
        value=value,
        origin=str(origin),
        note=note,
        overrode=tuple(overrode),
        acted_on=FieldUse.ACTED_ON in field.use,
        reloads=FieldUse.RELOADED in field.use,
    )
