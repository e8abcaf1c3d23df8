"""However a loop ends, the agent ends with it and says which, so that systemd starts it afresh."""

import asyncio

import pytest

from nodeagent.agent.build import build_agent
from nodeagent.agent.duties import Duties
from tests.support.sim import simulated
from tests.support.sim_agent import SimAgent


async def returns():
    await asyncio.sleep(1)


async def awaits_something_cancelled():
    task = asyncio.create_task(asyncio.sleep(9))
    task.cancel()
    await task


@pytest.mark.parametrize("loop", [returns, awaits_something_cancelled])
@simulated
async def test_a_loop_cannot_end_unseen(world, loop):
    agent = await build_agent(world.settings, SimAgent(world).seams())
    with pytest.raises(ExceptionGroup) as raised:
        await asyncio.wait_for(agent.run(beside=Duties({"frail": loop})), 60)
    assert raised.group_contains(RuntimeError, match="the loop 'frail'")
