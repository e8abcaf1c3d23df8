"""The text of /metrics/cadvisor, with cAdvisor's names, types and labels."""

import io
from collections.abc import Callable, Iterable
from operator import attrgetter
from typing import Literal

from msgspec import Struct, structs

from nodeagent.host.seam import MachineFacts
from nodeagent.model.metrics import escape, heading
from nodeagent.stats.cadvisor.rows import Labels, Row

Kind = Literal["counter", "gauge"]
Value = float | None  # None is left out
Samples = Callable[[Row], Iterable[tuple[Labels, Value]]]


class Family(Struct, frozen=True):
    name: str  # after "container_"
    kind: Kind
    help: str
    samples: Samples
    stamped: bool = True


def _one(read: Callable[[Row], Value], labels: Labels = ()) -> Samples:
    return lambda row: ((labels, read(row)),)


def _field(path: str) -> Samples:
    return _one(attrgetter(path))


def _seconds(path: str, labels: Labels = ()) -> Samples:
    read = attrgetter(path)
    return _one(lambda row: (nanoseconds := read(row)) and nanoseconds / 1e9, labels)


def _under_quota(samples: Samples) -> Samples:
    return lambda row: samples(row) if row.details.limits and row.details.limits.cpu_quota else ()


def _limit(path: str) -> Samples:
    """No limit is shown as 0."""
    read = attrgetter(f"details.{path}")
    return _one(lambda row: (read(row) or 0) if row.details.limits else None)


def _each(path: str, label: str, key: str, field: str) -> Samples:
    parts, name, value = attrgetter(path), attrgetter(key), attrgetter(field)
    return lambda row: [(((label, name(part)),), value(part)) for part in parts(row)]


def _filesystems(field: str) -> Samples:
    return lambda row: [((("device", name),), getattr(disk, field)) for name, disk in row.filesystems]


def _faults(row: Row) -> Iterable[tuple[Labels, Value]]:
    for kind, count in (("pgfault", row.usage.page_faults), ("pgmajfault", row.usage.major_page_faults)):
        for scope in ("container", "hierarchy"):
            yield (("failure_type", kind), ("scope", scope)), count


def _stalled(resource: str, kind: str) -> Samples:
    def seconds(row: Row) -> Value:
        stall = row.pressure.get(resource, {}).get(kind)
        return stall.total / 1e6 if stall else None

    return _one(seconds)


def _counter(name: str, text: str, samples: Samples) -> Family:
    return Family(name, "counter", text, samples)


def _gauge(name: str, text: str, samples: Samples) -> Family:
    return Family(name, "gauge", text, samples)


def _fixed(name: str, text: str, samples: Samples) -> Family:
    return Family(name, "gauge", text, samples, stamped=False)


