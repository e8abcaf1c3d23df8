"""What demos ask of either agent."""

import time
from urllib.parse import quote

from nodeagent.testing import is_ready, wait_until
from nodeagent.testing.kube import DEFAULT, NODES

PATIENCE = 150


def happens(condition, within):
    """For a result that is an absence: whether the condition is met within so many seconds."""
    deadline = time.monotonic() + within
    wait_until(lambda: condition() or time.monotonic() > deadline, "the time to pass", within + PATIENCE)
    return bool(condition())


def static_pod(side, name):
    """From /pods, or None."""
    pods = side.get("/pods").json()["items"] or ()
    return next((each for each in pods if each["metadata"]["name"] == f"{name}-lab"), None)


def api_pod(side, name):
    return side.cluster.get(f"{DEFAULT}/pods/{name}")


def run_static(side, manifest):
    name = manifest["metadata"]["name"]
    side.lab.add_manifest(name, manifest)
    wait_until(lambda: is_ready(static_pod(side, name) or {}), f"{name} to be ready", PATIENCE)
    return static_pod(side, name)


def run_pods(side, *manifests):
    for manifest in manifests:
        side.cluster.run_pod(manifest)
    return [side.cluster.wait_for_pod(each["metadata"]["name"], timeout=PATIENCE) for each in manifests]


def join(side, *flags, settings=None):
    side.start(*flags, settings=settings).cluster.wait_for_node(timeout=PATIENCE)


def execute(side, pod, command):
    """In the container "main". Spaces separate the arguments."""
    return side.get(f"/run/default/{pod}/main?cmd={quote(command)}", method="POST").text


def output(side, pod):
    return side.get(f"/containerLogs/default/{pod}/main").text


def wait_for_output(side, pod, text):
    wait_until(lambda: text in output(side, pod), f"{pod} to write {text!r}", PATIENCE)


def container_ids(side, pod, kind="container"):
    labels = f'labels."io.kubernetes.pod.name"=={pod},labels."io.cri-containerd.kind"=={kind}'
    return side.lab.ctr("containers", "list", "-q", labels).split()


def events(side, name, reason):
    return [event for event in side.cluster.events(name) if event["reason"] == reason]


def node_has(side, condition):
    conditions = side.cluster.get(f"{NODES}/lab")["status"]["conditions"]
    return any((each["type"], each["status"]) == (condition, "True") for each in conditions)
