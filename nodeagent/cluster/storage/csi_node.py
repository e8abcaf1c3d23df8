"""Tells the cluster of this node's CSI drivers: in its CSINode, and in the Node's labels and annotation."""

import asyncio
import json
from contextlib import suppress
from random import Random
from typing import NoReturn

from nodeagent.cluster.api.client import RestClient
from nodeagent.cluster.api.errors import ApiError, Conflict, Forbidden, Invalid, NotFound, retry_backoff
from nodeagent.cluster.api.seam import Json
from nodeagent.cluster.failing_calls import FailingCalls
from nodeagent.cluster.node.api_node import ApiNode
from nodeagent.cluster.node.reporter import NODES
from nodeagent.csi.cluster import ClusterFault, CsiNodeInfo
from nodeagent.waiting import Live, Wakeup

CSI_NODES = "/apis/storage.k8s.io/v1/csinodes"
NODE_ID = "csi.volume.kubernetes.io/nodeid"
PATIENCE = 5  # seconds, after which a driver is told that it is registered all the same
_MOST_VOLUMES = 2**31 - 1
_IN_TREE = ("aws-ebs", "azure-disk", "azure-file", "cinder", "gce-pd", "portworx-volume", "vsphere-volume")
_MIGRATED = {"storage.alpha.kubernetes.io/migrated-plugins": ",".join(f"kubernetes.io/{n}" for n in _IN_TREE)}


