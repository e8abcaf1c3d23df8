"""A device plugin, as the rest of the agent sees it."""

from collections.abc import AsyncIterator, Sequence
from typing import Protocol

from msgspec import Struct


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


class DevicePlugin(Protocol):
    """Every call but `close` may raise PluginFailure, and all but `listings` have a deadline."""

    resource: str
    wants_pre_start: bool

    def listings(self) -> AsyncIterator[dict[str, ListedDevice]]:
        """All its devices by ID, at each change."""

    async def preferred(self, available: Sequence[str], required: Sequence[str], count: int) -> Sequence[str]:
        """Only advice: it may be empty, or name devices that are not available."""

    async def allocate(self, ids: Sequence[str]) -> ContainerEdits: ...

    async def pre_start(self, ids: Sequence[str]) -> None: ...

    async def close(self) -> None:
        """Calls under way end with PluginAway. Safe to repeat."""
