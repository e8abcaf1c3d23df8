"""Prints text and tables to fit the screen. Nothing is cut, and a path or name breaks only at its joints.

rich's tables are not used: they cut a long path or name in the middle of a word.
"""

import os
import re
import shutil
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import datetime
from typing import Any

from nodeagent.model.problem import NamedWarning
from nodeagent.model.text import visible
from nodeagent.model.times import format_age

MAX_WIDTH = 100
NARROWEST_COLUMN = 12
GAP = "  "

_AFTER_SLASH, _AFTER_ANY_JOINT = re.compile(r"(?<=[^/]/)(?!/)"), re.compile(r"(?<=[-_.:,=@])")


def plain(value: object) -> str:
    """Text that a terminal shows and does not obey."""
    return visible(str(value))


def age(moment: str) -> str:
    """How long ago an RFC 3339 time was."""
    return format_age(time.time() - datetime.fromisoformat(moment).timestamp())


def print_table(headings: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """Columns that fit the screen: the widest wrap, and nothing is cut. Empty headings are not printed."""
    table = [[plain(cell) for cell in row] for row in rows]
    if headings:
        table.insert(0, list(headings))
    widths = column_widths(table) if table else []
    for number, row in enumerate(table):
        for line in row_lines(row, widths):
            print(bold(line) if headings and number == 0 else line)


def print_text(text: object, indent: str = "", style: Callable[[str], str] = str) -> None:
    """One paragraph."""
    for line in wrap(plain(text), screen_width() - len(indent)):
        print(indent + style(line))


def warn(problem: object, label: str = "warning") -> None:
    sys.stdout.flush()
    name = f" [{problem.name}]" if isinstance(problem, NamedWarning) else ""
    print(f"{label}: {plain(problem)}{name}", file=sys.stderr)


def bold(text: str) -> str:
    styled = sys.stdout.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
    return f"\x1b[1m{text}\x1b[0m" if styled else text


def screen_width() -> int:
    return min(MAX_WIDTH, shutil.get_terminal_size().columns) if sys.stdout.isatty() else MAX_WIDTH


def wrap(text: str, width: int) -> list[str]:
    lines = [""]
    for number, word in enumerate(text.split(" ")):
        for index, piece in enumerate(_pieces(word, max(1, width))):
            space = " " if number and not index else ""
            if len(lines[-1]) + len(space) + len(piece) <= width:
                lines[-1] += space + piece
            elif piece:
                lines.append(piece)
    return [line.rstrip() for line in lines]


def _pieces(word: str, width: int) -> Iterator[str]:
    if len(word) <= width:
        yield word
        return
    for step in _AFTER_SLASH.split(word):
        for part in [step] if len(step) <= width else _AFTER_ANY_JOINT.split(step):
            yield from (part[start : start + width] for start in range(0, len(part), width))


def column_widths(table: Sequence[Sequence[str]]) -> list[int]:
    """Prose gives way first, then paths at their slashes, and only then names."""
    columns = list(zip(*table, strict=True))
    widths = [max(1, *map(len, column)) for column in columns]
    room = screen_width() - len(GAP) * (len(widths) - 1)
    words = [{word for cell in column for word in cell.split(" ")} for column in columns]
    whole_words = [min(room // 2, max(map(len, each))) for each in words]
    path_steps = [max(len(step) for word in each for step in _AFTER_SLASH.split(word)) for each in words]
    for floors, last in ((whole_words, room * 2 // 5), (path_steps, room // 3), ([0] * len(widths), 0)):
        while sum(widths) > room:
            least = [max(NARROWEST_COLUMN, floor) for floor in floors]
            least[-1] = max(least[-1], last)
            if not (yielding := [index for index, width in enumerate(widths) if width > least[index]]):
                break
            widths[max(yielding, key=widths.__getitem__)] -= 1
    return widths


def row_lines(row: Sequence[str], widths: Sequence[int]) -> Iterator[str]:
    cells = [wrap(cell, width) for cell, width in zip(row, widths, strict=True)]
    for index in range(max(map(len, cells))):
        parts = ("".join(cell[index : index + 1]).ljust(w) for cell, w in zip(cells, widths, strict=True))
        yield GAP.join(parts).rstrip()
