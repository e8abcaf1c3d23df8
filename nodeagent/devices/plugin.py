"""A device plugin: the calls to it, and their answers in our own types."""

from collections.abc import AsyncIterator, Sequence
from contextlib import aclosing

from msgspec import Struct

from nodeagent.plugins.seam import PluginChannel, PluginFailure, Rpc, call
from nodeagent.plugins.stubs import deviceplugin_pb2 as pb

_SERVICE = "v1beta1.DevicePlugin"
GET_OPTIONS = Rpc(_SERVICE, "GetDevicePluginOptions", pb.Empty, pb.DevicePluginOptions)
LIST_AND_WATCH = Rpc(_SERVICE, "ListAndWatch", pb.Empty, pb.ListAndWatchResponse)
GET_PREFERRED = Rpc(
    _SERVICE, "GetPreferredAllocation", pb.PreferredAllocationRequest, pb.PreferredAllocationResponse
)
ALLOCATE = Rpc(_SERVICE, "Allocate", pb.AllocateRequest, pb.AllocateResponse)
PRE_START = Rpc(_SERVICE, "PreStartContainer", pb.PreStartContainerRequest, pb.PreStartContainerResponse)


class ListedDevice(Struct, frozen=True):
    healthy: bool
    numa_nodes: tuple[int, ...] = ()


class HostMount(Struct, frozen=True, rename="camel"):
    container_path: str
    host_path: str
    read_only: bool


class DeviceNode(Struct, frozen=True, rename="camel"):
    container_path: str
    host_path: str
    permissions: str


class ContainerEdits(Struct, frozen=True, rename="camel", omit_defaults=True):
    """What a container needs in order to use its devices. Stored in the checkpoint."""

    env: dict[str, str] = {}
    mounts: tuple[HostMount, ...] = ()
    devices: tuple[DeviceNode, ...] = ()
    annotations: dict[str, str] = {}
    cdi_devices: tuple[str, ...] = ()


class DevicePlugin:
    """Every call but `close` may raise PluginFailure, and all but `listings` have a deadline."""

    def __init__(self, resource: str, channel: PluginChannel, options: pb.DevicePluginOptions) -> None:
        self.resource = resource
        self.wants_pre_start = options.pre_start_required
        self._has_preferences = options.get_preferred_allocation_available
        self._channel = channel

    @classmethod
    async def connect(cls, resource: str, channel: PluginChannel) -> "DevicePlugin":
        """It owns the channel from now on."""
        try:
            return cls(resource, channel, await call(channel, GET_OPTIONS, pb.Empty(), patient=True))
        except BaseException:
            await channel.aclose()
            raise

    async def listings(self) -> AsyncIterator[dict[str, ListedDevice]]:
        """All its devices by ID, at each change."""
        async with aclosing(self._channel.stream(LIST_AND_WATCH, pb.Empty())) as listings:
            async for listing in listings:
                yield {
                    each.ID: ListedDevice(
                        each.health == "Healthy", tuple(node.ID for node in each.topology.nodes)
                    )
                    for each in listing.devices
                }

    async def preferred(self, available: Sequence[str], required: Sequence[str], count: int) -> Sequence[str]:
        """Only advice: it may be empty, or name devices that are not available."""
        if not self._has_preferences:
            return ()
        request = pb.PreferredAllocationRequest()
        request.container_requests.add(
            available_deviceIDs=available, must_include_deviceIDs=required, allocation_size=count
        )
        answers = (await call(self._channel, GET_PREFERRED, request)).container_responses
        return tuple(answers[0].deviceIDs) if answers else ()

    async def allocate(self, ids: Sequence[str]) -> ContainerEdits:
        request = pb.AllocateRequest(container_requests=[pb.ContainerAllocateRequest(devices_ids=ids)])
        answers = (await call(self._channel, ALLOCATE, request)).container_responses
        if not answers:
            raise PluginFailure("Allocate: the answer has no container in it")
        return _edits(answers[0])

    async def pre_start(self, ids: Sequence[str]) -> None:
        await call(self._channel, PRE_START, pb.PreStartContainerRequest(devices_ids=ids))

    async def close(self) -> None:
        """Calls under way end with PluginAway. Safe to repeat."""
        await self._channel.aclose()


def _edits(answer: pb.ContainerAllocateResponse) -> ContainerEdits:
    return ContainerEdits(
        env=dict(sorted(answer.envs.items())),
        mounts=tuple(HostMount(m.container_path, m.host_path, m.read_only) for m in answer.mounts),
        devices=tuple(DeviceNode(d.container_path, d.host_path, d.permissions) for d in answer.devices),
        annotations=dict(answer.annotations),
        cdi_devices=tuple(each.name for each in answer.cdi_devices),
    )
