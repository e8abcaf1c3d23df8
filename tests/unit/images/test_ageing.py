"""Collection by age: restarts, reboots, clocks and the records."""

import asyncio
import re

import pytest

from nodeagent.cri.errors import RuntimeFailure
from nodeagent.state import StateFile
from tests.support.images import POD, ImageParts, create_container, messages
from tests.support.sim import DAY, HOUR, MIB, MINUTE, simulated

APP = "r.example/app:1"
RECORDS = "/var/lib/kubelet/nodeagent/images.json"


def start(world):
    world.configure(image_gc={"maximum_age": 10 * MINUTE})
    return ImageParts(world).start()


async def goes_in(world, seconds, name=APP):
    """It is there until just before then, and gone 10 s after."""
    await asyncio.sleep(seconds - 1)
    assert await world.runtime.image(name), "it went early"
    await asyncio.sleep(11)
    assert not await world.runtime.image(name), "it is overdue"


@simulated
async def test_an_image_loaded_later_ages_from_when_it_is_first_seen(world):
    parts = start(world)
    await asyncio.sleep(DAY)
    world.runtime.preload(APP)
    await goes_in(world, 10 * MINUTE)
    assert (parts.removals("age"), parts.removals("space")) == (1, 0)
    assert messages(world, "ImageRemoved") == [
        f"Removed {APP}: never used in 10m, and imageMaximumGCAge is 10m"
    ]


@simulated
async def test_age_survives_a_kill_and_counts_the_agents_downtime(world):
    world.runtime.preload(APP)
    parts = start(world)
    await asyncio.sleep(30)
    await parts.kill()
    await asyncio.sleep(450)
    start(world)
    await goes_in(world, 2 * MINUTE)


@simulated
async def test_an_image_in_use_at_a_kill_counts_as_used_until_it_is_next_seen(world):
    sandbox_id = await create_container(world.runtime, world.runtime.preload(APP))
    parts = start(world)
    await asyncio.sleep(HOUR)
    await parts.kill()
    await world.runtime.remove_sandbox(sandbox_id)
    await asyncio.sleep(HOUR)
    start(world)
    await goes_in(world, 10 * MINUTE)


@pytest.mark.parametrize(("clean_exit", "counted"), [(True, 330), (False, 300)])
@simulated
async def test_time_powered_off_does_not_count(world, clean_exit, counted):
    world.runtime.preload(APP)
    parts = start(world)
    await asyncio.sleep(330)
    await parts.kill()
    if clean_exit:
        await parts.collector.flush()
    await asyncio.sleep(DAY)
    world.clock.reboot()
    start(world)
    await goes_in(world, 10 * MINUTE - counted - world.clock.monotonic())


@pytest.mark.parametrize("jump", [400 * DAY, -400 * DAY])
@simulated
async def test_a_jump_of_the_wall_clock_changes_nothing(world, jump):
    world.runtime.preload(APP)
    parts = start(world)
    await asyncio.sleep(MINUTE)
    world.clock.jump(jump)
    await parts.kill()
    start(world)
    await goes_in(world, 9 * MINUTE)


@pytest.mark.parametrize(
    "damage",
    [
        lambda text: text[:40],
        lambda text: b"",
        lambda text: text.replace(b'"version":1', b'"version":2'),
        lambda text: re.sub(rb'"firstSeen":\{"uptime":', rb"\g<0>-9", text),
    ],
    ids=["cut", "empty", "newer format", "altered figure"],
)
@simulated
async def test_damaged_records_start_the_ages_again(world, damage):
    world.runtime.preload(APP)
    parts = start(world)
    await asyncio.sleep(9 * MINUTE)
    await parts.kill()
    world.files.put(RECORDS, damage(world.files.read(RECORDS)))
    start(world)
    await goes_in(world, 10 * MINUTE)
    assert len(messages(world, "StateDamaged")) == 1


@simulated
async def test_a_use_that_could_not_be_saved_does_not_cause_an_early_removal(world, monkeypatch):
    def disk_full(*_):
        raise OSError(28, "No space left on device")

    image_id = world.runtime.preload(APP)
    parts = start(world)
    await asyncio.sleep(8 * MINUTE)
    with monkeypatch.context() as patch:
        patch.setattr(StateFile, "_write", disk_full)
        sandbox_id = await create_container(world.runtime, image_id)
        await asyncio.sleep(10)
        await parts.kill()
    await world.runtime.remove_sandbox(sandbox_id)
    await world.view.refresh()
    start(world)
    await goes_in(world, 10 * MINUTE)


