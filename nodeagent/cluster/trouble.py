"""Tells of a lasting failure once, and of its end."""

from nodeagent.journal import Journal
from nodeagent.model.event import NODE

FAILED, RECOVERED = "ClusterCallFailed", "ClusterCallRecovered"


class Trouble:
    def __init__(self, journal: Journal, task: str) -> None:
        """`task` follows "Cannot", as in "renew the node's lease"."""
        self._journal, self._task = journal, task
        self._told = ""

    def failed(self, cause: object) -> None:
        message = f"Cannot {self._task}: {cause}"
        if message != self._told:
            self._told = message
            self._journal.warning(NODE, FAILED, message)

    def over(self) -> None:
        if self._told:
            self._told = ""
            self._journal.normal(NODE, RECOVERED, f"Able to {self._task} again")
