"""What the real controllers, and Prometheus, make of a fleet."""

import json
import re
import shutil
import socket
import subprocess
from collections import Counter
from urllib.parse import urlencode

import pytest

from nodeagent.testing import condition, wait_until, web
from nodeagent.testing.kube import DEFAULT, NODES
from tests.support.claims import CLAIMS
from tests.support.fleet import APPS, PATIENCE, pods_of, ready_pods, scripted_pod, workload
from tests.support.machine import ROOT, require_program
from tests.support.scrapes import Page

ZONE = "topology.kubernetes.io/zone"
GIB = 1 << 30
# Only the waits are shortened.
IMPATIENT = {
    "settings": {"nodeLeaseDurationSeconds": 10},
    "controlPlane": {
        "apiServer": ["--default-unreachable-toleration-seconds=1"],
        "controllerManager": ["--node-monitor-grace-period=20s", "--node-eviction-rate=10"],
    },
}


@pytest.mark.nodeagent_fleet({"groups": [{"count": 30, "zones": ["a", "b", "c"]}], **IMPATIENT})
def test_a_deployment_with_topology_spread_recovers_from_the_loss_of_a_zone(nodeagent_fleet):
    fleet, api = nodeagent_fleet, nodeagent_fleet.cluster
    zones = {node.name: node.zone for node in fleet.status().nodes}
    spread = {
        "maxSkew": 1,
        "topologyKey": ZONE,
        "whenUnsatisfiable": "DoNotSchedule",
        "nodeTaintsPolicy": "Honor",
    }
    template = scripted_pod(
        "web", topologySpreadConstraints=[spread | {"labelSelector": {"matchLabels": {"app": "web"}}}]
    )
    wait_until(
        lambda: not any(each["spec"].get("taints") for each in api.items(NODES)), "all zones to be open"
    )
    api.create(f"{APPS}/deployments", workload(template, replicas=24))

    def by_zone(pods):
        return Counter(zones[each["spec"]["nodeName"]] for each in pods)

    assert by_zone(ready_pods(api, "web", 24)) == {"a": 8, "b": 8, "c": 8}
    assert len(fleet.stop(selector=f"{ZONE}=b").nodes) == 10
    survivors = ready_pods(api, "web", 24, lambda pod: zones[pod["spec"]["nodeName"]] != "b")
    assert by_zone(survivors) == {"a": 12, "c": 12}
    assert by_zone(pods_of(api, "web"))["b"] == 8  # only their nodes can let them go
    fleet.start(selector=f"{ZONE}=b")
    wait_until(lambda: len(pods_of(api, "web")) == 24, "the zone to let its pods go", PATIENCE)


@pytest.mark.nodeagent_fleet(
    {
        "groups": [{"count": 20, "disk": {"size": "20Gi", "used": "2Gi"}}],
        "settings": {
            "imageMinimumGCAge": "1s",
            "imageGCHighThresholdPercent": 60,
            "imageGCLowThresholdPercent": 50,
        },
        "images": [{"name": "registry.example/big:*", "size": "2Gi", "pullTime": "1s"}],
    }
)
def test_a_rolling_update_of_a_large_image_sets_off_image_gc_on_every_node(nodeagent_fleet):
    fleet, api = nodeagent_fleet, nodeagent_fleet.cluster
    nodes = [fleet.node(node.name) for node in fleet.status().nodes]

    def roll_out(image, send):
        strategy = {"rollingUpdate": {"maxUnavailable": 5}}
        send(workload(scripted_pod("big", {"image": image}), updateStrategy=strategy))
        ready_pods(api, "big", 20, lambda pod: pod["spec"]["containers"][0]["image"] == image)

    def tags(node):
        return [name for image in node.images().images for name in image.names if "/big:" in name]

    roll_out("registry.example/big:1", lambda body: api.create(f"{APPS}/daemonsets", body))
    assert [tags(node) for node in nodes] == [["registry.example/big:1"]] * 20
    roll_out("registry.example/big:2", lambda body: api.patch(f"{APPS}/daemonsets/big", body))
    wait_until(
        lambda: all(tags(node) == ["registry.example/big:2"] for node in nodes), "the old one to go", PATIENCE
    )
    for node in nodes:
        disk = node.status().filesystems.disks[0]
        assert disk.capacity_bytes - disk.available_bytes == pytest.approx(8 * GIB, rel=0.01)
    assert all(each["status"]["phase"] == "Running" for each in pods_of(api, "big"))


@pytest.mark.nodeagent_fleet(
    {
        "groups": [{"count": 10, "memory": "4Gi"}],
        "pods": [{"selector": "app=leaky", "memoryGrowth": "400Mi/s"}],
    }
)
def test_a_leaking_daemonset_is_evicted_and_its_neighbours_stay(nodeagent_fleet):
    api = nodeagent_fleet.cluster
    modest = {"resources": {"requests": {"memory": "64Mi"}}}
    api.create(f"{APPS}/daemonsets", workload(scripted_pod("modest", modest)))
    neighbours = {each["metadata"]["uid"] for each in ready_pods(api, "modest", 10)}
    api.create(f"{APPS}/daemonsets", workload(scripted_pod("leaky")))

    def evictions():
        found = api.items("/api/v1/events?fieldSelector=reason=Evicted")
        return len({each["source"]["host"] for each in found}) == 10 and found

    for event in wait_until(evictions, "an eviction on each node", PATIENCE):
        assert event["involvedObject"]["name"].startswith("leaky-") and "memory" in event["message"].lower()
    for index in range(10):
        node = api.wait_for_node(
            f"sim-{index}", lambda node: "memory-pressure" in str(node["spec"].get("taints"))
        )
        assert condition(node, "MemoryPressure") == "True"
    assert {each["metadata"]["uid"] for each in ready_pods(api, "modest", 10)} == neighbours


