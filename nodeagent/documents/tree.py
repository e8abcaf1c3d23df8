"""Builds plain values from tokens, within limits on depth and size."""

import copy
import json
from collections.abc import Iterator
from typing import Any, NamedTuple

from msgspec import Struct

from nodeagent.documents.tokens import Kind, Malformed, Token

KeyPath = tuple[str | int, ...]

MAX_DEPTH = 64
MAX_VALUES = 100_000
MAX_CHARACTERS = 16 << 20


class Duplicate(NamedTuple):
    path: KeyPath
    line: int


class Document(Struct, frozen=True):
    value: Any
    lines: dict[KeyPath, int] = {}
    duplicates: tuple[Duplicate, ...] = ()  # keys written twice; the last one holds
    merge_clashes: tuple[Duplicate, ...] = ()  # keys that a << also brings; the later line holds
    next_document_line: int = 0  # where parse_first_document left another document unread
    blanks: frozenset[KeyPath] = frozenset()  # keys with nothing after the colon, which reads as null

    def line(self, path: KeyPath = ()) -> int:
        """The line of that key or list item, or of its nearest ancestor."""
        while path and path not in self.lines:
            path = path[:-1]
        return self.lines.get(path, 1)


def format_path(path: KeyPath) -> str:
    """("spec", "containers", 0, "name") is "spec.containers[0].name". Control characters are escaped."""
    text = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in path).removeprefix(".")
    return text if text.isprintable() else repr(text)


class _Anchored(NamedTuple):
    value: Any
    values: int
    characters: int


class TreeBuilder:
    """Reads one file's documents. The size limits span them all, and count what aliases expand to."""

    def __init__(self, tokens: Iterator[Token], merges_repeats: bool = False) -> None:
        self._tokens, self._merges_repeats = tokens, merges_repeats
        self._values = self._characters = 0

    def document(self, first: Token) -> Document:
        self._anchors: dict[str | None, _Anchored | None] = {}
        self._lines: dict[KeyPath, int] = {(): first.line}
        self._duplicates: list[Duplicate] = []
        self._clashes: list[Duplicate] = []
        self._blanks: set[KeyPath] = set()
        value = self._value(first, ())
        return Document(
            value, self._lines, tuple(self._duplicates), tuple(self._clashes), blanks=frozenset(self._blanks)
        )

    def _value(self, token: Token, path: KeyPath) -> Any:
        if token.kind is Kind.ALIAS:
            return self._alias(token, path)
        _check_depth(len(path), token.line)
        values, characters = self._values, self._characters
        self._count(token.line, 1, len(token.value) if isinstance(token.value, str) else 0)
        if token.anchor:
            self._anchors[token.anchor] = None
        value: Any = token.value
        if token.blank:
            self._blanks.add(path)
        if token.kind is Kind.MAPPING:
            value = self._mapping(path)
        elif token.kind is Kind.LIST:
            value = self._list(path)
        if token.anchor:
            self._anchors[token.anchor] = _Anchored(
                value, self._values - values, self._characters - characters
            )
        return value

    def _alias(self, token: Token, path: KeyPath) -> Any:
        if token.anchor not in self._anchors:
            remedy = "Put the value in quotes if the * is part of it."
            raise Malformed(token.line, f"the alias *{token.anchor} has no anchor before it", remedy)
        anchored = self._anchors[token.anchor]
        if anchored is None:
            raise Malformed(token.line, f"the alias *{token.anchor} refers to a value that contains it")
        self._count(token.line, anchored.values, anchored.characters)
        _check_depth(len(path) + _height(anchored.value), token.line)
        return copy.deepcopy(anchored.value)

    def _count(self, line: int, values: int, characters: int) -> None:
        self._values += values
        self._characters += characters
        if self._values > MAX_VALUES or self._characters > MAX_CHARACTERS:
            limits = f"{MAX_VALUES} values or {MAX_CHARACTERS >> 20} MiB of text"
            raise Malformed(line, f"the file holds more than {limits}, counting what its aliases expand to")

    def _members(self) -> Iterator[Token]:
        while (token := next(self._tokens)).kind is not Kind.END:
            yield token

    def _list(self, path: KeyPath) -> list[Any]:
        items = []
        for index, token in enumerate(self._members()):
            self._lines[(*path, index)] = token.line
            items.append(self._value(token, (*path, index)))
        return items

    def _mapping(self, path: KeyPath) -> dict[str, Any]:
        mapping: dict[str, Any] = {}
        written: set[str] = set()
        for token in self._members():
            if token.kind is Kind.MERGE:
                entries = self._merged(token.line, path)
            else:
                key = self._key(token, path)
                entries = [(key, self._value(next(self._tokens), (*path, key)))]
            for key, value in entries:
                if key in mapping:
                    twice = key in written and token.kind is not Kind.MERGE
                    (self._duplicates if twice else self._clashes).append(Duplicate((*path, key), token.line))
                if token.kind is not Kind.MERGE:
                    written.add(key)
                mapping[key] = _combined(mapping.get(key), value) if self._merges_repeats else value
                self._lines[(*path, key)] = token.line
        return mapping

    def _key(self, token: Token, path: KeyPath) -> str:
        key = self._value(token, (*path, "?"))
        if key is None or isinstance(key, dict | list):
            remedy = "Quote it. If this is a template such as {{ name }}, fill it in first."
            raise Malformed(token.line, "a key must be text, not null, a list or a mapping", remedy)
        return key if isinstance(key, str) else json.dumps(key)

    def _merged(self, line: int, path: KeyPath) -> list[tuple[str, Any]]:
        value = self._value(next(self._tokens), (*path, "<<"))
        sources = value if isinstance(value, list) else [value]
        if not all(isinstance(source, dict) for source in sources):
            raise Malformed(line, "<< takes a mapping or a list of mappings")
        return [entry for source in reversed(sources) for entry in source.items()]


def _combined(earlier: Any, later: Any) -> Any:
    if not (isinstance(earlier, dict) and isinstance(later, dict)):
        return later
    return earlier | {key: _combined(earlier.get(key), value) for key, value in later.items()}


def _check_depth(depth: int, line: int) -> None:
    if depth > MAX_DEPTH:
        raise Malformed(line, f"values are nested more than {MAX_DEPTH} levels deep")


def _height(value: Any) -> int:
    if not isinstance(value, dict | list):
        return 0
    return 1 + max(map(_height, value.values() if isinstance(value, dict) else value), default=0)
