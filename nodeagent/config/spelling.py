"""Suggestions for misspelt names, and users' values made safe to print."""

import json
from collections.abc import Iterable

from nodeagent.model.text import visible

_LONGEST_SHOWN = 80


def closest(name: str, known: Iterable[str]) -> str:
    """The known name that was most likely meant, or ""."""
    import difflib  # late: most settings have no mistake

    by_letters = {_letters(candidate): candidate for candidate in known}
    found = difflib.get_close_matches(_letters(name[:_LONGEST_SHOWN]), by_letters, n=1, cutoff=0.7)
    return by_letters[found[0]] if found else ""


def did_you_mean(name: str, known: Iterable[str], otherwise: str = "") -> str:
    match = closest(name, known)
    return f"Did you mean {match}?" if match else otherwise


def printable(text: str) -> str:
    return text if visible(text) == text else ascii(text)


def quoted(value: object) -> str:
    """A value as JSON, cut short."""
    text = json.dumps(value, ensure_ascii=isinstance(value, str) and not value.isprintable())
    return printable(text if len(text) <= _LONGEST_SHOWN else text[:_LONGEST_SHOWN] + "...")


def _letters(name: str) -> str:
    return name.lower().replace("-", "").replace("_", "")
