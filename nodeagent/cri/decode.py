"""The runtime's protobuf messages, as our values."""

from sys import intern

from nodeagent.cri import api_pb2 as pb
from nodeagent.cri import verbose
from nodeagent.cri.dialects import dialect_named
from nodeagent.cri.requests import IdRange, LinuxResources
from nodeagent.cri.state import (
    OWNER_LABEL,
    POD_UID_LABEL,
    TERMINATION_PATH_ANNOTATION,
    ContainerState,
    ContainerUser,
    Handler,
    Image,
    RuntimeContainer,
    RuntimeContainerStatus,
    RuntimeInfo,
    Sandbox,
    SandboxStatus,
)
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

_STATES: dict[int, ContainerState] = {
    pb.CONTAINER_CREATED: "created",
    pb.CONTAINER_RUNNING: "running",
    pb.CONTAINER_EXITED: "exited",
}


def runtime_info(
    version: pb.VersionResponse, status: pb.StatusResponse, config: pb.RuntimeConfigResponse
) -> RuntimeInfo:
    settings = verbose.runtime_settings(status.info)
    driver = settings.cgroup_driver
    if config.HasField("linux"):  # an absent one would read as SYSTEMD, which is 0
        driver = "systemd" if config.linux.cgroup_driver == pb.SYSTEMD else "cgroupfs"
    conditions = {condition.type: condition for condition in status.status.conditions}
    network = conditions.get("NetworkReady", pb.RuntimeCondition())
    return RuntimeInfo(
        name=version.runtime_name,
        version=version.runtime_version,
        ready=conditions.get("RuntimeReady", pb.RuntimeCondition()).status,
        network_ready=network.status,
        network_message=network.message or network.reason,
        network_reason=network.reason,
        cgroup_driver=driver,
        sandbox_image=settings.sandbox_image,
        root_dir=settings.containerd_root_dir,
        supplemental_groups_policy=status.features.supplemental_groups_policy,
        recursive_read_only_mounts=any(
            handler.features.recursive_read_only_mounts
            for handler in status.runtime_handlers
            if not handler.name
        ),
        handlers=tuple(sorted(map(_handler, status.runtime_handlers), key=lambda handler: handler.name)),
        cdi=settings.enable_cdi or dialect_named(version.runtime_name).always_has_cdi,
    )


def sandbox(message: pb.PodSandbox, known: Sandbox | None) -> Sandbox:
    """Only its readiness can change, so `known` is returned where that is the same."""
    ready = message.state == pb.SANDBOX_READY
    if known and known.ready == ready:
        return known
    metadata = message.metadata
    return Sandbox(
        id=intern(message.id),
        name=metadata.name,
        namespace=intern(metadata.namespace),
        uid=intern(metadata.uid),
        attempt=metadata.attempt,
        ready=ready,
        created_at=message.created_at,
        owner=intern(message.labels.get(OWNER_LABEL, "")),
        runtime_handler=intern(message.runtime_handler),
        has_uid_label=POD_UID_LABEL in message.labels,
    )


def container(message: pb.Container, known: RuntimeContainer | None) -> RuntimeContainer:
    """Only its state can change, so `known` is returned where that is the same."""
    state = _STATES.get(message.state, "unknown")
    if known and known.state == state:
        return known
    return RuntimeContainer(
        id=intern(message.id),
        sandbox_id=intern(message.pod_sandbox_id),
        name=intern(message.metadata.name),
        attempt=message.metadata.attempt,
        state=state,
        created_at=message.created_at,
        image_id=intern(message.image_id or message.image_ref),
        pod_uid=intern(message.labels.get(POD_UID_LABEL, "")),
    )


def sandbox_status(message: pb.PodSandboxStatus, details: verbose.Details) -> SandboxStatus:
    ready = message.state == pb.SANDBOX_READY
    addresses = (message.network.ip, *(other.ip for other in message.network.additional_ips))
    return SandboxStatus(
        id=intern(message.id),
        ready=ready,
        ips=tuple(filter(None, addresses)),
        pid=details.pid if ready else 0,
        image=details.image,
        cgroup_parent=details.cgroup_parent,
        runtime_handler=intern(message.runtime_handler),
        user_namespace=user_namespace(message.linux.namespaces.options),
    )


