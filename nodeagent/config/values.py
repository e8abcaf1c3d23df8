"""Settings as the kubelet holds them, each with the place that set it."""

from typing import Any

from msgspec import Struct, field

from nodeagent.config.fields import FIELDS
from nodeagent.config.spelling import printable
from nodeagent.documents import KeyPath, format_path
from nodeagent.model.problem import Problem
from nodeagent.model.times import parse_duration


class Origin(Struct, frozen=True):
    source: str = ""  # a file or a flag; empty for a default
    line: int = 0
    note: str = ""  # why the value is not simply what was written there

    def __str__(self) -> str:
        return f"{printable(self.source)}:{self.line}" if self.line else self.source or "default"

    def problem(self, path: KeyPath, message: str, remedy: str = "") -> Problem:
        name = format_path(path)
        return Problem(
            message, remedy, printable(self.source), self.line, "" if name == self.source else name
        )


DEFAULT = Origin()


class Assignment(Struct, frozen=True):
    """A value that a file or flag gave to a field or to a map's key, whether or not it holds."""

    path: KeyPath
    value: Any
    origin: Origin
    blank: bool = False  # null, because nothing follows the colon


class Values(Struct):
    """Values by field name, spelt as in /configz. A field that is not set is left out."""

    by_name: dict[str, Any] = field(default_factory=dict)
    origins: dict[KeyPath, Origin] = field(default_factory=dict)  # of fields, map keys and list items
    history: list[Assignment] = field(default_factory=list)

    def __getitem__(self, name: str) -> Any:
        return self.by_name[name]

    def get(self, name: str, otherwise: Any = None) -> Any:
        return self.by_name.get(FIELDS[name].name, otherwise)

    def nanoseconds(self, name: str) -> int:
        value = self.get(name, 0)
        return value if isinstance(value, int) else parse_duration(value)

    def put(self, name: str, value: Any, origin: Origin) -> None:
        """Replaces a field whole; None unsets it."""
        path = FIELDS[name].path
        self.origins = {at: old for at, old in self.origins.items() if at[: len(path)] != path}
        self.by_name.pop(name, None)
        if value is not None:
            self.by_name[name] = value
        if origin != DEFAULT:
            self.origins[path] = origin
            self.origins.update({(*path, key): origin for key in value} if isinstance(value, dict) else {})

    def origin(self, name: str, key: str | int | None = None) -> Origin:
        path = FIELDS[name].path
        if isinstance(key, str):
            return self.origins.get((*path, key), DEFAULT)
        return (key is not None and self.origins.get((*path, key))) or self.origins.get(path, DEFAULT)

    def chosen(self, name: str) -> bool:
        """Whether a file or flag, not a default, gave the value."""
        return bool(self.origin(name).source)

    def problem(self, name: str, message: str, remedy: str = "", key: str | int | None = None) -> Problem:
        path = FIELDS[name].path
        return self.origin(name, key).problem(path if key is None else (*path, key), message, remedy)

    def cite(self, name: str) -> str:
        """For messages about two fields: "maxPods (20, from 10-pods.conf:3)"."""
        origin = self.origin(name)
        value = self.get(name, "not set")
        shown = str(value).lower() if isinstance(value, bool) else printable(str(value))
        return f"{name} ({shown}, {f'from {origin}' if origin.source else origin.note or 'by default'})"
