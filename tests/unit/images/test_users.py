"""Images that are mounted, and images that the runtime keeps for each handler."""

import asyncio

import pytest

from nodeagent.cri.errors import RuntimeFailure
from nodeagent.cri.requests import ContainerConfig, Mount, SandboxConfig
from tests.support.images import POD, ImageParts
from tests.support.sim import HOUR, simulated

APP, DATA = "registry.example/app:1", "registry.example/data:1"
GATE = "RuntimeClassInImageCriApi"


def start(world, *gates):
    world.configure(image_gc={"maximum_age": HOUR}, gates=world.settings.value.gates | set(gates))
    return ImageParts(world).start()


async def copies(world):
    return sorted(image.handler for image in await world.runtime.images() if APP in image.tags)


async def run_under(parts, handler):
    config = SandboxConfig("web", "default", POD.uid, runtime_handler=handler)
    sandbox_id = await parts.world.runtime.run_sandbox(config)
    parts.holds.want(POD, [APP])
    async with parts.puller.ready(POD, APP, "IfNotPresent", config) as image:
        await parts.world.runtime.create_container(sandbox_id, ContainerConfig("main", image.id), config)
    return sandbox_id


@pytest.mark.parametrize("named_by", ["id", "digest"])
@simulated
async def test_image_that_a_foreign_dead_container_mounts_stays_until_that_goes(world, named_by):
    runtime = world.runtime
    data = await runtime.image(await runtime.pull_image(DATA, None, None))
    mount = Mount("/data", "", image_id=data.id if named_by == "id" else data.digests[0])
    config = SandboxConfig("other", "default", "uid-other")
    sandbox_id = await runtime.run_sandbox(config)
    container = ContainerConfig("main", runtime.preload(APP), mounts=(mount,))
    await runtime.start_container(await runtime.create_container(sandbox_id, container, config))
    await runtime.stop_sandbox(sandbox_id)
    parts = start(world)
    await asyncio.sleep(5 * HOUR)
    assert (await parts.states())[DATA] == "InUse"
    await runtime.remove_sandbox(sandbox_id)
    await asyncio.sleep(0.9 * HOUR)
    assert await runtime.image(DATA)
    await asyncio.sleep(0.3 * HOUR)
    assert not await runtime.image(DATA)


@simulated
async def test_nothing_goes_while_a_containers_mounts_are_unknown(world):
    world.runtime.preload(DATA)
    world.runtime.faults.fail("container_status", times=None)
    await run_under(start(world), "")
    await asyncio.sleep(2 * HOUR)
    assert await world.runtime.image(DATA)


@pytest.mark.parametrize(
    ("stuck_one", "stays"), [("held", False), ("exited", False), ("running and foreign", True)]
)
@simulated
async def test_one_stuck_container_stops_collection_only_if_it_may_use_any_image(world, stuck_one, stays):
    runtime, ids = world.runtime, {}
    runtime.preload(DATA)
    for uid in (POD.uid, "uid-other"):
        config = SandboxConfig(uid, "default", uid)
        container = ContainerConfig("main", runtime.preload(APP))
        ids[uid] = await runtime.create_container(await runtime.run_sandbox(config), container, config)
        await runtime.start_container(ids[uid])
    if stuck_one == "exited":
        await runtime.stop_container(ids[POD.uid], 0)
    answer = runtime.container_status

    async def container_status(container_id):
        if container_id == ids[POD.uid]:
            raise RuntimeFailure("its record is damaged")
        return await answer(container_id)

    runtime.container_status = container_status
    parts = start(world)
    if stuck_one == "held":
        parts.holds.want(POD, [APP])
    await asyncio.sleep(2 * HOUR)
    assert bool(await runtime.image(DATA)) == stays


@simulated
async def test_each_handlers_copy_is_pulled_and_collected_alone(world):
    world.runtime.images_per_handler = True
    world.runtime.preload(APP)
    parts = start(world, GATE)
    sandbox_id = await run_under(parts, "crun")
    assert await copies(world) == ["", "crun"]
    await asyncio.sleep(2 * HOUR)
    assert await copies(world) == ["crun"]
    parts.holds.release(POD)
    await world.runtime.remove_sandbox(sandbox_id)
    await asyncio.sleep(2 * HOUR)
    assert await copies(world) == []


@pytest.mark.parametrize(("told_apart", "gates"), [(False, [GATE]), (True, [])])
@simulated
async def test_otherwise_use_under_any_handler_keeps_the_image(world, told_apart, gates):
    world.runtime.images_per_handler = told_apart
    parts = start(world, *gates)
    await run_under(parts, "crun")
    parts.holds.release(POD)
    await asyncio.sleep(5 * HOUR)
    assert await copies(world) == [""]
