"""What is wrong with a user's input or machine, said the same way everywhere."""

from msgspec import Struct


class Problem(Struct, frozen=True, omit_defaults=True):
    message: str
    remedy: str = ""
    source: str = ""  # a file, a flag or a part of the machine
    line: int = 0
    field: str = ""

    def __str__(self) -> str:
        place = f"{self.source}:{self.line}" if self.line else self.source
        finding = ": ".join(part for part in (place, self.field, self.message) if part)
        ended = finding if finding.endswith("?") else f"{finding.rstrip('.')}."
        return f"{ended} {self.remedy}" if self.remedy else finding


class NamedWarning(Problem, frozen=True, kw_only=True):
    """One that `--ignore NAME` can silence."""

    name: str


class Refusal(Exception):
    """We will not go on. Commands print the problems and exit 1."""

    def __init__(self, *problems: Problem) -> None:
        super().__init__("\n".join(map(str, problems)))
        self.problems = problems


class UsageError(Refusal):
    """The command line itself is wrong. Commands exit 2."""
