"""A cgroup's figures, worked out as the kubelet does."""

from nodeagent.host.cgroup_tree import CgroupTree
from nodeagent.host.cgroup_values import CgroupUsage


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
    memory = tree.table(path, "memory.stat")
    if "total_swap" not in memory:
        return None
    with_swap = tree.number(path, "memory.memsw.limit_in_bytes")
    without = None if with_swap is None else tree.number(path, "memory.limit_in_bytes")
    return memory["total_swap"], None if with_swap is None or without is None else with_swap - without
