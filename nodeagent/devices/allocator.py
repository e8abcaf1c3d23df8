"""Chooses a container's devices, and has their plugin prepare them."""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Sequence

from msgspec import Struct

from nodeagent.devices.checkpoint import DeviceAllocation, DeviceCheckpoint
from nodeagent.devices.inventory import DeviceInventory, PluginResource
from nodeagent.devices.plugin import DevicePlugin
from nodeagent.model.pod import Container, Pod
from nodeagent.plugins.seam import PluginAway


class Shortage(Exception):
    """There are too few healthy devices now."""


class Alignment(Struct, frozen=True):
    """What the topology manager has settled for one container's devices of one resource."""

    numa_nodes: tuple[int, ...] = ()
    promised: tuple[str, ...] = ()  # kept free for it
    promised_elsewhere: frozenset[str] = frozenset()


Aligner = Callable[[str, str, str], Alignment]  # takes a pod's UID, a container and a resource


def unaligned(uid: str, container: str, resource: str) -> Alignment:
    return Alignment()


class DeviceAllocator:
    """Raises Shortage or PluginFailure."""

    def __init__(self, inventory: DeviceInventory, checkpoint: DeviceCheckpoint, align: Aligner) -> None:
        self._align = align
        self._inventory = inventory
        self._checkpoint = checkpoint
        # Held from choosing to recording, which is what keeps a device from going to two pods.
        self._locks: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    async def allocate(
        self, pod: Pod, container: Container, resource: str, count: int
    ) -> DeviceAllocation | None:
        """None if it has them already. Call it for a pod's containers in the order they start."""
        if self._grant(pod, container, resource).edits is not None:
            return None
        async with self._locks[resource]:
            plugin, held = self._plugin(resource), self._grant(pod, container, resource)
            if held.edits is not None:
                return None  # a pod's containers start side by side
            ids = held.ids or await self._choose(plugin, pod, container, count)
            if ailing := set(ids).difference(self._offer(resource).healthy):
                raise Shortage(
                    f"the pod's own {', '.join(sorted(ailing))} is unhealthy or no longer listed; "
                    "repair it, or recreate the pod to get another"
                )
            grant = DeviceAllocation(ids, await plugin.allocate(ids), plugin.wants_pre_start)
            self._checkpoint.record(pod.uid, container.name, resource, grant)
        return grant

    async def pre_start(self, resource: str, grant: DeviceAllocation) -> None:
        plugin = self._offer(resource).plugin
        if plugin.wants_pre_start if plugin else grant.pre_start:
            await self._plugin(resource).pre_start(grant.ids)

    def _offer(self, resource: str) -> PluginResource:
        return self._inventory.offers.value.get(resource, PluginResource())

    def _plugin(self, resource: str) -> DevicePlugin:
        if (plugin := self._offer(resource).plugin) is None:
            raise PluginAway("its device plugin is not registered; start it")
        return plugin

    def _reusable(self, pod: Pod, container: Container, resource: str) -> list[str]:
        """The devices of the init containers that have ended by the time this one starts."""
        spare: dict[str, None] = {}
        for other in pod.spec.init_containers:
            if other.name == container.name:
                break
            spare |= dict.fromkeys(self._grant(pod, other, resource).ids)
        lasting = [*(each for each in pod.spec.init_containers if each.is_sidecar), *pod.spec.containers]
        taken = {name for other in lasting for name in self._grant(pod, other, resource).ids}
        return [name for name in spare if name not in taken]

    def _grant(self, pod: Pod, container: Container, resource: str) -> DeviceAllocation:
        return self._checkpoint.grants(pod.uid, container.name).get(resource, DeviceAllocation(()))

    async def _choose(
        self, plugin: DevicePlugin, pod: Pod, container: Container, count: int
    ) -> tuple[str, ...]:
        reused = self._reusable(pod, container, plugin.resource)
        if len(reused) >= count:
            return tuple(reused[:count])
        required, offered = self._candidates(plugin, pod, container, reused, count)
        advice = (
            await plugin.preferred([*required, *offered], required, count) if len(required) < count else ()
        )
        required, offered = self._candidates(plugin, pod, container, reused, count)  # health may have changed
        free = dict.fromkeys(offered)
        return tuple(dict.fromkeys((*required, *(name for name in advice if name in free), *free)))[:count]

    def _candidates(
        self, plugin: DevicePlugin, pod: Pod, container: Container, reused: Sequence[str], count: int
    ) -> tuple[list[str], list[str]]:
        """Those that it gets in any case, and those that the rest are chosen from."""
        offer, alignment = self._offer(plugin.resource), self._align(pod.uid, container.name, plugin.resource)
        taken, needed = (
            self._checkpoint.held(plugin.resource) | alignment.promised_elsewhere,
            count - len(reused),
        )
        free = sorted((n for n in offer.healthy if n not in taken), key=lambda n: n not in alignment.promised)
        if len(free) < needed:
            raise Shortage(f"it needs {needed} more, and {len(free)} are healthy and free")
        near = [
            name for name in free if set(offer.devices[name].numa_nodes).intersection(alignment.numa_nodes)
        ]
        if len(near) > needed:
            return list(reused), near
        return [*reused, *near], [name for name in free if name not in near]
