"""What the reviewer asks, and for how long it remembers."""

import asyncio

import msgspec
import pytest

from nodeagent.cluster.errors import Invalid, Unreachable
from nodeagent.cluster.failing_calls import FailingCalls
from nodeagent.cluster.reviews import MAX_REMEMBERED, MAX_UNDER_WAY, ApiReviewer
from nodeagent.config.settings import ServerSettings
from nodeagent.model.caller import Caller, ReviewFailed
from tests.support.sim import HOUR, simulated

ALICE = Caller("alice", ("staff",), "7", (("scopes", ("read",)),))


class Lane:
    """Knows the token "good", whose holder may read metrics."""

    def __init__(self):
        self.asked, self.seconds, self.error = [], 0, None

    async def create(self, path, body, into):
        spec = body["spec"]
        self.asked.append(spec)
        await asyncio.sleep(self.seconds)
        if self.error:
            raise self.error
        if "token" in spec:
            user = {"username": "alice", "uid": "7", "groups": ["staff"], "extra": {"scopes": ["read"]}}
            status = {"authenticated": True, "user": user} if spec["token"] == "good" else {"user": {}}
        else:
            status = {"allowed": spec["resourceAttributes"]["subresource"] == "metrics"}
        return msgspec.convert({"status": status}, into)


def make(world):
    lane = Lane()
    return lane, ApiReviewer(lane, "node-1", ServerSettings(), FailingCalls(world.journal))


@simulated
async def test_all_that_is_known_of_a_caller_reaches_the_authorizer(world):
    lane, reviewer = make(world)
    assert await reviewer.authenticate("good") == ALICE
    assert await reviewer.authorize(ALICE, "get", "metrics")
    node = {"version": "v1", "resource": "nodes", "name": "node-1", "subresource": "metrics", "verb": "get"}
    known = {"user": "alice", "uid": "7", "groups": ("staff",), "extra": {"scopes": ("read",)}}
    assert lane.asked[1] == known | {"resourceAttributes": node}


@pytest.mark.parametrize(
    ("ask", "verdict", "seconds"),
    [
        (lambda reviewer: reviewer.authenticate("good"), ALICE, 120),
        (lambda reviewer: reviewer.authenticate("bad"), None, 120),
        (lambda reviewer: reviewer.authorize(ALICE, "get", "metrics"), True, 300),
        (lambda reviewer: reviewer.authorize(ALICE, "get", "proxy"), False, 30),
    ],
)
@simulated
async def test_a_verdict_is_shared_lasts_its_time_and_no_longer_even_in_an_outage(
    world, ask, verdict, seconds
):
    lane, reviewer = make(world)
    assert await asyncio.gather(*(ask(reviewer) for _ in range(50))) == [verdict] * 50
    lane.error = Unreachable("down")
    await asyncio.sleep(seconds - 1)
    assert await ask(reviewer) == verdict
    assert len(lane.asked) == 1
    await asyncio.sleep(2)
    with pytest.raises(ReviewFailed):
        await ask(reviewer)
    lane.error = None
    assert await ask(reviewer) == verdict


@simulated
async def test_a_verdict_serves_no_other_caller_or_verb(world):
    lane, reviewer = make(world)
    for caller, verb in ((ALICE, "get"), (ALICE, "create"), (Caller("alice", ("other",)), "get")):
        await reviewer.authorize(caller, verb, "metrics")
    assert len(lane.asked) == 3


@simulated
async def test_bad_tokens_push_out_only_each_other(world):
    lane, reviewer = make(world)
    for token in ("good", *map(str, range(MAX_REMEMBERED + 1))):
        await reviewer.authenticate(token)
    lane.asked.clear()
    for token in ("good", "1", "0"):
        await reviewer.authenticate(token)
    assert lane.asked == [{"token": "0"}]


@simulated
async def test_a_caller_who_leaves_does_not_end_the_review_for_others(world):
    lane, reviewer = make(world)
    lane.seconds = 2
    first, second = (asyncio.create_task(reviewer.authenticate("good")) for _ in range(2))
    await asyncio.sleep(1)
    first.cancel()
    assert await second == ALICE


@simulated
async def test_reviews_that_hang_are_limited_in_number_and_time(world):
    lane, reviewer = make(world)
    lane.seconds = HOUR
    hanging = asyncio.gather(
        *map(reviewer.authenticate, map(str, range(MAX_UNDER_WAY))), return_exceptions=True
    )
    await asyncio.sleep(1)
    with pytest.raises(ReviewFailed, match="under way"):
        await reviewer.authenticate("good")
    assert {type(outcome) for outcome in await asyncio.wait_for(hanging, 10)} == {ReviewFailed}


@simulated
async def test_an_error_that_quotes_the_token_is_told_without_it(world):
    lane, reviewer = make(world)
    lane.error = Invalid('spec.token: "hunter2" is odd')
    with pytest.raises(ReviewFailed) as raised:
        await reviewer.authenticate("hunter2")
    (event,) = world.journal.events()
    assert "is odd" in event.message
    assert "hunter2" not in f"{event} {raised.value}"
