"""The part of a Pod that we act on, with the API's defaults filled in."""

import posixpath
from collections.abc import Iterator
from typing import Literal

from msgspec import Raw, Struct, field

from nodeagent.model.event import Subject

CRITICAL_PRIORITY = 2_000_000_000  # that of system-cluster-critical

Quantity = str | int | float  # read with model.quantity
Port = int | str  # a number, or the name of one of the container's ports
RestartPolicy = Literal["Always", "OnFailure", "Never"]


class SpecPart(Struct, frozen=True, rename="camel"):
    pass


class FieldRef(SpecPart, frozen=True):
    field_path: str


class ResourceFieldRef(SpecPart, frozen=True):
    resource: str
    container_name: str = ""
    divisor: Quantity = "1"


class Reference(SpecPart, frozen=True):
    """To a ConfigMap or Secret in the pod's namespace."""

    name: str = ""
    optional: bool = False


class KeyRef(Reference, frozen=True):
    key: str = ""


class FileKeyRef(SpecPart, frozen=True):
    volume_name: str = ""
    path: str = ""
    key: str = ""
    optional: bool = False


class EnvFrom(SpecPart, frozen=True):
    prefix: str = ""
    config_map_ref: Reference | None = None
    secret_ref: Reference | None = None


class EnvSource(SpecPart, frozen=True):
    config_map_key_ref: KeyRef | None = None
    secret_key_ref: KeyRef | None = None
    field_ref: FieldRef | None = None
    resource_field_ref: ResourceFieldRef | None = None
    file_key_ref: FileKeyRef | None = None


class EnvVar(SpecPart, frozen=True):
    name: str
    value: str = ""
    value_from: EnvSource | None = None


class ContainerPort(SpecPart, frozen=True):
    container_port: int
    name: str = ""
    host_port: int = 0
    host_ip: str = field(default="", name="hostIP")
    protocol: Literal["TCP", "UDP", "SCTP"] = "TCP"


class ContainerClaim(SpecPart, frozen=True):
    name: str  # in the pod's resourceClaims
    request: str = ""  # empty: all of the claim's


class Resources(SpecPart, frozen=True):
    requests: dict[str, Quantity] = {}
    limits: dict[str, Quantity] = {}
    claims: tuple[ContainerClaim, ...] = ()


class VolumeMount(SpecPart, frozen=True):
    name: str
    mount_path: str
    read_only: bool = False
    recursive_read_only: Literal["Disabled", "IfPossible", "Enabled"] = "Disabled"
    sub_path: str = ""
    sub_path_expr: str = ""
    mount_propagation: Literal["None", "HostToContainer", "Bidirectional"] = "None"

    @property
    def place(self) -> str:
        """`mount_path` in its one absolute spelling."""
        return posixpath.normpath("/" + self.mount_path.lstrip("/"))


class VolumeDevice(SpecPart, frozen=True):
    name: str
    device_path: str


class ExecAction(SpecPart, frozen=True):
    command: tuple[str, ...] = ()


class HttpHeader(SpecPart, frozen=True):
    name: str
    value: str = ""


class HttpAction(SpecPart, frozen=True):
    port: Port
    path: str = "/"
    host: str = ""
    scheme: Literal["HTTP", "HTTPS"] = "HTTP"
    http_headers: tuple[HttpHeader, ...] = ()


class TcpAction(SpecPart, frozen=True):
    port: Port
    host: str = ""


class GrpcAction(SpecPart, frozen=True):
    port: int
    service: str = ""


class SleepAction(SpecPart, frozen=True):
    seconds: int = 0


class Probe(SpecPart, frozen=True):
    exec: ExecAction | None = None
    http_get: HttpAction | None = None
    tcp_socket: TcpAction | None = None
    grpc: GrpcAction | None = None
    initial_delay_seconds: int = 0
    timeout_seconds: int = 1
    period_seconds: int = 10
    success_threshold: int = 1
    failure_threshold: int = 3
    termination_grace_period_seconds: int | None = None


class Hook(SpecPart, frozen=True):
    exec: ExecAction | None = None
    http_get: HttpAction | None = None
    sleep: SleepAction | None = None


class Lifecycle(SpecPart, frozen=True):
    post_start: Hook | None = None
    pre_stop: Hook | None = None
    stop_signal: str = ""


