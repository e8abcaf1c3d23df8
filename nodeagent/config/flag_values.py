"""Reads a flag's text by its type, as the kubelet's flag library does. Raises ValueError."""

import csv
import re
from collections.abc import Callable
from typing import Any

from nodeagent.config.decode import INTEGER_RANGES
from nodeagent.config.spelling import quoted
from nodeagent.config.syntax import ip_version
from nodeagent.model.duration import format_duration, parse_duration
from nodeagent.model.quantity import canonical_quantity

BOOLEANS = dict.fromkeys(("1", "t", "T", "true", "True", "TRUE"), True) | dict.fromkeys(
    ("0", "f", "F", "false", "False", "FALSE"), False
)
_CSV_ITEM = r'("([^"]|"")*"|[^",\r\n]*)'
_CSV_LINE = re.compile(f"{_CSV_ITEM}(,{_CSV_ITEM})*")


def parse_flag_value(type: str, text: str, earlier: Any) -> Any:
    """`earlier` is what the same flag gave before, or None. Lists and maps add up; the rest replace."""
    if type in INTEGER_RANGES:
        return _integer(text, type)
    if type == "ip":
        return _address(text) or earlier
    if type == "headers":
        headers = dict(earlier or {})
        for name, value in _pairs(text, ":"):
            headers[name] = [*headers.get(name, ()), value]
        return headers
    if type in _LISTS:
        return (earlier or []) + _LISTS[type](text)
    if type in _MAPS:
        return (earlier or {}) | _MAPS[type](text)
    return _SINGLE.get(type, str)(text)


def _boolean(text: str) -> bool:
    if text not in BOOLEANS:
        raise ValueError(f"expected true or false, found {quoted(text)}")
    return BOOLEANS[text]


def _integer(text: str, type: str) -> int:
    if type == "uint32":  # a log level, which is always decimal
        pattern, base, allowed = "[0-9]{1,64}", 10, range(2**31)
    else:
        pattern, allowed = "[-+]?[0-9][0-9a-fA-FxXoO_]{0,80}", INTEGER_RANGES[type]
        base = 8 if re.match("[-+]?0[0-9_]", text) else 0
    try:
        number = int(text if re.fullmatch(pattern, text) else "", base)
    except ValueError:
        raise ValueError(f"expected a whole number, found {quoted(text)}") from None
    if number not in allowed:
        raise ValueError(f"{number} is not between {allowed[0]} and {allowed[-1]}")
    return number


def _duration(text: str) -> str:
    return format_duration(parse_duration(text))


def _address(text: str) -> str:
    if text and not ip_version(text):
        raise ValueError(f"{quoted(text)} is not an IP address")
    return text


def _strings(text: str) -> list[str]:
    if not _CSV_LINE.fullmatch(text):
        raise ValueError(f"{quoted(text)} is not a comma-separated list; check its quotes")
    return next(csv.reader([text]), [])


def _pairs(text: str, separator: str) -> list[tuple[str, str]]:
    pairs = []
    for part in filter(None, text.split(",")):
        key, found, value = part.partition(separator)
        if not found:
            raise ValueError(f"expected NAME{separator}VALUE, found {quoted(part)}")
        pairs.append((key.strip(), value.strip()))
    return pairs


def _option(text: str) -> dict[str, str]:
    name, found, value = text.partition("=")
    if not found:
        raise ValueError(f"expected NAME=VALUE, found {quoted(text)}")
    return {name.strip(): value.strip()}


def _labels(text: str) -> dict[str, str]:
    parts = (part.partition("=") for part in text.split(",") if part)
    return {key.strip(): value.strip() for key, _, value in parts}


def _taints(text: str) -> list[dict[str, str]]:
    taints = []
    for part in text.split(",") if text else ():
        found = re.fullmatch("([^=:]*)(?:=([^=:]*))?:([^:]+)", part)
        if not found:
            raise ValueError(f"expected KEY=VALUE:EFFECT or KEY:EFFECT, found {quoted(part)}")
        taints.append({"key": found[1], **({"value": found[2]} if found[2] else {}), "effect": found[3]})
    return taints


def _vmodule(text: str) -> list[dict[str, Any]]:
    return [
        {"filePattern": name, "verbosity": _integer(level, "uint32")} for name, level in _pairs(text, "=")
    ]


def _reserved_memory(text: str) -> list[dict[str, Any]]:
    nodes = []
    for part in text.split(";") if text else ():
        found = re.fullmatch("([-+]?[0-9]{1,9}):([^:]+)", part)
        if not found:
            raise ValueError(f"expected NODE:memory=QUANTITY, found {quoted(part)}")
        limits = {name: canonical_quantity(amount) for name, amount in _pairs(found[2], "=")}
        nodes.append({"numaNode": int(found[1]), "limits": limits})
    return nodes


_SINGLE: dict[str, Callable[[str], Any]] = {
    "bool": _boolean,
    "duration": _duration,
    "interval": _duration,
    "quantity": canonical_quantity,
    "taints": _taints,
}
_LISTS: dict[str, Callable[[str], list[Any]]] = {
    "strings": _strings,
    "vmodule": _vmodule,
    "memory": _reserved_memory,
}
_MAPS: dict[str, Callable[[str], dict[str, Any]]] = {
    "map": lambda text: dict(_pairs(text, "=")),
    "thresholds": lambda text: dict(_pairs(text, "<")),
    "gates": lambda text: {name: _boolean(value) for name, value in _pairs(text, "=")},
    "labels": _labels,
    "options": _option,  # one to a flag: a comma is part of the value
}
