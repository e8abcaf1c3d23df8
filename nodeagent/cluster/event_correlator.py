"""Counts repeats of an Event, combines similar ones and filters spam, by the kubelet's numbers."""

from typing import TypeVar

from msgspec import Struct, structs

from nodeagent.backoff import TokenBucket
from nodeagent.cluster.kubelet_events import KubeletEvent
from nodeagent.host.clock import Clock

K = TypeVar("K")
V = TypeVar("V")

BURST_PER_OBJECT = 25
SECONDS_PER_EVENT = 300  # for an object that has used up its burst
SIMILAR_MESSAGES = 10  # from this many different ones on, those with one object and reason are combined
SIMILAR_SECONDS = 600
COMBINED = "(combined from similar events): "
_MOST_OBJECTS, _MOST_SERIES = 1000, 200  # the second, for each object
_LONGEST_NAME = 253


class Series(Struct, frozen=True):
    """One Event in the API server, as it should be now."""

    name: str
    latest: KubeletEvent
    count: int
    first_time: str
    last_time: str


class _History(Struct):
    """Of one object. Keys are hashes, so that it holds on to no message."""

    similar: dict[int, tuple[tuple[int, ...], float]] = {}  # the messages, and when the last came
    counted: dict[int, tuple[int, int, str]] = {}  # the name's stamp, the count, the first time
    allowances: dict[str, TokenBucket] = {}  # by type

    def has_many_like(self, key: int, message: int, now: float) -> bool:
        messages, at = self.similar.get(key, ((), now))
        if now - at > SIMILAR_SECONDS:
            messages = ()
        if message not in messages:
            messages += (message,)
        self.similar[key] = messages[1 - SIMILAR_MESSAGES :], now
        return len(messages) >= SIMILAR_MESSAGES

    def allows(self, kind: str) -> bool:
        if kind not in self.allowances:
            self.allowances[kind] = TokenBucket(1 / SECONDS_PER_EVENT, BURST_PER_OBJECT)
        return self.allowances[kind].try_take()


class EventCorrelator:
    def __init__(self, node_name: str, clock: Clock) -> None:
        self._node_name, self._clock = node_name, clock
        self._histories: dict[str, _History] = {}  # by UID
        self._last_stamp = 0

    def observe(self, event: KubeletEvent, time: str) -> Series | None:
        """None: it is spam. It counts all the same, and shows in the next one that is not."""
        subject = event.subject
        history = self._histories.get(subject.uid) or _History()
        remember(self._histories, subject.uid, history, _MOST_OBJECTS)
        key = hash((event.type, event.reason))
        if history.has_many_like(key, hash(event.message), self._clock.monotonic()):
            event = structs.replace(event, message=COMBINED + event.message, annotations={})
        else:
            key = hash((key, subject.container, event.message))
        stamp, count, first_time = history.counted.get(key) or (self._new_stamp(), 0, time)
        remember(history.counted, key, (stamp, count + 1, first_time), _MOST_SERIES)
        if not history.allows(event.type):
            return None
        suffix = f".{stamp:x}"
        name = (subject.name or self._node_name)[: _LONGEST_NAME - len(suffix)].rstrip(".-") + suffix
        return Series(name, event, count + 1, first_time, time)

    def forget(self, uid: str) -> None:
        """The object has gone for good."""
        self._histories.pop(uid, None)

    def _new_stamp(self) -> int:
        """Names rise with time: within one second, kubectl shows events in their order."""
        self._last_stamp = max(int(self._clock.wall() * 1e9), self._last_stamp + 1)
        return self._last_stamp


def remember(recent: dict[K, V], key: K, value: V, limit: int) -> None:
    """As the newest; the oldest makes room."""
    recent.pop(key, None)
    recent[key] = value
    if len(recent) > limit:
        del recent[next(iter(recent))]
