"""Fields that need a feature gate, and the rules of logging, tracing and pull verification."""

import re
from collections.abc import Iterator

from nodeagent.config.fields import FIELDS
from nodeagent.config.gates import enabled_gates
from nodeagent.config.rules.limits import conflict
from nodeagent.config.spelling import quoted
from nodeagent.config.values import Values
from nodeagent.model.problem import Problem

_POLICY = "imagePullCredentialsVerificationPolicy"
_ALLOWLIST = "preloadedImagesVerificationAllowlist"
_RESTART_PERIOD = "crashLoopBackOff.maxContainerRestartPeriod"

# Any value but the default needs the gate.
_GATE_FOR = {
    "serverTLSBootstrap": "RotateKubeletServerCertificate",
    _POLICY: "KubeletEnsureSecretPulledImages",
    _ALLOWLIST: "KubeletEnsureSecretPulledImages",
    "imageMaximumGCAge": "ImageMaximumGCAge",
    "cpuCFSQuotaPeriod": "CustomCPUCFSQuotaPeriod",
    "logging.options.text.splitStream": "LoggingAlphaOptions",
    "logging.options.text.infoBufferSize": "LoggingAlphaOptions",
    "logging.options.json.splitStream": "LoggingAlphaOptions",
    "logging.options.json.infoBufferSize": "LoggingAlphaOptions",
    "enableSystemLogQuery": "NodeLogQuery",
    "shutdownGracePeriod": "GracefulNodeShutdown",
    "shutdownGracePeriodCriticalPods": "GracefulNodeShutdown",
    "shutdownGracePeriodByPodPriority": "GracefulNodeShutdownBasedOnPodPriority",
    _RESTART_PERIOD: "KubeletCrashLoopBackOffMax",
}


def check(values: Values) -> Iterator[Problem]:
    gates = enabled_gates(values.get("featureGates", {}))
    for name, gate in _GATE_FOR.items():
        if gate not in gates and _is_used(values, name):
            yield values.problem(
                name, f"needs the feature gate {gate}", f"Add 'featureGates: {{{gate}: true}}'."
            )
    for name in (_POLICY, _RESTART_PERIOD):
        if _GATE_FOR[name] in gates and not values.get(name):
            message = f"the feature gate {_GATE_FOR[name]} needs {name}, which has no default without a file"
            yield values.problem("featureGates", message, "Set the gate in a drop-in.")
    if values["enableSystemLogQuery"] and not values["enableSystemLogHandler"]:
        yield conflict(values, "enableSystemLogQuery", "cannot be on without", "enableSystemLogHandler")
    yield from _logging(values, gates)
    yield from _allowlist(values)
    yield from _tracing(values)


def _is_used(values: Values, name: str) -> bool:
    if name in ("shutdownGracePeriod", "shutdownGracePeriodCriticalPods"):
        return values.nanoseconds(name) > 0
    return bool(values.get(name)) and values[name] != FIELDS[name].default


def _tracing(values: Values) -> Iterator[Problem]:
    name, remedy = "tracing.endpoint", "Write host:port, or use dns, unix or unix-abstract."
    scheme = re.match("([^:/]*)://", values.get(name, ""))
    if scheme and scheme[1] not in ("dns", "unix", "unix-abstract"):
        yield values.problem(name, f"the scheme {quoted(scheme[1])} is not supported", remedy)


def _logging(values: Values, gates: frozenset[str]) -> Iterator[Problem]:
    is_json = values["logging.format"] == "json"
    if is_json and "LoggingBetaOptions" not in gates:
        yield values.problem("logging.format", "json needs the feature gate LoggingBetaOptions")
    if is_json and values.get("logging.vmodule"):
        yield values.problem("logging.vmodule", "works only with the text format", "Remove it.")
    for index, item in enumerate(values.get("logging.vmodule", ())):
        if not re.fullmatch("[^=,]+", item["filePattern"]) or item["verbosity"] >= 2**31:
            message = "needs a filePattern without '=' or ',', and a verbosity below 2147483648"
            yield values.problem("logging.vmodule", message, key=index)


def _allowlist(values: Values) -> Iterator[Problem]:
    if values.get(_ALLOWLIST) and values.get(_POLICY) != "NeverVerifyAllowlistedImages":
        yield values.problem(_ALLOWLIST, f"needs {_POLICY}: NeverVerifyAllowlistedImages")
    for index, pattern in enumerate(values.get(_ALLOWLIST, ())):
        if not re.fullmatch(r"[^\s*@]+/\*|[^\s*@/]+(/[a-z0-9._-]+)+", pattern):
            remedy = "Give a full name without tag or digest, or a prefix that ends in /*."
            yield values.problem(_ALLOWLIST, f"{quoted(pattern)} is not an image pattern", remedy, index)