def container_status(message: pb.ContainerStatus, details: verbose.Details) -> RuntimeContainerStatus:
    state = _STATES.get(message.state, "unknown")
    return RuntimeContainerStatus(
        id=intern(message.id),
        name=intern(message.metadata.name),
        attempt=message.metadata.attempt,
        state=state,
        created_at=message.created_at,
        started_at=max(message.started_at, 0),  # for "never", CRI-O gives Go's year 1
        finished_at=max(message.finished_at, 0),
        exit_code=message.exit_code,
        reason=intern(message.reason),
        message=message.message,
        image=intern(message.image.image),
        image_ref=intern(message.image_ref),
        log_path=message.log_path,
        annotations={intern(key): value for key, value in message.annotations.items()},
        user=_user(message.user.linux) if message.user.HasField("linux") else None,
        pid=details.pid if state == "running" else 0,
        resources=resources(message.resources.linux) if message.resources.HasField("linux") else None,
        mounted_images=tuple(intern(mount.image.image) for mount in message.mounts if mount.image.image),
        termination_file=_termination_file(message),
        stop_signal=_signal(message.stop_signal),
    )


def _signal(number: int) -> str:
    if number == pb.RUNTIME_DEFAULT or number not in pb.Signal.values():
        return ""
    return intern(pb.Signal.Name(number).replace("PLUS", "+").replace("MINUS", "-"))


def _termination_file(message: pb.ContainerStatus) -> str:
    inside = message.annotations.get(TERMINATION_PATH_ANNOTATION, "").lstrip("/")
    mounts = (mount for mount in reversed(message.mounts) if mount.container_path.lstrip("/") == inside)
    return next((mount.host_path for mount in mounts), "") if inside else ""


def image(message: pb.Image) -> Image:
    return Image(
        id=intern(message.id),
        tags=tuple(message.repo_tags),
        digests=tuple(message.repo_digests),
        size=message.size,
        pinned=message.pinned,
        uid=message.uid.value if message.HasField("uid") else None,
        username=message.username,
        handler=intern(message.spec.runtime_handler),
    )


def resources(message: pb.LinuxContainerResources) -> LinuxResources:
    return LinuxResources(
        cpu_shares=message.cpu_shares,
        cpu_quota=message.cpu_quota,
        cpu_period=message.cpu_period,
        memory_limit=message.memory_limit_in_bytes,
        cpuset_cpus=message.cpuset_cpus,
        cpuset_mems=message.cpuset_mems,
    )


def user_namespace(message: pb.NamespaceOption) -> IdRange | None:
    options = message.userns_options
    if options.mode != pb.POD or not options.uids:
        return None
    return IdRange(options.uids[0].host_id, options.uids[0].length)


def _handler(message: pb.RuntimeHandler) -> Handler:
    return Handler(
        message.name, message.features.recursive_read_only_mounts, message.features.user_namespaces
    )


def _user(message: pb.LinuxContainerUser) -> ContainerUser:
    return ContainerUser(message.uid, message.gid, tuple(message.supplemental_groups))


def sandbox_usage(message: pb.PodSandboxStats) -> SandboxUsage:
    linux = message.linux
    return SandboxUsage(
        id=intern(message.attributes.id),
        cpu=_cpu(linux.cpu),
        memory=_memory(linux.memory),
        network=_interface(linux.network),
        process_count=linux.process.process_count.value if linux.process.HasField("process_count") else None,
        containers=tuple(map(container_usage, linux.containers)),
    )


def container_usage(message: pb.ContainerStats) -> ContainerUsage:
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


def _interface(network: pb.NetworkUsage) -> InterfaceUsage | None:
    # CRI-O's default is whichever comes first: loopback. Tunnels that the kernel adds can come next.
    usable = [
        each for each in (network.default_interface, *network.interfaces) if each.name not in ("", "lo")
    ]
    if not usable:
        return None
    message = next((each for each in usable if each.name == "eth0"), usable[0])
    return InterfaceUsage(
        name=intern(message.name),
        rx_bytes=message.rx_bytes.value,
        rx_errors=message.rx_errors.value,
        tx_bytes=message.tx_bytes.value,
        tx_errors=message.tx_errors.value,
    )