class CsiNodeReporter:
    """The entries of drivers that have not registered since our start stay as they are, as in the kubelet."""

    def __init__(
        self,
        api: RestClient,
        watched: Live[ApiNode | None],
        is_expected: bool,
        random: Random,
        calls: FailingCalls,
    ) -> None:
        """Unless `is_expected`, there is no CSINode before the first driver."""
        self._api, self._watched, self._is_expected, self._random = api, watched, is_expected, random
        self._failure = calls.about("report the node's CSI drivers")
        self._drivers: dict[str, CsiNodeInfo | None] = {}  # None: it has left
        self._verdicts: dict[str, asyncio.Future[str]] = {}  # why the cluster refuses it, or nothing
        self._reported: tuple[str, dict[str, CsiNodeInfo | None]] | None = None  # with the Node's UID
        self._wakeup = Wakeup()
        watched.subscribe(self._wakeup.set)

    async def announce(self, driver: str, info: CsiNodeInfo) -> None:
        self._drivers[driver] = info
        verdict = self._verdicts[driver] = asyncio.get_running_loop().create_future()
        self._wakeup.set()
        await asyncio.wait([verdict], timeout=PATIENCE)
        if verdict.done() and verdict.result():
            raise ClusterFault(verdict.result())

    def withdraw(self, driver: str) -> None:
        self._drivers[driver] = None
        self._wakeup.set()

    async def run(self) -> NoReturn:
        backoff = retry_backoff(self._random)
        while True:
            try:
                refusals = await self._report(dict(self._drivers)) if self._is_outdated() else ""
            except ApiError as error:
                self._reported = None
                if not isinstance(error, Conflict):
                    self._failure.failed(error)
                await backoff.sleep()
            else:
                if refusals:
                    self._failure.failed(refusals)
                else:
                    self._failure.over()
                backoff.reset()
                await self._wakeup.wait()

    def _is_outdated(self) -> bool:
        if not ((node := self._watched.value) and (self._drivers or self._is_expected)):
            return False
        shown = _node_ids(node)
        is_shown = all(shown.get(name) == info.node_id for name, info in self._drivers.items() if info)
        return bool(self._verdicts) or not is_shown or self._reported != (node.metadata.uid, self._drivers)

    async def _report(self, drivers: dict[str, CsiNodeInfo | None]) -> str:
        """Returns what the cluster will not have."""
        node, accepted, verdicts = self._watched.value, dict(drivers), dict(self._verdicts)
        assert node
        refusals = dict.fromkeys(drivers, "")
        if drivers:
            node = await self._api.get(f"{NODES}/{node.metadata.name}", ApiNode)
        for name, info in drivers.items():
            try:
                node = await self._mark_node(node, name, info)
            except ClusterFault as fault:
                accepted[name], refusals[name] = None, str(fault)
        refusals |= await self._write_csi_node(node, accepted)
        self._reported = node.metadata.uid, drivers
        for name, verdict in verdicts.items():
            verdict.set_result(refusals[name])
            if self._verdicts[name] is verdict:
                del self._verdicts[name]
        return "; ".join(f"{name}: {refusal}" for name, refusal in refusals.items() if refusal)

    async def _mark_node(self, node: ApiNode, driver: str, info: CsiNodeInfo | None) -> ApiNode:
        """Labels stay when their driver goes: volumes are pinned to them."""
        labels, topology, before = node.metadata.labels or {}, info.topology if info else {}, _node_ids(node)
        for key, value in topology.items():
            if labels.get(key, value) != value:
                raise ClusterFault(
                    f'detected topology value collision: driver reported "{key}":"{value}"'
                    f' but existing label is "{key}":"{labels[key]}"; remove the label, or fix the driver'
                )
        ids = {name: id for name, id in before.items() if name != driver} | (
            {driver: info.node_id} if info else {}
        )
        if ids == before and topology.items() <= labels.items():
            return node
        text = json.dumps(ids, sort_keys=True, separators=(",", ":")) if ids else None
        patch = {"metadata": {"annotations": {NODE_ID: text}, "labels": topology}}
        try:
            return await self._api.patch(f"{NODES}/{node.metadata.name}", patch, ApiNode)
        except (Invalid, Forbidden) as error:
            if not topology:
                raise
            raise ClusterFault(f"the Node cannot have its topology as labels: {error}") from None

    async def _write_csi_node(self, node: ApiNode, drivers: dict[str, CsiNodeInfo | None]) -> dict[str, str]:
        """Returns the refusals. Entries go in one by one, so that a bad one keeps no other out."""
        stored, path = await self._csi_node(node), f"{CSI_NODES}/{node.metadata.name}"
        wanted = [_entry(name, info) for name, info in drivers.items() if info]
        before = [
            each | {"topologyKeys": sorted(each.get("topologyKeys") or ())}
            for each in stored["spec"].get("drivers") or ()
        ]
        kept = [each for each in before if each["name"] not in drivers or each in wanted]
        if kept != before:  # an entry cannot be changed, so it goes first
            stored = await self._api.replace(path, stored | {"spec": {"drivers": kept}})
        refusals = {}
        for entry in [each for each in wanted if each not in kept]:
            try:
                stored = await self._api.replace(path, stored | {"spec": {"drivers": [*kept, entry]}})
                kept.append(entry)
            except Invalid as error:
                refusals[entry["name"]] = f"the CSINode cannot list it: {error}"
        return refusals

    async def _csi_node(self, node: ApiNode) -> Json:
        name, uid = node.metadata.name, node.metadata.uid
        with suppress(NotFound):
            stored = await self._api.get(f"{CSI_NODES}/{name}")
            if any(owner["uid"] == uid for owner in stored["metadata"].get("ownerReferences") or ()):
                return stored
            # It is an earlier Node's, and the garbage collector would take it from under us.
            await self._api.delete(
                f"{CSI_NODES}/{name}", {"preconditions": {"uid": stored["metadata"]["uid"]}}
            )
        owner = {"apiVersion": "v1", "kind": "Node", "name": name, "uid": uid}
        metadata = {"name": name, "annotations": _MIGRATED, "ownerReferences": [owner]}
        return await self._api.create(CSI_NODES, {"metadata": metadata, "spec": {"drivers": []}})


def _entry(name: str, info: CsiNodeInfo) -> Json:
    limit = {"allocatable": {"count": min(info.max_volumes, _MOST_VOLUMES)}} if info.max_volumes > 0 else {}
    return {"name": name, "nodeID": info.node_id, "topologyKeys": sorted(info.topology)} | limit


def _node_ids(node: ApiNode) -> dict[str, str]:
    with suppress(ValueError, TypeError):  # another's edit is written over
        return dict(json.loads((node.metadata.annotations or {}).get(NODE_ID, "{}")))
    return {}
