"""CRI messages from the server's side. Of a request, only what the simulation acts on is read."""

import json

from nodeagent.cri import api_pb2 as pb
from nodeagent.cri import decode, encode
from nodeagent.cri.requests import (
    ContainerConfig,
    Device,
    Mount,
    Namespaces,
    RegistryAuth,
    SandboxConfig,
    Security,
)
from nodeagent.cri.state import (
    OWNER_LABEL,
    POD_UID_LABEL,
    Handler,
    Image,
    RuntimeContainer,
    RuntimeContainerStatus,
    RuntimeInfo,
    Sandbox,
    SandboxStatus,
)
from nodeagent.cri.usage import (
    ContainerUsage,
    CpuUsage,
    FilesystemUsage,
    MemoryUsage,
    Metric,
    MetricDescriptor,
    SandboxMetrics,
    SandboxUsage,
)


def sandbox_config(message: pb.PodSandboxConfig, handler: str = "") -> SandboxConfig:
    options = message.linux.security_context.namespace_options
    return SandboxConfig(
        name=message.metadata.name,
        namespace=message.metadata.namespace,
        uid=message.metadata.uid,
        attempt=message.metadata.attempt,
        log_directory=message.log_directory,
        labels=dict(message.labels),
        cgroup_parent=message.linux.cgroup_parent,
        security=Security(
            Namespaces(
                network="node" if options.network == pb.NODE else "pod", user=decode.user_namespace(options)
            )
        ),
        runtime_handler=handler,
    )


def container_config(message: pb.ContainerConfig) -> ContainerConfig:
    return ContainerConfig(
        name=message.metadata.name,
        attempt=message.metadata.attempt,
        image_id=message.image.image,
        command=tuple(message.command),
        args=tuple(message.args),
        labels=dict(message.labels),
        annotations=dict(message.annotations),
        log_path=message.log_path,
        resources=decode.resources(message.linux.resources),
        mounts=tuple(
            Mount(each.container_path, each.host_path, image_id=each.image.image) for each in message.mounts
        ),
        devices=tuple(
            Device(each.container_path, each.host_path, each.permissions) for each in message.devices
        ),
        cdi_devices=tuple(each.name for each in message.CDI_devices),
    )


def registry_auth(message: pb.AuthConfig) -> RegistryAuth:
    return RegistryAuth(message.username, message.password, message.identity_token, message.registry_token)


def status(info: RuntimeInfo) -> pb.StatusResponse:
    conditions = [
        pb.RuntimeCondition(type="RuntimeReady", status=info.ready),
        pb.RuntimeCondition(type="NetworkReady", status=info.network_ready, message=info.network_message),
    ]
    settings = {"sandboxImage": info.sandbox_image, "containerdRootDir": info.root_dir, "enableCDI": info.cdi}
    return pb.StatusResponse(
        status=pb.RuntimeStatus(conditions=conditions),
        info={"config": json.dumps(settings)},
        runtime_handlers=map(_handler, info.handlers),
        features=pb.RuntimeFeatures(supplemental_groups_policy=info.supplemental_groups_policy),
    )


def sandbox(value: Sandbox) -> pb.PodSandbox:
    return pb.PodSandbox(
        id=value.id,
        metadata=pb.PodSandboxMetadata(
            name=value.name, namespace=value.namespace, uid=value.uid, attempt=value.attempt
        ),
        state=pb.SANDBOX_READY if value.ready else pb.SANDBOX_NOTREADY,
        created_at=value.created_at,
        labels={OWNER_LABEL: value.owner} if value.owner else {},
        runtime_handler=value.runtime_handler,
    )


def sandbox_status(value: SandboxStatus, verbose: bool) -> pb.PodSandboxStatusResponse:
    """No pid, here or for a container: another process would take it for one of the real machine's."""
    first, *others = value.ips or ("",)
    details = {"image": value.image, "config": {"linux": {"cgroup_parent": value.cgroup_parent}}}
    options = encode.namespaces(Namespaces(user=value.user_namespace))
    return pb.PodSandboxStatusResponse(
        status=pb.PodSandboxStatus(
            id=value.id,
            state=pb.SANDBOX_READY if value.ready else pb.SANDBOX_NOTREADY,
            network=pb.PodSandboxNetworkStatus(ip=first, additional_ips=[pb.PodIP(ip=ip) for ip in others]),
            linux=pb.LinuxPodSandboxStatus(namespaces=pb.Namespace(options=options)),
            runtime_handler=value.runtime_handler,
        ),
        info={"info": json.dumps(details)} if verbose else {},
    )


