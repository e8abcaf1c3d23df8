import asyncio
from random import Random

from nodeagent.backoff import Backoff, TokenBucket, next_delay
from tests.support.sim import simulated


def test_delays_double_up_to_the_longest_and_start_afresh_on_reset():
    backoff = Backoff(10, 60)
    assert [backoff.next() for _ in range(5)] == [10, 20, 40, 60, 60]
    backoff.reset()
    assert (backoff.upcoming, backoff.next(), backoff.upcoming) == (10, 10, 20)


def test_the_longest_delay_holds_even_for_the_first():
    assert (Backoff(10, 3).next(), next_delay(0, 10, 3)) == (3, 3)


def test_jitter_shortens_by_up_to_a_quarter_and_follows_the_seed():
    def delays(seed):
        backoff = Backoff(8, 8, Random(seed))
        return [backoff.next() for _ in range(200)]

    assert delays(1) == delays(1) != delays(2)
    assert 6 <= min(delays(1)) < 6.1 < 7.9 < max(delays(1)) <= 8


@simulated
async def test_a_burst_goes_through_and_the_rest_is_paced_in_order(world):
    bucket = TokenBucket(5, 3)

    async def served():
        await bucket.take()
        return round(world.clock.elapsed(), 3)

    assert await asyncio.gather(*(served() for _ in range(6))) == [0, 0, 0, 0.2, 0.4, 0.6]


@simulated
async def test_no_more_than_the_burst_is_saved_up():
    bucket = TokenBucket(1, 2)
    await asyncio.sleep(100)
    assert [bucket.try_take() for _ in range(3)] == [True, True, False]


@simulated
async def test_a_caller_that_gives_up_returns_its_token(world):
    bucket = TokenBucket(1, 1)
    await bucket.take()
    waiting = asyncio.create_task(bucket.take())
    await asyncio.sleep(0.5)
    waiting.cancel()
    await asyncio.wait([waiting])
    await bucket.take()
    assert round(world.clock.elapsed(), 3) == 1


@simulated
async def test_new_limits_apply_at_once_and_a_rate_of_zero_is_no_limit():
    bucket = TokenBucket(1, 1)
    assert [bucket.try_take() for _ in range(2)] == [True, False]
    bucket.set_limits(1, 2)
    assert [bucket.try_take() for _ in range(2)] == [True, False]
    bucket.set_limits(0, 2)
    assert all(bucket.try_take() for _ in range(10))
