import asyncio
import json

import pytest

from nodeagent.cri.errors import RuntimeFailure, Unavailable
from nodeagent.cri.requests import RegistryAuth
from nodeagent.images.puller import ImageError
from tests.support.images import POD, ImageParts, messages
from tests.support.sim import simulated

APP = "r.example/app:1"
CONFIG = "/var/lib/kubelet/config.json"


async def get(parts, reference=APP, policy="IfNotPresent"):
    async with parts.puller.ready(POD, reference, policy, None) as image:
        return image


async def seconds_for(parts, *requests):
    """How long each of these simultaneous requests took."""
    began = parts.world.clock.monotonic()

    async def timed(request):
        await get(parts, *request.split())
        return round(parts.world.clock.monotonic() - began)

    return list(await asyncio.gather(*map(timed, requests)))


def slow_images(world, *names):
    for name in names:
        world.runtime.registry.publish(name, seconds=10)
    return ImageParts(world)


@pytest.mark.parametrize(
    ("policy", "present", "reasons"),
    [
        ("IfNotPresent", False, ["Pulling", "Pulled"]),
        ("IfNotPresent", True, ["Pulled"]),
        ("Always", True, ["Pulling", "Pulled"]),
        ("Never", True, ["Pulled"]),
    ],
)
@simulated
async def test_the_policy_decides_whether_to_pull(world, policy, present, reasons):
    if present:
        world.runtime.preload("busybox")
    image = await get(ImageParts(world), "busybox", policy)
    assert (image.tags, world.reasons()) == (("docker.io/library/busybox:latest",), reasons)
    assert len(world.runtime.registry.pulls) == reasons.count("Pulling")


@pytest.mark.parametrize(
    ("reference", "policy", "fault", "reason", "event", "message"),
    [
        ("app", "Never", None, "ErrImageNeverPull", "ErrImageNeverPull", "with pull policy of Never"),
        ("App", "Always", None, "InvalidImageName", "InspectFailed", "(library/App) must be lowercase"),
        ("app", "Never", ("image", "odd"), "ImageInspectError", "InspectFailed", "Unknown desc = odd"),
        ("app", "Always", ("pull_image", "no such host"), "ErrImagePull", "Failed", "no such host"),
        (
            *("app", "Always", ("pull_image", "RegistryUnavailable: 503"), "RegistryUnavailable", "Failed"),
            "image pull failed for app because the registry is unavailable: 503",
        ),
    ],
)
@simulated
async def test_a_failure_has_the_kubelets_reason_and_event(
    world, reference, policy, fault, reason, event, message
):
    if fault:
        world.runtime.faults.fail(fault[0], RuntimeFailure(fault[1]))
    with pytest.raises(ImageError) as raised:
        await get(ImageParts(world), reference, policy)
    assert (raised.value.reason, world.reasons()[-1]) == (reason, event)
    assert raised.value.message.endswith(message)


@pytest.mark.parametrize("operation", ["image", "pull_image"])
@simulated
async def test_an_outage_is_not_blamed_on_the_image(world, operation):
    world.runtime.faults.fail(operation, Unavailable("down"))
    with pytest.raises(Unavailable):
        await get(ImageParts(world))
    assert all(event.type == "Normal" for event in world.journal.events())


@pytest.mark.parametrize(("limit", "seconds"), [(1, [10, 20, 30]), (2, [10, 10, 20]), (0, [10, 10, 10])])
@simulated
async def test_pulls_take_turns_and_a_present_image_waits_for_none(world, limit, seconds):
    world.configure(pulls={"max_parallel": limit})
    world.runtime.preload("present")
    assert await seconds_for(slow_images(world, "a", "b", "c"), "a", "b", "c", "present") == [*seconds, 0]
    assert f"in 10s ({seconds[2]}s including waiting)" in messages(world, "Pulled")[-1]


@simulated
async def test_a_raised_limit_lets_waiting_pulls_begin(world):
    asyncio.get_running_loop().call_later(3, lambda: world.configure(pulls={"max_parallel": 0}))
    assert await seconds_for(slow_images(world, "a", "b"), "a", "b") == [10, 13]


@simulated
async def test_pods_share_a_pull_but_always_joins_none_that_has_begun(world):
    parts = slow_images(world, "a")
    first = world.start(seconds_for(parts, "a", "docker.io/library/a:latest"))
    await asyncio.sleep(1)
    assert await seconds_for(parts, "a", "a Always", "a Always") == [9, 19, 19]
    assert (await first, len(world.runtime.registry.pulls)) == ([10, 10], 2)


@simulated
async def test_a_pull_goes_on_for_the_other_pod_and_frees_its_turn_when_both_have_left(world):
    parts = slow_images(world, "a", "b", "c")
    leaving = world.start(get(parts, "a"))
    asyncio.get_running_loop().call_later(2, leaving.cancel)
    assert await seconds_for(parts, "a") == [10]
    for _ in range(2):
        asyncio.get_running_loop().call_later(2, world.start(get(parts, "b")).cancel)
    assert await seconds_for(parts, "c") == [12]
    assert not await world.runtime.image("b")


@simulated
async def test_a_pull_beyond_the_rate_fails_until_the_allowance_has_grown_again(world):
    world.configure(pulls={"max_parallel": 0, "qps": 1, "burst": 2})
    parts = ImageParts(world)
    outcomes = await asyncio.gather(*(get(parts, name) for name in "abc"), return_exceptions=True)
    assert [getattr(outcome, "message", "") for outcome in outcomes] == ["", "", "pull QPS exceeded"]
    await asyncio.sleep(1)
    assert await get(parts, "c")


@simulated
async def test_an_image_that_vanishes_as_it_arrives_is_pulled_again(world, monkeypatch):
    pull = world.runtime.pull_image

    async def pull_and_lose(*arguments):
        monkeypatch.undo()
        await world.runtime.remove_image(image_id := await pull(*arguments))
        return image_id

    monkeypatch.setattr(world.runtime, "pull_image", pull_and_lose)
    assert await get(ImageParts(world)) == await world.runtime.image(APP)
    assert world.runtime.registry.pulls == [APP, APP]


@simulated
async def test_a_broken_config_is_told_once_and_its_repair_is_used_at_once(world):
    world.runtime.registry.publish(APP, auth=RegistryAuth("bob", "right-secret"))
    parts = ImageParts(world)
    world.files.put(CONFIG, '{"auths":\n right-secret}')
    for _ in range(2):
        with pytest.raises(ImageError, match="401"):
            await get(parts)
    assert [message.split(" ")[0] for message in messages(world, "InvalidCredentials")] == [f"{CONFIG}:2:"]
    logins = {"r.example/app": "wrong-secret", "r.example": "right-secret"}
    auths = {key: {"username": "bob", "password": password} for key, password in logins.items()}
    world.files.put(CONFIG, json.dumps({"auths": auths}))
    assert await get(parts)
    assert "secret" not in str(world.journal.events())