_CPU = (
    _counter(
        "cpu_usage_seconds_total", "CPU time used.", _seconds("usage.cpu_nanoseconds", (("cpu", "total"),))
    ),
    _counter("cpu_user_seconds_total", "CPU time used in user mode.", _seconds("details.user_nanoseconds")),
    _counter(
        "cpu_system_seconds_total", "CPU time used in the kernel.", _seconds("details.system_nanoseconds")
    ),
    _counter(
        "cpu_cfs_periods_total", "Quota periods in which it ran.", _under_quota(_field("details.periods"))
    ),
    _counter(
        "cpu_cfs_throttled_periods_total",
        "Quota periods in which it was throttled.",
        _under_quota(_field("details.throttled_periods")),
    ),
    _counter(
        "cpu_cfs_throttled_seconds_total",
        "Time for which it was throttled.",
        _under_quota(_seconds("details.throttled_nanoseconds")),
    ),
)
_MEMORY = (
    _gauge("memory_usage_bytes", "Memory in use, page cache included.", _field("usage.memory_usage")),
    _gauge(
        "memory_working_set_bytes", "Memory in use, less inactive page cache.", _field("usage.working_set")
    ),
    _gauge("memory_rss", "Anonymous memory, in bytes.", _field("usage.rss")),
    _gauge("memory_cache", "Page cache, in bytes.", _field("details.cache")),
    _gauge("memory_mapped_file", "Page cache that is mapped, in bytes.", _field("details.mapped_file")),
    _gauge("memory_swap", "Swap in use, in bytes.", _field("details.swap")),
    _gauge("memory_max_usage_bytes", "The most memory ever in use.", _field("details.peak_memory")),
    _counter("memory_failcnt", "Times that it reached its memory limit.", _field("details.limit_hits")),
    _counter("memory_failures_total", "Page faults.", _faults),
    _counter("oom_events_total", "Processes killed for lack of memory.", _field("details.oom_kills")),
)
_NETWORK = tuple(
    _counter(
        f"network_{direction}_{name}_total",
        f"{text} on the way {way}.",
        _each("interfaces", "interface", "name", f"{prefix}_{field}"),
    )
    for direction, way, prefix in (("receive", "in", "rx"), ("transmit", "out", "tx"))
    for name, text, field in (
        ("bytes", "Bytes", "bytes"),
        ("packets", "Packets", "packets"),
        ("packets_dropped", "Packets dropped", "dropped"),
        ("errors", "Errors", "errors"),
    )
)
_DISKS = (
    *(
        _counter(f"fs_{name}_total", text, _each("details.disks", "device", "device", field))
        for name, text, field in (
            ("reads", "Reads from a block device.", "reads"),
            ("writes", "Writes to a block device.", "writes"),
            ("reads_bytes", "Bytes read from a block device.", "read_bytes"),
            ("writes_bytes", "Bytes written to a block device.", "written_bytes"),
        )
    ),
    _gauge("fs_usage_bytes", "Space in use on a filesystem.", _filesystems("used")),
    _gauge("fs_limit_bytes", "The size of a filesystem.", _filesystems("capacity")),
    _gauge("fs_inodes_free", "Free inodes of a filesystem.", _filesystems("inodes_free")),
    _gauge("fs_inodes_total", "All inodes of a filesystem.", _filesystems("inodes")),
)
_PRESSURE = tuple(
    _counter(
        f"pressure_{resource}_{name}_seconds_total",
        f"Time in which {who} of its tasks waited for {resource}.",
        _stalled(resource, kind),
    )
    for resource in ("cpu", "memory", "io")
    for name, who, kind in (("waiting", "some", "some"), ("stalled", "all", "full"))
)
_OTHERS = (
    _gauge("processes", "Processes in the cgroup itself.", _field("details.processes")),
    _gauge("threads", "Threads in the cgroup and below it.", _field("details.threads")),
    _gauge("threads_max", "The limit on threads; 0 is none.", _limit("limits.pids")),
    _gauge(
        "last_seen", "When it was last seen, in seconds since the epoch.", _one(lambda r: r.stamp // 1000)
    ),
    _fixed(
        "start_time_seconds",
        "When it was created, in seconds since the epoch.",
        _one(lambda row: row.started_at and row.started_at // 10**9),
    ),
    _fixed("spec_cpu_shares", "Its weight in sharing the CPU.", _limit("limits.cpu_shares")),
    _fixed("spec_cpu_period", "The quota period, in microseconds.", _limit("limits.cpu_period")),
    _fixed(
        "spec_cpu_quota", "CPU time per period, in microseconds.", _under_quota(_limit("limits.cpu_quota"))
    ),
    _fixed("spec_memory_limit_bytes", "The limit on memory; 0 is none.", _limit("limits.memory")),
    _fixed(
        "spec_memory_swap_limit_bytes",
        "The limit on swap (with memory, on cgroup v1); 0 is none.",
        _limit("swap_limit"),
    ),
    _fixed("spec_memory_reservation_limit_bytes", "Memory reserved for it.", _limit("reservation")),
)

FAMILIES = {
    f"container_{family.name}": family
    for family in (*_CPU, *_MEMORY, *_NETWORK, *_DISKS, *_PRESSURE, *_OTHERS)
}


class CgroupSurvey(Struct, frozen=True):
    rows: list[Row]
    runtime_families: dict[str, Family]


def render(survey: CgroupSurvey | None, facts: MachineFacts, machine_labels: dict[str, str]) -> bytes:
    """None is a survey that failed. Takes tens of milliseconds on a full node."""
    page = io.BytesIO()
    if survey:
        labelled = [(row, _RowLabels(row)) for row in survey.rows]
        for name, family in sorted((FAMILIES | survey.runtime_families).items()):
            page.write(_family(name, family, labelled).encode(errors="replace"))
    labels = _braced(machine_labels.items())
    for name, text, sample in (
        (
            "container_scrape_error",
            "1 if the metrics could not be gathered, otherwise 0.",
            f" {int(not survey)}",
        ),
        ("machine_cpu_cores", "Logical CPUs.", f"{labels} {facts.cpus}"),
        ("machine_memory_bytes", "Memory installed.", f"{labels} {facts.memory}"),
        ("machine_swap_bytes", "Swap space.", f"{labels} {facts.swap}"),
    ):
        page.write(f"{heading(name, 'gauge', text)}{name}{sample}\n".encode(errors="replace"))
    return page.getvalue()


class _RowLabels(dict[Labels, str]):
    """The text of a row's labels together with some more, made once."""

    def __init__(self, row: Row) -> None:
        self._own = structs.asdict(row.identity).items()

    def __missing__(self, more: Labels) -> str:
        self[more] = _braced((*self._own, *more))
        return self[more]


def _braced(labels: Iterable[tuple[str, str]]) -> str:
    return "{" + ",".join(f'{name}="{escape(value)}"' for name, value in sorted(labels)) + "}"


def _family(name: str, family: Family, labelled: list[tuple[Row, _RowLabels]]) -> str:
    lines = []
    for row, labels in labelled:
        end = f" {row.stamp}\n" if family.stamped else "\n"
        for more, value in _samples(name, family, row):
            if value is not None:
                lines.append(f"{name}{labels[more]} {value}{end}")
    return heading(name, family.kind, family.help) + "".join(lines) if lines else ""


def _samples(name: str, family: Family, row: Row) -> Iterable[tuple[Labels, Value]]:
    if name not in row.reported:
        return family.samples(row)
    own = list(family.samples(row))
    if any(value is not None for _, value in own):
        return own
    return [(sample.labels, sample.value) for sample in row.reported[name]]
