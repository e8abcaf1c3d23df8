"""The whole agent under pressure, on a simulated node."""

import asyncio

import pytest

from nodeagent.images.holds import ImageHolds
from nodeagent.sim.images import ImageStore
from nodeagent.sim.programs import Behaviour
from tests.support.cri_pods import CriPod
from tests.support.pods import container
from tests.support.pressure import IMAGES, NODE, pressure_node
from tests.support.sim import DAY, GIB, MIB, MINUTE, simulated, until
from tests.support.sim_agent import is_finished

SCRATCH = {"volumes": [{"name": "scratch", "emptyDir": {}}]}
STATS_CALLS = ("all_sandbox_usage", "sandbox_usage", "container_usage")
LAYOUTS = ("single", "dedicated-image", "split-image")


def folder_of(signal, layout):
    return IMAGES if signal.startswith("imagefs") and layout != "single" else NODE


def delay(monkeypatch, owner, name, seconds):
    method = getattr(owner, name)
    monkeypatch.setattr(
        owner, name, lambda *args: asyncio.get_running_loop().call_later(seconds, method, *args)
    )


async def add_spares(node, *names):
    """Oldest first; each takes 2% of the disk."""
    for name in names:
        node.runtime.preload(f"spare.test/{name}:1", GIB)
        await asyncio.sleep(10)


@pytest.mark.parametrize(
    ("layout", "signal", "takes_containers", "takes_images"),
    [
        ("single", "nodefs.available", True, True),
        ("single", "imagefs.available", True, True),
        ("dedicated-image", "nodefs.available", False, False),
        ("dedicated-image", "imagefs.available", True, True),
        ("split-image", "nodefs.available", True, False),
        ("split-image", "imagefs.available", False, True),
    ],
)
@simulated
async def test_a_disk_reclaims_only_what_it_holds(world, layout, signal, takes_containers, takes_images):
    node = await pressure_node(world, layout, hard={signal: "15%"})
    node.add("job", restartPolicy="Never", containers=[container(command=["true"])])
    await node.until("job", is_finished)
    await add_spares(node, "a")
    node.leave(folder_of(signal, layout), 1)
    await until(lambda: node.messages("NothingToEvict"))
    assert (not await node.runtime.containers(), not await node.spare_images()) == (
        takes_containers,
        takes_images,
    )
    assert node.status("job").phase == "Succeeded"


@pytest.mark.parametrize(
    ("layout", "signal", "first"),
    [
        ("single", "nodefs.available", "both"),
        ("single", "imagefs.available", "both"),
        ("dedicated-image", "nodefs.available", "volume"),
        ("dedicated-image", "imagefs.available", "layer"),
        ("split-image", "nodefs.available", "both"),
    ],
)
@simulated
async def test_a_disk_ranks_pods_by_what_they_keep_on_it(world, layout, signal, first):
    node = await pressure_node(world, layout, hard={signal: "15%"})
    for name, layer, volume in (("layer", 3, 0), ("both", 2, 2), ("volume", 0, 3)):
        await node.run(name, Behaviour(written=layer * GIB), **SCRATCH)
        node.write_volume(name, volume * GIB)
    node.leave(folder_of(signal, layout), 14)
    await asyncio.sleep(2 * MINUTE)
    assert node.evicted() == [first]
    status = node.status(first)
    assert (status.phase, status.reason, status.holds("DisruptionTarget")) == ("Failed", "Evicted", True)
    mountpoint = world.files.disk(folder_of(signal, layout)).mountpoint
    assert f"{signal} on {mountpoint} fell below the hard threshold of 15%" in status.message
    assert node.metric("kubelet_evictions", eviction_signal=signal) == 1
    assert node.metric("kubelet_eviction_stats_age_seconds_count", eviction_signal=signal) == 1


@simulated
async def test_a_split_image_disk_ranks_by_priority_first_and_then_takes_the_freed_image(world):
    node = await pressure_node(world, "split-image", hard={"imagefs.available": "15%"})
    await add_spares(node, "own")
    await node.run("writer", Behaviour(written=GIB), priority=2)
    await node.run("low", priority=1, containers=[container(image="spare.test/own:1")])
    node.leave(IMAGES, 14)
    await asyncio.sleep(2 * MINUTE)
    assert (node.evicted(), await node.spare_images()) == (["low"], [])


