"""cgroup v2 and systemd, which the machine that runs the tests may lack, against a kubelet's values."""

import errno

import pytest

from nodeagent.host import cgroupfs
from nodeagent.host.cgroup_stats import read_swap, read_usage
from nodeagent.host.cgroup_tree import CgroupTree
from nodeagent.host.cgroup_values import (
    CgroupLimits,
    CgroupUsage,
    DaemonLimits,
    as_path,
    cgroup_name,
    cgroup_path,
    slice_name,
    slice_part,
)
from nodeagent.host.cgroupfs import CgroupfsDriver, cpu_weight
from nodeagent.host.systemd_slices import daemon_properties, slice_properties
from nodeagent.pods.errors import SetupError, failing_as

MEMORY_STAT = "anon 1000\nfile 500\ninactive_file 300\npgfault 9\npgmajfault 2\n"


@pytest.fixture
def tree(tmp_path):
    return CgroupTree(2, (str(tmp_path),), {})


def fill(directory, files):
    directory.mkdir(exist_ok=True)
    for name, text in files.items():
        (directory / name).write_text(text)


def test_slices_nest_by_dashes():
    name = ("kubepods", "burstable", "pod1-2")
    path = "/kubepods.slice/kubepods-burstable.slice/kubepods-burstable-pod1_2.slice"
    assert cgroup_path(name, "systemd") == as_path(slice_name(name)) == as_path(path) == path
    assert as_path(f"{slice_name(name)}:cri-containerd:abc") == f"{path}/cri-containerd-abc.scope"
    assert slice_part(slice_name(name)) == "pod1-2"
    assert (slice_name(()), cgroup_path((), "systemd")) == ("-.slice", "/")


