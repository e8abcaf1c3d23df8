"""What a cgroup is called, given and found to use, alike for both versions and both drivers."""

from msgspec import Struct

CgroupName = tuple[str, ...]  # ("kubepods", "burstable", "pod<uid>")


class CgroupLimits(Struct, frozen=True):
    """None is no limit."""

    cpu_shares: int = 2
    cpu_quota: int | None = None  # microseconds per period
    cpu_period: int = 100_000
    memory: int | None = None
    pids: int | None = None


class CgroupUsage(Struct, frozen=True):
    cpu_nanoseconds: int | None = None
    memory_usage: int | None = None
    working_set: int | None = None
    rss: int | None = None
    page_faults: int | None = None
    major_page_faults: int | None = None
    memory_limit: int | None = None
