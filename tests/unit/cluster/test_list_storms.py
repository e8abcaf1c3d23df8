"""What many watches ask of an API server that goes away and comes back, on virtual time."""

import asyncio
from random import Random

import pytest

from nodeagent.cluster.api.client import ApiClient
from nodeagent.cluster.api.errors import Forbidden
from nodeagent.sim.api.server import SimApiServer
from tests.support.sim import MINUTE, simulated

PODS, MAPS = "/api/v1/pods", "/api/v1/namespaces/shop/configmaps"


async def cut_watches(world, path, count=1):
    """The server, the client, and the failures that it has told of."""
    server, told = SimApiServer(world.clock), []
    client = ApiClient(server.connect(), 0, 0, Random(1))

    async def follow():
        async for _ in client.watch(path, "", told.append):
            pass

    for _ in range(count):
        world.start(follow())
    await asyncio.sleep(MINUTE)
    server.trace.clear()
    server.faults.break_watches()
    return server, client, told


async def list_times(server):
    await asyncio.sleep(5 * MINUTE)
    return [call.time for call in server.trace if call.verb == "list"]


@pytest.mark.parametrize(("path", "spread"), [(PODS, 2), (MAPS, 10)])
@simulated
async def test_watches_that_are_cut_together_do_not_list_together(world, path, spread):
    server, *_ = await cut_watches(world, path, 50)
    times = await list_times(server)
    assert len(times) == 50
    assert spread / 2 < max(times) - min(times) <= spread


@pytest.mark.parametrize(("path", "fewest", "most"), [(PODS, 40, 65), (MAPS, 15, 22)])
@simulated
async def test_the_many_watches_of_pods_data_are_the_more_patient_in_an_outage(world, path, fewest, most):
    server, *_ = await cut_watches(world, path)
    server.faults.outage()
    assert fewest <= len(await list_times(server)) <= most


@pytest.mark.parametrize(("refusals", "count"), [(4, 0), (6, 2)])
@simulated
async def test_the_refusals_of_a_server_that_has_just_started_are_no_pods_warning(world, refusals, count):
    server, client, told = await cut_watches(world, MAPS)
    server.faults.fail(times=5)
    server.faults.fail(error=Forbidden("no relationship", 403), times=refusals)
    assert len(await list_times(server)) == 5 + refusals + 1
    assert sum(isinstance(error, Forbidden) for error in told) == count
    assert not client.problems()