@simulated
async def test_a_container_that_lives_between_two_rounds_counts_as_a_use(world):
    image_id = world.runtime.preload(APP)
    start(world)
    await asyncio.sleep(5 * MINUTE)
    world.runtime.preload("r.example/starts-a-round:1")
    await asyncio.sleep(0.1)
    sandbox_id = await create_container(world.runtime, image_id)
    await asyncio.sleep(0.5)
    await world.runtime.remove_sandbox(sandbox_id)
    await goes_in(world, 10 * MINUTE)


@simulated
async def test_an_image_that_a_stuck_pod_wants_is_in_use_until_the_pod_goes(world):
    world.runtime.preload("busybox")
    parts = start(world)
    parts.holds.want(POD, ["busybox", "Not Valid"])
    await asyncio.sleep(DAY)
    assert (await parts.states())["docker.io/library/busybox:latest"] == "Wanted"
    parts.holds.release(POD)
    await goes_in(world, 10 * MINUTE, "busybox")


@simulated
async def test_a_new_maximum_age_applies_at_once(world):
    world.runtime.preload(APP)
    ImageParts(world).start()
    await asyncio.sleep(HOUR)
    world.configure(image_gc={"maximum_age": HOUR + MINUTE})
    await goes_in(world, MINUTE)


@simulated
async def test_collection_goes_on_after_an_outage_and_a_refused_removal(world):
    world.runtime.preload(APP)
    start(world)
    await asyncio.sleep(9 * MINUTE)
    world.runtime.stop()
    await asyncio.sleep(2 * MINUTE)
    world.runtime.faults.fail("remove_image", RuntimeFailure("busy"), times=None)
    world.runtime.start()
    await asyncio.sleep(30)
    assert set(messages(world, "ImageGCFailed")) == {f"Cannot remove {APP}: busy"}
    await asyncio.sleep(6 * MINUTE)
    assert [
        event.message
        for event in world.journal.events()
        if event.subject.kind == "Node" and event.reason == "ImageGCFailed"
    ] == ["wanted to free images older than 10m0s, encountered errors in image deletion: busy"]
    world.runtime.faults.heal()
    await asyncio.sleep(MINUTE)
    assert not await world.runtime.image(APP)


@simulated
async def test_a_node_whose_images_are_all_in_use_writes_and_lists_nothing(world):
    await create_container(world.runtime, world.runtime.preload(APP))
    start(world)
    await asyncio.sleep(MINUTE)
    before = world.files.info(RECORDS), world.runtime.faults.calls["images"]
    await asyncio.sleep(30 * DAY)
    assert (world.files.info(RECORDS), world.runtime.faults.calls["images"]) == before


@simulated
async def test_thirty_days_of_daily_builds_with_a_kill_every_night(world):
    world.configure(image_gc={"maximum_age": 3 * DAY, "keep": ("r.example/build:3",)})
    service = world.runtime.preload("r.example/service:1")
    await create_container(world.runtime, service, "service")
    for day in range(30):
        parts = ImageParts(world).start()
        image_id = world.runtime.preload(f"r.example/build:{day}", 50 * MIB)
        sandbox_id = await create_container(world.runtime, image_id, "job")
        await asyncio.sleep(HOUR)
        await world.runtime.remove_sandbox(sandbox_id)
        await asyncio.sleep(10)
        builds = {int(name.rpartition(":")[2]) for name in await parts.states() if "build" in name}
        assert builds == {n for n in range(day + 1) if n > day - 3 or n == 3}
        await asyncio.sleep(DAY - 2 * HOUR - 10)
        await parts.kill()
        world.clock.jump((-1) ** day * 5 * DAY)
        await asyncio.sleep(HOUR)
    assert len(messages(world, "ImageRemoved")) == 26
    assert all("unused for 3d," in message for message in messages(world, "ImageRemoved"))
    assert await world.runtime.image(service)
