"""Publishes a node's simulated devices, in one ResourceSlice for each driver."""

import asyncio
import logging
from collections.abc import Mapping, Sequence
from typing import NoReturn

from nodeagent.cluster.api.client import ApiClient
from nodeagent.cluster.api.errors import ApiError, Forbidden, Invalid, NotFound
from nodeagent.cluster.api.reflector import Listed
from nodeagent.cluster.api.seam import ApiRequest, ApiServer, Json
from nodeagent.cluster.node.reporter import NODES
from nodeagent.cluster.resource_claims import RESOURCE_API, SLICES
from nodeagent.model.problem import Problem, Refusal
from nodeagent.waiting import Wakeup

DEVICE_CLASSES = f"{RESOURCE_API}/deviceclasses"
NEEDS_DRA = "Simulated devices need Kubernetes 1.34 or later."
RETRY_SECONDS = 2

log = logging.getLogger(__name__)


def device_class(driver: str) -> Json:
    """Of the driver's name, for all its devices."""
    selector = {"cel": {"expression": f'device.driver == "{driver}"'}}
    return {"metadata": {"name": driver}, "spec": {"selectors": [selector]}}


async def remove_slices(server: ApiServer, marks: dict[str, str], has_devices: bool) -> None:
    """Those with these labels. Raises Refusal or ApiError. Without devices, it needs no API and no right."""
    selector = ",".join(f"{key}={value}" for key, value in marks.items())
    try:
        await server.call(ApiRequest("delete", SLICES, None, {"labelSelector": selector}))
    except NotFound:
        if has_devices:
            raise Refusal(Problem(f"this cluster does not serve {RESOURCE_API}", NEEDS_DRA)) from None
    except Forbidden:
        if has_devices:
            raise


class SlicePublisher:
    """Creates what is missing. An edit stays, so that a test can take a device away or taint it."""

    def __init__(
        self, api: ApiClient, node_name: str, marks: dict[str, str], devices: Mapping[str, Sequence[Json]]
    ) -> None:
        self._api, self._node_name, self._marks, self._devices = api, node_name, marks, devices
        self._stored: set[str] = set()  # the names of this node's slices
        self._changed = Wakeup()

    async def run(self) -> NoReturn:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._follow())
            pause = None
            while True:
                await self._changed.wait(pause)
                try:
                    await self._publish()
                    pause = None
                except ApiError as error:  # such as before the Node is registered
                    level = logging.ERROR if isinstance(error, Forbidden | Invalid) else logging.INFO
                    log.log(logging.DEBUG if pause else level, "cannot publish the devices yet: %s", error)
                    pause = RETRY_SECONDS

    async def _follow(self) -> None:
        async for update in self._api.watch(SLICES, f"spec.nodeName={self._node_name}"):
            if isinstance(update, Listed):
                self._stored = {each["metadata"]["name"] for each in update.items}
            elif update.kind == "DELETED":
                self._stored.discard(update.item["metadata"]["name"])
            else:
                self._stored.add(update.item["metadata"]["name"])
            self._changed.set()
            del update

    async def _publish(self) -> None:
        for driver in self._devices:
            if (name := f"{self._node_name}.{driver}") not in self._stored:
                node = await self._api.get(f"{NODES}/{self._node_name}")
                await self._api.create(SLICES, self._slice(name, driver, node["metadata"]["uid"]))

    def _slice(self, name: str, driver: str, node_uid: str) -> Json:
        """The Node owns it, so the cluster's garbage collector removes it with the Node."""
        owner = {"apiVersion": "v1", "kind": "Node", "name": self._node_name, "uid": node_uid}
        return {
            "metadata": {"name": name, "labels": self._marks, "ownerReferences": [owner]},
            "spec": {
                "driver": driver,
                "nodeName": self._node_name,
                "pool": {"name": self._node_name, "generation": 1, "resourceSliceCount": 1},
                "devices": self._devices[driver],
            },
        }
