"""What the API server does with pods in particular: defaults, grace periods, and its rules for a status."""

import ipaddress

from nodeagent.cluster.api.seam import Json
from nodeagent.model.quantity import canonical_quantity

INITS, MAINS, DEBUGGERS = LISTS = ("initContainerStatuses", "containerStatuses", "ephemeralContainerStatuses")
FINAL = ("Succeeded", "Failed")

_SPEC_DEFAULTS = {
    "restartPolicy": "Always",
    "dnsPolicy": "ClusterFirst",
    "enableServiceLinks": True,
    "terminationGracePeriodSeconds": 30,
}
_CONDITION_DEFAULTS = {"lastProbeTime": None, "lastTransitionTime": None}


def as_created(pod: Json) -> Json:
    """No token volume is added, as if automountServiceAccountToken were false."""
    spec = _SPEC_DEFAULTS | pod["spec"]
    if "kubernetes.io/config.mirror" not in (pod["metadata"].get("annotations") or {}):
        spec.setdefault("serviceAccountName", "default")
    for group in ("initContainers", "containers"):
        if group in spec:
            spec[group] = [_with_requests(container) for container in spec[group]]
    status = {"phase": "Pending", "qosClass": _qos_class(spec)}
    return pod | {"metadata": pod["metadata"] | {"generation": 1}, "spec": spec, "status": status}


def _with_requests(container: Json) -> Json:
    resources = container.get("resources") or {}
    if not (limits := resources.get("limits")):
        return container
    return container | {"resources": resources | {"requests": limits | resources.get("requests", {})}}


def _qos_class(spec: Json) -> str:
    holders = [spec] if spec.get("resources") else [*spec.get("initContainers", ()), *spec["containers"]]
    pairs = [
        [
            canonical_quantity(str((holder.get("resources") or {}).get(part, {}).get(resource, 0)))
            for part in ("requests", "limits")
        ]
        for holder in holders
        for resource in ("cpu", "memory")
    ]
    if all(pair == ["0", "0"] for pair in pairs):
        return "BestEffort"
    return "Guaranteed" if all(request == limit != "0" for request, limit in pairs) else "Burstable"


def grace_period(pod: Json, asked: int | None) -> int:
    if not pod["spec"].get("nodeName") or pod["status"].get("phase") in FINAL:
        return 0
    return int(pod["spec"].get("terminationGracePeriodSeconds", 0) if asked is None else asked)


def stored_status(old: Json, new: Json) -> Json:
    """As it comes back from the server's own types."""
    status = {field: value for field, value in new.items() if value}
    if "conditions" in status:
        status["conditions"] = [_CONDITION_DEFAULTS | each for each in status["conditions"]]
    if "qosClass" in old:
        status.setdefault("qosClass", old["qosClass"])
    if "podIPs" in status:
        status.setdefault("podIP", status["podIPs"][0]["ip"])
    if "podIP" in status and status.get("podIPs", [{}])[0].get("ip") != status["podIP"]:
        status["podIPs"] = [{"ip": status["podIP"]}]
    return status


def by_name(status: Json, field: str) -> dict[str, Json]:
    return {each["name"]: each for each in status.get(field) or ()}


def _restarts(container: Json, pod_policy: str, exit_code: int) -> bool:
    for rule in container.get("restartPolicyRules", ()):
        if (exit_code in rule["exitCodes"].get("values", ())) == (rule["exitCodes"]["operator"] == "In"):
            return True
    policy = container.get("restartPolicy", pod_policy)
    return bool(policy == "Always" or (policy == "OnFailure" and exit_code != 0))


def refusals(spec: Json, old: Json, new: Json) -> list[str]:
    """Why the API server refuses the status `new` after `old`. Its gate ContainerRestartRules is on."""
    found = []
    sidecars = [c["name"] for c in spec.get("initContainers", ()) if c.get("restartPolicy") == "Always"]
    mains = by_name(spec, "containers")
    for field in LISTS:
        policy = "Never" if field == DEBUGGERS else spec.get("restartPolicy", "Always")
        before = by_name(old, field)
        for name, container in by_name(new, field).items():
            end = before.get(name, {}).get("state", {}).get("terminated")
            own = mains.get(name, {})  # it does not read an init container's policy and rules
            may_run_again = not end or name in sidecars or _restarts(own, policy, end["exitCode"])
            if not may_run_again and "terminated" not in container["state"]:
                found.append(f"{name} has ended for good")
            user = container.get("user", {}).get("linux", {})
            ids = [user.get("uid", 0), user.get("gid", 0), *user.get("supplementalGroups", ())]
            if not all(0 <= each < 2**31 for each in ids):
                found.append(f"{name} has a user or group out of range")
    if old.get("qosClass") and new.get("qosClass") not in (None, old["qosClass"]):
        found.append("qosClass has changed")
    for field in ("podIPs", "hostIPs"):
        if (addresses := new.get(field)) and addresses != old.get(field):
            families = [ipaddress.ip_address(each["ip"]).version for each in addresses]
            if len(set(families)) != len(families):
                found.append(f"{field} has two of one family")
    if new.get("hostIPs") and new["hostIPs"][0]["ip"] != new.get("hostIP"):
        found.append("hostIP is not the first of hostIPs")
    if any(each.get("observedGeneration", 0) < 0 for each in (new, *new.get("conditions", ()))):
        found.append("observedGeneration is negative")
    return found


def untruths(old: Json, new: Json) -> list[str]:
    """What the API server takes, but no kubelet says."""
    found = []
    if old.get("phase") in FINAL and new.get("phase") != old["phase"]:
        found.append("the phase was final")
    for field in LISTS:
        before = by_name(old, field)
        for name, container in by_name(new, field).items():
            if container["restartCount"] < before.get(name, container)["restartCount"]:
                found.append(f"the restartCount of {name} has fallen")
            if new.get("phase") in FINAL and "running" in container["state"]:
                found.append(f"{name} runs in a pod that has ended")
            if container["ready"] and field == MAINS and "running" not in container["state"]:
                found.append(f"{name} is ready and does not run")
    return found
