import asyncio

from nodeagent.waiting import Live, Wakeup
from tests.support.sim import simulated


@simulated
async def test_wakeups_while_busy_fold_into_one(world):
    wakeup = Wakeup()
    wakeup.set()
    wakeup.set()
    assert (await wakeup.wait(5), world.clock.elapsed()) == (True, 0)
    assert (await wakeup.wait(5), world.clock.elapsed()) == (False, 5)


@simulated
async def test_a_wakeup_at_the_very_deadline_is_not_lost():
    wakeup = Wakeup()
    asyncio.get_running_loop().call_later(5, wakeup.set)
    assert [await wakeup.wait(5), await wakeup.wait(5)].count(True) == 1


def test_listeners_hear_of_changes_only_and_see_the_new_value():
    live, seen = Live(1), []
    live.subscribe(lambda: seen.append(live.value))
    for value in (1, 2, 2, 3):
        live.replace(value)
    assert seen == [2, 3]


@simulated
async def test_news_that_can_wait_comes_by_its_first_deadline_or_with_an_earlier_wakeup(world):
    wakeup = Wakeup()
    for seconds in (3, 2, 4):
        wakeup.set_within(seconds)
    assert (await wakeup.wait(), world.clock.elapsed()) == (True, 2)
    wakeup.set_within(1)
    wakeup.set()
    assert (await wakeup.wait(), await wakeup.wait(5)) == (True, False)
