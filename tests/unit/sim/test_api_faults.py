"""The simulated API server's controls. tests/support/api_contract.py has what it shares with the real one."""

import asyncio
from random import Random

import pytest

from nodeagent.cluster.api.client import ApiClient
from nodeagent.cluster.api.errors import Expired, Forbidden, Invalid, Unreachable
from nodeagent.cluster.api.reflector import Listed
from nodeagent.sim.api.server import SimApiServer
from nodeagent.sim.api.storage import HISTORY
from tests.support.api_contract import MAINS, MAPS, PODS, RUNNING, ApiSubject, ended, entry, named
from tests.support.sim import MINUTE, simulated, until


def connect(api, name=""):
    return ApiClient(api.connect(name), 0, 0, Random(1))


async def following(world, api):
    """The kinds of the updates that a watch gives after its first list."""
    seen = []

    async def follow():
        async for update in connect(api).watch(MAPS):
            seen.append("listed" if isinstance(update, Listed) else update.kind)

    world.start(follow())
    await until(api.watched)
    seen.clear()
    return seen


@pytest.mark.parametrize(
    ("fault", "is_done", "seconds"), [("fail", False, 0), ("hang", False, 30), ("time_out", True, 30)]
)
@simulated
async def test_a_fault_strikes_the_calls_that_match_so_many_times(world, fault, is_done, seconds):
    api = SimApiServer(world.clock)
    ours, theirs = connect(api, "ours"), connect(api, "theirs")
    getattr(api.faults, fault)("create", "configmaps", times=2, client="ours")
    await theirs.create(MAPS, named("theirs"))
    await ours.get(f"{MAPS}/theirs")
    await ours.create("/api/v1/nodes", named("node"))
    for name in "ab":
        with pytest.raises(Unreachable):
            await ours.create(MAPS, named(name))
        assert bool(api.get(f"{MAPS}/{name}")) == is_done
    await ours.create(MAPS, named("c"))
    assert round(world.clock.elapsed()) == 2 * seconds
    assert [call.status == 200 for call in api.trace] == [True] * 3 + [is_done] * 2 + [True]


@simulated
async def test_an_outage_can_be_one_clients_and_ends_with_every_other_fault(world):
    api = SimApiServer(world.clock)
    ours, theirs = connect(api, "ours"), connect(api, "theirs")
    api.faults.outage("ours")
    api.faults.fail("get", error=Forbidden("no", 403), times=None)
    await theirs.create(MAPS, named("a"))
    for client, kind in ((ours, Unreachable), (theirs, Forbidden)) * 2:
        with pytest.raises(kind):
            await client.get(f"{MAPS}/a")
    api.faults.heal()
    assert await ours.get(f"{MAPS}/a")


@pytest.mark.parametrize(
    ("noticed_in", "compacts", "update"),
    [(None, False, "ADDED"), (None, True, "listed"), (70, False, "listed")],
)
@simulated
async def test_what_a_silent_watch_has_missed_comes_in_the_end(world, noticed_in, compacts, update):
    api = SimApiServer(world.clock)
    seen = await following(world, api)
    api.faults.silence_watches("configmaps", noticed_in=noticed_in)
    api.create(MAPS, named("a"))
    if compacts:
        api.compact()
    await asyncio.sleep(MINUTE)
    assert seen == []
    assert await until(lambda: seen, 21 if noticed_in else 10 * MINUTE) == [update]


@simulated
async def test_a_watch_from_a_version_that_a_restore_has_undone_hears_nothing_until_it_is_passed(world):
    api = SimApiServer(world.clock)
    subject, backup = ApiSubject(api.connect(), None), api.snapshot()
    last = api.create(MAPS, named("lost"))["metadata"]["resourceVersion"]
    api.restore(backup)
    watching = asyncio.create_task(subject.changes(MAPS, "", last, 1))
    await until(api.watched)
    for name in ("missed", "heard"):
        api.create(MAPS, named(name))
    assert (await watching)[0].item["metadata"]["name"] == "heard"


@simulated
async def test_the_history_is_bounded(world):
    api = SimApiServer(world.clock)
    subject = ApiSubject(api.connect(), None)
    versions = [api.create(MAPS, named(f"m{n}"))["metadata"]["resourceVersion"] for n in range(HISTORY + 2)]
    assert (await subject.changes(MAPS, "", versions[1], 1))[0].item["metadata"]["name"] == "m2"
    with pytest.raises(Expired):
        await subject.changes(MAPS, "", versions[0], 1)


@simulated
async def test_nothing_passes_a_closed_connection(world):
    api = SimApiServer(world.clock)
    subject = ApiSubject(connection := api.connect(), None)
    world.start(subject.changes(MAPS, "", "1", 1))
    await until(api.watched)
    creating = asyncio.create_task(subject.api.create(MAPS, named("a")))
    await asyncio.sleep(0)
    connection.close()
    with pytest.raises(Unreachable):
        await creating
    assert (api.watched(), api.items(MAPS)) == ([], [])


@simulated
async def test_refused_and_untrue_statuses_are_recorded(world):
    api = SimApiServer(world.clock)
    subject = ApiSubject(api.connect(), None)
    await subject.pod("job", restartPolicy="Never")
    await subject.status("job", phase="Succeeded", **{MAINS: [entry("main", ended(0))]})
    with pytest.raises(Invalid):
        await subject.status("job", **{MAINS: [entry("main", RUNNING)]})
    await subject.status("job", phase="Running")
    assert [each.faults for each in api.refused_statuses] == [["main has ended for good"]]
    assert [each.faults for each in api.untrue_statuses] == [["the phase was final"]]
    assert api.refused_statuses[0].pod == api.get(f"{PODS}/job")["metadata"]["uid"]
