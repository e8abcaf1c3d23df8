import asyncio
import re

import pytest
from msgspec.structs import replace

from nodeagent.cri.requests import Namespaces, Security
from nodeagent.cri.usage import FilesystemUsage, ImageFilesystems, MemoryUsage
from nodeagent.images.layout import SPLIT_GATE
from nodeagent.sim.images import ROOT, SNAPSHOTS, ImageStore, Storage
from nodeagent.sim.programs import Behaviour
from nodeagent.sim.runtime import SimRuntime
from nodeagent.stats.history import History
from nodeagent.stats.sample import Figures
from nodeagent.stats.sampler import PSI_GATE
from tests.support.sampling import SampledNode
from tests.support.scrapes import key_paths, kubelet_summary_paths
from tests.support.sim import GIB, HOUR, MIB, simulated


def cpu_rate(summary):
    return summary["pods"][0]["containers"][0]["cpu"].get("usageNanoCores")


HOME = "/var/lib/kubelet/pods/uid-web"
VOLUMES = f"{HOME}/volumes/kubernetes.io~empty-dir"


async def pod_with_files(world):
    node = SampledNode(world)
    node.runtime.behave(Behaviour(written=5 * MIB))
    await node.add_pod("web")
    world.files.make_directory(f"{VOLUMES}/memory")
    world.host.mounts.mount_tmpfs(f"{VOLUMES}/memory", 8 * MIB, 0o777)
    world.files.allocate(f"{VOLUMES}/memory/file", 7 * MIB)
    world.files.allocate(f"{VOLUMES}/scratch/file", 3 * MIB)
    world.files.allocate("/var/log/pods/default_web_uid-web/main/0.log", MIB)
    await node.summary()
    return node


@simulated
async def test_the_summary_has_the_kubelets_shape(world):
    world.configure(gates=frozenset({PSI_GATE}))
    node = await pod_with_files(world)
    ours, theirs = key_paths(await node.summary()), kubelet_summary_paths()
    assert {path.partition(":")[0] for path in ours} <= {path.partition(":")[0] for path in theirs}
    # These need a limit, which the simulated cgroups do not have.
    assert {
        path for path in theirs - ours if not re.search(r"(memory|swap)\.\w*vailableBytes", path)
    } == set()


@simulated
async def test_there_is_no_psi_with_its_gate_off(world):
    node = await pod_with_files(world)
    assert not any(".psi." in path or ".io." in path for path in key_paths(await node.summary()))


@simulated
async def test_a_pod_without_a_running_container_is_left_out(world):
    node = SampledNode(world)
    pod = await node.add_pod("web")
    await node.runtime.stop_container(pod.containers["main"], 0)
    assert (await node.summary(after=20))["pods"] == []
    assert (await node.scrape()).pods("pod_cpu_usage_seconds_total") == set()


@simulated
async def test_psi_is_zero_on_cgroup_v1(world):
    world.configure(gates=frozenset({PSI_GATE}))
    world.host.machine.facts = replace(world.host.machine.facts, cgroup_version=1)
    node = (await (await pod_with_files(world)).summary())["node"]
    assert node["io"]["psi"]["some"] == {"total": 0, "avg10": 0, "avg60": 0, "avg300": 0}


@simulated
async def test_the_process_count_adds_up_the_containers_cgroups(world):
    node = await pod_with_files(world)
    world.host.machine.cgroup_processes = lambda path: 7
    assert (await node.summary(after=20))["pods"][0]["process_stats"] == {"process_count": 7}


@simulated
async def test_ephemeral_storage_is_layers_logs_and_volumes_on_disk(world):
    (pod,) = (await (await pod_with_files(world)).summary())["pods"]
    assert {volume["name"]: volume["usedBytes"] / MIB for volume in pod["volume"]} == {
        "memory": 7,
        "scratch": 3,
    }
    assert pod["containers"][0]["logs"]["usedBytes"] == MIB
    assert pod["ephemeral-storage"]["usedBytes"] == pytest.approx((5 + 3 + 1) * MIB, rel=0.01)


@simulated
async def test_a_layer_that_the_runtime_has_yet_to_measure_leaves_the_pod_its_total(world, monkeypatch):
    unmeasured = FilesystemUsage(0, SNAPSHOTS, 0, 0)
    monkeypatch.setattr(ImageStore, "writable_layer", lambda *_: unmeasured)
    (pod,) = (await (await pod_with_files(world)).summary())["pods"]
    assert pod["ephemeral-storage"]["usedBytes"] == pytest.approx((3 + 1) * MIB, rel=0.01)


@simulated
async def test_a_walk_that_never_ends_delays_no_summary(world):
    node = SampledNode(world)
    node.storage.measure = lambda pod: asyncio.Event().wait()
    await node.add_pod("web")
    await node.summary()
    began = world.clock.monotonic()
    (pod,) = (await node.summary(after=16))["pods"]
    assert world.clock.monotonic() - began < 17
    assert "cpu" in pod and "ephemeral-storage" not in pod


@simulated
async def test_a_pod_on_the_host_network_shows_the_nodes_interfaces(world):
    node = SampledNode(world)
    await node.add_pod("web", security=Security(namespaces=Namespaces(network="node")))
    summary = await node.summary()
    assert summary["pods"][0]["network"] == summary["node"]["network"]


@simulated
async def test_a_guessed_image_disk_is_not_reported(world):
    async def image_filesystems():
        return ImageFilesystems((FilesystemUsage(10**18, "/elsewhere/missing", 5, 1),))

    node = SampledNode(world)
    node.runtime.image_filesystems = image_filesystems
    await node.add_pod("web")
    summary = await node.summary()
    for filesystem in (*summary["node"]["runtime"].values(), summary["pods"][0]["containers"][0]["rootfs"]):
        assert set(filesystem) == {"time", "usedBytes", "inodesUsed"}
    assert "capacityBytes" in summary["node"]["fs"]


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
