"""The values of a scenario as people write them. Each function raises ValueError, saying what would do."""

import re
from collections.abc import Callable
from fractions import Fraction

from nodeagent.config.spelling import quoted
from nodeagent.model.quantity import parse_quantity, to_units

MINUTE, HOUR, DAY, WEEK = 60, 3600, 86400, 604800
MAX_SIZE = 1 << 50

_SECONDS_IN: dict[str, Fraction | int] = {
    "ms": Fraction(1, 1000),
    "s": 1,
    "m": MINUTE,
    "h": HOUR,
    "d": DAY,
    "w": WEEK,
}
_TERM = r"([0-9]{1,12}(?:\.[0-9]{1,9})?)(ms|[smhdw])"


def duration(value: object) -> float:
    text = str(value).replace(" ", "")
    if text == "0":
        return 0.0
    if not re.fullmatch(f"(?:{_TERM}){{1,5}}", text):
        raise ValueError(
            f"{quoted(value)} is not a duration; write numbers with s, m, h, d or w, as in 90m, 3d or 1d12h"
        )
    return float(sum(Fraction(number) * _SECONDS_IN[unit] for number, unit in re.findall(_TERM, text)))


def period(value: object) -> float:
    if (seconds := duration(value)) < 1:
        raise ValueError(f"{quoted(value)} is too short; write 1s or more")
    return seconds


def quantity(value: object) -> str:
    """As written, once it is known to be one."""
    if (
        isinstance(value, bool)
        or not isinstance(value, str | int | float)
        or not re.match(r"\.?\d", str(value))
    ):
        raise ValueError(
            f"{quoted(value)} is not a quantity; write a number from 0 up, such as 500Mi or 20Gi"
        )
    if parse_quantity(value) > MAX_SIZE:
        raise ValueError(f"{quoted(value)} is too large; write at most 1Pi")
    return str(value)


def size(value: object) -> int:
    text = quantity(value)
    if text.endswith("m"):
        raise ValueError(f"{quoted(value)} means thousandths of a byte; write {text[:-1]}Mi")
    if re.fullmatch(r"[0-9.]+", text) and 0 < float(text) < 1024:
        raise ValueError(f"{quoted(value)} has no unit; write {text}Mi or {text}Gi")
    return to_units(text)


def rate(value: object) -> float:
    """Bytes a second, from "10Mi/h" or "1Gi/2d"."""
    if str(value) == "0":
        return 0
    amount, slash, per = str(value).partition("/")
    if not slash:
        raise ValueError(f"{quoted(value)} is not a rate; write a size and a time, as in 50Mi/s or 1Gi/d")
    per = per.strip()
    return size(amount.strip()) / period(f"1{per}" if per in _SECONDS_IN else per)


def millicores(value: object) -> float:
    if not re.fullmatch(r"[0-9]{0,6}\.?[0-9]{1,6}m?", str(value)):
        raise ValueError(f"{quoted(value)} is not an amount of CPU; write one such as 250m or 1.5")
    return float(parse_quantity(str(value)) * 1000)


def percent(value: object) -> float:
    if not re.fullmatch(r"[0-9]{1,3}(\.[0-9]{1,9})? ?%", str(value)):
        raise ValueError(f"{quoted(value)} is not a percentage; write one such as 85%")
    return float(str(value).removesuffix("%"))


def whole(low: int, high: int) -> Callable[[object], int]:
    def parse(value: object) -> int:
        if not re.fullmatch(r"-?[0-9]{1,18}", str(value)) or not low <= int(str(value)) <= high:
            raise ValueError(f"{quoted(value)} is not a whole number from {low} to {high}")
        return int(str(value))

    return parse


def factor(value: object) -> float:
    if not re.fullmatch(r"[0-9]{1,2}(\.[0-9]{1,20})?", str(value)):
        raise ValueError(f"{quoted(value)} is not a number from 0 to 99, such as 2.5")
    return float(str(value))


def switch(value: object) -> bool:
    if not isinstance(value, bool):
        raise ValueError(f"{quoted(value)} is neither true nor false; write one of those, without quotes")
    return value


def text(value: object) -> str:
    if isinstance(value, dict | list | bool) or value is None:
        raise ValueError(f"{quoted(value)} is not text; put it in quotes if it is meant to be")
    return str(value)


def one_of(*choices: str) -> Callable[[object], str]:
    def parse(value: object) -> str:
        if value not in choices:
            raise ValueError(f"{quoted(value)} is not one of {', '.join(choices)}")
        return str(value)

    return parse


def between(parse: Callable[[object], float]) -> Callable[[object], tuple[float, float]]:
    """For a value or a range of them, "10m..1h"."""

    def parse_range(value: object) -> tuple[float, float]:
        if not isinstance(value, str) or ".." not in value:
            return parse(value), parse(value)
        low, high = (parse(end.strip()) for end in value.split("..", 1))
        if low > high:
            raise ValueError(f"{quoted(value)} runs backwards; write the smaller value first")
        return low, high

    return parse_range


def spell_time(seconds: float) -> str:
    """As `duration` reads it back, to a tenth of a second: "1d4h", "3m2.5s"."""
    rest, text = round(seconds * 10), ""
    for unit in "dhm":
        count, rest = divmod(rest, 10 * int(_SECONDS_IN[unit]))
        text += f"{count}{unit}" * (count > 0)
    return text + f"{rest / 10:g}s" * (rest > 0 or not text)


def spell_size(amount: float) -> str:
    in_mib = amount >= 100 << 20 or amount % (1 << 20) == 0
    return f"{int(amount) >> 20}Mi" if in_mib else f"{int(amount) >> 10}Ki"


def clock_time(seconds: float) -> str:
    """A moment of the scenario: "3d 04:10:00"."""
    days, rest = divmod(int(seconds), DAY)
    return f"{days}d {rest // HOUR:02}:{rest % HOUR // MINUTE:02}:{rest % MINUTE:02}"
