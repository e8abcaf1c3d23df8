"""What we ask the runtime to make."""

from typing import Literal

from msgspec import Struct

NamespaceMode = Literal["pod", "container", "node"]


class IdRange(Struct, frozen=True):
    """Host IDs that stand for a user namespace's IDs from 0 up, for users and groups alike."""

    first: int
    length: int


class Namespaces(Struct, frozen=True):
    network: NamespaceMode = "pod"
    pid: NamespaceMode | Literal["target"] = "container"
    ipc: NamespaceMode = "pod"
    target_id: str = ""  # the container whose processes "target" shares
    user: IdRange | None = None  # None: the host's users


class SecurityProfile(Struct, frozen=True):
    """A seccomp or AppArmor profile."""

    type: Literal["RuntimeDefault", "Unconfined", "Localhost"]
    localhost_ref: str = ""


class SELinux(Struct, frozen=True):
    user: str = ""
    role: str = ""
    type: str = ""
    level: str = ""


class Security(Struct, frozen=True):
    """A sandbox uses the fields down to `apparmor`."""

    namespaces: Namespaces = Namespaces()
    privileged: bool = False
    run_as_user: int | None = None
    run_as_group: int | None = None
    supplemental_groups: tuple[int, ...] = ()
    strict_groups: bool = False
    selinux: SELinux | None = None
    seccomp: SecurityProfile | None = None
    apparmor: SecurityProfile | None = None
    run_as_username: str = ""
    add_capabilities: tuple[str, ...] = ()
    drop_capabilities: tuple[str, ...] = ()
    read_only_root: bool = False
    no_new_privileges: bool = False
    masked_paths: tuple[str, ...] = ()
    read_only_paths: tuple[str, ...] = ()


class LinuxResources(Struct, frozen=True):
    """0 leaves a value unset."""

    cpu_shares: int = 0
    cpu_quota: int = 0
    cpu_period: int = 0
    memory_limit: int = 0
    memory_swap_limit: int = 0
    oom_score_adj: int = 0
    unified: dict[str, str] = {}
    cpuset_cpus: str = ""  # such as "0-3,8"
    cpuset_mems: str = ""
    hugepage_limits: dict[str, int] = {}  # bytes, by the cgroup's name for the page size, such as "2MB"


class Dns(Struct, frozen=True):
    servers: tuple[str, ...] = ()
    searches: tuple[str, ...] = ()
    options: tuple[str, ...] = ()


class PortMapping(Struct, frozen=True):
    protocol: Literal["TCP", "UDP", "SCTP"]
    container_port: int
    host_port: int = 0
    host_ip: str = ""


class SandboxConfig(Struct, frozen=True):
    name: str
    namespace: str
    uid: str
    attempt: int = 0
    hostname: str = ""
    log_directory: str = ""
    dns: Dns | None = None
    ports: tuple[PortMapping, ...] = ()
    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}
    cgroup_parent: str = ""
    security: Security = Security()
    sysctls: dict[str, str] = {}
    resources: LinuxResources | None = None
    overhead: LinuxResources | None = None
    runtime_handler: str = ""  # empty: the default one


class Mount(Struct, frozen=True):
    container_path: str
    host_path: str
    read_only: bool = False
    propagation: Literal["None", "HostToContainer", "Bidirectional"] = "None"
    recursive_read_only: bool = False
    selinux_relabel: bool = False
    id_map: IdRange | None = None
    image_id: str = ""  # mounted instead of `host_path`, which is then empty
    image: str = ""  # as the manifest wrote it
    image_annotations: dict[str, str] = {}
    image_sub_path: str = ""  # containerd ignores it before 2.2


class Device(Struct, frozen=True):
    container_path: str
    host_path: str
    permissions: str  # letters of "rwm"


class ContainerConfig(Struct, frozen=True):
    name: str
    image_id: str
    image: str = ""  # as the manifest wrote it
    attempt: int = 0
    command: tuple[str, ...] = ()
    args: tuple[str, ...] = ()
    working_dir: str = ""
    env: dict[str, str] = {}
    mounts: tuple[Mount, ...] = ()
    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}
    log_path: str = ""  # relative to the sandbox's log directory
    stdin: bool = False
    stdin_once: bool = False
    tty: bool = False
    resources: LinuxResources = LinuxResources()
    security: Security = Security()
    devices: tuple[Device, ...] = ()
    cdi_devices: tuple[str, ...] = ()  # ignored unless `RuntimeInfo.cdi`
    stop_signal: str = ""  # as a pod writes it, such as "SIGRTMIN+1"; empty: the image's


class RegistryAuth(Struct, frozen=True):
    username: str = ""
    password: str = ""
    identity_token: str = ""
    registry_token: str = ""

    def __repr__(self) -> str:
        return "RegistryAuth(...)"  # never in a log or a traceback