class Capabilities(SpecPart, frozen=True):
    add: tuple[str, ...] = ()
    drop: tuple[str, ...] = ()


class Profile(SpecPart, frozen=True):
    type: Literal["RuntimeDefault", "Unconfined", "Localhost"]
    localhost_profile: str = ""


class SELinuxOptions(SpecPart, frozen=True):
    user: str = ""
    role: str = ""
    type: str = ""
    level: str = ""


class SharedSecurity(SpecPart, frozen=True):
    """What a pod can set for all its containers, and each container override."""

    run_as_user: int | None = None
    run_as_group: int | None = None
    run_as_non_root: bool | None = None
    se_linux_options: SELinuxOptions | None = None
    seccomp_profile: Profile | None = None
    app_armor_profile: Profile | None = None


class ContainerSecurity(SharedSecurity, frozen=True):
    capabilities: Capabilities = Capabilities()
    privileged: bool = False
    read_only_root_filesystem: bool = False
    allow_privilege_escalation: bool = True
    proc_mount: Literal["Default", "Unmasked"] = "Default"


class Sysctl(SpecPart, frozen=True):
    name: str
    value: str = ""

    @property
    def dotted_name(self) -> str:
        """In a name written with slashes, a dot is part of a word: net/ipv4/conf/eth0.100/rp_filter."""
        slashed = "/" in self.name.partition(".")[0]
        return self.name.translate(str.maketrans("./", "/.")) if slashed else self.name

    @property
    def shared_by(self) -> Literal["hostNetwork", "hostIPC", ""]:
        """The field that, when set, makes this a setting of the node itself."""
        if self.dotted_name.startswith("net."):
            return "hostNetwork"
        is_ipc = self.dotted_name.startswith(("kernel.sem", "kernel.shm", "kernel.msg", "fs.mqueue."))
        return "hostIPC" if is_ipc else ""


class PodSecurity(SharedSecurity, frozen=True):
    supplemental_groups: tuple[int, ...] = ()
    supplemental_groups_policy: Literal["Merge", "Strict"] = "Merge"
    fs_group: int | None = None
    fs_group_change_policy: Literal["Always", "OnRootMismatch"] = "Always"
    sysctls: tuple[Sysctl, ...] = ()


class ResizePolicy(SpecPart, frozen=True):
    resource_name: str
    restart_policy: Literal["NotRequired", "RestartContainer"] = "NotRequired"


class ExitCodes(SpecPart, frozen=True):
    operator: str = ""
    values: tuple[int, ...] = ()


class RestartRule(SpecPart, frozen=True):
    action: str = ""
    exit_codes: ExitCodes = ExitCodes()

    def matches(self, exit_code: int) -> bool:
        return self.exit_codes.operator == ("In" if exit_code in self.exit_codes.values else "NotIn")


class Container(SpecPart, frozen=True):
    name: str
    image: str
    image_pull_policy: Literal["Always", "IfNotPresent", "Never"] = "IfNotPresent"
    command: tuple[str, ...] = ()
    args: tuple[str, ...] = ()
    working_dir: str = ""
    ports: tuple[ContainerPort, ...] = ()
    env_from: tuple[EnvFrom, ...] = ()
    env: tuple[EnvVar, ...] = ()
    resources: Resources = field(default_factory=Resources)
    resize_policy: tuple[ResizePolicy, ...] = ()
    restart_policy: Literal["Always"] | None = None  # on an init container: a sidecar
    own_restart_policy: RestartPolicy | None = None  # any other use of restartPolicy
    restart_policy_rules: tuple[RestartRule, ...] = ()
    volume_mounts: tuple[VolumeMount, ...] = ()
    volume_devices: tuple[VolumeDevice, ...] = ()
    startup_probe: Probe | None = None
    liveness_probe: Probe | None = None
    readiness_probe: Probe | None = None
    lifecycle: Lifecycle = Lifecycle()
    termination_message_path: str = "/dev/termination-log"
    termination_message_policy: Literal["File", "FallbackToLogsOnError"] = "File"
    security_context: ContainerSecurity = ContainerSecurity()
    stdin: bool = False
    stdin_once: bool = False
    tty: bool = False

    @property
    def is_sidecar(self) -> bool:
        return self.restart_policy == "Always"

    def restart_rule_for(self, exit_code: int) -> RestartRule | None:
        """The first that matches. Rules count only beside a policy of the container's own."""
        rules = self.restart_policy_rules if self.own_restart_policy else ()
        return next((rule for rule in rules if rule.matches(exit_code)), None)

    def restarts_by_rule(self, exit_code: int) -> bool:
        rule = self.restart_rule_for(exit_code)
        return rule is not None and rule.action == "Restart"

    def volume_uses(self) -> tuple[VolumeMount | VolumeDevice, ...]:
        return (*self.volume_mounts, *self.volume_devices)


