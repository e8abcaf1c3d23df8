"""Posts the journal's entries about pods and the node as Kubernetes Events."""

import contextlib
import logging
from collections.abc import Callable
from random import Random
from typing import NoReturn

from nodeagent.backoff import TokenBucket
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
from nodeagent.cluster.event_correlator import SECONDS_PER_EVENT, EventCorrelator, Series, remember
from nodeagent.cluster.kubelet_events import kubelet_events
from nodeagent.cluster.pods.cache import ApiPodCache
from nodeagent.host.clock import Clock
from nodeagent.journal import Journal
from nodeagent.model.event import Event, Subject
from nodeagent.model.pod_view import PodView
from nodeagent.waiting import Wakeup

MAX_WAITING = 1000

log = logging.getLogger(__name__)


class EventPoster:
    def __init__(
        self,
        api: RestClient,
        node_name: str,
        view_of: Callable[[str], PodView | None],
        cache: ApiPodCache,
        clock: Clock,
        random: Random,
        journal: Journal,
    ) -> None:
        self._api, self._node_name, self._view_of, self._random = api, node_name, view_of, random
        self._cache = cache
        self._correlator = EventCorrelator(node_name, clock)
        # By name, oldest first, each with its involved object. A repeat takes the place of what still waits.
        self._waiting: dict[str, tuple[Series, Json]] = {}
        self._wakeup = Wakeup()
        for event in journal.events():
            self._offer(event)
        journal.subscribe(self._offer)

    async def run(self) -> NoReturn:
        backoff, complaints = retry_backoff(self._random), TokenBucket(1 / SECONDS_PER_EVENT, 1)
        while True:
            while not self._waiting:
                await self._wakeup.wait()
            series, involved = next(iter(self._waiting.values()))
            try:
                await self._post(series, involved)
            except (Unreachable, Unauthorized) as error:
                if complaints.try_take():
                    log.warning("Events have to wait: %s", error)
                await backoff.sleep()
                continue
            except ApiError as error:
                # Usual while a namespace is being deleted, and so said only now and then.
                level, event = logging.WARNING if complaints.try_take() else logging.DEBUG, series.latest
                log.log(level, "The event %s of %s was refused: %s", event.reason, event.subject, error)
            backoff.reset()
            if (newest := self._waiting.get(series.name)) and newest[0] is series:
                del self._waiting[series.name]

    def _offer(self, entry: Event) -> None:
        view = self._view_of(entry.subject.uid) if entry.subject.kind == "Pod" else None
        for event in kubelet_events(entry, view, self._node_name):
            if series := self._correlator.observe(event, entry.last_time):
                waiting = series, self._reference(event.subject, view)
                if series.name in self._waiting:
                    self._waiting[series.name] = waiting
                else:
                    remember(self._waiting, series.name, waiting, MAX_WAITING)
                    self._wakeup.set()
        if entry.reason == "Removed" and view and not view.pod.is_static:  # a static pod's UID can come back
            self._correlator.forget(entry.subject.uid)

    async def _post(self, series: Series, involved: Json) -> None:
        event = series.latest
        path = f"/api/v1/namespaces/{event.subject.namespace or 'default'}/events"
        progress = {"count": series.count, "lastTimestamp": series.last_time, "message": event.message}
        if series.count > 1:
            with contextlib.suppress(NotFound):  # it has expired, or never arrived
                await self._api.patch(f"{path}/{series.name}", progress)
                return
        body = {
            "metadata": {"name": series.name}
            | ({"annotations": event.annotations} if event.annotations else {}),
            "involvedObject": involved,
            "type": event.type,
            "reason": event.reason,
            "firstTimestamp": series.first_time,
            "source": {"component": "kubelet", "host": self._node_name},
            "reportingComponent": "kubelet",
            "reportingInstance": self._node_name,
        }
        with contextlib.suppress(Conflict):
            await self._api.create(path, body | progress)

    def _reference(self, subject: Subject, view: PodView | None) -> Json:
        if subject.kind == "Node":  # `kubectl describe node` looks for the name in place of the UID
            return {"kind": "Node", "name": self._node_name, "uid": self._node_name}
        pod = {
            "apiVersion": "v1",
            "kind": subject.kind,
            "namespace": subject.namespace,
            "name": subject.name,
            "uid": subject.uid,
        }
        if (stored := self._cache.get((subject.namespace, subject.name))) and stored.uid == subject.uid:
            pod["resourceVersion"] = str(stored.version)
        return pod | ({"fieldPath": _field_path(subject.container, view)} if subject.container else {})


def _field_path(name: str, view: PodView | None) -> str:
    group = "containers"
    if view and any(container.name == name for container in view.pod.spec.init_containers):
        group = "initContainers"
    elif view and any(container.name == name for container in view.pod.spec.ephemeral_containers):
        group = "ephemeralContainers"
    return f"spec.{group}{{{name}}}"
