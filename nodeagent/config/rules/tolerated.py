"""What the kubelet refuses and we only warn of: it does no harm here, and the first release accepted it."""

import re
from collections import Counter
from collections.abc import Iterator

from msgspec import structs

from nodeagent.config.flags import BOOLEANS
from nodeagent.config.gates import enabled_gates
from nodeagent.config.rules.resources import reserved_total
from nodeagent.config.spelling import quoted
from nodeagent.config.syntax import is_turned_off
from nodeagent.config.values import Values
from nodeagent.model.problem import Problem
from nodeagent.model.quantity import to_units

KUBELET_WOULD_REFUSE = "a kubelet would refuse to start"
_URL = re.compile(r"[^/]*//([^/\s]*@)?+(\[[^]/\s]*\]|[^/:\s]*|[^/\s]*:[0-9]*)(:[0-9]*)?([/?#].*)?")
_CLASHING_CPU_OPTIONS = (
    ("full-pcpus-only", "distribute-cpus-across-cores"),
    ("distribute-cpus-across-numa", "distribute-cpus-across-cores"),
    ("prefer-align-cpus-by-uncorecache", "distribute-cpus-across-cores"),
    ("prefer-align-cpus-by-uncorecache", "distribute-cpus-across-numa"),
)


def find_tolerated(values: Values) -> Iterator[Problem]:
    for check in (_single_values, _tracing, _cpu_options, _static_memory):
        for problem in check(values):
            yield structs.replace(problem, message=f"{problem.message}; {KUBELET_WOULD_REFUSE}")


def _single_values(values: Values) -> Iterator[Problem]:
    folder, config = "--image-credential-provider-bin-dir", "--image-credential-provider-config"
    if values.get(folder) and not values.get(config):
        yield values.problem(folder, f"needs {config}")
    if values.get("systemCgroups") == "/":
        yield values.problem("systemCgroups", "cannot be the root cgroup", "Name one below it.")
    if values.get(name := "--global-housekeeping-interval") is not None and values.nanoseconds(name) <= 0:
        yield values.problem(name, "must be above zero")
    gate = "TopologyManagerPolicyOptions"
    if values.get("topologyManagerPolicyOptions") is not None and gate not in enabled_gates(
        values.get("featureGates", {})
    ):
        yield values.problem("topologyManagerPolicyOptions", f"needs the feature gate {gate}")


def _tracing(values: Values) -> Iterator[Problem]:
    endpoint = values.get("tracing.endpoint", "")
    url = endpoint if "//" in endpoint else f"dns://{endpoint}"
    if not _URL.fullmatch(url) or re.search("%(?![0-9a-fA-F]{2})", url):
        remedy = "Write host:port, or begin with dns://, unix:// or unix-abstract://."
        yield values.problem("tracing.endpoint", f"{quoted(endpoint)} is not an address", remedy)


def _cpu_options(values: Values) -> Iterator[Problem]:
    name = "cpuManagerPolicyOptions"
    chosen = {option for option, text in values.get(name, {}).items() if BOOLEANS.get(text)}
    for first, second in _CLASHING_CPU_OPTIONS:
        if {first, second} <= chosen:
            yield values.problem(name, f"cannot be combined with {second}", "Keep one of the two.", first)
    if "align-by-socket" in chosen and values["topologyManagerPolicy"] == "single-numa-node":
        message = f"cannot be combined with {values.cite('topologyManagerPolicy')}"
        yield values.problem(name, message, "Keep one of the two.", "align-by-socket")


def _static_memory(values: Values) -> Iterator[Problem]:
    """What is reserved on the NUMA nodes must add up to what the node keeps from its pods."""
    if values["memoryManagerPolicy"] != "Static":
        return
    on_nodes = Counter[str]()
    for item in values["reservedMemory"]:
        on_nodes.update({resource: to_units(amount) for resource, amount in (item["limits"] or {}).items()})
    kept = reserved_total(values, "memory", to_units)
    threshold = values.get("evictionHard", {}).get("memory.available", "0%")
    if not is_turned_off(threshold) and not values.get("--experimental-allocatable-ignore-eviction"):
        if threshold.endswith("%"):
            return  # it depends on the machine
        kept += to_units(threshold)
    if (total := on_nodes.pop("memory", 0)) != kept:
        message = (
            f"adds up to {total} bytes of memory, but systemReserved, kubeReserved and the hard eviction "
            f"threshold to {kept}"
        )
        yield values.problem("reservedMemory", message, "Make the two equal.")
    for resource in on_nodes:
        yield values.problem("reservedMemory", f"Static cannot reserve {quoted(resource)}", "Remove it.")