def test_weights_are_the_kubelets():
    assert [cpu_weight(m * 1024 // 1000) for m in (0, 50, 250, 500, 700, 1700)] == [1, 2, 10, 20, 28, 67]


def test_the_root_has_no_current_so_its_usage_is_added_up(tree, tmp_path):
    fill(tmp_path, {"cpu.stat": "usage_usec 7\nuser_usec 5\n", "memory.stat": MEMORY_STAT})
    assert read_usage(tree, "/") == CgroupUsage(7000, 1500, 1200, 1000, 9, 2, None)
    assert read_usage(tree, "/gone") is read_swap(tree, "/gone") is None


def test_a_pod_has_its_usage_limit_and_swap(tree, tmp_path):
    fill(tmp_path / "pod", {"memory.stat": MEMORY_STAT, "memory.current": "200\n", "memory.max": "4096\n"})
    fill(tmp_path / "pod", {"memory.swap.current": "12\n", "memory.swap.max": "max\n"})
    assert read_usage(tree, "/pod") == CgroupUsage(None, 200, 0, 1000, 9, 2, 4096)
    assert read_swap(tree, "/pod") == (12, None)


def test_cgroupfs_hands_down_controllers_and_writes_the_limits(tree, tmp_path):
    fill(tmp_path, {"cgroup.controllers": "cpuset cpu io memory pids\n", "cgroup.subtree_control": "cpu\n"})
    wanted = {"cpu.weight": "20", "cpu.max": "50000 100000", "memory.max": "67108864", "pids.max": "max"}
    fill(tmp_path / "pod", dict.fromkeys(wanted, ""))
    CgroupfsDriver(tree).ensure(("pod",), CgroupLimits(512, 50000, memory=64 << 20))
    assert {name: (tmp_path / "pod" / name).read_text() for name in wanted} == wanted
    assert (tmp_path / "cgroup.subtree_control").read_text() == "+memory +pids"


def test_a_period_is_written_without_a_quota_too(tree, tmp_path):
    fill(tmp_path / "pod", dict.fromkeys(("cpu.weight", "cpu.max"), ""))
    CgroupfsDriver(tree).ensure(("pod",), CgroupLimits(cpu_period=50_000))
    assert (tmp_path / "pod/cpu.max").read_text() == "max 50000"


def test_a_cgroup_that_holds_processes_is_given_one_remedy(tree, tmp_path, monkeypatch):
    def busy(*_):
        raise OSError(errno.EBUSY, "Device or resource busy")

    monkeypatch.setattr(cgroupfs, "_write", busy)
    fill(tmp_path, {"cgroup.controllers": "cpu\n", "cgroup.subtree_control": ""})
    with pytest.raises(SetupError, match=r"; move them into a child$"), failing_as("Failed", ""):
        CgroupfsDriver(tree).ensure(("pod",), CgroupLimits())


@pytest.mark.parametrize("name", [(), ("",), ("kubepods", ".."), ("a/..",)])
def test_no_name_reaches_the_root(tree, tmp_path, name):
    (tmp_path / "kubepods").mkdir()
    with pytest.raises(OSError, match="below the root"):
        CgroupfsDriver(tree).remove(name)
    assert (tmp_path / "kubepods").exists()


def test_systemd_gets_a_quota_that_a_reload_cannot_cut():
    properties = {key: value for key, (_, value) in slice_properties(CgroupLimits(512, 20500, pids=500), 2)}
    numbers = [properties[key] for key in ("CPUWeight", "CPUQuotaPerSecUSec", "MemoryMax", "TasksMax")]
    assert numbers == [20, 210_000, 2**64 - 1, 500]


def test_huge_pages_are_limited_where_the_kernel_has_the_files(tree, tmp_path):
    fill(tmp_path, {"cgroup.controllers": "cpu hugetlb\n", "cgroup.subtree_control": "cpu\n"})
    wanted = {"hugetlb.2MB.max": "4194304", "hugetlb.2MB.rsvd.max": "4194304", "hugetlb.64KB.max": "0"}
    fill(tmp_path / "pod", dict.fromkeys(wanted, ""))
    cgroupfs.ensure_huge_pages(tree, "/pod", {2 << 20: 4 << 20, 64 << 10: 0, 1 << 30: 0})
    assert {file.name: file.read_text() for file in (tmp_path / "pod").iterdir()} == wanted
    assert (tmp_path / "cgroup.subtree_control").read_text() == "+hugetlb"


def test_on_cgroup_v1_huge_pages_have_a_hierarchy_of_their_own(tmp_path):
    tree = CgroupTree(1, (str(tmp_path),), {"hugetlb": str(tmp_path)})
    fill(tmp_path / "old", {"hugetlb.1GB.limit_in_bytes": ""})
    for path in ("/old", "/root/new"):
        cgroupfs.ensure_huge_pages(tree, path, {1 << 30: 0})
    assert (tmp_path / "old/hugetlb.1GB.limit_in_bytes").read_text() == "0"
    assert (tmp_path / "root/new").is_dir()


def test_a_daemons_cgroup_gets_only_the_limits_that_are_given(tree, tmp_path):
    limits = DaemonLimits(cpu_shares=512, memory_min=4096)
    with pytest.raises(FileNotFoundError, match="no such cgroup"):
        CgroupfsDriver(tree).limit_existing(("daemons",), limits)
    wanted = {"cpu.weight": "20", "memory.min": "4096", "memory.max": "", "pids.max": ""}
    fill(tmp_path / "daemons", dict.fromkeys(wanted, ""))
    CgroupfsDriver(tree).limit_existing(("daemons",), limits)
    assert {name: (tmp_path / "daemons" / name).read_text() for name in wanted} == wanted
    assert daemon_properties(limits, 2) == [("CPUWeight", ("t", 20)), ("MemoryMin", ("t", 4096))]


def test_under_systemd_a_path_in_the_settings_names_a_slice():
    name = cgroup_name("/kube.slice/kube-my_daemons.slice/", "systemd")
    assert cgroup_path(name, "systemd") == "/kube.slice/kube-my_daemons.slice"
    assert cgroup_path(cgroup_name("/system", "systemd"), "systemd") == "/system.slice"


def test_pages_that_are_mapped_but_not_yet_touched_stay_usable(tree, tmp_path, monkeypatch):
    def as_the_kernel(target, value, write=cgroupfs._write_file):
        if target.endswith("2MB.rsvd.max"):
            raise OSError(errno.EBUSY, "Device or resource busy")
        write(target, value)

    monkeypatch.setattr(cgroupfs, "_write_file", as_the_kernel)
    fill(tmp_path / "db", {"hugetlb.2MB.max": "", "hugetlb.1GB.max": ""})
    cgroupfs.limit_huge_pages(tree, "/db", {2 << 20: 0, 1 << 30: 0})
    assert [(tmp_path / f"db/hugetlb.{size}.max").read_text() for size in ("2MB", "1GB")] == ["", "0"]
