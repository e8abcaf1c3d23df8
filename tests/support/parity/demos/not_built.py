"""Demos of the section "Not built": one or two things from each area."""

import json

from nodeagent.testing import is_ready, pod, wait_until
from nodeagent.testing.kube import NODES
from tests.support.parity.demos import Shared, alone
from tests.support.parity.demos.looking import (
    PATIENCE,
    container_ids,
    happens,
    run_pods,
    static_pod,
)

_CLAIMS = "/apis/resource.k8s.io/v1/namespaces/default/resourceclaims"


asking_for_all = Shared(
    settings={
        "cpuManagerPolicy": "static",
        "reservedSystemCPUs": "0",
        "featureGates": {"HostnameOverride": True, "NodeLogQuery": True},
        "enableSystemLogQuery": True,
        "makeIPTablesUtilChains": True,
    },
)


def _outcome(side, name):
    """The phase and the reason, once the pod runs or has been given one."""
    found = side.cluster.wait_for_pod(name, lambda p: is_ready(p) or "reason" in p["status"], PATIENCE)
    return " ".join(filter(None, [found["status"]["phase"], found["status"].get("reason")]))


@asking_for_all
def storage(side):
    """No controller attaches it, so nothing is dialled."""
    disk = {"name": "v", "iscsi": {"targetPortal": "127.0.0.1", "iqn": "iqn.2001-04.com.example:a", "lun": 0}}
    mounted = {"volumeMounts": [{"name": "v", "mountPath": "/v"}]}
    side.cluster.run_pod(pod("remote", container=mounted, volumes=[disk]))

    def outcome():
        if side.cluster.get(f"{NODES}/lab")["status"].get("volumesInUse"):
            return "tries to attach it"
        return side.cluster.get("/api/v1/namespaces/default/pods/remote")["status"].get("reason")

    return {"a pod with an iscsi volume": wait_until(outcome, "the volume to be judged", PATIENCE)}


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


@asking_for_all
def node(side):
    def has_chain():
        return "KUBE-KUBELET-CANARY" in side.lab.run("iptables", "-S").stdout

    return {"iptables chains": happens(has_chain, 15)}


@asking_for_all
def routes(side):
    return {
        path: side.get(path).status for path in ("/logs/?query=/absent&tailLines=x", "/debug/pprof/cmdline")
    }
