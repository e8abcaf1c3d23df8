"""The API's rules for containers, in the light of their pod."""

from nodeagent.documents import KeyPath
from nodeagent.pods.manifests.fields import Mapping
from nodeagent.pods.manifests.findings import Findings, quoted
from nodeagent.pods.manifests.normalize import all_containers
from nodeagent.pods.manifests.part_rules import check_unique

_NEED_A_LONG_LIFE = ("lifecycle", "startupProbe", "livenessProbe", "readinessProbe")


def check_containers(spec: Mapping, findings: Findings) -> None:
    containers = all_containers(spec)
    volumes = {volume["name"] for volume in spec.get("volumes", ())}
    check_unique(((container["name"], (*path, "name")) for container, path in containers), findings)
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
            check_unique(_host_ports(container, path), findings)
    check_unique(side_by_side, findings)


def _members(container: Mapping, name: str, path: KeyPath) -> list[tuple[Mapping, KeyPath]]:
    return [(item, (*path, name, index)) for index, item in enumerate(container.get(name, ()))]


def _check_role(container: Mapping, path: KeyPath, findings: Findings) -> None:
    policy, is_init = container.get("restartPolicy"), path[1] == "initContainers"
    if policy and not (is_init and policy == "Always"):
        message = "can only be Always, and only on an init container"
        findings.error((*path, "restartPolicy"), message, "Set spec.restartPolicy instead.")
    if is_init and not policy:
        for name in _NEED_A_LONG_LIFE:
            if name in container:
                remedy = "Remove it, or make this a sidecar with restartPolicy: Always."
                findings.error((*path, name), "an init container cannot have one", remedy)


def _check_resize_policy(container: Mapping, path: KeyPath, restart_policy: str, findings: Findings) -> None:
    policies = _members(container, "resizePolicy", path)
    check_unique(((each["resourceName"], (*place, "resourceName")) for each, place in policies), findings)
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
    check_unique(((port["name"], (*place, "name")) for port, place in ports if "name" in port), findings)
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
    check_unique(((mount["mountPath"], (*place, "mountPath")) for mount, place in mounts), findings)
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
