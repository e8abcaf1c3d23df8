"""The settings that the agent acts on, as typed values. Durations are in seconds, sizes in bytes."""

from typing import Literal

from msgspec import Struct, field

from nodeagent.model.node import Taint

Mode = Literal["act", "observe", "simulate"]
CgroupDriver = Literal["cgroupfs", "systemd"]

# The resources of which a hard threshold, too, is kept from pods.
EVICTION_SIGNALS = {
    "memory": "memory.available",
    "ephemeral-storage": "nodefs.available",
    "pid": "pid.available",
}


class ServerSettings(Struct, frozen=True):
    enabled: bool = True
    address: str = "0.0.0.0"
    port: int = 10250
    read_only_port: int = 0  # 0: closed
    healthz_address: str = "127.0.0.1"
    healthz_port: int = 10248  # 0: closed
    cert_dir: str = "/var/lib/kubelet/pki"
    cert_file: str = ""  # empty: a self-signed pair in cert_dir
    key_file: str = ""
    tls_min_version: str = ""
    tls_cipher_suites: tuple[str, ...] = ()
    client_ca_file: str = ""
    anonymous: bool = False
    anonymous_chosen: bool = False  # a file or flag, not a default, turned anonymous access on
    read_only_port_chosen: bool = False
    debugging_handlers: bool = True
    system_logs: bool = True  # /logs/
    system_log_query: bool = False
    token_review: bool = False
    token_cache_time: float = 120.0
    access_review: bool = False  # authorization.mode is Webhook
    fine_grained_rights: bool = True  # the gate KubeletFineGrainedAuthz
    allowed_cache_time: float = 300.0
    denied_cache_time: float = 30.0
    stream_idle_timeout: float = 4 * 3600.0
    max_open_files: int = 1_000_000


class ImageGcSettings(Struct, frozen=True):
    high_percent: int = 85
    low_percent: int = 80
    minimum_age: float = 120.0
    maximum_age: float = 0.0  # 0: off
    keep: tuple[str, ...] = ()


class PullSettings(Struct, frozen=True):
    max_parallel: int = 1  # 0: no limit
    qps: int = 5  # 0: no limit
    burst: int = 10
    provider_config: str = ""  # empty: no credential providers
    provider_bin_dir: str = ""
    verification_policy: str = ""  # empty: the gate KubeletEnsureSecretPulledImages is off
    verification_allowlist: tuple[str, ...] = ()


class Reserved(Struct, frozen=True):
    """systemReserved plus kubeReserved."""

    millicores: int = 0
    memory: int = 0
    ephemeral_storage: int = 0
    pids: int = 0


class ReservedCgroup(Struct, frozen=True):
    """A cgroup of daemons that is held to what is reserved for them. None: that is not limited."""

    kind: Literal["system", "kube"]
    path: str
    compressible: bool = False  # only CPU is enforced
    millicores: int | None = None
    memory: int | None = None
    pids: int | None = None
    is_empty: bool = False  # nothing at all is reserved, which is a mistake


class CgroupSettings(Struct, frozen=True):
    driver: CgroupDriver = "cgroupfs"
    root: str = ""
    per_qos: bool = True
    enforce_allocatable: bool = True  # enforceNodeAllocatable holds "pods"
    cfs_quota: bool = True
    cfs_period_us: int = 100_000
    pod_pids_limit: int = -1
    limited_swap: bool = False
    single_process_oom_kill: bool | None = None  # None: what the cgroup version does
    reserved: Reserved = Reserved()
    reserved_cgroups: tuple[ReservedCgroup, ...] = ()  # those that enforceNodeAllocatable names
    qos_reserved_percent: int | None = None  # of memory; None without the gate QOSReserved
    memory_throttling_factor: float | None = None  # None without the gate MemoryQoS
    kubelet_cgroup: str = ""
    system_cgroup: str = ""
    runtime_cgroup: str = ""


class CpuManagerSettings(Struct, frozen=True):
    is_static: bool = False
    reserved: frozenset[int] = frozenset()  # reservedSystemCPUs
    reserved_count: int = 0  # all reserved CPU, rounded up
    reconcile_period: float = 10.0
    full_pcpus_only: bool = False
    strict_reservation: bool = False
    distribute_across_numa: bool = False
    distribute_across_cores: bool = False
    prefer_uncore_cache: bool = False
    align_by_socket: bool = False


class MemoryManagerSettings(Struct, frozen=True):
    is_static: bool = False
    reserved: dict[int, dict[str, int]] = {}  # by NUMA node and resource


class TopologyManagerSettings(Struct, frozen=True):
    policy: str = "none"
    scope: str = "container"
    prefer_closest: bool = False
    max_numa_nodes: int = 8


class ResourceManagerSettings(Struct, frozen=True):
    cpu: CpuManagerSettings = CpuManagerSettings()
    memory: MemoryManagerSettings = MemoryManagerSettings()
    topology: TopologyManagerSettings = TopologyManagerSettings()

    @property
    def is_on(self) -> bool:
        return self.cpu.is_static or self.memory.is_static or self.topology.policy != "none"


