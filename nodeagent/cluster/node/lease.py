"""The node's heartbeat."""

import contextlib
from collections.abc import Callable
from random import Random
from typing import NoReturn

from nodeagent.cluster.api.client import RestClient
from nodeagent.cluster.api.errors import ApiError, Conflict, Invalid, NotFound, retry_backoff
from nodeagent.cluster.api.seam import Json
from nodeagent.cluster.failing_calls import FailingCalls
from nodeagent.config.settings import Settings
from nodeagent.host.clock import Clock
from nodeagent.model.node import Node
from nodeagent.model.times import micro_time
from nodeagent.waiting import Live, Wakeup

LEASES = "/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases"


class LeaseKeeper:
    def __init__(
        self,
        api: RestClient,
        node: Live[Node],
        settings: Live[Settings],
        clock: Clock,
        random: Random,
        failures: FailingCalls,
        went_back: Callable[[], None],
    ) -> None:
        """`went_back` is called when the server turns out to have forgotten a renewal."""
        self._went_back, self._random = went_back, random
        self._api, self._settings, self._clock = api, settings, clock
        self._name = node.value.name
        self._failure = failures.heartbeat("renew the node's Lease")
        self._metadata: Json | None = None  # as last stored
        self._owner = Live(node.value.uid)
        node.subscribe(lambda: self._owner.replace(node.value.uid))

    async def run(self) -> NoReturn:
        backoff, new_owner = retry_backoff(self._random), Wakeup()
        self._owner.subscribe(new_owner.set)
        while not self._owner.value:  # a Lease without an owner would outlive its Node
            await new_owner.wait()
        while True:
            interval = self._settings.value.cluster.lease_duration / 4
            try:
                await self._renew()
            except ApiError as error:
                self._failure.failed(error)
                await new_owner.wait(min(backoff.next(), interval))
            else:
                self._failure.over()
                backoff.reset()
                await new_owner.wait(interval * self._random.uniform(1, 1.04))

    async def _renew(self) -> None:
        path = f"{LEASES}/{self._name}"
        if self._metadata:
            with contextlib.suppress(Conflict, NotFound, Invalid):  # it is not as we left it
                self._note(await self._api.replace(path, self._lease(self._metadata)))
                return
        try:
            stored = await self._api.get(path)
        except NotFound:
            stored = await self._api.create(LEASES, self._lease({"name": self._name}))
        else:
            self._note(stored)
            stored = await self._api.replace(path, self._lease(stored["metadata"]))
        self._note(stored)

    def _note(self, lease: Json) -> None:
        """A restored etcd holds an older Lease of ours, or none, however far its revision has got since."""
        before, self._metadata = self._metadata, lease["metadata"]
        now = lease["metadata"]
        if before and (now.get("uid") != before.get("uid") or _version(now) < _version(before)):
            self._went_back()

    def _lease(self, metadata: Json) -> Json:
        owner = {"apiVersion": "v1", "kind": "Node", "name": self._name, "uid": self._owner.value}
        return {
            "metadata": metadata | {"ownerReferences": [owner]},
            "spec": {
                "holderIdentity": self._name,
                "leaseDurationSeconds": self._settings.value.cluster.lease_duration,
                "renewTime": micro_time(self._clock.wall()),
            },
        }


def _version(metadata: Json) -> int:
    version = metadata.get("resourceVersion", "")
    return int(version) if version.isdecimal() else 0
