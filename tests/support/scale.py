"""A simulated node with many pods, for tests that count, and for `scripts/bench scale`, which times."""

import asyncio

from msgspec import structs

from nodeagent.sim.api.server import SimApiServer
from tests.support.pods import container
from tests.support.sim import GIB, MIB, until
from tests.support.sim_agent import SimAgent
from tests.support.sim_cluster import PODS, api_pod

APART_SECONDS = 5  # longer than any rest by which the agent gathers changes, so that none shares its work
_RESOURCES = {"requests": {"cpu": "1m", "memory": "1Mi"}}


def enlarge(world):
    world.host.add_disk("/", 1000 * GIB, inodes=10**7)
    world.host.machine.facts = structs.replace(world.host.machine.facts, memory=1000 * GIB)
    world.configure(pods={"max_pods": 2000})
    world.files.make_directory(world.settings.value.root_dir)


class FullNode:
    """Each pod has an image of its own, which is on the node beforehand."""

    def __init__(self, world, in_cluster):
        enlarge(world)
        self.world = world
        self.api = SimApiServer(world.clock) if in_cluster else None
        self.agent = SimAgent(world, self.api)

    async def fill(self, pods, images):
        for number in range(images):
            self.world.runtime.preload(f"localhost/image:{number}", MIB)
        for number in range(pods):
            self._add(number)
        await self.agent.start()
        await until(lambda: self.ready() == pods, within=3600)
        await asyncio.sleep(pods + 60)  # for the statuses and events, which are sent at a limited rate
        return self

    def ready(self):
        return sum(view.status.holds("Ready") for view in self.agent.core.manager.pods())

    def present(self):
        return len(self.api.items(PODS) if self.api else self.agent.core.manager.pods())

    async def add_singly(self, numbers):
        for number in numbers:
            self._add(number)
            await asyncio.sleep(APART_SECONDS)

    async def remove_singly(self, numbers):
        for number in numbers:
            if self.api:
                self.api.delete(f"{PODS}/web-{number}")
            else:
                self.agent.remove(f"web-{number}")
            await asyncio.sleep(APART_SECONDS)

    def _add(self, number):
        containers = [container(image=f"localhost/image:{number}", resources=_RESOURCES)]
        if self.api:
            self.api.create(PODS, api_pod(f"web-{number}", containers=containers))
        else:
            self.agent.add(f"web-{number}", containers=containers)
