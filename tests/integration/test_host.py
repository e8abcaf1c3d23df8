"""Real mounts and cgroups. Each `check_` function runs inside the lab."""

import asyncio
import ctypes
import errno
import os
import subprocess
from pathlib import Path

import pytest

from nodeagent.host import descriptors, mounts
from nodeagent.host.cgroup_tree import CgroupTree
from nodeagent.host.cgroup_values import CgroupLimits
from nodeagent.host.linux import LinuxHost
from nodeagent.host.mount_table import read_mount_table
from nodeagent.host.path_guard import PathGuard
from nodeagent.host.seam import PathHung
from nodeagent.host.threads import Threads
from nodeagent.testing import wait_until
from tests.support.broken_mounts import Share, hung_mount

MIB = 1 << 20


def failure(call, *arguments):
    with pytest.raises(OSError) as caught:
        call(*arguments)
    return caught.value.errno


def check_a_tmpfs_has_its_size_and_is_mounted_once(host, top):
    (top / "real").mkdir()
    (top / "alias").symlink_to("real")
    path = f"{top}/alias/odd name\\"
    os.mkdir(path)
    host.mounts.mount_tmpfs(path, MIB, 0o777)
    host.files.write(f"{path}/state", b"old")
    host.mounts.mount_tmpfs(path, 2 * MIB, 0o700)
    assert (host.files.disk(path).capacity, host.files.info(path).mode) == (MIB, 0o777)
    assert host.files.disk(f"{path}/state").mountpoint == os.path.realpath(path)
    assert failure(host.files.write, f"{path}/state", bytes(MIB)) == errno.ENOSPC
    assert (os.listdir(path), host.files.read(f"{path}/state")) == (["state"], b"old")
    assert (host.mounts.under(path), host.mounts.under(f"{top}/alias")) == ([path], [])
    for _ in range(2):
        host.mounts.unmount(path)
    assert os.listdir(path) == []


def check_a_mount_point_is_no_entry_to_remove(host, top):
    (top / "point").mkdir()
    host.mounts.mount_tmpfs(f"{top}/point", MIB, 0o777)
    assert failure(host.files.remove_entry, f"{top}/point") == errno.EBUSY
    assert host.mounts.filesystem_at(f"{top}/point") == "tmpfs"


def check_a_device_is_held_once_and_let_go(host, top):
    def losetup(*words):
        return subprocess.run(["losetup", *words], check=True, capture_output=True, text=True).stdout

    (top / "disk").write_bytes(bytes(MIB))
    device, held = losetup("--find", "--show", top / "disk").strip(), f"{top}/held"
    assert failure(host.mounts.hold_device, f"{top}/disk", held) == errno.ENOTBLK
    for _ in range(2):
        host.mounts.hold_device(device, held)
    assert (host.mounts.device_size(held), losetup("--list").count(held)) == (MIB, 1)
    for _ in range(2):
        host.mounts.release_device(held)
    assert host.mounts.under(str(top)) == []
    wait_until(lambda: held not in losetup("--list"), "the loop device to go")
    losetup("--detach", device)


def check_no_walk_enters_a_bind_from_the_same_filesystem(host, top):
    (top / "data").mkdir()
    host.files.write(f"{top}/data/precious", b"x", 0o600)
    for name, sub_path in (("directory", ""), ("file", "precious")):
        pod, target = f"{top}/{name}", f"{top}/{name}/deep/0"
        host.mounts.bind_sub_path(f"{top}/data", sub_path, target)
        assert failure(host.files.remove, pod) == failure(host.files.remove, target) == errno.EBUSY
        host.files.give_to_group(pod, 1234, False)
        assert host.files.info(f"{pod}/deep").gid == 1234
        assert host.files.tree_usage(pod).inodes == 2
        host.mounts.unmount(target)
        host.files.remove(pod)
    info = host.files.info(f"{top}/data/precious")
    assert (info.size, info.gid, info.mode, os.listdir(top)) == (1, 0, 0o600, ["data"])


