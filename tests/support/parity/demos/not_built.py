"""Demos of the section "Not built": one or two things from each area."""

import json

from tests.support.agent import is_ready
from tests.support.cluster import NODES
from tests.support.lab import pod
from tests.support.parity.demos import Shared
from tests.support.parity.demos.looking import (
    PATIENCE,
    container_ids,
    events,
    happens,
    run_pods,
    static_pod,
)
from tests.support.waiting import wait_until

_PROVIDERS = "/etc/kubernetes/providers"
_LOCK = "/run/agent.lock"
_CLAIMS = "/apis/resource.k8s.io/v1/namespaces/default/resourceclaims"


def _prepare(side):
    side.lab.write("/run/site/pod.json", json.dumps(pod("from-url")))
    side.lab.spawn("busybox", "httpd", "-f", "-p", "127.0.0.1:8080", "-h", "/run/site", log="site")
    side.lab.write(f"{_PROVIDERS}/asked", "#!/bin/sh\ntouch /run/asked\nexit 1\n").chmod(0o755)
    provider = {
        "name": "asked",
        "apiVersion": "credentialprovider.kubelet.k8s.io/v1",
        "matchImages": ["localhost:5000"],
        "defaultCacheDuration": "1m",
    }
    config = {"apiVersion": "kubelet.config.k8s.io/v1", "kind": "CredentialProviderConfig"}
    side.lab.write(f"{_PROVIDERS}.yaml", config | {"providers": [provider]})


asking_for_all = Shared(
    prepare=_prepare,
    settings={
        "cpuManagerPolicy": "static",
        "reservedSystemCPUs": "0",
        "staticPodURL": "http://127.0.0.1:8080/pod.json",
        "httpCheckFrequency": "2s",
        "makeIPTablesUtilChains": True,
    },
    flags=(
        f"--image-credential-provider-config={_PROVIDERS}.yaml",
        f"--image-credential-provider-bin-dir={_PROVIDERS}",
        f"--lock-file={_LOCK}",
    ),
)


def _outcome(side, name):
    """The phase and the reason, once the pod runs or has been given one."""
    found = side.cluster.wait_for_pod(name, lambda p: is_ready(p) or "reason" in p["status"], PATIENCE)
    return " ".join(filter(None, [found["status"]["phase"], found["status"].get("reason")]))


@asking_for_all
def storage(side):
    return {"CSINode": happens(lambda: side.cluster.get("/apis/storage.k8s.io/v1/csinodes/lab"), 15)}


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
    return {"runs the pod of staticPodURL": happens(lambda: is_ready(static_pod(side, "from-url") or {}), 45)}


@asking_for_all
def images(side):
    side.cluster.run_pod(pod("pulling", container={"image": "localhost:5000/absent:1"}))
    wait_until(lambda: events(side, "pulling", "Failed"), "the pull to fail", PATIENCE)
    return {"runs the credential provider": side.lab.path("/run/asked").exists()}


@asking_for_all
def node(side):
    def has_chain():
        return "KUBE-KUBELET-CANARY" in side.lab.run("iptables", "-S").stdout

    return {"iptables chains": happens(has_chain, 15), "lock file": side.lab.path(_LOCK).exists()}


@asking_for_all
def routes(side):
    return {path: side.get(path).status for path in ("/logs/", "/debug/pprof/cmdline")}
