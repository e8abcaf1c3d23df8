"""What the reviewer asks, and for how long it remembers."""

import asyncio

import pytest

from nodeagent.cluster.api.client import RestClient
from nodeagent.cluster.api.errors import Invalid, Unreachable
from nodeagent.cluster.failing_calls import FailingCalls
from nodeagent.cluster.reviews import MAX_REMEMBERED, MAX_UNDER_WAY, ApiReviewer
from nodeagent.config.settings import ServerSettings
from nodeagent.model.caller import Caller, ReviewFailed
from nodeagent.sim.api.server import SimApiServer
from tests.support.sim import simulated

ALICE = Caller("alice", ("staff",), "7", (("scopes", ("read",)),))


def make(world):
    """The server knows the token "good", whose holder may read metrics."""
    api = SimApiServer(world.clock)
    api.users["good"] = {"username": "alice", "uid": "7", "groups": ["staff"], "extra": {"scopes": ["read"]}}
    api.allows = lambda spec: spec["resourceAttributes"]["subresource"] == "metrics"
    client = RestClient(api.connect(), "reviews", 0, 0)
    return api, ApiReviewer(client, "node-1", ServerSettings(), FailingCalls(world.journal))


def asked(api):
    return [call.body["spec"] for call in api.trace]


@simulated
async def test_a_review_that_failed_in_an_outage_is_no_problem_once_a_heartbeat_works(world):
    api, calls = SimApiServer(world.clock), FailingCalls(world.journal)
    reviewer = ApiReviewer(RestClient(api.connect(), "reviews", 0, 0), "node-1", ServerSettings(), calls)
    api.faults.outage()
    with pytest.raises(ReviewFailed):
        await reviewer.authenticate("good")
    calls.about("watch").failed(Unreachable("refused"))
    assert [each.cause for each in calls.problems()] == ["ApiServerUnreachable"] * 2
    calls.heartbeat("renew").over()
    assert [(each.message, each.cause) for each in calls.problems()] == [
        ("Cannot watch: refused", "ClusterCallFailing")
    ]


@simulated
async def test_all_that_is_known_of_a_caller_reaches_the_authorizer(world):
    api, reviewer = make(world)
    assert await reviewer.authenticate("good") == ALICE
    assert await reviewer.authorize(ALICE, "get", "metrics")
    node = {"version": "v1", "resource": "nodes", "name": "node-1", "subresource": "metrics", "verb": "get"}
    known = {"user": "alice", "uid": "7", "groups": ["staff"], "extra": {"scopes": ["read"]}}
    assert asked(api)[1] == known | {"resourceAttributes": node}


@pytest.mark.parametrize(
    ("ask", "answer", "seconds"),
    [
        (lambda reviewer: reviewer.authenticate("good"), ALICE, 120),
        (lambda reviewer: reviewer.authenticate("bad"), None, 120),
        (lambda reviewer: reviewer.authorize(ALICE, "get", "metrics"), True, 300),
        (lambda reviewer: reviewer.authorize(ALICE, "get", "proxy"), False, 30),
    ],
)
@simulated
async def test_an_answer_is_shared_lasts_its_time_and_no_longer_even_in_an_outage(
    world, ask, answer, seconds
):
    api, reviewer = make(world)
    assert await asyncio.gather(*(ask(reviewer) for _ in range(50))) == [answer] * 50
    api.faults.outage()
    await asyncio.sleep(seconds - 1)
    assert await ask(reviewer) == answer
    assert len(asked(api)) == 1
    await asyncio.sleep(2)
    with pytest.raises(ReviewFailed):
        await ask(reviewer)
    api.faults.heal()
    assert await ask(reviewer) == answer


@simulated
async def test_an_answer_serves_no_other_caller_or_verb(world):
    api, reviewer = make(world)
    for caller, verb in ((ALICE, "get"), (ALICE, "create"), (Caller("alice", ("other",)), "get")):
        await reviewer.authorize(caller, verb, "metrics")
    assert len(asked(api)) == 3


@simulated
async def test_bad_tokens_push_out_only_each_other(world):
    api, reviewer = make(world)
    for token in ("good", *map(str, range(MAX_REMEMBERED + 1))):
        await reviewer.authenticate(token)
    api.trace.clear()
    for token in ("good", "1", "0"):
        await reviewer.authenticate(token)
    assert asked(api) == [{"token": "0"}]


@simulated
async def test_a_caller_who_leaves_does_not_end_the_review_for_others(world):
    api, reviewer = make(world)
    api.faults.latency = lambda: 1
    first, second = (asyncio.create_task(reviewer.authenticate("good")) for _ in range(2))
    await asyncio.sleep(1)
    first.cancel()
    assert await second == ALICE


@simulated
async def test_reviews_that_hang_are_limited_in_number_and_time(world):
    api, reviewer = make(world)
    api.faults.hang(times=None)
    hanging = asyncio.gather(
        *map(reviewer.authenticate, map(str, range(MAX_UNDER_WAY))), return_exceptions=True
    )
    await asyncio.sleep(1)
    with pytest.raises(ReviewFailed, match="under way"):
        await reviewer.authenticate("good")
    assert {type(outcome) for outcome in await asyncio.wait_for(hanging, 10)} == {ReviewFailed}


@simulated
async def test_an_error_that_quotes_the_token_is_told_without_it(world):
    api, reviewer = make(world)
    api.faults.fail(error=Invalid('spec.token: "hunter2" is odd'))
    with pytest.raises(ReviewFailed) as raised:
        await reviewer.authenticate("hunter2")
    (event,) = world.journal.events()
    assert "is odd" in event.message
    assert "hunter2" not in f"{event} {raised.value}"