@pytest.mark.nodeagent_fleet({"groups": [{"count": 3}], "settings": {"volumeStatsAggPeriod": "1s"}})
def test_the_volumes_of_a_statefulset_fill_grow_and_follow_their_pods(nodeagent_fleet):
    api = nodeagent_fleet.cluster
    mounted = {"volumeMounts": [{"name": "data", "mountPath": "/data"}]}
    wanted = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    claims = [{"metadata": {"name": "data"}, "spec": wanted}]
    api.create(
        f"{APPS}/statefulsets", workload(scripted_pod("db", mounted), replicas=2, volumeClaimTemplates=claims)
    )
    first, _ = ready_pods(api, "db", 2)

    def shows(figure, value):
        def is_shown():
            node = api.get(f"{DEFAULT}/pods/db-0")["spec"]["nodeName"]
            page = Page(api.request("GET", f"{NODES}/{node}/proxy/metrics")[1])
            name = f"kubelet_volume_stats_{figure}_bytes"
            return (name, "data-db-0", value) in {
                (each.name, each.labels.get("persistentvolumeclaim"), each.value) for each in page.samples
            }

        wait_until(is_shown, f"{figure} to be {value}", PATIENCE)

    api.kubectl("annotate", "pod", "db-0", "nodeagent/volume-growth=500Mi/s")
    shows("available", 0)
    api.kubectl("cordon", first["spec"]["nodeName"])
    api.kubectl("delete", "pod", "db-0")
    ready_pods(api, "db", 2, lambda found: found["metadata"]["uid"] != first["metadata"]["uid"])
    api.patch(f"{CLAIMS}/data-db-0", {"spec": {"resources": {"requests": {"storage": "3Gi"}}}})
    api.wait_for(f"{CLAIMS}/data-db-0", lambda found: found["status"]["capacity"] == {"storage": "3Gi"})
    shows("available", 2 * GIB)


@pytest.mark.nodeagent_fleet(nodes=100)
def test_prometheus_finds_a_hundred_nodes_and_our_alerts_fire(nodeagent_fleet, tmp_path):
    fleet, api = nodeagent_fleet, nodeagent_fleet.cluster
    shipped = ROOT / "configs/prometheus"
    # The rules are as shipped, but for how long they wait.
    (tmp_path / "alerts.yml").write_text(
        re.sub(r"for: \d+m", "for: 1s", (shipped / "alerts.yml").read_text())
    )
    config = (
        (shipped / "fleet.yml")
        .read_text()
        .replace("interval: 15s", "interval: 5s\n  evaluation_interval: 2s")
    )
    (tmp_path / "fleet.yml").write_text(config)
    shutil.copy(fleet.kubeconfig, tmp_path / "kubeconfig")
    rights = [{"apiGroups": [""], "resources": ["nodes/metrics"], "verbs": ["get"]}]
    (tmp_path / "token").write_text(api.token("prometheus", rights))
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = free.getsockname()

    def query(expression):
        assert prometheus.poll() is None, (tmp_path / "log").read_text()
        answer = web.request(
            socket.create_connection(address), f"/api/v1/query?{urlencode({'query': expression})}"
        )
        return (
            [each["metric"] for each in json.loads(answer.body)["data"]["result"]]
            if answer.status == 200
            else []
        )

    def firing():
        return {(each["alertname"], each["instance"]) for each in query('ALERTS{alertstate="firing"}')}

    command = [
        require_program("prometheus-upstream"),
        "--config.file=fleet.yml",
        f"--web.listen-address=127.0.0.1:{address[1]}",
    ]
    with (
        (tmp_path / "log").open("w") as log,
        subprocess.Popen(command, cwd=tmp_path, stderr=log) as prometheus,
    ):
        try:
            wait_until(lambda: len(query("up == 1")) == 200, "both jobs to reach every node", PATIENCE)
            assert len(query("node_memory_working_set_bytes > 0")) == 100 and firing() == set()
            fleet.stop("sim-1")
            api.run_pod(scripted_pod("crashing", annotations={"run-for": "1s", "exit-code": "3"}), "sim-2")
            fleet.set_pressure({"nodefs.available": "12%"}, "sim-3")
            wanted = {
                ("NodeagentDown", "sim-1"),
                ("NodeagentContainerCrashLooping", "sim-2"),
                ("NodeagentImageGCCannotFreeEnough", "sim-3"),
                ("NodeagentDiskHeadingForEviction", "sim-3"),
            }
            wait_until(lambda: firing() == wanted, lambda: f"our alerts, and not {firing()}", PATIENCE)
        finally:
            prometheus.kill()
