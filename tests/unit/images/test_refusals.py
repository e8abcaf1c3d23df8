"""A runtime that answers, but fails its calls about images."""

import asyncio

from nodeagent.cri.errors import RuntimeFailure
from tests.support.images import ImageParts, messages
from tests.support.sim import HOUR, MIB, MINUTE, simulated, until

SNAPSHOTTER = RuntimeFailure("the snapshotter is unavailable")


@simulated
async def test_a_refused_removal_is_said_and_not_asked_for_again_at_every_round(world):
    world.runtime.preload("registry.example/app:1", MIB)
    world.configure(image_gc={"maximum_age": HOUR})
    world.runtime.faults.fail("remove_image", SNAPSHOTTER, times=None)
    parts, calls = ImageParts(world).start(), world.runtime.faults.calls
    await until(lambda: calls["remove_image"], 2 * HOUR)
    for number in range(10):
        world.runtime.preload(f"registry.example/new:{number}", MIB)
        await asyncio.sleep(3)
    assert calls["remove_image"] == 1
    assert str(SNAPSHOTTER) in messages(world, "ImageGCFailed")[0]
    world.runtime.faults.heal()
    await until(lambda: parts.removals("age"), MINUTE)


@simulated
async def test_rounds_that_cannot_list_the_images_grow_apart(world):
    world.runtime.faults.fail("images", SNAPSHOTTER, times=None)
    ImageParts(world).start()
    await asyncio.sleep(HOUR)
    assert 5 < len(messages(world, "ImageGCFailed")) < 20


@simulated
async def test_a_warning_moves_on_to_the_image_that_is_refused_now(world, monkeypatch):
    async def refuse(image, _handler):
        raise RuntimeFailure(f"{image} is locked")

    def about_rounds():
        return [each for each in messages(world, "ImageGCFailed") if each.startswith("wanted to free")]

    world.configure(image_gc={"maximum_age": HOUR})
    remove = world.runtime.remove_image
    monkeypatch.setattr(world.runtime, "remove_image", refuse)
    ids = [world.runtime.preload(f"registry.example/app:{number}", MIB) for number in (1, 2)]
    ImageParts(world).start()
    first, *_ = await until(about_rounds, 2 * HOUR)
    ids.sort(key=lambda id_: id_ not in first)
    await remove(ids[0], "")
    await asyncio.sleep(20 * MINUTE)
    assert ids[0] in first and ids[1] in about_rounds()[-1]
