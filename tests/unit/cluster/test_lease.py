"""The Lease as a witness of the server's history."""

import asyncio

import pytest

from nodeagent.cluster.node.lease import LEASES
from tests.support.sim import MINUTE, simulated
from tests.support.sim_cluster import (
    PODS,
    api_pod,
    join,
    sent,
)

LEASE = f"{LEASES}/node"


def lists_of_pods(api):
    return len(sent(api, "list", "/pods"))


@pytest.mark.parametrize("bump", [0, 1_000_000])
@pytest.mark.parametrize("had_lease", [True, False])
@simulated
async def test_a_restore_that_no_watch_notices_has_all_listed_again_once(world, bump, had_lease):
    agent, api = await join(world)
    await asyncio.sleep(MINUTE)
    api.create(PODS, api_pod("back"))
    if not had_lease:
        api.delete(LEASE)
    backup = api.snapshot()
    api.delete(f"{PODS}/back", gracePeriodSeconds=0)
    await asyncio.sleep(MINUTE)
    before = api.get(LEASE)["spec"]["renewTime"]
    api.faults.silence_watches()
    api.restore(backup, bump)
    await agent.until("back", within=15)
    assert api.get(LEASE)["spec"]["renewTime"] > before
    api.trace.clear()
    await asyncio.sleep(MINUTE)
    assert lists_of_pods(api) == 0


@simulated
async def test_a_lost_answer_or_another_writer_is_no_restore(world):
    _, api = await join(world)
    for number, lost in enumerate((0, 3, 0)):
        api.faults.time_out("update", "leases", times=lost)
        await asyncio.sleep(MINUTE)
        api.patch(LEASE, {"metadata": {"labels": {"edit": str(number)}}})
    await asyncio.sleep(MINUTE)
    assert len(sent(api, "update", LEASE)) >= 20 and lists_of_pods(api) == 1
    assert api.get(LEASE)["metadata"]["labels"] == {"edit": "2"}
