"""Every field and flag of kubelet 1.34, and ours: its type, its default and what the agent does with it."""

import enum
import functools
from typing import Any

from msgspec import Struct


class Use(enum.Flag):
    ACCEPTED = 0  # checked and shown, and nothing more
    ACTED_ON = enum.auto()
    RELOADED = enum.auto()  # SIGHUP takes a new value


ACTED = Use.ACTED_ON
LIVE = Use.ACTED_ON | Use.RELOADED

OBJECT_TYPES = ("object", "optional")  # an optional object is shown only if a file has it
MAP_TYPES = ("map", "options", "thresholds", "headers", "gates", "labels")


class Field(Struct, frozen=True):
    name: str  # dotted; or the flag, for a setting that no file can hold
    type: str
    flag: str = ""
    default: Any = None
    keeps_zero: bool = False  # otherwise 0, "", 0s and false in a file mean "not set"
    use: Use = Use.ACCEPTED

    @property
    def path(self) -> tuple[str, ...]:
        return tuple(self.name.split("."))

    @property
    def flag_only(self) -> bool:
        return self.name == self.flag


def _flag(name: str, type: str, use: Use = Use.ACCEPTED) -> Field:
    return Field(name, type, name, use=use)


# In the order of /configz.
_TABLE = (
    Field("enableServer", "bool", "--enable-server", True, keeps_zero=True, use=ACTED),
    Field("staticPodPath", "path", "--pod-manifest-path", use=ACTED),
    Field("podLogsDir", "path", default="/var/log/pods", use=ACTED),
    Field("syncFrequency", "duration", "--sync-frequency", "1m0s"),
    Field("fileCheckFrequency", "duration", "--file-check-frequency", "20s", use=ACTED),
    Field("httpCheckFrequency", "duration", "--http-check-frequency", "20s"),
    Field("staticPodURL", "string", "--manifest-url"),
    Field("staticPodURLHeader", "headers", "--manifest-url-header"),
    Field("address", "ip", "--address", "0.0.0.0", use=ACTED),
    Field("port", "int32", "--port", 10250, use=ACTED),
    Field("readOnlyPort", "int32", "--read-only-port", use=ACTED),
    Field("tlsCertFile", "path", "--tls-cert-file", use=ACTED),
    Field("tlsPrivateKeyFile", "path", "--tls-private-key-file", use=ACTED),
    Field("tlsCipherSuites", "strings", "--tls-cipher-suites", use=ACTED),
    Field("tlsMinVersion", "string", "--tls-min-version", use=ACTED),
    Field("rotateCertificates", "bool", "--rotate-certificates", use=ACTED),
    Field("serverTLSBootstrap", "bool", "--rotate-server-certificates", use=ACTED),
    Field("authentication", "object"),
    Field("authentication.x509", "object"),
    Field("authentication.x509.clientCAFile", "path", "--client-ca-file", use=ACTED),
    Field("authentication.webhook", "object"),
    Field(
        "authentication.webhook.enabled",
        "bool",
        "--authentication-token-webhook",
        True,
        keeps_zero=True,
        use=ACTED,
    ),
    Field(
        "authentication.webhook.cacheTTL",
        "duration",
        "--authentication-token-webhook-cache-ttl",
        "2m0s",
        use=ACTED,
    ),
    Field("authentication.anonymous", "object"),
    Field("authentication.anonymous.enabled", "bool", "--anonymous-auth", False, keeps_zero=True, use=ACTED),
    Field("authorization", "object"),
    Field("authorization.mode", "string", "--authorization-mode", "Webhook", use=ACTED),
    Field("authorization.webhook", "object"),
    Field(
        "authorization.webhook.cacheAuthorizedTTL",
        "duration",
        "--authorization-webhook-cache-authorized-ttl",
        "5m0s",
        use=ACTED,
    ),
    Field(
        "authorization.webhook.cacheUnauthorizedTTL",
        "duration",
        "--authorization-webhook-cache-unauthorized-ttl",
        "30s",
        use=ACTED,
    ),
    Field("registryPullQPS", "int32", "--registry-qps", 5, keeps_zero=True, use=LIVE),
    Field("registryBurst", "int32", "--registry-burst", 10, use=LIVE),
    Field("imagePullCredentialsVerificationPolicy", "string"),
    Field("preloadedImagesVerificationAllowlist", "strings"),
    Field("eventRecordQPS", "int32", "--event-qps", 50, keeps_zero=True, use=ACTED),
    Field("eventBurst", "int32", "--event-burst", 100, use=ACTED),
    Field("enableDebuggingHandlers", "bool", "--enable-debugging-handlers", True, keeps_zero=True, use=ACTED),
    Field("enableContentionProfiling", "bool", "--contention-profiling"),
    Field("healthzPort", "int32", "--healthz-port", 10248, keeps_zero=True, use=ACTED),
    Field("healthzBindAddress", "ip", "--healthz-bind-address", "127.0.0.1", use=ACTED),
    Field("oomScoreAdj", "int32", "--oom-score-adj", -999, keeps_zero=True, use=ACTED),
    Field("clusterDomain", "string", "--cluster-domain", use=LIVE),
    Field("clusterDNS", "strings", "--cluster-dns", use=LIVE),
    Field(
        "streamingConnectionIdleTimeout",
        "duration",
        "--streaming-connection-idle-timeout",
        "4h0m0s",
        use=ACTED,
    ),
    Field("nodeStatusUpdateFrequency", "duration", "--node-status-update-frequency", "10s", use=ACTED),
    Field("nodeStatusReportFrequency", "duration", default="5m0s", use=ACTED),
    Field("nodeLeaseDurationSeconds", "int32", default=40, use=ACTED),
    Field("imageMinimumGCAge", "duration", "--minimum-image-ttl-duration", "2m0s", use=LIVE),
    Field("imageMaximumGCAge", "duration", default="0s", keeps_zero=True, use=LIVE),
    Field("imageGCHighThresholdPercent", "int32", "--image-gc-high-threshold", 85, keeps_zero=True, use=LIVE),
    Field("imageGCLowThresholdPercent", "int32", "--image-gc-low-threshold", 80, keeps_zero=True, use=LIVE),
    Field("volumeStatsAggPeriod", "duration", "--volume-stats-agg-period", "1m0s", use=LIVE),
    Field("kubeletCgroups", "string", "--kubelet-cgroups"),
    Field("systemCgroups", "string", "--system-cgroups"),
    Field("cgroupRoot", "string", "--cgroup-root", use=ACTED),
    Field("cgroupsPerQOS", "bool", "--cgroups-per-qos", True, keeps_zero=True, use=ACTED),
    Field("cgroupDriver", "string", "--cgroup-driver", "cgroupfs", use=ACTED),
    Field("cpuManagerPolicy", "string", "--cpu-manager-policy", "none"),
    Field("singleProcessOOMKill", "bool", keeps_zero=True, use=ACTED),
    Field("cpuManagerPolicyOptions", "options", "--cpu-manager-policy-options"),
    Field("cpuManagerReconcilePeriod", "duration", "--cpu-manager-reconcile-period", "10s"),
    Field("memoryManagerPolicy", "string", "--memory-manager-policy", "None"),
    Field("topologyManagerPolicy", "string", "--topology-manager-policy", "none"),
    Field("topologyManagerScope", "string", "--topology-manager-scope", "container"),
    Field("topologyManagerPolicyOptions", "options", "--topology-manager-policy-options"),
    Field("qosReserved", "map", "--qos-reserved"),
    Field("runtimeRequestTimeout", "duration", "--runtime-request-timeout", "2m0s", use=ACTED),
    Field("hairpinMode", "string", "--hairpin-mode", "promiscuous-bridge"),
    Field("maxPods", "int32", "--max-pods", 110, use=LIVE),
    Field("podCIDR", "string", "--pod-cidr", use=ACTED),
    Field("podPidsLimit", "int64", "--pod-max-pids", -1, keeps_zero=True, use=ACTED),
    Field("resolvConf", "path", "--resolv-conf", "/etc/resolv.conf", keeps_zero=True, use=LIVE),
    Field("runOnce", "bool", "--runonce"),
    Field("cpuCFSQuota", "bool", "--cpu-cfs-quota", True, keeps_zero=True, use=ACTED),
    Field("cpuCFSQuotaPeriod", "duration", "--cpu-cfs-quota-period", "100ms", keeps_zero=True, use=ACTED),
    Field("nodeStatusMaxImages", "int32", "--node-status-max-images", 50, keeps_zero=True, use=ACTED),
    Field("maxOpenFiles", "int64", "--max-open-files", 1000000),
    Field("contentType", "string", "--kube-api-content-type", "application/vnd.kubernetes.protobuf"),
    Field("kubeAPIQPS", "int32", "--kube-api-qps", 50, keeps_zero=True, use=ACTED),
    Field("kubeAPIBurst", "int32", "--kube-api-burst", 100, use=ACTED),
    Field("serializeImagePulls", "bool", "--serialize-image-pulls", True, keeps_zero=True, use=LIVE),
    Field("maxParallelImagePulls", "int32", keeps_zero=True, use=LIVE),
    Field("evictionHard", "thresholds", "--eviction-hard", use=LIVE),
    Field("evictionSoft", "thresholds", "--eviction-soft", use=LIVE),
    Field("evictionSoftGracePeriod", "map", "--eviction-soft-grace-period", use=LIVE),
    Field(
        "evictionPressureTransitionPeriod",
        "duration",
        "--eviction-pressure-transition-period",
        "5m0s",
        use=LIVE,
    ),
    Field("evictionMaxPodGracePeriod", "int32", "--eviction-max-pod-grace-period", use=LIVE),
    Field("evictionMinimumReclaim", "map", "--eviction-minimum-reclaim", use=LIVE),
    Field("mergeDefaultEvictionSettings", "bool", default=False, keeps_zero=True, use=LIVE),
    Field("podsPerCore", "int32", "--pods-per-core", use=LIVE),
    Field(
        "enableControllerAttachDetach",
        "bool",
        "--enable-controller-attach-detach",
        True,
        keeps_zero=True,
        use=ACTED,
    ),
    Field("protectKernelDefaults", "bool", "--protect-kernel-defaults"),
    Field("makeIPTablesUtilChains", "bool", "--make-iptables-util-chains", True, keeps_zero=True),
    Field("iptablesMasqueradeBit", "int32", default=14, keeps_zero=True),
    Field("iptablesDropBit", "int32", default=15, keeps_zero=True),
    Field("featureGates", "gates", "--feature-gates", use=ACTED),
    Field("failSwapOn", "bool", "--fail-swap-on", True, keeps_zero=True, use=ACTED),
    Field("memorySwap", "object"),
    Field("memorySwap.swapBehavior", "string", use=ACTED),
    Field("containerLogMaxSize", "string", "--container-log-max-size", "10Mi", use=LIVE),
    Field("containerLogMaxFiles", "int32", "--container-log-max-files", 5, keeps_zero=True, use=LIVE),
    Field("containerLogMaxWorkers", "int32", default=1, keeps_zero=True),
    Field("containerLogMonitorInterval", "duration", default="10s", keeps_zero=True, use=LIVE),
    Field("configMapAndSecretChangeDetectionStrategy", "string", default="Watch"),
    Field("systemReserved", "map", "--system-reserved", use=ACTED),
    Field("kubeReserved", "map", "--kube-reserved", use=ACTED),
    Field("reservedSystemCPUs", "string", "--reserved-cpus"),
    Field("showHiddenMetricsForVersion", "string"),
    Field("systemReservedCgroup", "string", "--system-reserved-cgroup"),
    Field("kubeReservedCgroup", "string", "--kube-reserved-cgroup"),
    Field("enforceNodeAllocatable", "strings", "--enforce-node-allocatable", ["pods"], use=ACTED),
    Field("allowedUnsafeSysctls", "strings", "--allowed-unsafe-sysctls", use=LIVE),
    Field(
        "volumePluginDir",
        "path",
        "--volume-plugin-dir",
        "/usr/libexec/kubernetes/kubelet-plugins/volume/exec/",
        use=ACTED,  # the folder is made, since add-ons mount it; no FlexVolume driver is run
    ),
    Field("providerID", "string", "--provider-id", use=ACTED),
    Field("kernelMemcgNotification", "bool", "--kernel-memcg-notification"),
    Field("logging", "object"),
    Field("logging.format", "string", "--logging-format", "text", use=ACTED),
    Field("logging.flushFrequency", "interval", "--log-flush-frequency", "5s"),
    Field("logging.verbosity", "uint32", "--v", 0, keeps_zero=True, use=LIVE),
    Field("logging.vmodule", "vmodule", "--vmodule"),
    Field("logging.options", "object"),
    Field("logging.options.text", "object"),
    Field("logging.options.text.splitStream", "bool", "--log-text-split-stream"),
    Field(
        "logging.options.text.infoBufferSize", "quantity", "--log-text-info-buffer-size", "0", keeps_zero=True
    ),
    Field("logging.options.json", "object"),
    Field("logging.options.json.splitStream", "bool", "--log-json-split-stream"),
    Field(
        "logging.options.json.infoBufferSize", "quantity", "--log-json-info-buffer-size", "0", keeps_zero=True
    ),
    Field("enableSystemLogHandler", "bool", default=True, keeps_zero=True),
    Field("enableSystemLogQuery", "bool", default=False, keeps_zero=True),
    Field("shutdownGracePeriod", "duration", default="0s", keeps_zero=True),
    Field("shutdownGracePeriodCriticalPods", "duration", default="0s", keeps_zero=True),
    Field("shutdownGracePeriodByPodPriority", "periods"),
    Field("crashLoopBackOff", "object"),
    Field("crashLoopBackOff.maxContainerRestartPeriod", "duration", keeps_zero=True, use=LIVE),
    Field("reservedMemory", "memory", "--reserved-memory"),
    Field("enableProfilingHandler", "bool", default=True, keeps_zero=True),
    Field("enableDebugFlagsHandler", "bool", default=True, keeps_zero=True),
    Field("seccompDefault", "bool", default=False, keeps_zero=True, use=ACTED),
    Field("memoryThrottlingFactor", "float", default=0.9, keeps_zero=True),
    Field("registerWithTaints", "taints", "--register-with-taints", use=ACTED),
    Field("registerNode", "bool", "--register-node", True, keeps_zero=True, use=ACTED),
    Field("tracing", "optional"),
    Field("tracing.endpoint", "string", keeps_zero=True),
    Field("tracing.samplingRatePerMillion", "int32", keeps_zero=True),
    Field(
        "localStorageCapacityIsolation",
        "bool",
        "--local-storage-capacity-isolation",
        True,
        keeps_zero=True,
        use=LIVE,
    ),
    Field(
        "containerRuntimeEndpoint",
        "string",
        "--container-runtime-endpoint",
        "unix:///run/containerd/containerd.sock",
        use=ACTED,
    ),
    Field("imageServiceEndpoint", "string", "--image-service-endpoint", use=ACTED),
    Field("failCgroupV1", "bool", "--fail-cgroupv1", False, keeps_zero=True, use=ACTED),
    Field("userNamespaces", "optional"),
    Field("userNamespaces.idsPerPod", "int64", keeps_zero=True, use=ACTED),
    Field("nodeagent", "object"),
    Field("nodeagent.keepImages", "strings", use=LIVE),
    Field("nodeagent.evictStaticPods", "bool", use=LIVE),
    Field("nodeagent.allowPressureOverrides", "bool", use=LIVE),
    _flag("--application-metrics-count-limit", "int64"),
    _flag("--boot-id-file", "string"),
    _flag("--bootstrap-kubeconfig", "string", ACTED),
    _flag("--cert-dir", "string", ACTED),
    _flag("--cloud-provider", "string"),
    _flag("--config", "string", ACTED),
    _flag("--config-dir", "string", ACTED),
    _flag("--container-hints", "string"),
    _flag("--containerd", "string"),
    _flag("--containerd-namespace", "string"),
    _flag("--enable-load-reader", "bool"),
    _flag("--event-storage-age-limit", "string"),
    _flag("--event-storage-event-limit", "string"),
    _flag("--exit-on-lock-contention", "bool"),
    _flag("--experimental-allocatable-ignore-eviction", "bool"),
    _flag("--experimental-mounter-path", "string"),
    _flag("--global-housekeeping-interval", "duration"),
    _flag("--help", "bool", ACTED),
    _flag("--hostname-override", "string", ACTED),
    _flag("--housekeeping-interval", "duration"),
    _flag("--image-credential-provider-bin-dir", "string"),
    _flag("--image-credential-provider-config", "string"),
    _flag("--kubeconfig", "string", ACTED),
    _flag("--lock-file", "string"),
    _flag("--log-cadvisor-usage", "bool"),
    _flag("--machine-id-file", "string"),
    _flag("--maximum-dead-containers", "int32"),
    _flag("--maximum-dead-containers-per-container", "int32", ACTED),
    _flag("--minimum-container-ttl-duration", "duration"),
    _flag("--node-ip", "string", ACTED),
    _flag("--node-labels", "labels", ACTED),
    _flag("--pod-infra-container-image", "string"),
    _flag("--root-dir", "string", ACTED),
    _flag("--runtime-cgroups", "string"),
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
    _flag("--state-dir", "string", ACTED),
    _flag("--socket", "string", ACTED),
)

FIELDS = {field.name: field for field in _TABLE}
FLAGS = {field.flag: field for field in _TABLE if field.flag}

# kubeadm writes it, though the kubelet too takes the sandbox image from the runtime.
IDLE_FLAG = "--pod-infra-container-image"

# The kubelet has deprecated every other flag.
CURRENT_FLAGS = """
    --bootstrap-kubeconfig --cert-dir --cloud-provider --config --config-dir --exit-on-lock-contention
    --fail-cgroupv1 --help --hostname-override --housekeeping-interval --image-credential-provider-bin-dir
    --image-credential-provider-config --kubeconfig --lock-file --log-flush-frequency --node-ip
    --node-labels --provider-id --root-dir --runtime-cgroups --seccomp-default --v --version --vmodule
    --observe-only --simulated --state-dir --socket
    """


@functools.cache
def members(parent: str) -> dict[str, Field]:
    """The fields of an object by key; "" is the top level of a file."""
    return {
        field.path[-1]: field
        for field in _TABLE
        if field.name.rpartition(".")[0] == parent and not field.flag_only
    }
