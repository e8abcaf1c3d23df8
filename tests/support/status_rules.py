"""What a pod's status may be after the one before. Statuses and specs are the API's JSON.

refusals(spec, old, new)    why the API server would refuse it; tests/integration/test_pod_status.py checks
                            this against the real one
untruths(old, new)          what the server would take, but no kubelet says
StatusAudit                 applies both to every status of a simulated agent
"""

import ipaddress

import msgspec

from nodeagent.cluster.pods.transitions import allowed_after

INITS, MAINS, DEBUGGERS = LISTS = ("initContainerStatuses", "containerStatuses", "ephemeralContainerStatuses")
FINAL = ("Succeeded", "Failed")


def by_name(status, field):
    return {each["name"]: each for each in status.get(field) or ()}


def refusals(spec, old, new):
    found = []
    sidecars = [c["name"] for c in spec.get("initContainers", ()) if c.get("restartPolicy") == "Always"]
    for field in LISTS:
        policy = "Never" if field == DEBUGGERS else spec.get("restartPolicy", "Always")
        for name, container in by_name(new, field).items():
            end = by_name(old, field).get(name, {}).get("state", {}).get("terminated")
            may_run_again = not end or name in sidecars or policy == "Always"
            may_run_again = may_run_again or (policy == "OnFailure" and end["exitCode"] != 0)
            if not may_run_again and "terminated" not in container["state"]:
                found.append(f"{name} has ended for good")
            user = container.get("user", {}).get("linux", {})
            ids = [user.get("uid", 0), user.get("gid", 0), *user.get("supplementalGroups", ())]
            if not all(0 <= each < 2**31 for each in ids):
                found.append(f"{name} has a user or group out of range")
    if old.get("qosClass") and new.get("qosClass") not in (None, old["qosClass"]):
        found.append("qosClass has changed")
    for field in ("podIPs", "hostIPs"):
        families = [ipaddress.ip_address(each["ip"]).version for each in new.get(field) or ()]
        if len(set(families)) != len(families):
            found.append(f"{field} has two of one family")
    if new.get("hostIPs") and new["hostIPs"][0]["ip"] != new.get("hostIP"):
        found.append("hostIP is not the first of hostIPs")
    if any(each.get("observedGeneration", 0) < 0 for each in (new, *new.get("conditions", ()))):
        found.append("observedGeneration is negative")
    return found


def untruths(old, new):
    found = []
    if old.get("phase") in FINAL and new["phase"] != old["phase"]:
        found.append("the phase was final")
    for field in LISTS:
        for name, container in by_name(new, field).items():
            if container["restartCount"] < by_name(old, field).get(name, container)["restartCount"]:
                found.append(f"the restartCount of {name} has fallen")
            if new["phase"] in FINAL and "running" in container["state"]:
                found.append(f"{name} runs in a pod that has ended")
            if container["ready"] and field == MAINS and "running" not in container["state"]:
                found.append(f"{name} is ready and does not run")
    return found


def as_json(value):
    return msgspec.json.decode(msgspec.json.encode(value))


class StatusAudit:
    def __init__(self):
        self.faults = []
        self._stored = {}  # by UID
        self._ended_earlier = set()  # an agent that could not record the end finds it out again

    def follow(self, manager):
        self._ended_earlier = {uid for uid, status in self._stored.items() if status["phase"] in FINAL}
        manager.subscribe(lambda uid: self._check(manager, uid))

    def _check(self, manager, uid):
        view = manager.view(uid)
        if view is None or view.terminating:
            self._stored.pop(uid, None)  # a static pod may come back, as a new pod
            self._ended_earlier.discard(uid)
        elif manager.state_of(uid) and (view.status.finished or uid not in self._ended_earlier):
            self._ended_earlier.discard(uid)
            old, spec = self._stored.get(uid, {}), as_json(view.pod.spec_json)
            # Only an init container that starts over in a new sandbox may need the reporter's help.
            allowed = allowed_after(view.status, old, view.pod.spec)
            new = self._stored[uid] = as_json(view.status) | {INITS: as_json(allowed.init_container_statuses)}
            if faults := refusals(spec, old, new) + untruths(old, new):
                self.faults.append((view.pod.metadata.name, faults, old, new))
