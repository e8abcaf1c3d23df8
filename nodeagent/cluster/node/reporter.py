"""Registers the Node, keeps its status current, and learns what the cluster has set on it."""

import re
from contextlib import suppress
from random import Random
from typing import NoReturn

from msgspec.structs import replace

from nodeagent import __version__
from nodeagent.backoff import TokenBucket
from nodeagent.cluster.api.client import ApiClient, RestClient, typed
from nodeagent.cluster.api.errors import ApiError, NotFound, retry_backoff
from nodeagent.cluster.api.reflector import Listed, sole_item
from nodeagent.cluster.failing_calls import FailingCalls
from nodeagent.cluster.node.api_node import (
    ApiNode,
    NodeAddress,
    NodeMetadata,
    NodeSpec,
    NodeStatus,
    NodeTaint,
)
from nodeagent.cluster.node.cloud import PROVIDED_NODE_IP, UNINITIALIZED
from nodeagent.cluster.node.facts import NodeFacts
from nodeagent.cluster.node.status import node_addresses, node_status_patch, our_part, stamped, wanted_status
from nodeagent.config.settings import Settings
from nodeagent.host.clock import Clock
from nodeagent.journal import Journal
from nodeagent.model.event import NODE
from nodeagent.model.node import Node, Taint
from nodeagent.model.quantity import to_units
from nodeagent.model.times import rfc3339
from nodeagent.pods.node_address import is_given, is_left_to_cloud
from nodeagent.waiting import Live, Wakeup

NODES = "/api/v1/nodes"
VERSION_LABEL = "nodeagent/version"
_ATTACH_DETACH = "volumes.kubernetes.io/controller-managed-attach-detach"
# As in the kubelet, these are put right on a Node that exists. Other labels count at registration only.
_KEPT_LABELS = (
    "kubernetes.io/hostname",
    "kubernetes.io/os",
    "kubernetes.io/arch",
    "beta.kubernetes.io/os",
    "beta.kubernetes.io/arch",
    VERSION_LABEL,
)


def as_label_value(version: str) -> str:
    """A version may hold a + or a !, and a label may not."""
    return re.sub(r"[^-.\w]", "_", version, flags=re.ASCII)[:63].strip("-._")


class NodeWatcher:
    """Copies the Node's UID, labels and taints into `node` at once, and its pod ranges into `pod_cidr`."""

    def __init__(self, api: ApiClient, node: Live[Node], pod_cidr: Live[str], failures: FailingCalls) -> None:
        self._api, self._node, self._pod_cidr = api, node, pod_cidr
        self._failure = failures.about("watch the Node")
        self.stored: Live[ApiNode | None] = Live(None)
        self.stored.subscribe(self._copy_back)

    async def run(self) -> NoReturn:
        selector = f"metadata.name={self._node.value.name}"
        async for update in self._api.watch(NODES, selector, self._failure.failed):
            item = sole_item(update)
            try:
                self.stored.replace(typed(item, ApiNode) if item else None)
            except ApiError as error:
                self._failure.failed(error)
            else:
                self._failure.over()
                if isinstance(update, Listed):
                    self.stored.notify()  # an etcd restore may have undone a write that the watch never saw
        raise AssertionError("a watch never ends")

    def _copy_back(self) -> None:
        if not (stored := self.stored.value):
            return
        taints = tuple(Taint(t.key or "", t.effect or "", t.value or "") for t in stored.spec.taints or ())
        uid, labels = stored.metadata.uid, stored.metadata.labels or {}
        advertised = {}
        for resource, amount in (stored.status.capacity or {}).items():
            if "/" in resource:
                with suppress(ValueError):  # an amount too large to mean anything
                    advertised[resource] = to_units(amount)
        self._node.replace(
            replace(self._node.value, uid=uid, labels=labels, taints=taints, advertised=advertised)
        )
        if ranges := stored.spec.pod_cidrs:
            self._pod_cidr.replace(",".join(ranges))


