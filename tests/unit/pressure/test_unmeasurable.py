"""What cannot be measured costs its own figure, is named, and is never taken for nothing."""

import asyncio
import errno
import json

import pytest
from msgspec.structs import replace

from nodeagent.images.layout import MOUNT_TABLE
from nodeagent.sim.images import Storage
from nodeagent.sim.programs import Behaviour
from nodeagent.sim.runtime import SimRuntime
from tests.support.pods import container
from tests.support.pressure import DISK, IMAGES, NODE, pressure_node
from tests.support.sim import GIB, MIB, MINUTE, simulated, until

SCRATCH = {"volumes": [{"name": "scratch", "emptyDir": {}}]}
LIMITED = {"volumes": [{"name": "scratch", "emptyDir": {"sizeLimit": "5Mi"}}]}


def volume_of(node, name):
    return node.paths(name).volume("empty-dir", "scratch")


def hang(node, name):
    return node.world.host.hang(volume_of(node, name))


def fail(node, name):
    files, broken = node.world.files, volume_of(node, name)
    walk = files.tree_usage

    def tree_usage(path):
        if path == broken:
            raise OSError(errno.EIO, "Input/output error", path)
        return walk(path)

    files.tree_usage = tree_usage
    return lambda: delattr(files, "tree_usage")


def dawdle(node, name, seconds=10 * MINUTE):
    host, slow = node.world.host, volume_of(node, name)
    offload_at = host.offload_at

    async def slowly(path, *work):
        await asyncio.sleep(seconds if path == slow else 0)
        return await offload_at(path, *work)

    host.offload_at = slowly


async def pods_with_volumes(world, **sizes):
    node = await pressure_node(world, hard={"nodefs.available": "15%"})
    for name, size in sizes.items():
        await node.run(name, **SCRATCH)
        node.write_volume(name, size)
    return node


@pytest.mark.parametrize("harm", [hang, fail, dawdle])
@simulated
async def test_the_hog_goes_first_though_its_volume_cannot_be_measured(world, harm):
    node = await pods_with_volumes(world, db=GIB, hog=0)
    harm(node, "hog")
    node.write_volume("hog", 85 * GIB)
    assert await until(node.evicted, 4 * MINUTE if harm is dawdle else MINUTE) == ["hog"]
    message = node.messages("Evicted")[0]
    assert "may have used up to 85.0 GiB" in message and 'its volume "scratch"' in message


@pytest.mark.parametrize("harm", [hang, fail, dawdle])
@simulated
async def test_a_pod_that_cannot_be_measured_is_not_blamed_for_what_another_plainly_holds(world, harm):
    node = await pods_with_volumes(world, bucket=MIB, hog=0)
    harm(node, "bucket")
    node.write_volume("hog", 86 * GIB)
    await asyncio.sleep(2 * MINUTE)
    assert node.evicted() == ["hog"]


@simulated
async def test_a_slow_walk_is_waited_for_where_a_guess_would_pick_the_victim(world):
    node = await pods_with_volumes(world, mail=MIB, hog=5 * GIB)
    dawdle(node, "mail", MINUTE)
    node.leave(NODE, 14)
    await asyncio.sleep(5 * MINUTE)
    assert node.evicted() == ["hog"]


@simulated
async def test_a_disk_that_goes_on_filling_does_not_wait_for_a_slow_walk(world):
    node = await pods_with_volumes(world, db=GIB, hog=0)
    dawdle(node, "hog")
    node.write_volume("hog", 85 * GIB)
    await asyncio.sleep(40)
    node.write_volume("hog", 93 * GIB)
    assert await until(node.evicted, 10) == ["hog"]


@simulated
async def test_no_other_pod_goes_while_a_victims_volume_is_still_being_deleted(world):
    node = await pressure_node(world, "dedicated-image", hard={"nodefs.available": "15%"})
    for name in ("db", "hog"):
        await node.run(name, **SCRATCH)
    node.write_volume("db", GIB)
    node.write_volume("hog", 5 * GIB)
    node.leave(NODE, 5)
    await until(node.evicted)
    for tenths in range(100, 160):
        node.leave(NODE, tenths / 10)
        await asyncio.sleep(1.5)
    assert node.evicted() == ["hog"]


@simulated
async def test_a_layer_behind_a_frozen_shim_is_walked_and_not_blamed_for_what_no_pod_holds(world):
    node = await pressure_node(world, "dedicated-image", hard={"imagefs.available": "15%"})
    await node.run("frozen")
    await node.run("hog", Behaviour(written=5 * GIB))
    frozen, layer = node.process("frozen"), f"{IMAGES}/overlay/snapshots/7/fs"
    world.files.allocate(f"{layer}/data", GIB)
    world.files.put(
        MOUNT_TABLE, f"9 1 0:5 / /run/{frozen.id}/rootfs rw - overlay overlay rw,upperdir={layer}\n"
    )
    node.runtime.freeze(frozen.sandbox.id)
    node.leave(IMAGES, 14)
    assert await until(node.evicted) == ["hog"]


