"""Space that dead containers hold is freed before a pod is evicted, or else counts against their pod."""

import asyncio

import pytest

from nodeagent.pods.manifests.decode import pod_from_api
from nodeagent.sim.programs import Behaviour
from tests.support.pods import container, manifest
from tests.support.pressure import IMAGES, NODE, pressure_node
from tests.support.sim import GIB, MIB, MINUTE, simulated, until
from tests.support.sim_agent import is_finished

LAYER_DISKS = [
    ("single", "nodefs.available", NODE),
    ("dedicated-image", "imagefs.available", IMAGES),
    ("split-image", "nodefs.available", NODE),
]


async def crash_once(node, name, written, which="main", **spec):
    """Returns the ID of the dead container."""
    await node.run(name, **spec)
    node.runtime.behave(Behaviour(written=written), f"{name}-*", which)
    first = node.process(name, which)
    first.exit(1)
    node.runtime.drop_rule(f"{name}-*", which)
    await until(lambda: node.container(name, which).restart_count == 1 and node.status(name).holds("Ready"))
    return first.id


async def dead(node):
    return {each.id for each in await node.runtime.containers() if each.state == "exited"}


@pytest.mark.parametrize(("layout", "signal", "folder"), LAYER_DISKS)
@simulated
async def test_a_crashed_run_goes_instead_of_a_pod_and_stays_in_the_status(world, layout, signal, folder):
    node = await pressure_node(world, layout, hard={signal: "15%"})
    await node.run("steady", Behaviour(written=GIB))
    await crash_once(node, "crasher", 4 * GIB)
    before = node.status("crasher")
    node.leave(folder, 14)
    await until(lambda: node.messages("Reclaimed"))
    assert (node.evicted(), await dead(node)) == ([], set())
    assert (
        "main (restart count 0) and its log, which hold 4.0 GiB" in node.messages("DeadContainerRemoved")[0]
    )
    assert node.status("crasher") == before
    await node.restart()
    await asyncio.sleep(MINUTE)
    assert node.status("crasher") == before


@simulated
async def test_only_as_many_go_as_are_needed_and_small_ones_keep_their_logs(world):
    node = await pressure_node(world, hard={"nodefs.available": "15%"})
    await node.run("hog", Behaviour(written=10 * GIB))
    _, medium, tiny = [await crash_once(node, f"p{size}", size) for size in (3 * GIB, 2 * GIB, 4096)]
    node.leave(NODE, 14)
    await until(lambda: node.messages("Reclaimed"))
    assert await dead(node) == {medium, tiny}
    node.leave(NODE, 10)
    await asyncio.sleep(MINUTE)
    assert (node.evicted(), await dead(node)) == (["hog"], {tiny})


@simulated
async def test_unused_images_go_before_the_last_log_of_a_pod_that_runs(world):
    node = await pressure_node(world, hard={"nodefs.available": "15%"})
    crashed = await crash_once(node, "crasher", 4 * GIB)
    node.runtime.preload("spare.test/a:1", GIB)
    node.leave(NODE, 14)
    await until(lambda: node.messages("Reclaimed"))
    assert (await node.spare_images(), await dead(node)) == ([], {crashed})


@simulated
async def test_finished_init_and_main_containers_and_a_crashed_sidecar_go_and_none_runs_again(world):
    node = await pressure_node(world, hard={"nodefs.available": "15%"}, evict_static_pods=False)
    for name in ("init", "done"):
        node.runtime.behave(Behaviour(written=GIB, exit_after=5), container=name)
    inits = [container("init"), container("side", restartPolicy="Always")]
    node.add("web", restartPolicy="Never", initContainers=inits, containers=[container(), container("done")])
    await node.until("web", lambda status: status.phase == "Running")
    node.runtime.behave(Behaviour(written=GIB), container="side")
    node.process("web", "side").exit(1)
    await asyncio.sleep(MINUTE)
    before, made = node.status("web"), node.runtime.faults.calls["create_container"]
    assert len(await dead(node)) == 3
    node.leave(NODE, 12.5)
    await until(lambda: node.messages("Reclaimed"))
    await node.restart()
    await asyncio.sleep(MINUTE)
    assert (await dead(node), node.runtime.faults.calls["create_container"]) == (set(), made)
    assert node.status("web") == before


