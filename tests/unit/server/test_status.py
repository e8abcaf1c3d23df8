import json

import pytest
from aiohttp.test_utils import make_mocked_request

from nodeagent.config.load import load
from nodeagent.waiting import Live
from tests.support.sim import simulated
from tests.support.sim_agent import SimAgent
from tests.support.sim_cluster import join

PATH = "/nodeagent/v1/status"


@pytest.mark.parametrize("has_api", [True, False])
@simulated
async def test_the_cluster_is_shown_if_there_is_an_api_server_even_without_a_kubeconfig(world, has_api):
    agent = (await join(world))[0] if has_api else await SimAgent(world).start()
    (route,) = (each for each in agent.built.routes(Live(load([])), list) if each.path == PATH)
    answer = await route.handler(make_mocked_request("GET", PATH))
    assert bool(json.loads(answer.body).get("cluster")) == has_api
