"""Kubernetes quantities ("100m", "1.5Gi", "1e6"), on exact numbers."""

import functools
import math
import re
from fractions import Fraction

_BINARY = ("", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei")
_DECIMAL = {"n": -9, "u": -6, "m": -3, "": 0, "k": 3, "M": 6, "G": 9, "T": 12, "P": 15, "E": 18}
_PARTS = re.compile(r"([+-]?)([0-9]*)(?:\.([0-9]*))?(.*)", re.DOTALL)
_EXPONENT = re.compile(r"[eE][+-]?[0-9]+")
_NANO = 10**9
_LARGEST_BINARY = 2**63 - 1
_MAX_EXPONENT = 100
_MAX_LENGTH = 100
_MAX_EXACT_DIGITS = 18


class BadQuantity(ValueError):
    def __init__(self, fault: str, advice: str) -> None:
        super().__init__(f"{fault}; {advice}")
        self.fault, self.advice = fault, advice


def parse_quantity(value: str | int | float) -> Fraction:
    """The exact amount, rounded away from zero to a billionth as Kubernetes does. Raises ValueError."""
    return _parse(value)[0]


@functools.lru_cache(maxsize=512, typed=True)  # pods' limits are read again at every check
def to_units(value: str | int | float) -> int:
    """Whole units (bytes, cores, PIDs), rounded away from zero."""
    return _round_away(parse_quantity(value))


@functools.lru_cache(maxsize=512, typed=True)
def to_millis(value: str | int | float) -> int:
    """Thousandths of a unit (millicores), rounded away from zero."""
    return _round_away(parse_quantity(value) * 1000)


def canonical_quantity(value: str | int | float) -> str:
    """The spelling that the API server prints: 0.5 is "500m", "1024Mi" is "1Gi"."""
    amount, suffix = _parse(value)
    if amount == 0:
        return "0"
    if _passes_for_canonical(str(value), suffix):
        return str(value)
    if suffix.endswith("i") and amount.denominator == 1 and abs(amount) >= 1024:
        number, power = int(amount), 0
        while number % 1024 == 0:
            number, power = number // 1024, power + 1
        return f"{number}{_BINARY[power]}"
    number, exponent = int(amount * _NANO), -9
    while number % 1000 == 0:
        number, exponent = number // 1000, exponent + 3
    if exponent > _DECIMAL["E"] or (exponent and _EXPONENT.fullmatch(suffix)):
        return f"{number}e{exponent}"
    return f"{number}{next(name for name, power in _DECIMAL.items() if power == exponent)}"


def _passes_for_canonical(text: str, suffix: str) -> bool:
    """Kubernetes keeps a decimal spelling whose digits need no regrouping, such as "1.5e7" or "1.500"."""
    if suffix.endswith("i"):
        return False
    whole, _, decimals = text.removesuffix(suffix).lstrip("+-").partition(".")
    digits = (whole.lstrip("0") or "0") + decimals
    scale = (_DECIMAL[suffix] if suffix in _DECIMAL else int(suffix[1:])) - len(decimals)
    is_small = len(digits) <= _MAX_EXACT_DIGITS and scale >= _DECIMAL["n"]
    return is_small and scale % 3 == 0 and digits[0] != "0" and not digits.endswith("000")


def binary_quantity(n: int) -> str:
    """With the largest binary suffix that divides it: 2048 is "2Ki", and 2049 is "2049"."""
    if abs(n) < 1024:
        return canonical_quantity(n)
    return str(n) if n % 1024 else canonical_quantity(f"{n // 1024}Ki")


def format_bytes(n: int) -> str:
    """A size for people: "512 B", "1.5 GiB"."""
    size, power = float(n), 0
    while abs(round(size, 1)) >= 1024 and power < len(_BINARY) - 1:
        size, power = size / 1024, power + 1
    return f"{size:.1f} {_BINARY[power]}B" if power else f"{n} B"


def _parse(value: str | int | float) -> tuple[Fraction, str]:
    text = str(value)
    if len(text) > _MAX_LENGTH:
        raise ValueError(f"a quantity has at most {_MAX_LENGTH} characters, and this has {len(text)}")
    parts = _PARTS.fullmatch(text)
    if not text or parts is None:
        raise BadQuantity("an empty text is not a quantity", "write a number such as 100Mi or 250m")
    sign, whole, decimals, suffix = parts.groups("")
    amount = Fraction(int(whole + decimals or "0"), 10 ** len(decimals)) * _multiplier(text, suffix)
    amount = Fraction(math.ceil(amount * _NANO), _NANO)
    if suffix.endswith("i"):
        amount = min(amount, Fraction(_LARGEST_BINARY))
    return (-amount if sign == "-" else amount), suffix


def _multiplier(text: str, suffix: str) -> Fraction:
    if suffix in _DECIMAL:
        return Fraction(10) ** _DECIMAL[suffix]
    if suffix in _BINARY:
        return Fraction(1024) ** _BINARY.index(suffix)
    if not _EXPONENT.fullmatch(suffix):
        raise BadQuantity(f"{text!r} is not a quantity", _advice(text.removesuffix(suffix), suffix))
    if abs(int(suffix[1:])) > _MAX_EXPONENT:
        raise BadQuantity(f"{text!r} is out of range", f"the exponent may be at most {_MAX_EXPONENT}")
    return Fraction(10) ** int(suffix[1:])


def _advice(number: str, suffix: str) -> str:
    unit = suffix.strip()
    if number and unit != suffix and (unit in _DECIMAL or unit in _BINARY):
        return f"write {number}{unit}, without blanks"
    if number and re.fullmatch(r"[kmgtpe]i?b?", unit, re.IGNORECASE):
        return f"write {number}{unit[0].upper()}i"
    return "write a number with an optional suffix: m, k, M, G, T or Ki, Mi, Gi, Ti"


def _round_away(amount: Fraction) -> int:
    return math.ceil(amount) if amount >= 0 else math.floor(amount)
