"""Our requests as protobuf messages."""

from typing import Any

from msgspec.structs import asdict

from nodeagent.cri import api_pb2 as pb
from nodeagent.cri.requests import (
    ContainerConfig,
    IdRange,
    LinuxResources,
    Mount,
    Namespaces,
    RegistryAuth,
    SandboxConfig,
    Security,
    SecurityProfile,
)

_PROPAGATIONS = {
    "None": pb.PROPAGATION_PRIVATE,
    "HostToContainer": pb.PROPAGATION_HOST_TO_CONTAINER,
    "Bidirectional": pb.PROPAGATION_BIDIRECTIONAL,
}


def sandbox_config(config: SandboxConfig) -> pb.PodSandboxConfig:
    return pb.PodSandboxConfig(
        metadata=pb.PodSandboxMetadata(
            name=config.name, namespace=config.namespace, uid=config.uid, attempt=config.attempt
        ),
        hostname=config.hostname,
        log_directory=config.log_directory,
        dns_config=pb.DNSConfig(**asdict(config.dns)) if config.dns else None,
        port_mappings=[pb.PortMapping(**asdict(port)) for port in config.ports],
        labels=config.labels,
        annotations=config.annotations,
        linux=pb.LinuxPodSandboxConfig(
            cgroup_parent=config.cgroup_parent,
            security_context=pb.LinuxSandboxSecurityContext(**_shared_security(config.security)),
            sysctls=config.sysctls,
            resources=resources(config.resources) if config.resources else None,
            overhead=resources(config.overhead or LinuxResources()),
        ),
    )


def container_config(config: ContainerConfig) -> pb.ContainerConfig:
    return pb.ContainerConfig(
        metadata=pb.ContainerMetadata(name=config.name, attempt=config.attempt),
        image=pb.ImageSpec(image=config.image_id, user_specified_image=config.image),
        command=config.command,
        args=config.args,
        working_dir=config.working_dir,
        envs=[pb.KeyValue(key=key, value=value.encode()) for key, value in config.env.items()],
        mounts=[_mount(mount) for mount in config.mounts],
        devices=[pb.Device(**asdict(device)) for device in config.devices],
        CDI_devices=[pb.CDIDevice(name=name) for name in config.cdi_devices],
        labels=config.labels,
        annotations=config.annotations,
        log_path=config.log_path,
        stdin=config.stdin,
        stdin_once=config.stdin_once,
        tty=config.tty,
        stop_signal=config.stop_signal.replace("+", "PLUS").replace("-", "MINUS") or None,
        linux=pb.LinuxContainerConfig(
            resources=resources(config.resources), security_context=_container_security(config.security)
        ),
    )


def pull_request(
    reference: str, auth: RegistryAuth | None, sandbox: SandboxConfig | None, handler: str
) -> pb.PullImageRequest:
    return pb.PullImageRequest(
        image=pb.ImageSpec(image=reference, user_specified_image=reference, runtime_handler=handler),
        auth=pb.AuthConfig(**asdict(auth)) if auth else None,
        sandbox_config=sandbox_config(sandbox) if sandbox else None,
    )


def _mounted_image(mount: Mount) -> pb.ImageSpec:
    return pb.ImageSpec(
        image=mount.image_id, user_specified_image=mount.image, annotations=mount.image_annotations
    )


def _mount(mount: Mount) -> pb.Mount:
    return pb.Mount(
        container_path=mount.container_path,
        host_path=mount.host_path,
        readonly=mount.read_only,
        selinux_relabel=mount.selinux_relabel,
        propagation=_PROPAGATIONS[mount.propagation],
        recursive_read_only=mount.recursive_read_only,
        uidMappings=_mappings(mount.id_map),
        gidMappings=_mappings(mount.id_map),
        image=_mounted_image(mount) if mount.image_id else None,
        image_sub_path=mount.image_sub_path,
    )


def namespaces(wanted: Namespaces) -> pb.NamespaceOption:
    ids = _mappings(wanted.user)
    return pb.NamespaceOption(
        network=wanted.network.upper(),
        pid=wanted.pid.upper(),
        ipc=wanted.ipc.upper(),
        target_id=wanted.target_id,
        userns_options=pb.UserNamespace(mode=pb.POD if ids else pb.NODE, uids=ids, gids=ids),
    )


def _mappings(ids: IdRange | None) -> list[pb.IDMapping]:
    return [pb.IDMapping(host_id=ids.first, container_id=0, length=ids.length)] if ids else []


def resources(values: LinuxResources) -> pb.LinuxContainerResources:
    return pb.LinuxContainerResources(
        cpu_shares=values.cpu_shares,
        cpu_quota=values.cpu_quota,
        cpu_period=values.cpu_period,
        memory_limit_in_bytes=values.memory_limit,
        memory_swap_limit_in_bytes=values.memory_swap_limit,
        oom_score_adj=values.oom_score_adj,
        unified=values.unified,
        cpuset_cpus=values.cpuset_cpus,
        cpuset_mems=values.cpuset_mems,
        hugepage_limits=[
            pb.HugepageLimit(page_size=size, limit=limit) for size, limit in values.hugepage_limits.items()
        ],
    )


def _container_security(security: Security) -> pb.LinuxContainerSecurityContext:
    return pb.LinuxContainerSecurityContext(
        **_shared_security(security),
        run_as_username=security.run_as_username,
        apparmor_profile=_apparmor_name(security.apparmor) if security.apparmor else "",
        capabilities=pb.Capability(
            add_capabilities=security.add_capabilities, drop_capabilities=security.drop_capabilities
        ),
        readonly_rootfs=security.read_only_root,
        no_new_privs=security.no_new_privileges,
        masked_paths=security.masked_paths,
        readonly_paths=security.read_only_paths,
    )


def _shared_security(security: Security) -> dict[str, Any]:
    """The fields that a sandbox's and a container's security context both have."""
    return {
        "namespace_options": namespaces(security.namespaces),
        "privileged": security.privileged,
        "run_as_user": _optional(security.run_as_user),
        "run_as_group": _optional(security.run_as_group),
        "supplemental_groups": security.supplemental_groups,
        "supplemental_groups_policy": pb.Strict if security.strict_groups else pb.Merge,
        "selinux_options": pb.SELinuxOption(**asdict(security.selinux)) if security.selinux else None,
        "seccomp": _profile(security.seccomp),
        "apparmor": _profile(security.apparmor),
    }


def _apparmor_name(profile: SecurityProfile) -> str:
    names = {"RuntimeDefault": "runtime/default", "Unconfined": "unconfined"}
    return names.get(profile.type, f"localhost/{profile.localhost_ref}")


def _optional(value: int | None) -> pb.Int64Value | None:
    return None if value is None else pb.Int64Value(value=value)


def _profile(profile: SecurityProfile | None) -> pb.SecurityProfile | None:
    if profile is None:
        return None
    return pb.SecurityProfile(profile_type=profile.type, localhost_ref=profile.localhost_ref)
