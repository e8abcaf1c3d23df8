"""Calls to a device plugin, over gRPC."""

import asyncio
import os
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import grpc

from nodeagent.cri.connection import target
from nodeagent.devices.plugin import (
    ContainerEdits,
    DeviceNode,
    HostMount,
    ListedDevice,
    PluginAway,
    PluginFailure,
)
from nodeagent.devices.stubs import deviceplugin_pb2 as pb
from nodeagent.devices.stubs.deviceplugin_pb2_grpc import DevicePluginStub

CONNECT_SECONDS = 10
CALL_SECONDS = 30
LONGEST_SOCKET_PATH = 107
_OPTIONS = (
    ("grpc.default_authority", "localhost"),  # grpc's own is the escaped path, which Rust servers refuse
    ("grpc.max_receive_message_length", 16 << 20),  # some plugins list a device for each MiB of a GPU
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 500),
    ("grpc.use_local_subchannel_pool", 1),  # a restarted plugin must not inherit the last one's back-off
)


def open_channel(path: str) -> grpc.aio.Channel:
    if len(os.fsencode(path)) > LONGEST_SOCKET_PATH:
        raise PluginFailure(f"{path} is longer than the {LONGEST_SOCKET_PATH} bytes of a socket's address")
    return grpc.aio.insecure_channel(target(path), _OPTIONS)


@contextmanager
def _failures(method: str) -> Iterator[None]:
    try:
        yield
    except grpc.aio.AioRpcError as error:
        if error.code() == grpc.StatusCode.UNAVAILABLE:
            raise PluginAway(f"{method}: the plugin is unavailable ({error.details()})") from None
        raise PluginFailure(f"{method}: {error.details() or error.code().name}") from None
    except (asyncio.CancelledError, grpc.aio.UsageError):
        # That is also how grpc ends the calls of a channel that someone has closed.
        if (task := asyncio.current_task()) and task.cancelling():
            raise
        raise PluginAway(f"{method}: the plugin has gone") from None


async def call(stub: object, method: str, request: object, patient: bool = False) -> Any:
    """`patient` waits for a plugin that does not listen yet."""
    seconds = CONNECT_SECONDS if patient else CALL_SECONDS
    try:
        async with asyncio.timeout(seconds):
            with _failures(method):
                answer = await getattr(stub, method)(request, wait_for_ready=patient)
    except TimeoutError:
        raise PluginFailure(f"{method}: no answer within {seconds} s") from None
    if answer is None:  # what grpc hands over where it cannot parse
        raise PluginFailure(f"{method}: the answer cannot be read")
    return answer


class GrpcPlugin:
    def __init__(self, resource: str, path: str) -> None:
        self.resource = resource
        self.wants_pre_start = self._has_preferences = False
        self._channel = open_channel(path)
        self._stub = DevicePluginStub(self._channel)  # type: ignore[no-untyped-call]

    @classmethod
    async def connect(cls, resource: str, path: str) -> "GrpcPlugin":
        plugin = cls(resource, path)
        try:
            options = await call(plugin._stub, "GetDevicePluginOptions", pb.Empty(), patient=True)
        except BaseException:
            await plugin.close()
            raise
        plugin.wants_pre_start = options.pre_start_required
        plugin._has_preferences = options.get_preferred_allocation_available
        return plugin

    async def listings(self) -> AsyncIterator[dict[str, ListedDevice]]:
        with _failures("ListAndWatch"):
            async for listing in self._stub.ListAndWatch(pb.Empty()):
                if listing is None:
                    raise PluginFailure("ListAndWatch: the answer cannot be read")
                yield {
                    each.ID: ListedDevice(
                        each.health == "Healthy", tuple(node.ID for node in each.topology.nodes)
                    )
                    for each in listing.devices
                }

    async def preferred(self, available: Sequence[str], required: Sequence[str], count: int) -> Sequence[str]:
        if not self._has_preferences:
            return ()
        request = pb.PreferredAllocationRequest()
        request.container_requests.add(
            available_deviceIDs=available, must_include_deviceIDs=required, allocation_size=count
        )
        answers = (await call(self._stub, "GetPreferredAllocation", request)).container_responses
        return tuple(answers[0].deviceIDs) if answers else ()

    async def allocate(self, ids: Sequence[str]) -> ContainerEdits:
        request = pb.AllocateRequest(container_requests=[pb.ContainerAllocateRequest(devices_ids=ids)])
        answers = (await call(self._stub, "Allocate", request)).container_responses
        if not answers:
            raise PluginFailure("Allocate: the answer has no container in it")
        return _edits(answers[0])

    async def pre_start(self, ids: Sequence[str]) -> None:
        await call(self._stub, "PreStartContainer", pb.PreStartContainerRequest(devices_ids=ids))

    async def close(self) -> None:
        await self._channel.close()


def _edits(answer: pb.ContainerAllocateResponse) -> ContainerEdits:
    return ContainerEdits(
        env=dict(sorted(answer.envs.items())),
        mounts=tuple(HostMount(m.container_path, m.host_path, m.read_only) for m in answer.mounts),
        devices=tuple(DeviceNode(d.container_path, d.host_path, d.permissions) for d in answer.devices),
        annotations=dict(answer.annotations),
        cdi_devices=tuple(each.name for each in answer.cdi_devices),
    )
