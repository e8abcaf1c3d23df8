"""The fleet's CSI driver. A node starts it when a pod first needs it, so that the others pay nothing."""

import asyncio
from collections.abc import Sequence
from typing import NoReturn

from nodeagent.agent.build import Agent
from nodeagent.sim.csi import SimCsiDriver
from nodeagent.sim.host import SimHost
from nodeagent.sim.plugins import SimPluginSockets
from nodeagent.sim.tree import Inode

DRIVER, STORAGE_CLASS = "simulated.nodeagent", "simulated"

Disks = dict[str, Inode]  # by handle. All nodes of a process share them, so data follows its pod


class NodePlugin:
    def __init__(self, node_name: str, host: SimHost, disks: Disks) -> None:
        self._node_name, self._host, self._disks = node_name, host, disks
        self._driver: SimCsiDriver | None = None  # it outlasts a reboot, as its volumes do

    async def run(self, agent: Agent) -> NoReturn:
        sources, is_needed = agent.core.sources, asyncio.Event()

        def look_at(uids: Sequence[str], _has_just_listed: bool) -> None:
            volumes = (volume for pod in map(sources.get, uids) if pod for volume in pod.spec.volumes)
            if any(volume.is_claim or volume.csi for volume in volumes):
                is_needed.set()

        if self._driver is None:
            sources.subscribe(look_at)
            look_at([pod.uid for pod in sources], False)
            await is_needed.wait()
            self._driver = SimCsiDriver(DRIVER, self._node_name, self._host, self._disks)
        assert agent.pods.csi
        drivers, sockets = agent.pods.csi.manager().drivers, SimPluginSockets(self._host.files)
        async with (
            self._driver.serving(sockets, agent.core.settings.value.root_dir) as endpoint,
            drivers.register(DRIVER, sockets.dial(endpoint)),
        ):
            await asyncio.Event().wait()
        raise AssertionError("unreachable")
