"""Tells of a lasting failure once, and of its end."""

from nodeagent.journal import Journal
from nodeagent.model.event import NODE
from nodeagent.model.problem import Problem

FAILED, RECOVERED = "ClusterCallFailed", "ClusterCallRecovered"


class FailingCall:
    def __init__(self, journal: Journal, task: str) -> None:
        """`task` follows "Cannot", as in "renew the node's lease"."""
        self._journal, self._task = journal, task
        self.standing = ""

    def failed(self, cause: object) -> None:
        message = f"Cannot {self._task}: {cause}"
        if message != self.standing:
            self.standing = message
            self._journal.warning(NODE, FAILED, message)

    def over(self) -> None:
        if self.standing:
            self.standing = ""
            self._journal.normal(NODE, RECOVERED, f"Able to {self._task} again")


class FailingCalls:
    """Gathers the failures that still stand, for `nodeagent status`."""

    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._all: list[FailingCall] = []

    def about(self, task: str) -> FailingCall:
        self._all.append(FailingCall(self._journal, task))
        return self._all[-1]

    def problems(self) -> list[Problem]:
        return [Problem(call.standing) for call in self._all if call.standing]
