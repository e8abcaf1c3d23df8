"""Which Nodes are this shard's: it holds a Lease under its name, and they have its labels."""

import asyncio
import contextlib
import socket
import time
import uuid
from collections.abc import Callable, Collection
from random import Random
from typing import NoReturn

from msgspec import Struct

from nodeagent.cluster.api.client import ApiClient, RestClient
from nodeagent.cluster.api.errors import ApiError, Conflict, NotFound
from nodeagent.cluster.api.reflector import Listed
from nodeagent.cluster.api.seam import ApiRequest, ApiServer, Json
from nodeagent.cluster.node.lease import LEASES
from nodeagent.cluster.node.reporter import NODES
from nodeagent.cluster.pods.cache import pods_path
from nodeagent.fleet.link import has_marks
from nodeagent.fleet.shared_api import PODS
from nodeagent.model.problem import Problem, Refusal
from nodeagent.model.times import micro_time
from nodeagent.waiting import all_of

CLAIMS = "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases"
RENEW_SECONDS = 4
SILENT_SECONDS = 15  # after which the holder of a claim counts as dead
LAG_SECONDS = 0.5  # for a watch to show what was under way when the Nodes went
_PRESSURES = ("MemoryPressure", "DiskPressure", "PIDPressure")


class ClaimLost(Refusal):
    """Another process has taken the Nodes, so this one must leave them be."""


class Claim:
    """Keeps a second process from running the same nodes, and lets one follow a process that was killed."""

    def __init__(self, api: RestClient, fleet: str, shard: str) -> None:
        self._api, self._name = api, f"nodeagent-fleet.{fleet}.{shard}"
        self._path = f"{CLAIMS}/{self._name}"
        self._holder = f"{socket.gethostname()}_{uuid.uuid4()}"

    async def take(self, waits: Callable[[str], None]) -> None:
        """Raises Refusal or ApiError."""
        try:
            await self._api.create(CLAIMS, self._lease({"name": self._name}))
            return
        except Conflict:
            found = await self._api.get(self._path)
        holder = found["spec"].get("holderIdentity", "").partition("_")[0]
        waits(
            f"A fleet of this name was running on {holder}. Waiting {SILENT_SECONDS} s to see if it still is."
        )
        remedy = "Stop that one, or give this one another --name."
        refusal = Refusal(Problem(f"a fleet of this name and shard is running on {holder}", remedy))
        try:
            for _ in range(SILENT_SECONDS):
                await asyncio.sleep(1)
                if (await self._api.get(self._path))["spec"] != found["spec"]:
                    raise refusal
            await self._api.replace(self._path, self._lease(found["metadata"]))
        except NotFound:
            await self._api.create(CLAIMS, self._lease({"name": self._name}))
        except Conflict:
            raise refusal from None

    async def keep(self) -> NoReturn:
        while True:
            await asyncio.sleep(RENEW_SECONDS)
            with contextlib.suppress(ApiError):  # the nodes tell of an outage
                try:
                    await self._api.replace(self._path, self._lease(await self._require_ours()))
                except NotFound:
                    await self._api.create(CLAIMS, self._lease({"name": self._name}))

    async def check(self) -> None:
        """Raises ClaimLost or ApiError."""
        with contextlib.suppress(NotFound):
            await self._require_ours()

    async def give_up(self) -> None:
        with contextlib.suppress(NotFound, Conflict, ClaimLost):
            await self._api.delete(
                self._path, {"preconditions": {"uid": (await self._require_ours())["uid"]}}
            )

    async def _require_ours(self) -> Json:
        """Its metadata."""
        stored = await self._api.get(self._path)
        if (holder := stored["spec"].get("holderIdentity", "")) != self._holder:
            message = f"a fleet of this name on {holder.partition('_')[0]} has taken the Nodes over"
            raise ClaimLost(Problem(message, "They are left to it."))
        metadata: Json = stored["metadata"]
        return metadata

    def _lease(self, metadata: Json) -> Json:
        now = micro_time(time.time())
        spec = {"holderIdentity": self._holder, "leaseDurationSeconds": SILENT_SECONDS, "renewTime": now}
        return {"metadata": metadata, "spec": spec}


class StoredNode(Struct, frozen=True):
    uid: str
    labels: dict[str, str]
    is_ours: bool
    is_ready: bool
    port: int
    pressure: tuple[str, ...]


