"""The API's rules for a new pod that span several fields. The table checks each value alone."""

import re
from collections.abc import Callable, Iterable, Sequence

from nodeagent.documents import KeyPath
from nodeagent.model.huge_pages import is_huge_pages
from nodeagent.model.pod import PodSpec, Sysctl
from nodeagent.model.quantity import parse_quantity, to_millis, to_units
from nodeagent.pods.manifests.fates import NATIVE_RESOURCES
from nodeagent.pods.manifests.fields import TYPES, Mapping, parts
from nodeagent.pods.manifests.findings import Findings, quoted
from nodeagent.pods.manifests.huge_pages import check_huge_pages
from nodeagent.pods.manifests.normalize import all_containers
from nodeagent.pods.manifests.scalars import SCALARS
from nodeagent.pods.resources import container_limits, containers_requests

_MAX_ANNOTATION_BYTES = 256 << 10
_MAX_FILE_NAME = 255
_MAX_NAMESERVERS = 3
_MAX_SEARCHES = 32
_MAX_SEARCH_CHARACTERS = 2048

_NEED_A_LONG_LIFE = ("lifecycle", "startupProbe", "livenessProbe", "readinessProbe")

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


def validate(pod: Mapping, findings: Findings) -> None:
    """Takes a normalized pod that has its final name and UID."""
    spec = pod["spec"]
    _check_identity(pod["metadata"], findings)
    _check_annotations(pod["metadata"].get("annotations", {}), findings)
    _check_labels(pod["metadata"].get("labels", {}), ("metadata", "labels"), findings)
    _check_labels(spec.get("nodeSelector", {}), ("spec", "nodeSelector"), findings)
    _check_unique(_names(spec.get("volumes", ()), ("spec", "volumes")), findings)
    for name, amount in spec.get("overhead", {}).items():
        _check_amount(name, amount, ("spec", "overhead", name), findings)
    _check_dns(spec, findings)
    _check_namespaces(spec, findings)
    for name in ("ephemeralContainers", "schedulingGates"):
        if name in spec:
            findings.error(("spec", name), "cannot be set in a static pod", "Remove the field.")
    _check_containers(spec, findings)
    for type_name, part, path in parts("Pod", pod):
        if rule := _RULES.get(type_name):
            rule(part, path, findings)


def _names(items: Iterable[Mapping], path: KeyPath) -> list[tuple[str, KeyPath]]:
    return [(item["name"], (*path, index, "name")) for index, item in enumerate(items)]


def _check_identity(metadata: Mapping, findings: Findings) -> None:
    """These three become names of folders and cgroups."""
    _check_format("subdomain", metadata["name"], ("metadata", "name"), findings)
    if not re.fullmatch(r"[A-Za-z0-9][-A-Za-z0-9.]{0,127}", metadata["uid"]):
        remedy = "Remove the field, or write up to 128 letters, digits, dashes and dots."
        findings.error(("metadata", "uid"), f"{quoted(metadata['uid'])} cannot name a directory", remedy)
    excess = len("{namespace}_{name}_{uid}".format_map(metadata)) - _MAX_FILE_NAME
    if excess > 0:
        message = "is too long for the name of the pod's log directory"
        findings.error(("metadata", "name"), message, f"Shorten it by {excess} characters.")


def _check_labels(labels: dict[str, str], path: KeyPath, findings: Findings) -> None:
    for key, value in labels.items():
        _check_format("qualifiedName", key, (*path, key), findings)
        _check_format("labelValue", value, (*path, key), findings)


def _check_annotations(annotations: dict[str, str], findings: Findings) -> None:
    path = ("metadata", "annotations")
    for key in annotations:
        _check_format("qualifiedName", key.lower(), (*path, key), findings)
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
        _check_format("subdomain", search.removesuffix("."), (*path, "searches", index), findings)


def _check_namespaces(spec: Mapping, findings: Findings) -> None:
    if spec.get("shareProcessNamespace") and spec.get("hostPID"):
        findings.error(("spec", "shareProcessNamespace"), "cannot go with hostPID", "Remove one of them.")
    for name in ("hostNetwork", "hostPID", "hostIPC"):
        if spec.get(name) and not spec.get("hostUsers", True):
            findings.error(("spec", name), "cannot go with hostUsers: false", "Remove one of them.")
    sysctls = _names(spec["securityContext"].get("sysctls", ()), ("spec", "securityContext", "sysctls"))
    _check_unique(sysctls, findings)
    for name, path in sysctls:
        if spec.get(shared := Sysctl(name).shared_by):
            findings.error(path, f"with {shared} it would change the node itself", "Remove one of them.")


