"""Follows the pods that are bound to this node, and publishes those that are to run."""

import asyncio
from collections.abc import Callable
from typing import NoReturn

from msgspec import Struct

from nodeagent.cluster.api.client import ApiClient
from nodeagent.cluster.api.reflector import Listed
from nodeagent.cluster.api.seam import Changed, Json
from nodeagent.cluster.failing_calls import FailingCall
from nodeagent.cluster.pods.cache import ApiPod, ApiPodCache, Name
from nodeagent.cluster.pods.decoding import (
    decode_pod,
    fingerprint,
    with_gate_conditions,
    with_new_bookkeeping,
    with_start_time,
)
from nodeagent.host.clock import Clock
from nodeagent.journal import Journal
from nodeagent.model.node import Node
from nodeagent.model.pod import Pod
from nodeagent.pods.admission import Rejection
from nodeagent.pods.hooks import PodHook
from nodeagent.pods.manager import PodManager
from nodeagent.pods.manifests.decode import seen_time
from nodeagent.pods.sources import PodUpdate
from nodeagent.waiting import Live


class _Wanted(Struct, frozen=True):
    pod: Pod
    created: str
    fingerprint: tuple[bytes, bytes]


class ApiPodSource:
    def __init__(
        self,
        api: ApiClient,
        node_name: str,
        cache: ApiPodCache,
        manager: PodManager,
        publish: Callable[[PodUpdate], None],
        clock: Clock,
        journal: Journal,
        failure: FailingCall,
        heard_of: Callable[[Name], None],
        edited: Callable[[Pod], None],
        gates: frozenset[str],
    ) -> None:
        """`heard_of` is told of all news, and `edited` of changes to a known pod's metadata or spec."""
        self._api = api
        self._node_name = node_name
        self._cache = cache
        self._manager = manager
        self._publish = publish
        self._clock = clock
        self._journal = journal
        self._failure = failure
        self._heard_of = heard_of
        self._edited = edited
        self._gates = gates
        self._wanted: dict[str, _Wanted] = {}

    async def run(self) -> NoReturn:
        selector = f"spec.nodeName={self._node_name}"
        async for update in self._api.watch("/api/v1/pods", selector, self._failure.failed):
            self._failure.over()
            if isinstance(update, Listed):
                await self._take_list(update.items)
            else:
                self._take_change(update)
            del update  # a list is large, and the next update may be long in coming
        raise AssertionError("a watch never ends")

    async def _take_list(self, items: list[Json]) -> None:
        listed, wanted = [ApiPod.of(item) for item in items], {}
        for stored, item in zip(listed, items, strict=True):
            if entry := self._entry(stored, item):
                wanted[stored.uid] = entry
            await asyncio.sleep(0)  # decoding a full node takes a while
        removed, self._wanted = [uid for uid in self._wanted if uid not in wanted], wanted
        names = {stored.name for stored in (*self._cache, *listed)}
        names |= {(view.pod.metadata.namespace, view.pod.metadata.name) for view in self._manager.pods()}
        self._cache.replace_all(listed)
        oldest_first = sorted(wanted.values(), key=lambda entry: entry.created)  # the order of admission
        self._publish(PodUpdate([entry.pod for entry in oldest_first], removed, is_complete=True))
        for name in sorted(names):
            self._heard_of(name)

    def _take_change(self, change: Changed) -> None:
        stored = ApiPod.of(change.item)
        before = self._wanted.get(stored.uid)
        if change.kind == "DELETED":
            self._cache.forget(stored)
            is_news, entry = True, None
        else:
            is_news, entry = self._cache.note(stored), self._entry(stored, change.item)
        if entry:
            self._wanted[stored.uid] = entry
        else:
            self._wanted.pop(stored.uid, None)
        if entry != before:
            self._publish(PodUpdate([entry.pod]) if entry else PodUpdate(removed=[stored.uid]))
        if is_news:
            self._heard_of(stored.name)

    def _entry(self, stored: ApiPod, item: Json) -> _Wanted | None:
        """None for a pod that must not run."""
        view = self._manager.view(stored.uid)
        has_finished_here = view is not None and view.status.finished and not view.terminating
        # Or under the kubelet, or before its record was lost. Its logs are to stay.
        has_finished_here |= stored.uid in self._manager.inherited or stored.uid in self._manager.lost_records
        if stored.mirrors is not None or (stored.is_finished and not has_finished_here):
            return None
        known, digest = self._wanted.get(stored.uid), fingerprint(item)
        pod = None
        if known and known.fingerprint[0] == digest[0]:
            pod = known.pod if known.fingerprint == digest else with_new_bookkeeping(known.pod, item)
        if pod is None:
            pod = self._decode(item, known.pod if known else view.pod if view else None)
        created = item["metadata"].get("creationTimestamp") or ""
        status = item.get("status") or {}
        return _Wanted(with_start_time(with_gate_conditions(pod, status), status), created, digest)

    def _decode(self, item: Json, earlier: Pod | None) -> Pod:
        pod, fault = decode_pod(item, earlier, seen_time(self._clock.wall()), self._gates)
        if fault:
            self._journal.warning(pod.subject(), "FailedUpdate", f"It keeps its earlier spec: {fault}")
        for note in pod.ignored:
            if earlier is None or note not in earlier.ignored:
                self._journal.warning(pod.subject(), "FieldIgnored", note)
        if earlier is None:
            return pod
        if (pod.metadata_json, pod.spec_json) == (earlier.metadata_json, earlier.spec_json):
            # After a restart the worker has one like it, and one copy will do unless it has been resized.
            return earlier if pod.spec == earlier.spec else pod
        self._edited(pod)
        return pod


class NodeKnown(PodHook):
    def __init__(self, node: Live[Node]) -> None:
        self._node = node

    async def admit(self, pod: Pod) -> Rejection | None:
        if pod.is_static or self._node.value.uid:
            return None
        return Rejection(
            "", "Waiting for the Node, whose labels and taints decide what may run", lasting=False
        )
