"""The limits and the counters of cgroups, of either version."""

from contextlib import suppress

_CLASSES = ("/kubepods", "/kubepods/burstable", "/kubepods/besteffort")
_LIMITS = (
    *("cpu.shares", "cpu.cfs_quota_us", "cpu.cfs_period_us", "pids.max"),
    *("memory.limit_in_bytes", "memory.memsw.limit_in_bytes", "memory.soft_limit_in_bytes"),
    *("cpu.weight", "cpu.max", "memory.max", "memory.high", "memory.low", "memory.min"),
    *("memory.swap.max", "memory.oom.group"),
)


def _mount(lab):
    return lab.path("/sys/fs/cgroup")


def _is_unified(lab):
    return (_mount(lab) / "cgroup.controllers").exists()


def _read(lab, cgroup, name):
    hierarchy = "" if _is_unified(lab) else name.partition(".")[0]
    with suppress(OSError):
        return (_mount(lab) / hierarchy / cgroup.lstrip("/") / name).read_text().strip()
    return None


def values(lab, cgroup):
    return {name: value for name in _LIMITS if (value := _read(lab, cgroup, name)) is not None}


def path_of_pod(lab, uid):
    paths = (f"{parent}/pod{uid}" for parent in _CLASSES)
    return next((path for path in paths if _read(lab, path, "pids.max")), None)


def of_pod(lab, uid):
    path = path_of_pod(lab, uid)
    return {"path": path} | values(lab, path) if path else None


def of_node(lab):
    return {path.rpartition("/")[2]: values(lab, path) for path in _CLASSES}


def counters(lab, cgroup):
    """Under the names of /stats/summary. Empty if the cgroup is gone."""
    names = ("cpu.stat", "memory.current") if _is_unified(lab) else ("cpuacct.usage", "memory.usage_in_bytes")
    cpu, used, table = texts = [_read(lab, cgroup, name) for name in (*names, "memory.stat")]
    if None in texts:
        return {}
    memory = {key.removeprefix("total_"): int(value) for key, value in map(str.split, table.splitlines())}
    return {
        "usageCoreNanoSeconds": int(cpu.split()[1]) * 1000 if _is_unified(lab) else int(cpu),
        "usageBytes": int(used),
        "workingSetBytes": max(0, int(used) - memory["inactive_file"]),
        "rssBytes": memory.get("rss", memory.get("anon")),
    }
