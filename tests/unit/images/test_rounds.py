"""What a round of collection may take over from the one before, and what it may not."""

import asyncio
import json

from nodeagent.images import collector
from tests.support.images import POD, ImageParts, create_container
from tests.support.sim import HOUR, MIB, simulated

NAMES = [f"registry.example/app:{number}" for number in range(20)]


async def ageing(world):
    ids = [world.runtime.preload(name, MIB) for name in NAMES]
    world.configure(image_gc={"maximum_age": HOUR})
    parts = ImageParts(world).start()
    await asyncio.sleep(10)
    return parts, ids


async def left(world):
    return [image.id for image in await world.runtime.images() if image.tags[0] in NAMES]


@simulated
async def test_quick_removals_share_a_listing(world):
    await ageing(world)
    world.runtime.faults.calls.clear()
    await asyncio.sleep(2 * HOUR)
    assert await left(world) == []
    assert world.runtime.faults.calls["containers"] == 1


@simulated
async def test_container_made_between_two_quick_removals_keeps_its_image(world, monkeypatch):
    _, ids = await ageing(world)
    remove_image, taken = world.runtime.remove_image, []

    async def remove_and_take(image_id, handler):
        await remove_image(image_id, handler)
        if not taken:
            taken.append(min(await left(world)))  # the next to go
            await create_container(world.runtime, taken[0])

    monkeypatch.setattr(world.runtime, "remove_image", remove_and_take)
    await asyncio.sleep(2 * HOUR)
    assert await left(world) == taken == sorted(ids)[1:2]


@simulated
async def test_round_that_finds_nothing_new_judges_nothing(world, monkeypatch):
    parts, _ = await ageing(world)
    plan, images, plans = collector.plan, world.runtime.images, []

    async def backwards():
        return (await images())[::-1]

    monkeypatch.setattr(world.runtime, "images", backwards)
    monkeypatch.setattr(collector, "plan", lambda *facts: plans.append(facts) or plan(*facts))
    world.runtime.faults.calls.clear()
    world.runtime.preload(NAMES[0], MIB)  # a hint, and no change
    await asyncio.sleep(10)
    assert (world.runtime.faults.calls["images"], len(plans)) == (1, 0)
    parts.holds.want(POD, NAMES[:1])
    world.runtime.preload(NAMES[0], MIB)
    await asyncio.sleep(10)
    assert len(plans) == 1


@simulated
async def test_use_is_recorded_without_a_survey_and_the_image_ages_from_its_end(world):
    parts, ids = await ageing(world)
    world.runtime.faults.calls.clear()
    parts.holds.want(POD, NAMES[:1])
    await asyncio.sleep(10)
    saved = json.loads(world.files.read("/var/lib/kubelet/nodeagent/images.json"))["data"]["images"]
    assert [key for key in ids if saved[key].get("inUse")] == ids[:1]
    assert world.runtime.faults.calls["images"] == 0
    await asyncio.sleep(2 * HOUR)
    world.runtime.faults.calls.clear()
    parts.holds.release(POD)
    await asyncio.sleep(10)
    assert world.runtime.faults.calls["images"] == 0
    await asyncio.sleep(HOUR - 11)
    assert await left(world) == ids[:1]
    await asyncio.sleep(10)
    assert await left(world) == []


@simulated
async def test_image_that_another_still_uses_does_not_age_when_one_user_goes(world):
    parts, ids = await ageing(world)
    sandbox_id = await create_container(world.runtime, ids[0])
    parts.holds.want(POD, NAMES[:1])
    await asyncio.sleep(2 * HOUR)
    parts.holds.release(POD)
    await asyncio.sleep(10)
    saved = json.loads(world.files.read("/var/lib/kubelet/nodeagent/images.json"))["data"]["images"]
    assert saved[ids[0]]["inUse"]
    await asyncio.sleep(2 * HOUR)
    await world.runtime.remove_sandbox(sandbox_id)
    await asyncio.sleep(HOUR - 1)
    assert await left(world) == ids[:1]


@simulated
async def test_image_whose_use_ends_during_a_round_still_expires(world, monkeypatch):
    parts, _ = await ageing(world)
    parts.holds.want(POD, NAMES)
    await asyncio.sleep(2 * HOUR)
    images = world.runtime.images

    async def overtaken():
        monkeypatch.undo()
        parts.holds.release(POD)
        return await images()

    monkeypatch.setattr(world.runtime, "images", overtaken)
    world.configure(image_gc={"maximum_age": HOUR / 2})  # which starts a round
    await asyncio.sleep(HOUR)
    assert await left(world) == []
