"""Applies each field's fate: what a pod asks for in vain, and the part of it that we act on."""

import sys
from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any, Literal, NamedTuple

from msgspec import structs

from nodeagent.documents import KeyPath, format_path
from nodeagent.model.huge_pages import is_huge_pages_medium
from nodeagent.model.signals import STOP_SIGNALS
from nodeagent.pods.manifests.fields import NO_GATES, TYPES, Gates, Mapping, PodField, parts
from nodeagent.pods.manifests.findings import MAX_PROBLEMS, Findings, quoted
from nodeagent.pods.manifests.scalars import scalar

NATIVE_RESOURCES = ("cpu", "memory", "ephemeral-storage")

Scope = Callable[[KeyPath], bool]  # which fields count

_SYNONYMS = {("divisor", "0"): "1", ("fieldPath", "spec.host"): "spec.nodeName"}
_EPHEMERAL = "ephemeralContainers"
# A container's restartPolicy, unless it makes a sidecar: the rest came with the gate of the rules.
_OWN_POLICY = structs.replace(
    TYPES["Container"]["restartPolicyRules"], type=TYPES["Container"]["restartPolicy"].type, shape="one"
)
_RELEASE = "Kubernetes 1.34"

# What becomes of a value that kubelet 1.34 does not know, but that a newer API server lets through.
# unset: it counts as not set. unmatched: it stays, and matches nothing. refused: the pod waits.
Treatment = Literal["unset", "unmatched", "refused"]

# The kubelet looks for the words it knows, and for any other does what is named here.
FALLBACKS = {
    "dnsPolicy": "ClusterFirst",
    "fsGroupChangePolicy": "Always",
    "imagePullPolicy": "IfNotPresent",
    "procMount": "Default",
    "protocol": "TCP",
    "pullPolicy": "IfNotPresent",
    "restartPolicy": "the default",
    "terminationMessagePolicy": "File",
}
_ONLY_COMPARED = ("Toleration", "NodeSelectorRequirement", "PodOS")
# The table lets any text pass in these, since a manifest may hold it while the gate is off.
_RULE_WORDS = {"action": ("Restart",), "operator": ("In", "NotIn")}
_PATHS = ("path", "relativePath")  # whoever has vouched for the pod, none may lead out of its folder


class _Set(NamedTuple):
    """A field that a pod sets."""

    field: PodField | None  # None: it is newer than our table
    value: Any
    path: KeyPath
    treatment: Treatment | None


def scope_of_pod(pod: Mapping) -> Scope:
    """What must be had before it starts: not its ephemeral containers, nor a volume that nobody mounts."""
    spec = pod["spec"]
    if not _is_from_api(pod):
        return lambda _: True  # its author can take out what is not used
    used = _volumes_of([*spec.get("initContainers", ()), *spec["containers"]], spec)
    return lambda path: path[1:2] != (_EPHEMERAL,) and (path[1:2] != ("volumes",) or path[:3] in used)


def scope_of_ephemeral_container(pod: Mapping, name: str) -> Scope:
    spec = pod["spec"]
    index = [container["name"] for container in spec[_EPHEMERAL]].index(name)
    own = {("spec", _EPHEMERAL, index), *_volumes_of([spec[_EPHEMERAL][index]], spec)}
    return lambda path: path[:3] in own


class Fates:
    """What becomes of the fields that one pod sets."""

    def __init__(self, pod: Mapping, gates: Gates = NO_GATES) -> None:
        self._pod, self._gates = pod, gates
        self._fields = list(_fields_set(pod, gates))

    def unsupported(self, counts: Scope) -> tuple[str, ...]:
        """What the pod asks for that we cannot give, each with its remedy."""
        refusals = _refusals(self._pod, self._fields)
        return tuple(f"{format_path(path)}: {text}" for path, text in refusals if counts(path))

    def unsupported_volumes(self, counts: Scope) -> tuple[str, ...]:
        paths = (path for path, _ in _refusals(self._pod, self._fields))
        places = {path[2] for path in paths if path[:2] == ("spec", "volumes") and counts(path)}
        return tuple(self._pod["spec"]["volumes"][index]["name"] for index in sorted(places))

    def ignored(self) -> tuple[str, ...]:
        """What a pod of the cluster runs without. For a manifest, `judge_static` has said it, by line."""
        most = MAX_PROBLEMS if _is_from_api(self._pod) else 0
        notes = islice(_ignored(self._pod, self._fields, self._gates), most)
        return tuple(f"{format_path(path)}: {text}" for path, text in notes)


def judge_static(pod: Mapping, findings: Findings, gates: Gates) -> None:
    """Reject references to API objects, and warn of each field that has no effect."""
    judged: set[KeyPath] = set()  # what is inside these needs no word of its own
    for field, value, path, _ in _fields_set(pod, gates):
        # Validation refuses a restartPolicy in the wrong place.
        if field is None or field is _OWN_POLICY or any(path[:n] in judged for n in range(len(path))):
            continue
        if field.static_fate:
            judged.add(path)
        if field.static_fate == "rejected":
            findings.error(path, "a static pod cannot refer to objects in a cluster", field.note)
        elif field.gate and field.static_fate:
            findings.warn(path, "has no effect in a static pod, even with its feature gate", field.note)
        elif field.gate and field.gate not in gates:
            findings.warn(path, f"has no effect while the feature gate {field.gate} is off", field.note)
        elif "ignored" in (field.fate, field.static_fate) and value and value != field.default:
            findings.warn(path, "has no effect", f"{field.note} You can remove it.")