def check_no_walk_touches_a_hung_or_dead_mount(host, top):
    volume, points = top / "volume", [top / "volume/in" / name for name in ("a", "b", "file-a", "file-b")]
    for point in points:
        point.parent.mkdir(parents=True, exist_ok=True)
        point.touch() if point.name.startswith("file") else point.mkdir()
    daemons = [hung_mount(point) for point in points]
    for daemon in daemons[::2]:
        os.close(daemon)
    (volume / "in/data").write_bytes(os.urandom(MIB))
    usage = host.files.tree_usage(str(volume))
    assert (usage.bytes // MIB, usage.inodes, usage.unread) == (1, 3, "")
    host.files.give_to_group(str(volume), 1234, False)
    assert (volume / "in/data").stat().st_gid == 1234
    assert [host.mounts.filesystem_at(str(path)) for path in (volume, *points)] == ["", *["fuse"] * 4]
    assert {failure(host.files.remove, str(path)) for path in (volume, *points)} == {errno.EBUSY}
    assert not (volume / "in/data").exists()
    for point in host.mounts.under(str(volume)):
        host.mounts.unmount(point)
    host.files.remove(str(volume))
    assert os.listdir(top) == []


def check_nor_does_one_on_a_kernel_without_openat2(host, top):
    descriptors._OPENAT2 = ctypes.c_long(9999)
    check_no_walk_touches_a_hung_or_dead_mount(host, top)


def check_a_sub_path_follows_links_only_within_its_volume(host, top):
    volume, target = top / "volume", top / "pod/0"
    host.files.make_directory(str(volume), 0o2777)
    (top / "volume-outside").mkdir()
    for name, leads_to in (("in", "a/b"), ("up", "../volume-outside"), ("root", "/"), ("loop", "loop")):
        (volume / name).symlink_to(leads_to)
    host.mounts.bind_sub_path(str(volume), "a/b", str(target))
    assert host.files.info(f"{volume}/a/b").mode == 0o2777
    for sub_path in ("up", "up/new", "root/etc", "../volume-outside", "/etc"):
        assert failure(host.mounts.bind_sub_path, str(volume), sub_path, str(target)) == errno.EACCES
    assert failure(host.mounts.bind_sub_path, str(volume), "loop", str(target)) == errno.ELOOP
    assert os.listdir(top / "volume-outside") == []
    (volume / "a/b/file").write_text("inside")
    host.mounts.bind_sub_path(str(volume), "in/file", str(target))
    assert target.read_text() == "inside"


def check_a_link_swapped_in_after_the_check_is_refused(host, top):
    (top / "volume/a").mkdir(parents=True)
    (top / "outside").mkdir()
    resolve = os.path.realpath

    def resolve_then_swap(path, **options):
        real = resolve(path, **options)
        if real.endswith("/a/new"):
            (top / "volume/a").rmdir()
            (top / "volume/a").symlink_to(top / "outside")
        return real

    os.path.realpath = resolve_then_swap
    assert failure(host.mounts.bind_sub_path, f"{top}/volume", "a/new", f"{top}/0") == errno.ELOOP
    assert os.listdir(top / "outside") == []


def check_clearing_a_pods_mounts_spares_one_that_the_host_made_in_its_volume(host, top):
    disk = top / "volume/part/disk"
    disk.mkdir(parents=True)
    host.mounts.bind_sub_path(f"{top}/volume", "part", f"{top}/pod/0")
    host.mounts.mount_tmpfs(str(disk), MIB, 0o755)
    (disk / "precious").touch()
    assert (top / "pod/0/disk/precious").exists()
    for point in host.mounts.under(f"{top}/pod"):
        host.mounts.unmount(point)
    host.files.remove(f"{top}/pod")
    assert (disk / "precious").exists()


def clear(host, pod):
    for point in host.mounts.under(pod):
        host.mounts.unmount(point, doomed=pod)
    host.files.remove(pod)


def clears_a_pod_below(host, top, root):
    """With mounts within its own mounts, and the host's both on and within what it has bound."""
    pod, data = f"{root}/pod", top / "data"
    for folder in (f"{pod}/memory", f"{pod}/disk", data / "part/disk", data / "whole"):
        os.makedirs(folder)
    host.mounts.mount_tmpfs(f"{pod}/memory", MIB, 0o755)
    for name in ("memory", "disk"):
        host.mounts.bind_sub_path(f"{pod}/{name}", "part", f"{pod}/binds/{name}", two_way=True)
        os.mkdir(f"{pod}/binds/{name}/share")
        hung_mount(f"{pod}/binds/{name}/share")
        assert host.mounts.filesystem_at(f"{pod}/{name}/part/share") == "fuse"
    for name, point in (("part", data / "part/disk"), ("whole", data / "whole")):
        host.mounts.bind_sub_path(str(data), name, f"{pod}/binds/{name}")
        host.mounts.mount_tmpfs(str(point), MIB, 0o755)
        (point / "precious").touch()
    assert os.listdir(f"{pod}/binds/whole") == os.listdir(f"{pod}/binds/part/disk") == ["precious"]
    clear(host, pod)
    assert os.listdir(root) == []
    assert os.listdir(data / "whole") == os.listdir(data / "part/disk") == ["precious"]


def bind(source, target):
    for folder in (source, target):
        folder.mkdir(exist_ok=True)
    subprocess.run(["mount", "--bind", source, target], check=True)
    return target


def check_a_pod_goes_from_a_plain_root(host, top):
    (top / "root").mkdir()
    clears_a_pod_below(host, top, top / "root")


def check_a_pod_goes_from_a_root_that_is_a_bind_mount(host, top):
    clears_a_pod_below(host, top, bind(top / "disk", top / "root"))


def check_a_pod_goes_from_a_root_that_is_bound_on_itself(host, top):
    clears_a_pod_below(host, top, bind(top / "root", top / "root"))


def check_a_pod_goes_from_a_root_that_is_a_link_to_a_bind_mount(host, top):
    (top / "root").symlink_to(bind(top / "disk", top / "bound"))
    clears_a_pod_below(host, top, top / "root")


def check_a_two_way_bind_goes_with_its_copies_and_without_the_hosts_mount(host, top):
    pod, disk = f"{bind(top / 'disk', top / 'root')}/pod", top / "data/part/disk"
    disk.mkdir(parents=True)
    host.mounts.bind_sub_path(f"{top}/data", "part", f"{pod}/0", two_way=True)
    host.mounts.mount_tmpfs(str(disk), MIB, 0o755)
    clear(host, pod)
    assert (os.listdir(top / "disk"), host.mounts.filesystem_at(str(disk))) == ([], "tmpfs")


def check_a_sub_path_is_bound_anew_though_the_old_bind_hangs(host, top):
    for folder in ("volume/part", "pod/0"):
        (top / folder).mkdir(parents=True)
    (top / "volume/part/file").touch()
    hung_mount(top / "pod/0")
    host.mounts.bind_sub_path(f"{top}/volume", "part", f"{top}/pod/0")
    assert (os.listdir(top / "pod"), os.listdir(top / "pod/0")) == (["0"], ["file"])


def check_a_sub_path_is_bound_anew_though_the_old_bind_is_stale(host, top):
    (top / "volume").mkdir()
    share = Share(top / "volume")
    for _ in range(2):
        share.replace_folder()
        host.mounts.bind_sub_path(f"{top}/volume", "part", f"{top}/pod/0")
        assert (top / "pod/0").stat().st_ino == share.folder


def check_a_pod_goes_though_its_shares_are_stale_or_hung(host, top):
    """NFS asks its server whenever a path ends on a mount, except to unmount it. A lab has no NFS."""

    def mount_on_nfs(source, target, *rest):
        assert target.endswith("two-way"), "this would hang"
        raise OSError(errno.ESTALE, "Stale file handle", target)

    pod = f"{bind(top / 'disk', top / 'root')}/pod"
    (top / "data").mkdir()
    host.mounts.bind_sub_path(f"{top}/data", "part", f"{pod}/two-way", two_way=True)
    host.mounts.bind_sub_path(f"{top}/data", "part", f"{pod}/one-way")
    os.mkdir(f"{pod}/own")
    hung_mount(f"{pod}/own")
    mounts._mount = mount_on_nfs
    clear(host, pod)
    assert os.listdir(top / "disk") == []


def check_a_folder_on_a_private_mount_is_made_shared_once(host, top):
    def mounts_at(path):
        return [bool(entry.peers) for entry in read_mount_table() if entry.point == str(path)]

    host.mounts.make_shared(str(top))
    assert mounts_at(top) == []
    host.mounts.mount_tmpfs(str(top), MIB, 0o755)
    subprocess.run(["mount", "--make-private", top], check=True)
    for folder in ("root", "used/volume"):
        (top / folder).mkdir(parents=True)
    for _ in range(2):
        host.mounts.make_shared(f"{top}/root")
    assert (mounts_at(top), mounts_at(top / "root")) == ([False], [True])
    host.mounts.mount_tmpfs(f"{top}/used/volume", MIB, 0o755)
    assert failure(host.mounts.make_shared, f"{top}/used") == errno.EBUSY
    host.mounts.make_shared(str(top))
    assert mounts_at(top) == [True]


def check_waits_on_a_hung_mount_leave_the_loop_free(host, top):
    async def wait():
        changed = asyncio.Event()
        watch = asyncio.create_task(host.files.watch(f"{top}/share/manifests", changed.set, 3600))
        await changed.wait()
        watch.cancel()
        with pytest.raises(PathHung):
            await host.files.wait_for_disk(f"{top}/share", lambda disk: True)
        logs = {f"{top}/share/0.log": MIB, f"{top}/0.log": MIB}
        assert await host.files.wait_for_size(lambda: logs, 0.01) == list(logs)

    (top / "share").mkdir()
    hung_mount(top / "share")
    host.files.guard = PathGuard(Threads(), deadline=0.2)
    asyncio.run(wait())


def check_a_cgroup_is_limited_measured_and_removed_with_its_processes(host, top):
    cgroups, tree, name = host.cgroups("cgroupfs"), CgroupTree.discover(), ("checked", "pod-1")
    assert failure(cgroups.ensure, name, CgroupLimits()) == errno.ENOENT
    cgroups.ensure(name[:1], CgroupLimits())
    cgroups.ensure(name, CgroupLimits(512, 50000, memory=64 * MIB, pids=9))
    path = cgroups.path(name)
    wanted = {"cpu.weight": 20} if tree.version == 2 else {"cpu.shares": 512, "cpu.cfs_quota_us": 50000}
    assert {file: tree.number(path, file) for file in (*wanted, "pids.max")} == wanted | {"pids.max": 9}

    script = "read go; x=$(head -c 8000000 /dev/zero | tr '\\0' x); echo full; read never"
    child = subprocess.Popen(["sh", "-c", script], stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0)
    for controller in ("cpuacct", "memory"):
        Path(tree.directory(controller, path), "cgroup.procs").write_text(str(child.pid))
    child.stdin.write(b"\n")
    child.stdout.readline()
    usage, node = host.machine.cgroup_usage(path), host.machine.cgroup_usage("/")
    assert 8e6 < usage.working_set <= usage.memory_usage < usage.memory_limit == 64 * MIB
    assert 0 < usage.cpu_nanoseconds < node.cpu_nanoseconds
    assert (host.machine.cgroup_of(child.pid), cgroups.children(name[:1])) == (path, [name])

    cgroups.ensure(name, CgroupLimits())
    assert host.machine.cgroup_usage(path).memory_limit is tree.number(path, "pids.max") is None
    for _ in range(2):
        cgroups.remove(name[:1])
    assert (child.wait(10), host.machine.cgroup_usage(path)) == (-9, None)


def check_the_nodes_address_is_on_the_interface_with_the_default_route(host, top):
    assert host.machine.addresses() == ["10.250.0.2"]
    names = [interface.name for interface in host.machine.interfaces()]
    assert names[0] == "eth0" and "lo" not in names


def run_check(name):
    top = Path("/var/lib/kubelet", name)
    top.mkdir()
    globals()[f"check_{name}"](LinuxHost(), top)


@pytest.mark.parametrize("name", [n.removeprefix("check_") for n in globals() if n.startswith("check_")])
def test_inside_a_lab(lab, name):
    lab.call(run_check, name)
