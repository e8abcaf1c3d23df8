"""Warnings about merged settings that load, but probably do not mean what their author thinks."""

import os
from collections.abc import Iterator

from nodeagent.config.adjust import LEFT_TO_THE_KUBELET
from nodeagent.config.defaults import HARD_THRESHOLDS, is_default
from nodeagent.config.fields import FIELDS, IDLE_FLAG, MAP_TYPES, OBJECT_TYPES, ConfigField, FieldUse
from nodeagent.config.gates import enabled_gates
from nodeagent.config.rules.tolerated import find_tolerated
from nodeagent.config.spelling import quoted
from nodeagent.config.syntax import ip_version, is_turned_off, parse_threshold
from nodeagent.config.values import Assignment, Values
from nodeagent.config.warnings import WarningName
from nodeagent.documents import KeyPath, format_path
from nodeagent.model.problem import NamedWarning, Problem

# Where zero reads as "none" or "at once".
_MISLEADING_ZEROS = ("maxPods", "imageMinimumGCAge", "evictionPressureTransitionPeriod")
# Nobody sets these to zero. A file that does is from a Go program, like kubeadm, which writes each unset
# duration as 0s. It leaves unset numbers out.
_GENERATED_ZEROS = (
    "syncFrequency",
    "httpCheckFrequency",
    "cpuManagerReconcilePeriod",
    "nodeStatusUpdateFrequency",
)


def find_traps(values: Values, offline: bool) -> Iterator[NamedWarning]:
    checks = [
        (WarningName.DROPPED_THRESHOLDS, _dropped_thresholds),
        (WarningName.EMPTY_VALUE, _left_empty),
        (WarningName.ZERO_MEANS_DEFAULT, _misleading_zeros),
        (WarningName.NO_EFFECT, _without_effect),
        (WarningName.NO_EFFECT, _idle_cgroup_settings),
        (WarningName.EVICTION_BEFORE_IMAGE_GC, _collection_after_eviction),
        (WarningName.UNKNOWN_CGROUP_DRIVER, _unknown_cgroup_driver),
        (WarningName.INVALID_ADDRESS, _invalid_addresses),
        (WarningName.RELATIVE_PATH, _relative_paths),
        (WarningName.KUBELET_WOULD_REFUSE, find_tolerated),
        (WarningName.IGNORED_BY_OBSERVER, _observer_without_webhooks),
        (WarningName.IGNORED_BY_OBSERVER, _ignored_by_observer),
    ]
    if not offline:
        checks.append((WarningName.NOT_ACTED_ON, _not_acted_on))
    return (name.of(problem) for name, check in checks for problem in check(values))


def _last_assignment(values: Values, name: str) -> Assignment | None:
    path = FIELDS[name].path
    return next((entry for entry in reversed(values.history) if entry.path == path), None)


def _is_drop_in(values: Values, entry: Assignment) -> bool:
    return bool(entry.origin.line) and entry.origin.source != values.get("--config")


def _dropped_thresholds(values: Values) -> Iterator[Problem]:
    given = [entry for entry in values.history if entry.path[0] == "evictionHard"]
    deleted = {entry.path[-1] for entry in given if entry.value is None}
    missing = [
        signal for signal in HARD_THRESHOLDS if signal not in {*values.get("evictionHard", {}), *deleted}
    ]
    if not given or not missing or not (values.get("--config") or any(entry.value for entry in given)):
        return
    or_else = ""
    if values.origin("evictionHard").source.startswith("--"):
        culprit, cause = given[-1], "this flag drops the default thresholds"
    elif not values.get("--config"):
        culprit, cause = given[0], "without --config there are no default thresholds"
    elif "evictionHard" in deleted:
        culprit, cause = given[-1], "null in a drop-in drops the default thresholds"
    else:
        culprit, cause = given[0], "giving evictionHard in --config drops the default thresholds"
        or_else = ", or set mergeDefaultEvictionSettings in --config"
    dropped = ", ".join(f"{signal}<{HARD_THRESHOLDS[signal]}" for signal in missing)
    remedy = f"List each one (0% turns one off){or_else}."
    yield culprit.origin.problem(("evictionHard",), f"{cause}; not in force: {dropped}", remedy)


