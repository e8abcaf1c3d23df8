"""Eviction thresholds, reservations and their enforcement."""

import contextlib
import re
from collections.abc import Callable, Iterator, Sequence

from nodeagent.config.flags import BOOLEANS
from nodeagent.config.gates import enabled_gates
from nodeagent.config.rules.limits import conflict
from nodeagent.config.spelling import did_you_mean, quoted
from nodeagent.config.syntax import count_cpus, is_turned_off, parse_threshold
from nodeagent.config.values import Values
from nodeagent.model.huge_pages import is_huge_pages
from nodeagent.model.problem import Problem
from nodeagent.model.quantity import parse_quantity, to_millis
from nodeagent.model.times import parse_duration

_SIGNALS = (
    "memory.available",
    "nodefs.available",
    "nodefs.inodesFree",
    "imagefs.available",
    "imagefs.inodesFree",
    "containerfs.available",
    "containerfs.inodesFree",
    "pid.available",
    "allocatableMemory.available",
)
_RESOURCES = ("cpu", "memory", "ephemeral-storage", "pid")
_ENFORCEMENTS = {
    "pods": "",
    "none": "",
    "system-reserved": "systemReservedCgroup",
    "system-reserved-compressible": "systemReservedCgroup",
    "kube-reserved": "kubeReservedCgroup",
    "kube-reserved-compressible": "kubeReservedCgroup",
}
# Each option with the gate that it needs, if any.
_CPU_OPTIONS = {
    "full-pcpus-only": "",
    "strict-cpu-reservation": "CPUManagerPolicyBetaOptions",
    "distribute-cpus-across-numa": "CPUManagerPolicyBetaOptions",
    "prefer-align-cpus-by-uncorecache": "CPUManagerPolicyBetaOptions",
    "align-by-socket": "CPUManagerPolicyAlphaOptions",
    "distribute-cpus-across-cores": "CPUManagerPolicyAlphaOptions",
}
_TOPOLOGY_OPTIONS = {
    "prefer-closest-numa-nodes": "",
    "max-allowable-numa-nodes": "TopologyManagerPolicyBetaOptions",
}


def check(values: Values) -> Iterator[Problem]:
    yield from _entries(values, "evictionHard", _SIGNALS, _threshold)
    yield from _entries(values, "evictionSoft", _SIGNALS, _threshold)
    yield from _entries(values, "evictionSoftGracePeriod", _SIGNALS, _grace_period)
    yield from _entries(values, "evictionMinimumReclaim", _SIGNALS, _minimum_reclaim)
    yield from _entries(values, "systemReserved", _RESOURCES, _reservation)
    yield from _entries(values, "kubeReserved", _RESOURCES, _reservation)
    yield from _entries(values, "qosReserved", ("memory",), _whole_percentage)
    graces = values.get("evictionSoftGracePeriod", {})
    for signal, text in values.get("evictionSoft", {}).items():
        if signal in _SIGNALS and signal not in graces and not is_turned_off(text):
            remedy = f"Add 'evictionSoftGracePeriod: {{{signal}: 1m}}'."
            yield values.problem("evictionSoft", "a soft threshold needs a grace period", remedy, signal)
    yield from _enforcement(values)
    yield from _cgroups(values)
    yield from _managers(values)
    yield from _reserved_memory(values)


def _entries(
    values: Values, name: str, keys: Sequence[str], check_value: Callable[[str], None]
) -> Iterator[Problem]:
    for key, text in values.get(name, {}).items():
        if key not in keys:
            remedy = did_you_mean(key, keys, f"Use one of: {', '.join(keys)}.")
            yield values.problem(name, f"unknown {'signal' if keys is _SIGNALS else 'resource'}", remedy, key)
            continue
        try:
            check_value(text)
        except ValueError as error:
            yield values.problem(name, str(error), key=key)


def _threshold(text: str) -> None:
    threshold = parse_threshold(text)
    if not 0 <= threshold.fraction <= 1:
        raise ValueError(f"{text} is not between 0% and 100%")
    if threshold.count <= 0 and not text.endswith("%"):
        raise ValueError(f"{text} is not above zero; 0% turns a threshold off")


def _grace_period(text: str) -> None:
    if parse_duration(text) < 0:
        raise ValueError(f"{text} is negative")


def _minimum_reclaim(text: str) -> None:
    amount = parse_threshold(text)
    if amount.count < 0 or (text.endswith("%") and amount.fraction <= 0):
        raise ValueError(f"{text} is not above zero")


def _reservation(text: str) -> None:
    if parse_quantity(text) < 0:
        raise ValueError(f"{text} is negative")


