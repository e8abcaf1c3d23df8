"""Demos of the section "Not built": one or two things from each area."""

import json
import re
import sys
from functools import partial

from nodeagent.testing import is_ready, pod, wait_until
from nodeagent.testing.kube import NODES
from tests.support.parity.demos import Shared, alone
from tests.support.parity.demos.looking import (
    PATIENCE,
    api_pod,
    container_ids,
    events,
    happens,
    join,
    run_pods,
    run_static,
    static_pod,
)

_CLAIMS = "/apis/resource.k8s.io/v1/namespaces/default/resourceclaims"
_COLLECTOR = """
import socket
server = socket.create_server(("127.0.0.1", 4317))
print("listening")
server.accept()
print("called")
"""


asking_for_all = Shared(
    settings={
        "cpuManagerPolicy": "static",
        "reservedSystemCPUs": "0",
        "featureGates": {"HostnameOverride": True},
    },
)


def _outcome(side, name):
    """The phase and the reason, once the pod runs or has been given one."""
    found = side.cluster.wait_for_pod(name, lambda p: is_ready(p) or "reason" in p["status"], PATIENCE)
    return " ".join(filter(None, [found["status"]["phase"], found["status"].get("reason")]))


@alone()
def storage(side):
    """No controller attaches a disk, and the kubelet refuses to clone, so nothing is dialled."""
    sources = {
        "iscsi": {"targetPortal": "127.0.0.1", "iqn": "iqn.2001-04.com.example:a", "lun": 0},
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


@asking_for_all
def resources(side):
    run_pods(side, pod("pinned", container={"resources": {"limits": {"cpu": "1", "memory": "32Mi"}}}))
    spec = json.loads(side.lab.ctr("containers", "info", *container_ids(side, "pinned")))["Spec"]
    return {
        "a Guaranteed pod has a core of its own": bool(spec["linux"]["resources"]["cpu"].get("cpus")),
        "huge pages in capacity": "hugepages-2Mi" in side.cluster.get(f"{NODES}/lab")["status"]["capacity"],
    }


@asking_for_all
def devices(side):
    """A claim that asks for no device needs no driver."""
    side.cluster.create(_CLAIMS, {"metadata": {"name": "nothing"}, "spec": {}})
    manifest = pod("claiming", resourceClaims=[{"name": "claim", "resourceClaimName": "nothing"}])
    user = {"resource": "pods", "name": "claiming", "uid": side.cluster.run_pod(manifest)["metadata"]["uid"]}
    side.cluster.patch(f"{_CLAIMS}/nothing/status", {"status": {"allocation": {}, "reservedFor": [user]}})
    return {"a pod with a resource claim": _outcome(side, "claiming")}


@asking_for_all
def pods(side):
    side.lab.add_manifest("renamed", pod("renamed", hostnameOverride="other"))
    return {
        "runs a pod with hostnameOverride": happens(lambda: is_ready(static_pod(side, "renamed") or {}), 45)
    }


@alone(cluster=False)
def images(side):
    policy = {"imagePullCredentialsVerificationPolicy": "AlwaysVerify"}
    side.start(settings=policy | {"featureGates": {"KubeletEnsureSecretPulledImages": True}})
    side.lab.add_manifest("unproven", pod("unproven", container={"imagePullPolicy": "Never"}))
    return {
        "AlwaysVerify lets a pod use a preloaded image": happens(
            lambda: is_ready(static_pod(side, "unproven") or {}), 20
        )
    }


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
