"""Tells of a lasting failure once, and of its end."""

from collections.abc import Callable

from nodeagent.cluster.api.errors import Unauthorized, Unreachable
from nodeagent.journal import Journal
from nodeagent.model.event import NODE
from nodeagent.model.node_problems import NodeCause, NodeProblem
from nodeagent.model.problem import Problem

FAILED, RECOVERED = "ClusterCallFailed", "ClusterCallRecovered"


class FailingCall:
    def __init__(self, journal: Journal, task: str, kind: NodeCause) -> None:
        """`task` follows "Cannot", as in "renew the node's lease"."""
        self._journal, self._task, self._kind = journal, task, kind
        self.on_success: Callable[[], None] = lambda: None
        self.standing = ""
        self.cause = kind
        self._is_outage = False  # it would make other calls fail too

    def failed(self, cause: object) -> None:
        self._is_outage, self.cause = isinstance(cause, Unreachable | Unauthorized), self._kind
        if isinstance(cause, Unauthorized):
            self.cause = "CredentialsRefused"
        elif isinstance(cause, Unreachable) and not cause.status:
            self.cause = "ApiServerUnreachable"
        message = f"Cannot {self._task}: {cause}"
        if message != self.standing:
            self.standing = message
            self._journal.warning(NODE, FAILED, message)

    def over(self) -> None:
        if self.standing:
            self.standing = ""
            self._journal.normal(NODE, RECOVERED, f"Able to {self._task} again")
        self.on_success()

    def outage_is_over(self, is_repeated: bool) -> None:
        self.cause = self._kind
        if self._is_outage and not is_repeated:
            self.over()


class FailingCalls:
    """Gathers the failures that still stand, for `nodeagent status` and `why`."""

    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._all: dict[FailingCall, bool] = {}  # with whether it is repeated

    def about(
        self, task: str, kind: NodeCause = "ClusterCallFailing", is_repeated: bool = True
    ) -> FailingCall:
        """`is_repeated`: it is tried until it works."""
        call = FailingCall(self._journal, task, kind)
        self._all[call] = is_repeated
        return call

    def heartbeat(self, task: str) -> FailingCall:
        """For a call that is made all the time. When it works, the server is there and accepts us."""
        call = self.about(task)
        call.on_success = self._outage_is_over
        return call

    def problems(self) -> list[Problem]:
        return [NodeProblem(call.standing, cause=call.cause) for call in self._all if call.standing]

    def _outage_is_over(self) -> None:
        for call, is_repeated in self._all.items():
            call.outage_is_over(is_repeated)
