"""The front of the volume manager. That is loaded with the first driver or volume, so others pay nothing."""

import asyncio
import re
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from typing import TYPE_CHECKING, NoReturn

from nodeagent.csi.cluster import StorageApi, VolumesHeld
from nodeagent.csi.layout import DRIVER_NAME, CsiLayout
from nodeagent.host.seam import Host
from nodeagent.model.problem import Problem
from nodeagent.model.retry import EndedBackoff
from nodeagent.model.volume import VolumeReport
from nodeagent.plugins.registry import Follow, Unacceptable
from nodeagent.plugins.seam import PluginSockets

if TYPE_CHECKING:
    from nodeagent.csi.manager import VolumeManager

CSI_PLUGIN = "CSIPlugin"  # its type, in the plugin registry


class Csi:
    def __init__(self, build: Callable[[], "VolumeManager"], api: StorageApi) -> None:
        self._build, self._api = build, api
        self._is_needed = asyncio.Event()
        self.loaded: VolumeManager | None = None

    async def look_for_volumes(self, layout: CsiLayout, host: Host) -> None:
        """Call this before any pod is released."""
        with suppress(OSError):  # the manager will say what cannot be read
            if not await host.offload_at(f"{layout.pods}/*/volumes", layout.has_volumes, host.files):
                self._api.held.replace(VolumesHeld(is_complete=True))
                return
        self.manager()

    def manager(self) -> "VolumeManager":
        if self.loaded is None:
            self.loaded = self._build()
            self._is_needed.set()
        return self.loaded

    async def run(self) -> NoReturn:
        await self._is_needed.wait()
        await self.manager().run()

    def reports(self) -> list[VolumeReport]:
        return self.loaded.reports() if self.loaded else []

    def end_backoffs(self, uid: str) -> list[EndedBackoff]:
        return self.loaded.end_backoffs(uid) if self.loaded else []

    async def measure(self) -> None:
        if self.loaded:
            await self.loaded.measure()

    def problems(self) -> list[Problem]:
        return self.loaded.problems() if self.loaded else []


class CsiPluginHandler:
    """The plugin registry's handler for CSI drivers."""

    refusal_reason = "CSIDriverRefused"
    is_confined = False  # drivers keep their sockets in many places

    def __init__(self, csi: Csi, sockets: PluginSockets) -> None:
        self._csi, self._sockets = csi, sockets

    def validate(self, name: str, versions: Sequence[str]) -> None:
        if not any(re.match(r"v?1\.\d", version) for version in versions):
            raise Unacceptable(f"it speaks CSI {', '.join(versions)[:80]!r}, and this node only 1.x")
        if not DRIVER_NAME.fullmatch(name):
            raise Unacceptable(
                "its name is invalid; write it like disk.example.com, in at most 63 characters"
            )

    @asynccontextmanager
    async def connect(self, name: str, endpoint: str, versions: Sequence[str]) -> AsyncIterator[Follow]:
        async with self._csi.manager().drivers.register(name, self._sockets.dial(endpoint)):
            yield _for_ever


async def _for_ever() -> None:
    await asyncio.Event().wait()
