"""What DRA drivers say of their devices' health."""

import asyncio
from collections.abc import Callable
from contextlib import aclosing

from nodeagent.dra.claims import PreparedDevice
from nodeagent.model.pod_status import DeviceHealth
from nodeagent.plugins.seam import PluginChannel, PluginFailure, Rpc
from nodeagent.plugins.stubs import drahealth_pb2 as pb
from nodeagent.waiting import Wakeup, first_of

WATCH = Rpc(
    "v1alpha1.DRAResourceHealth",
    "NodeWatchResources",
    pb.NodeWatchResourcesRequest,
    pb.NodeWatchResourcesResponse,
)
VALID_SECONDS, RETRY_SECONDS = 30, 5  # the kubelet's
_WORDS: dict[int, DeviceHealth] = {pb.HEALTHY: "Healthy", pb.UNHEALTHY: "Unhealthy"}

_Place = tuple[str, str]  # pool, device


class _HealthStream:
    """What one endpoint has said, for as long as that holds."""

    def __init__(self, changed: Callable[[], None]) -> None:
        self._changed, self._heard = changed, Wakeup()
        self._valid_until: dict[_Place, float] = {}
        self.health: dict[_Place, DeviceHealth] = {}

    async def listen(self, channel: PluginChannel) -> None:
        async with aclosing(channel.stream(WATCH, pb.NodeWatchResourcesRequest())) as answers:
            async for answer in answers:
                said = {
                    (each.device.pool_name, each.device.device_name): _WORDS.get(each.health, "Unknown")
                    for each in answer.devices
                }
                self._valid_until |= dict.fromkeys(said, asyncio.get_running_loop().time() + VALID_SECONDS)
                self.show(self.health | said)
                self._heard.set()

    async def expire(self) -> None:
        while True:
            now = asyncio.get_running_loop().time()
            self._valid_until = {place: end for place, end in self._valid_until.items() if end > now}
            self.show({place: self.health[place] for place in self._valid_until})
            await self._heard.wait(min((end - now for end in self._valid_until.values()), default=None))

    def show(self, health: dict[_Place, DeviceHealth]) -> None:
        if health != self.health:
            self.health = health
            self._changed()


class DriverHealth:
    def __init__(self, changed: Callable[[str], None]) -> None:
        """`changed` is given the driver's name."""
        self._changed = changed
        self._streams: list[tuple[str, _HealthStream]] = []  # the newest first

    def of(self, driver: str, device: PreparedDevice) -> DeviceHealth:
        said = (each.health.get((device.pool, device.name)) for name, each in self._streams if name == driver)
        return next(filter(None, said), "Unknown")

    async def follow(self, driver: str, channel: PluginChannel) -> None:
        """Returns only if the driver lacks this service."""
        while True:
            self._streams.insert(0, (driver, stream := _HealthStream(lambda: self._changed(driver))))
            try:
                await first_of(stream.listen(channel), stream.expire())
            except PluginFailure as failure:
                if failure.code == "Unimplemented":
                    return
            finally:
                self._streams.remove((driver, stream))
                stream.show({})
            await asyncio.sleep(RETRY_SECONDS)
