"""The Node, its Lease and Events, on a real API server without controllers."""

import json
from pathlib import Path

import pytest

from nodeagent.cluster.node.lease import LEASES
from nodeagent.lab.cluster_files import NODE_KUBECONFIG
from nodeagent.testing import is_ready, pod, wait_until
from nodeagent.testing.kube import NODES

NODE, LEASE = f"{NODES}/lab", f"{LEASES}/lab"
KUBELETS_NODE = json.loads(Path(__file__).with_name("node.kubelet.json").read_text())
FLAGS = (
    "--node-labels=tier=test",
    "--register-with-taints=dedicated=lab:PreferNoSchedule",
    "--provider-id=lab://1",
)
SETTINGS = {
    "nodeLeaseDurationSeconds": 2,
    "nodeStatusUpdateFrequency": "1s",
    "nodeStatusReportFrequency": "5m",
    "kubeReserved": {"cpu": "100m"},
}


@pytest.fixture(scope="module")
def agent(cluster):
    agent = cluster.agent().start(*FLAGS, settings=SETTINGS)
    cluster.wait_for_node(condition=lambda node: is_ready(node) and node["status"].get("images"))
    return agent


def condition(node, kind):
    return next(each for each in node["status"]["conditions"] if each["type"] == kind)


def wait_for_renewals(cluster, count):
    for _ in range(count):
        before = cluster.wait_for(LEASE)["spec"]["renewTime"]
        cluster.wait_for(LEASE, lambda lease, before=before: lease["spec"]["renewTime"] > before)


def test_the_node_looks_like_a_kubelets(cluster, agent):
    node = cluster.get(NODE)
    status, theirs = node["status"], KUBELETS_NODE["status"]
    assert node["metadata"]["labels"].keys() == {
        *KUBELETS_NODE["metadata"]["labels"],
        "tier",
        "nodeagent/version",
    }
    assert node["metadata"]["annotations"].items() <= KUBELETS_NODE["metadata"]["annotations"].items()
    assert {"key": "dedicated", "value": "lab", "effect": "PreferNoSchedule"} in node["spec"]["taints"]
    assert node["spec"]["providerID"] == "lab://1"
    assert status["addresses"] == [
        {"type": "InternalIP", "address": "10.250.0.2"},
        {"type": "Hostname", "address": "lab"},
    ]
    assert status["daemonEndpoints"] == theirs["daemonEndpoints"]
    for expected in theirs["conditions"]:
        ours = condition(node, expected["type"])
        assert ours.keys() == expected.keys()
        assert all(ours[key] == expected[key] for key in ("status", "reason", "message"))
    info = {key: value for key, value in status["nodeInfo"].items() if key != "swap"}
    assert info.keys() == theirs["nodeInfo"].keys()
    assert (info["kubeProxyVersion"], info["kubeletVersion"]) == ("", theirs["nodeInfo"]["kubeletVersion"])
    assert info["containerRuntimeVersion"].startswith("containerd://")
    assert info["bootID"] == Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    assert status["allocatable"]["cpu"] == f"{int(status['capacity']['cpu']) * 1000 - 100}m"
    assert status["capacity"]["memory"].endswith("Ki")
    assert {"localhost/pause:1", "localhost/busybox:1"} <= {
        name for image in status["images"] for name in image["names"]
    }


def test_an_idle_node_only_renews_its_lease(cluster, agent):
    wait_for_renewals(cluster, 3)
    before = len(cluster.audit())
    wait_for_renewals(cluster, 4)
    calls = {(call["verb"], call["objectRef"]["resource"]) for call in cluster.audit()[before:]}
    assert calls == {("update", "leases")}
    lease = cluster.get(LEASE)
    assert (lease["spec"]["holderIdentity"], lease["spec"]["leaseDurationSeconds"]) == ("lab", 2)


def test_a_status_that_another_has_written_is_put_right_and_the_rest_is_kept(cluster, agent):
    conditions = [{"type": "Ready", "status": "Unknown"}, {"type": "NetworkUnavailable", "status": "False"}]
    patch = {"status": {"conditions": conditions, "capacity": {"example.com/dongle": "4"}}}
    cluster.patch(f"{NODE}/status", patch, kind="strategic-merge")
    node = cluster.wait_for_node()
    assert condition(node, "NetworkUnavailable")["status"] == "False"
    assert node["status"]["allocatable"]["example.com/dongle"] == "4"

    cluster.patch(f"{NODE}/status", {"status": {"capacity": {"example.com/dongle": None}}})
    cluster.wait_for_node(condition=lambda node: "example.com/dongle" not in node["status"]["allocatable"])