@simulated
async def test_replicas_that_share_an_image_go_before_a_higher_priority_and_a_pod_that_frees_nothing(world):
    node = await pressure_node(world, "split-image", hard={"imagefs.available": "15%"})
    await add_spares(node, "replicated", "database")
    await node.run("idle", priority=-1)
    await node.run("critical", priorityClassName="system-node-critical")
    await node.run("database", priority=1000, containers=[container(image="spare.test/database:1")])
    for name in ("one", "two"):
        await node.run(name, containers=[container(image="spare.test/replicated:1")])
    node.leave(IMAGES, 14)
    await asyncio.sleep(5 * MINUTE)
    assert sorted(node.evicted()) == ["one", "two"]


@pytest.mark.parametrize(("reclaim", "left"), [({}, ["b", "c", "d"]), ({"imagefs.available": "4%"}, ["d"])])
@simulated
async def test_the_oldest_images_go_and_only_as_many_as_needed_and_no_pod(world, reclaim, left):
    node = await pressure_node(
        world, "dedicated-image", hard={"imagefs.available": "15%"}, minimum_reclaim=reclaim
    )
    await node.run("web", Behaviour(written=GIB))
    await add_spares(node, "a", "b", "c", "d")
    node.leave(IMAGES, 14)
    await asyncio.sleep(MINUTE)
    assert (await node.spare_images(), node.evicted()) == (left, [])


@simulated
async def test_dead_containers_go_before_any_image(world):
    node = await pressure_node(world, hard={"nodefs.available": "10%"})
    await node.run("job", Behaviour(written=2 * GIB, exit_after=30), restartPolicy="Never")
    await add_spares(node, "a")
    await node.until("job", is_finished)
    node.leave(NODE, 9)
    await until(lambda: node.messages("Reclaimed"))
    assert await node.spare_images() == ["a"]


@simulated
async def test_images_are_reclaimed_for_inodes_too(world):
    node = await pressure_node(world, "dedicated-image", hard={"imagefs.inodesFree": "100"})
    await node.run("web")
    await add_spares(node, "a", "b")
    await node.impose("imagefs.inodesFree=99")
    await asyncio.sleep(MINUTE)
    assert (await node.spare_images(), node.evicted()) == (["b"], [])


@simulated
async def test_an_agent_that_starts_on_a_full_disk_reclaims_and_spares_the_pods(world, monkeypatch):
    node = await pressure_node(world, hard={"nodefs.available": "10%"})
    await node.run("web")
    await add_spares(node, "a")
    await node.stop()
    node.leave(NODE, 9)
    delay(monkeypatch, ImageHolds, "sources_reported", 20)
    await node.start()
    await asyncio.sleep(2 * MINUTE)
    assert (await node.spare_images(), node.evicted()) == ([], [])


@simulated
async def test_a_pod_that_fills_the_disk_with_logs_is_the_only_one_evicted(world):
    node = await pressure_node(world, hard={"nodefs.available": "10%"})
    await node.run("quiet", Behaviour(written=MIB))
    await node.run("chatty")
    world.files.allocate(f"{node.paths('chatty').log('main', 0)}.20260101-000000.gz", 2 * GIB)
    node.leave(NODE, 9)
    await asyncio.sleep(2 * MINUTE)
    assert node.evicted() == ["chatty"]


@simulated
async def test_growing_memory_evicts_the_pod_over_its_request_which_stays_failed(world):
    node = await pressure_node(world, hard={"memory.available": "500Mi"})
    await node.run(
        "large", Behaviour(memory=4 * GIB), containers=[container(resources={"requests": {"memory": "5Gi"}})]
    )
    await node.run("leak", Behaviour(memory_growth=20 * MIB), priority=9)
    await node.until("leak", is_finished, within=10 * MINUTE)
    assert list(node.core.conditions.value) == ["MemoryPressure"]
    await asyncio.sleep(6 * MINUTE)
    assert (node.evicted(), node.core.conditions.value) == (["leak"], {})
    await node.restart()
    await asyncio.sleep(MINUTE)
    assert node.status("leak").reason == "Evicted"
    await node.run("leak", priority=8)


