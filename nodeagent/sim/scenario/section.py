"""One mapping of a scenario's file. It knows its keys and lines, so that every mistake names its place."""

import hashlib
from collections.abc import Callable
from typing import Any, NoReturn, TypeVar

from nodeagent.config.spelling import did_you_mean, quoted
from nodeagent.documents import Document, KeyPath, format_path
from nodeagent.model.problem import Problem, Refusal

T = TypeVar("T")
D = TypeVar("D")

_MAX_PROBLEMS = 10


class Section:
    """Every method raises Refusal."""

    def __init__(
        self, source: str, document: Document, path: KeyPath, value: object, keys: str | None
    ) -> None:
        """`keys` are those it may have, with blanks between; None allows any."""
        self.source, self._document, self._path = source, document, path
        if not isinstance(value, dict):
            remedy = f"Its keys are: {', '.join(keys.split())}." if keys else "Write lines of 'name: value'."
            self.refuse((), f"{quoted(value)} is not a mapping", remedy)
        self.values: dict[str, Any] = value
        if keys is not None:
            self._refuse_unknown(keys.split())

    def __contains__(self, key: str) -> bool:
        return key in self.values

    def line(self, *path: str | int) -> int:
        return self._document.line((*self._path, *path))

    def lines(self) -> dict[KeyPath, int]:
        """Of everything in it, by the paths from here."""
        depth = len(self._path)
        return {
            path[depth:]: line for path, line in self._document.lines.items() if path[:depth] == self._path
        }

    def problem(self, path: KeyPath, message: str, remedy: str = "") -> Problem:
        return Problem(
            message, remedy, self.source, self.line(*path), format_path((*self._path, *path))[:200]
        )

    def refuse(self, path: KeyPath, message: str, remedy: str = "") -> NoReturn:
        raise Refusal(self.problem(path, message, remedy)) from None

    def get(self, key: str, parse: Callable[[object], T], default: D) -> T | D:
        return self._parse((key,), self.values[key], parse) if key in self else default

    def require(self, key: str, parse: Callable[[object], T], example: str) -> T:
        if key not in self:
            self.refuse((), f"{key} is missing", f"Add a line such as '{key}: {example}'.")
        return self._parse((key,), self.values[key], parse)

    def each(self, key: str, parse: Callable[[object], T]) -> list[T]:
        """A lone value counts as a list of one."""
        if self.values.get(key) is None:
            return []
        if not isinstance(self.values[key], list):
            return [self._parse((key,), self.values[key], parse)]
        return [self._parse((key, index), item, parse) for index, item in enumerate(self.values[key])]

    def section(self, key: str, keys: str | None) -> "Section":
        """An empty one if the key is absent."""
        value = self.values.get(key)
        return Section(self.source, self._document, (*self._path, key), {} if value is None else value, keys)

    def sections(self, key: str, keys: str) -> list["Section"]:
        items = self.values.get(key)
        if not isinstance(items, list | None):
            self.refuse((key,), "this is not a list", "Start each entry with '- '.")
        return [
            Section(self.source, self._document, (*self._path, key, index), item, keys)
            for index, item in enumerate(items or ())
        ]

    def _parse(self, path: KeyPath, value: object, parse: Callable[[object], T]) -> T:
        if value is None:
            self.refuse(path, "there is no value", "Give one, or remove the line.")
        try:
            return parse(value)
        except ValueError as error:
            self.refuse(path, str(error))

    def _refuse_unknown(self, known: list[str]) -> None:
        otherwise = f"The keys here are: {', '.join(known)}."
        unknown = [key for key in self.values if key not in known][:_MAX_PROBLEMS]
        if unknown:
            raise Refusal(
                *(self.problem((k,), "unknown key", did_you_mean(k, known, otherwise)) for k in unknown)
            )


class Dice:
    """A throw depends only on the seed and on what it is for, so an edit elsewhere leaves it be."""

    def __init__(self, *purpose: object) -> None:
        self._purpose = purpose

    def about(self, *purpose: object) -> "Dice":
        return Dice(*self._purpose, *purpose)

    def pick(self, purpose: str, count: int) -> int:
        digest = hashlib.sha256(repr((*self._purpose, purpose)).encode()).digest()
        return int.from_bytes(digest[:16]) % count

    def within(self, purpose: str, bounds: tuple[float, float]) -> float:
        low, high = bounds
        return low if low == high else low + (high - low) * self.pick(purpose, 1001) / 1000
