"""A small operator: it keeps each Cache's replicas on that many healthy nodes, and lists those that serve.

python cache_operator.py KUBECONFIG
"""

import sys
import time

from nodeagent.testing import KubeconfigApi, condition, is_ready

CACHES = "/apis/example.com/v1/namespaces/default/caches"
PODS = "/api/v1/namespaces/default/pods"


def is_healthy(node):
    return is_ready(node) and condition(node, "DiskPressure") == "False"


def replica(cache, node):
    name = cache["metadata"]["name"]
    owner = {"apiVersion": "example.com/v1", "kind": "Cache", "name": name, "uid": cache["metadata"]["uid"]}
    return {
        "metadata": {"generateName": f"{name}-", "labels": {"cache": name}, "ownerReferences": [owner]},
        "spec": {"nodeName": node, "containers": [{"name": "cache", "image": "registry.example/cache:1"}]},
    }


def reconcile(api, cache, healthy):
    name, wanted, kept = cache["metadata"]["name"], cache["spec"]["replicas"], {}
    for pod in api.items(f"{PODS}?labelSelector=cache={name}"):
        node = pod["spec"]["nodeName"]
        if "deletionTimestamp" in pod["metadata"]:
            continue
        if node in healthy and pod["status"]["phase"] != "Failed" and len(kept) < wanted:
            kept[node] = pod
        else:
            api.delete(f"{PODS}/{pod['metadata']['name']}")
    for node in [node for node in healthy if node not in kept][: wanted - len(kept)]:
        api.create(PODS, replica(cache, node))
    serving = sorted(node for node, pod in kept.items() if is_ready(pod))
    if serving != cache.get("status", {}).get("nodes"):
        api.patch(f"{CACHES}/{name}/status", {"status": {"nodes": serving}})


def main(kubeconfig):
    api = KubeconfigApi(kubeconfig)
    while True:
        healthy = [node["metadata"]["name"] for node in api.items("/api/v1/nodes") if is_healthy(node)]
        for cache in api.items(CACHES):
            reconcile(api, cache, healthy)
        time.sleep(1)


if __name__ == "__main__":
    main(sys.argv[1])