class EphemeralContainer(Container, frozen=True):
    target_container_name: str = ""  # whose processes it sees


class ImageVolume(SpecPart, frozen=True):
    reference: str
    pull_policy: Literal["Always", "IfNotPresent", "Never"] = "IfNotPresent"


class EmptyDir(SpecPart, frozen=True):
    medium: str = ""
    size_limit: Quantity | None = None


class HostPath(SpecPart, frozen=True):
    path: str
    type: str = ""


class DownwardFile(SpecPart, frozen=True):
    path: str
    field_ref: FieldRef | None = None
    resource_field_ref: ResourceFieldRef | None = None
    mode: int | None = None


class DownwardVolume(SpecPart, frozen=True):
    items: tuple[DownwardFile, ...] = ()
    default_mode: int = 0o644


class KeyFile(SpecPart, frozen=True):
    key: str
    path: str
    mode: int | None = None


class KeyFiles(Reference, frozen=True):
    items: tuple[KeyFile, ...] = ()  # none: a file for every key


class ConfigMapVolume(KeyFiles, frozen=True):
    default_mode: int = 0o644


class SecretVolume(ConfigMapVolume, frozen=True):
    name: str = field(default="", name="secretName")


class ClaimVolume(SpecPart, frozen=True):
    claim_name: str = ""
    read_only: bool = False


class EphemeralVolume(SpecPart, frozen=True):
    """A controller makes its claim."""


class LocalObjectReference(SpecPart, frozen=True):
    name: str = ""


class SecretRef(LocalObjectReference, frozen=True):
    namespace: str = ""  # empty: the pod's


class InlineCsiSource(SpecPart, frozen=True):
    driver: str
    fs_type: str = ""
    read_only: bool = False
    volume_attributes: dict[str, str] = {}
    node_publish_secret_ref: LocalObjectReference | None = None


class CsiSource(SpecPart, frozen=True):
    """Of a PersistentVolume."""

    driver: str
    volume_handle: str = ""
    fs_type: str = ""
    read_only: bool = False
    volume_attributes: dict[str, str] = {}
    node_publish_secret_ref: SecretRef | None = None
    node_stage_secret_ref: SecretRef | None = None
    node_expand_secret_ref: SecretRef | None = None


class NfsSource(SpecPart, frozen=True):
    server: str
    path: str
    read_only: bool = False


class InlineIscsiSource(SpecPart, frozen=True):
    target_portal: str
    iqn: str
    lun: int = 0
    portals: tuple[str, ...] = ()
    iscsi_interface: str = "default"
    initiator_name: str | None = None
    fs_type: str = ""
    read_only: bool = False
    chap_auth_session: bool = False
    secret_ref: LocalObjectReference | None = None

    @property
    def handle(self) -> str:
        return f"{self.target_portal}:{self.iqn}:{self.lun}"


class IscsiSource(InlineIscsiSource, frozen=True):
    """Of a PersistentVolume."""

    secret_ref: SecretRef | None = None


class TokenFile(SpecPart, frozen=True):
    path: str
    audience: str = ""
    expiration_seconds: int = 3600


class Requirement(SpecPart, frozen=True):
    key: str
    operator: str
    values: tuple[str, ...] = ()


class LabelSelector(SpecPart, frozen=True):
    match_labels: dict[str, str] = {}
    match_expressions: tuple[Requirement, ...] = ()


class TrustBundleFile(SpecPart, frozen=True):
    path: str
    name: str = ""
    signer_name: str = ""
    label_selector: LabelSelector | None = None  # None matches nothing
    optional: bool = False