class NodeReporter:
    def __init__(
        self,
        api: RestClient,
        facts: NodeFacts,
        watched: Live[ApiNode | None],
        own_ips: Live[tuple[str, ...]],
        settings: Live[Settings],
        clock: Clock,
        random: Random,
        journal: Journal,
        failures: FailingCalls,
    ) -> None:
        self._api, self._facts, self._watched, self._own_ips = api, facts, watched, own_ips
        self._settings, self._clock, self._random, self._journal = settings, clock, random, journal
        node = facts.observe().node
        self._name, self._labels = node.name, node.labels | {VERSION_LABEL: as_label_value(__version__)}
        self._path = f"{NODES}/{node.name}"
        self._failure = failures.about("report the Node's status")
        self._stored: ApiNode | None = None  # the server's answer to our last write; None: ask again
        self._reported: NodeStatus | None = None
        self._resources: tuple[str, ...] = ()
        self._told_ips: tuple[str, ...] = ()
        self._due = 0.0
        self._wakeup = Wakeup()
        facts.subscribe(self._wakeup.set)
        watched.subscribe(self._wakeup.set)
        own_ips.subscribe(self._wakeup.set)

    async def run(self) -> NoReturn:
        backoff = retry_backoff(self._random)
        rounds = TokenBucket(1, 10)  # bounds a tug of war with another writer
        await self._facts.settled()
        while True:
            await rounds.take()
            try:
                await self._sync()
            except ApiError as error:
                self._stored = self._reported = None
                self._failure.failed(error)
                await backoff.sleep()
            else:
                self._failure.over()
                backoff.reset()
                await self._wakeup.wait(self._due - self._clock.monotonic())

    async def _sync(self) -> None:
        written = self._stored
        if self._settings.value.cluster.external_cloud_provider and self._told_ips != self._own_ips.value:
            written, self._told_ips = None, self._own_ips.value  # the annotation may be out of date
        # The watch may only be lagging behind our own write, so a difference is a reason to ask.
        stored = written if written and _alike(written, self._watched.value) else await self._fetch()
        wanted = self._wanted(stored.status)
        if wanted != self._reported or not _alike(stored, written) or self._clock.monotonic() >= self._due:
            await self._report(wanted, stored)

    def _wanted(self, stored: NodeStatus) -> NodeStatus:
        wanted, settings, ips = (
            wanted_status(self._facts.observe()),
            self._settings.value,
            self._own_ips.value,
        )
        if given := settings.cluster.addresses:
            return replace(wanted, addresses=tuple(NodeAddress(*each) for each in given))
        if not settings.cluster.external_cloud_provider:
            return wanted
        # They are the controller's. Ours only fill a Node that has none.
        fills = not stored.addresses and (ips or is_left_to_cloud(settings))
        return replace(wanted, addresses=node_addresses(self._name, ips) if fills else None)

    async def _fetch(self) -> ApiNode:
        try:
            stored = await self._api.get(self._path, ApiNode)
        except NotFound:
            if not self._settings.value.cluster.register_node:
                raise NotFound(
                    f"there is no Node {self._name}, and registerNode is false. Create it."
                ) from None
            stored = await self._register()
        return await self._correct_metadata(stored)

    async def _register(self) -> ApiNode:
        settings = self._settings.value.cluster
        taints = tuple(NodeTaint(taint.key, taint.effect, taint.value or None) for taint in settings.taints)
        if settings.external_cloud_provider and all(taint.key != UNINITIALIZED.key for taint in taints):
            taints += (UNINITIALIZED,)
        annotations = {key: value for key, value in self._annotations(None).items() if value}
        node = ApiNode(
            NodeMetadata(self._name, labels=self._labels, annotations=annotations),
            NodeSpec(taints, settings.provider_id, (cidr,) if (cidr := settings.own_pod_cidr) else None),
            stamped(self._wanted(NodeStatus()), NodeStatus(), rfc3339(self._clock.wall())),
        )
        stored = await self._api.create(NODES, node, ApiNode)
        self._journal.normal(NODE, "Registered", f"Registered as the Node {self._name}")
        self._announce(NodeStatus(), stored.status)
        return stored

    async def _correct_metadata(self, stored: ApiNode) -> ApiNode:
        labels = {label: self._labels[label] for label in _KEPT_LABELS}
        present = stored.metadata.annotations or {}
        annotations = self._annotations(present.get(PROVIDED_NODE_IP))
        has_labels = labels.items() <= (stored.metadata.labels or {}).items()
        if has_labels and all(present.get(key) == value for key, value in annotations.items()):
            return stored
        metadata = {"labels": labels, "annotations": annotations}
        return await self._api.patch(self._path, {"metadata": metadata}, ApiNode)

    def _annotations(self, provided_before: str | None) -> dict[str, str | None]:
        """None is one that must not be there. While the machine lacks its --node-ip, nothing changes."""
        settings, provided = self._settings.value, None
        if settings.cluster.external_cloud_provider and is_given(settings):
            provided = ",".join(self._own_ips.value) or provided_before
        attach_detach = "true" if settings.cluster.controller_attach_detach else None
        return {_ATTACH_DETACH: attach_detach, PROVIDED_NODE_IP: provided}

    async def _report(self, wanted: NodeStatus, stored: ApiNode) -> None:
        status = stamped(wanted, stored.status, rfc3339(self._clock.wall()))
        patch = node_status_patch(status, stored.status, self._resources)
        self._stored = await self._api.patch(f"{self._path}/status", {"status": patch}, ApiNode)
        self._reported, self._resources = wanted, tuple(wanted.capacity or ())
        period = self._settings.value.cluster.status_report_period
        self._due = self._clock.monotonic() + period * self._random.uniform(1, 1.04)
        if node_status_patch(status, self._stored.status, self._resources).keys() - patch.keys():
            self._due = 0  # the patch was made for another state than the server's, as after an etcd restore
        self._announce(stored.status, self._stored.status)

    def _announce(self, before: NodeStatus, after: NodeStatus) -> None:
        if before.is_ready != after.is_ready:
            reason = "NodeReady" if after.is_ready else "NodeNotReady"
            self._journal.normal(NODE, reason, f"Node {self._name} status is now: {reason}")
        last_boot = before.node_info and before.node_info.boot_id
        if last_boot and last_boot != self._clock.boot_id:
            message = f"Node {self._name} has been rebooted, boot id: {self._clock.boot_id}"
            self._journal.warning(NODE, "Rebooted", message)


def _alike(one: ApiNode, other: ApiNode | None) -> bool:
    if other is None or one.metadata.uid != other.metadata.uid:
        return False
    return our_part(one.status) == our_part(other.status)
