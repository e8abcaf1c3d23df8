"""What is read for /metrics/cadvisor: one row for each cgroup. Reading blocks."""

import contextlib
from collections.abc import Iterable

from msgspec import Struct

from nodeagent.cri.usage import ContainerUsage
from nodeagent.host.cgroup_values import CgroupDetails, CgroupUsage, Pressure
from nodeagent.host.seam import Disk, Host, Interface

Labels = tuple[tuple[str, str], ...]


class SeriesLabels(Struct, frozen=True, gc=False):
    """The labels of every series. A pod's cgroup has no name or image, and its sandbox no container."""

    id: str  # the cgroup's path
    namespace: str = ""
    pod: str = ""
    container: str = ""
    name: str = ""  # the runtime's ID
    image: str = ""


class CgroupTarget(Struct, frozen=True, gc=False):
    identity: SeriesLabels
    started_at: int | None = None  # nanoseconds since the epoch
    network_pid: int = 0
    has_cgroup: bool = True
    network_owner: str = ""  # the ID of the container whose process that is, if it is not the row's own


class Reported(Struct, frozen=True, gc=False):
    """A sample from the runtime's own metrics."""

    labels: Labels  # besides the identity
    value: int


class Row(Struct, gc=False):
    identity: SeriesLabels
    started_at: int | None
    usage: CgroupUsage
    details: CgroupDetails = CgroupDetails()
    pressure: Pressure = {}
    interfaces: tuple[Interface, ...] = ()
    filesystems: tuple[tuple[str, Disk], ...] = ()  # with their devices' names
    reported: dict[str, list[Reported]] = {}  # by family
    stamp: int = 0  # milliseconds since the epoch


def read_row(host: Host, target: CgroupTarget, with_pressure: bool) -> Row | None:
    """None if the cgroup is gone."""
    path = target.identity.id
    machine = host.machine
    details = machine.cgroup_details(path)
    pressure = machine.cgroup_pressure(path) if with_pressure else {}
    interfaces: Iterable[Interface] = ()
    with contextlib.suppress(OSError):
        if path == "/":
            interfaces = machine.interfaces()
        elif target.network_pid and _is_still(target, machine.cgroup_of(target.network_pid)):
            interfaces = machine.interfaces_of(target.network_pid)
    # Last, since a limit that could not be read would pass for no limit.
    if (usage := host.usage.cgroup_usage(path)) is None:
        return None
    return Row(target.identity, target.started_at, usage, details, pressure, tuple(interfaces))


def _is_still(target: CgroupTarget, cgroup: str) -> bool:
    """PIDs are used again."""
    return target.network_owner in cgroup if target.network_owner else cgroup == target.identity.id


def row_from_stats(target: CgroupTarget, stats: ContainerUsage | None) -> Row:
    if not (stats and stats.cpu and (memory := stats.memory)):
        return Row(target.identity, target.started_at, CgroupUsage())
    usage = CgroupUsage(
        stats.cpu.nanoseconds,
        memory.usage,
        memory.working_set,
        memory.rss,
        memory.page_faults,
        memory.major_page_faults,
    )
    return Row(target.identity, target.started_at, usage)
