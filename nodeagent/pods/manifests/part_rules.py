"""The API's rules for objects that can be judged without the rest of the pod."""

import re
from collections.abc import Callable, Iterable, Sequence

from nodeagent.documents import KeyPath
from nodeagent.model.quantity import parse_quantity
from nodeagent.pods.manifests.fates import NATIVE_RESOURCES
from nodeagent.pods.manifests.fields import TYPES, Mapping
from nodeagent.pods.manifests.findings import Findings, quoted
from nodeagent.pods.manifests.scalars import SCALARS

_OWN_FIELDS = ("metadata.name", "metadata.namespace", "metadata.uid")
_FILE_FIELDS = (*_OWN_FIELDS, "metadata.labels", "metadata.annotations")
_ENV_FIELDS = (
    *_OWN_FIELDS,
    *("spec.nodeName", "spec.serviceAccountName"),
    *("status.hostIP", "status.hostIPs", "status.podIP", "status.podIPs"),
)
_OLD_NODE_NAME = "spec.host"
_CPU_DIVISORS = ("1m", "1")
_BYTE_DIVISORS = ("1", "1k", "1M", "1G", "1T", "1P", "1E", "1Ki", "1Mi", "1Gi", "1Ti", "1Pi", "1Ei")


def check_format(type_name: str, text: str, path: KeyPath, findings: Findings) -> None:
    if not SCALARS[type_name].accepts(text):
        findings.error(path, f"{quoted(text)} is not valid", f"Write {SCALARS[type_name].wanted}.")


def check_unique(entries: Iterable[tuple[str, KeyPath]], findings: Findings) -> None:
    seen = set()
    for value, path in entries:
        if value in seen:
            findings.error(path, f"{quoted(value)} is used twice", "Change or remove one of them.")
        seen.add(value)


def _exactly_one(choices: Sequence[str], part: Mapping, path: KeyPath, findings: Findings) -> None:
    chosen = [name for name in choices if name in part]
    if len(chosen) > 1:
        findings.error(path, f"has {' and '.join(chosen)}", "Keep one of them.")
    elif not chosen:
        findings.error(path, "is incomplete", f"Add one of {', '.join(choices)}.")


def _probe(probe: Mapping, path: KeyPath, findings: Findings) -> None:
    _exactly_one(("exec", "httpGet", "tcpSocket", "grpc"), probe, path, findings)
    if path[-1] != "readinessProbe" and probe["successThreshold"] != 1:
        findings.error((*path, "successThreshold"), f"must be 1 in a {path[-1]}", "Remove the field.")
    if path[-1] == "readinessProbe" and "terminationGracePeriodSeconds" in probe:
        message = "a readinessProbe stops nothing"
        findings.error((*path, "terminationGracePeriodSeconds"), message, "Remove the field.")


def _hook(hook: Mapping, path: KeyPath, findings: Findings) -> None:
    _exactly_one(list(TYPES["LifecycleHandler"]), hook, path, findings)


def _env(variable: Mapping, path: KeyPath, findings: Findings) -> None:
    if not re.fullmatch(r"(?!\.$|\.\.)[-._a-zA-Z][-._a-zA-Z0-9]*", variable["name"]):
        remedy = "Write letters, digits and - _ . characters, and do not start with a digit."
        findings.error((*path, "name"), f"{quoted(variable['name'])} is not valid", remedy)
    if "valueFrom" in variable:
        _exactly_one(("value", "valueFrom"), variable, path, findings)
        _exactly_one(list(TYPES["EnvVarSource"]), variable["valueFrom"], (*path, "valueFrom"), findings)


def _field_reference(reference: Mapping, path: KeyPath, findings: Findings) -> None:
    if reference["apiVersion"] != "v1":
        findings.error((*path, "apiVersion"), "must be v1", "Remove the field.")
    wanted, path = reference["fieldPath"], (*path, "fieldPath")
    allowed = _ENV_FIELDS if "valueFrom" in path else _FILE_FIELDS
    if keyed := re.fullmatch(r"metadata\.(labels|annotations)\['(.*)'\]", wanted):
        check_format("qualifiedName", keyed[2] if keyed[1] == "labels" else keyed[2].lower(), path, findings)
    elif wanted not in allowed and (wanted, allowed) != (_OLD_NODE_NAME, _ENV_FIELDS):
        remedy = f"Write one of {', '.join(allowed)}, metadata.labels['key'] or metadata.annotations['key']."
        findings.error(path, f"{quoted(wanted)} is not available here", remedy)


def _resource_reference(reference: Mapping, path: KeyPath, findings: Findings) -> None:
    side, _, resource = reference["resource"].partition(".")
    if side not in ("limits", "requests") or not _is_built_in(resource):
        remedy = f"Write limits. or requests. and then one of {', '.join(NATIVE_RESOURCES)}."
        findings.error((*path, "resource"), f"{quoted(reference['resource'])} is not valid", remedy)
    divisors = _CPU_DIVISORS if resource == "cpu" else _BYTE_DIVISORS
    if reference["divisor"] not in ("0", *divisors):
        findings.error((*path, "divisor"), "is not a unit of it", f"Write one of {', '.join(divisors)}.")
    if "valueFrom" not in path and "containerName" not in reference:
        findings.error((*path, "containerName"), "a value is required in a volume", "Name a container.")


def _is_built_in(resource: str) -> bool:
    return resource in NATIVE_RESOURCES or resource.startswith("hugepages-")


