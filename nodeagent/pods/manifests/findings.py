"""Collects what is wrong with one manifest."""

from nodeagent.documents import Document, KeyPath, format_path
from nodeagent.model.problem import Problem, Refusal

MAX_PROBLEMS = 20
_MAX_QUOTED = 60
_MAX_FIELD = 200


def quoted(value: object) -> str:
    """A user's value, short and safe to print."""
    text = repr(value)
    return text if len(text) <= _MAX_QUOTED else f"{text[:_MAX_QUOTED]}..."


class Findings:
    def __init__(self, source: str, document: Document, is_validated: bool = False) -> None:
        """`is_validated`: another has accepted it, by rules that may be newer. Only types are checked."""
        self.is_validated = is_validated
        self._source = source
        self._document = document
        self._errors: list[Problem] = []
        self.warnings: list[Problem] = []

    def error(self, path: KeyPath, message: str, remedy: str) -> None:
        self._errors.append(self._problem(path, message, remedy))
        if len(self._errors) >= MAX_PROBLEMS:
            self.refuse_on_error()

    @property
    def wants_warnings(self) -> bool:
        return len(self.warnings) < MAX_PROBLEMS

    def warn(self, path: KeyPath, message: str, remedy: str) -> None:
        if self.wants_warnings:
            self.warnings.append(self._problem(path, message, remedy))

    def refuse_on_error(self) -> None:
        """The warnings go along, since a misspelt field often explains a missing one."""
        if self._errors:
            raise Refusal(*self._errors, *self.warnings)

    def _problem(self, path: KeyPath, message: str, remedy: str) -> Problem:
        line = self._document.line(path) if self._document.lines else 0
        return Problem(message, remedy, self._source, line, format_path(path)[:_MAX_FIELD])
