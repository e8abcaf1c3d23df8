"""The files of a cgroup, as Linux 6.1 writes them."""

from nodeagent.host.cgroup_stats import read_details, read_pressure
from nodeagent.host.cgroup_tree import CgroupTree
from nodeagent.host.cgroup_values import CgroupDetails, CgroupLimits, DiskTraffic, Stall

V2 = {
    "cpu.stat": "usage_usec 923580563\nuser_usec 327235584\nsystem_usec 596344978\n"
    "nr_periods 37\nnr_throttled 2\nthrottled_usec 157386\nnr_bursts 0\nburst_usec 0\n",
    "cpu.max": "20000 100000\n",
    "cpu.weight": "20\n",
    "io.stat": "4095:16 rbytes=8192 wbytes=5980160 rios=2 wios=357 dbytes=0 dios=0\n4095:0 \n",
    "memory.stat": "anon 1000\nfile 500\nfile_mapped 40\n",
    "memory.events": "low 0\nhigh 0\nmax 9\noom 3\noom_kill 1\noom_group_kill 0\n",
    "memory.max": "67108864\n",
    "memory.peak": "381964288\n",
    "memory.min": "0\n",
    "memory.swap.current": "4096\n",
    "memory.swap.max": "max\n",
    "pids.current": "5\n",
    "pids.max": "max\n",
    "cgroup.procs": "".join(f"{pid}\n" for pid in range(10_000, 14_000)),
    "cpu.pressure": "some avg10=90.38 avg60=81.63 avg300=50.27 total=287775851\n"
    "full avg10=4.86 avg60=4.19 avg300=3.44 total=34508611\n",
}


def tree_with(directory, files, version=2):
    for name, text in files.items():
        (directory / name).write_text(text)
    controllers = dict.fromkeys(("cpu", "cpuacct", "memory", "pids", "blkio"), str(directory))
    return CgroupTree(version, (str(directory),), controllers)


def test_v2_details_are_in_cadvisors_units(tmp_path):
    assert read_details(tree_with(tmp_path, V2), "/") == CgroupDetails(
        limits=CgroupLimits(cpu_shares=500, cpu_quota=20_000, memory=64 << 20),
        user_nanoseconds=327235584_000,
        system_nanoseconds=596344978_000,
        periods=37,
        throttled_periods=2,
        throttled_nanoseconds=157386_000,
        cache=500,
        mapped_file=40,
        swap=4096,
        peak_memory=381964288,
        limit_hits=9,
        oom_kills=1,
        reservation=0,
        processes=4000,
        threads=5,
        disks=(DiskTraffic("4095:16", reads=2, writes=357, read_bytes=8192, written_bytes=5980160),),
    )


def test_pressure_has_what_the_kernel_offers(tmp_path):
    assert read_pressure(tree_with(tmp_path, V2), "/") == {
        "cpu": {"some": Stall(287775851, 90.38, 81.63, 50.27), "full": Stall(34508611, 4.86, 4.19, 3.44)}
    }


def test_a_cgroup_that_is_gone_has_nothing(tmp_path):
    tree = tree_with(tmp_path, V2)
    assert (read_details(tree, "/gone"), read_pressure(tree, "/gone")) == (CgroupDetails(), {})


def test_v1_disk_traffic_leaves_out_idle_devices(tmp_path):
    files = {
        "blkio.throttle.io_serviced_recursive": "4095:0 Read 1\n4095:0 Write 2\n4095:1 Read 0\nTotal 3\n",
        "blkio.throttle.io_service_bytes_recursive": "4095:0 Read 30\n4095:0 Write 40\nTotal 70\n",
    }
    assert read_details(tree_with(tmp_path, files, 1), "/").disks == (DiskTraffic("4095:0", 1, 2, 30, 40),)