def _left_empty(values: Values) -> Iterator[Problem]:
    """Someone who writes null means it. A colon with nothing after it is mostly a slip."""
    latest: dict[KeyPath, Assignment] = {}  # at or below each path
    suspects: list[tuple[Assignment, Assignment | None]] = []
    for entry in values.history:
        if entry.blank:
            suspects.append((entry, latest.get(entry.path)))
        latest |= {entry.path[:length]: entry for length in range(1, len(entry.path) + 1)}
    for entry, earlier in suspects:
        path, parent = entry.path, FIELDS[str(entry.path[0])]
        is_entry = len(path) > 1 and parent.type in MAP_TYPES
        if latest[path] is not entry or _is_replaced_by_flag(values, parent):
            continue
        if not _is_drop_in(values, entry):
            if is_entry and parent.type == "gates":
                yield entry.origin.problem(path, "is left empty, which turns it off", "Write true or false.")
            continue
        if is_entry:
            lost = "this threshold" if parent.type == "thresholds" else "this entry"
        elif earlier and earlier.value is not None:
            lost = f"what {earlier.origin} sets"
        else:
            continue
        remedy = "Give a value or remove the line; write null if you mean it."
        yield entry.origin.problem(path, f"is left empty, which deletes {lost}", remedy)


def _is_replaced_by_flag(values: Values, field: ConfigField) -> bool:
    return field.type != "gates" and values.origin(field.name).source.startswith("--")


def _is_generated(values: Values, file: str) -> bool:
    return any(
        entry.origin.source == file and entry.path[0] in _GENERATED_ZEROS and entry.value == "0s"
        for entry in values.history
    )


def _misleading_zeros(values: Values) -> Iterator[Problem]:
    for name in _MISLEADING_ZEROS:
        entry = _last_assignment(values, name)
        is_zero = values.origin(name).note and not values.chosen(name)
        if entry and is_zero and not (entry.value == "0s" and _is_generated(values, entry.origin.source)):
            remedy = "Give a value above zero, or remove the line."
            yield entry.origin.problem(
                entry.path, f"zero in a file means the default, {values[name]}", remedy
            )


def _without_effect(values: Values) -> Iterator[Problem]:
    entry = _last_assignment(values, "mergeDefaultEvictionSettings")
    if entry and entry.value and _is_drop_in(values, entry):
        yield entry.origin.problem(entry.path, "has no effect in a drop-in", "Move it to the --config file.")
    entry = _last_assignment(values, "enforceNodeAllocatable")
    if entry and entry.value == [] and values.get("enforceNodeAllocatable"):
        message = "an empty list in --config turns back into [pods] once --config-dir is given"
        yield entry.origin.problem(entry.path, message, "Write [none].")
    for entry in values.history:
        if entry.value == {} and _is_drop_in(values, entry) and values.by_name.get(format_path(entry.path)):
            yield entry.origin.problem(
                entry.path, "{} in a drop-in changes nothing", "To empty it, write null."
            )
    for name in ("evictionHard", "evictionSoft"):
        for signal in values.get(name, {}):
            if signal.startswith("containerfs."):
                remedy = "Set the nodefs or imagefs threshold, which it follows."
                yield values.problem(name, "a containerfs threshold is ignored", remedy, signal)


def _idle_cgroup_settings(values: Values) -> Iterator[Problem]:
    gates = enabled_gates(values.get("featureGates", {}))
    for name, gate in (("qosReserved", "QOSReserved"), ("memoryThrottlingFactor", "MemoryQoS")):
        if values.get(name) and not is_default(name, values[name]) and gate not in gates:
            yield values.problem(name, f"has no effect without the feature gate {gate}", "Turn that on.")
    enforced = {target.removesuffix("-compressible") for target in values.get("enforceNodeAllocatable", ())}
    for name, target in (
        ("systemReservedCgroup", "system-reserved"),
        ("kubeReservedCgroup", "kube-reserved"),
    ):
        if values.get(name) and target not in enforced:
            yield values.problem(name, "has no effect by itself", f"Add {target} to enforceNodeAllocatable.")


