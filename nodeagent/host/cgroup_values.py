"""What a cgroup is called, given and found to use, alike for both versions and both drivers."""

from typing import Literal

from msgspec import Struct

CgroupName = tuple[str, ...]  # ("kubepods", "burstable", "pod<uid>")
DEFAULT_PERIOD = 100_000  # the kernel's, in microseconds


class CgroupLimits(Struct, frozen=True):
    """None is no limit."""

    cpu_shares: int = 2
    cpu_quota: int | None = None  # microseconds per period
    cpu_period: int = DEFAULT_PERIOD
    memory: int | None = None
    pids: int | None = None
    huge_pages: dict[int, int] = {}  # bytes, by page size. Other sizes stay as they are
    memory_min: int | None = None  # cgroup v2 only. None stays as it is


class DaemonLimits(Struct, frozen=True):
    """For a cgroup that is not ours: None stays as it is."""

    cpu_shares: int | None = None
    memory: int | None = None
    pids: int | None = None
    huge_pages: dict[int, int] = {}
    memory_min: int | None = None


class CgroupUsage(Struct, frozen=True):
    cpu_nanoseconds: int | None = None
    memory_usage: int | None = None
    working_set: int | None = None
    rss: int | None = None
    page_faults: int | None = None
    major_page_faults: int | None = None
    memory_limit: int | None = None


class Stall(Struct, frozen=True, gc=False):
    """Time lost waiting for a resource. The names are the kernel's, and those of /stats/summary."""

    total: int  # microseconds
    avg10: float  # percent of the last 10 s
    avg60: float
    avg300: float


Pressure = dict[str, dict[str, Stall]]  # by "cpu", "memory" or "io", then by "some" or "full"


class DiskTraffic(Struct, frozen=True, gc=False):
    device: str
    reads: int
    writes: int
    read_bytes: int
    written_bytes: int


class CgroupDetails(Struct, frozen=True, gc=False):
    """What only dashboards ask about. None is "not known", or no limit."""

    limits: CgroupLimits | None = None  # None without the CPU controller
    user_nanoseconds: int | None = None
    system_nanoseconds: int | None = None
    periods: int | None = None
    throttled_periods: int | None = None
    throttled_nanoseconds: int | None = None
    cache: int | None = None
    mapped_file: int | None = None
    swap: int | None = None
    peak_memory: int | None = None
    limit_hits: int | None = None
    oom_kills: int | None = None
    swap_limit: int | None = None  # on v1, of memory and swap together
    reservation: int | None = None
    processes: int | None = None  # its own, not those of the cgroups below
    threads: int | None = None
    disks: tuple[DiskTraffic, ...] = ()


def cgroup_path(name: CgroupName, driver: Literal["cgroupfs", "systemd"]) -> str:
    return expand_slice(slice_name(name)) if driver == "systemd" else "/" + "/".join(name)


def cgroup_name(path: str, driver: Literal["cgroupfs", "systemd"]) -> CgroupName:
    """Of a path in the settings. As in the kubelet, only its last part counts under systemd."""
    parts = [part for part in path.split("/") if part]
    if driver == "systemd" and parts:
        parts = [part.replace("_", "-") for part in parts[-1].removesuffix(".slice").split("-") if part]
    return tuple(parts)


def hugetlb_name(page_size: int) -> str:
    """As the kernel and CRI write it: 64KB, 2MB, 1GB."""
    unit, shift = next(each for each in (("GB", 30), ("MB", 20), ("KB", 10)) if page_size >> each[1])
    return f"{page_size >> shift}{unit}"


def slice_name(name: CgroupName) -> str:
    """A dash in a slice's name means nesting, so dashes within a part become underscores."""
    return ("-".join(part.replace("-", "_") for part in name) or "-") + ".slice"


def slice_part(unit: str) -> str:
    """The last part of the name that a slice was made from."""
    return unit.removesuffix(".slice").rpartition("-")[2].replace("_", "-")


def expand_slice(unit: str) -> str:
    """`a-b.slice` lives at `/a.slice/a-b.slice`."""
    parts = [part for part in unit.removesuffix(".slice").split("-") if part]
    return "/" + "/".join("-".join(parts[: depth + 1]) + ".slice" for depth in range(len(parts)))


def as_path(cgroup: str) -> str:
    """The path of a cgroup given as a path, as a slice, or in runc's form `slice:prefix:id`."""
    if cgroup.count(":") == 2 and cgroup.partition(":")[0].endswith(".slice"):
        parent, prefix, name = cgroup.split(":")
        return f"{as_path(parent).rstrip('/')}/{prefix}-{name}.scope"
    if cgroup.endswith(".slice") and "/" not in cgroup:
        return expand_slice(cgroup)
    return "/" + cgroup.strip("/")