class Roster:
    """All Nodes of the cluster, as its API server has them."""

    def __init__(self, server: ApiServer, marks: dict[str, str]) -> None:
        self._server, self._marks = server, marks
        self._api = ApiClient(server, 0, 0, Random())
        self._answered = asyncio.Event()
        self._failure: ApiError | None = None
        self.nodes: dict[str, StoredNode] = {}
        self.to_remove: set[str] = set()  # in the end: those that may be ours, or whose pods may be left
        self._deleted: set[str] = set()  # by us, and their pods not yet
        self.on_foreign: Callable[[str], None] = lambda name: None

    async def run(self) -> NoReturn:
        async for update in self._api.watch(NODES, "", self._failed):
            if isinstance(update, Listed):
                self.nodes = {}
                for item in update.items:
                    self._note(item)
                self._answered.set()
            elif update.kind == "DELETED":
                self.nodes.pop(update.item["metadata"]["name"], None)
            else:
                self._note(update.item)
            del update
        raise AssertionError("a watch never ends")

    async def listed(self) -> None:
        """Raises ApiError if the first try has failed."""
        await self._answered.wait()
        if self._failure:
            raise self._failure

    def ours(self) -> list[str]:
        return [name for name, node in self.nodes.items() if node.is_ours]

    def is_foreign(self, name: str) -> bool:
        return name in self.nodes and not self.nodes[name].is_ours

    async def remove(self, names: Collection[str]) -> None:
        """Those of these Nodes that are ours, and then their pods, which no agent will ever let go.

        Stop their agents first. Raises ApiError.
        """
        await all_of(map(self._remove_node, names))
        deleted: set[str] = set()
        while names:
            await asyncio.sleep(LAG_SECONDS)
            await all_of(map(self._remove_node, (self.nodes.keys() & names) - self._deleted))
            removed = self._deleted.intersection(names)
            pods = [pod for name in removed for pod in await self._pods_on(name) if pod["uid"] not in deleted]
            if not pods:
                break
            deleted.update(pod["uid"] for pod in pods)
            await all_of(
                self._delete(f"{pods_path(pod['namespace'])}/{pod['name']}", pod["uid"]) for pod in pods
            )
        self._deleted.difference_update(names)
        self.to_remove.difference_update(names)

    async def _remove_node(self, name: str) -> None:
        try:
            metadata = (await self._api.get(f"{NODES}/{name}"))["metadata"]
        except NotFound:
            return
        if not has_marks(metadata.get("labels"), self._marks):
            return
        self._deleted.add(name)  # first, since a call that is cut short may have been carried out
        if not await self._delete(f"{NODES}/{name}", metadata["uid"]):
            self._deleted.remove(name)
            return
        with contextlib.suppress(NotFound):
            await self._api.delete(f"{LEASES}/{name}")

    async def _pods_on(self, name: str) -> list[dict[str, str]]:
        if self.is_foreign(name):
            return []
        found = await self._server.call(
            ApiRequest("list", PODS, None, {"fieldSelector": f"spec.nodeName={name}"})
        )
        return [
            {key: item["metadata"][key] for key in ("namespace", "name", "uid")} for item in found["items"]
        ]

    async def _delete(self, path: str, uid: str) -> bool:
        """False if another object has the name by now."""
        try:
            with contextlib.suppress(NotFound):
                await self._api.delete(path, {"gracePeriodSeconds": 0, "preconditions": {"uid": uid}})
        except Conflict:
            return False
        return True

    def _failed(self, error: ApiError) -> None:
        if not self._answered.is_set():
            self._failure = error
            self._answered.set()

    def _note(self, item: Json) -> None:
        metadata, status = item["metadata"], item.get("status") or {}
        labels = metadata.get("labels") or {}
        holding = {each["type"] for each in status.get("conditions") or () if each.get("status") == "True"}
        port = status.get("daemonEndpoints", {}).get("kubeletEndpoint", {}).get("Port", 0)
        pressure, is_ours = (
            tuple(each for each in _PRESSURES if each in holding),
            has_marks(labels, self._marks),
        )
        self.nodes[metadata["name"]] = StoredNode(
            metadata["uid"], labels, is_ours, "Ready" in holding, port, pressure
        )
        if not is_ours:
            self.on_foreign(metadata["name"])
