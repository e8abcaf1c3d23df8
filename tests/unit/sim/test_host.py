import asyncio
import errno

import pytest

from nodeagent.host.cgroup_values import CgroupLimits, CgroupUsage
from tests.support.sim import DAY, simulated


def code(call, *arguments):
    with pytest.raises(OSError) as caught:
        call(*arguments)
    return caught.value.errno


@simulated
async def test_a_full_or_read_only_disk_refuses_and_keeps_the_old_file(world):
    files = world.files
    world.host.add_disk("/data", 100, inodes=3)
    files.write("/data/state", b"old")
    files.allocate("/data/big", 95)
    assert code(files.write, "/data/state", b"new") == errno.ENOSPC
    files.append("/data/log", b"12")
    assert code(files.make_directory, "/data/fourth") == errno.ENOSPC
    files.remove("/data/big")
    assert (files.disk("/data/log").available, files.disk("/data").inodes_free) == (95, 1)
    assert files.disk("/data").device != files.disk("/").device
    files.set_read_only("/data")
    assert code(files.write, "/data/state", b"new") == code(files.remove, "/data/state") == errno.EROFS
    assert files.read("/data/state") == b"old"


@simulated
async def test_waits_end_at_the_moment_of_the_change(world):
    world.host.add_disk("/", 1000)
    waits = (
        world.start(world.files.wait_for_disk("/", lambda disk: disk.available < 500)),
        world.start(world.files.wait_for_size(lambda: {"/log": 600}, 10)),
    )
    await asyncio.sleep(300 * DAY)
    assert not any(wait.done() for wait in waits)
    world.files.allocate("/log", 600)
    await asyncio.gather(*waits)
    assert world.clock.elapsed() == 300 * DAY


@simulated
async def test_mounts_stop_removal_and_sub_paths_stay_inside(world):
    files, mounts = world.files, world.host.mounts
    files.put("/volume/inner/keep", "x")
    files.link("/etc", "/volume/out")
    mounts.bind_sub_path("/volume", "inner", "/pod/0")
    assert (mounts.under("/pod"), files.names("/pod/0")) == (["/pod/0"], ["keep"])
    assert code(files.remove, "/pod") == errno.EBUSY
    assert code(mounts.bind_sub_path, "/volume", "out/new", "/pod/1") == errno.EACCES
    mounts.unmount("/pod/0")
    files.remove("/pod")
    assert (files.read("/volume/inner/keep"), files.info("/etc/new")) == (b"x", None)


@simulated
async def test_a_removed_cgroup_kills_its_processes_and_the_nodes_cpu_never_falls(world):
    machine, cgroups = world.host.machine, world.host.cgroups("systemd")
    cgroups.ensure(("pods",), CgroupLimits(memory=100))
    cgroups.ensure(("pods", "a"), CgroupLimits())
    inner = f"{cgroups.path(('pods', 'a'))}/main"
    machine.set_cgroup_usage(inner, lambda: CgroupUsage(cpu_nanoseconds=10**12, working_set=40))
    exited = asyncio.Event()
    machine.on_exit(machine.spawn(inner), exited.set)
    pods, before = machine.cgroup_usage("pods.slice"), machine.cgroup_usage("/")
    assert (pods.working_set, pods.memory_limit, cgroups.children(("pods",))) == (40, 100, [("pods", "a")])
    cgroups.remove(("pods", "a"))
    await exited.wait()
    await asyncio.sleep(1)
    assert machine.cgroup_usage(inner) is None
    assert machine.cgroup_usage("/").cpu_nanoseconds > before.cpu_nanoseconds
