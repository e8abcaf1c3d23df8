"""The node's identity, its runtime and directories, and what it lets pods do."""

import os
import re
from collections.abc import Iterator

from nodeagent.config.fields import FIELDS
from nodeagent.config.spelling import quoted
from nodeagent.config.syntax import LABEL_RULE, ip_version, is_label_key, is_label_value
from nodeagent.config.values import Values
from nodeagent.model.problem import Problem
from nodeagent.model.quantity import parse_quantity

_FLAG_NEEDS = {
    "--exit-on-lock-contention": "--lock-file",
    "--image-credential-provider-config": "--image-credential-provider-bin-dir",
}
_TAINT_EFFECTS = ("NoSchedule", "PreferNoSchedule", "NoExecute")
_RESERVED_LABEL = re.compile(r"(.*\.)?(kubernetes|k8s)\.io/.*")
_NODE_MAY_SET = re.compile(
    r"(.*\.)?(kubelet|node)\.kubernetes\.io/.*|kubernetes\.io/hostname|(beta\.)?kubernetes\.io/(os|arch)"
    r"|(topology|failure-domain\.beta)\.kubernetes\.io/(zone|region)|beta\.kubernetes\.io/instance-type"
)
_SYSCTL_PATTERN = re.compile(r"([a-z0-9]([-_a-z0-9]*[a-z0-9])?[./])*([a-z0-9][-_a-z0-9]*)?[a-z0-9*]")
_NAMESPACED_SYSCTL = re.compile(
    r"(net|fs\.mqueue)\..*|kernel\.(sem|shm(all|max|mni|_rmid_forced)?|msg(max|mnb|mni)?)\*?"
)


def check(values: Values) -> Iterator[Problem]:
    yield from _identity(values)
    yield from _labels_and_taints(values)
    yield from _runtime(values)
    yield from _directories(values)
    for index, pattern in enumerate(values.get("allowedUnsafeSysctls", ())):
        is_name = len(pattern) <= 253 and _SYSCTL_PATTERN.fullmatch(pattern)
        if not is_name or not _NAMESPACED_SYSCTL.fullmatch(pattern.replace("/", ".")):
            message = f"{quoted(pattern)} is not a sysctl that each pod has its own copy of"
            remedy = "Those are net.*, fs.mqueue.*, kernel.shm*, kernel.msg* and kernel.sem."
            yield values.problem("allowedUnsafeSysctls", message, remedy, index)
    for index, pattern in enumerate(values.get("nodeagent.keepImages", ())):
        if not pattern.strip():
            yield values.problem("nodeagent.keepImages", "is empty", "Name an image, or remove it.", index)
    if values.get("--help") is False and (values.get("--config") or values.get("--config-dir")):
        yield values.problem("--help", "cannot be combined with --config or --config-dir", "Leave it out.")
    for flag, partner in _FLAG_NEEDS.items():
        if values.get(flag) and not values.get(partner):
            yield values.problem(flag, f"needs {partner}")


def _identity(values: Values) -> Iterator[Problem]:
    if values.get("--hostname-override", "").isspace():
        yield values.problem("--hostname-override", "the name is blank")
    addresses = [part.strip() for part in values.get("--node-ip", "").split(",") if ip_version(part.strip())]
    is_pair = sorted(map(ip_version, addresses)) == [4, 6] and not {"0.0.0.0", "::"} & set(addresses)
    if len(addresses) > 1 and not is_pair:
        yield values.problem("--node-ip", "takes one address, or one real IPv4 and one real IPv6 address")


def _labels_and_taints(values: Values) -> Iterator[Problem]:
    for key, value in values.get("--node-labels", {}).items():
        if not is_label_key(key) or not is_label_value(value):
            yield values.problem("--node-labels", f"{quoted(f'{key}={value}')} is not a label", LABEL_RULE)
        elif _RESERVED_LABEL.fullmatch(key) and not _NODE_MAY_SET.fullmatch(key):
            remedy = "Use a prefix of your own, or node.kubernetes.io/."
            yield values.problem("--node-labels", f"a node may not give itself the label {key}", remedy)
    name = "registerWithTaints"
    for index, taint in enumerate(values.get(name, ())):
        if not is_label_key(taint["key"]) or not is_label_value(taint.get("value", "")):
            yield values.problem(name, f"the key or value of {quoted(taint)} is not valid", LABEL_RULE, index)
        if taint["effect"] and taint["effect"] not in _TAINT_EFFECTS:
            remedy = f"Use one of: {', '.join(_TAINT_EFFECTS)}."
            yield values.problem(name, f"{quoted(taint['effect'])} is not an effect", remedy, index)
        if "timeAdded" in taint:
            yield values.problem(name, "timeAdded may not be set", "Remove it.", index)


def _runtime(values: Values) -> Iterator[Problem]:
    remedy = f"Write it as {FIELDS['containerRuntimeEndpoint'].default}."
    if not values["containerRuntimeEndpoint"]:
        yield values.problem("containerRuntimeEndpoint", "is empty", remedy)
    for name in ("containerRuntimeEndpoint", "imageServiceEndpoint"):
        scheme = re.match("([A-Za-z][-+.A-Za-z0-9]*):", values.get(name, ""))
        if scheme and scheme[1].lower() != "unix":
            yield values.problem(name, f"{quoted(values[name])} is not a Unix socket", remedy)
    try:
        parse_quantity(values["containerLogMaxSize"])
    except ValueError as error:
        yield values.problem("containerLogMaxSize", str(error))


def _directories(values: Values) -> Iterator[Problem]:
    logs = values["podLogsDir"]
    if (
        not logs.startswith("/")
        or logs.startswith("//")
        or logs != os.path.normpath(logs)
        or not logs.isascii()
    ):
        remedy = "Write an absolute ASCII path, without '.', '..' or a slash at the end."
        yield values.problem("podLogsDir", f"{quoted(logs)} is not accepted", remedy)
    for name in ("--root-dir", "--state-dir", "--socket"):
        if values.get(name) == "":
            yield values.problem(name, "the path is empty")
    for name, value in values.by_name.items():
        if FIELDS[name].type == "path" and "\0" in value:
            yield values.problem(name, "a path cannot hold a NUL character")
    if values.get("staticPodPath") and values.nanoseconds("fileCheckFrequency") <= 0:
        yield values.problem("fileCheckFrequency", "must be above zero when staticPodPath is set")
