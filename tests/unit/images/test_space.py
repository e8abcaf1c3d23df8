"""Collection for space, and what protects an image from any removal."""

import asyncio
import re

import pytest
from msgspec.structs import replace

from nodeagent.cri.usage import FilesystemUsage, ImageFilesystems
from nodeagent.sim.images import ROOT, SNAPSHOTS
from nodeagent.sim.registry import Layer
from nodeagent.sim.runtime import SANDBOX_IMAGE
from tests.support.images import POD, ImageParts, create_container, messages
from tests.support.sim import DAY, MIB, MINUTE, simulated

APP = "r.example/app:1"


def fill(world, percent, path=ROOT):
    """With an ordinary file."""
    world.files.remove(f"{path}/filler")
    disk = world.files.disk(path)
    world.files.allocate(f"{path}/filler", disk.available - disk.capacity * (100 - percent) // 100)


def removed(world):
    return [event.subject.name for event in world.journal.events() if event.reason == "ImageRemoved"]


async def node_with_images(world, count=5):
    """Each takes 4% of the disk, and app:0 is the oldest."""
    world.host.add_disk(ROOT, 1000 * MIB)
    parts = ImageParts(world).start()
    for number in range(count):
        world.runtime.preload(f"r.example/app:{number}", 20 * MIB)
        await asyncio.sleep(5 * MINUTE)
    return parts


@simulated
async def test_crossing_the_high_mark_removes_the_oldest_down_to_the_low_mark(world):
    parts = await node_with_images(world)
    fill(world, 84)
    await asyncio.sleep(DAY)
    assert removed(world) == []
    for expected in (2, 4):
        fill(world, 86)
        await asyncio.sleep(15)
        assert removed(world) == [f"r.example/app:{n}" for n in range(expected)]
    assert (parts.removals("space"), messages(world, "FreeDiskSpaceFailed")) == (4, [])


@simulated
async def test_the_disk_is_measured_because_listed_sizes_count_shared_layers(world):
    world.host.add_disk(ROOT, 1000 * MIB)
    ImageParts(world).start()
    for name in ("a", "b", "c"):
        layers = [Layer("own" if name == "c" else "shared", 100 * MIB), Layer(name, MIB)]
        world.runtime.preload(f"r.example/{name}:1", layers=layers)
        await asyncio.sleep(5 * MINUTE)
    fill(world, 86)
    await asyncio.sleep(15)
    assert removed(world) == ["r.example/a:1", "r.example/b:1"]


@simulated
async def test_the_content_stores_own_disk_counts_too(world):
    world.host.add_disk(ROOT, 1000 * MIB)
    world.host.add_disk(SNAPSHOTS, 9000 * MIB)
    await node_with_images(world)
    fill(world, 85)
    await asyncio.sleep(15)
    assert len(removed(world)) == 3


@simulated
async def test_a_full_node_disk_removes_nothing_from_a_dedicated_image_disk(world):
    await node_with_images(world)
    fill(world, 99, "/etc")
    world.runtime.preload("r.example/starts-a-round:1")
    await asyncio.sleep(DAY)
    assert removed(world) == []


@simulated
async def test_the_minimum_age_holds_across_a_restart_on_a_full_disk(world):
    world.configure(image_gc={"minimum_age": 20 * MINUTE})
    parts = await node_with_images(world, 1)
    fill(world, 95)
    await parts.kill()
    ImageParts(world).start()
    await asyncio.sleep(15 * MINUTE - 1)
    assert removed(world) == []
    await asyncio.sleep(11)
    assert removed(world) == ["r.example/app:0"]


async def protected_images(world):
    world.host.add_disk(ROOT, 1000 * MIB)
    world.configure(image_gc={"keep": ("r.example/offline/*",)})
    await create_container(world.runtime, world.runtime.preload("r.example/used:1", MIB))
    world.runtime.preload("r.example/pinned:1", 2 * MIB, pinned=True)
    world.runtime.preload("r.example/kept:1", 3 * MIB, aliases=["r.example/offline/tool:1"])
    world.runtime.preload("r.example/wanted:1", MIB)
    world.runtime.preload(APP)
    parts = ImageParts(world)
    parts.holds.want(POD, ["r.example/wanted:1"])
    return parts.start()


@pytest.mark.parametrize("cause", ["age", "space", "reclaim"])
@simulated
async def test_no_kind_of_removal_takes_a_protected_image(world, cause):
    parts = await protected_images(world)
    await asyncio.sleep(DAY)
    if cause == "age":
        world.configure(image_gc={"maximum_age": 10 * MINUTE})
    elif cause == "space":
        fill(world, 99)
    else:
        await parts.collector.reclaim(ROOT, 1000 * MIB, "asked for")
    await asyncio.sleep(DAY)
    assert await parts.states() == {
        SANDBOX_IMAGE: "SandboxImage",
        "r.example/used:1": "InUse",
        "r.example/pinned:1": "Pinned",
        "r.example/kept:1": "Kept",
        "r.example/wanted:1": "Wanted",
    }


@simulated
async def test_a_shortfall_is_explained_at_once_and_then_every_five_minutes(world):
    parts = await protected_images(world)
    fill(world, 95)
    await asyncio.sleep(4 * MINUTE)
    [message] = messages(world, "FreeDiskSpaceFailed")
    assert messages(world, "ImageGCFailed") == []
    assert re.match(
        r"Failed to garbage collect required amount of images\. Attempted to free [1-9]\d+ bytes,"
        r" but only found 0 bytes eligible to free\. ",
        message,
    )
    for part in (
        "95% full",
        "2 in use (2.0 MiB)",
        "1 pinned (2.0 MiB)",
        "1 kept",
        "1 too young",
        "is not images",
    ):
        assert part in message
    assert "no further image can go" in (await parts.collector.report()).warnings[0]
    await asyncio.sleep(7 * MINUTE)

    def counts():
        return [len(messages(world, reason)) for reason in ("FreeDiskSpaceFailed", "ImageGCFailed")]

    assert counts() == [3, 2]
    fill(world, 50)
    await asyncio.sleep(DAY)
    fill(world, 95)
    await asyncio.sleep(MINUTE)
    assert counts() == [4, 2]


@simulated
async def test_a_shortfall_whose_figures_keep_changing_does_not_fill_the_journal(world):
    await protected_images(world)
    for turn in range(24):
        fill(world, 93 + turn % 5)
        await asyncio.sleep(5 * MINUTE)
    told = messages(world, "FreeDiskSpaceFailed")
    assert (len(told), len(set(told))) == (24, 2)


@simulated
async def test_what_is_not_images_is_estimated_until_the_runtime_has_measured_its_own(world):
    async def unmeasured():
        return ImageFilesystems((FilesystemUsage(0, SNAPSHOTS),))

    world.host.add_disk(ROOT, 1000 * MIB)
    world.runtime.preload(APP, 50 * MIB, pinned=True)
    world.runtime.image_filesystems = unmeasured
    world.files.allocate(f"{ROOT}/filler", 800 * MIB)
    [warning] = (await ImageParts(world).collector.report()).warnings
    assert "About 800.0 MiB of that disk is not images" in warning


@simulated
async def test_reclaim_stops_at_its_target_and_leaves_other_disks_alone(world):
    parts = await node_with_images(world)
    target = world.files.disk(ROOT).available + 50 * MIB
    assert (await parts.collector.reclaim("/", 1 << 60, "nodefs is low")).removed == ()
    report = await parts.collector.reclaim(ROOT, target, "imagefs is low")
    assert (len(report.removed), report.freed_bytes, report.shortfalls) == (2, 80 * MIB, ())


@simulated
async def test_a_sandbox_keeps_its_image_when_the_runtime_neither_names_nor_pins_it(world):
    world.runtime.description = replace(world.runtime.description, sandbox_image="")
    world.configure(image_gc={"maximum_age": 10 * MINUTE})
    await create_container(world.runtime, world.runtime.preload("r.example/used:1"))
    world.runtime.faults.fail("sandbox_status", times=100)
    world.runtime.preload(APP)
    ImageParts(world).start()
    await asyncio.sleep(DAY)
    assert removed(world) == [APP]


@simulated
async def test_a_missing_sandbox_image_and_an_idle_keep_entry_are_each_told_once(world):
    await world.runtime.remove_image(SANDBOX_IMAGE)
    world.configure(image_gc={"keep": ("r.example/app",)})
    await node_with_images(world)
    assert [SANDBOX_IMAGE in message for message in messages(world, "SandboxImageMissing")] == [True]
    assert ["NAME:*" in message for message in messages(world, "KeepImagesUnmatched")] == [True]


async def expired_image(world):
    """A collector that is not running, and an image that its next round will remove."""
    world.configure(image_gc={"maximum_age": 10 * MINUTE})
    image_id = world.runtime.preload(APP)
    parts = ImageParts(world)
    await parts.collector.report()
    await asyncio.sleep(DAY)
    return parts, image_id


@simulated
async def test_nothing_goes_until_every_pod_source_has_reported(world):
    parts, _ = await expired_image(world)
    assert (await parts.collector.collect(dry_run=False)).removed == ()
    parts.holds.sources_reported()
    assert len((await parts.collector.collect(dry_run=False)).removed) == 1


@simulated
async def test_a_dry_run_names_what_the_real_round_then_removes(world):
    parts, image_id = await expired_image(world)
    parts.holds.sources_reported()
    rehearsal = await parts.collector.collect(dry_run=True)
    assert [removal.id for removal in rehearsal.removed] == [image_id] and await world.runtime.image(APP)
    assert (await parts.collector.collect(dry_run=False)).removed == rehearsal.removed


@pytest.mark.parametrize("claim", ["container", "want", "pin", "keep", "brief use", "sandbox image"])
@pytest.mark.parametrize("cause", ["age", "space"])
@simulated
async def test_a_claim_made_after_the_plan_stops_the_removal(world, monkeypatch, claim, cause):
    parts, image_id = await expired_image(world)
    if cause == "space":
        world.configure(image_gc={"maximum_age": 0})
        fill(world, 90)
    parts.holds.sources_reported()
    look = world.runtime.image

    async def claim_then_look(reference, handler):
        if claim == "container":
            await create_container(world.runtime, image_id)
        elif claim == "pin":
            world.runtime.preload(APP, pinned=True)
        elif claim == "keep":
            world.configure(image_gc={"keep": (APP,)})
        elif claim == "sandbox image":
            world.runtime.description = replace(world.runtime.description, sandbox_image=APP)
        else:
            parts.holds.want(POD, [APP])
            if claim == "brief use":
                parts.holds.release(POD)
        return await look(reference)

    monkeypatch.setattr(world.runtime, "image", claim_then_look)
    assert (await parts.collector.collect(dry_run=False)).removed == ()
    assert await look(APP)


@simulated
async def test_an_image_is_held_from_its_pull_until_the_container_exists(world):
    world.configure(image_gc={"minimum_age": 0})
    parts = await node_with_images(world, 0)
    fill(world, 90)
    async with parts.puller.ready(POD, APP, "IfNotPresent", None):
        await asyncio.sleep(DAY)
        assert removed(world) == []
    await asyncio.sleep(15)
    assert removed(world) == [APP]


@pytest.mark.parametrize("by_id", [False, True])
@simulated
async def test_a_presence_check_waits_out_a_removal_in_flight(world, monkeypatch, by_id):
    parts, image_id = await expired_image(world)
    remove = world.runtime.remove_image

    async def remove_slowly(target, handler):
        await asyncio.sleep(5)
        await remove(target)

    monkeypatch.setattr(world.runtime, "remove_image", remove_slowly)
    parts.start()
    await asyncio.sleep(1)
    with parts.holds.holding(POD, reference := image_id if by_id else APP) as hold:
        assert await parts.holds.secure(hold, lambda: world.runtime.image(reference)) is None


@simulated
async def test_an_observer_plans_and_never_removes(world):
    world.configure(mode="observe", image_gc={"maximum_age": 10 * MINUTE})
    parts = await node_with_images(world, 2)
    fill(world, 99)
    await asyncio.sleep(DAY)
    for report in (await parts.collector.collect(False), await parts.collector.reclaim(ROOT, 1 << 60, "low")):
        assert (report.dry_run, len(report.removed)) == (True, 2)
    assert len(messages(world, "WouldRemove")) == 2
    assert world.runtime.faults.calls["remove_image"] == 0 and world.runtime.faults.calls["images"] < 50


@simulated
async def test_a_round_lists_the_images_once_however_many_it_removes(world):
    for number in range(200):
        world.runtime.preload(f"r.example/many:{number}", 1000)
    parts, _ = await expired_image(world)
    parts.holds.sources_reported()
    before = world.runtime.faults.calls["images"]
    assert len((await parts.collector.collect(dry_run=False)).removed) == 201
    assert world.runtime.faults.calls["images"] == before + 1
