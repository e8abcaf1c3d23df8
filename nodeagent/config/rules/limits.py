"""Ranges, fixed choices, and fields that bound one another."""

from collections.abc import Iterator

from nodeagent.config.gates import enabled_gates
from nodeagent.config.spelling import quoted
from nodeagent.config.values import Values
from nodeagent.model.problem import Problem
from nodeagent.model.times import SECOND, format_duration

_RANGES: dict[str, tuple[int, int | None]] = {
    "port": (1, 65535),
    "readOnlyPort": (0, 65535),
    "healthzPort": (0, 65535),
    "registryPullQPS": (0, None),
    "registryBurst": (0, None),
    "eventRecordQPS": (0, None),
    "eventBurst": (0, None),
    "oomScoreAdj": (-1000, 1000),
    "nodeLeaseDurationSeconds": (1, None),
    "imageGCHighThresholdPercent": (0, 100),
    "imageGCLowThresholdPercent": (0, 100),
    "maxPods": (0, None),
    "nodeStatusMaxImages": (-1, None),
    "maxOpenFiles": (0, None),
    "kubeAPIQPS": (0, None),
    "kubeAPIBurst": (0, None),
    "maxParallelImagePulls": (1, None),
    "podsPerCore": (0, None),
    "iptablesMasqueradeBit": (0, 31),
    "iptablesDropBit": (0, 31),
    "containerLogMaxFiles": (2, None),
    "containerLogMaxWorkers": (1, None),
    "logging.verbosity": (0, 2**31 - 1),
    "tracing.samplingRatePerMillion": (0, 1_000_000),
    "userNamespaces.idsPerPod": (65536, 2**32 - 1),
}
_DURATION_RANGES: dict[str, tuple[int, int | None]] = {
    "syncFrequency": (1, None),
    "runtimeRequestTimeout": (1, None),
    "imageMaximumGCAge": (0, None),
    "cpuCFSQuotaPeriod": (SECOND // 1000, SECOND),
    "containerLogMonitorInterval": (3 * SECOND, None),
    "crashLoopBackOff.maxContainerRestartPeriod": (SECOND, 300 * SECOND),
    "logging.flushFrequency": (1, None),
    "--minimum-container-ttl-duration": (0, None),
}
_CHOICES = {
    "authorization.mode": ("AlwaysAllow", "Webhook"),
    "tlsMinVersion": ("", "VersionTLS10", "VersionTLS11", "VersionTLS12", "VersionTLS13"),
    "imagePullCredentialsVerificationPolicy": (
        "NeverVerify",
        "NeverVerifyPreloadedImages",
        "NeverVerifyAllowlistedImages",
        "AlwaysVerify",
    ),
    "cpuManagerPolicy": ("none", "static"),
    "memoryManagerPolicy": ("None", "Static"),
    "topologyManagerPolicy": ("none", "best-effort", "restricted", "single-numa-node"),
    "topologyManagerScope": ("container", "pod"),
    "hairpinMode": ("promiscuous-bridge", "hairpin-veth", "none"),
    "memorySwap.swapBehavior": ("NoSwap", "LimitedSwap"),
    "showHiddenMetricsForVersion": ("1.33",),
    "logging.format": ("text", "json"),
    "--cloud-provider": ("", "external"),
}


def check(values: Values) -> Iterator[Problem]:
    yield from _ranges(values)
    for name, choices in _CHOICES.items():
        if (value := values.get(name)) is not None and value not in choices:
            listed = f"Use one of: {', '.join(filter(None, choices))}."
            yield values.problem(name, f"{quoted(value)} is not supported", listed)
    yield from _images(values)
    yield from _shutdown(values)
    if not 0 < values["memoryThrottlingFactor"] <= 1:
        yield values.problem("memoryThrottlingFactor", "must be above 0 and at most 1")
    if values.get("userNamespaces.idsPerPod", 0) % 65536:
        yield values.problem("userNamespaces.idsPerPod", "must be a multiple of 65536")
    if values.get("--kubeconfig") and values["kubeAPIQPS"] > 0 and values["kubeAPIBurst"] == 0:
        yield conflict(values, "kubeAPIBurst", "must be above zero with", "kubeAPIQPS")
    if values.get("runOnce"):
        yield values.problem("runOnce", "the kubelet no longer has this mode", "Remove it.")


def conflict(values: Values, first: str, relation: str, second: str, remedy: str = "") -> Problem:
    """Two fields that do not fit, reported at the one that a file or flag set."""
    origin = values.origin(first if values.chosen(first) else second)
    return origin.problem((), f"{values.cite(first)} {relation} {values.cite(second)}", remedy)


def _ranges(values: Values) -> Iterator[Problem]:
    for name, (least, most) in (_RANGES | _DURATION_RANGES).items():
        if values.get(name) is None:
            continue
        is_time = name in _DURATION_RANGES
        number = values.nanoseconds(name) if is_time else values[name]
        show = format_duration if is_time else str
        if most is not None and not least <= number <= most:
            yield values.problem(name, f"{show(number)} is not between {show(least)} and {show(most)}")
        elif number < least:
            bound = "above zero" if least == 1 else f"at least {show(least)}"
            yield values.problem(name, f"must be {bound}, not {show(number)}")


def _images(values: Values) -> Iterator[Problem]:
    high, low = "imageGCHighThresholdPercent", "imageGCLowThresholdPercent"
    if values[low] >= values[high]:
        yield conflict(values, low, "must be below", high, "Set the two together.")
    if 0 < values.nanoseconds("imageMaximumGCAge") <= values.nanoseconds("imageMinimumGCAge"):
        remedy = "Raise the maximum, or lower the minimum (to 1s, say)."
        yield conflict(values, "imageMaximumGCAge", "must be above", "imageMinimumGCAge", remedy)
    if values.get("maxParallelImagePulls", 1) > 1 and values["serializeImagePulls"]:
        remedy = "Add 'serializeImagePulls: false'."
        yield conflict(
            values, "maxParallelImagePulls", "cannot be above 1 with", "serializeImagePulls", remedy
        )


def _shutdown(values: Values) -> Iterator[Problem]:
    total, critical = "shutdownGracePeriod", "shutdownGracePeriodCriticalPods"
    if "GracefulNodeShutdown" not in enabled_gates(values.get("featureGates", {})):
        return
    for name in (total, critical):
        if values.nanoseconds(name) and values.nanoseconds(name) < SECOND:
            yield values.problem(name, f"must be 0s or at least 1s, not {values[name]}")
    if values.nanoseconds(critical) > values.nanoseconds(total):
        yield conflict(values, critical, "must not be above", total)
    if values.get("shutdownGracePeriodByPodPriority") and values.nanoseconds(total) > 0:
        message = f"cannot be combined with {values.cite(total)}"
        yield values.problem("shutdownGracePeriodByPodPriority", message, "Keep one of the two.")
