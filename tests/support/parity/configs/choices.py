"""The values that are drawn for each setting. A new setting needs a line here, and a test says so.

Read what the kubelet does with a setting before adding a value. Every path lies below the case's folder or
in a private folder of the lab, every address is the lab's own or loopback, and cgroups are the lab's. So text
is never made up: only what is listed here is given to a setting that takes text.

USUAL values should start, alone or together. RISKY ones are illegal or doubtful, and the kubelet decides.
"""

from nodeagent.config import gates, releases
from nodeagent.config.fields import FIELDS, OBJECT_TYPES
from nodeagent.lab.blueprint import CONTAINERD_SOCKET, NODE_IP

OURS_ONLY = ("--observe-only", "--simulated", "--state-dir", "--socket", "--take-over", "--dry-run")
SETTINGS = [
    name
    for name, field in FIELDS.items()
    if field.type not in OBJECT_TYPES and name not in OURS_ONLY and not name.startswith("nodeagent.")
]
FREE_GATES = (gates.ALPHA + gates.BETA_ON + gates.BETA_OFF + gates.OTHER_ON + gates.OTHER_OFF).split()
LOCKED_GATES = dict.fromkeys(gates.LOCKED_ON.split(), True) | dict.fromkeys(gates.LOCKED_OFF.split(), False)
REMOVED_GATES = " ".join(releases.REMOVED_GATES.values()).split()
CGROUPS = ("pods", "system-reserved", "kube-reserved")  # made in the lab before each case

_TIMES = ["7s", "90s", "1h30m", "1.5h", "+45s", "3600000ms", "1m0.5s", ".5m", "2562047h", "9000000µs", "0h5m"]
_ODD_TIMES = ["0s", "0", "-1s", "-0s", "1d", "5", "", "1 s", "1S", "2562048h", "1e3s", "5.s"]
_COUNTS = [1, 2, 7, 64, 1000, 2**31 - 1]
_BY_TYPE = {
    "bool": ([True, False], []),
    "duration": (_TIMES, _ODD_TIMES),
    "int32": ([0, *_COUNTS], [-1, -2, -(2**31), 2**31]),
    "int64": ([0, *_COUNTS, 2**40], [-1, -2, 2**63 - 1, 2**63]),
}
_WORDS = [
    "plain",
    "two words",
    "ünï-çødé",
    "yes",
    "0110",
    "1e3",
    "null",
    "a: b",
    "#c",
    "'q\"",
    "",
    "<&>",
    "~",
]
_SOCKET = [f"unix://{CONTAINERD_SOCKET}", CONTAINERD_SOCKET, f"UNIX://{CONTAINERD_SOCKET}"]
_ODD_SOCKET = [
    "",
    f"unix:{CONTAINERD_SOCKET}",
    "unix://{root}/absent.sock",
    "tcp://127.0.0.1:1",
    "http://127.0.0.1:1",
    f"unix://{CONTAINERD_SOCKET}?a=b",
]
_ADDRESSES = ["0.0.0.0", "127.0.0.1", "127.0.0.2", NODE_IP, "::", "::1", "0:0::1", "::ffff:127.0.0.1"]
_ODD_ADDRESSES = ["", "localhost", " 127.0.0.1", "[::1]"]
_RESERVED = [
    {},
    {"cpu": "100m"},
    {"cpu": "0.25", "memory": "100Mi"},
    {"memory": "1e8", "pid": "100"},
    {"ephemeral-storage": "0.1Gi", "memory": "+50M"},
    {"cpu": "0", "pid": "1k"},
    {"cpu": "1500u"},
]
_ODD_RESERVED = [
    *({"cpu": amount} for amount in ("-1", "10000", "", "1 ", "1K", "m", ".")),
    {"memory": "1Pi"},
    {"memory": "100mi"},
    {"pid": "1G"},
    {"ephemeral-storage": "1Ei"},
    {"hugepages-2Mi": "2Mi"},
    {"Memory": "1Mi"},
]
_THRESHOLDS = [
    {},
    {"memory.available": "50Mi"},
    {"nodefs.available": "0.5%", "nodefs.inodesFree": "1"},
    {"imagefs.available": "0%", "memory.available": "100%"},
    {"pid.available": "1e2", "imagefs.inodesFree": "1e0%"},
    {"containerfs.available": "1%", "containerfs.inodesFree": "1k"},
    {"allocatableMemory.available": "1Mi"},
]
_ODD_AMOUNTS = (
    "0",
    "-1",
    "101%",
    "-1%",
    "",
    "%",
    "5%%",
    "1Pi",
    "0.0%",
    "100.0%",
    "1m",
    "5 %",
    "0x1p2%",
    "NaN%",
)
_ODD_THRESHOLDS = [*({"memory.available": amount} for amount in _ODD_AMOUNTS), {"memory.free": "1Mi"}]
_SUITES = ["TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256", "TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256"]