def check_amount(name: str, amount: str, path: KeyPath, findings: Findings) -> bool:
    if not (_is_built_in(name) or ("/" in name and SCALARS["qualifiedName"].accepts(name))):
        findings.error(path, "no such resource", f"Write one of {', '.join(NATIVE_RESOURCES)}.")
    elif parse_quantity(amount) < 0:
        findings.error(path, f"{amount} is negative", "Write 0 or more.")
    elif "/" in name and parse_quantity(amount).denominator != 1:
        findings.error(path, f"{amount} is not a whole number", "Ask for whole devices.")
    else:
        return True
    return False


def _resources(resources: Mapping, path: KeyPath, findings: Findings) -> None:
    limits = resources.get("limits", {})
    for name, request in resources.get("requests", {}).items():
        limit = limits.get(name, request)
        place = (*path, "limits" if name in limits and limit == request else "requests", name)
        if not check_amount(name, request, place, findings):
            continue
        if "/" in name and limits.get(name) != request:
            findings.error(place, "an extended resource needs an equal limit", "Write it under limits alone.")
        elif parse_quantity(request) > parse_quantity(limit):
            findings.error(place, f"{request} is above the limit of {limit}", "Lower it, or raise the limit.")
        elif name != "cpu" and limit.endswith("m"):
            findings.warn(place, f"{limit} means thousandths of a byte", f"Did you mean {limit[:-1]}Mi?")


def _volume(volume: Mapping, path: KeyPath, findings: Findings) -> None:
    _exactly_one([name for name in volume if name != "name"], volume, path, findings)
    if parse_quantity(volume.get("emptyDir", {}).get("sizeLimit", 0)) < 0:
        findings.error((*path, "emptyDir", "sizeLimit"), "is negative", "Write 0 or more.")


def _projected(volume: Mapping, path: KeyPath, findings: Findings) -> None:
    files = [
        (item["path"], (*path, "sources", source_index, "downwardAPI", "items", index, "path"))
        for source_index, source in enumerate(volume.get("sources", ()))
        for index, item in enumerate(source.get("downwardAPI", {}).get("items", ()))
    ]
    check_unique(files, findings)


def _downward_file(item: Mapping, path: KeyPath, findings: Findings) -> None:
    _exactly_one(("fieldRef", "resourceFieldRef"), item, path, findings)
    if item["path"].startswith(".."):
        findings.error((*path, "path"), "cannot start with '..'", "Choose another name.")


def _profile(profile: Mapping, path: KeyPath, findings: Findings) -> None:
    if profile["type"] == "Localhost" and not profile.get("localhostProfile"):
        findings.error(path, "Localhost needs the name of a profile", "Add localhostProfile.")
    elif profile["type"] != "Localhost" and "localhostProfile" in profile:
        findings.error((*path, "localhostProfile"), "needs type: Localhost", "Remove it, or change the type.")


def _security(context: Mapping, path: KeyPath, findings: Findings) -> None:
    added = context.get("capabilities", {}).get("add", ())
    if context.get("allowPrivilegeEscalation") is False and (
        context.get("privileged") or "CAP_SYS_ADMIN" in added
    ):
        message = "cannot be false with privileged or CAP_SYS_ADMIN"
        findings.error((*path, "allowPrivilegeEscalation"), message, "Remove one of them.")


def _requirement(requirement: Mapping, path: KeyPath, findings: Findings) -> None:
    operator, count = requirement["operator"], len(requirement.get("values", ()))
    if path[-2] == "matchFields":
        if requirement["key"] != "metadata.name" or operator not in ("In", "NotIn") or count != 1:
            findings.error(path, "is not valid", "Match metadata.name with In or NotIn and one value.")
    elif operator in ("In", "NotIn") and not count:
        findings.error(path, f"{operator} needs values", "Add at least one.")
    elif operator in ("Exists", "DoesNotExist") and count:
        findings.error((*path, "values"), f"{operator} takes no values", "Remove them.")
    elif operator in ("Gt", "Lt") and count != 1:
        findings.error((*path, "values"), f"{operator} takes one value", "Write one number, in quotes.")


def _toleration(toleration: Mapping, path: KeyPath, findings: Findings) -> None:
    matches_any_value = toleration.get("operator") == "Exists"
    if "key" not in toleration and not matches_any_value:
        findings.error(path, "has no key", "Add one, or write operator: Exists to tolerate every taint.")
    if "value" in toleration and matches_any_value:
        findings.error((*path, "value"), "Exists takes no value", "Remove it.")
    if "tolerationSeconds" in toleration and toleration.get("effect") != "NoExecute":
        findings.error((*path, "tolerationSeconds"), "needs effect: NoExecute", "Add that, or remove it.")


RULES: dict[str, Callable[[Mapping, KeyPath, Findings], None]] = {
    "Probe": _probe,
    "LifecycleHandler": _hook,
    "EnvVar": _env,
    "ObjectFieldSelector": _field_reference,
    "ResourceFieldSelector": _resource_reference,
    "ResourceRequirements": _resources,
    "Volume": _volume,
    "ProjectedVolumeSource": _projected,
    "DownwardAPIVolumeFile": _downward_file,
    "SeccompProfile": _profile,
    "AppArmorProfile": _profile,
    "SecurityContext": _security,
    "NodeSelectorRequirement": _requirement,
    "Toleration": _toleration,
}
