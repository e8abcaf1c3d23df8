"""The scalar types of fields.txt, and what the API accepts for each."""

import ipaddress
import re
from collections.abc import Callable
from typing import Any, NamedTuple

_LABEL = r"[a-z0-9]([-a-z0-9]*[a-z0-9])?"
_NAME = r"[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?"
_SYSCTL_PART = r"[a-z0-9]([-_a-z0-9]*[a-z0-9])?"


class Scalar(NamedTuple):
    types: tuple[type, ...]
    wanted: str  # completes "Write ..."
    accepts: Callable[[Any], object] = lambda _: True


def _text(wanted: str, pattern: str, longest: int) -> Scalar:
    return Scalar((str,), wanted, lambda text: len(text) <= longest and re.fullmatch(pattern, text))


def _number(low: int, high: int) -> Scalar:
    return Scalar((int,), f"a whole number from {low} to {high}", lambda number: low <= number <= high)


def _is_qualified_name(text: str) -> bool:
    prefix, slash, name = text.rpartition("/")
    return bool(re.fullmatch(_NAME, name) and (not slash or SCALARS["subdomain"].accepts(prefix)))


def _is_ip(text: str) -> bool:
    try:
        ipaddress.ip_address(re.sub(r"\b0+(?=[0-9])", "", text))  # the API allows leading zeros
    except ValueError:
        return False
    return "%" not in text


def _is_port(port: int | str) -> object:
    return SCALARS["port" if isinstance(port, int) else "portName"].accepts(port)


def _never_climbs(path: str) -> bool:
    return ".." not in path.split("/") and "\0" not in path


SCALARS: dict[str, Scalar] = {
    "string": Scalar((str,), "text"),
    "bool": Scalar((bool,), "true or false"),
    "object": Scalar((dict,), "a mapping"),
    "quantity": Scalar((str, int, float), "a quantity such as 250m or 64Mi"),
    "int32": _number(-(2**31), 2**31 - 1),
    "int64": Scalar((int,), "a whole number", lambda number: -(2**63) <= number < 2**63),
    "count": _number(0, 2**31 - 1),
    "positive": _number(1, 2**31 - 1),
    "id": _number(0, 2**31 - 1),
    "mode": _number(0, 0o777)._replace(wanted="a file mode from 0 to 0777 in octal, which is 511 in decimal"),
    "port": _number(1, 65535),
    "portName": _text(
        "up to 15 lower-case letters, digits and single inner dashes, with at least one letter",
        rf"(?=.*[a-z])(?!.*--){_LABEL}",
        15,
    ),
    "portOrName": Scalar((int, str), "a port from 1 to 65535 without quotes, or a port's name", _is_port),
    "label": _text("up to 63 lower-case letters, digits and inner dashes", _LABEL, 63),
    "subdomain": _text(
        "up to 253 lower-case letters, digits and inner dashes and dots", rf"{_LABEL}(\.{_LABEL})*", 253
    ),
    "qualifiedName": Scalar(
        (str,),
        "up to 63 letters, digits and inner - _ . characters, after an optional example.com/ prefix",
        _is_qualified_name,
    ),
    "labelValue": _text("up to 63 letters, digits and inner - _ . characters", f"({_NAME})?", 63),
    "headerName": _text("letters, digits and dashes", r"[-A-Za-z0-9]+", 1 << 16),
    "sysctlName": _text(
        "a name such as net.ipv4.tcp_syncookies", rf"({_SYSCTL_PART}[./])*{_SYSCTL_PART}", 253
    ),
    "ip": Scalar((str,), "an IP address", _is_ip),
    "path": Scalar((str,), "a path without '..'", _never_climbs),
    "relativePath": Scalar(
        (str,), "a relative path without '..'", lambda path: _never_climbs(path) and not path.startswith("/")
    ),
}


def scalar(type_name: str) -> Scalar:
    if "|" not in type_name:
        return SCALARS[type_name]
    words = type_name.split("|")
    return Scalar((str,), f"one of {', '.join(words)}", words.__contains__)