@simulated
async def test_a_soft_threshold_waits_out_its_grace_and_gives_the_pod_its_own(world):
    signal = "pid.available"
    node = await pressure_node(world, soft={signal: "100"}, soft_grace={signal: 60}, max_pod_grace=20)
    await node.run("few")
    await node.run("many", Behaviour(stop_seconds=None), containers=[container("a"), container("b")])
    await node.impose(f"{signal}=99")
    await asyncio.sleep(59)
    assert (list(node.core.conditions.value), node.evicted()) == (["PIDPressure"], [])
    await asyncio.sleep(19)
    assert (node.evicted(), node.status("many").phase) == (["many"], "Running")
    await asyncio.sleep(MINUTE)
    assert (node.evicted(), node.status("many").phase) == (["many"], "Failed")


@pytest.mark.parametrize("urgent", ["memory.available=50Mi", "nodefs.available=9%"])
@simulated
async def test_a_hard_threshold_cuts_a_grace_period_short_before_it_takes_another_pod(world, urgent):
    soft, hard = {"memory.available": "500Mi"}, {"memory.available": "100Mi", "nodefs.available": "10%"}
    node = await pressure_node(
        world, soft=soft, soft_grace=dict.fromkeys(soft, 5), hard=hard, max_pod_grace=-1
    )
    await node.run("bystander")
    hog = Behaviour(memory=GIB, written=2 * GIB, stop_seconds=None)
    await node.run("hog", hog, terminationGracePeriodSeconds=3600)
    await node.impose("memory.available=400Mi")
    await until(node.evicted)
    await asyncio.sleep(MINUTE)
    assert node.status("hog").phase == "Running"
    await node.impose(urgent)
    await node.until("hog", is_finished, within=10)
    await asyncio.sleep(MINUTE)
    assert node.evicted() == ["hog"]


@simulated
async def test_an_eviction_that_had_to_wait_for_another_ranks_by_fresh_figures(world):
    soft = {"memory.available": "500Mi", "nodefs.available": "10%"}
    node = await pressure_node(world, soft=soft, soft_grace=dict.fromkeys(soft, 5), max_pod_grace=-1)
    await node.run("hog", Behaviour(memory=GIB, stop_seconds=None), terminationGracePeriodSeconds=300)
    await node.run("was-larger", **SCRATCH)
    await node.run("is-larger", **SCRATCH)
    node.write_volume("was-larger", 2 * GIB)
    await node.impose("memory.available=400Mi")
    await until(node.evicted)
    node.leave(NODE, 9)
    await asyncio.sleep(MINUTE)
    node.write_volume("was-larger", MIB)
    node.write_volume("is-larger", 2 * GIB)
    await asyncio.sleep(10 * MINUTE)
    assert node.evicted() == ["hog", "is-larger"]


@simulated
async def test_a_pod_that_waits_to_be_admitted_is_not_evicted_and_can_be_later(world):
    node = await pressure_node(world, hard={"memory.available": "100Mi"})
    namesake = await CriPod(node.runtime, "late-node").start()
    node.add("late", containers=[container(resources={"requests": {"memory": "1Mi"}})])
    await until(lambda: node.status("late"))
    await node.impose("memory.available=50Mi")
    await asyncio.sleep(MINUTE)
    assert node.metric("kubelet_evictions", eviction_signal="memory.available") is None
    await node.runtime.stop_sandbox(namesake.id)
    await node.runtime.remove_sandbox(namesake.id)
    assert (await node.until("late", is_finished, within=10 * MINUTE)).reason == "Evicted"


@simulated
async def test_new_pods_are_refused_until_the_condition_has_cleared(world):
    node = await pressure_node(world, hard={"nodefs.available": "10%"})
    node.leave(NODE, 9)
    await until(lambda: node.core.conditions.value)
    node.leave(NODE, 50)
    await asyncio.sleep(4 * MINUTE)
    node.add("early")
    assert "[DiskPressure]" in (await node.until("early", is_finished)).message
    await asyncio.sleep(MINUTE + 1)
    await node.run("late")
    assert len(node.messages("NodeHasDiskPressure", "NodeHasNoDiskPressure")) == 2


