"""Keeps the Node's volumesInUse. The controller detaches no volume that is named there."""

from collections.abc import Collection
from random import Random
from typing import NoReturn

from nodeagent.cluster.api.client import RestClient
from nodeagent.cluster.api.errors import ApiError, retry_backoff
from nodeagent.cluster.failing_calls import FailingCalls
from nodeagent.cluster.node.api_node import ApiNode
from nodeagent.cluster.node.reporter import NODES
from nodeagent.csi.cluster import ISCSI_PREFIX, NAME_PREFIX, VolumesHeld
from nodeagent.waiting import Live, Wakeup


def volumes_in_use(held: VolumesHeld, listed: Collection[str], prefix: str) -> set[str]:
    """Names of other kinds of volume stay."""
    may_go = {name for name in listed if held.is_complete and name.startswith(prefix)}
    return set(listed) - (may_go - held.uncertain) | held.attachable


def attached_to(node: ApiNode) -> frozenset[str]:
    return frozenset(each.name for each in node.status.volumes_attached or ()) & _listed(node)


class VolumesInUseReporter:
    def __init__(
        self, api: RestClient, watched: Live[ApiNode | None], random: Random, calls: FailingCalls
    ) -> None:
        self._api, self._watched, self._random = api, watched, random
        self._failure = calls.about("report the volumes in use")
        self._leaving: frozenset[str] = frozenset()  # a patch without these may yet arrive
        self._wakeup = Wakeup()
        self.held: Live[VolumesHeld] = Live(VolumesHeld())
        self.iscsi_held: Live[VolumesHeld] = Live(VolumesHeld())
        self.attached: Live[frozenset[str]] = Live(frozenset())
        for source in (self.held, self.iscsi_held, watched):
            source.subscribe(self._wakeup.set)
            source.subscribe(self._follow)

    async def run(self) -> NoReturn:
        backoff = retry_backoff(self._random)
        while True:
            try:
                await self._report()
            except ApiError as error:
                self._failure.failed(error)
                await backoff.sleep()
            else:
                self._failure.over()
                backoff.reset()
                await self._wakeup.wait()

    async def _report(self) -> None:
        node = self._watched.value
        if node is None or not (self._leaving or self._wanted(_listed(node)) != _listed(node)):
            return
        path = f"{NODES}/{node.metadata.name}"
        stored = await self._api.get(path)  # the watch may lag behind our own write
        listed = frozenset(stored.get("status", {}).get("volumesInUse") or ())
        if (wanted := self._wanted(listed)) != listed:
            self._leaving |= listed - wanted
            self._follow()
            version = {"resourceVersion": stored["metadata"]["resourceVersion"]}
            patch = {"metadata": version, "status": {"volumesInUse": sorted(wanted) or None}}
            await self._api.patch(f"{path}/status", patch)
        self._leaving = frozenset()
        self._follow()

    def _wanted(self, listed: Collection[str]) -> set[str]:
        with_csi = volumes_in_use(self.held.value, listed, NAME_PREFIX)
        return volumes_in_use(self.iscsi_held.value, with_csi, ISCSI_PREFIX)

    def _follow(self) -> None:
        shown = attached_to(self._watched.value) if self._watched.value else frozenset()
        held = self.held.value.attachable | self.iscsi_held.value.attachable
        self.attached.replace(shown & held - self._leaving)


def _listed(node: ApiNode) -> frozenset[str]:
    return frozenset(node.status.volumes_in_use or ())
