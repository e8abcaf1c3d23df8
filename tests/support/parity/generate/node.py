"""The settings that change what becomes of a pod."""

from tests.support.parity.generate import stage

TAINT = {"key": "example.com/reserved", "value": "tests", "effect": "NoExecute"}
UNSAFE_SYSCTLS = ["kernel.msg*", "net.core.somaxconn"]  # both belong to a pod's own namespaces


def settings(dice, size):
    gates = dice.some(0.7, ImageVolume=True, ClusterTrustBundleProjection=True)
    if "ClusterTrustBundleProjection" in gates:
        gates["ClusterTrustBundle"] = True
    drawn = dice.some(
        0.3,
        clusterDNS=(["10.96.0.10", "10.96.0.11"], ["169.254.20.10"]),
        clusterDomain=("k8s.example", "a.b.c.example"),
        resolvConf=(stage.RESOLV_CONF, stage.RESOLV_CONF, ""),
        podPidsLimit=(-1, 512, 4096),
        seccompDefault=True,
        allowedUnsafeSysctls=UNSAFE_SYSCTLS,
        systemReserved=({"cpu": "100m", "memory": "200Mi"}, {"memory": "1G", "pid": "1000"}),
        kubeReserved=({"cpu": "50m"}, {"memory": "123456789", "ephemeral-storage": "1Gi"}),
        maxPods=(size + 110, size + 250),
        serializeImagePulls=False,
        containerLogMaxFiles=(2, 10),
    )
    drawn |= dice.some(
        0.15,
        cpuCFSQuota=False,
        cpuCFSQuotaPeriod=("50ms", "250ms"),
        enforceNodeAllocatable=["none"],
        podLogsDir="/var/log/elsewhere",
        registerWithTaints=[TAINT],
    )
    if "cpuCFSQuotaPeriod" in drawn:
        gates["CustomCPUCFSQuotaPeriod"] = True
    # Pulls must not compete for tokens, and nobody wants to wait a minute for a volume's figures.
    return {"registryPullQPS": 0, "volumeStatsAggPeriod": "5s", "featureGates": gates} | drawn


def real_node_settings(dice):
    """A lab has no logind, so the shutdown periods must change nothing."""
    return dice.some(
        0.3,
        enableSystemLogHandler=False,
        providerID=("aws:///eu-west-1a/i-0123", "kind://docker/kind/lab"),
        shutdownGracePeriod=("30s", "2m"),
    )