@simulated
async def test_static_pods_are_spared_by_default_and_the_setting_is_named(world):
    node = await pressure_node(world, hard={"memory.available": "8Gi"}, evict_static_pods=False)
    await node.run("web")
    await asyncio.sleep(10 * MINUTE)
    assert any("nodeagent.evictStaticPods" in message for message in node.messages("NothingToEvict"))
    assert node.evicted() == []
    node.reconfigure(evict_static_pods=True)
    await node.until("web", is_finished, within=10)


@simulated
async def test_nothing_is_evicted_while_the_runtime_is_away_but_conditions_still_follow(world):
    node = await pressure_node(world, "dedicated-image", hard={"imagefs.available": "15%"})
    await node.run("web")
    await add_spares(node, "a")
    node.runtime.stop()
    await asyncio.sleep(5)
    node.leave(IMAGES, 14)
    await until(lambda: node.core.conditions.value)
    node.runtime.start()
    await asyncio.sleep(MINUTE)
    assert (await node.spare_images(), node.evicted()) == ([], [])


@simulated
async def test_an_observer_raises_conditions_and_removes_nothing(world):
    world.configure(mode="observe")
    node = await pressure_node(world, hard={"nodefs.available": "10%"})
    await add_spares(node, "a")
    node.leave(NODE, 9)
    await asyncio.sleep(MINUTE)
    assert (list(node.core.conditions.value), await node.spare_images()) == (["DiskPressure"], ["a"])


@simulated
async def test_a_calm_node_never_asks_for_pods_stats(world):
    node = await pressure_node(world, hard={"memory.available": "100Mi", "nodefs.available": "10%"})
    await node.run("web", **SCRATCH)
    await asyncio.sleep(DAY)
    assert [node.runtime.faults.calls[name] for name in STATS_CALLS] == [0, 0, 0]
    node.leave(NODE, 50)
    await asyncio.sleep(5)
    available = node.metric("nodeagent_eviction_signal_available", signal="nodefs.available")
    assert available == world.files.disk(NODE).available
    threshold = node.metric("nodeagent_eviction_threshold", signal="memory.available", kind="hard")
    assert (threshold, node.metric("nodeagent_node_condition", condition="DiskPressure")) == (100 * MIB, 0)


def limited(name, limit, **fields):
    return container(name, resources={"limits": {"ephemeral-storage": limit}}, **fields)


@pytest.mark.parametrize("layout", LAYOUTS)
@simulated
async def test_storage_limits_hold_in_every_layout(world, layout):
    node = await pressure_node(world, layout)
    await node.run("pair", containers=[limited("a", "50Mi"), limited("b", "50Mi")])
    sidecar = limited("side", "10Mi", restartPolicy="Always")
    await node.run("sidecar", initContainers=[sidecar], containers=[limited("main", "1Gi")])
    await node.run("whole", Behaviour(written=6 * MIB), containers=[limited("main", "10Mi")], **SCRATCH)
    await node.run("volume", volumes=[{"name": "scratch", "emptyDir": {"sizeLimit": "5Mi"}}])
    await node.run("within", Behaviour(written=9 * MIB), containers=[limited("main", "10Mi")])
    node.runtime.behave(Behaviour(written=70 * MIB), "pair-*", "a")
    node.runtime.behave(Behaviour(written=20 * MIB), "sidecar-*", "side")
    node.write_volume("whole", 6 * MIB)
    node.write_volume("volume", 6 * MIB)
    await asyncio.sleep(2 * MINUTE)
    assert sorted(node.evicted()) == ["pair", "sidecar", "volume", "whole"]
    assert node.status("sidecar").message.startswith(
        'Container side exceeded its local ephemeral storage limit "10Mi". It has 20.0 MiB in its writable'
    )
    assert not node.status("pair").holds("DisruptionTarget")
    assert node.core.conditions.value == {}
    labels = ("emptydirfs.limit", "ephemeralpodfs.limit", "ephemeralcontainerfs.limit")
    assert [node.metric("kubelet_evictions", eviction_signal=label) for label in labels] == [1, 1, 2]


