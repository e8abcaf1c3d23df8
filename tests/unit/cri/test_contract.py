"""The Runtime contract on the simulated runtime: directly, and through the real client."""

import pytest
from prometheus_client import CollectorRegistry

from nodeagent.cri.client import CriRuntime
from nodeagent.sim.server import serve
from tests.support.runtime_contract import BUSYBOX, CHECKS, Subject
from tests.support.sim import World, simulated

pytestmark = pytest.mark.parametrize("check", CHECKS)


class Simulated(Subject):
    def __init__(self, world, runtime):
        super().__init__(runtime)
        self.world = world
        self.tells_pids = runtime is world.runtime
        world.runtime.preload(BUSYBOX)
        world.runtime.streaming_server = "http://127.0.0.1:1"
        world.runtime.registry.has_everything = False

    def expect(self, name, behaviour):
        self.world.runtime.behave(behaviour, container=name)

    def add_image(self, name, alias, user):
        return self.world.runtime.preload(name, aliases=[alias], user=user)

    def publish(self, path):
        name = f"registry.example/{path}"
        return name, self.world.runtime.registry.publish(name, seconds=0)

    def read(self, path):
        return self.world.files.read(path).decode()

    def rename(self, old, new):
        self.world.files.rename(old, new)


@simulated
async def test_directly(world, check):
    await check(Simulated(world, world.runtime))


async def test_over_grpc(check, tmp_path_factory):
    world = World()
    async with (
        serve(world.runtime, str(tmp_path_factory.mktemp("cri") / "sock")) as endpoint,
        CriRuntime(endpoint, "", 10, True, CollectorRegistry()) as client,
    ):
        await check(Simulated(world, client))
