"""Reading a pod, as the API server gives it."""

from typing import NamedTuple

SORTS = {
    "initContainers": "initContainerStatuses",
    "containers": "containerStatuses",
    "ephemeralContainers": "ephemeralContainerStatuses",
}
PULL_RETRIES = frozenset({"ErrImagePull", "ImagePullBackOff"})


class Container(NamedTuple):
    sort: str
    spec: dict
    status: dict

    @property
    def name(self):
        return self.spec["name"]

    @property
    def state(self):
        """ "waiting", "running" or "terminated"; "" without a status."""
        return next(iter(self.status.get("state", {})), "")

    @property
    def details(self):
        return self.status.get("state", {}).get(self.state, {})

    @property
    def is_sidecar(self):
        return self.sort == "initContainers" and self.spec.get("restartPolicy") == "Always"

    @property
    def is_steered(self):
        return "USR1" in "".join(self.spec.get("command", []) + self.spec.get("args", []))


def containers(pod):
    """Name -> Container, in the order in which they start."""
    found = {}
    for sort, field in SORTS.items():
        statuses = {status["name"]: status for status in pod.get("status", {}).get(field, [])}
        for spec in pod["spec"].get(sort, []):
            found[spec["name"]] = Container(sort, spec, statuses.get(spec["name"], {}))
    return found


def conditions(pod):
    return {condition["type"]: condition for condition in pod.get("status", {}).get("conditions", [])}


def has_ended(pod):
    return pod["status"].get("phase") in ("Succeeded", "Failed")


def running_ids(pod):
    running = [one for one in containers(pod).values() if one.state == "running"] if pod else []
    return {one.status["containerID"] for one in running}
