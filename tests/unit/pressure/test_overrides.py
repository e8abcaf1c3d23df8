import asyncio

import pytest

from nodeagent.cli.main import main
from nodeagent.model.problem import Refusal
from nodeagent.sim.programs import Behaviour
from tests.support.pressure import DISK, IMAGES, pressure_node
from tests.support.sim import GIB, MIB, MINUTE, simulated

SIGNAL = "imagefs.available"


async def seen(node, signal=SIGNAL):
    report = await node.built.pressure.report()
    return next(each.available for each in report.signals if each.signal == signal)


@simulated
async def test_image_gc_sees_the_figure_and_what_it_frees_counts(world):
    node = await pressure_node(world, "dedicated-image", start=False)
    world.configure(image_gc={"high_percent": 85, "low_percent": 80})
    await node.start()
    await node.run("web")
    for name in "abcde":
        node.runtime.preload(f"spare.test/{name}:1", GIB)
        await asyncio.sleep(10)
    await node.impose(f"{SIGNAL}=15Gi")
    await asyncio.sleep(MINUTE)
    assert (await node.spare_images(), await seen(node)) == (["d", "e"], 21 * GIB)
    assert (await node.core.sampler.fresh()).sample.disks.images.available == 21 * GIB
    assert await seen(node, "nodefs.available") > DISK * 0.9


@pytest.mark.parametrize("signal", ["memory.available", "allocatableMemory.available"])
@simulated
async def test_an_evicted_pods_memory_counts_so_the_next_pod_stays(world, signal):
    node = await pressure_node(world, hard={"memory.available": "100Mi"})
    await node.run("small", Behaviour(memory=60 * MIB))
    await node.run("large", Behaviour(memory=70 * MIB))
    await node.impose(f"{signal}=50Mi")
    await asyncio.sleep(MINUTE)
    assert node.evicted() == ["large"]
    assert node.metric("kubelet_evictions", eviction_signal=signal) == 1


@pytest.mark.parametrize("end", ["time", "clear", "restart", "setting"])
@simulated
async def test_an_override_shows_until_it_ends(world, end):
    node = await pressure_node(world, "dedicated-image")
    await node.run("web")
    for _ in range(2):  # the second replaces the first, and does not add to it
        await node.impose(f"{SIGNAL}=8Gi", seconds=120 if end == "time" else 0)
    await asyncio.sleep(119)
    assert (await seen(node), node.metric("nodeagent_pressure_override", signal=SIGNAL)) == (8 * GIB, 1)
    assert [f"{SIGNAL}=8Gi" in problem.message for problem in node.core.overrides.problems()] == [True]
    if end == "clear":
        await node.built.pressure.clear([])
    elif end == "restart":
        await node.restart()
    elif end == "setting":
        node.reconfigure(allow_overrides=False)
    await asyncio.sleep(2)
    assert node.metric("nodeagent_pressure_override", signal=SIGNAL) is None
    available = node.metric("nodeagent_eviction_signal_available", signal=SIGNAL)
    assert available == world.files.disk(IMAGES).available


@pytest.mark.parametrize(
    ("allowed", "figures", "complaint"),
    [
        (False, [f"{SIGNAL}=8%"], "nodeagent.allowPressureOverrides"),
        (True, ["pid.available=5", f"{SIGNAL}=2Ti"], "at most 100.0 GiB"),
        (True, ["nodefs.available=5%", f"{SIGNAL}=8%"], "same disk as nodefs.available"),
    ],
)
@simulated
async def test_a_refused_request_changes_nothing(world, allowed, figures, complaint):
    node = await pressure_node(world, allow_overrides=allowed)
    await node.run("web")
    with pytest.raises(Refusal, match=complaint):
        await node.impose(*figures)
    assert node.core.overrides.in_force.value == ()


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        ("set", "SIGNAL=VALUE"),
        ("set imagefs.available<8%", "SIGNAL=VALUE"),
        ("set imagefs.avail=8%", "Did you mean imagefs.available?"),
        ("set imagefs.available=108%", "out of range"),
        ("set imagefs.available=-1", "out of range"),
        ("set imagefs.available=1e99%", "imagefs.available"),
        ("set memory.available=5MB", "write 5Mi"),
        ("set pid.available=1 pid.available=2", "twice"),
        ("set pid.available=1 --for 2", "needs a unit"),
        ("set --for 0s pid.available=1", "above zero"),
        ("clear --for 2m", "belongs to"),
        ("clear disk", "The signals are"),
    ],
)
def test_a_mistaken_command_is_explained_without_asking_the_agent(capsys, tmp_path, words, complaint):
    assert main(["pressure", *words.split(), "--socket", str(tmp_path / "none")]) == 2
    assert complaint in capsys.readouterr().err