class PodCertificateFiles(SpecPart, frozen=True):
    signer_name: str = ""
    key_type: str = ""
    max_expiration_seconds: int | None = None
    credential_bundle_path: str = ""
    key_path: str = ""
    certificate_chain_path: str = ""


class Projection(SpecPart, frozen=True):
    config_map: KeyFiles | None = None
    secret: KeyFiles | None = None
    service_account_token: TokenFile | None = None
    cluster_trust_bundle: TrustBundleFile | None = None
    pod_certificate: PodCertificateFiles | None = None
    downward_api: DownwardVolume | None = field(default=None, name="downwardAPI")


class ProjectedVolume(SpecPart, frozen=True):
    sources: tuple[Projection, ...] = ()
    default_mode: int = 0o644


class Volume(SpecPart, frozen=True):
    name: str
    empty_dir: EmptyDir | None = None
    host_path: HostPath | None = None
    downward_api: DownwardVolume | None = field(default=None, name="downwardAPI")
    projected: ProjectedVolume | None = None
    image: ImageVolume | None = None
    config_map: ConfigMapVolume | None = None
    secret: SecretVolume | None = None
    persistent_volume_claim: ClaimVolume | None = None
    ephemeral: EphemeralVolume | None = None
    csi: InlineCsiSource | None = None
    nfs: NfsSource | None = None
    iscsi: InlineIscsiSource | None = None

    @property
    def is_claim(self) -> bool:
        return self.persistent_volume_claim is not None or self.ephemeral is not None

    @property
    def is_read_only(self) -> bool:
        """For the types that say so themselves."""
        source = self.persistent_volume_claim or self.csi or self.nfs or self.iscsi
        return source is not None and source.read_only

    def claim_of(self, pod_name: str) -> str:
        """Empty if it has none."""
        if self.persistent_volume_claim:
            return self.persistent_volume_claim.claim_name
        return f"{pod_name}-{self.name}" if self.ephemeral else ""


class HostAlias(SpecPart, frozen=True):
    ip: str
    hostnames: tuple[str, ...] = ()


class DnsOption(SpecPart, frozen=True):
    name: str
    value: str | None = None


class DnsConfig(SpecPart, frozen=True):
    nameservers: tuple[str, ...] = ()
    searches: tuple[str, ...] = ()
    options: tuple[DnsOption, ...] = ()


class PodResourceClaim(SpecPart, frozen=True):
    name: str
    resource_claim_name: str = ""
    resource_claim_template_name: str = ""  # the pod's status then names the claim


class ReadinessGate(SpecPart, frozen=True):
    condition_type: str


class PodOs(SpecPart, frozen=True):
    name: str


class NodeSelectorTerm(SpecPart, frozen=True):
    match_expressions: tuple[Requirement, ...] = ()
    match_fields: tuple[Requirement, ...] = ()


class NodeSelector(SpecPart, frozen=True):
    node_selector_terms: tuple[NodeSelectorTerm, ...] = ()


class NodeAffinity(SpecPart, frozen=True):
    required: NodeSelector | None = field(default=None, name="requiredDuringSchedulingIgnoredDuringExecution")


class Affinity(SpecPart, frozen=True):
    node_affinity: NodeAffinity = NodeAffinity()


class Toleration(SpecPart, frozen=True):
    key: str = ""
    operator: str = "Equal"
    value: str = ""
    effect: str = ""

    def covers(self, key: str, value: str, effect: str) -> bool:
        is_about_it = self.key in ("", key) and self.effect in ("", effect)
        return is_about_it and (self.operator == "Exists" or (self.operator, self.value) == ("Equal", value))


