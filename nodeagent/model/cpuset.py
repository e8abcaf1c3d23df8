"""The kernel's lists of CPUs and NUMA nodes, such as "0-3,8"."""

import itertools
import re
from collections.abc import Iterable

MOST_CPUS = 1 << 16


def parse_cpuset(text: str) -> frozenset[int]:
    """Raises ValueError."""
    bits = 0
    for part in text.split(",") if text else ():
        found = re.fullmatch(r"\+?([0-9]{1,9})(?:-\+?([0-9]{1,9}))?", part)
        first, last = (int(found[1]), int(found[2] or found[1])) if found else (1, 0)
        if not first <= last < MOST_CPUS:
            raise ValueError("not a list of CPUs such as 0-3,8")
        bits |= (2 << last) - (1 << first)
    return frozenset(number for number, bit in enumerate(reversed(f"{bits:b}")) if bit == "1")


def format_cpuset(members: Iterable[int]) -> str:
    runs = itertools.groupby(enumerate(sorted(members)), lambda pair: pair[1] - pair[0])
    spans = ([member for _, member in run] for _, run in runs)
    return ",".join(f"{span[0]}-{span[-1]}" if len(span) > 1 else str(span[0]) for span in spans)
