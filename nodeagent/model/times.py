"""Times as Kubernetes writes them, durations as Go does ("1h30m"), and ages for people."""

import re
import time
from datetime import UTC, datetime
from fractions import Fraction

SECOND = 10**9

_UNITS = {
    "ns": 1,
    "us": 10**3,
    "\N{MICRO SIGN}s": 10**3,
    "\N{GREEK SMALL LETTER MU}s": 10**3,
    "ms": 10**6,
    "s": SECOND,
    "m": 60 * SECOND,
    "h": 3600 * SECOND,
}
_HOURS_IN = {"d": 24, "w": 168}
_TERM = re.compile(r"([0-9]+\.?[0-9]*|\.[0-9]+)([^0-9.]*)")
_MAX_LENGTH = 100


def parse_duration(text: str) -> int:
    """Nanoseconds. Raises ValueError with the spelling that would be accepted."""
    if len(text) > _MAX_LENGTH:
        raise ValueError(f"a duration has at most {_MAX_LENGTH} characters, and this has {len(text)}")
    body = text[1:] if text.startswith(("+", "-")) else text
    if body == "0":
        return 0
    terms: list[tuple[str, str]] = _TERM.findall(body)
    if not terms or "".join(number + unit for number, unit in terms) != body:
        terms = [("", "?")]
    if any(unit not in _UNITS for _, unit in terms):
        raise ValueError(f"{text!r} is not a duration; {_advice(terms)}")
    total = sum(int(Fraction(number) * _UNITS[unit]) for number, unit in terms)
    total = -total if text.startswith("-") else total
    if not -(2**63) <= total < 2**63:
        raise ValueError(f"{text!r} is too long; a duration is at most 2562047h")
    return total


def format_duration(nanoseconds: int) -> str:
    """Go's spelling: "1h30m0s", "100ms", "0s"."""
    sign, rest = "-" if nanoseconds < 0 else "", abs(nanoseconds)
    if 0 < rest < SECOND:
        unit = "ms" if rest >= 10**6 else "\N{MICRO SIGN}s" if rest >= 10**3 else "ns"
        return f"{sign}{_decimal(rest, _UNITS[unit])}{unit}"
    hours, rest = divmod(rest, _UNITS["h"])
    minutes, rest = divmod(rest, _UNITS["m"])
    larger = f"{hours}h{minutes}m" if hours else f"{minutes}m" if minutes else ""
    return f"{sign}{larger}{_decimal(rest, SECOND)}s"


def format_age(seconds: float) -> str:
    """The two largest units, for people: "45s", "3m20s", "2d4h". A negative age is "0s"."""
    whole = max(0, int(seconds))
    for size, unit, next_size, next_unit in (
        (86400, "d", 3600, "h"),
        (3600, "h", 60, "m"),
        (60, "m", 1, "s"),
    ):
        if whole >= size:
            rest = whole % size // next_size
            return f"{whole // size}{unit}" + (f"{rest}{next_unit}" if rest else "")
    return f"{whole}s"


def _decimal(amount: int, unit: int) -> str:
    whole, part = divmod(amount, unit)
    return f"{whole}.{str(unit + part)[1:].rstrip('0')}" if part else str(whole)


def _advice(terms: list[tuple[str, str]]) -> str:
    number, unit = terms[0]
    if len(terms) == 1 and not unit:
        return f"it needs a unit, as in {number}s, {number}m or {number}h"
    if len(terms) == 1 and unit.lower() in _HOURS_IN:
        return f"the largest unit is the hour, so write {float(number) * _HOURS_IN[unit.lower()]:g}h"
    return "write numbers with the units h, m, s or ms, as in 90s or 1h30m"


def rfc3339(seconds: float) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(seconds))


def micro_time(seconds: float) -> str:
    """As a Lease has it."""
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
