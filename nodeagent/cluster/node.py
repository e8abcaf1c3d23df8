"""Registers the Node, keeps its status current, and learns what the cluster has set on it."""

import random
from typing import NoReturn

from msgspec.structs import replace

from nodeagent.cluster import node_status
from nodeagent.cluster.api import ApiClient, Json, Lane
from nodeagent.cluster.errors import ApiError, NotFound
from nodeagent.cluster.failing_calls import FailingCalls
from nodeagent.cluster.node_facts import NodeFacts
from nodeagent.cluster.pacing import Backoff, TokenBucket
from nodeagent.cluster.watching import sole_item
from nodeagent.config.settings import Settings
from nodeagent.host.clock import Clock
from nodeagent.journal import Journal
from nodeagent.model.event import NODE
from nodeagent.model.node import Node, Taint
from nodeagent.model.times import rfc3339
from nodeagent.waiting import Live, Wakeup

NODES = "/api/v1/nodes"
_ATTACH_DETACH = "volumes.kubernetes.io/controller-managed-attach-detach"
# As in the kubelet, these are put right on a Node that exists. Other labels count at registration only.
_KEPT_LABELS = (
    "kubernetes.io/hostname",
    "kubernetes.io/os",
    "kubernetes.io/arch",
    "beta.kubernetes.io/os",
    "beta.kubernetes.io/arch",
)


class NodeWatcher:
    """Copies the Node's UID, labels and taints into `node` at once, and its pod ranges into `pod_cidr`."""

    def __init__(self, api: ApiClient, node: Live[Node], pod_cidr: Live[str], troubles: FailingCalls) -> None:
        self._api, self._node, self._pod_cidr = api, node, pod_cidr
        self._trouble = troubles.about("watch the Node")
        self.stored: Live[Json | None] = Live(None)
        self.stored.subscribe(self._feed_back)

    async def run(self) -> NoReturn:
        selector = f"metadata.name={self._node.value.name}"
        async for update in self._api.watch(NODES, selector, self._trouble.failed):
            self._trouble.over()
            self.stored.replace(sole_item(update))
        raise AssertionError("a watch never ends")

    def _feed_back(self) -> None:
        if not (stored := self.stored.value):
            return
        metadata, spec = stored["metadata"], stored.get("spec") or {}
        taints = tuple(
            Taint(t.get("key") or "", t.get("effect") or "", t.get("value") or "")
            for t in spec.get("taints") or ()
        )
        labels = metadata.get("labels") or {}
        self._node.replace(replace(self._node.value, uid=metadata["uid"], labels=labels, taints=taints))
        if ranges := spec.get("podCIDRs"):
            self._pod_cidr.replace(",".join(ranges))


class NodeReporter:
    def __init__(
        self,
        api: Lane,
        facts: NodeFacts,
        watched: Live[Json | None],
        settings: Live[Settings],
        clock: Clock,
        journal: Journal,
        troubles: FailingCalls,
    ) -> None:
        self._api, self._facts, self._watched = api, facts, watched
        self._settings, self._clock, self._journal = settings, clock, journal
        node = facts.observe().node
        self._name, self._labels = node.name, node.labels
        self._path = f"{NODES}/{node.name}"
        self._trouble = troubles.about("report the Node's status")
        self._stored: Json | None = None  # the server's answer to our last write; None: ask again
        self._reported: Json | None = None
        self._resources: set[str] = set()
        self._due = 0.0
        self._wakeup = Wakeup()
        facts.subscribe(self._wakeup.set)
        watched.subscribe(self._wakeup.set)

    async def run(self) -> NoReturn:
        backoff = Backoff()
        rounds = TokenBucket(1, 10)  # bounds a tug of war with another writer
        await self._facts.settled()
        while True:
            await rounds.take()
            try:
                await self._sync()
            except ApiError as error:
                self._stored = self._reported = None
                self._trouble.failed(error)
                await backoff.sleep()
            else:
                self._trouble.over()
                backoff.reset()
                await self._wakeup.wait(self._due - self._clock.monotonic())

    async def _sync(self) -> None:
        written = self._stored
        # The watch may only be lagging behind our own write, so a difference is a reason to ask.
        stored = written if written and _alike(written, self._watched.value) else await self._fetch()
        wanted = node_status.wanted_status(self._facts.observe())
        if wanted != self._reported or not _alike(stored, written) or self._clock.monotonic() >= self._due:
            await self._report(wanted, stored)

    async def _fetch(self) -> Json:
        try:
            stored = await self._api.get(self._path)
        except NotFound:
            if not self._settings.value.cluster.register_node:
                raise NotFound(
                    f"there is no Node {self._name}, and registerNode is false. Create it."
                ) from None
            stored = await self._register()
        return await self._correct_metadata(stored)

    async def _register(self) -> Json:
        settings = self._settings.value.cluster
        status = node_status.wanted_status(self._facts.observe())
        node = {
            "metadata": {"name": self._name, "labels": self._labels, "annotations": self._annotations()},
            "spec": {"taints": settings.taints, "providerID": settings.provider_id},
            "status": node_status.stamped(status, {}, rfc3339(self._clock.wall())),
        }
        stored = await self._api.create(NODES, node)
        self._journal.normal(NODE, "Registered", f"Registered as the Node {self._name}")
        self._announce({}, stored["status"])
        return stored

    async def _correct_metadata(self, stored: Json) -> Json:
        wanted: Json = {
            "labels": {label: self._labels[label] for label in _KEPT_LABELS},
            "annotations": {_ATTACH_DETACH: None} | self._annotations(),
        }
        metadata = stored["metadata"]
        if all(
            metadata.get(part, {}).get(key) == value for part in wanted for key, value in wanted[part].items()
        ):
            return stored
        return await self._api.patch(self._path, {"metadata": wanted})

    def _annotations(self) -> Json:
        return {_ATTACH_DETACH: "true"} if self._settings.value.cluster.controller_attach_detach else {}

    async def _report(self, wanted: Json, stored: Json) -> None:
        before = stored.get("status", {})
        status = node_status.stamped(wanted, before, rfc3339(self._clock.wall()))
        patch = node_status.status_patch(status, before, self._resources - wanted["capacity"].keys())
        self._stored = await self._api.patch(f"{self._path}/status", {"status": patch})
        self._reported, self._resources = wanted, set(wanted["capacity"])
        period = self._settings.value.cluster.status_report_period
        self._due = self._clock.monotonic() + period * random.uniform(1, 1.04)
        self._announce(before, self._stored["status"])

    def _announce(self, before: Json, after: Json) -> None:
        was, now = (node_status.is_ready(status) for status in (before, after))
        if was != now:
            reason = "NodeReady" if now else "NodeNotReady"
            self._journal.normal(NODE, reason, f"Node {self._name} status is now: {reason}")
        last_boot = before.get("nodeInfo", {}).get("bootID")
        if last_boot and last_boot != self._clock.boot_id:
            message = f"Node {self._name} has been rebooted, boot id: {self._clock.boot_id}"
            self._journal.warning(NODE, "Rebooted", message)


def _alike(one: Json, other: Json | None) -> bool:
    return other is not None and _essence(one) == _essence(other)


def _essence(node: Json) -> tuple[str, Json]:
    return node["metadata"]["uid"], node_status.our_part(node.get("status", {}))