def check_pod_resources(spec: PodSpec, findings: Findings) -> None:
    """Those of the pod as a whole must leave room for its containers'."""
    check_huge_pages(spec, findings)
    if spec.resources is None:
        return
    needed = containers_requests(spec)
    for kind, amounts in (("requests", spec.resources.requests), ("limits", spec.resources.limits)):
        for name, amount in amounts.items():
            path, own = ("spec", "resources", kind, name), (to_millis if name == "cpu" else to_units)(amount)
            most = max(container_limits(container).get(name, 0) for container in spec.containers)
            if name not in ("cpu", "memory") and not is_huge_pages(name):
                findings.error(
                    path,
                    "only cpu, memory and huge pages can be set for a whole pod",
                    "Set it on a container.",
                )
            elif own < needed.get(name, 0):
                findings.error(
                    path, "is less than the containers request together", "Raise it, or lower theirs."
                )
            elif kind == "limits" and own < most:
                findings.error(path, "is less than the limit of a container", "Raise it, or lower that one.")


# Containers, in the light of their pod.


def _check_containers(spec: Mapping, findings: Findings) -> None:
    containers = all_containers(spec)
    volumes = {volume["name"] for volume in spec.get("volumes", ())}
    _check_unique(((container["name"], (*path, "name")) for container, path in containers), findings)
    side_by_side = []
    for container, path in containers:
        if container["image"] != container["image"].strip():
            findings.error((*path, "image"), "starts or ends with a blank", "Remove the blank.")
        unmasked = container.get("securityContext", {}).get("procMount") == "Unmasked"
        if unmasked and spec.get("hostUsers", True):
            message = "Unmasked needs hostUsers: false"
            findings.error((*path, "securityContext", "procMount"), message, "Set that, or remove the field.")
        _check_resize_policy(container, path, spec["restartPolicy"], findings)
        _check_role(container, path, findings)
        _check_sleeps(container, path, spec["terminationGracePeriodSeconds"], findings)
        _check_ports(container, path, spec.get("hostNetwork", False), findings)
        _check_mounts(container, path, volumes, findings)
        if path[1] == "containers":
            side_by_side += _host_ports(container, path)
        else:
            _check_unique(_host_ports(container, path), findings)
    _check_unique(side_by_side, findings)


def _members(container: Mapping, name: str, path: KeyPath) -> list[tuple[Mapping, KeyPath]]:
    return [(item, (*path, name, index)) for index, item in enumerate(container.get(name, ()))]


def _check_role(container: Mapping, path: KeyPath, findings: Findings) -> None:
    policy, is_init = container.get("restartPolicy"), path[1] == "initContainers"
    if policy and not (is_init and policy == "Always"):
        message = "can only be Always, and only on an init container"
        remedy = "Set spec.restartPolicy instead: the gate ContainerRestartRules is not for static pods."
        findings.error((*path, "restartPolicy"), message, remedy)
    if is_init and not policy:
        for name in _NEED_A_LONG_LIFE:
            if name in container:
                remedy = "Remove it, or make this a sidecar with restartPolicy: Always."
                findings.error((*path, name), "an init container cannot have one", remedy)


def _check_resize_policy(container: Mapping, path: KeyPath, restart_policy: str, findings: Findings) -> None:
    policies = _members(container, "resizePolicy", path)
    _check_unique(((each["resourceName"], (*place, "resourceName")) for each, place in policies), findings)
    for policy, place in policies:
        if restart_policy == "Never" and policy["restartPolicy"] != "NotRequired":
            message = "the pod's restartPolicy is Never"
            findings.error((*place, "restartPolicy"), message, "Write NotRequired.")


def _check_sleeps(container: Mapping, path: KeyPath, grace: int, findings: Findings) -> None:
    for name in ("postStart", "preStop"):
        sleep = container.get("lifecycle", {}).get(name, {}).get("sleep")
        if sleep and not 0 < sleep["seconds"] <= grace:
            findings.error(
                (*path, "lifecycle", name, "sleep", "seconds"),
                f"must be from 1 to terminationGracePeriodSeconds, which is {grace}",
                "Change one of them.",
            )


def _check_ports(container: Mapping, path: KeyPath, host_network: bool, findings: Findings) -> None:
    ports = _members(container, "ports", path)
    _check_unique(((port["name"], (*place, "name")) for port, place in ports if "name" in port), findings)
    for port, place in ports:
        if host_network and port["hostPort"] != port["containerPort"]:
            findings.error((*place, "hostPort"), "must equal containerPort with hostNetwork", "Remove it.")