def _collection_after_eviction(values: Values) -> Iterator[Problem]:
    name = "imageGCHighThresholdPercent"
    collisions = []
    for field in ("evictionHard", "evictionSoft"):
        for signal in ("imagefs.available", "nodefs.available"):
            text = values.get(field, {}).get(signal, "0%")
            evicts_at = round(100 - 100 * parse_threshold(text).fraction, 2)
            is_usual = (
                field == "evictionHard" and text == HARD_THRESHOLDS[signal] and is_default(name, values[name])
            )
            if not is_usual and not is_turned_off(text) and evicts_at <= values[name] < 100:
                collisions.append((evicts_at, field, signal, text))
    if collisions:
        evicts_at, field, signal, text = min(collisions)
        origin = values.origin(name) if not is_default(name, values[name]) else values.origin(field, signal)
        yield origin.problem(
            (name,),
            f"image GC starts at {values[name]}% full, but {field} {signal}<{text} is met at "
            f"{evicts_at:g}%, so a kubelet comes under disk pressure before image GC can prevent it",
            f"Set the high threshold below {evicts_at:g}, or lower the eviction threshold.",
        )


def _unknown_cgroup_driver(values: Values) -> Iterator[Problem]:
    if values["cgroupDriver"] not in ("cgroupfs", "systemd"):
        message = f"{quoted(values['cgroupDriver'])} is not a driver, so cgroupfs is used"
        yield values.problem("cgroupDriver", message, "Write cgroupfs or systemd.")


def _invalid_addresses(values: Values) -> Iterator[Problem]:
    for index, address in enumerate(values.get("clusterDNS", ())):
        if not ip_version(address):
            message = f"{quoted(address)} is not an IP address, so it is ignored"
            yield values.problem("clusterDNS", message, "Correct or remove it.", index)
    for address in filter(None, values.get("--node-ip", "").split(",")):
        if not ip_version(address.strip()):
            yield values.problem("--node-ip", f"{quoted(address)} is not an IP address, so it is ignored")


def _relative_paths(values: Values) -> Iterator[Problem]:
    for name, value in values.by_name.items():
        is_relative = FIELDS[name].type == "path" and value and not os.path.isabs(value)
        if is_relative and values.origin(name).line and not values.origin(name).note:  # see read_base
            message = "a relative path in a drop-in starts from the working directory, not the file's"
            yield values.problem(name, message, "Write an absolute path.")


def _observer_without_webhooks(values: Values) -> Iterator[Problem]:
    uses_webhooks = values["authentication.webhook.enabled"] or values["authorization.mode"] == "Webhook"
    if uses_webhooks and values.get("--observe-only"):
        yield values.problem(
            "--observe-only",
            "an observer has no API server to ask, so webhook authentication and authorization are off",
            "Use a client certificate: anonymous callers get health, metrics and stats at most.",
        )


def _ignored_by_observer(values: Values) -> Iterator[Problem]:
    given = {entry.origin.source for entry in values.history if entry.value}
    if values.get("--observe-only") and (flags := [flag for flag in LEFT_TO_THE_KUBELET if flag in given]):
        yield values.problem("--observe-only", f"an observer leaves these to the kubelet: {', '.join(flags)}")


def _not_acted_on(values: Values) -> Iterator[Problem]:
    names = [
        name
        for name, field in FIELDS.items()
        # Turning off what the agent does not do needs no warning.
        if FieldUse.ACTED_ON not in field.use
        and field.type not in OBJECT_TYPES
        and values.chosen(name)
        and values.get(name)
        and not is_default(name, values[name])
        and name != IDLE_FLAG
    ]
    if values.get("systemCgroups"):
        names.append("systemCgroups (it is measured, but no process is moved into it)")
    if names:
        yield Problem(
            f"accepted, but not acted on: {', '.join(names)}", "See 'Not built' in docs/differences.md."
        )
