"""The DRA drivers of a fleet's node: they publish its simulated devices, and prepare claims for its agent."""

import asyncio
from collections.abc import Mapping, Sequence
from functools import partial
from random import Random
from typing import NoReturn

from nodeagent.agent.build import Agent
from nodeagent.agent.dra import HEALTH_GATE
from nodeagent.agent.duties import Duties
from nodeagent.cluster.api.client import ApiClient
from nodeagent.cluster.api.seam import Json
from nodeagent.fleet.link import NodeLink
from nodeagent.fleet.resource_slices import SlicePublisher
from nodeagent.sim.dra import SimDraDriver
from nodeagent.sim.files import SimFiles
from nodeagent.sim.plugins import SimPluginSockets


def dra_drivers(
    agent: Agent, link: NodeLink, files: SimFiles, devices: Mapping[str, Sequence[Json]]
) -> Duties:
    if not (devices and agent.pods.claims):
        return Duties()
    name = agent.core.settings.value.node_name
    publisher = SlicePublisher(ApiClient(link, 0, 0, Random()), name, link.marks, devices)
    drivers = {f"dra-driver-{each}": partial(_serve, agent, files, each, devices[each]) for each in devices}
    return Duties(drivers | {"slice-publisher": publisher.run})


async def _serve(agent: Agent, files: SimFiles, name: str, devices: Sequence[Json]) -> NoReturn:
    assert agent.pods.claims and agent.membership.claims
    settings, manager = agent.core.settings.value, agent.pods.claims.manager()
    driver, sockets = SimDraDriver(name, agent.membership.claims.claim, files), SimPluginSockets(files)
    for device in devices:
        driver.set_health(settings.node_name, device["name"], True)
    async with (
        driver.serving(sockets, settings.root_dir) as endpoint,
        manager.drivers.register(name, channel := sockets.dial(endpoint)),
    ):
        if HEALTH_GATE in settings.gates:
            await manager.health.follow(name, channel)
        await asyncio.Event().wait()
    raise AssertionError("unreachable")
