"""The drivers that are registered on this node."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import aclosing, asynccontextmanager, suppress

from prometheus_client import Histogram

from nodeagent.csi.cluster import ClusterFault, StorageApi
from nodeagent.csi.driver import CsiDriver, CsiError
from nodeagent.journal import Journal
from nodeagent.model.event import NODE
from nodeagent.plugins.seam import PluginChannel, PluginFailure

START_SECONDS = 2  # in which the drivers that are running find us again


class NotRegistered(Exception):
    def __init__(self, name: str) -> None:
        fault = f"driver name {name} not found in the list of registered CSI drivers"
        super().__init__(f"{fault}; start its node plugin on this node")


class CsiDrivers:
    def __init__(self, api: StorageApi, seconds: Histogram, journal: Journal) -> None:
        self._api, self._seconds, self._journal = api, seconds, journal
        self._by_name: dict[str, list[CsiDriver]] = {}  # the newest last: an upgrade may overlap
        self._came = asyncio.Condition()
        self._patient_until = asyncio.get_running_loop().time() + START_SECONDS
        self.on_arrival: Callable[[str], None] = lambda name: None

    async def get(self, name: str) -> CsiDriver:
        """Raises NotRegistered."""
        with suppress(TimeoutError):
            async with asyncio.timeout_at(self._patient_until), self._came:
                await self._came.wait_for(lambda: name in self._by_name)
        if name not in self._by_name:
            raise NotRegistered(name)
        return self._by_name[name][-1]

    @asynccontextmanager
    async def register(self, name: str, channel: PluginChannel) -> AsyncIterator[None]:
        """It owns the channel. Raises PluginFailure."""
        async with aclosing(channel):
            driver = CsiDriver(name, channel, self._seconds)
            try:
                if not (info := await driver.info()).node_id:
                    raise PluginFailure("NodeGetInfo gives no node ID")
            except CsiError as error:
                raise PluginFailure(f"NodeGetInfo: {error}") from None
            # Usable at once: volumes must be taken down even while the API server is away.
            self._by_name.setdefault(name, []).append(driver)
            try:
                async with self._came:
                    self._came.notify_all()
                self.on_arrival(name)
                await self._api.announce(name, info)
                self._journal.normal(NODE, "CSIDriverRegistered", f"The CSI driver {name} has registered")
                yield
            except ClusterFault as fault:
                raise PluginFailure(str(fault)) from None
            finally:
                self._by_name[name].remove(driver)
                if not self._by_name[name]:
                    del self._by_name[name]
                    self._api.withdraw(name)
