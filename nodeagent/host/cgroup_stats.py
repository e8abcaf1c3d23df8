"""A cgroup's usage, limits and pressure stall information (PSI), worked out as the kubelet does."""

import functools
import os
import re
from collections import Counter, defaultdict

from nodeagent.host.cgroup_tree import CgroupTree
from nodeagent.host.cgroup_values import (
    DEFAULT_PERIOD,
    CgroupDetails,
    CgroupLimits,
    CgroupUsage,
    DiskTraffic,
    Pressure,
    Stall,
)

_TICK = 10**9 // os.sysconf("SC_CLK_TCK")
_TOTAL_SWAP = re.compile(r"\ntotal_swap (\d+)")


def read_usage(tree: CgroupTree, path: str) -> CgroupUsage | None:
    memory = tree.table(path, "memory.stat")
    if tree.version == 2:
        microseconds = tree.table(path, "cpu.stat").get("usage_usec")
        cpu = None if microseconds is None else microseconds * 1000
        usage, limit = tree.number(path, "memory.current"), tree.number(path, "memory.max")
        if usage is None and "anon" in memory:  # the real root has no memory.current
            usage = memory["anon"] + memory["file"]
        prefix, rss = "", memory.get("anon")
    else:
        cpu = tree.number(path, "cpuacct.usage")
        usage, limit = tree.number(path, "memory.usage_in_bytes"), tree.number(path, "memory.limit_in_bytes")
        prefix, rss = "total_", memory.get("total_rss")
    if cpu is None and usage is None:
        return None
    return CgroupUsage(
        cpu_nanoseconds=cpu,
        memory_usage=usage,
        # Without memory.stat, the whole page cache would pass for working set.
        working_set=None
        if usage is None or not memory
        else max(0, usage - memory.get(f"{prefix}inactive_file", 0)),
        rss=rss,
        page_faults=memory.get(f"{prefix}pgfault"),
        major_page_faults=memory.get(f"{prefix}pgmajfault"),
        memory_limit=limit,
    )


def read_swap(tree: CgroupTree, path: str) -> tuple[int, int | None] | None:
    if tree.version == 2:
        used = tree.number(path, "memory.swap.current")
        return None if used is None else (used, tree.number(path, "memory.swap.max"))
    # Each sample asks this of every cgroup, and the whole table takes longer to parse than to read.
    if not (found := _TOTAL_SWAP.search(tree.text(path, "memory.stat") or "")):
        return None
    with_swap = tree.number(path, "memory.memsw.limit_in_bytes")
    without = None if with_swap is None else tree.number(path, "memory.limit_in_bytes")
    return int(found[1]), None if with_swap is None or without is None else with_swap - without


def read_pressure(tree: CgroupTree, path: str) -> Pressure:
    resources = ("cpu", "memory", "io") if tree.version == 2 else ()
    return {name: _stalls(text) for name in resources if (text := tree.text(path, f"{name}.pressure"))}


def _stalls(text: str) -> dict[str, Stall]:
    """Before Linux 5.13 the CPU has no "full" line."""
    return {
        kind: Stall(int(row["total"]), float(row["avg10"]), float(row["avg60"]), float(row["avg300"]))
        for kind, row in _keyed_rows(text).items()
    }


def _keyed_rows(text: str) -> dict[str, dict[str, str]]:
    """Lines such as `8:0 rbytes=1 wbytes=2`."""
    rows = (line.split() for line in text.splitlines())
    return {row[0]: dict(word.partition("=")[::2] for word in row[1:]) for row in rows if row}


def read_details(tree: CgroupTree, path: str) -> CgroupDetails:
    return _details_v2(tree, path) if tree.version == 2 else _details_v1(tree, path)


