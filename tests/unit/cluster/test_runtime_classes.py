import asyncio

from nodeagent.cluster.api import Changed, Listed
from nodeagent.cluster.runtime_classes import follow_runtime_classes
from nodeagent.waiting import Live
from tests.support.sim import simulated, until


def runtime_class(name, handler):
    return {"metadata": {"name": name}, "handler": handler}


class Api:
    async def watch(self, path):
        yield Listed([runtime_class("light", "crun")])
        yield Changed("ADDED", runtime_class("safe", "kata"))
        yield Changed("DELETED", runtime_class("light", "crun"))
        yield Listed([])
        await asyncio.Event().wait()


@simulated
async def test_handlers_follow_each_list_and_change(world):
    handlers, seen = Live(None), []
    handlers.subscribe(lambda: seen.append(handlers.value))
    world.start(follow_runtime_classes(Api(), handlers))
    await until(lambda: handlers.value == {})
    assert seen == [{"light": "crun"}, {"light": "crun", "safe": "kata"}, {"safe": "kata"}, {}]