def _folders(name):
    return [f"{{root}}/{name}", f"{{root}}/{name}/", f"{{root}}//a/../{name}", name, f"./{name} é"]


def _given(name):
    return [f"{{root}}/given/{name}", f"given/{name}", f"./given//{name}"]


_UNREADABLE = ["{root}/absent", "{root}/given/plain.txt", "{root}/given"]
_CANNOT_BE_MADE = "{root}/given/plain.txt/below"

# Name -> its usual values, and its risky ones. A setting that is left out has those of its type.
_LISTED = {
    "enableServer": ([True], [False]),
    "staticPodPath": ([*_folders("manifests"), ""], ["{root}/given/plain.txt", _CANNOT_BE_MADE]),
    "podLogsDir": (
        ["{root}/logs", "/var/log/pods", "/var/log/a b", ""],
        [*_folders("logs"), _CANNOT_BE_MADE],
    ),
    "staticPodURL": (["http://127.0.0.1:1/pods", "https://[::1]:1/?a=b&c", ""], ["::", "ftp://127.0.0.1/"]),
    "staticPodURLHeader": ([{}, {"X-One": ["a"]}, {"x-two": ["b", "c:d"], "Y": [""]}], [{"Empty": []}]),
    "address": (_ADDRESSES, _ODD_ADDRESSES),
    "port": ([10250, 11250, 443, 1, 65535], [0, -1, 65536]),
    "readOnlyPort": ([0, 10255, 11255, 80], [-1, 65536]),
    "healthzPort": ([0, 10248, 11248], [-1, 65536]),
    "healthzBindAddress": (_ADDRESSES, _ODD_ADDRESSES),
    "tlsCertFile": ([""], [*_given("server.pem"), *_UNREADABLE]),
    "tlsPrivateKeyFile": ([""], [*_given("server.pem"), *_UNREADABLE]),
    "tlsCipherSuites": (
        [[], _SUITES, [*_SUITES, "TLS_RSA_WITH_RC4_128_SHA", "TLS_AES_256_GCM_SHA384"], _SUITES * 2],
        [["TLS_AES_128_GCM_SHA256"], _SUITES[:1], _SUITES[1:], [_SUITES[0].lower()], [""]],
    ),
    "tlsMinVersion": (["", *(f"VersionTLS1{minor}" for minor in range(4))], ["VersionTLS14", "1.2"]),
    "rotateCertificates": ([False], [True]),
    "serverTLSBootstrap": ([False], [True]),
    "authentication.x509.clientCAFile": (_given("ca.pem"), ["", *_UNREADABLE, "given/broken.pem"]),
    "authentication.webhook.enabled": ([False], [True]),
    "authentication.anonymous.enabled": ([True], [False]),
    "authorization.mode": (["AlwaysAllow"], ["Webhook", "", "alwaysallow", "RBAC"]),
    "imagePullCredentialsVerificationPolicy": ([""], ["NeverVerify", "Sometimes"]),
    "preloadedImagesVerificationAllowlist": ([[]], [["localhost/app"]]),
    "enableDebuggingHandlers": ([True], [False]),
    "oomScoreAdj": ([0, 1, -999, 1000, -1000], [1001, -1001]),
    "clusterDomain": (["cluster.local", "Lab.Test.", *_WORDS], []),
    "clusterDNS": ([[], [NODE_IP], ["127.0.0.53", "::1"], ["none", ""], [f" {NODE_IP}", "a,b"]], []),
    "nodeLeaseDurationSeconds": ([0, *_COUNTS], [-1]),
    "imageMinimumGCAge": (["0s", "1ns", "30s", "2.5m"], [*_ODD_TIMES, "2562047h"]),
    "imageMaximumGCAge": (["0s", "168h", "3m1ns"], [*_ODD_TIMES, "2m", "1s"]),
    "imageGCHighThresholdPercent": ([81, 85, 99, 100], [0, 80, 101, -1]),
    "imageGCLowThresholdPercent": ([0, 1, 50, 80], [85, 100, 101, -1]),
    "kubeletCgroups": (["", "/agent", "/agent/inner"], ["agent", "/"]),
    # Any other value would have the kubelet move processes.
    "systemCgroups": ([""], ["/"]),
    "cgroupRoot": (["", "/", "/pods", "/pods/"], ["/absent", "pods", "//pods"]),
    "cgroupsPerQOS": ([True], [False]),
    "cgroupDriver": (["cgroupfs", ""], ["systemd", "Systemd", "none"]),
    "cpuManagerPolicy": (["none", ""], ["static", "None", "dynamic"]),
    "singleProcessOOMKill": ([True], [False]),
    "cpuManagerPolicyOptions": ([{}], [{"full-pcpus-only": "true"}]),
    "memoryManagerPolicy": (["None"], ["Static", "none", ""]),
    "topologyManagerPolicy": (["none", "best-effort", "restricted", "single-numa-node"], ["", "None"]),
    "topologyManagerScope": (["container", "pod"], ["", "node"]),
    "topologyManagerPolicyOptions": ([{}, {"prefer-closest-numa-nodes": "true"}], [{"other": "1"}]),
    "qosReserved": (
        [{}, {"memory": "50%"}, {"memory": "0%"}],
        [{"cpu": "5%"}, *({"memory": share} for share in ("50", "101%", "1.5%", "-0%", "+5%%", ""))],
    ),
    "hairpinMode": (["promiscuous-bridge", "hairpin-veth", "none"], ["", "veth"]),
    "podCIDR": (["", "10.244.0.0/22", "10.244.0.0/24,fd00:244::/64"], ["10.244.0.0", "none"]),
    "podPidsLimit": ([-1, 0, 100, 2**40], [-2, 2**63]),
    "resolvConf": (["", "/etc/resolv.conf", *_given("plain.txt")], _UNREADABLE),
    "runOnce": ([False], [True]),
    "cpuCFSQuotaPeriod": (["100ms", "0.1s"], ["50ms", "0s"]),
    "nodeStatusMaxImages": ([-1, 0, *_COUNTS], [-2]),
    "maxOpenFiles": ([4096, 1000000, 2**40], [-1, 2**63]),
    "contentType": (["application/json", "application/vnd.kubernetes.protobuf", ""], ["text/plain", "a b"]),
    "maxParallelImagePulls": ([1], [0, -1, 2]),
    "evictionHard": (_THRESHOLDS, _ODD_THRESHOLDS),
    "evictionSoft": ([{}, {"memory.available": "0%"}], [{"memory.available": "1Mi"}, *_ODD_THRESHOLDS]),
    "evictionSoftGracePeriod": (
        [{}, {"memory.available": "90s"}, {"nodefs.available": "0", "pid.available": "1.5h"}],
        [{"memory.available": "-1s"}, {"memory.available": "5"}, {"memory": "1s"}],
    ),
    "evictionMinimumReclaim": (
        [{}, {"memory.available": "0"}, {"nodefs.available": "1%", "imagefs.available": "0.5Gi"}],
        [{"memory.available": "0%"}, *_ODD_THRESHOLDS],
    ),
    "iptablesMasqueradeBit": ([0, 14, 31], [-1, 32, 15]),
    "iptablesDropBit": ([1, 15, 30], [-1, 32, 14]),
    "featureGates": ([{}], [{"NoSuchGate": True}, {"imagevolume": True}, {"": True}]),
    "failSwapOn": ([False], [True]),
    "memorySwap.swapBehavior": (["", "NoSwap"], ["LimitedSwap", "UnlimitedSwap"]),
    "containerLogMaxSize": (
        ["1Mi", "1e6", "1.5M", "100", "0", "-1"],
        ["", "0.5Gi", "1000m", "10MB", "Mi", "1 Mi"],
    ),
    "containerLogMaxFiles": (_COUNTS[1:], [0, 1, -1]),
    # The kubelet starts this many goroutines.
    "containerLogMaxWorkers": ([1, 2, 64], [0, -1]),
    "containerLogMonitorInterval": (["3s", *_TIMES], ["2.9s", *_ODD_TIMES]),
    "configMapAndSecretChangeDetectionStrategy": (["Get", "Cache", "Watch", ""], ["watch", "Poll"]),
    "systemReserved": (_RESERVED, _ODD_RESERVED),
    "kubeReserved": (_RESERVED, _ODD_RESERVED),
    "reservedSystemCPUs": (
        ["", "0", "0-0", "0,0"],
        ["4000", "1-0", "0,", " 0", "+0", "00", "0-1", "a", "-1"],
    ),
    "showHiddenMetricsForVersion": (["", "1.33"], ["1.34", "1.32", "v1.33", "1.33.0"]),
    "systemReservedCgroup": ([""], ["/system-reserved", "/absent"]),
    "kubeReservedCgroup": ([""], ["/kube-reserved", "/absent"]),
    "enforceNodeAllocatable": (
        [[], ["pods"], ["none"]],
        [["pods", "none"], ["pods", "pods"], ["none", "none"], ["system-reserved"], ["Pods"], [""]],
    ),
    "allowedUnsafeSysctls": (
        [
            [],
            ["net.*"],
            ["kernel.shm*", "kernel.sem", "fs.mqueue.*"],
            ["net/core/somaxconn", "kernel.msgmax"],
        ],
        [[name] for name in ("vm.swappiness", "*", "kernel.*", "net", "net*", "Net.a", "", "kernel.shmx*")]
        + [
            [name] for name in ("kernel.sem*", "kernel.shm", "kernel.msg.*", "net.a-*", "net._*", "fs.mqueue")
        ],
    ),
    "volumePluginDir": (_folders("plugins"), ["", _CANNOT_BE_MADE]),
    "providerID": (["lab://node/1", *_WORDS], []),
    "logging.format": (["text", "json"], ["", "JSON", "logfmt"]),
    "logging.flushFrequency": (["1s", "500ms", "1.5m", "2s", "1m", 10**9], [*_ODD_TIMES, 0, -1]),
    "logging.verbosity": ([0, 1, 2, 4], [-1, 2**31, 2**32]),
    "logging.vmodule": (
        [[]],
        [[{"filePattern": name, "verbosity": 3}] for name in ("kubelet*", "", "a=b", "[", "a b")],
    ),
    "logging.options.text.splitStream": ([False], [True]),
    "logging.options.json.splitStream": ([False], [True]),
    "logging.options.text.infoBufferSize": (["0", 0], ["1Ki", "0Ki", "big"]),
    "logging.options.json.infoBufferSize": (["0", 0], ["1Ki", "0.0", "-1"]),
    "enableSystemLogQuery": ([False], [True]),
    "shutdownGracePeriod": (["0s", "30s", "1s"], ["999ms", "-1s"]),
    "shutdownGracePeriodCriticalPods": (["0s"], ["10s", "1ms", "-1s"]),
    "shutdownGracePeriodByPodPriority": ([[]], [[{}], [{"priority": -1, "shutdownGracePeriodSeconds": -1}]]),
    "crashLoopBackOff.maxContainerRestartPeriod": ([None], ["30s", "0s"]),
    "reservedMemory": (
        [
            [],
            [{"numaNode": 0, "limits": {"memory": "1024Mi"}}],
            [{"numaNode": 3, "limits": {"memory": "1e3"}}],
        ],
        [
            [{"numaNode": node, "limits": limits}]
            for node, limits in (
                (0, {"memory": "0"}),
                (0, {"memory": "-1"}),
                (-1, {"memory": "1"}),
                (0, {"cpu": "1"}),
                (0, {"hugepages-2Mi": "0.5Gi"}),
                (0, {}),
            )
        ],
    ),
    "memoryThrottlingFactor": ([0.5, 1, 0.123456789012, 1e-7], [0, 1.01, -0.5]),
    "registerWithTaints": (
        [
            [],
            [{"key": "a", "effect": "NoSchedule"}],
            [{"key": "lab.test/b", "value": "c", "effect": "NoExecute"}, {"key": "d", "effect": "NoExecute"}],
        ],
        [
            [{"key": "a"}],
            [{"key": "a", "effect": "Never"}],
            [{"key": "-a", "effect": "NoSchedule"}],
            [{"key": "a", "value": "b c", "effect": "NoSchedule"}],
            [{"key": "a", "effect": "NoSchedule"}] * 2,
            [{"key": "a", "effect": "NoExecute", "timeAdded": "2020-01-01T00:00:00Z"}],
        ],
    ),
    "tracing.endpoint": (
        ["127.0.0.1:1", "localhost:4317", "unix://{root}/traces.sock"],
        ["", "http://127.0.0.1:1", "dns:///localhost:1", "[::1]:1", "localhost:port", "%"],
    ),
    "tracing.samplingRatePerMillion": ([0, 1, 10**6], [-1, 10**6 + 1]),
    "containerRuntimeEndpoint": (_SOCKET, _ODD_SOCKET),
    "imageServiceEndpoint": (["", *_SOCKET], _ODD_SOCKET),
    "failCgroupV1": ([False], [True]),
    "userNamespaces.idsPerPod": ([65536, 131072], [0, 65537, -65536, 2**32, 2**32 - 65536]),
    "--application-metrics-count-limit": ([0, 7, 1000], [-1]),
    "--boot-id-file": (["", *_given("plain.txt"), "{root}/absent,{root}/given/plain.txt"], []),
    "--machine-id-file": (["", *_given("plain.txt"), "{root}/absent"], []),
    "--bootstrap-kubeconfig": ([""], ["{root}/given/kubeconfig"]),
    "--cert-dir": (
        ["/var/lib/kubelet/pki/", "/var/lib/kubelet/./pki"],
        [*_folders("pki"), "", _CANNOT_BE_MADE],
    ),
    "--cloud-provider": (["", "external"], ["aws", "External"]),
    "--config": ([], ["", *_UNREADABLE]),
    "--config-dir": ([], ["", *_UNREADABLE]),
    "--container-hints": (["", "{root}/absent"], ["{root}/given/plain.txt"]),
    "--containerd": ([CONTAINERD_SOCKET], [""]),
    "--containerd-namespace": (["k8s.io", "other", ""], []),
    "--event-storage-age-limit": (["default=0", "default=1h,oom=5m"], ["", "nonsense"]),
    "--event-storage-event-limit": (["default=0", "creation=5"], ["", "default=x"]),
    "--exit-on-lock-contention": ([False], [True]),
    "--experimental-mounter-path": ([""], ["{root}/mounter/mount"]),
    "--help": ([], [False, True]),
    "--hostname-override": (["", "lab", "LAB", " lab ", "localhost"], [" ", "Under_score", NODE_IP, "é"]),
    "--image-credential-provider-bin-dir": ([""], ["{root}/given", "{root}/absent"]),
    "--image-credential-provider-config": ([""], _UNREADABLE),
    "--kubeconfig": ([], ["", *_UNREADABLE]),
    "--lock-file": (["", "{root}/lock", "lock"], ["{root}/absent/lock"]),
    "--node-ip": (
        ["", NODE_IP, "0.0.0.0", "::", f" {NODE_IP} ", f"{NODE_IP},::1"],
        [
            "127.0.0.1",
            "lab",
            f"{NODE_IP},127.0.0.1",
            f"{NODE_IP},",
            f"{NODE_IP},::",
            f"{NODE_IP},lab",
            "::1,0::0",
        ],
    ),
    "--node-labels": (
        [
            {},
            {"a": "b"},
            {"lab.test/c": "", "node.kubernetes.io/d": "e"},
            {"topology.kubernetes.io/zone": "z"},
        ],
        [{key: "a"} for key in ("node-role.kubernetes.io/worker", "k8s.io/a", "a b", "", "A/b", "a" * 64)]
        + [{"a": "b c"}, {"a": "b=c"}],
    ),
    "--pod-infra-container-image": (["", "localhost/pause:1", "Not An Image"], []),
    "--root-dir": ([*_folders("state")[:3], "/var/lib/kubelet/"], ["", "state", _CANNOT_BE_MADE]),
    "--runtime-cgroups": (["", "/runtime"], ["runtime"]),
    "--storage-driver-db": (_WORDS, []),
    "--storage-driver-host": (["127.0.0.1:1", ""], []),
    "--storage-driver-password": (_WORDS, []),
    "--storage-driver-table": (_WORDS, []),
    "--storage-driver-user": (_WORDS, []),
    "--version": (["false"], ["true", "raw", "1", "0", "v1.34.3-mine", "v1.35.0", "maybe", ""]),
}
_VALUES = {name: _LISTED.get(name) or _BY_TYPE.get(FIELDS[name].type, ([], [])) for name in SETTINGS}
USUAL = {name: usual for name, (usual, _) in _VALUES.items() if usual}
RISKY = {name: risky for name, (_, risky) in _VALUES.items() if risky}

