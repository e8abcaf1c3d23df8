"""A DRA driver on a simulated machine. It prepares whatever the scheduler has allocated in its name."""

import asyncio
import contextlib
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, NoReturn

from nodeagent.dra import driver, health
from nodeagent.dra.cluster import DraFault
from nodeagent.dra.registration import DRA_PLUGIN
from nodeagent.host.seam import Files
from nodeagent.plugins import registry
from nodeagent.plugins.seam import PluginSockets, RpcHandler
from nodeagent.plugins.stubs import dra_pb2 as pb
from nodeagent.plugins.stubs import drahealth_pb2 as health_pb
from nodeagent.plugins.stubs import pluginregistration_pb2 as registry_pb
from nodeagent.waiting import Wakeup

HEALTH_SECONDS = 10

ClaimReader = Callable[[str, str], Awaitable[Mapping[str, Any]]]  # as ClaimApi.claim
Work = Callable[[], Awaitable[None]]


class SimDraDriver:
    def __init__(self, name: str, read_claim: ClaimReader, files: Files) -> None:
        self.name, self._read_claim, self._files = name, read_claim, files
        self.service = driver.V1
        self.prepared: dict[str, list[str]] = {}  # the CDI devices of each claim, by its UID
        self.health: dict[tuple[str, str], bool] = {}  # by pool and device; change it with `set_health`
        self.registration = ""  # the error of the last one
        # Stands between a call and its work on one claim, so that a test can delay, fail or watch it.
        self.around: Callable[[str, pb.Claim, Work], Awaitable[None]] = lambda _call, _claim, work: work()
        self._watchers: list[Wakeup] = []

    def set_health(self, pool: str, device: str, is_healthy: bool) -> None:
        self.health[pool, device] = is_healthy
        for watcher in self._watchers:
            watcher.set()

    @contextlib.asynccontextmanager
    async def serving(self, sockets: PluginSockets, root_dir: str, instance: str = "") -> AsyncIterator[str]:
        """Gives its endpoint. In a rolling update, each `instance` has its own."""
        self._files.make_directory(folder := f"{root_dir}/plugins/{self.name}")
        async with sockets.serve(endpoint := f"{folder}/dra{instance}.sock", self._handlers()):
            yield endpoint

    @contextlib.asynccontextmanager
    async def registering(
        self, sockets: PluginSockets, root_dir: str, endpoint: str, instance: str = ""
    ) -> AsyncIterator[None]:
        async def describe(_: object) -> registry_pb.PluginInfo:
            fields = {"type": DRA_PLUGIN, "name": self.name, "endpoint": endpoint}
            return registry_pb.PluginInfo(**fields, supported_versions=[self.service])

        async def note(status: registry_pb.RegistrationStatus) -> registry_pb.RegistrationStatusResponse:
            self.registration = status.error
            return registry_pb.RegistrationStatusResponse()

        self._files.make_directory(folder := f"{root_dir}/{registry.FOLDER}")
        registrar = [registry.GET_INFO.answered_by(describe), registry.NOTIFY_STATUS.answered_by(note)]
        async with sockets.serve(f"{folder}/{self.name}{instance}-reg.sock", registrar):
            yield

    async def run(self, sockets: PluginSockets, root_dir: str, instance: str = "") -> NoReturn:
        async with (
            self.serving(sockets, root_dir, instance) as endpoint,
            self.registering(sockets, root_dir, endpoint, instance),
        ):
            await asyncio.Event().wait()
        raise AssertionError("unreachable")

    def _handlers(self) -> list[RpcHandler]:
        service = driver.SERVICE_PREFIX + self.service
        return [
            replace(driver.PREPARE, service=service).answered_by(self._prepare),
            replace(driver.UNPREPARE, service=service).answered_by(self._unprepare),
            health.WATCH.streamed_by(self._report_health),
        ]

    async def _prepare(self, request: pb.NodePrepareResourcesRequest) -> pb.NodePrepareResourcesResponse:
        response = pb.NodePrepareResourcesResponse()
        for claim in request.claims:
            result = response.claims[claim.uid]
            try:
                await self.around(driver.PREPARE.name, claim, partial(self._prepare_claim, claim, result))
            except DraFault as fault:
                result.error = str(fault)
        return response

    async def _prepare_claim(self, claim: pb.Claim, result: pb.NodePrepareResourceResponse) -> None:
        item = await self._read_claim(claim.namespace, claim.name)
        allocation = (item.get("status") or {}).get("allocation")
        if item["metadata"]["uid"] != claim.uid or allocation is None:
            raise DraFault("it has been replaced, or is not allocated")
        for each in allocation.get("devices", {}).get("results", ()):
            if each["driver"] == self.name:
                result.devices.add(
                    request_names=[each["request"]],
                    pool_name=each["pool"],
                    device_name=each["device"],
                    cdi_device_ids=[f"{self.name}/device={each['device']}"],
                )
                self.set_health(
                    each["pool"], each["device"], self.health.get((each["pool"], each["device"]), True)
                )
        self.prepared[claim.uid] = [name for device in result.devices for name in device.cdi_device_ids]

    async def _unprepare(
        self, request: pb.NodeUnprepareResourcesRequest
    ) -> pb.NodeUnprepareResourcesResponse:
        response = pb.NodeUnprepareResourcesResponse()
        for claim in request.claims:
            result = response.claims[claim.uid]
            try:
                await self.around(driver.UNPREPARE.name, claim, partial(self._unprepare_claim, claim))
            except DraFault as fault:
                result.error = str(fault)
        return response

    async def _unprepare_claim(self, claim: pb.Claim) -> None:
        self.prepared.pop(claim.uid, None)

    async def _report_health(self, _: object) -> AsyncGenerator[health_pb.NodeWatchResourcesResponse, None]:
        self._watchers.append(changed := Wakeup())
        try:
            while True:
                response = health_pb.NodeWatchResourcesResponse()
                for (pool, name), is_healthy in self.health.items():
                    response.devices.add(
                        device=health_pb.DeviceIdentifier(pool_name=pool, device_name=name),
                        health=health_pb.HEALTHY if is_healthy else health_pb.UNHEALTHY,
                    )
                yield response
                await changed.wait(HEALTH_SECONDS)
        finally:
            self._watchers.remove(changed)
