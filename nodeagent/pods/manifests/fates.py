"""Applies each field's fate: what a pod asks for in vain, and the part of it that we act on."""

import sys
from collections.abc import Iterator
from typing import Any

from nodeagent.documents import KeyPath, format_path
from nodeagent.pods.manifests.fields import TYPES, Field, Mapping, parts
from nodeagent.pods.manifests.findings import Findings, quoted

NATIVE_RESOURCES = ("cpu", "memory", "ephemeral-storage")

_SYNONYMS = {("divisor", "0"): "1", ("fieldPath", "spec.host"): "spec.nodeName"}


def unsupported(pod: Mapping) -> tuple[str, ...]:
    """What the pod asks for that we cannot give, each with its remedy."""
    return tuple(f"{format_path(path)}: {text}" for path, text in _refusals(pod))


def gates_needed(pod: Mapping) -> tuple[str, ...]:
    return tuple(sorted({field.gate for field, _, _ in _fields_set(pod) if field.gate}))


def judge_static(pod: Mapping, findings: Findings) -> None:
    """Reject references to API objects, and warn of each field that has no effect."""
    judged: set[KeyPath] = set()  # what is inside these needs no word of its own
    for field, value, path in _fields_set(pod):
        if any(path[:depth] in judged for depth in range(len(path))):
            continue
        if field.static_fate:
            judged.add(path)
        if field.static_fate == "rejected":
            findings.error(path, "a static pod cannot refer to objects in a cluster", field.note)
        elif field.fate == "gate":
            findings.warn(path, f"has no effect while the feature gate {field.gate} is off", field.note)
        elif "ignored" in (field.fate, field.static_fate) and value and value != field.default:
            findings.warn(path, "has no effect", f"{field.note} You can remove it.")


def acted_on(type_name: str, value: Any) -> Any:
    """Only the supported fields. Texts are shared, since most recur in every pod."""
    if isinstance(value, list):
        return [acted_on(type_name, item) for item in value]
    if type_name not in TYPES or value is None:
        return sys.intern(value) if isinstance(value, str) else value
    fields = TYPES[type_name]
    return {
        name: acted_on(fields[name].type, _plainly(name, member))
        for name, member in value.items()
        if fields[name].fate == "supported"
    }


def _plainly(name: str, value: Any) -> Any:
    if name == "valueFrom" and "fileKeyRef" in value:
        return None  # with its gate off, the variable is empty
    return _SYNONYMS.get((name, value), value) if isinstance(value, str) else value


def _fields_set(pod: Mapping) -> Iterator[tuple[Field, Any, KeyPath]]:
    for type_name, part, path in parts("Pod", pod):
        for name, value in part.items():
            yield TYPES[type_name][name], value, (*path, name)


def _refusals(pod: Mapping) -> Iterator[tuple[KeyPath, str]]:
    for field, value, path in _fields_set(pod):
        name = str(path[-1])
        if field.fate == "refused":
            yield path, f"It is not available. {field.note}" if field.static_fate else field.note
        elif name == "medium" and value != "Memory":
            yield path, f"The medium {quoted(value)} is not available. Use Memory, or remove the field."
        elif name == "requests":  # by now it holds every limit too
            for resource in value:
                if resource.startswith("hugepages-"):
                    yield path[:-1], f"The resource {quoted(resource)} is not available. Remove it."
