"""Checks a pod's types against the table, and gives it the form in which the API would return it."""

import math
from typing import Any

from nodeagent.documents import KeyPath
from nodeagent.model.quantity import BadQuantity, canonical_quantity, parse_quantity
from nodeagent.pods.manifests.fields import TYPES, Mapping, PodField
from nodeagent.pods.manifests.findings import Findings, quoted
from nodeagent.pods.manifests.scalars import Scalar, scalar

_KIND_OF = {
    dict: "a mapping",
    list: "a list",
    str: "text",
    bool: "true or false",
    int: "a number",
    float: "a number with a decimal point",
}


def normalize(pod: Mapping, findings: Findings) -> Mapping:
    """A copy without empty fields, with defaults and canonical quantities. Raises Refusal.

    Unknown fields are dropped, unless the pod has been validated: then they are a newer release's.
    """
    result = _object("Pod", pod, (), findings)
    findings.refuse_on_error()
    _fill_dependent_defaults(result["spec"])
    return result


def normalize_metadata(metadata: Mapping, findings: Findings) -> Mapping:
    result = _object("ObjectMeta", metadata, ("metadata",), findings)
    findings.refuse_on_error()
    return result


def all_containers(spec: Mapping) -> list[tuple[Mapping, KeyPath]]:
    return [
        (container, ("spec", group, index))
        for group in ("initContainers", "containers")
        for index, container in enumerate(spec.get(group, ()))
    ]


def _object(type_name: str, given: Mapping, path: KeyPath, findings: Findings) -> Mapping:
    fields = TYPES[type_name]
    result = {}
    for name, value in given.items():
        if name in fields:
            continue
        if findings.is_validated:
            result[name] = value
        elif findings.wants_warnings:
            findings.warn((*path, name), "no such field, so it is ignored", _suggestion(name, type_name))
    for name, field in fields.items():
        if name not in given and field.default is None and not field.required:
            continue  # most are
        value = given.get(name)
        if value is None or _means_unset(value, field):
            value = field.default
            if field.required and findings.is_validated and len(path) > 1:
                value = [] if field.shape == "list" else _member(field.type, None, (*path, name), findings)
            elif field.required:
                findings.error((*path, name), "a value is required", f"Write {_wanted(field)}.")
        if value == "" == field.default:
            result[name] = ""
        elif value is not None:
            result[name] = _value(field, value, (*path, name), findings)
    return result


def _means_unset(value: Any, field: PodField) -> bool:
    if value or field.keeps_zero:
        return False
    if field.shape != "one":
        return isinstance(value, list if field.shape == "list" else dict)
    return field.type not in TYPES and field.type != "quantity" and type(value) in scalar(field.type).types


def _value(field: PodField, value: Any, path: KeyPath, findings: Findings) -> Any:
    if field.shape == "one":
        return _member(field.type, value, path, findings)
    if field.shape == "list" and isinstance(value, list):
        return [_member(field.type, item, (*path, index), findings) for index, item in enumerate(value)]
    if field.shape == "map" and isinstance(value, dict):
        return {key: _member(field.type, value[key], (*path, key), findings) for key in sorted(value)}
    findings.error(path, f"cannot be {_KIND_OF[type(value)]}", f"Write {_wanted(field)}.")
    return None


def _member(type_name: str, value: Any, path: KeyPath, findings: Findings) -> Any:
    """As in Go, a null in a list or map is the type's zero value."""
    if type_name in TYPES:
        if value is None or isinstance(value, dict):
            return _object(type_name, value or {}, path, findings)
        findings.error(path, f"cannot be {_KIND_OF[type(value)]}", f"Write {_mapping_of(type_name)}.")
        return None
    kind = scalar(type_name)
    if value is None:
        value = 0 if int in kind.types else ""
    if type(value) not in kind.types:
        findings.error(path, f"cannot be {_KIND_OF[type(value)]}", _type_remedy(value, kind))
    elif not (findings.is_validated or kind.accepts(value)):
        findings.error(path, f"{quoted(value)} is not valid", f"Write {kind.wanted}.")
    elif type_name == "quantity":
        return _quantity(value, path, findings)
    return value


def _type_remedy(value: Any, kind: Scalar) -> str:
    if kind.types == (str,) and not isinstance(value, dict | list):
        return "Put it in quotes."
    return f"Write {kind.wanted}, without quotes." if isinstance(value, str) else f"Write {kind.wanted}."


def _quantity(value: str | float, path: KeyPath, findings: Findings) -> str:
    try:
        return canonical_quantity(value.strip() if isinstance(value, str) else value)
    except BadQuantity as error:
        findings.error(path, error.fault, f"{error.advice[0].upper()}{error.advice[1:]}.")
        return "0"
    except ValueError as error:
        findings.error(path, str(error), "Shorten it.")
        return "0"


def _wanted(field: PodField) -> str:
    if field.shape == "list":
        return "a list, with a dash before each item"
    if field.shape == "map":
        return "a mapping of names to values"
    return _mapping_of(field.type) if field.type in TYPES else scalar(field.type).wanted


def _mapping_of(type_name: str) -> str:
    return f"a mapping with fields such as {', '.join(list(TYPES[type_name])[:3])}"


def _suggestion(name: str, type_name: str) -> str:
    import difflib

    by_lower_case = {known.lower(): known for known in TYPES[type_name]}
    close = difflib.get_close_matches(name.lower()[:100], by_lower_case, n=1, cutoff=0.75)
    if close:
        return f"Did you mean {by_lower_case[close[0]]}?"
    homes = {
        "ObjectMeta": "metadata",
        "PodSpec": "spec",
        "Container": "a container",
        "SecurityContext": "a container's securityContext",
        "PodSecurityContext": "spec.securityContext",
        "ResourceRequirements": "a container's resources",
        "Probe": "a probe",
    }
    for home, place in homes.items():
        if name in TYPES[home]:
            return f"It is a field of {place}: check the indentation."
    return "Remove it; docs/pod-fields.md lists the fields."


def _fill_dependent_defaults(spec: Mapping) -> None:
    if spec["terminationGracePeriodSeconds"] < 0:
        spec["terminationGracePeriodSeconds"] = 1
    for volume in spec.get("volumes", ()):
        if len(volume) == 1:
            volume["emptyDir"] = {}
        if image := volume.get("image"):
            image.setdefault("pullPolicy", _pull_policy(image["reference"]))
    for container in spec.get("ephemeralContainers", ()):
        container.setdefault("imagePullPolicy", _pull_policy(container["image"]))
    for container, _ in all_containers(spec):
        container.setdefault("imagePullPolicy", _pull_policy(container["image"]))
        _fill_resources(container["resources"])
        if spec.get("hostNetwork"):
            for port in container.get("ports", ()):
                port.setdefault("hostPort", port["containerPort"])


def _pull_policy(image: str) -> str:
    name, _, digest = image.partition("@")
    tag = name.rpartition("/")[2].partition(":")[2]
    return "Always" if tag == "latest" or not (tag or digest) else "IfNotPresent"


def _fill_resources(resources: Mapping) -> None:
    if "limits" in resources:
        resources["requests"] = resources["limits"] | resources.get("requests", {})
    for amounts in (resources.get("limits", {}), resources.get("requests", {})):
        for name, amount in amounts.items():
            millis = parse_quantity(amount) * 1000
            if millis > 0 and millis.denominator != 1:
                amounts[name] = canonical_quantity(f"{math.ceil(millis)}m")
