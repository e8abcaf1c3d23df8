"""The JSON of /nodeagent/v1/why. The command imports this too."""

from typing import Literal

from msgspec import Struct

Kind = Literal["Pod", "Image", "File", "Node"]


class Evidence(Struct, frozen=True):
    label: str
    lines: tuple[str, ...]


class NodeFinding(Struct, frozen=True):
    cause: str
    severity: Literal["error", "warning"]
    summary: str
    evidence: tuple[Evidence, ...]
    next: str


class Finding(Struct, frozen=True):
    cause: str  # one CamelCase word, for programs
    summary: str
    next: str
    evidence: tuple[Evidence, ...] = ()
    next_in: float | None = None  # seconds
    can_retry: bool = False  # `nodeagent retry` would end that wait
    rests_on_api: bool = False  # only the API server can say whether it is still so
    parts: tuple[NodeFinding, ...] = ()


class Explanation(Struct, frozen=True, rename="camel"):
    kind: Kind
    name: str  # a pod's has its namespace in front
    cause: str
    summary: str
    evidence: tuple[Evidence, ...]
    next: str
    next_at: str | None
    time: str
    findings: tuple[NodeFinding, ...] = ()  # of the node, worst first


def shown(label: str, *lines: str) -> tuple[Evidence, ...]:
    """Nothing, if there is nothing to show."""
    kept = tuple(filter(None, lines))
    return (Evidence(label, kept),) if kept else ()


def sentence(text: str) -> str:
    text = text.strip()
    return text[:1].upper() + text[1:] + ("" if text.endswith((".", "?")) else ".")
