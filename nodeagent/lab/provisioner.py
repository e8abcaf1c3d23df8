"""Stands in for the provisioner and the resizer of a CSI driver that makes its volumes on the node.

A fleet runs it too. In a lab: `python -m nodeagent.lab.provisioner KUBECONFIG DRIVER`.
"""

import asyncio
import sys
from collections.abc import Callable
from contextlib import suppress
from random import Random
from typing import NoReturn

from nodeagent.cluster.api.client import ApiClient
from nodeagent.cluster.api.errors import ApiError, Conflict, NotFound
from nodeagent.cluster.api.reflector import Listed
from nodeagent.cluster.api.seam import Json
from nodeagent.cluster.api.transport import HttpApiServer
from nodeagent.cluster.auth.credentials import Credentials
from nodeagent.cluster.auth.kubeconfig import load_kubeconfig
from nodeagent.cluster.pods.fetching import VOLUMES, claim_path
from nodeagent.cluster.pods.work_queue import WorkQueue
from nodeagent.cluster.storage.api import STORAGE
from nodeagent.host.children import Subprocesses
from nodeagent.host.clock import SystemClock
from nodeagent.host.linux import LinuxHost
from nodeagent.model.quantity import to_units

_ASKED_OF, _MADE_BY = "volume.kubernetes.io/storage-provisioner", "pv.kubernetes.io/provisioned-by"


class Provisioner:
    """Several may run at once: each write is safe to repeat."""

    def __init__(self, api: ApiClient, driver: str, deleted: Callable[[str], object]) -> None:
        """`deleted` hears the handle of each volume that has gone."""
        self._api, self._driver, self._deleted = api, driver, deleted
        self._queue = WorkQueue(self._sync, Random())

    async def run(self) -> NoReturn:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._queue.run(), name="provision")
            tasks.create_task(self._follow("/api/v1/persistentvolumeclaims", _ASKED_OF), name="claims")
            await self._follow(VOLUMES, _MADE_BY)
        raise AssertionError("unreachable")

    async def _follow(self, path: str, annotation: str) -> None:
        async for update in self._api.watch(path):
            for item in update.items if isinstance(update, Listed) else [update.item]:
                metadata = item["metadata"]
                if metadata.get("annotations", {}).get(annotation) != self._driver:
                    continue
                if isinstance(update, Listed) or update.kind != "DELETED":
                    if self._work_for(item):
                        self._queue.add((metadata.get("namespace", ""), metadata["name"]))
                elif path == VOLUMES:
                    self._deleted(metadata["name"])

    def _work_for(self, item: Json) -> str:
        spec, status = item["spec"], item.get("status", {})
        if "deletionTimestamp" in item["metadata"]:
            return ""
        if "namespace" not in item["metadata"]:
            is_due = status.get("phase") == "Released" and spec["persistentVolumeReclaimPolicy"] == "Delete"
            return "delete" if is_due else ""
        if not spec.get("volumeName"):
            return "" if spec.get("dataSourceRef") else "provision"  # a clone must not come out empty
        sizes = (status.get(field, {}).get("storage", 0) for field in ("capacity", "allocatedResources"))
        has_grown = to_units(spec["resources"]["requests"]["storage"]) > max(map(to_units, sizes))
        return "resize" if has_grown and status.get("phase") == "Bound" else ""

    async def _sync(self, key: tuple[str, str]) -> bool:
        path = claim_path(*key) if key[0] else f"{VOLUMES}/{key[1]}"
        try:
            item = await self._api.get(path)
        except ApiError as error:
            return isinstance(error, NotFound)
        try:
            match self._work_for(item):
                case "provision":
                    await self._provision(item)
                case "resize":
                    await self._resize(item, path)
                case "delete":
                    await self._api.delete(path, {"preconditions": {"uid": item["metadata"]["uid"]}})
        except ApiError:
            return False
        return True

    async def _provision(self, claim: Json) -> None:
        metadata, asked = claim["metadata"], claim["spec"]
        kind = await self._api.get(f"{STORAGE}/storageclasses/{asked['storageClassName']}")
        name, size = f"pvc-{metadata['uid']}", asked["resources"]["requests"]["storage"]
        source = {
            "driver": self._driver,
            "volumeHandle": name,
            "fsType": kind.get("parameters", {}).get("csi.storage.k8s.io/fstype", "ext4"),
            "volumeAttributes": {"size": str(to_units(size))},
        }
        spec = {field: asked[field] for field in ("accessModes", "volumeMode", "storageClassName")} | {
            "capacity": {"storage": size},
            "claimRef": {field: metadata[field] for field in ("namespace", "name", "uid")},
            "persistentVolumeReclaimPolicy": kind["reclaimPolicy"],
            "mountOptions": kind.get("mountOptions", []),
            "csi": source,
        }
        volume = {"metadata": {"name": name, "annotations": {_MADE_BY: self._driver}}, "spec": spec}
        with suppress(Conflict):
            await self._api.create(VOLUMES, volume)

    async def _resize(self, claim: Json, path: str) -> None:
        size = {"storage": claim["spec"]["resources"]["requests"]["storage"]}
        await self._api.patch(f"{VOLUMES}/{claim['spec']['volumeName']}", {"spec": {"capacity": size}})
        status = {
            "allocatedResources": size,
            "allocatedResourceStatuses": {"storage": "NodeResizePending"},
            "conditions": [{"type": "FileSystemResizePending", "status": "True"}],
        }
        version = {"resourceVersion": claim["metadata"]["resourceVersion"]}
        await self._api.patch(f"{path}/status", {"metadata": version, "status": status})


async def _main(kubeconfig: str, driver: str) -> NoReturn:
    credentials = Credentials(host := LinuxHost(), SystemClock(), Subprocesses())
    await credentials.use(load_kubeconfig(host.files, kubeconfig))
    async with HttpApiServer(credentials) as server:
        await Provisioner(ApiClient(server, 0, 0, Random()), driver, lambda handle: None).run()
    raise AssertionError("unreachable")


if __name__ == "__main__":
    asyncio.run(_main(*sys.argv[1:]))
