"""Resource use as the runtime reports it. Times are nanoseconds since the epoch; None is "not reported"."""

from typing import Literal

from msgspec import Struct


class CpuUsage(Struct, frozen=True, gc=False):
    time: int
    nanoseconds: int


class MemoryUsage(Struct, frozen=True, gc=False):
    time: int
    working_set: int
    usage: int | None = None
    rss: int | None = None
    available: int | None = None  # None without a limit
    page_faults: int | None = None
    major_page_faults: int | None = None


class SwapUsage(Struct, frozen=True, gc=False):
    time: int
    usage: int
    available: int | None = None


class FilesystemUsage(Struct, frozen=True, gc=False):
    time: int  # 0 until the runtime has measured it
    mountpoint: str
    used_bytes: int | None = None
    inodes_used: int | None = None


class InterfaceUsage(Struct, frozen=True, gc=False):
    name: str
    rx_bytes: int
    rx_errors: int
    tx_bytes: int
    tx_errors: int


class ContainerUsage(Struct, frozen=True):
    id: str
    cpu: CpuUsage | None = None
    memory: MemoryUsage | None = None
    swap: SwapUsage | None = None
    writable_layer: FilesystemUsage | None = None


class SandboxUsage(Struct, frozen=True):
    id: str
    cpu: CpuUsage | None = None
    memory: MemoryUsage | None = None
    network: InterfaceUsage | None = None
    process_count: int | None = None
    containers: tuple[ContainerUsage, ...] = ()


class ImageFilesystems(Struct, frozen=True):
    images: tuple[FilesystemUsage, ...]
    containers: tuple[FilesystemUsage, ...] = ()


class MetricDescriptor(Struct, frozen=True):
    name: str
    help: str = ""
    label_keys: tuple[str, ...] = ()


class Metric(Struct, frozen=True, gc=False):
    name: str
    kind: Literal["counter", "gauge"]
    value: int
    label_values: tuple[str, ...] = ()  # in the order of its descriptor's keys
    time: int = 0  # 0: measured at the call


class ContainerMetrics(Struct, frozen=True):
    id: str
    metrics: tuple[Metric, ...] = ()


class SandboxMetrics(Struct, frozen=True):
    id: str
    metrics: tuple[Metric, ...] = ()
    containers: tuple[ContainerMetrics, ...] = ()
