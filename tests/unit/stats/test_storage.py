import asyncio

from nodeagent.stats.storage import PodKey, StorageMeter
from tests.support.sim import HOUR, MIB, simulated

POD = PodKey("u1", "web", "shop")
HOME = "/var/lib/kubelet/pods/u1"
SCRATCH = f"{HOME}/volumes/kubernetes.io~empty-dir/scratch"


def meter_of(world):
    meter = StorageMeter(world.host, world.settings, world.clock)
    world.start(meter.run())
    return meter


@simulated
async def test_volumes_logs_and_the_hosts_file_are_found_from_the_kubelets_layout(world):
    memory = f"{HOME}/volumes/kubernetes.io~empty-dir/memory"
    world.files.make_directory(memory)
    world.host.mounts.mount_tmpfs(memory, MIB, 0o777)
    sizes = {
        f"{SCRATCH}/deep/file": 1000,
        f"{memory}/file": 20_000,
        f"{HOME}/volumes/kubernetes.io~nfs/far/file": 300_000,
        f"{HOME}/etc-hosts": 4,
        "/var/log/pods/shop_web_u1/main/0.log": 50,
        "/var/log/pods/shop_web_u1/main/1.log": 600,
    }
    for path, size in sizes.items():
        world.files.allocate(path, size)
    found = await meter_of(world).measure(POD)
    assert {name: volume.bytes for name, volume in found.volumes.items()} == {
        "scratch": 1000,
        "memory": 20_000,
    }
    assert (found.volumes["scratch"].inodes, found.volumes["memory"].disk.capacity) == (3, MIB)
    assert sum(part.bytes for part in found.ephemeral()) == 1654
    assert (found.logs["main"].bytes, found.logs["main"].inodes) == (650, 2)


@simulated
async def test_latest_never_waits_and_measures_again_only_when_asked_after_the_period(world):
    meter = meter_of(world)

    async def ask_after(seconds):
        await asyncio.sleep(seconds)
        return meter.latest([POD])["u1"].volumes["scratch"].bytes

    world.files.allocate(f"{SCRATCH}/file", 1)
    assert meter.latest([POD]) == {}
    assert await ask_after(1) == 1
    world.files.allocate(f"{SCRATCH}/file", 2)
    assert [await ask_after(seconds) for seconds in (1, 1, HOUR, 1)] == [1, 1, 1, 2]
    meter.latest([])
    assert meter.latest([POD]) == {}


@simulated
async def test_a_foreign_uid_cannot_lead_out_of_the_pods_folder(world):
    world.files.allocate(f"{SCRATCH}/file", 1)
    assert (await meter_of(world).measure(PodKey("u1/../u1", "web", "shop"))).volumes == {}


@simulated
async def test_a_folder_whose_name_is_not_utf8_is_passed_over(world):
    for volume in (SCRATCH, f"{SCRATCH}\udcff"):
        world.files.allocate(f"{volume}/file", 1)
    assert list((await meter_of(world).measure(POD)).volumes) == ["scratch"]