def _details_v2(tree: CgroupTree, path: str) -> CgroupDetails:
    cpu, memory, events = (tree.table(path, file) for file in ("cpu.stat", "memory.stat", "memory.events"))
    return CgroupDetails(
        limits=_limits_v2(tree, path),
        user_nanoseconds=_times(cpu.get("user_usec"), 1000),
        system_nanoseconds=_times(cpu.get("system_usec"), 1000),
        periods=cpu.get("nr_periods"),
        throttled_periods=cpu.get("nr_throttled"),
        throttled_nanoseconds=_times(cpu.get("throttled_usec"), 1000),
        cache=memory.get("file"),
        mapped_file=memory.get("file_mapped"),
        swap=tree.number(path, "memory.swap.current"),
        peak_memory=tree.number(path, "memory.peak"),
        limit_hits=events.get("max"),
        oom_kills=events.get("oom_kill"),
        swap_limit=tree.number(path, "memory.swap.max"),
        reservation=tree.number(path, "memory.min"),
        processes=count_processes(tree, path),
        threads=tree.number(path, "pids.current"),
        disks=tuple(
            DiskTraffic(device_name(number), *(int(row[key]) for key in ("rios", "wios", "rbytes", "wbytes")))
            for number, row in _keyed_rows(tree.text(path, "io.stat") or "").items()
            if row.keys() >= {"rios", "wios", "rbytes", "wbytes"}
        ),
    )


def _limits_v2(tree: CgroupTree, path: str) -> CgroupLimits | None:
    if (weight := tree.number(path, "cpu.weight")) is None:
        return None
    quota, period = (tree.text(path, "cpu.max") or "max 100000").split()
    return CgroupLimits(
        cpu_shares=2 + (weight - 1) * 262142 // 9999,
        cpu_quota=None if quota == "max" else int(quota),
        cpu_period=int(period),
        memory=tree.number(path, "memory.max"),
        pids=tree.number(path, "pids.max"),
    )


def _details_v1(tree: CgroupTree, path: str) -> CgroupDetails:
    cpu, memory, ticks = (tree.table(path, file) for file in ("cpu.stat", "memory.stat", "cpuacct.stat"))
    return CgroupDetails(
        limits=_limits_v1(tree, path),
        user_nanoseconds=_times(ticks.get("user"), _TICK),
        system_nanoseconds=_times(ticks.get("system"), _TICK),
        periods=cpu.get("nr_periods"),
        throttled_periods=cpu.get("nr_throttled"),
        throttled_nanoseconds=cpu.get("throttled_time"),
        cache=memory.get("total_cache"),
        mapped_file=memory.get("total_mapped_file"),
        swap=memory.get("total_swap"),
        peak_memory=tree.number(path, "memory.max_usage_in_bytes"),
        limit_hits=tree.number(path, "memory.failcnt"),
        oom_kills=tree.table(path, "memory.oom_control").get("oom_kill"),
        swap_limit=tree.number(path, "memory.memsw.limit_in_bytes"),
        reservation=tree.number(path, "memory.soft_limit_in_bytes"),
        processes=count_processes(tree, path),
        threads=tree.number(path, "pids.current"),
        disks=_traffic_v1(tree, path),
    )


def _limits_v1(tree: CgroupTree, path: str) -> CgroupLimits | None:
    if (shares := tree.number(path, "cpu.shares")) is None:
        return None
    return CgroupLimits(
        cpu_shares=shares,
        cpu_quota=tree.number(path, "cpu.cfs_quota_us"),
        cpu_period=tree.number(path, "cpu.cfs_period_us") or DEFAULT_PERIOD,
        memory=tree.number(path, "memory.limit_in_bytes"),
        pids=tree.number(path, "pids.max"),
    )


def _traffic_v1(tree: CgroupTree, path: str) -> tuple[DiskTraffic, ...]:
    devices: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for file, unit in (("io_serviced", "s"), ("io_service_bytes", " bytes")):
        for line in (tree.text(path, f"blkio.throttle.{file}_recursive") or "").splitlines():
            if len(words := line.split()) == 3:
                devices[words[0]][words[1] + unit] = int(words[2])
    return tuple(
        DiskTraffic(
            device_name(number), done["Reads"], done["Writes"], done["Read bytes"], done["Write bytes"]
        )
        for number, done in devices.items()
        if done.total()
    )


def count_processes(tree: CgroupTree, path: str) -> int | None:
    try:
        with open(f"{tree.directory('memory', path)}/cgroup.procs", "rb", buffering=0) as file:
            return file.read().count(b"\n")
    except OSError:
        return None


def _times(amount: int | None, unit: int) -> int | None:
    return None if amount is None else amount * unit


@functools.lru_cache(maxsize=64)
def device_name(number: str) -> str:
    """`number` is "major:minor"."""
    try:
        return "/dev/" + os.path.basename(os.readlink(f"/sys/dev/block/{number}"))
    except OSError:
        return number
