"""One node of a fleet: a simulated machine that can be switched on and off, and the whole agent on it."""

import asyncio
import contextlib
import dataclasses
import logging
import time
from collections.abc import Mapping
from contextvars import ContextVar
from functools import partial
from typing import NoReturn

from msgspec.structs import replace

from nodeagent import __version__
from nodeagent.agent.build import Agent, build_agent
from nodeagent.agent.duties import Duties
from nodeagent.config.load import Config
from nodeagent.fleet.dra_drivers import dra_drivers
from nodeagent.fleet.link import NodeLink
from nodeagent.fleet.node_config import GroupConfig
from nodeagent.fleet.plan import FleetPlan, with_user
from nodeagent.fleet.pod_scripts import PodScripts
from nodeagent.fleet.storage import Disks, NodePlugin
from nodeagent.host.cgroup_values import CgroupUsage
from nodeagent.model.event import NODE
from nodeagent.sim.children import ChildMain
from nodeagent.sim.identity import NodeIdentity
from nodeagent.sim.registry import digest_of
from nodeagent.sim.scenario.read_images import with_sandbox_image
from nodeagent.sim.scenario.stage import Stage
from nodeagent.waiting import Live, Wakeup

RESTART_SECONDS = 10  # after an agent has failed
SYSTEM_CORES = 0.05
DISK_PAUSE = 0.5

current_node: ContextVar[str] = ContextVar("current_node", default="")  # for the log
log = logging.getLogger(__name__)


class FleetNode:
    def __init__(
        self,
        plan: FleetPlan,
        group: GroupConfig,
        config: Config,
        identity: NodeIdentity,
        link: NodeLink,
        disks: Disks,
        programs: Mapping[str, ChildMain] | None = None,
    ) -> None:
        self._plan, self._group, self._link = plan, group, link
        self._stage = Stage(group.group.machine, identity, time.time())
        self._stage.children.installed.update(programs or {})
        self._plugin = NodePlugin(config.settings.node_name, self._stage.host, disks)
        self._is_furnished = False
        self._life: asyncio.Timeout | None = None
        self._switched = Wakeup()
        self._must_power_down = self._is_retired = False
        self.config, self.name = config, config.settings.node_name
        self.agent: Agent | None = None  # while it runs
        self.is_on, self.is_partitioned = True, False
        self.fault = ""  # why the agent is not running, though the machine is
        self.reachable = Live(False)

    def switch(self, is_on: bool) -> None:
        """Off is a power cut: the agent has no time to say anything. The disk keeps what it has."""
        self.is_on = is_on
        self._must_power_down |= not is_on
        if not is_on and self._life and not self._life.expired():
            self._life.reschedule(0)
        self._follow()
        self._switched.set()

    def partition(self, is_partitioned: bool) -> None:
        self.is_partitioned = is_partitioned
        self._follow()

    def retire(self) -> None:
        """Call this before cancelling `run`."""
        self._is_retired = True
        self.partition(True)

    async def run(self) -> NoReturn:
        current_node.set(self.name)
        while True:
            if self._must_power_down:
                self._power_down()
            if not self.is_on:
                await self._switched.wait()
                continue
            try:
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(None) as self._life:
                        self.agent, self.fault = await self.build_agent(), ""
                        self._follow()
                        await self.agent.run(self._drivers(self.agent))
            except Exception as error:  # as under systemd, and no other node notices
                if self._is_retired:  # it has failed on the way out
                    raise asyncio.CancelledError from error
                log.exception("the agent of %s has failed, and will start again", self.name)
                self.fault = f"its agent has failed with {error!r}"
            finally:
                self.agent = self._life = None
                self._follow()
            if not self._must_power_down:
                await self._switched.wait(RESTART_SECONDS)

    async def build_agent(self) -> Agent:
        stage, settings = self._stage, self.config.settings
        if not self._is_furnished:
            await self._furnish()
        agent = await build_agent(Live(settings), dataclasses.replace(stage.seams, api=self._link))
        core, node = agent.core, agent.core.node.value
        extended = self._group.group.resources
        core.node.replace(
            replace(node, capacity=node.capacity | extended, allocatable=node.allocatable | extended)
        )
        PodScripts(self._plan, stage.host, stage.runtime, core.sources, core.journal)
        core.journal.normal(NODE, "Starting", f"nodeagent {__version__}, in the fleet {self._plan.name}")
        return agent

    def _drivers(self, agent: Agent) -> Duties:
        csi = Duties({"csi-driver": partial(self._plugin.run, agent)})
        return csi + dra_drivers(agent, self._link, self._stage.host.files, self._group.group.devices)

    async def _furnish(self) -> None:
        stage, settings, machine = self._stage, self.config.settings, self._group.group.machine
        files = stage.host.files
        files.disk_pause = DISK_PAUSE
        files.put("/etc/machine-id", digest_of(self._plan.name, self.name)[:32])
        files.put("/etc/os-release", 'PRETTY_NAME="nodeagent simulated node"\n')
        for path, content in {settings.pods.resolv_conf: b"", **self._group.manifests}.items():
            if path:
                files.put(path, content)
        stage.host.machine.facts = replace(stage.host.machine.facts, apparmor=True)
        stage.host.machine.addressing.routed = settings.node_ips
        stage.host.machine.set_cgroup_usage("/init.scope", self._system_usage)
        images = with_sandbox_image(self._plan.images, machine.sandbox_image).values()
        await stage.furnish([with_user(each) for each in images if each.present], self._plan.image, settings)
        self._is_furnished = True

    def _system_usage(self) -> CgroupUsage:
        """Never zero, which metrics-server takes for a node without figures."""
        memory = max(self._group.group.machine.memory.used, 1 << 20)
        return CgroupUsage(
            int(self._stage.clock.monotonic() * SYSTEM_CORES * 1e9), memory, memory, memory, 0, 0
        )

    def _power_down(self) -> None:
        stage, self._must_power_down = self._stage, False
        stage.runtime.reboot()
        stage.host.cut_power(stage.host.checkpoint(), is_lost=lambda: False)
        stage.clock.reboot()
        booted_at = stage.clock.wall() - stage.clock.monotonic()
        stage.host.machine.facts = replace(stage.host.machine.facts, boot_time=booted_at)

    def _follow(self) -> None:
        is_connected = bool(self.agent) and not (self._must_power_down or self.is_partitioned)
        self._link.cut(not is_connected)
        self.reachable.replace(is_connected)