# Below, a list of values stands for one of them.
_OPEN = {"authentication.webhook.enabled": [False], "authorization.mode": ["AlwaysAllow"]}
_JOINED = {"--kubeconfig": _given("kubeconfig")}
# One of these goes into each case, so that /configz can be read.
ACCESS = [
    _OPEN | {"authentication.anonymous.enabled": [True]},
    _OPEN | {"authentication.anonymous.enabled": [True]},
    _OPEN | {"authentication.x509.clientCAFile": _given("ca.pem")},
    _JOINED | {"authentication.webhook.enabled": [True], "authorization.mode": ["Webhook", "AlwaysAllow"]},
]


def _gate(name, on=True):
    return {"featureGates": [{name: on}]}


_STATIC_CPUS = {"cpuManagerPolicy": ["static"], "reservedSystemCPUs": ["0"]}
_STATIC_MEMORY = {
    "memoryManagerPolicy": ["Static"],
    "kubeReserved": [{"memory": "100Mi"}],
    "evictionHard": [{"memory.available": "100Mi"}],
}
_ALLOWLIST = _gate("KubeletEnsureSecretPulledImages") | {
    "imagePullCredentialsVerificationPolicy": ["NeverVerifyAllowlistedImages"]
}
_SOFT = {"evictionSoftGracePeriod": [{"memory.available": "1m30s"}]}
_PERIODS = [
    {"priority": 9, "shutdownGracePeriodSeconds": 5},
    {"priority": 0, "shutdownGracePeriodSeconds": 9},
]
# Settings that are legal only together.
USUAL_GROUPS = [
    {"tlsCertFile": _given("server.pem"), "tlsPrivateKeyFile": _given("server.pem")},
    {"serializeImagePulls": [False], "maxParallelImagePulls": [1, 2, 50]},
    {"cgroupsPerQOS": [False], "enforceNodeAllocatable": [["none"]]},
    {"imageGCHighThresholdPercent": [1, 50], "imageGCLowThresholdPercent": [0]},
    {"shutdownGracePeriod": ["30s"], "shutdownGracePeriodCriticalPods": ["30s", "1s"]},
    {"shutdownGracePeriodByPodPriority": [_PERIODS]},
    {"--lock-file": ["{root}/lock"], "--exit-on-lock-contention": [True]},
    {
        "logging.vmodule": [
            [{"filePattern": "kubelet*", "verbosity": 2}, {"filePattern": "a", "verbosity": 0}]
        ]
    },
    {
        "enforceNodeAllocatable": [["pods", "system-reserved"], ["kube-reserved-compressible"]],
        "systemReservedCgroup": ["/system-reserved"],
        "kubeReservedCgroup": ["/kube-reserved"],
        "systemReserved": [{"cpu": "100m", "memory": "100Mi"}],
        "kubeReserved": [{"cpu": "100m"}],
    },
    {
        "topologyManagerPolicy": ["restricted"],
        "topologyManagerPolicyOptions": [{"max-allowable-numa-nodes": "9"}],
    },
    _SOFT | {"evictionSoft": [{"memory.available": "1Mi"}, {"memory.available": "1.5%"}]},
    _STATIC_CPUS | {"cpuManagerPolicyOptions": [{}, {"full-pcpus-only": "T", "strict-cpu-reservation": "0"}]},
    _STATIC_MEMORY | {"reservedMemory": [[{"numaNode": 0, "limits": {"memory": "200Mi"}}]]},
    _JOINED | {"rotateCertificates": [True]},
    _JOINED | {"--bootstrap-kubeconfig": _given("kubeconfig")},
    _ALLOWLIST
    | {"preloadedImagesVerificationAllowlist": [["localhost/app"], ["localhost/*", "lab.test/a/b"]]},
    _gate("CustomCPUCFSQuotaPeriod") | {"cpuCFSQuotaPeriod": ["1ms", "1s", "12345us"]},
    _gate("NodeLogQuery") | {"enableSystemLogQuery": [True]},
    _gate("KubeletCrashLoopBackOffMax")
    | {"crashLoopBackOff.maxContainerRestartPeriod": ["1s", "5m", "1.5s"]},
    _gate("LoggingAlphaOptions")
    | {f"logging.options.{form}.splitStream": [True, False] for form in ("text", "json")}
    | {f"logging.options.{form}.infoBufferSize": ["1024", "0.5Ki", 2048] for form in ("text", "json")},
]
RISKY_GROUPS = [
    {"port": [10255], "readOnlyPort": [10255]},
    {"enableServer": [False], "readOnlyPort": [10255, 0], "address": ["127.0.0.1", "localhost"]},
    {"systemCgroups": ["/"], "cgroupRoot": ["/"]},
    {"tlsCertFile": ["given/server.pem"], "tlsPrivateKeyFile": ["given/client.pem", "given/ca.pem"]},
    {"tlsCertFile": ["given/broken.pem"], "tlsPrivateKeyFile": ["given/server.pem"]},
    {"tlsMinVersion": ["VersionTLS13"], "tlsCipherSuites": [["TLS_RSA_WITH_AES_128_CBC_SHA"]]},
    {"staticPodPath": ["{root}/manifests"], "fileCheckFrequency": _ODD_TIMES},
    {"staticPodURL": ["http://127.0.0.1:1/"], "httpCheckFrequency": ["-1s"]},
    {"cgroupsPerQOS": [False], "enforceNodeAllocatable": [[]], "cgroupRoot": ["", "/absent"]},
    {"enforceNodeAllocatable": [["system-reserved"]], "systemReservedCgroup": ["/absent", "system-reserved"]},
    {"reservedSystemCPUs": ["0"], "kubeReservedCgroup": ["/kube-reserved"]},
    {"cpuManagerPolicy": ["static"], "kubeReserved": [{"cpu": "1m"}, {"cpu": "0"}, {"cpu": "0e1"}]},
    {"shutdownGracePeriod": ["30s"], "shutdownGracePeriodByPodPriority": [_PERIODS]},
    {"--cloud-provider": ["external"], "--node-ip": [f"{NODE_IP},::1", "0.0.0.0"]},
    {"--image-credential-provider-config": _UNREADABLE, "--image-credential-provider-bin-dir": ["given"]},
    {"logging.format": ["json"], "logging.vmodule": [[{"filePattern": "a", "verbosity": 1}]]},
    {
        "topologyManagerPolicy": ["best-effort"],
        "topologyManagerPolicyOptions": [{"max-allowable-numa-nodes": n} for n in ("7", "+8", "x")]
        + [{"prefer-closest-numa-nodes": "yes"}, {"other": "true"}],
    },
    _SOFT | {"evictionSoft": _ODD_THRESHOLDS},
    _STATIC_CPUS
    | {"featureGates": [{}, {"CPUManagerPolicyAlphaOptions": True}, {"CPUManagerPolicyBetaOptions": False}]}
    | {
        "cpuManagerPolicyOptions": [
            {"full-pcpus-only": "yes"},
            {"align-by-socket": "true"},
            {"strict-cpu-reservation": "true"},
            {"distribute-cpus-across-numa": "true"},
            {"distribute-cpus-across-cores": "true", "full-pcpus-only": "true"},
            {"distribute-cpus-across-cores": "true", "distribute-cpus-across-numa": "true"},
            {"prefer-align-cpus-by-uncorecache": "true", "distribute-cpus-across-numa": "true"},
            {"prefer-align-cpus-by-uncorecache": "true", "distribute-cpus-across-cores": "true"},
        ]
    },
    _STATIC_CPUS
    | _gate("CPUManagerPolicyAlphaOptions")
    | {
        "cpuManagerPolicyOptions": [{"align-by-socket": "true"}],
        "topologyManagerPolicy": ["single-numa-node"],
    },
    _STATIC_MEMORY
    | {
        "reservedMemory": [
            [{"numaNode": 0, "limits": {"memory": "100Mi"}}],
            [{"numaNode": 999, "limits": {"memory": "200Mi"}}],
            [{"numaNode": 0, "limits": {"memory": "200Mi", "hugepages-2Mi": "2Mi"}}],
        ]
    },
    _JOINED | {"serverTLSBootstrap": [True]},
    _JOINED | {"contentType": ["text/plain", "a b", "application/yaml"]},
    _JOINED | {"nodeStatusUpdateFrequency": ["-1s"], "nodeStatusReportFrequency": ["-1s", "1s"]},
    _ALLOWLIST
    | {
        "preloadedImagesVerificationAllowlist": [
            [name]
            for name in ("app", "localhost/app:1", "*", "/*", "localhost/a*", " a/b", "localhost/A", "")
        ]
    },
    _gate("KubeletEnsureSecretPulledImages")
    | {"imagePullCredentialsVerificationPolicy": ["NeverVerify", "AlwaysVerify", "", "Sometimes"]},
    _gate("CustomCPUCFSQuotaPeriod") | {"cpuCFSQuotaPeriod": ["999us", "1001ms", "0s"]},
    _gate("KubeletCrashLoopBackOffMax")
    | {"crashLoopBackOff.maxContainerRestartPeriod": ["999ms", "301s", "0s"]},
    _gate("NodeLogQuery") | {"enableSystemLogQuery": [True], "enableSystemLogHandler": [False]},
    _gate("GracefulNodeShutdown", False) | {"shutdownGracePeriod": ["-1s", "30s"]},
    _gate("GracefulNodeShutdown", False) | {"shutdownGracePeriodCriticalPods": ["-1s"]},
    _gate("GracefulNodeShutdown", False) | {"shutdownGracePeriodByPodPriority": [_PERIODS]},
    _gate("GracefulNodeShutdownBasedOnPodPriority", False) | {"shutdownGracePeriodByPodPriority": [_PERIODS]},
    _gate("ImageMaximumGCAge", False) | {"imageMaximumGCAge": ["1h", "-1s"]},
    _gate("LoggingBetaOptions", False) | {"logging.format": ["json"]},
    _gate("RotateKubeletServerCertificate", False) | {"serverTLSBootstrap": [True]},
    _gate("UserNamespacesSupport", False) | {"userNamespaces.idsPerPod": [1, 65536]},
    _gate("TopologyManagerPolicyOptions", False)
    | {"topologyManagerPolicy": ["restricted"], "topologyManagerPolicyOptions": [{"other": "1"}]},
]
