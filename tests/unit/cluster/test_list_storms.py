"""What many watches ask of an API server that goes away and comes back, on virtual time."""

import asyncio
from contextlib import asynccontextmanager
from types import SimpleNamespace

import pytest

from nodeagent.cluster.connectivity import ApiConnectivity
from nodeagent.cluster.errors import Forbidden, Unreachable
from nodeagent.cluster.watching import Watch
from tests.support.sim import MINUTE, simulated

PODS, MAPS = "/api/v1/pods", "/api/v1/namespaces/shop/configmaps"


class Server:
    """Stands in for the transport. Its watches stay quiet until they are cut."""

    was_ponged = True

    def __init__(self, world, path, watches=1):
        self.link, self.credentials = ApiConnectivity(), SimpleNamespace(given=asyncio.Event())
        self.credentials.given.set()
        self.listed_at, self.answers, self.told = [], iter(()), []
        self._clock, self._cut = world.clock, asyncio.Event()
        for _ in range(watches):
            world.start(self._follow(path))

    async def _follow(self, path):
        async for _ in Watch(self, path, "").updates(self.told.append):
            pass

    async def call(self, *_):
        self.listed_at.append(self._clock.monotonic())
        if error := next(self.answers, None):
            raise error
        return {"metadata": {"resourceVersion": "1"}, "items": []}

    @asynccontextmanager
    async def watch(self, *_):
        yield self

    async def read(self, until):
        await self._cut.wait()
        raise Unreachable("lost")

    async def cut(self, *answers):
        await asyncio.sleep(MINUTE)
        self.listed_at.clear()
        self.answers = iter(answers)
        self._cut.set()
        self._cut.clear()
        await asyncio.sleep(5 * MINUTE)


@pytest.mark.parametrize(("path", "spread"), [(PODS, 2), (MAPS, 10)])
@simulated
async def test_watches_that_are_cut_together_do_not_list_together(world, path, spread):
    server = Server(world, path, watches=50)
    await server.cut()
    assert len(server.listed_at) == 50
    assert spread / 2 < max(server.listed_at) - min(server.listed_at) <= spread


@pytest.mark.parametrize(("path", "fewest", "most"), [(PODS, 40, 65), (MAPS, 15, 22)])
@simulated
async def test_the_many_watches_of_pods_data_are_the_more_patient_in_an_outage(world, path, fewest, most):
    server = Server(world, path)
    await server.cut(*[Unreachable("overloaded", 503)] * 1000)
    assert fewest <= len(server.listed_at) <= most


@pytest.mark.parametrize(("refusals", "told"), [(4, 0), (6, 2)])
@simulated
async def test_the_refusals_of_a_server_that_has_just_started_are_no_pods_warning(world, refusals, told):
    server = Server(world, MAPS)
    await server.cut(*[Unreachable("down")] * 5, *[Forbidden("no relationship", 403)] * refusals)
    assert sum(isinstance(error, Forbidden) for error in server.told) == told
    assert not server.link.problems()
