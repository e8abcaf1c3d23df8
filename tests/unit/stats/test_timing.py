"""When samples are taken."""

import asyncio
import random
import statistics

import pytest

from tests.support.sampling import SampledNode
from tests.support.scrapes import CPU
from tests.support.sim import DAY, HOUR, simulated

LIST_SECONDS = 0.5  # what containerd takes at 110 pods


async def slow_node(world):
    node = SampledNode(world)
    await node.add_pod("web")
    node.list_seconds = LIST_SECONDS
    list_call = node.runtime.all_sandbox_usage

    async def slow_list_call(timeout):
        await asyncio.sleep(node.list_seconds)
        return await list_call(timeout)

    node.runtime.all_sandbox_usage = slow_list_call
    return node


async def visit_at(node, times, visitor="scraper"):
    """For each visit: how long it waited, and the age of what it got."""
    clock, seen = node.world.clock, []
    start = clock.monotonic() + 1
    for time in times:
        scrape = await node.scrape(visitor, after=start + time - clock.monotonic())
        seen.append((scrape.took, clock.wall() - scrape.get(CPU, "web", "main").timestamp))
    return seen


def assert_served_fresh(seen, max_age=5.0):
    assert [wait for wait, _ in seen if wait > 0] == []
    assert max(age for _, age in seen) <= max_age


@simulated
async def test_nothing_is_sampled_for_nobody(world):
    node = await slow_node(world)
    await asyncio.sleep(DAY)
    assert node.list_calls == 0


@pytest.mark.parametrize("period", [5, 10, 15, 60, 300])
@simulated
async def test_a_regular_scraper_finds_a_fresh_sample_from_its_third_visit(world, period):
    node = await slow_node(world)
    seen = await visit_at(node, range(0, 12 * period, period))
    assert_served_fresh(seen[2:], max_age=2.1)
    assert node.list_calls <= 12


@pytest.mark.parametrize("seed", range(3))
@simulated
async def test_jitter_does_not_break_the_rhythm(world, seed):
    node, jitter = await slow_node(world), random.Random(seed)
    seen = await visit_at(node, [15 * beat + jitter.uniform(-0.4, 0.4) for beat in range(30)])
    assert_served_fresh(seen[3:])
    assert statistics.median(age for _, age in seen) < 3
    assert node.list_calls <= 30


@pytest.mark.parametrize("second_visitor", ["scraper", "other"])
@simulated
async def test_two_scrapers_are_both_served_even_if_they_look_alike(world, second_visitor):
    node = await slow_node(world)
    first, second = await asyncio.gather(
        visit_at(node, range(0, 600, 30)), visit_at(node, range(7, 600, 20), second_visitor)
    )
    assert_served_fresh(first[3:] + second[3:])
    assert node.list_calls <= 50 + 2


@simulated
async def test_scrapers_that_come_together_share_a_sample(world):
    node = await slow_node(world)
    await asyncio.gather(visit_at(node, range(0, 300, 15)), visit_at(node, range(2, 300, 15), "other"))
    assert node.list_calls <= 20


@simulated
async def test_manual_requests_and_bursts_do_not_disturb_a_scraper(world):
    node = await slow_node(world)
    by_hand = [52, 52.1, 52.2, 52.3, 97.5, 171, 290, *(333 + step / 50 for step in range(20))]
    seen, _ = await asyncio.gather(visit_at(node, range(0, 450, 15)), visit_at(node, by_hand))
    assert_served_fresh(seen[2:])
    assert node.list_calls <= 30 + 2


@simulated
async def test_irregular_requests_cost_one_sample_each_and_one_guess(world):
    node = await slow_node(world)
    await visit_at(node, [0, 40, 150, 175, 460, 530])
    await asyncio.sleep(HOUR)
    assert node.list_calls == 6 + 1


@simulated
async def test_one_missed_scrape_is_forgiven(world):
    node = await slow_node(world)
    seen = await visit_at(node, [time for time in range(0, 400, 30) if time != 210])
    assert_served_fresh(seen[2:])


@simulated
async def test_a_changed_interval_is_learnt_anew(world):
    node = await slow_node(world)
    seen = await visit_at(node, [*range(0, 150, 15), *range(150, 750, 30)])
    assert_served_fresh(seen[-15:])
    assert node.list_calls <= len(seen) + 3


@simulated
async def test_sampling_stops_when_the_scraper_does(world):
    node = await slow_node(world)
    await visit_at(node, range(0, 150, 15))
    before = node.list_calls
    await asyncio.sleep(DAY)
    assert node.list_calls - before <= 2


@simulated
async def test_rapid_polling_does_not_make_a_sample_per_request(world):
    node = await slow_node(world)
    await visit_at(node, [step / 2 for step in range(120)])
    assert 10 <= node.list_calls <= 20


@simulated
async def test_requests_that_find_an_old_snapshot_share_one_new_sample(world):
    node = await slow_node(world)
    await node.scrape(after=1)
    assert (await node.scrape(after=14)).took == 0
    scrapes = await asyncio.gather(*(node.scrape(after=2 + number / 100) for number in range(10)))
    assert all(0 < scrape.took < 1 for scrape in scrapes)
    assert node.list_calls == 2


@pytest.mark.parametrize("first_wait", [0.5, 3.5])
@simulated
async def test_a_scraper_that_sleeps_between_requests_is_not_thrown_by_its_own_waits(world, first_wait):
    node = await slow_node(world)
    node.list_seconds = first_wait
    await node.scrape("loop", after=1)
    node.list_seconds = LIST_SECONDS
    seen = []
    for _ in range(8):
        scrape = await node.scrape("loop", after=15.01)
        seen.append((scrape.took, world.clock.wall() - scrape.get(CPU, "web", "main").timestamp))
    assert_served_fresh(seen[1:], max_age=4)
    assert_served_fresh(seen[3:], max_age=2.1)


@pytest.mark.parametrize("asked_before", [False, True])
@simulated
async def test_a_sleeping_scraper_is_learnt_on_a_node_where_samples_are_slow_and_uneven(world, asked_before):
    node = await slow_node(world)
    if asked_before:
        await visit_at(node, [0, 100], "loop")
        await asyncio.sleep(HOUR)
    durations = [9.3, 5.1, 2.6, 5.2, 2.8, 3.8, 2.1, 2.3, 2.4, 2.2]  # seen on an overloaded machine
    waits = []
    for node.list_seconds in durations:
        waits.append((await node.scrape("loop", after=15.01)).took)
    assert waits[3:] == [0] * 7