@pytest.mark.parametrize("frozen", ["hog", "small"])
@simulated
async def test_a_frozen_shim_neither_hides_a_layer_nor_makes_its_pod_the_first_to_go(world, frozen):
    node = await pressure_node(world, "dedicated-image", hard={"imagefs.available": "15%"}, start=False)
    world.runtime.description = replace(world.runtime.description, name="containerd", version="2.1.0")
    await node.start()
    for name, size in (("small", 1), ("hog", 5)):
        await node.run(name, Behaviour(written=size * GIB))
    node.runtime.freeze(node.process(frozen).sandbox.id)
    node.leave(IMAGES, 14)
    assert await until(node.evicted) == ["hog"]


@simulated
async def test_a_hung_volume_puts_no_doubt_on_a_disk_that_holds_no_volumes(world):
    node = await pressure_node(world, "dedicated-image", hard={"imagefs.available": "15%"})
    await node.run("bucket", **SCRATCH)
    await node.run("hog", Behaviour(written=2 * GIB))
    hang(node, "bucket")
    node.leave(IMAGES, 14)
    assert await until(node.evicted) == ["hog"]


@simulated
async def test_pids_are_ranked_by_the_cgroups_count_which_has_threads_and_needs_no_shim(world, monkeypatch):
    node = await pressure_node(world, hard={"pid.available": "100"})
    await node.run("processes", containers=[container("a"), container("b"), container("c")])
    await node.run("frozen")
    await node.run("threads")
    node.runtime.freeze(node.process("frozen").sandbox.id)
    machine, uid = world.host.machine, node.view("threads").pod.uid
    details = machine.cgroup_details
    monkeypatch.setattr(
        machine,
        "cgroup_details",
        lambda path: replace(details(path), threads=900) if uid in path else details(path),
    )
    await node.impose("pid.available=99")
    assert await until(node.evicted) == ["threads"]


@simulated
async def test_a_large_termination_message_counts_against_its_pod(world):
    node = await pods_with_volumes(world, db=GIB, sly=0)
    world.files.allocate(node.paths("sly").termination_message("main", 0), 5 * GIB)
    node.leave(NODE, 14)
    assert await until(node.evicted) == ["sly"]


@pytest.mark.parametrize("harm", [hang, dawdle])
@simulated
async def test_other_pods_limits_hold_beside_a_volume_that_cannot_be_measured(world, harm):
    node = await pressure_node(world)
    for name in ("bucket", "over"):
        await node.run(name, **LIMITED)
    harm(node, "bucket")
    node.write_volume("bucket", MIB)
    await asyncio.sleep(2 * MINUTE)
    node.write_volume("over", 6 * MIB)
    assert await until(node.evicted, 80) == ["over"]


@simulated
async def test_a_volume_that_is_slow_to_walk_is_still_held_to_its_limit(world):
    node = await pressure_node(world)
    await node.run("slow", **LIMITED)
    dawdle(node, "slow", 2 * MINUTE)
    node.write_volume("slow", 6 * MIB)
    assert await until(node.evicted, 4 * MINUTE) == ["slow"]