def acted_on(type_name: str, value: Any, path: KeyPath, gates: Gates) -> Any:
    """Only the supported fields. Texts are shared, since most recur in every pod."""
    if isinstance(value, list):
        return [acted_on(type_name, item, (*path, index), gates) for index, item in enumerate(value)]
    if type_name not in TYPES or value is None:
        return sys.intern(value) if isinstance(value, str) else value
    result = {}
    for field, member, place, treated in _members(type_name, value, path, gates):
        name = "ownRestartPolicy" if field is _OWN_POLICY else str(place[-1])
        if field is None or not field.is_acted_on(gates):
            continue
        if treated in (None, "unmatched"):
            result[name] = acted_on(field.type, _plainly(name, member, gates), place, gates)
        elif treated == "refused" and field.required:
            result[name] = field.type.partition("|")[0]  # any will do for what never starts
    return result


def _plainly(name: str, value: Any, gates: Gates) -> Any:
    if name == "valueFrom":
        sources = (field for source, field in TYPES["EnvVarSource"].items() if source in value)
        return value if any(field.is_acted_on(gates) for field in sources) else None  # it is empty
    return _SYNONYMS.get((name, value), value) if isinstance(value, str) else value


def _is_from_api(pod: Mapping) -> bool:
    return bool(pod["metadata"].get("annotations", {}).get("kubernetes.io/config.source") == "api")


def _volumes_of(containers: list[Mapping], spec: Mapping) -> set[KeyPath]:
    uses = (each.get(kind, ()) for each in containers for kind in ("volumeMounts", "volumeDevices"))
    names = {use.get("name") for of_a_kind in uses for use in of_a_kind}
    volumes = enumerate(spec.get("volumes", ()))
    return {("spec", "volumes", index) for index, volume in volumes if volume["name"] in names}


def _members(type_name: str, part: Mapping, path: KeyPath, gates: Gates) -> Iterator[_Set]:
    for name, value in part.items():
        field = TYPES[type_name].get(name)
        is_own_policy = name == "restartPolicy" and type_name in ("Container", "EphemeralContainer")
        if is_own_policy and (path[1], value) != ("initContainers", "Always"):
            field = _OWN_POLICY
        treated = treatment(type_name, name, field, value) if field and field.is_acted_on(gates) else None
        yield _Set(field, value, (*path, name), treated)


def _fields_set(pod: Mapping, gates: Gates) -> Iterator[_Set]:
    for type_name, part, path in parts("Pod", pod, gates=gates):
        yield from _members(type_name, part, path, gates)


def _is_volume_type(pod: Mapping, path: KeyPath) -> bool:
    """Of an unknown field: its volume has no source that we know."""
    if path[:-2] != ("spec", "volumes"):
        return False
    return bool(pod["spec"]["volumes"][path[2]].keys() & TYPES["Volume"].keys() == {"name"})


def _refusals(pod: Mapping, fields: list[_Set]) -> Iterator[tuple[KeyPath, str]]:
    for field, value, path, treated in fields:
        name = str(path[-1])
        if field is None:
            if _is_volume_type(pod, path):
                yield path, "This volume type is not available. Use another."
        elif field.fate == "refused":
            yield path, f"It is not available. {field.note}" if field.static_fate else field.note
        elif treated == "refused":
            yield path, f"The value {quoted(value)} is not available. Write {scalar(field.type).wanted}."
        elif name == "medium" and value != "Memory" and not is_huge_pages_medium(value):
            yield path, f"The medium {quoted(value)} is not available. Use Memory or HugePages, or remove it."


def _ignored(pod: Mapping, fields: list[_Set], gates: Gates) -> Iterator[tuple[KeyPath, str]]:
    for field, value, path, treated in fields:
        if field is None:
            if path[0] == "spec" and not _is_volume_type(pod, path):
                yield path, f"{_RELEASE} has no such field, so it is ignored."
        elif field.gate and field.gate not in gates:
            yield path, f"It has no effect while the node's feature gate {field.gate} is off. {field.note}"
        elif "restartPolicyRules" in path:
            if fault := _rule_fault(pod, value, path):
                yield path, fault
        elif path[-1] == "stopSignal" and value not in STOP_SIGNALS:
            yield path, f"{_RELEASE} has no {quoted(value)}, so the image's stop signal applies."
        elif treated == "unset" and value:
            yield path, f"{_RELEASE} has no {quoted(value)}, so {FALLBACKS[str(path[-1])]} applies."
        elif treated == "unmatched":
            yield path, f"{_RELEASE} has no {quoted(value)}, so this matches nothing."


def _rule_fault(pod: Mapping, value: Any, path: KeyPath) -> str:
    """Of a container's restartPolicyRules, or of a field within them."""
    if path[-1] == "restartPolicyRules":
        policy = pod["spec"][path[1]][path[2]].get("restartPolicy")
        if policy is None or (path[1], policy) == ("initContainers", "Always"):
            return "Rules have no effect in a sidecar, or in a container without a restartPolicy of its own."
    elif path[-1] in _RULE_WORDS and value not in _RULE_WORDS[str(path[-1])]:
        return f"{_RELEASE} has no {quoted(value)}, so this rule restarts nothing."
    return ""


def treatment(type_name: str, name: str, field: PodField, value: Any) -> Treatment | None:
    """None for a value that we know. Numbers and names of any form are passed on, as by the kubelet."""
    is_checked = "|" in field.type or field.type in _PATHS
    if not is_checked or value == field.default or scalar(field.type).accepts(value):
        return None
    if name in FALLBACKS or not (value or field.required):
        return "unset"
    return "unmatched" if type_name in _ONLY_COMPARED or name == "resourceName" else "refused"
