"""The differences in Events."""

from datetime import datetime

from nodeagent.testing import pod, wait_until
from nodeagent.testing.kube import DEFAULT
from tests.support.events.pods import SCENES
from tests.support.parity.demos.labs import Shared

joined = Shared(settings={"maxPod": 9, "imageGCHighThresholdPercent": 99}, cluster=True)


def _event(side, name, reason, count=1):
    def found():
        events = side.cluster.events(name)
        return next((each for each in events if each["reason"] == reason and each["count"] >= count), None)

    return wait_until(found, f"{reason} of {name}", timeout=180)


def _warnings(side, name):
    return {event["reason"] for event in side.cluster.events(name) if event["type"] == "Warning"}


def _without_its_config_map(side, name):
    side.cluster.run_pod(pod(name, container={"envFrom": [{"configMapRef": {"name": "absent"}}]}))


@joined
def explanation(side):
    _without_its_config_map(side, "explained")
    return _event(side, "explained", "Failed")["message"]


@joined
def repeats(side):
    _without_its_config_map(side, "repeated")
    event = _event(side, "repeated", "Failed", count=4)
    first, last = (datetime.fromisoformat(event[f"{end}Timestamp"]) for end in ("first", "last"))
    return {"four tries within 15 s": (last - first).total_seconds() < 15}


@joined
def hook_fallback(side):
    side.cluster.run_pod(SCENES["https-hook"].pod)
    side.cluster.wait_for_pod("https-hook", timeout=180)
    side.cluster.delete(f"{DEFAULT}/pods/https-hook")
    side.cluster.wait_for_none(f"{DEFAULT}/pods/https-hook", timeout=180)
    return sorted(_warnings(side, "https-hook") - {"Unhealthy"})


@joined
def warnings(side):
    side.cluster.create(f"{DEFAULT}/secrets", {"metadata": {"name": "opaque"}})
    side.cluster.run_pod(pod("warned", imagePullSecrets=[{"name": "opaque"}]))
    _event(side, "warned", "Started")  # Events are posted in order, so the node's have come too
    of_node = _warnings(side, "lab")
    return {
        "own": sorted(of_node & {"ConfigWarning"}),
        "secret": sorted(_warnings(side, "warned")),
        "disk": sorted(of_node & {"InvalidDiskCapacity"}),
    }
