"""Fills in what a file left out, as the kubelet does after --config and again after the drop-ins."""

import copy
import os
from collections.abc import Mapping
from typing import Any

from nodeagent.config.fields import FIELDS
from nodeagent.config.gates import check_gates, enabled_gates
from nodeagent.config.values import DEFAULT, Origin, Values
from nodeagent.model.problem import Refusal
from nodeagent.model.times import parse_duration

HARD_THRESHOLDS = {
    "imagefs.available": "15%",
    "imagefs.inodesFree": "5%",
    "memory.available": "100Mi",
    "nodefs.available": "10%",
    "nodefs.inodesFree": "5%",
}
_WITHOUT_CONFIG_FILE = {
    "authentication.anonymous.enabled": True,
    "authentication.webhook.enabled": False,
    "authorization.mode": "AlwaysAllow",
    "readOnlyPort": 10255,
}
_WITH_GATE = {
    "KubeletCrashLoopBackOffMax": ("crashLoopBackOff.maxContainerRestartPeriod", "5m0s"),
    "KubeletEnsureSecretPulledImages": (
        "imagePullCredentialsVerificationPolicy",
        "NeverVerifyPreloadedImages",
    ),
}
# Of the flags that no file can hold; the others have none but zero. They are not filled in.
_FLAG_DEFAULTS = {
    "--application-metrics-count-limit": 100,
    "--boot-id-file": "/proc/sys/kernel/random/boot_id",
    "--container-hints": "/etc/cadvisor/container_hints.json",
    "--containerd": "/run/containerd/containerd.sock",
    "--containerd-namespace": "k8s.io",
    "--event-storage-age-limit": "default=0",
    "--event-storage-event-limit": "default=0",
    "--global-housekeeping-interval": "1m0s",
    "--housekeeping-interval": "10s",
    "--machine-id-file": "/etc/machine-id,/var/lib/dbus/machine-id",
    "--maximum-dead-containers": -1,
    "--maximum-dead-containers-per-container": 1,
    "--storage-driver-buffer-duration": "1m0s",
    "--storage-driver-db": "cadvisor",
    "--storage-driver-host": "localhost:8086",
    "--storage-driver-password": "root",
    "--storage-driver-table": "stats",
    "--storage-driver-user": "root",
}


def is_default(name: str, value: Any, has_config_file: bool = True) -> bool:
    """Whether writing this value, however it is spelt, is as good as writing nothing."""
    field = FIELDS[name]
    if field.type == "gates":
        return enabled_gates(value or {}) == enabled_gates({})
    if name == "evictionHard":
        return value == HARD_THRESHOLDS or not (value or has_config_file)
    others = _FLAG_DEFAULTS | dict(_WITH_GATE.values()) | ({} if has_config_file else _WITHOUT_CONFIG_FILE)
    default: Any = others.get(name, field.default)
    if field.type in ("duration", "interval"):
        value, default = (parse_duration(x) if isinstance(x, str) else x for x in (value, default))
    elif field.type == "path" and value and default:
        value, default = os.path.normpath(value), os.path.normpath(default)
    return bool((value or None) == (default or None))


def without_config_file() -> Values:
    values = Values(dict(_WITHOUT_CONFIG_FILE))
    fill_defaults(values, {})
    return values


def with_empty_config_file() -> Values:
    values = Values()
    fill_defaults(values, {})
    fill_hard_thresholds(values)
    return values


def fill_defaults(values: Values, gates_from_flags: Mapping[str, bool]) -> None:
    if problems := list(check_gates(values)):
        raise Refusal(*problems)
    _unset_zeros(values)
    if values.get("podPidsLimit", 0) < -1:
        values.by_name["podPidsLimit"] = -1
    _derive(
        values,
        "nodeStatusReportFrequency",
        "nodeStatusUpdateFrequency",
        values.get("nodeStatusUpdateFrequency"),
    )
    if values.get("maxParallelImagePulls", 0) > 1:
        _derive(values, "serializeImagePulls", "maxParallelImagePulls", False)
    gates = enabled_gates({**gates_from_flags, **values.get("featureGates", {})})
    for gate, (name, value) in _WITH_GATE.items():
        if gate in gates:
            _derive(values, name, gate, value)
    for field in FIELDS.values():
        if field.default is not None:
            values.by_name.setdefault(field.name, copy.copy(field.default))


def fill_hard_thresholds(values: Values) -> None:
    """Only --config gets these."""
    if values.get("evictionHard") is None or values["mergeDefaultEvictionSettings"]:
        values.by_name["evictionHard"] = HARD_THRESHOLDS | values.get("evictionHard", {})


def _unset_zeros(values: Values) -> None:
    for name, value in list(values.by_name.items()):
        field = FIELDS[name]
        is_time = field.type in ("duration", "interval") and isinstance(value, str)
        if not field.keeps_zero and (parse_duration(value) if is_time else value) in (0, ""):
            if field.default is None:
                del values.by_name[name]
            else:
                values.put(name, None, DEFAULT)
                values.origins[field.path] = Origin(note="zero in a file means the default")


def _derive(values: Values, name: str, cause: str, value: object) -> None:
    if value is not None and values.get(name) is None:
        values.put(name, value, Origin(note=f"follows from {cause}"))
