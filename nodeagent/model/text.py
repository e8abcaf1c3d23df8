"""Makes text from a pod, a file or a plugin safe to show."""

import re

# Unicode counts these as letters and marks, but they draw nothing. Emoji need U+FE0F, so it stays.
_BLANK = re.compile(
    "[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u3164\ufe00-\ufe0e\uffa0\U000e0100-\U000e01ef]"
)


def visible(text: str) -> str:
    """Escapes what could drive a terminal, start a line, turn the direction of the text or hide in it."""
    if text.isprintable() and (text.isascii() or not _BLANK.search(text)):
        return text
    return "".join(
        c if c.isprintable() and not _BLANK.match(c) else c.encode("unicode_escape").decode() for c in text
    )


def encodable(text: str) -> str:
    """A file's name in it need not be UTF-8, which JSON must be."""
    return text.encode(errors="backslashreplace").decode()


def visible_lines(text: str, indent: str = "") -> str:
    """For text of ours that has several lines. `indent` keeps a later one from passing for a first."""
    return f"\n{indent}".join(map(visible, text.split("\n")))