def _whole_percentage(text: str) -> None:
    if not re.fullmatch(r"[-+]?[0-9]{1,9}%+", text) or not 0 <= int(text.rstrip("%")) <= 100:
        raise ValueError(f"{quoted(text)} is not a whole percentage from 0% to 100%")


def _enforcement(values: Values) -> Iterator[Problem]:
    name = "enforceNodeAllocatable"
    chosen = values.get(name, [])
    for index, target in enumerate(chosen):
        cgroup = _ENFORCEMENTS.get(target)
        remedy = ""
        if cgroup is None:
            message, remedy = f"{quoted(target)} is not supported", f"Use: {', '.join(_ENFORCEMENTS)}."
        elif chosen.index(target) < index or f"{target}-compressible" in chosen:
            message = f"{target} is listed twice, or beside its -compressible form"
        elif target == "none" and len(chosen) > 1:
            message = "none cannot be combined with anything else"
        elif cgroup and not values.get(cgroup):
            message = f"{target} needs {cgroup}"
        elif target != "none" and not values["cgroupsPerQOS"]:
            remedy = "Set 'enforceNodeAllocatable: [none]'."
            yield conflict(values, "cgroupsPerQOS", "must be true to have", name, remedy)
            continue
        else:
            continue
        yield values.problem(name, message, remedy, index)


def _cgroups(values: Values) -> Iterator[Problem]:
    if values.get("systemCgroups") and not values.get("cgroupRoot"):
        yield values.problem("systemCgroups", "needs cgroupRoot", "Add 'cgroupRoot: /'.")
    try:
        count_cpus(values.get("reservedSystemCPUs", ""))
    except ValueError as error:
        yield values.problem("reservedSystemCPUs", str(error))
    for name in ("systemReservedCgroup", "kubeReservedCgroup"):
        if values.get("reservedSystemCPUs") and values.get(name):
            yield conflict(values, "reservedSystemCPUs", "cannot be combined with", name)


def _managers(values: Values) -> Iterator[Problem]:
    if values["cpuManagerPolicy"] == "static":
        yield from _options(values, "cpuManagerPolicyOptions", _CPU_OPTIONS)
        if not values.get("reservedSystemCPUs") and not reserved_total(values, "cpu", to_millis):
            remedy = "Set reservedSystemCPUs, or cpu under kubeReserved or systemReserved."
            yield values.problem("cpuManagerPolicy", "static needs some CPU to be reserved", remedy)
    elif values.get("cpuManagerPolicyOptions"):
        yield values.problem("cpuManagerPolicyOptions", "needs 'cpuManagerPolicy: static'")
    if values["topologyManagerPolicy"] != "none":
        yield from _options(values, "topologyManagerPolicyOptions", _TOPOLOGY_OPTIONS)
    if values["memoryManagerPolicy"] == "Static" and not values.get("reservedMemory"):
        yield values.problem("memoryManagerPolicy", "Static needs reservedMemory")


def reserved_total(values: Values, resource: str, to_number: Callable[[str], int]) -> int:
    """A quantity that is not valid is reported elsewhere."""
    total = 0
    for name in ("systemReserved", "kubeReserved"):
        with contextlib.suppress(ValueError):
            total += to_number(values.get(name, {}).get(resource, "0"))
    return total


def _options(values: Values, name: str, known: dict[str, str]) -> Iterator[Problem]:
    gates = enabled_gates(values.get("featureGates", {}))
    for option, text in values.get(name, {}).items():
        if option not in known:
            yield values.problem(name, "unknown option", f"Use one of: {', '.join(known)}.", option)
        elif known[option] and known[option] not in gates:
            yield values.problem(name, f"needs the feature gate {known[option]}", key=option)
        elif option == "max-allowable-numa-nodes":
            if not re.fullmatch(r"\+?[0-9]{1,9}", text) or int(text) < 8:
                yield values.problem(name, "must be a whole number, at least 8", key=option)
        elif text not in BOOLEANS:
            yield values.problem(name, f'expected "true" or "false", found {quoted(text)}', key=option)


def _reserved_memory(values: Values) -> Iterator[Problem]:
    seen = set()
    for index, item in enumerate(values.get("reservedMemory", ())):
        for resource, amount in (item["limits"] or {}).items():
            if resource != "memory" and not is_huge_pages(resource):
                message = f"{quoted(resource)} is neither memory nor hugepages-SIZE"
                yield values.problem("reservedMemory", message, key=index)
            elif amount == "0" or (item["numaNode"], resource) in seen:
                message = f"{quoted(resource)} must be above zero, and given once for a NUMA node"
                yield values.problem("reservedMemory", message, key=index)
            seen.add((item["numaNode"], resource))