@pytest.mark.parametrize("harm", [hang, fail])
@simulated
async def test_it_is_named_once_and_published_without_a_total_until_it_can_be_measured(world, harm):
    node = await pods_with_volumes(world, bucket=MIB, web=2 * MIB)
    mend = harm(node, "bucket")

    async def totals():
        for _ in range(2):
            await asyncio.sleep(70)
            pods = json.loads((await node.core.sampler.answer("summary"))[0])["pods"]
        return {pod["podRef"]["name"]: pod["ephemeral-storage"].get("usedBytes", -MIB) // MIB for pod in pods}

    assert await totals() == {"bucket-node": -1, "web-node": 2}
    problem, *hung_paths = node.problems()
    assert all("/scratch: has not answered for" in each for each in hung_paths)
    assert problem.startswith(
        'pod default/bucket-node: Cannot measure its volume "scratch" (/var/lib/kubelet'
    )
    assert [event.count for event in node.core.journal.events() if event.reason == "StatsUnavailable"] == [1]
    mend()
    await until(lambda: not node.problems(), 70)
    assert await totals() == {"bucket-node": 1, "web-node": 2}


@simulated
async def test_a_hung_image_disk_costs_only_its_own_signals_and_figures(world):
    hard = {"imagefs.available": "15%", "memory.available": "100Mi"}
    node = await pressure_node(world, "dedicated-image", hard=hard, transition_period=1)
    await node.run("hog", Behaviour(memory=GIB))
    await asyncio.sleep(5)
    mend = world.host.hang(IMAGES)
    await node.impose("memory.available=50Mi")
    assert await until(node.evicted, 20) == ["hog"]
    problem, hung_path = (each for each in node.problems() if "override" not in each.lower())
    assert hung_path.startswith(IMAGES) and "has not answered for" in hung_path
    assert "Cannot read imagefs.available, containerfs.available" in problem and "does not answer" in problem
    summary = json.loads((await node.core.sampler.answer("summary"))[0])["node"]
    assert ("fs" in summary, "runtime" in summary) == (True, False)
    mend()
    await node.built.pressure.clear([])
    await until(lambda: not node.problems())


@simulated
async def test_a_condition_does_not_end_because_its_disk_cannot_be_read(world):
    node = await pressure_node(
        world, "dedicated-image", hard={"imagefs.available": "15%"}, transition_period=1
    )
    node.leave(IMAGES, 10)
    await until(lambda: node.core.conditions.value)
    mend = world.host.hang(IMAGES)
    await node.built.pressure.report()
    await asyncio.sleep(MINUTE)
    assert list(node.core.conditions.value) == ["DiskPressure"]
    node.leave(IMAGES, 50)
    mend()
    await until(lambda: not node.core.conditions.value)


@pytest.mark.parametrize("call", ["images", "image_filesystems", "remove_image", "remove_sandbox"])
@simulated
async def test_a_runtime_call_that_fails_for_good_does_not_stop_eviction(world, call):
    node = await pressure_node(world, hard={"nodefs.available": "15%"}, start=False)
    node.runtime.preload("spare.test/a:1", MIB)
    node.runtime.faults.fail(call, times=None)
    await node.start()
    node.add("job", restartPolicy="Never", containers=[container(command=["true"])])
    await node.run("db", Behaviour(written=GIB))
    await node.run("hog", Behaviour(written=5 * GIB))
    node.leave(NODE, 14)
    await asyncio.sleep(2 * MINUTE)
    assert node.evicted() == ["hog"]
    assert f"simulated failure of {call}" in " ".join(event.message for event in node.core.journal.events())


@simulated
async def test_images_found_at_a_start_without_their_ages_go_before_a_pod_but_a_new_one_stays(world):
    node = await pressure_node(world, hard={"nodefs.available": "15%"}, start=False)
    world.configure(image_gc={"minimum_age": 10 * MINUTE})
    node.runtime.preload("spare.test/found:1", GIB)
    await node.start()
    await node.run("web")
    node.runtime.preload("spare.test/new:1", GIB)
    node.leave(NODE, 14)
    await until(lambda: node.messages("Reclaimed"))
    node.leave(NODE, 14)
    assert (await until(node.evicted), await node.spare_images()) == (["web"], ["new"])


@simulated
async def test_an_image_disk_that_the_runtime_moves_to_is_watched(world, monkeypatch):
    node = await pressure_node(world, hard={"imagefs.available": "15%"})
    await asyncio.sleep(MINUTE)
    world.host.add_disk("/mnt/images", DISK)
    moved = SimRuntime(world.host, world.clock, Storage(images="/mnt/images/snapshots"))
    monkeypatch.setattr(node.runtime, "image_filesystems", moved.image_filesystems)
    node.runtime.preload("spare.test/hint:1", MIB)
    await asyncio.sleep(MINUTE)
    node.leave("/mnt/images", 10)
    assert (await until(lambda: node.core.conditions.value))["DiskPressure"].mountpoint == "/mnt/images"


@pytest.mark.parametrize("blind", ["hog", "small"])
@simulated
async def test_a_pod_without_a_memory_figure_is_ranked_by_what_is_unaccounted_for(world, monkeypatch, blind):
    node = await pressure_node(world, hard={"memory.available": "100Mi"})
    await node.run("small", Behaviour(memory=100 * MIB))
    await node.run("hog")
    uid, collect = node.view(blind).pod.uid, node.core.sampler._collect

    async def without_it():
        sample = await collect()
        pods = (replace(pod, figures=None) if pod.sandbox.uid == uid else pod for pod in sample.pods)
        return replace(sample, pods=tuple(pods))

    monkeypatch.setattr(node.core.sampler, "_collect", without_it)
    left = node.metric("nodeagent_eviction_signal_available", signal="memory.available")
    node.runtime.behave(Behaviour(memory=left), "hog-*")
    assert await until(node.evicted) == ["hog"]


@simulated
async def test_a_victim_whose_volume_cannot_be_removed_gives_up_its_layer_and_the_next_pod_goes(world):
    node = await pods_with_volumes(world, second=2 * GIB)
    await node.run("stubborn", Behaviour(written=GIB), **SCRATCH)
    node.write_volume("stubborn", 5 * GIB)
    remove, stuck = world.files.remove, volume_of(node, "stubborn")

    def refuse(path):
        if stuck.startswith(path):
            raise OSError(errno.EPERM, "Operation not permitted", stuck)
        remove(path)

    world.files.remove = refuse
    node.leave(NODE, 13)
    await asyncio.sleep(2 * MINUTE)
    assert (node.evicted(), await node.runtime.containers()) == (["stubborn", "second"], [])


@pytest.mark.parametrize("covered", ["hog", "db"])
@simulated
async def test_of_a_volume_that_a_mount_covers_only_what_lies_beneath_counts(world, covered):
    node = await pods_with_volumes(world, db=GIB, hog=5 * GIB)
    world.host.add_disk(volume_of(node, covered), DISK)
    node.write_volume(covered, 50 * GIB)
    node.leave(NODE, 14)
    assert await until(node.evicted) == ["hog"]
    assert "and used 5.0 GiB" in node.messages("Evicted")[0]
