"""Demos of the section "Not built": one or two things from each area."""

import re
import sys
from functools import partial

from nodeagent.testing import pod, wait_until
from nodeagent.testing.kube import NODES
from tests.support.parity.demos import alone
from tests.support.parity.demos.looking import (
    PATIENCE,
    api_pod,
    events,
    happens,
    join,
    run_static,
)

_COLLECTOR = """
import socket
server = socket.create_server(("127.0.0.1", 4317))
print("listening")
server.accept()
print("called")
"""


@alone()
def storage(side):
    """No controller attaches a disk, and the kubelet refuses to clone, so nothing is dialled."""
    sources = {
        "fc": {"wwids": ["3600508b400105e210000900000490000"]},
        "gitRepo": {"repository": "/absent"},
    }
    mounted = {"volumeMounts": [{"name": "v", "mountPath": "/v"}]}
    join(side)
    for kind, source in sources.items():
        side.cluster.run_pod(pod(kind.lower(), container=mounted, volumes=[{"name": "v", kind: source}]))

    def outcome(kind):
        in_use = side.cluster.get(f"{NODES}/lab")["status"].get("volumesInUse", ())
        if any(name.startswith(f"kubernetes.io/{kind}/") for name in in_use):
            return "tries to attach it"
        if any("has been disabled" in each["message"] for each in events(side, kind.lower(), "FailedMount")):
            return "FailedMount, as the plugin is disabled"
        return api_pod(side, kind.lower())["status"].get("reason")

    return {kind: wait_until(partial(outcome, kind), f"{kind} to be judged", PATIENCE) for kind in sources}


@alone(cluster=False)
def node(side):
    side.lab.spawn(sys.executable, "-uc", _COLLECTOR, log="collector")
    wait_until(lambda: "listening" in side.lab.log("collector"), "the collector", PATIENCE)
    tracing = {"endpoint": "127.0.0.1:4317", "samplingRatePerMillion": 1_000_000}
    settings = {"hairpinMode": "hairpin-veth", "kernelMemcgNotification": True, "tracing": tracing}
    side.start("--maximum-dead-containers=5", settings=settings)
    run_static(side, pod("traced"))
    is_traced = happens(lambda: "called" in side.lab.log("collector"), 20)
    return {"tracing": {"calls the collector": is_traced}} | {
        name: {"warns that it has no effect": bool(re.search(f"not acted on:.*{name}", side.log))}
        for name in ("hairpinMode", "kernelMemcgNotification", "--maximum-dead-containers")
    }


@alone(cluster=False)
def routes(side):
    return {"/debug/pprof/cmdline": side.start().get("/debug/pprof/cmdline").status}