def test_a_reload_shows_in_the_status(cluster, agent):
    agent.reload(SETTINGS | {"evictionHard": {"memory.available": "1Mi"}})

    def keeps_1_mib(node):
        capacity, allocatable = (
            int(node["status"][part]["memory"][:-2]) for part in ("capacity", "allocatable")
        )
        return capacity - allocatable == 1024

    cluster.wait_for_node(condition=keeps_1_mib)


def test_the_pod_range_reaches_the_runtime(cluster, agent):
    cluster.patch(NODE, {"spec": {"podCIDRs": ["10.244.0.0/22"], "podCIDR": "10.244.0.0/22"}})
    # Without a CNI template containerd has no use for the range, and says so.
    wait_until(lambda: "No cni config template" in cluster.lab.log("containerd"), "containerd to be told")


def test_events_name_the_container_and_count_repeats(cluster, agent):
    probe = {"exec": {"command": ["false"]}, "periodSeconds": 1}
    first = {"name": "first", "image": "localhost/busybox:1", "command": ["true"]}
    cluster.lab.add_manifest(
        "unwell", pod("unwell", container={"readinessProbe": probe}, initContainers=[first])
    )

    def repeated():
        events = cluster.events("unwell-lab")
        return (
            events if any(event["reason"] == "Unhealthy" and event["count"] > 2 for event in events) else None
        )

    events = wait_until(repeated, "a repeated event", 60)
    started = [event["involvedObject"]["fieldPath"] for event in events if event["reason"] == "Started"]
    assert started == ["spec.initContainers{first}", "spec.containers{main}"]
    assert len({(event["message"], event["involvedObject"].get("fieldPath")) for event in events}) == len(
        events
    )
    assert "Node lab status is now: NodeReady" in cluster.kubectl("describe", "node", "lab").stdout
    cluster.lab.remove_manifest("unwell")


def test_a_deleted_node_is_registered_again(cluster, agent):
    old = cluster.patch(NODE, {"metadata": {"labels": {"added": "later"}}})["metadata"]["uid"]
    cluster.delete(NODE)
    metadata = cluster.wait_for_node()["metadata"]
    assert metadata["uid"] != old
    assert metadata["labels"]["tier"] == "test"
    assert "added" not in metadata["labels"]
    cluster.wait_for(LEASE, lambda lease: lease["metadata"]["ownerReferences"][0]["uid"] == metadata["uid"])


def test_an_agent_that_starts_without_the_api_server_runs_static_pods_and_catches_up(cluster, agent):
    ready_since = condition(cluster.wait_for_node(), "Ready")["lastTransitionTime"]
    agent.stop()
    cluster.stop_api_server()
    cluster.lab.add_manifest("alone", pod("alone"))
    agent.start(*FLAGS, "--max-pods=7")
    agent.wait_for_pod("alone", timeout=60)
    agent.wait_for_log("Cannot report the Node's status: cannot reach the API server")
    assert "cannot reach the API server" in str(agent.cli_json("status")["warnings"])

    cluster.start_api_server()
    node = cluster.wait_for_node(condition=lambda node: node["status"]["capacity"]["pods"] == "7")
    assert condition(node, "Ready")["lastTransitionTime"] == ready_since
    wait_for_renewals(cluster, 1)
    wait_until(lambda: "Started" in [event["reason"] for event in cluster.events("alone-lab")], "its events")


def test_a_second_node_has_two_addresses_and_is_not_ready_without_a_pod_network(cluster):
    second = cluster.add_node(dual_stack=True)
    network = second.path("/etc/cni/net.d/10-lab.conflist")
    second.containerd.stop()
    network.rename(network.with_suffix(".off"))
    second.start_containerd()
    other = cluster.agent(second).start("--node-ip=10.250.0.3,fd00:250::3")
    cluster.wait_for_node("lab2", lambda node: "network not ready" in condition(node, "Ready")["message"])
    network.write_text(network.with_suffix(".off").read_text())
    node = cluster.wait_for_node("lab2")
    assert [each["address"] for each in node["status"]["addresses"]] == ["10.250.0.3", "fd00:250::3", "lab2"]

    second.add_manifest("far", pod("far", "echo far > /tmp/index.html; httpd -f -p 80 -h /tmp"))
    address = other.wait_for_pod("far", timeout=60)["status"]["podIP"]
    assert wait_until(lambda: cluster.lab.get(80, "/", host=address), "a route to the pod").text == "far\n"


def test_a_missing_kubeconfig_is_refused_with_the_remedy(new_lab, cluster):
    agent = cluster.agent(new_lab())
    assert agent.spawn().wait(60) == 1
    assert f"{NODE_KUBECONFIG}: cannot read this kubeconfig" in agent.log
    assert "Traceback" not in agent.log
