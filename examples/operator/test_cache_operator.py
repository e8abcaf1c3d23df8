"""Needs nodeagent and pytest to be installed, and etcd and Kubernetes on PATH. It needs no root."""

import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from nodeagent.testing import condition

HERE = Path(__file__).parent
CACHES = "/apis/example.com/v1/namespaces/default/caches"
PODS = "/api/v1/namespaces/default/pods"
REPLICAS = 20


@pytest.fixture
def operator(nodeagent_fleet):
    api, definitions = nodeagent_fleet.cluster, "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
    api.create(definitions, yaml.safe_load((HERE / "crd.yaml").read_text()))
    api.wait_for(CACHES)
    with subprocess.Popen(
        [sys.executable, HERE / "cache_operator.py", nodeagent_fleet.kubeconfig]
    ) as process:
        yield process
        process.terminate()


def serving_nodes(api, but=()):
    """Waits until the Cache has all its replicas, and none on these nodes."""

    def is_whole(cache):
        nodes = set(cache.get("status", {}).get("nodes", ()))
        return len(nodes) == REPLICAS and nodes.isdisjoint(but)

    return api.wait_for(f"{CACHES}/pages", is_whole, timeout=120)["status"]["nodes"]


@pytest.mark.nodeagent_fleet("fleet.yaml")
def test_replicas_leave_a_full_disk_and_a_partitioned_node(nodeagent_fleet, operator):
    fleet, api = nodeagent_fleet, nodeagent_fleet.cluster
    cache = {"apiVersion": "example.com/v1", "kind": "Cache", "metadata": {"name": "pages"}}
    api.create(CACHES, cache | {"spec": {"replicas": REPLICAS}})
    filling, cut_off, *untouched = serving_nodes(api)

    (pod,) = api.items(f"{PODS}?fieldSelector=spec.nodeName={filling}")
    growth = {"metadata": {"annotations": {"nodeagent/disk-growth": "2Gi/s"}}}
    api.patch(f"{PODS}/{pod['metadata']['name']}", growth)
    fleet.partition(cut_off)

    assert set(untouched) < set(serving_nodes(api, but=(filling, cut_off)))
    assert condition(api.get(f"/api/v1/nodes/{filling}"), "DiskPressure") == "True"
    assert condition(api.get(f"/api/v1/nodes/{cut_off}"), "Ready") == "Unknown"
    # The node that is cut off has not heard of the deletion, so its replica runs on until it does.
    assert [each.status for each in fleet.node(cut_off).pods().pods] == ["Running"]
    fleet.heal(cut_off)
    api.wait_for(f"{PODS}?fieldSelector=spec.nodeName={cut_off}", lambda found: not found["items"])
    assert operator.poll() is None
