import pytest

from nodeagent.sim.api.server import SimApiServer
from tests.support.api_contract import CHECKS, ApiSubject
from tests.support.sim import simulated


@pytest.mark.parametrize("check", CHECKS)
@simulated
async def test_the_simulated_api_server(world, check):
    api = SimApiServer(world.clock)
    await check(ApiSubject(api.connect(), lambda _: api.compact()))