def _host_ports(container: Mapping, path: KeyPath) -> list[tuple[str, KeyPath]]:
    return [
        (f"{port.get('hostIP', '')}:{port['hostPort']}/{port['protocol']}", (*place, "hostPort"))
        for port, place in _members(container, "ports", path)
        if "hostPort" in port
    ]


def _check_mounts(container: Mapping, path: KeyPath, volumes: set[str], findings: Findings) -> None:
    mounts = _members(container, "volumeMounts", path)
    _check_unique(((mount["mountPath"], (*place, "mountPath")) for mount, place in mounts), findings)
    privileged = container.get("securityContext", {}).get("privileged")
    for mount, place in mounts:
        propagation = mount.get("mountPropagation", "None")
        if mount["name"] not in volumes:
            message = f"there is no volume {quoted(mount['name'])}"
            findings.error((*place, "name"), message, "Add it to spec.volumes, or correct the name.")
        if "subPath" in mount and "subPathExpr" in mount:
            findings.error(place, "has subPath and subPathExpr", "Keep one of them.")
        if propagation == "Bidirectional" and not privileged:
            message = "Bidirectional needs a privileged container"
            findings.error((*place, "mountPropagation"), message, "Use HostToContainer, or set privileged.")
        if mount.get("recursiveReadOnly", "Disabled") != "Disabled" and (
            not mount.get("readOnly") or propagation != "None"
        ):
            message = "needs readOnly: true and no mountPropagation"
            findings.error((*place, "recursiveReadOnly"), message, "Remove it, or change those.")


# Objects that can be judged without the rest of the pod.


def _check_format(type_name: str, text: str, path: KeyPath, findings: Findings) -> None:
    if not SCALARS[type_name].accepts(text):
        findings.error(path, f"{quoted(text)} is not valid", f"Write {SCALARS[type_name].wanted}.")


def _check_unique(entries: Iterable[tuple[str, KeyPath]], findings: Findings) -> None:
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
        _check_format("qualifiedName", keyed[2] if keyed[1] == "labels" else keyed[2].lower(), path, findings)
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
    return resource in NATIVE_RESOURCES or is_huge_pages(resource)


def _check_amount(name: str, amount: str, path: KeyPath, findings: Findings) -> bool:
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
        if not _check_amount(name, request, place, findings):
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


def _nfs(source: Mapping, path: KeyPath, findings: Findings) -> None:
    if not source["path"].startswith("/"):
        findings.error((*path, "path"), "must be an absolute path", "Begin it with /.")


def _iscsi(source: Mapping, path: KeyPath, findings: Findings) -> None:
    for name in ("iqn", "initiatorName"):
        if not source.get(name, "iqn").startswith(("iqn", "eui", "naa")):
            findings.error((*path, name), "is no iSCSI name", "Write it like iqn.2001-04.com.example:disk.")
    if not 0 <= source.get("lun", 0) <= 255:
        findings.error((*path, "lun"), "is out of range", "Write a whole number from 0 to 255.")
    if (source.get("chapAuthSession") or source.get("chapAuthDiscovery")) and "secretRef" not in source:
        findings.error((*path, "secretRef"), "is needed for CHAP", "Add it, or remove the CHAP fields.")


def _projected(volume: Mapping, path: KeyPath, findings: Findings) -> None:
    files = [
        (item["path"], (*path, "sources", source_index, "downwardAPI", "items", index, "path"))
        for source_index, source in enumerate(volume.get("sources", ()))
        for index, item in enumerate(source.get("downwardAPI", {}).get("items", ()))
    ]
    _check_unique(files, findings)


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


_RULES: dict[str, Callable[[Mapping, KeyPath, Findings], None]] = {
    "Probe": _probe,
    "LifecycleHandler": _hook,
    "EnvVar": _env,
    "ObjectFieldSelector": _field_reference,
    "ResourceFieldSelector": _resource_reference,
    "ResourceRequirements": _resources,
    "Volume": _volume,
    "NFSVolumeSource": _nfs,
    "ISCSIVolumeSource": _iscsi,
    "ProjectedVolumeSource": _projected,
    "DownwardAPIVolumeFile": _downward_file,
    "SeccompProfile": _profile,
    "AppArmorProfile": _profile,
    "SecurityContext": _security,
    "NodeSelectorRequirement": _requirement,
    "Toleration": _toleration,
}
