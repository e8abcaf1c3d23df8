import asyncio
import json

import pytest

from nodeagent.cri.usage import MemoryUsage
from nodeagent.images.layout import SPLIT_GATE
from nodeagent.sim.images import ROOT, SNAPSHOTS, Storage
from nodeagent.sim.programs import Behaviour
from nodeagent.sim.runtime import SimRuntime
from nodeagent.stats.history import History
from nodeagent.stats.sample import Figures
from tests.support.sampling import SampledNode
from tests.support.scrapes import key_paths, kubelet_summary_paths
from tests.support.sim import GIB, HOUR, MIB, simulated


def cpu_rate(summary):
    return summary["pods"][0]["containers"][0]["cpu"].get("usageNanoCores")


@simulated
async def test_the_summary_has_the_kubelets_shape(world):
    node = SampledNode(world)
    await node.add_pod("web")
    await node.summary()
    ours, theirs = key_paths(await node.summary()), kubelet_summary_paths()
    assert ours <= theirs
    # These need a limit, which the simulated cgroups do not have.
    assert {path for path in theirs - ours if "vailableBytes" not in path} == set()


@simulated
async def test_only_cpu_and_memory_leaves_out_the_rest(world):
    node = SampledNode(world)
    await node.add_pod("web")
    await asyncio.sleep(1)
    summary = await node.summary(0, "cpu-and-memory")
    figures = {"startTime", "cpu", "memory", "swap"}
    assert set(summary["node"]) == {"nodeName", "systemContainers", *figures}
    assert set(summary["pods"][0]) == {"podRef", "containers", *figures}
    assert set(summary["pods"][0]["containers"][0]) == {"name", *figures}


@pytest.mark.parametrize("millicores", [250, 512_000])
@simulated
async def test_the_cpu_rate_is_left_out_until_it_is_known(world, millicores):
    node = SampledNode(world)
    node.runtime.behave(Behaviour(millicores=millicores))
    await node.add_pod("web")
    assert cpu_rate(await node.summary()) is None
    assert cpu_rate(await node.summary()) == pytest.approx(millicores * 1e6, rel=0.01)
    assert cpu_rate(await node.summary(after=0.002)) == pytest.approx(millicores * 1e6, rel=0.01)
    world.clock.jump(HOUR)
    assert cpu_rate(await node.summary()) == pytest.approx(millicores * 1e6, rel=0.01)
    assert cpu_rate(await node.summary(after=HOUR)) is None


@simulated
async def test_no_rate_is_taken_from_a_moment_or_from_a_counter_that_fell(world):
    history = History(world.clock)

    async def rate(after, cpu_seconds):
        await asyncio.sleep(after)
        now = history.begin()
        return history.settle("id", Figures(now, int(cpu_seconds * 1e9), MemoryUsage(now, 1))).nano_cores

    assert await rate(0, 1) is None
    assert await rate(10, 6) == pytest.approx(5e8, rel=0.01)
    assert await rate(0.005, 6.1) == pytest.approx(5e8, rel=0.01)
    assert await rate(10, 2) is None


@pytest.mark.parametrize(
    ("disk", "storage", "expected"),
    [
        (None, Storage(), {"fs": 50, "imageFs": 50, "containerFs": 50, "rootfs": 50}),
        (ROOT, Storage(), {"fs": 50, "imageFs": 2, "containerFs": 2, "rootfs": 2}),
        (SNAPSHOTS, Storage(), {"fs": 50, "imageFs": 2, "containerFs": 2, "rootfs": 2, "contentFs": 50}),
        (ROOT, Storage(containers="/layers"), {"fs": 50, "imageFs": 2, "containerFs": 50, "rootfs": 50}),
    ],
)
@simulated
async def test_each_filesystem_shows_the_disk_that_holds_it(world, disk, storage, expected):
    world.host.add_disk("/", 50 * GIB)
    if disk:
        world.host.add_disk(disk, 2 * GIB)
    world.configure(gates=frozenset({SPLIT_GATE}))
    world.runtime = SimRuntime(world.host, world.clock, storage)
    node = SampledNode(world)
    node.runtime.behave(Behaviour(written=5 * MIB))
    await node.add_pod("web")
    summary = await node.summary()
    rootfs = summary["pods"][0]["containers"][0]["rootfs"]
    found = {"fs": summary["node"]["fs"], **summary["node"]["runtime"], "rootfs": rootfs}
    assert {name: fs["capacityBytes"] / GIB for name, fs in found.items()} == expected
    assert rootfs["usedBytes"] == pytest.approx(5 * MIB, rel=0.01)
