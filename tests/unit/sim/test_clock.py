import asyncio

import pytest

from nodeagent.sim.clock import Deadlock, SimClock, run_simulated
from tests.support.sim import DAY, simulated


@simulated
async def test_timers_fire_in_order_at_their_time(world):
    woken = []

    async def sleeper(seconds):
        await asyncio.sleep(seconds)
        woken.append(world.clock.elapsed())

    await asyncio.gather(sleeper(30 * DAY), sleeper(0.5), sleeper(300))
    assert woken == [0.5, 300, 30 * DAY]


@pytest.mark.parametrize("days", [0, 200, 3650])
@simulated
async def test_sleeping_out_a_tiny_remainder_ends_however_late_it_is(world, days):
    await asyncio.sleep(days * DAY + 0.1)
    for step in (1e-12, 1e-7, 0.1, 1 / 3):
        before = world.clock.wall()
        await asyncio.sleep(step)
        assert 0 < world.clock.wall() - before == pytest.approx(step, abs=1e-5)


def test_a_deadlock_raises_and_names_the_task():
    async def stuck():
        await asyncio.Event().wait()

    with pytest.raises(Deadlock, match="stuck"):
        run_simulated(stuck())


@simulated
async def test_a_jump_moves_only_the_wall_clock_and_a_reboot_only_the_other(world):
    clock = world.clock
    await asyncio.sleep(DAY)
    wall, uptime, boot = clock.wall(), clock.monotonic(), clock.boot_id
    clock.jump(-500)
    assert (clock.wall(), clock.monotonic(), clock.boot_id) == (wall - 500, uptime, boot)
    clock.reboot()
    assert (clock.wall(), clock.monotonic()) == (wall - 500, uptime - DAY)
    assert clock.boot_id != boot


async def test_the_clock_follows_a_real_loop_too():
    clock = SimClock()
    await asyncio.sleep(0.01)
    assert clock.elapsed() >= 0.009
