"""What the YAML and JSON scanners hand to the tree builder."""

from enum import Enum, auto
from typing import NamedTuple

Scalar = str | int | float | bool | None


class Kind(Enum):
    SCALAR = auto()
    MERGE = auto()  # an unquoted <<
    ALIAS = auto()
    MAPPING = auto()
    LIST = auto()
    END = auto()


class Token(NamedTuple):
    kind: Kind
    line: int
    value: Scalar = None
    anchor: str | None = None
    blank: bool = False  # null because nothing is written


class Malformed(Exception):
    """The text cannot be read. The reader adds the file's name."""

    def __init__(self, line: int, message: str, remedy: str = "") -> None:
        super().__init__(message)
        self.line, self.message, self.remedy = line, message, remedy
