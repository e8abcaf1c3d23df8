"""Posts the journal's entries about pods and the node as Kubernetes Events."""

import contextlib
import logging
from collections.abc import Callable
from random import Random
from typing import NoReturn, TypeVar

from nodeagent.backoff import TokenBucket
from nodeagent.cluster import failing_calls
from nodeagent.cluster.api.client import RestClient
from nodeagent.cluster.api.errors import (
    ApiError,
    Conflict,
    NotFound,
    Unauthorized,
    Unreachable,
    retry_backoff,
)
from nodeagent.cluster.api.seam import Json
from nodeagent.host.clock import Clock
from nodeagent.journal import Journal
from nodeagent.model.event import Event, Subject
from nodeagent.model.pod_view import PodView
from nodeagent.waiting import Wakeup

K = TypeVar("K")
V = TypeVar("V")

MAX_WAITING = 1000
BURST_PER_OBJECT = 25
SECONDS_PER_EVENT = 300  # for an object that has used up its burst
_REMEMBERED = 2000
_LONGEST_NAME = 253
# Every warning is posted, but of normal entries only those whose reason begins like one of these.
_NORMAL_REASONS = (
    *("Pulling", "Pulled", "BackOff", "Created", "Started", "Killing", "SandboxChanged", "Resize"),
    *("Starting", "Node", "Reloaded", "PressureOverride"),
)

log = logging.getLogger(__name__)


def is_for_the_cluster(event: Event) -> bool:
    if event.subject.kind not in ("Pod", "Node") or event.reason == failing_calls.FAILED:
        return False
    return event.type == "Warning" or event.reason.startswith(_NORMAL_REASONS)


class EventPoster:
    def __init__(
        self,
        api: RestClient,
        node_name: str,
        view_of: Callable[[str], PodView | None],
        clock: Clock,
        random: Random,
        journal: Journal,
    ) -> None:
        self._api, self._node_name, self._view_of = api, node_name, view_of
        self._clock, self._random = clock, random
        self._waiting: dict[int, Event] = {}  # oldest first; a repeat takes the place of what still waits
        self._names: dict[int, str] = {}  # of the Events that may exist
        self._allowances: dict[tuple[str, str], TokenBucket] = {}
        self._last_stamp = 0
        self._wakeup = Wakeup()
        for event in journal.events():
            self._offer(event)
        journal.subscribe(self._offer)

    async def run(self) -> NoReturn:
        backoff, complaints = retry_backoff(self._random), TokenBucket(1 / SECONDS_PER_EVENT, 1)
        while True:
            while not self._waiting:
                await self._wakeup.wait()
            key, event = next(iter(self._waiting.items()))
            try:
                await self._post(key, event)
            except (Unreachable, Unauthorized) as error:
                if complaints.try_take():
                    log.warning("Events have to wait: %s", error)
                await backoff.sleep()
                continue
            except ApiError as error:
                # Usual while a namespace is being deleted, and so said only now and then.
                level = logging.WARNING if complaints.try_take() else logging.DEBUG
                log.log(level, "The event %s of %s was refused: %s", event.reason, event.subject, error)
            backoff.reset()
            if self._waiting.get(key) is event:
                del self._waiting[key]

    def _offer(self, event: Event) -> None:
        if not is_for_the_cluster(event):
            return
        key = hash((event.subject, event.reason, event.message, event.first_time))
        if key in self._waiting:
            self._waiting[key] = event
        elif self._is_allowed(event):
            _remember(self._waiting, key, event, MAX_WAITING)
            self._wakeup.set()

    def _is_allowed(self, event: Event) -> bool:
        key = (event.subject.uid, event.type)
        allowance = self._allowances.get(key) or TokenBucket(1 / SECONDS_PER_EVENT, BURST_PER_OBJECT)
        _remember(self._allowances, key, allowance, _REMEMBERED)
        return allowance.try_take()

    async def _post(self, key: int, event: Event) -> None:
        path = f"/api/v1/namespaces/{event.subject.namespace or 'default'}/events"
        progress = {"count": event.count, "lastTimestamp": event.last_time}
        known = key in self._names
        name = self._names[key] if known else self._new_name(event.subject)
        _remember(self._names, key, name, _REMEMBERED)
        if known:
            with contextlib.suppress(NotFound):  # it has expired, or never arrived
                await self._api.patch(f"{path}/{name}", progress)
                return
        body = {
            "metadata": {"name": name},
            "involvedObject": self._reference(event.subject),
            "type": event.type,
            "reason": event.reason,
            "message": event.message,
            "firstTimestamp": event.first_time,
            "source": {"component": "kubelet", "host": self._node_name},
            "reportingComponent": "kubelet",
            "reportingInstance": self._node_name,
        }
        with contextlib.suppress(Conflict):
            await self._api.create(path, body | progress)

    def _new_name(self, subject: Subject) -> str:
        """Names rise with time: within one second, kubectl shows events in their order."""
        self._last_stamp = max(int(self._clock.wall() * 1e9), self._last_stamp + 1)
        suffix = f".{self._last_stamp:x}"
        return (subject.name or self._node_name)[: _LONGEST_NAME - len(suffix)].rstrip(".-") + suffix

    def _reference(self, subject: Subject) -> Json:
        if subject.kind == "Node":  # `kubectl describe node` looks for the name in place of the UID
            return {"apiVersion": "v1", "kind": "Node", "name": self._node_name, "uid": self._node_name}
        pod = {
            "apiVersion": "v1",
            "kind": "Pod",
            "namespace": subject.namespace,
            "name": subject.name,
            "uid": subject.uid,
        }
        return pod | ({"fieldPath": self._field_path(subject)} if subject.container else {})

    def _field_path(self, subject: Subject) -> str:
        group = "containers"
        if view := self._view_of(subject.uid):
            spec = view.pod.spec
            if any(container.name == subject.container for container in spec.init_containers):
                group = "initContainers"
            elif any(container.name == subject.container for container in spec.ephemeral_containers):
                group = "ephemeralContainers"
        return f"spec.{group}{{{subject.container}}}"


def _remember(recent: dict[K, V], key: K, value: V, limit: int) -> None:
    """As the newest; the oldest makes room."""
    recent.pop(key, None)
    recent[key] = value
    if len(recent) > limit:
        del recent[next(iter(recent))]
