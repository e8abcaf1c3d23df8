"""Which plugins are here and what they offer. It keeps the Node's capacity in step."""

from typing import NoReturn

from msgspec import Struct, structs

from nodeagent.devices.plugin import DevicePlugin, ListedDevice
from nodeagent.host.clock import Clock
from nodeagent.journal import Journal
from nodeagent.model.event import NODE
from nodeagent.model.node import Node
from nodeagent.plugins.seam import PluginFailure
from nodeagent.waiting import Live, Wakeup

GRACE_SECONDS = 300  # the kubelet's: so long a plugin's devices stay in the capacity, as unhealthy


class PluginResource(Struct, frozen=True):
    """Without a plugin no device is healthy, and once `expires_at` has passed there is none."""

    devices: dict[str, ListedDevice] = {}
    plugin: DevicePlugin | None = None
    expires_at: float | None = None

    @property
    def healthy(self) -> list[str]:
        """In the plugin's order."""
        return [name for name, device in self.devices.items() if device.healthy] if self.plugin else []

    @property
    def is_withdrawn(self) -> bool:
        return self.plugin is None and self.expires_at is None


class DeviceInventory:
    def __init__(self, node: Live[Node], clock: Clock, journal: Journal) -> None:
        self._node = node
        self._clock = clock
        self._journal = journal
        self._newest: dict[str, DevicePlugin] = {}
        self._wakeup = Wakeup()
        self.offers: Live[dict[str, PluginResource]] = Live({})  # by resource

    def expect(self, resource: str) -> None:
        """A plugin had it before this start, and gets the grace to come back."""
        self._lose(resource, {})

    async def follow(self, plugin: DevicePlugin) -> None:
        """Offers its devices until it goes, or another plugin for its resource comes. Closes it."""
        resource, why = plugin.resource, "it ended its list of devices"
        earlier, self._newest[resource] = self._newest.get(resource), plugin
        self._journal.normal(NODE, "DevicePluginRegistered", f"A device plugin has registered {resource}")
        try:
            if earlier:
                await earlier.close()
            async for devices in plugin.listings():
                if self._newest.get(resource) is plugin:
                    self._announce_health(resource, devices)
                    self._set(resource, PluginResource(devices, plugin))
        except PluginFailure as failure:
            why = str(failure)
        finally:
            if is_newest := self._newest.get(resource) is plugin:
                del self._newest[resource]
            if (offer := self.offers.value.get(resource)) and offer.plugin is plugin:
                self._lose(resource, offer.devices)
            await plugin.close()
        if is_newest:
            message = f"The plugin for {resource} has gone: {why}. Running pods keep their devices."
            self._journal.warning(NODE, "DevicePluginGone", message)

    async def run(self) -> NoReturn:
        while True:
            now, waits = self._clock.monotonic(), []
            for resource, offer in self.offers.value.items():
                if offer.expires_at is not None and offer.expires_at > now:
                    waits.append(offer.expires_at - now)
                elif offer.expires_at is not None:
                    self._set(resource, PluginResource())
                    message = f"The capacity of {resource} is 0: it has had no plugin for {GRACE_SECONDS} s"
                    self._journal.warning(NODE, "DevicesWithdrawn", message)
            await self._wakeup.wait(min(waits, default=None))

    def _lose(self, resource: str, devices: dict[str, ListedDevice]) -> None:
        self._set(resource, PluginResource(devices, expires_at=self._clock.monotonic() + GRACE_SECONDS))
        self._wakeup.set()

    def _set(self, resource: str, offer: PluginResource) -> None:
        node = self._node.value
        others = node.plugin_resources - {resource}
        self._node.replace(
            structs.replace(
                node,
                capacity=node.capacity | {resource: len(offer.devices)},
                allocatable=node.allocatable | {resource: len(offer.healthy)},
                plugin_resources=others if offer.is_withdrawn else others | {resource},
            )
        )
        self.offers.replace(self.offers.value | {resource: offer})

    def _announce_health(self, resource: str, devices: dict[str, ListedDevice]) -> None:
        before = self.offers.value.get(resource, PluginResource()).devices
        changed = [
            name
            for name, now in devices.items()
            if before.get(name, ListedDevice(True)).healthy != now.healthy
        ]
        if ailing := [name for name in changed if not devices[name].healthy]:
            self._journal.warning(NODE, "DevicesUnhealthy", f"Unhealthy in {resource}: {', '.join(ailing)}")
        if mended := [name for name in changed if devices[name].healthy]:
            self._journal.normal(NODE, "DevicesHealthy", f"Healthy again in {resource}: {', '.join(mended)}")
