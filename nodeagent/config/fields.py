"""Every field and flag of kubelet 1.34, and ours: its type, its default and what the agent does with it."""

import enum
import functools
from typing import Any

from msgspec import Struct


class FieldUse(enum.Flag):
    ACCEPTED = 0  # checked and shown, and nothing more
    ACTED_ON = enum.auto()
    RELOADED = enum.auto()  # SIGHUP takes a new value


ACTED = FieldUse.ACTED_ON
LIVE = FieldUse.ACTED_ON | FieldUse.RELOADED

OBJECT_TYPES = ("object", "optional")  # an optional object is shown only if a file has it
MAP_TYPES = ("map", "options", "thresholds", "headers", "gates", "labels")


class ConfigField(Struct, frozen=True):
    name: str  # dotted; or the flag, for a setting that no file can hold
    type: str
    flag: str = ""
    default: Any = None
    keeps_zero: bool = False  # otherwise 0, "", 0s and false in a file mean "not set"
    use: FieldUse = FieldUse.ACCEPTED

    @property
    def path(self) -> tuple[str, ...]:
        return tuple(self.name.split("."))

    @property
    def flag_only(self) -> bool:
        return self.name == self.flag


def _flag(name: str, type: str, use: FieldUse = FieldUse.ACCEPTED) -> ConfigField:
    return ConfigField(name, type, name, use=use)


