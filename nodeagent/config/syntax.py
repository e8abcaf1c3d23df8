"""Small formats that appear inside values: addresses, labels, CPU lists and thresholds."""

import ipaddress
import re
import struct

from nodeagent.config.settings import Threshold
from nodeagent.config.spelling import quoted
from nodeagent.model.cpuset import parse_cpuset
from nodeagent.model.quantity import to_units

LABEL_RULE = "Use at most 63 letters, digits, '-', '_' or '.', with a letter or digit at each end."

_LABEL_PART = re.compile(r"[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?")
_DNS_PART = re.compile(r"[a-z0-9]([-a-z0-9]*[a-z0-9])?")
_NUMBER = re.compile(r"[-+]?([0-9]{1,20}(\.[0-9]*)?|\.[0-9]+)([eE][-+]?[0-9])?")
_HEX_NUMBER = re.compile(r"[-+]?0[xX]([0-9a-fA-F]{1,16}(\.[0-9a-fA-F]*)?|\.[0-9a-fA-F]+)[pP][-+]?[0-9]")


def ip_version(text: str) -> int:
    """4 or 6; 0 if the text is not an address."""
    try:
        return 0 if "%" in text else ipaddress.ip_address(text).version
    except ValueError:
        return 0


def is_label_key(key: str) -> bool:
    prefix, slash, name = key.rpartition("/")
    if slash and (len(prefix) > 253 or not all(map(_DNS_PART.fullmatch, prefix.split(".")))):
        return False
    return bool(_LABEL_PART.fullmatch(name))


def is_label_value(value: str) -> bool:
    return not value or bool(_LABEL_PART.fullmatch(value))


def count_cpus(text: str) -> int:
    """The size of a list such as "0-3,8". Raises ValueError."""
    try:
        return len(parse_cpuset(text))
    except ValueError as error:
        raise ValueError(f"{quoted(text)} is {error}") from None


def is_turned_off(threshold: str) -> bool:
    return threshold in ("0%", "100%")


def parse_threshold(text: str) -> Threshold:
    """A quantity or a percentage. Raises ValueError."""
    if not text.endswith("%"):
        return Threshold(text, count=to_units(text))
    number = text.rstrip("%")
    if _NUMBER.fullmatch(number):
        percent = float(number)
    elif _HEX_NUMBER.fullmatch(number):
        percent = float.fromhex(number)
    else:
        raise ValueError(f"{quoted(text)} is not a percentage such as 10% or 2.5%")
    # The kubelet holds the fraction in 32 bits, which shows in the last digits of allocatable.
    return Threshold(text, fraction=_float32(_float32(percent) / 100))


def _float32(number: float) -> float:
    return float(struct.unpack("f", struct.pack("f", number))[0])
