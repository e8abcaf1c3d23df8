"""However a loop ends, the agent ends with it and says which, so that systemd starts it afresh."""

import asyncio

import pytest

from nodeagent.agent.build import build_agent
from nodeagent.agent.duties import Duties, OnDemand
from nodeagent.waiting import Live
from tests.support.sim import simulated
from tests.support.sim_agent import SimAgent


async def returns():
    await asyncio.sleep(1)


async def awaits_something_cancelled():
    task = asyncio.create_task(asyncio.sleep(9))
    task.cancel()
    await task


@pytest.mark.parametrize("loop", [returns, awaits_something_cancelled, OnDemand(Live(True), returns)])
@simulated
async def test_a_loop_cannot_end_unseen(world, loop):
    agent = await build_agent(world.settings, SimAgent(world).seams())
    with pytest.raises(ExceptionGroup) as raised:
        await asyncio.wait_for(agent.run(beside=Duties({"frail": loop})), 60)
    assert raised.group_contains(RuntimeError, match="the loop 'frail'")


@simulated
async def test_a_loop_on_demand_has_one_task_while_it_is_needed(world):
    is_needed, is_done = Live(False), asyncio.Event()

    async def work():
        await is_done.wait()
        is_done.clear()
        is_needed.replace(False)

    async def task_count():
        await asyncio.sleep(1)
        return sum(task.get_name() == "work" for task in asyncio.all_tasks())

    world.start(Duties({"work": OnDemand(is_needed, work)}).run())
    for _ in range(2):
        assert await task_count() == 0
        is_needed.replace(True)
        assert await task_count() == 1
        is_needed.notify()
        assert await task_count() == 1
        is_done.set()
