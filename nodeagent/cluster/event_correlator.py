"""Counts repeats of an Event, combines similar ones and filters spam, by the kubelet's numbers."""

from typing import TypeVar

from msgspec import Struct, structs

from nodeagent.backoff import TokenBucket
from nodeagent.cluster.kubelet_events import KubeletEvent
from nodeagent.host.clock import Clock

K = TypeVar("K")
V = TypeVar("V")
_Key = tuple[str, int]  # the object's UID, and a hash

BURST_PER_OBJECT = 25
SECONDS_PER_EVENT = 300  # for an object that has used up its burst
SIMILAR_MESSAGES = 10  # from this many different ones on, those with one object and reason are combined
SIMILAR_SECONDS = 600
COMBINED = "(combined from similar events): "
_REMEMBERED = 2000
_LONGEST_NAME = 253


class Series(Struct, frozen=True):
    """One Event in the API server, as it should be now."""

    name: str
    latest: KubeletEvent
    count: int
    first_time: str
    last_time: str


class EventCorrelator:
    """It holds on to no message, only to hashes."""

    def __init__(self, node_name: str, clock: Clock) -> None:
        self._node_name, self._clock = node_name, clock
        self._similar: dict[_Key, tuple[tuple[int, ...], float]] = {}  # the messages, and when the last came
        self._counted: dict[_Key, tuple[int, int, str]] = {}  # the name's stamp, the count, the first time
        self._allowances: dict[tuple[str, str], TokenBucket] = {}
        self._last_stamp = 0

    def observe(self, event: KubeletEvent, time: str) -> Series | None:
        """None: it is spam. It counts all the same, and shows in the next one that is not."""
        subject = event.subject
        key = subject.uid, hash((event.type, event.reason))
        if self._has_many_like(key, hash(event.message)):
            event = structs.replace(event, message=COMBINED + event.message, annotations={})
        else:
            key = subject.uid, hash((key, subject.container, event.message))
        stamp, count, first_time = self._counted.get(key) or (self._new_stamp(), 0, time)
        remember(self._counted, key, (stamp, count + 1, first_time), _REMEMBERED)
        if not self._is_allowed(event):
            return None
        suffix = f".{stamp:x}"
        name = (subject.name or self._node_name)[: _LONGEST_NAME - len(suffix)].rstrip(".-") + suffix
        return Series(name, event, count + 1, first_time, time)

    def forget(self, uid: str) -> None:
        """The object has gone for good."""
        self._similar = _without(self._similar, uid)
        self._counted = _without(self._counted, uid)
        self._allowances = _without(self._allowances, uid)

    def _has_many_like(self, key: _Key, message: int) -> bool:
        now = self._clock.monotonic()
        messages, at = self._similar.get(key, ((), now))
        if now - at > SIMILAR_SECONDS:
            messages = ()
        if message not in messages:
            messages += (message,)
        remember(self._similar, key, (messages[1 - SIMILAR_MESSAGES :], now), _REMEMBERED)
        return len(messages) >= SIMILAR_MESSAGES

    def _is_allowed(self, event: KubeletEvent) -> bool:
        key = (event.subject.uid, event.type)
        allowance = self._allowances.get(key) or TokenBucket(1 / SECONDS_PER_EVENT, BURST_PER_OBJECT)
        remember(self._allowances, key, allowance, _REMEMBERED)
        return allowance.try_take()

    def _new_stamp(self) -> int:
        """Names rise with time: within one second, kubectl shows events in their order."""
        self._last_stamp = max(int(self._clock.wall() * 1e9), self._last_stamp + 1)
        return self._last_stamp


def _without(table: dict[tuple[str, K], V], uid: str) -> dict[tuple[str, K], V]:
    return {key: value for key, value in table.items() if key[0] != uid}


def remember(recent: dict[K, V], key: K, value: V, limit: int) -> None:
    """As the newest; the oldest makes room."""
    recent.pop(key, None)
    recent[key] = value
    if len(recent) > limit:
        del recent[next(iter(recent))]