def container(value: RuntimeContainer) -> pb.Container:
    return pb.Container(
        id=value.id,
        pod_sandbox_id=value.sandbox_id,
        metadata=pb.ContainerMetadata(name=value.name, attempt=value.attempt),
        image_ref=value.image_id,
        state=f"CONTAINER_{value.state.upper()}",
        created_at=value.created_at,
        labels={POD_UID_LABEL: value.pod_uid} if value.pod_uid else {},
    )


def container_status(value: RuntimeContainerStatus) -> pb.ContainerStatus:
    return pb.ContainerStatus(
        id=value.id,
        metadata=pb.ContainerMetadata(name=value.name, attempt=value.attempt),
        state=f"CONTAINER_{value.state.upper()}",
        created_at=value.created_at,
        started_at=value.started_at,
        finished_at=value.finished_at,
        exit_code=value.exit_code,
        image=pb.ImageSpec(image=value.image),
        image_ref=value.image_ref,
        reason=value.reason,
        message=value.message,
        annotations=value.annotations,
        log_path=value.log_path,
        resources=pb.ContainerResources(linux=encode.resources(value.resources) if value.resources else None),
        mounts=[pb.Mount(image=pb.ImageSpec(image=image_id)) for image_id in value.mounted_images],
    )


def image(value: Image) -> pb.Image:
    return pb.Image(
        id=value.id,
        repo_tags=value.tags,
        repo_digests=value.digests,
        size=value.size,
        uid=None if value.uid is None else pb.Int64Value(value=value.uid),
        username=value.username,
        pinned=value.pinned,
        spec=pb.ImageSpec(runtime_handler=value.handler) if value.handler else None,
    )


def sandbox_usage(value: SandboxUsage) -> pb.PodSandboxStats:
    linux = pb.LinuxPodSandboxStats(
        cpu=_cpu(value.cpu),
        memory=_memory(value.memory),
        process=pb.ProcessUsage(process_count=_number(value.process_count)),
        containers=map(container_usage, value.containers),
    )
    if network := value.network:
        interface = linux.network.default_interface
        interface.name = network.name
        interface.rx_bytes.value, interface.rx_errors.value = network.rx_bytes, network.rx_errors
        interface.tx_bytes.value, interface.tx_errors.value = network.tx_bytes, network.tx_errors
    return pb.PodSandboxStats(attributes=pb.PodSandboxAttributes(id=value.id), linux=linux)


def container_usage(value: ContainerUsage) -> pb.ContainerStats:
    return pb.ContainerStats(
        attributes=pb.ContainerAttributes(id=value.id),
        cpu=_cpu(value.cpu),
        memory=_memory(value.memory),
        writable_layer=filesystem(value.writable_layer) if value.writable_layer else None,
    )


def filesystem(value: FilesystemUsage) -> pb.FilesystemUsage:
    return pb.FilesystemUsage(
        timestamp=value.time,
        fs_id=pb.FilesystemIdentifier(mountpoint=value.mountpoint),
        used_bytes=_number(value.used_bytes),
        inodes_used=_number(value.inodes_used),
    )


def metric_descriptor(value: MetricDescriptor) -> pb.MetricDescriptor:
    return pb.MetricDescriptor(name=value.name, help=value.help, label_keys=value.label_keys)


def sandbox_metrics(value: SandboxMetrics) -> pb.PodSandboxMetrics:
    containers = [
        pb.ContainerMetrics(container_id=each.id, metrics=map(_metric, each.metrics))
        for each in value.containers
    ]
    return pb.PodSandboxMetrics(
        pod_sandbox_id=value.id, metrics=map(_metric, value.metrics), container_metrics=containers
    )


def _metric(value: Metric) -> pb.Metric:
    return pb.Metric(
        name=value.name,
        timestamp=value.time,
        metric_type=value.kind.upper(),
        label_values=value.label_values,
        value=_number(value.value),
    )


def _handler(value: Handler) -> pb.RuntimeHandler:
    features = pb.RuntimeHandlerFeatures(
        recursive_read_only_mounts=value.recursive_read_only_mounts, user_namespaces=value.user_namespaces
    )
    return pb.RuntimeHandler(name=value.name, features=features)


def _cpu(value: CpuUsage | None) -> pb.CpuUsage | None:
    if value is None:
        return None
    return pb.CpuUsage(timestamp=value.time, usage_core_nano_seconds=_number(value.nanoseconds))


def _memory(value: MemoryUsage | None) -> pb.MemoryUsage | None:
    if value is None:
        return None
    return pb.MemoryUsage(
        timestamp=value.time,
        working_set_bytes=_number(value.working_set),
        available_bytes=_number(value.available or 0),  # as containerd says "no limit"
        usage_bytes=_number(value.usage),
        rss_bytes=_number(value.rss),
        page_faults=_number(value.page_faults),
        major_page_faults=_number(value.major_page_faults),
    )


def _number(value: int | None) -> pb.UInt64Value | None:
    return None if value is None else pb.UInt64Value(value=value)