@simulated
async def test_a_lone_write_costs_one_round_and_one_soon_after_a_walk_is_not_missed(world):
    node = await pressure_node(world)
    await node.run("web", containers=[limited("main", "10Mi")], **SCRATCH)
    await asyncio.sleep(5 * MINUTE)
    calls = node.runtime.faults.calls
    before = calls["container_usage"]
    node.write_volume("web", MIB)
    await asyncio.sleep(5 * MINUTE)
    assert calls["container_usage"] == before + 1
    node.write_volume("web", 2 * MIB)
    await asyncio.sleep(15)
    node.write_volume("web", 20 * MIB)
    await node.until("web", is_finished, within=MINUTE)


@pytest.mark.parametrize("setting", ["storage_limits", "evict_static_pods"])
@simulated
async def test_storage_limits_do_not_bind_when_isolation_is_off_or_the_pod_is_critical(world, setting):
    node = await pressure_node(world, **{setting: False})
    await node.run("web", Behaviour(written=GIB), containers=[limited("main", "10Mi")])
    await asyncio.sleep(2 * MINUTE)
    assert node.evicted() == []
    node.reconfigure(**{setting: True})
    await node.until("web", is_finished)


@simulated
async def test_under_disk_pressure_a_pod_over_its_own_limit_goes_first(world):
    node = await pressure_node(world, hard={"nodefs.available": "10%"})
    await node.run("low", Behaviour(written=3 * GIB), priority=-1)
    await node.run("breaker", volumes=[{"name": "scratch", "emptyDir": {"sizeLimit": "5Mi"}}])
    node.write_volume("breaker", 2 * GIB)
    node.leave(NODE, 9)
    await asyncio.sleep(2 * MINUTE)
    assert node.evicted() == ["breaker"]


@simulated
async def test_memory_that_an_eviction_for_a_limit_is_about_to_free_costs_no_other_pod(world):
    node = await pressure_node(world, hard={"memory.available": "100Mi"})
    await node.run("bystander")
    slow_to_stop = Behaviour(written=GIB, memory=GIB, stop_seconds=None)
    await node.run("breaker", slow_to_stop, containers=[limited("main", "10Mi")])
    await until(node.evicted)
    await node.impose("memory.available=50Mi")
    await asyncio.sleep(MINUTE)
    assert node.evicted() == ["breaker"]


@simulated
async def test_a_pod_that_cannot_be_stopped_holds_up_the_next_eviction_only_for_a_while(world):
    node = await pressure_node(world, hard={"memory.available": "100Mi"})
    await node.run("stuck", Behaviour(memory=GIB))
    await node.run("next", Behaviour(memory=GIB // 2))
    node.runtime.freeze(node.process("stuck").sandbox.id)
    await node.impose("memory.available=50Mi")
    await until(node.evicted)
    await asyncio.sleep(25)
    assert node.evicted() == ["stuck"]
    await asyncio.sleep(2 * MINUTE)
    assert (node.evicted(), len(node.messages("ExceededGracePeriod"))) == (["stuck", "next"], 1)


@simulated
async def test_the_ranking_waits_until_the_runtime_has_measured_a_sudden_writer(world, monkeypatch):
    node = await pressure_node(world, hard={"nodefs.available": "10%"})
    await node.run("steady", Behaviour(written=GIB))
    await node.run("sudden")
    node.leave(NODE, 11)
    measure, measured = ImageStore.writable_layer, {}

    def remembered(store, owner, now):
        if owner not in measured:
            measured[owner] = measure(store, owner, now)
        return measured[owner]

    monkeypatch.setattr(ImageStore, "writable_layer", remembered)
    await node.core.sampler.fresh()
    await asyncio.sleep(1)
    node.runtime.behave(Behaviour(written=3 * GIB), "sudden-*")
    await asyncio.sleep(9)
    measured.clear()
    await asyncio.sleep(MINUTE)
    assert node.evicted() == ["sudden"]


@simulated
async def test_space_that_the_runtime_frees_late_costs_no_second_pod(world, monkeypatch):
    node = await pressure_node(world, hard={"nodefs.available": "10%"})
    await node.run("hog", Behaviour(written=2 * GIB))
    await node.run("bystander")
    delay(monkeypatch, ImageStore, "unmount", 1.5)
    node.leave(NODE, 9)
    await asyncio.sleep(MINUTE)
    assert node.evicted() == ["hog"]
