"""The JSON of /nodeagent/v1/why. The command imports this too."""

from typing import Literal

from msgspec import Struct


class Evidence(Struct, frozen=True):
    label: str
    lines: tuple[str, ...]


class Finding(Struct, frozen=True):
    cause: str  # one CamelCase word, for programs
    summary: str
    next: str
    evidence: tuple[Evidence, ...] = ()
    next_in: float | None = None  # seconds


class Explanation(Struct, frozen=True, rename="camel"):
    kind: Literal["Pod", "Image", "File"]
    name: str  # a pod's has its namespace in front
    cause: str
    summary: str
    evidence: tuple[Evidence, ...]
    next: str
    next_at: str | None
    time: str


def shown(label: str, *lines: str) -> tuple[Evidence, ...]:
    """Nothing, if there is nothing to show."""
    kept = tuple(filter(None, lines))
    return (Evidence(label, kept),) if kept else ()


def sentence(text: str) -> str:
    text = text.strip()
    return text[:1].upper() + text[1:] + ("" if text.endswith((".", "?")) else ".")