class LogSettings(Struct, frozen=True):
    directory: str = "/var/log/pods"
    max_size: int = 10 << 20
    max_files: int = 5
    monitor_interval: float = 10.0


class PodSettings(Struct, frozen=True):
    static_path: str = ""
    sync_period: float = 60.0  # at which CSI volumes are published again, if their driver asks for that
    file_check_interval: float = 20.0
    static_url: str = ""
    static_url_headers: tuple[tuple[str, str], ...] = ()
    http_check_interval: float = 20.0
    max_pods: int = 110
    pods_per_core: int = 0
    pod_cidr: str = ""
    resolv_conf: str = "/etc/resolv.conf"
    cluster_domain: str = ""
    cluster_dns: tuple[str, ...] = ()
    allowed_unsafe_sysctls: tuple[str, ...] = ()
    seccomp_default: bool = False
    first_restart_delay: float = 10.0
    max_restart_delay: float = 300.0
    dead_containers_kept: int = 1  # per container; negative: all
    ids_per_pod: int = 65536


class Threshold(Struct, frozen=True):
    """An amount of a resource: a count (bytes, inodes, PIDs) or a fraction of its capacity."""

    text: str  # as the user wrote it
    count: int = 0
    fraction: float = 0.0

    def of(self, capacity: int) -> int:
        return self.count or int(capacity * self.fraction)


class EvictionSettings(Struct, frozen=True):
    """Maps are keyed by signal, and leave out thresholds that are turned off."""

    hard: dict[str, Threshold] = field(default_factory=dict)
    soft: dict[str, Threshold] = field(default_factory=dict)
    soft_grace: dict[str, float] = field(default_factory=dict)
    minimum_reclaim: dict[str, Threshold] = field(default_factory=dict)
    transition_period: float = 300.0
    max_pod_grace: int = 0
    storage_limits: bool = True  # localStorageCapacityIsolation
    volume_stats_period: float = 60.0
    evict_static_pods: bool = False
    allow_overrides: bool = False


class Reservation(Struct, frozen=True):
    """A setting that keeps some of a resource from pods, and where it was made."""

    resource: str
    field: str
    amount: Threshold  # CPU is in millicores
    source: str
    line: int


class ClusterSettings(Struct, frozen=True):
    kubeconfig: str = ""  # empty: no cluster
    bootstrap_kubeconfig: str = ""
    rotate_client_certificate: bool = False
    request_serving_certificate: bool = False
    register_node: bool = True
    taints: tuple[Taint, ...] = ()
    provider_id: str = ""
    external_cloud_provider: bool = False
    controller_attach_detach: bool = True
    qps: int = 50
    burst: int = 100
    event_qps: int = 50  # 0: no limit
    event_burst: int = 100
    status_check_period: float = 10.0
    status_report_period: float = 300.0
    lease_duration: int = 40
    max_images: int = 50  # negative: all
    # No file sets these two. A fleet does.
    addresses: tuple[tuple[str, str], ...] = ()  # type and address, listed in place of the machine's
    own_pod_cidr: str = ""  # the Node is registered with it


class ShutdownPeriod(Struct, frozen=True):
    priority: int  # it is for the pods from this priority up to the next period's
    seconds: int


class Settings(Struct, frozen=True):
    mode: Mode = "act"
    take_over: bool = False
    dry_run: bool = False
    node_name: str = "node"
    node_ips: tuple[str, ...] = ()  # from --node-ip
    node_labels: dict[str, str] = field(default_factory=dict)
    root_dir: str = "/var/lib/kubelet"
    state_dir: str = "/var/lib/kubelet/nodeagent"
    socket_path: str = "/var/lib/kubelet/nodeagent/agent.sock"
    volume_plugin_dir: str = "/usr/libexec/kubernetes/kubelet-plugins/volume/exec"
    runtime_endpoint: str = "unix:///run/containerd/containerd.sock"
    image_endpoint: str = ""  # empty: the runtime's
    runtime_timeout: float = 120.0
    fail_swap_on: bool = True
    fail_cgroup_v1: bool = False
    iptables_chains: bool = False  # a file or flag, not the default, turned makeIPTablesUtilChains on
    oom_score_adj: int = -999
    lock_file: str = ""
    exit_on_lock_contention: bool = False
    log_format: str = "text"
    verbosity: int = 0
    gates: frozenset[str] = frozenset()  # every feature gate that is on, by default or by choice
    server: ServerSettings = ServerSettings()
    image_gc: ImageGcSettings = ImageGcSettings()
    pulls: PullSettings = PullSettings()
    cgroups: CgroupSettings = CgroupSettings()
    resource_managers: ResourceManagerSettings = ResourceManagerSettings()
    logs: LogSettings = LogSettings()
    pods: PodSettings = PodSettings()
    cluster: ClusterSettings = ClusterSettings()
    eviction: EvictionSettings = field(default_factory=EvictionSettings)
    reservations: tuple[Reservation, ...] = ()  # for messages; `cgroups.reserved` has the sums
    shutdown_periods: tuple[ShutdownPeriod, ...] = ()  # by priority; empty: a shutdown is not delayed
    reserved_cpus: str = ""  # reservedSystemCPUs