class PodSpec(SpecPart, frozen=True):
    containers: tuple[Container, ...]
    init_containers: tuple[Container, ...] = ()
    ephemeral_containers: tuple[EphemeralContainer, ...] = ()
    volumes: tuple[Volume, ...] = ()
    restart_policy: RestartPolicy = "Always"
    termination_grace_period_seconds: int = 30
    active_deadline_seconds: int | None = None
    dns_policy: Literal["ClusterFirst", "ClusterFirstWithHostNet", "Default", "None"] = "ClusterFirst"
    dns_config: DnsConfig = DnsConfig()
    node_name: str = ""
    node_selector: dict[str, str] = {}
    affinity: Affinity = Affinity()
    os: PodOs | None = None
    service_account_name: str = ""
    image_pull_secrets: tuple[LocalObjectReference, ...] = ()
    enable_service_links: bool = True
    host_network: bool = False
    host_pid: bool = field(default=False, name="hostPID")
    host_ipc: bool = field(default=False, name="hostIPC")
    share_process_namespace: bool = False
    security_context: PodSecurity = PodSecurity()
    hostname: str = ""
    hostname_override: str = ""
    subdomain: str = ""
    set_hostname_as_fqdn: bool = field(default=False, name="setHostnameAsFQDN")
    host_aliases: tuple[HostAlias, ...] = ()
    priority: int | None = None
    priority_class_name: str = ""
    readiness_gates: tuple[ReadinessGate, ...] = ()
    tolerations: tuple[Toleration, ...] = ()
    host_users: bool = True
    runtime_class_name: str = ""
    resources: Resources | None = None  # for the pod as a whole
    overhead: dict[str, Quantity] = {}
    resource_claims: tuple[PodResourceClaim, ...] = ()

    def all_containers(self) -> Iterator[Container]:
        """In the order they start, without ephemeral ones."""
        yield from self.init_containers
        yield from self.containers

    def every_container(self) -> Iterator[Container]:
        """With ephemeral ones, which count for all but resources, ports and the pod's outcome."""
        yield from self.all_containers()
        yield from self.ephemeral_containers

    def restart_policy_of(self, container: Container) -> RestartPolicy:
        """A sidecar restarts whatever this is."""
        return container.own_restart_policy or self.restart_policy

    def restarts(self, container: Container, exit_code: int) -> bool:
        """Whether a container that has exited by itself runs again."""
        policy = self.restart_policy_of(container)
        by_policy = policy == "Always" or (policy == "OnFailure" and exit_code != 0)
        return by_policy or container.restarts_by_rule(exit_code)

    @property
    def always_restarts(self) -> bool:
        """So no run is a container's last."""
        return all(self.restart_policy_of(each) == "Always" for each in self.all_containers())

    def images(self) -> list[str]:
        run = [container.image for container in self.every_container()]
        return run + [volume.image.reference for volume in self.volumes if volume.image]


class Metadata(SpecPart, frozen=True):
    name: str
    namespace: str
    uid: str
    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}
    generation: int = 0
    deletion_timestamp: str = ""
    deletion_grace_period_seconds: int | None = None


class Pod(Struct, frozen=True):
    metadata: Metadata
    spec: PodSpec
    source: str = ""  # the manifest's path or URL
    # The whole metadata and spec as /pods shows them, in JSON; `spec` holds only what we act on.
    metadata_json: Raw = Raw(b"{}")
    spec_json: Raw = Raw(b"{}")
    # Each says what the pod asks for that we cannot give. A pod that has any stays Pending.
    unsupported: tuple[str, ...] = ()
    # The conditions that its readiness gates name, as others have set them in the cluster.
    gate_conditions: dict[str, bool] = {}
    # Each says what it sets that kubelet 1.34 passes over, and so do we.
    ignored: tuple[str, ...] = ()
    # The names of the volumes that `unsupported` speaks of.
    unsupported_volumes: tuple[str, ...] = ()
    # The startTime of its status in the cluster, if it has an activeDeadlineSeconds to count from there.
    start_time: str = ""

    @property
    def uid(self) -> str:
        return self.metadata.uid

    @property
    def is_static(self) -> bool:
        return self.metadata.annotations.get("kubernetes.io/config.source") != "api"

    @property
    def is_from_url(self) -> bool:
        return self.metadata.annotations.get("kubernetes.io/config.source") == "http"

    @property
    def is_deleted(self) -> bool:
        """The API server waits for it to stop. In a manifest the field is a leftover, and means nothing."""
        return bool(self.metadata.deletion_timestamp) and not self.is_static

    @property
    def is_critical(self) -> bool:
        return self.is_static or (self.spec.priority or 0) >= CRITICAL_PRIORITY

    def subject(self, container: str = "") -> Subject:
        return Subject("Pod", self.metadata.name, self.metadata.namespace, self.uid, container)
