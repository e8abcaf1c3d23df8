from random import Random

from nodeagent.cluster.api.client import ApiClient
from nodeagent.cluster.runtime_classes import PATH, follow_runtime_classes
from nodeagent.sim.api.server import SimApiServer
from nodeagent.waiting import Live
from tests.support.sim import simulated, until


@simulated
async def test_handlers_follow_each_list_and_change(world):
    api, handlers, seen = SimApiServer(world.clock), Live(None), []
    empty = api.snapshot()
    handlers.subscribe(lambda: seen.append(handlers.value))
    api.create(PATH, {"metadata": {"name": "light"}, "handler": "crun"})
    world.start(follow_runtime_classes(ApiClient(api.connect(), 0, 0, Random(1)), handlers))
    await until(lambda: seen)
    api.create(PATH, {"metadata": {"name": "safe"}, "handler": "kata"})
    api.delete(f"{PATH}/light")
    await until(lambda: len(seen) == 3)
    api.restore(empty)
    await until(lambda: handlers.value == {})
    assert seen == [{"light": "crun"}, {"light": "crun", "safe": "kata"}, {"safe": "kata"}, {}]
