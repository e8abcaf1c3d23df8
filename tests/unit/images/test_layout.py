import asyncio

import pytest

from nodeagent.cri.errors import RuntimeFailure
from nodeagent.cri.usage import FilesystemUsage, ImageFilesystems
from nodeagent.images.layout import MOUNT_TABLE, SPLIT_GATE, LayoutFinder
from nodeagent.sim.images import ROOT, SNAPSHOTS, Storage
from nodeagent.sim.runtime import SimRuntime
from tests.support.images import ImageParts, create_container, messages
from tests.support.sim import DAY, GIB, simulated

LAYERS = "/var/lib/layers"
MISSING = f"{ROOT}/missing"


def finder(world, disks=(), storage=None):
    for mountpoint in disks:
        world.host.add_disk(mountpoint, GIB)
    world.runtime = SimRuntime(world.host, world.clock, storage)
    return LayoutFinder(world.runtime, world.view, world.host, world.settings, world.clock)


def report_filesystems(world, *mountpoints):
    async def image_filesystems():
        return ImageFilesystems(tuple(FilesystemUsage(0, mountpoint) for mountpoint in mountpoints))

    world.runtime.image_filesystems = image_filesystems


@pytest.mark.parametrize(
    ("disks", "containers", "kind", "container_path", "content_path", "reason"),
    [
        ([], "", "single", SNAPSHOTS, "", "share the device of /."),
        ([], LAYERS, "single", LAYERS, "", "share the device of /."),
        ([ROOT], "", "dedicated-image", SNAPSHOTS, "", f"are on {ROOT},"),
        (["/var/lib/kubelet"], "", "dedicated-image", SNAPSHOTS, "", "another device, /var/lib/kubelet"),
        ([ROOT], f"{ROOT}/layers", "dedicated-image", f"{ROOT}/layers", "", f"are on {ROOT},"),
        ([SNAPSHOTS], "", "dedicated-image", SNAPSHOTS, ROOT, "content store on /."),
        ([ROOT], LAYERS, "split-image", LAYERS, "", "also holds the root directory"),
        ([ROOT, LAYERS], LAYERS, "split-image", LAYERS, "", "supports a split only"),
    ],
)
@simulated
async def test_devices_decide_the_layout(
    world, disks, containers, kind, container_path, content_path, reason
):
    world.configure(gates=frozenset({SPLIT_GATE}))
    layout = await finder(world, disks, Storage(containers=containers)).find()
    assert (layout.kind, layout.container_path, layout.content_path) == (kind, container_path, content_path)
    assert reason in layout.reason
    assert (layout.container_usage != layout.image_usage) == (kind == "split-image")


@simulated
async def test_a_split_is_ignored_with_a_reason_while_its_gate_is_off(world):
    layout = await finder(world, [ROOT], Storage(containers=LAYERS)).find()
    assert (layout.kind, layout.container_path) == ("dedicated-image", SNAPSHOTS)
    assert SPLIT_GATE in layout.reason


@simulated
async def test_a_runtime_that_names_no_filesystem_is_an_error_and_age_still_collects(world):
    layouts = finder(world)
    report_filesystems(world)
    with pytest.raises(RuntimeFailure, match="names no image filesystem"):
        await layouts.find()
    world.configure(image_gc={"maximum_age": 180})
    world.runtime.preload("app")
    ImageParts(world).start()
    await asyncio.sleep(190)
    assert (len(messages(world, "ImageDiskUnknown")), len(messages(world, "ImageRemoved"))) == (1, 1)


@simulated
async def test_a_folder_that_does_not_exist_is_no_ground_for_collecting(world):
    layouts = finder(world, ["/elsewhere"])
    report_filesystems(world, "/elsewhere/missing")
    world.files.allocate("/elsewhere/filler", GIB)
    world.runtime.preload("app")
    ImageParts(world).start()
    await asyncio.sleep(DAY)
    layout = await layouts.find()
    assert not layout.image_disk_known and "/elsewhere/missing, which does not exist" in layout.reason
    assert messages(world, "ImageRemoved") == []


@simulated
async def test_a_moved_snapshotter_is_found_through_one_of_the_runtimes_own_sandboxes(world):
    layouts = finder(world, ["/big disk", "/docker"], Storage(images="/big disk/snap"))
    report_filesystems(world, MISSING)
    sandbox_id = await create_container(world.runtime, world.runtime.preload("app"))
    line = "9 1 0:5 / /run/task/{}/rootfs rw - overlay overlay rw,upperdir={}/snapshots/7/fs,uuid=on\n"
    world.files.put(
        MOUNT_TABLE, line.format("foreign", "/docker") + line.format(sandbox_id, r"/big\040disk/snap")
    )
    assert (await ImageParts(world).collector.report()).disks[0].mountpoint == "/big disk"
    layout = await layouts.find()
    assert (layout.kind, layout.image_path, layout.content_path) == (
        "dedicated-image",
        "/big disk/snap",
        ROOT,
    )
    world.files.put(MOUNT_TABLE, "")
    assert (await layouts.find()).image_path == "/big disk/snap"
