"""The API's rules for a new pod that span several fields. The table checks each value alone."""

import re
from collections.abc import Iterable

from nodeagent.documents import KeyPath
from nodeagent.model.pod import PodSpec, Sysctl
from nodeagent.model.quantity import to_millis, to_units
from nodeagent.pods.manifests.container_rules import check_containers
from nodeagent.pods.manifests.fields import Mapping, parts
from nodeagent.pods.manifests.findings import Findings, quoted
from nodeagent.pods.manifests.part_rules import RULES, check_amount, check_format, check_unique
from nodeagent.pods.resources import container_limits, containers_requests

_MAX_ANNOTATION_BYTES = 256 << 10
_MAX_FILE_NAME = 255
_MAX_NAMESERVERS = 3
_MAX_SEARCHES = 32
_MAX_SEARCH_CHARACTERS = 2048


def validate(pod: Mapping, findings: Findings) -> None:
    """Takes a normalized pod that has its final name and UID."""
    spec = pod["spec"]
    _check_identity(pod["metadata"], findings)
    _check_annotations(pod["metadata"].get("annotations", {}), findings)
    _check_labels(pod["metadata"].get("labels", {}), ("metadata", "labels"), findings)
    _check_labels(spec.get("nodeSelector", {}), ("spec", "nodeSelector"), findings)
    check_unique(_names(spec.get("volumes", ()), ("spec", "volumes")), findings)
    for name, amount in spec.get("overhead", {}).items():
        check_amount(name, amount, ("spec", "overhead", name), findings)
    _check_dns(spec, findings)
    _check_namespaces(spec, findings)
    for name in ("ephemeralContainers", "schedulingGates"):
        if name in spec:
            findings.error(("spec", name), "cannot be set in a static pod", "Remove the field.")
    check_containers(spec, findings)
    for type_name, part, path in parts("Pod", pod):
        if rule := RULES.get(type_name):
            rule(part, path, findings)


def _names(items: Iterable[Mapping], path: KeyPath) -> list[tuple[str, KeyPath]]:
    return [(item["name"], (*path, index, "name")) for index, item in enumerate(items)]


def _check_identity(metadata: Mapping, findings: Findings) -> None:
    """These three become names of folders and cgroups."""
    check_format("subdomain", metadata["name"], ("metadata", "name"), findings)
    if not re.fullmatch(r"[A-Za-z0-9][-A-Za-z0-9.]{0,127}", metadata["uid"]):
        remedy = "Remove the field, or write up to 128 letters, digits, dashes and dots."
        findings.error(("metadata", "uid"), f"{quoted(metadata['uid'])} cannot name a folder", remedy)
    excess = len("{namespace}_{name}_{uid}".format_map(metadata)) - _MAX_FILE_NAME
    if excess > 0:
        message = "is too long for the name of the pod's log folder"
        findings.error(("metadata", "name"), message, f"Shorten it by {excess} characters.")


def _check_labels(labels: dict[str, str], path: KeyPath, findings: Findings) -> None:
    for key, value in labels.items():
        check_format("qualifiedName", key, (*path, key), findings)
        check_format("labelValue", value, (*path, key), findings)


def _check_annotations(annotations: dict[str, str], findings: Findings) -> None:
    path = ("metadata", "annotations")
    for key in annotations:
        check_format("qualifiedName", key.lower(), (*path, key), findings)
    size = sum(len(f"{key}{value}".encode(errors="replace")) for key, value in annotations.items())
    if size > _MAX_ANNOTATION_BYTES:
        findings.error(path, f"they hold {size} bytes", f"Keep them within {_MAX_ANNOTATION_BYTES}.")
    if (mirror := "kubernetes.io/config.mirror") in annotations:
        findings.error((*path, mirror), "marks a mirror pod, which never runs", "Remove the annotation.")


def _check_dns(spec: Mapping, findings: Findings) -> None:
    config, path = spec.get("dnsConfig", {}), ("spec", "dnsConfig")
    nameservers, searches = config.get("nameservers", ()), config.get("searches", ())
    if spec["dnsPolicy"] == "None" and not nameservers:
        findings.error(("spec", "dnsPolicy"), "None needs a name server", "Add dnsConfig.nameservers.")
    if len(nameservers) > _MAX_NAMESERVERS:
        findings.error((*path, "nameservers"), "there are too many", f"List at most {_MAX_NAMESERVERS}.")
    if len(searches) > _MAX_SEARCHES or len(" ".join(searches)) > _MAX_SEARCH_CHARACTERS:
        remedy = f"List at most {_MAX_SEARCHES}, in at most {_MAX_SEARCH_CHARACTERS} characters."
        findings.error((*path, "searches"), "there are too many", remedy)
    for index, search in enumerate(searches):
        check_format("subdomain", search.removesuffix("."), (*path, "searches", index), findings)


def _check_namespaces(spec: Mapping, findings: Findings) -> None:
    if spec.get("shareProcessNamespace") and spec.get("hostPID"):
        findings.error(("spec", "shareProcessNamespace"), "cannot go with hostPID", "Remove one of them.")
    for name in ("hostNetwork", "hostPID", "hostIPC"):
        if spec.get(name) and not spec.get("hostUsers", True):
            findings.error(("spec", name), "cannot go with hostUsers: false", "Remove one of them.")
    sysctls = _names(spec["securityContext"].get("sysctls", ()), ("spec", "securityContext", "sysctls"))
    check_unique(sysctls, findings)
    for name, path in sysctls:
        if spec.get(shared := Sysctl(name).shared_by):
            findings.error(path, f"with {shared} it would change the node itself", "Remove one of them.")


def check_pod_resources(spec: PodSpec, findings: Findings) -> None:
    """Those of the pod as a whole must leave room for its containers'."""
    if spec.resources is None:
        return
    needed = containers_requests(spec)
    for kind, amounts in (("requests", spec.resources.requests), ("limits", spec.resources.limits)):
        for name, amount in amounts.items():
            path, own = ("spec", "resources", kind, name), (to_millis if name == "cpu" else to_units)(amount)
            most = max(container_limits(container).get(name, 0) for container in spec.containers)
            if name not in ("cpu", "memory"):
                findings.error(
                    path, "only cpu and memory can be set for a whole pod", "Set it on a container."
                )
            elif own < needed.get(name, 0):
                findings.error(
                    path, "is less than the containers request together", "Raise it, or lower theirs."
                )
            elif kind == "limits" and own < most:
                findings.error(path, "is less than the limit of a container", "Raise it, or lower that one.")