# In the order of /configz.
_TABLE = (
    ConfigField("enableServer", "bool", "--enable-server", True, keeps_zero=True, use=ACTED),
    ConfigField("staticPodPath", "path", "--pod-manifest-path", use=ACTED),
    ConfigField("podLogsDir", "path", default="/var/log/pods", use=ACTED),
    ConfigField("syncFrequency", "duration", "--sync-frequency", "1m0s", use=ACTED),
    ConfigField("fileCheckFrequency", "duration", "--file-check-frequency", "20s", use=ACTED),
    ConfigField("httpCheckFrequency", "duration", "--http-check-frequency", "20s", use=ACTED),
    ConfigField("staticPodURL", "string", "--manifest-url", use=ACTED),
    ConfigField("staticPodURLHeader", "headers", "--manifest-url-header", use=ACTED),
    ConfigField("address", "ip", "--address", "0.0.0.0", use=ACTED),
    ConfigField("port", "int32", "--port", 10250, use=ACTED),
    ConfigField("readOnlyPort", "int32", "--read-only-port", use=ACTED),
    ConfigField("tlsCertFile", "path", "--tls-cert-file", use=ACTED),
    ConfigField("tlsPrivateKeyFile", "path", "--tls-private-key-file", use=ACTED),
    ConfigField("tlsCipherSuites", "strings", "--tls-cipher-suites", use=ACTED),
    ConfigField("tlsMinVersion", "string", "--tls-min-version", use=ACTED),
    ConfigField("rotateCertificates", "bool", "--rotate-certificates", use=ACTED),
    ConfigField("serverTLSBootstrap", "bool", "--rotate-server-certificates", use=ACTED),
    ConfigField("authentication", "object"),
    ConfigField("authentication.x509", "object"),
    ConfigField("authentication.x509.clientCAFile", "path", "--client-ca-file", use=ACTED),
    ConfigField("authentication.webhook", "object"),
    ConfigField(
        "authentication.webhook.enabled",
        "bool",
        "--authentication-token-webhook",
        True,
        keeps_zero=True,
        use=ACTED,
    ),
    ConfigField(
        "authentication.webhook.cacheTTL",
        "duration",
        "--authentication-token-webhook-cache-ttl",
        "2m0s",
        use=ACTED,
    ),
    ConfigField("authentication.anonymous", "object"),
    ConfigField(
        "authentication.anonymous.enabled", "bool", "--anonymous-auth", False, keeps_zero=True, use=ACTED
    ),
    ConfigField("authorization", "object"),
    ConfigField("authorization.mode", "string", "--authorization-mode", "Webhook", use=ACTED),
    ConfigField("authorization.webhook", "object"),
    ConfigField(
        "authorization.webhook.cacheAuthorizedTTL",
        "duration",
        "--authorization-webhook-cache-authorized-ttl",
        "5m0s",
        use=ACTED,
    ),
    ConfigField(
        "authorization.webhook.cacheUnauthorizedTTL",
        "duration",
        "--authorization-webhook-cache-unauthorized-ttl",
        "30s",
        use=ACTED,
    ),
    ConfigField("registryPullQPS", "int32", "--registry-qps", 5, keeps_zero=True, use=LIVE),
    ConfigField("registryBurst", "int32", "--registry-burst", 10, use=LIVE),
    ConfigField("imagePullCredentialsVerificationPolicy", "string", use=ACTED),
    ConfigField("preloadedImagesVerificationAllowlist", "strings", use=ACTED),
    ConfigField("eventRecordQPS", "int32", "--event-qps", 50, keeps_zero=True, use=ACTED),
    ConfigField("eventBurst", "int32", "--event-burst", 100, use=ACTED),
    ConfigField(
        "enableDebuggingHandlers", "bool", "--enable-debugging-handlers", True, keeps_zero=True, use=ACTED
    ),
    ConfigField("enableContentionProfiling", "bool", "--contention-profiling"),
    ConfigField("healthzPort", "int32", "--healthz-port", 10248, keeps_zero=True, use=ACTED),
    ConfigField("healthzBindAddress", "ip", "--healthz-bind-address", "127.0.0.1", use=ACTED),
    ConfigField("oomScoreAdj", "int32", "--oom-score-adj", -999, keeps_zero=True, use=ACTED),
    ConfigField("clusterDomain", "string", "--cluster-domain", use=LIVE),
    ConfigField("clusterDNS", "strings", "--cluster-dns", use=LIVE),
    ConfigField(
        "streamingConnectionIdleTimeout",
        "duration",
        "--streaming-connection-idle-timeout",
        "4h0m0s",
        use=ACTED,
    ),
    ConfigField("nodeStatusUpdateFrequency", "duration", "--node-status-update-frequency", "10s", use=ACTED),
    ConfigField("nodeStatusReportFrequency", "duration", default="5m0s", use=ACTED),
    ConfigField("nodeLeaseDurationSeconds", "int32", default=40, use=ACTED),
    ConfigField("imageMinimumGCAge", "duration", "--minimum-image-ttl-duration", "2m0s", use=LIVE),
    ConfigField("imageMaximumGCAge", "duration", default="0s", keeps_zero=True, use=LIVE),
    ConfigField(
        "imageGCHighThresholdPercent", "int32", "--image-gc-high-threshold", 85, keeps_zero=True, use=LIVE
    ),
    ConfigField(
        "imageGCLowThresholdPercent", "int32", "--image-gc-low-threshold", 80, keeps_zero=True, use=LIVE
    ),
    ConfigField("volumeStatsAggPeriod", "duration", "--volume-stats-agg-period", "1m0s", use=LIVE),
    ConfigField("kubeletCgroups", "string", "--kubelet-cgroups", use=ACTED),
    ConfigField("systemCgroups", "string", "--system-cgroups", use=ACTED),
    ConfigField("cgroupRoot", "string", "--cgroup-root", use=ACTED),
    ConfigField("cgroupsPerQOS", "bool", "--cgroups-per-qos", True, keeps_zero=True, use=ACTED),
    ConfigField("cgroupDriver", "string", "--cgroup-driver", "cgroupfs", use=ACTED),
    ConfigField("cpuManagerPolicy", "string", "--cpu-manager-policy", "none", use=ACTED),
    ConfigField("singleProcessOOMKill", "bool", keeps_zero=True, use=ACTED),
    ConfigField("cpuManagerPolicyOptions", "options", "--cpu-manager-policy-options", use=ACTED),
    ConfigField("cpuManagerReconcilePeriod", "duration", "--cpu-manager-reconcile-period", "10s", use=ACTED),
    ConfigField("memoryManagerPolicy", "string", "--memory-manager-policy", "None", use=ACTED),
    ConfigField("topologyManagerPolicy", "string", "--topology-manager-policy", "none", use=ACTED),
    ConfigField("topologyManagerScope", "string", "--topology-manager-scope", "container", use=ACTED),
    ConfigField("topologyManagerPolicyOptions", "options", "--topology-manager-policy-options", use=ACTED),
    ConfigField("qosReserved", "map", "--qos-reserved", use=ACTED),
    ConfigField("runtimeRequestTimeout", "duration", "--runtime-request-timeout", "2m0s", use=ACTED),
    ConfigField("hairpinMode", "string", "--hairpin-mode", "promiscuous-bridge"),
    ConfigField("maxPods", "int32", "--max-pods", 110, use=LIVE),
    ConfigField("podCIDR", "string", "--pod-cidr", use=ACTED),
    ConfigField("podPidsLimit", "int64", "--pod-max-pids", -1, keeps_zero=True, use=ACTED),
    ConfigField("resolvConf", "path", "--resolv-conf", "/etc/resolv.conf", keeps_zero=True, use=LIVE),
    ConfigField("runOnce", "bool", "--runonce"),
    ConfigField("cpuCFSQuota", "bool", "--cpu-cfs-quota", True, keeps_zero=True, use=ACTED),
    ConfigField(
        "cpuCFSQuotaPeriod", "duration", "--cpu-cfs-quota-period", "100ms", keeps_zero=True, use=ACTED
    ),
    ConfigField("nodeStatusMaxImages", "int32", "--node-status-max-images", 50, keeps_zero=True, use=ACTED),
    ConfigField("maxOpenFiles", "int64", "--max-open-files", 1000000, use=ACTED),
    ConfigField("contentType", "string", "--kube-api-content-type", "application/vnd.kubernetes.protobuf"),
    ConfigField("kubeAPIQPS", "int32", "--kube-api-qps", 50, keeps_zero=True, use=ACTED),
    ConfigField("kubeAPIBurst", "int32", "--kube-api-burst", 100, use=ACTED),
    ConfigField("serializeImagePulls", "bool", "--serialize-image-pulls", True, keeps_zero=True, use=LIVE),
    ConfigField("maxParallelImagePulls", "int32", keeps_zero=True, use=LIVE),
    ConfigField("evictionHard", "thresholds", "--eviction-hard", use=LIVE),
    ConfigField("evictionSoft", "thresholds", "--eviction-soft", use=LIVE),
    ConfigField("evictionSoftGracePeriod", "map", "--eviction-soft-grace-period", use=LIVE),
    ConfigField(
        "evictionPressureTransitionPeriod",
        "duration",
        "--eviction-pressure-transition-period",
        "5m0s",
        use=LIVE,
    ),
    ConfigField("evictionMaxPodGracePeriod", "int32", "--eviction-max-pod-grace-period", use=LIVE),
    ConfigField("evictionMinimumReclaim", "map", "--eviction-minimum-reclaim", use=LIVE),
    ConfigField("mergeDefaultEvictionSettings", "bool", default=False, keeps_zero=True, use=LIVE),
    ConfigField("podsPerCore", "int32", "--pods-per-core", use=LIVE),
    ConfigField(
        "enableControllerAttachDetach",
        "bool",
        "--enable-controller-attach-detach",
        True,
        keeps_zero=True,
        use=ACTED,
    ),
    ConfigField("protectKernelDefaults", "bool", "--protect-kernel-defaults"),
    ConfigField(
        "makeIPTablesUtilChains", "bool", "--make-iptables-util-chains", True, keeps_zero=True, use=ACTED
    ),
    ConfigField("iptablesMasqueradeBit", "int32", default=14, keeps_zero=True),
    ConfigField("iptablesDropBit", "int32", default=15, keeps_zero=True),
    ConfigField("featureGates", "gates", "--feature-gates", use=ACTED),
    ConfigField("failSwapOn", "bool", "--fail-swap-on", True, keeps_zero=True, use=ACTED),
    ConfigField("memorySwap", "object"),
    ConfigField("memorySwap.swapBehavior", "string", use=ACTED),
    ConfigField("containerLogMaxSize", "string", "--container-log-max-size", "10Mi", use=LIVE),
    ConfigField("containerLogMaxFiles", "int32", "--container-log-max-files", 5, keeps_zero=True, use=LIVE),
    ConfigField("containerLogMaxWorkers", "int32", default=1, keeps_zero=True),
    ConfigField("containerLogMonitorInterval", "duration", default="10s", keeps_zero=True, use=LIVE),
    ConfigField("configMapAndSecretChangeDetectionStrategy", "string", default="Watch"),
    ConfigField("systemReserved", "map", "--system-reserved", use=ACTED),
    ConfigField("kubeReserved", "map", "--kube-reserved", use=ACTED),
    ConfigField("reservedSystemCPUs", "string", "--reserved-cpus", use=ACTED),
    ConfigField("showHiddenMetricsForVersion", "string"),
    ConfigField("systemReservedCgroup", "string", "--system-reserved-cgroup", use=ACTED),
    ConfigField("kubeReservedCgroup", "string", "--kube-reserved-cgroup", use=ACTED),
    ConfigField("enforceNodeAllocatable", "strings", "--enforce-node-allocatable", ["pods"], use=ACTED),
    ConfigField("allowedUnsafeSysctls", "strings", "--allowed-unsafe-sysctls", use=LIVE),
    ConfigField(
        "volumePluginDir",
        "path",
        "--volume-plugin-dir",
        "/usr/libexec/kubernetes/kubelet-plugins/volume/exec/",
        use=ACTED,  # the folder is made, since add-ons mount it; no FlexVolume driver is run
    ),
    ConfigField("providerID", "string", "--provider-id", use=ACTED),
    ConfigField("kernelMemcgNotification", "bool", "--kernel-memcg-notification"),
    ConfigField("logging", "object"),
    ConfigField("logging.format", "string", "--logging-format", "text", use=ACTED),
    ConfigField("logging.flushFrequency", "interval", "--log-flush-frequency", "5s"),
    ConfigField("logging.verbosity", "uint32", "--v", 0, keeps_zero=True, use=LIVE),
    ConfigField("logging.vmodule", "vmodule", "--vmodule"),
    ConfigField("logging.options", "object"),
    ConfigField("logging.options.text", "object"),
    ConfigField("logging.options.text.splitStream", "bool", "--log-text-split-stream"),
    ConfigField(
        "logging.options.text.infoBufferSize", "quantity", "--log-text-info-buffer-size", "0", keeps_zero=True
    ),
    ConfigField("logging.options.json", "object"),
    ConfigField("logging.options.json.splitStream", "bool", "--log-json-split-stream"),
    ConfigField(
        "logging.options.json.infoBufferSize", "quantity", "--log-json-info-buffer-size", "0", keeps_zero=True
    ),
    ConfigField("enableSystemLogHandler", "bool", default=True, keeps_zero=True, use=ACTED),
    ConfigField("enableSystemLogQuery", "bool", default=False, keeps_zero=True, use=ACTED),
    ConfigField("shutdownGracePeriod", "duration", default="0s", keeps_zero=True, use=ACTED),
    ConfigField("shutdownGracePeriodCriticalPods", "duration", default="0s", keeps_zero=True, use=ACTED),
    ConfigField("shutdownGracePeriodByPodPriority", "periods", use=ACTED),
    ConfigField("crashLoopBackOff", "object"),
    ConfigField("crashLoopBackOff.maxContainerRestartPeriod", "duration", keeps_zero=True, use=LIVE),
    ConfigField("reservedMemory", "memory", "--reserved-memory", use=ACTED),
    ConfigField("enableProfilingHandler", "bool", default=True, keeps_zero=True),
    ConfigField("enableDebugFlagsHandler", "bool", default=True, keeps_zero=True),
    ConfigField("seccompDefault", "bool", default=False, keeps_zero=True, use=ACTED),
    ConfigField("memoryThrottlingFactor", "float", default=0.9, keeps_zero=True, use=ACTED),
    ConfigField("registerWithTaints", "taints", "--register-with-taints", use=ACTED),
    ConfigField("registerNode", "bool", "--register-node", True, keeps_zero=True, use=ACTED),
    ConfigField("tracing", "optional"),
    ConfigField("tracing.endpoint", "string", keeps_zero=True),
    ConfigField("tracing.samplingRatePerMillion", "int32", keeps_zero=True),
    ConfigField(
        "localStorageCapacityIsolation",
        "bool",
        "--local-storage-capacity-isolation",
        True,
        keeps_zero=True,
        use=LIVE,
    ),
    ConfigField(
        "containerRuntimeEndpoint",
        "string",
        "--container-runtime-endpoint",
        "unix:///run/containerd/containerd.sock",
        use=ACTED,
    ),
    ConfigField("imageServiceEndpoint", "string", "--image-service-endpoint", use=ACTED),
    ConfigField("failCgroupV1", "bool", "--fail-cgroupv1", False, keeps_zero=True, use=ACTED),
    ConfigField("userNamespaces", "optional"),
    ConfigField("userNamespaces.idsPerPod", "int64", keeps_zero=True, use=ACTED),
    ConfigField("nodeagent", "object"),
    ConfigField("nodeagent.keepImages", "strings", use=LIVE),
    ConfigField("nodeagent.evictStaticPods", "bool", use=LIVE),
    ConfigField("nodeagent.allowPressureOverrides", "bool", use=LIVE),
    _flag("--application-metrics-count-limit", "int64"),
    _flag("--boot-id-file", "string"),
    _flag("--bootstrap-kubeconfig", "string", ACTED),
    _flag("--cert-dir", "string", ACTED),
    _flag("--cloud-provider", "string", ACTED),
    _flag("--config", "string", ACTED),
    _flag("--config-dir", "string", ACTED),
    _flag("--container-hints", "string"),
    _flag("--containerd", "string"),
    _flag("--containerd-namespace", "string"),
    _flag("--enable-load-reader", "bool"),
    _flag("--event-storage-age-limit", "string"),
    _flag("--event-storage-event-limit", "string"),
    _flag("--exit-on-lock-contention", "bool", ACTED),
    _flag("--experimental-allocatable-ignore-eviction", "bool"),
    _flag("--experimental-mounter-path", "string"),
    _flag("--global-housekeeping-interval", "duration"),
    _flag("--help", "bool", ACTED),
    _flag("--hostname-override", "string", ACTED),
    _flag("--housekeeping-interval", "duration"),
    _flag("--image-credential-provider-bin-dir", "string", ACTED),
    _flag("--image-credential-provider-config", "string", ACTED),
    _flag("--kubeconfig", "string", ACTED),
    _flag("--lock-file", "string", ACTED),
    _flag("--log-cadvisor-usage", "bool"),
    _flag("--machine-id-file", "string"),
    _flag("--maximum-dead-containers", "int32"),
    _flag("--maximum-dead-containers-per-container", "int32", ACTED),
    _flag("--minimum-container-ttl-duration", "duration"),
    _flag("--node-ip", "string", ACTED),
    _flag("--node-labels", "labels", ACTED),
    _flag("--pod-infra-container-image", "string"),
    _flag("--root-dir", "string", ACTED),
    _flag("--runtime-cgroups", "string", ACTED),
    _flag("--seccomp-default", "bool", ACTED),
    _flag("--storage-driver-buffer-duration", "duration"),
    _flag("--storage-driver-db", "string"),
    _flag("--storage-driver-host", "string"),
    _flag("--storage-driver-password", "string"),
    _flag("--storage-driver-secure", "bool"),
    _flag("--storage-driver-table", "string"),
    _flag("--storage-driver-user", "string"),
    _flag("--version", "switch", ACTED),
    _flag("--observe-only", "bool", ACTED),
    _flag("--simulated", "bool", ACTED),
    _flag("--take-over", "bool", ACTED),
    _flag("--dry-run", "bool", ACTED),
    _flag("--state-dir", "string", ACTED),
    _flag("--socket", "string", ACTED),
)

FIELDS = {field.name: field for field in _TABLE}
FLAGS = {field.flag: field for field in _TABLE if field.flag}

# kubeadm writes it, though the kubelet too takes the sandbox image from the runtime.
IDLE_FLAG = "--pod-infra-container-image"

OWN_FLAGS = ("--observe-only", "--simulated", "--take-over", "--dry-run", "--state-dir", "--socket")

# The kubelet has deprecated every other flag.
CURRENT_FLAGS = """
    --bootstrap-kubeconfig --cert-dir --cloud-provider --config --config-dir --exit-on-lock-contention
    --fail-cgroupv1 --help --hostname-override --housekeeping-interval --image-credential-provider-bin-dir
    --image-credential-provider-config --kubeconfig --lock-file --log-flush-frequency --node-ip
    --node-labels --provider-id --root-dir --runtime-cgroups --seccomp-default --v --version --vmodule
    --observe-only --simulated --take-over --dry-run --state-dir --socket
    """


@functools.cache
def members(parent: str) -> dict[str, ConfigField]:
    """The fields of an object by key; "" is the top level of a file."""
    return {
        field.path[-1]: field
        for field in _TABLE
        if field.name.rpartition(".")[0] == parent and not field.flag_only
    }