@simulated
async def test_a_container_in_back_off_waits_as_long_and_counts_on(world):
    node = await pressure_node(world, hard={"nodefs.available": "15%"})
    node.runtime.behave(Behaviour(written=2 * GIB, exit_after=1, exit_code=1), "loop-*")
    node.add("loop")
    await until(lambda: node.status("loop") and node.container("loop").restart_count == 5, 10 * MINUTE)
    await asyncio.sleep(5)
    before = node.container("loop")
    node.leave(NODE, 14)
    await until(lambda: node.messages("Reclaimed"))
    await asyncio.sleep(MINUTE)
    assert (node.container("loop"), await dead(node)) == (before, set())
    node.leave(NODE, 50)
    await until(lambda: node.container("loop").restart_count == 6, 5 * MINUTE)


@simulated
async def test_an_old_sandbox_goes_with_its_last_container(world):
    node = await pressure_node(world, hard={"nodefs.available": "15%"})
    await node.run("web", Behaviour(written=2 * GIB))
    node.process("web").sandbox.die()
    await until(lambda: node.container("web").restart_count == 1)
    node.leave(NODE, 14)
    await until(lambda: node.messages("Reclaimed"))
    assert (node.evicted(), len(await node.runtime.sandboxes())) == ([], 1)


@pytest.mark.parametrize("policy", ["Always", "Never"])
@simulated
async def test_their_logs_are_freed_on_a_disk_that_holds_no_layers(world, policy):
    node = await pressure_node(world, "dedicated-image", hard={"nodefs.available": "15%"})
    await node.run("steady")
    await node.run("chatty", restartPolicy=policy)
    world.files.allocate(f"{node.paths('chatty').log('main', 0)}.20260101-000000.gz", 2 * GIB)
    node.process("chatty").exit(1)
    await asyncio.sleep(5)
    node.leave(NODE, 14)
    await until(lambda: node.messages("Reclaimed"))
    assert node.evicted() == []


@simulated
async def test_one_that_cannot_be_removed_counts_against_its_pod(world):
    node = await pressure_node(world, hard={"nodefs.available": "15%"})
    await node.run("steady", Behaviour(written=GIB))
    await crash_once(node, "crasher", 4 * GIB)
    node.runtime.faults.fail("remove_container", times=None)
    node.leave(NODE, 14)
    assert await until(node.evicted) == ["crasher"]
    assert "dead containers could not be removed" in node.messages("ReclaimFailed")[0]


@simulated
async def test_a_finished_pod_is_freed_though_its_outcome_cannot_be_written_down(world):
    node = await pressure_node(world, hard={"nodefs.available": "15%"})
    await node.run("steady", Behaviour(written=GIB))
    await node.run("job", Behaviour(written=4 * GIB), restartPolicy="Never")
    record = node.paths("job").record
    world.files.remove(record)
    world.files.put(f"{record}/in-the-way", "")
    node.process("job").exit(0)
    await until(lambda: node.messages("StateNotSaved"))
    node.leave(NODE, 14)
    await until(lambda: node.messages("Reclaimed"))
    assert (node.evicted(), (await node.until("job", is_finished)).phase) == ([], "Succeeded")


@simulated
async def test_a_dead_container_does_not_count_against_a_storage_limit(world):
    node = await pressure_node(world)
    limits = {"resources": {"limits": {"ephemeral-storage": "10Mi"}}}
    node.runtime.behave(Behaviour(written=8 * MIB, exit_after=1), container="init")
    node.runtime.behave(Behaviour(written=8 * MIB), container="main")
    node.add("web", initContainers=[container("init", **limits)], containers=[container(**limits)])
    await asyncio.sleep(2 * MINUTE)
    assert (node.evicted(), len(await dead(node))) == ([], 1)


@simulated
async def test_an_ephemeral_container_counts_while_it_runs_and_goes_when_it_has_ended(world):
    world.configure(cluster={"kubeconfig": "/kubeconfig"})
    node = await pressure_node(world, hard={"nodefs.available": "15%"})
    node.runtime.behave(Behaviour(written=GIB), container="main")
    node.runtime.behave(Behaviour(written=2 * GIB), container="runs")
    node.runtime.behave(Behaviour(written=4 * GIB, exit_after=5), container="ends")
    debugged = {"a": [], "b": [container("runs")], "c": [container("ends")]}
    node.want(*(pod_from_api(manifest(n, {"uid": n}, ephemeralContainers=e)) for n, e in debugged.items()))
    await asyncio.sleep(MINUTE)
    before = node.status("c")
    node.leave(NODE, 9)
    await asyncio.sleep(MINUTE)
    assert (node.evicted(), await dead(node), node.status("c")) == (["b"], set(), before)
