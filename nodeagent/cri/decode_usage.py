"""The runtime's protobuf figures as our values. A zero that only means "not measured" becomes None."""

from sys import intern

from nodeagent.cri import api_pb2 as pb
from nodeagent.cri.usage import (
    ContainerMetrics,
    ContainerUsage,
    CpuUsage,
    FilesystemUsage,
    ImageFilesystems,
    InterfaceUsage,
    MemoryUsage,
    Metric,
    SandboxMetrics,
    SandboxUsage,
    SwapUsage,
)


def sandbox(message: pb.PodSandboxStats) -> SandboxUsage:
    linux = message.linux
    return SandboxUsage(
        id=intern(message.attributes.id),
        cpu=_cpu(linux.cpu),
        memory=_memory(linux.memory),
        network=_interface(linux.network.default_interface),
        process_count=linux.process.process_count.value if linux.process.HasField("process_count") else None,
        containers=tuple(map(container, linux.containers)),
    )


def container(message: pb.ContainerStats) -> ContainerUsage:
    return ContainerUsage(
        id=intern(message.attributes.id),
        cpu=_cpu(message.cpu),
        memory=_memory(message.memory),
        swap=_swap(message.swap) if message.HasField("swap") else None,
        writable_layer=_filesystem(message.writable_layer) if message.HasField("writable_layer") else None,
    )


def image_filesystems(message: pb.ImageFsInfoResponse) -> ImageFilesystems:
    return ImageFilesystems(
        images=tuple(map(_filesystem, message.image_filesystems)),
        containers=tuple(map(_filesystem, message.container_filesystems)),
    )


def sandbox_metrics(message: pb.PodSandboxMetrics) -> SandboxMetrics:
    containers = (
        ContainerMetrics(each.container_id, tuple(map(_metric, each.metrics)))
        for each in message.container_metrics
    )
    return SandboxMetrics(message.pod_sandbox_id, tuple(map(_metric, message.metrics)), tuple(containers))


def _metric(message: pb.Metric) -> Metric:
    return Metric(
        name=intern(message.name),
        kind="counter" if message.metric_type == pb.COUNTER else "gauge",
        value=message.value.value,
        label_values=tuple(map(intern, message.label_values)),
        time=message.timestamp,
    )


def _cpu(message: pb.CpuUsage) -> CpuUsage | None:
    # A container that has just exited can show a zeroed counter.
    time, nanoseconds = message.timestamp, message.usage_core_nano_seconds.value
    return CpuUsage(time, nanoseconds) if time and nanoseconds else None


def _memory(message: pb.MemoryUsage) -> MemoryUsage | None:
    working_set, usage = message.working_set_bytes.value, message.usage_bytes.value
    if not (message.timestamp and message.HasField("working_set_bytes") and (working_set or usage)):
        return None
    return MemoryUsage(
        time=message.timestamp,
        working_set=working_set,
        usage=usage or None,
        rss=message.rss_bytes.value if message.HasField("rss_bytes") else None,
        available=message.available_bytes.value or None,
        page_faults=message.page_faults.value if message.HasField("page_faults") else None,
        major_page_faults=message.major_page_faults.value if message.HasField("major_page_faults") else None,
    )


def _swap(message: pb.SwapUsage) -> SwapUsage | None:
    if not (message.timestamp and message.HasField("swap_usage_bytes")):
        return None
    available = message.swap_available_bytes.value if message.HasField("swap_available_bytes") else None
    return SwapUsage(message.timestamp, message.swap_usage_bytes.value, available)


def _filesystem(message: pb.FilesystemUsage) -> FilesystemUsage:
    mountpoint = intern(message.fs_id.mountpoint)
    used, inodes = message.used_bytes.value, message.inodes_used.value
    if not (message.timestamp and (used or inodes)):
        return FilesystemUsage(0, mountpoint)
    return FilesystemUsage(message.timestamp, mountpoint, used, inodes or None)


def _interface(message: pb.NetworkInterfaceUsage) -> InterfaceUsage | None:
    if not message.name:
        return None
    return InterfaceUsage(
        name=intern(message.name),
        rx_bytes=message.rx_bytes.value,
        rx_errors=message.rx_errors.value,
        tx_bytes=message.tx_bytes.value,
        tx_errors=message.tx_errors.value,
    )
