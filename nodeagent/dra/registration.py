"""The plugin registry's handler for DRA drivers."""

import asyncio
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING

from nodeagent.dra.slices import SliceCleaner
from nodeagent.plugins.registry import GET_INFO, Follow, Unacceptable
from nodeagent.plugins.seam import PluginAway, PluginChannel, PluginFailure, PluginSockets, call
from nodeagent.waiting import all_of

if TYPE_CHECKING:
    from nodeagent.dra.manager import ClaimManager

DRA_PLUGIN = "DRAPlugin"  # its type, in the plugin registry
SERVICES = ("v1.DRAPlugin", "v1beta1.DRAPlugin")
CHECK_SECONDS = 5


class DraPluginHandler:
    refusal_reason = "DRADriverRefused"
    is_confined = False  # drivers keep their sockets in many places

    def __init__(
        self,
        manager: Callable[[], "ClaimManager"],
        slices: SliceCleaner,
        follows_health: bool,
        sockets: PluginSockets,
    ) -> None:
        self._manager, self._slices, self._sockets = manager, slices, sockets
        self._follows_health = follows_health

    def validate(self, name: str, versions: Sequence[str]) -> None:
        if not name:
            raise Unacceptable("it has no name; give it one like gpu.example.com")
        if not set(versions) & set(SERVICES):
            served = ", ".join(versions)[:80]
            raise Unacceptable(f"it serves {served!r}, and this node needs {' or '.join(SERVICES)}")

    @asynccontextmanager
    async def connect(self, name: str, endpoint: str, versions: Sequence[str]) -> AsyncIterator[Follow]:
        manager, channel = self._manager(), self._sockets.dial(endpoint)

        async def follow() -> None:
            health = [manager.health.follow(name, channel)] if self._follows_health else []
            await all_of([self._watch(name, channel), *health])

        async with manager.drivers.register(name, channel, next(v for v in versions if v in SERVICES)):
            yield follow

    async def _watch(self, name: str, channel: PluginChannel) -> None:
        """A driver that is killed leaves its sockets behind, so only a call tells that it has gone."""
        while True:
            with self._slices.driver_present(name):
                while await _is_listening(channel):
                    await asyncio.sleep(CHECK_SECONDS)
            while not await _is_listening(channel):
                await asyncio.sleep(CHECK_SECONDS)
            self._manager().drivers.on_arrival(name)


async def _is_listening(channel: PluginChannel) -> bool:
    """Most endpoints refuse this call, and that is answer enough."""
    try:
        await call(channel, GET_INFO, GET_INFO.request())
    except PluginFailure as failure:
        return not isinstance(failure, PluginAway)
    return True
