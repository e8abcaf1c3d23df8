"""The bounded record of what the agent decided and why. Every entry also goes to the log."""

import logging
from collections.abc import Callable
from typing import Literal

from msgspec import UNSET, structs

from nodeagent.host.clock import Clock
from nodeagent.model.causes import Cause, ImageRemoved, ProbeTryFailed, Quoting
from nodeagent.model.event import NODE, Event, Subject
from nodeagent.model.problem import Problem
from nodeagent.model.text import encodable
from nodeagent.model.times import rfc3339

MAX_EVENTS = 2000
MAX_OLD_REMOVALS = 200  # kept beyond those: nothing else tells why an image has gone
MAX_MESSAGE = 1024

log = logging.getLogger(__name__)


class Journal:
    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._events: dict[tuple[Subject, str, str], Event] = {}  # oldest first
        self._old_removals: dict[tuple[Subject, str, str], Event] = {}  # older than all of those
        self._sequence = 0
        self._listeners: dict[Callable[[Event], None], None] = {}

    def normal(self, subject: Subject, reason: str, what: Cause | str) -> None:
        self._record("Normal", subject, reason, what)

    def warning(self, subject: Subject, reason: str, what: Cause | str) -> None:
        self._record("Warning", subject, reason, what)

    def events(self) -> list[Event]:
        """Oldest first. A repeat raises the count of its first entry and moves it to the end."""
        return [*self._old_removals.values(), *self._events.values()]

    def subscribe(self, listener: Callable[[Event], None]) -> Callable[[], None]:
        """Returns the call that ends the subscription."""
        self._listeners[listener] = None
        return lambda: self._listeners.pop(listener, None)

    def _record(
        self, kind: Literal["Normal", "Warning"], subject: Subject, reason: str, what: Cause | str
    ) -> None:
        message, cause = _clipped(str(what), MAX_MESSAGE), what if isinstance(what, Cause) else UNSET
        if isinstance(cause, Quoting):  # it keeps as much of the output as the message does
            room = MAX_MESSAGE - (len(str(cause)) - len(cause.output))
            cause = structs.replace(cause, output=_clipped(cause.output, room))
        if isinstance(cause, ProbeTryFailed):
            cause = structs.replace(cause, kubelet_output=_clipped(cause.kubelet_output, MAX_MESSAGE))
        key = (subject, reason, message)
        earlier = self._events.pop(key, None) or self._old_removals.pop(key, None)
        now = rfc3339(self._clock.wall())
        first, count = (earlier.first_time, earlier.count + 1) if earlier else (now, 1)
        self._sequence += 1
        event = self._events[key] = Event(
            self._sequence, kind, subject, reason, message, first, now, count, cause
        )
        if len(self._events) > MAX_EVENTS:
            self._drop_oldest()
        if count & (count - 1) == 0:  # 1, 2, 4, 8...: a probe that fails all day does not fill the log
            fields = {"object": str(subject), "reason": reason} | ({"count": count} if earlier else {})
            level = logging.WARNING if kind == "Warning" else logging.INFO
            log.log(level, "%s", message, extra={"fields": fields})
        for listener in tuple(self._listeners):
            listener(event)

    def _drop_oldest(self) -> None:
        key = next(iter(self._events))
        event = self._events.pop(key)
        if isinstance(event.cause, ImageRemoved):
            self._old_removals[key] = event
            if len(self._old_removals) > MAX_OLD_REMOVALS:
                del self._old_removals[next(iter(self._old_removals))]


def _clipped(text: str, length: int) -> str:
    text = encodable(text)
    return text if len(text) <= length else text[: max(0, length - 3)] + "..."


class StandingProblems:
    """Problems of the node that last: each is journalled once, and shown by `status` until it is over."""

    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._by_reason: dict[str, Problem] = {}

    def note(self, reason: str, problem: Problem | None) -> None:
        """None: it is over."""
        if problem is None:
            self._by_reason.pop(reason, None)
        elif problem != self._by_reason.get(reason):
            self._by_reason[reason] = problem
            self._journal.warning(NODE, reason, str(problem))

    def problems(self) -> list[Problem]:
        return list(self._by_reason.values())
