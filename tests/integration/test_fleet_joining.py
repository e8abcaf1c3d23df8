"""Fleets on a cluster that is not their own, where there are other people's Nodes and pods."""

import json
import signal
import subprocess
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from subprocess import PIPE

import psutil
import pytest
import yaml

from nodeagent.client import Refusal
from nodeagent.cluster.node.lease import LEASES
from nodeagent.lab.blueprint import NODE_IP
from nodeagent.lab.cluster_files import API_PORT, AUTHORITY, NODE_KUBECONFIG
from nodeagent.testing import LabAgent, condition, wait_until
from nodeagent.testing.agent import NODEAGENT
from nodeagent.testing.kube import DEFAULT, NODES
from tests.support import signer
from tests.support.claims import CLAIMS, VOLUMES
from tests.support.fleet import APPS, joining, node_names, private_fleet, ready_pods, scripted_pod, workload
from tests.support.machine import ROOT

API_SERVER_FLAGS = signer.API_SERVER_FLAGS
TOLERANT = {"tolerations": [{"key": "nodeagent/simulated", "operator": "Exists"}]}
HEADER = {"apiVersion": "kubelet.config.k8s.io/v1beta1", "kind": "KubeletConfiguration"}
OWN_WATCHES = 2  # of runtime classes, by the control plane itself


@pytest.fixture(scope="module")
def host():
    with private_fleet(nodes=0, flags=["--name=host"]) as fleet:
        yield fleet


@pytest.fixture
def api(host):
    yield host.cluster
    for path in (f"{APPS}/deployments", f"{DEFAULT}/pods", NODES):
        host.cluster.delete(path, gracePeriodSeconds=0)


def open_watches(api):
    lines = api.request("GET", "/metrics")[1].decode().splitlines()
    wanted = ("apiserver_longrunning_requests{", 'resource="runtimeclasses"')
    return sum(int(line.split()[-1]) for line in lines if all(part in line for part in wanted))


def test_the_taint_keeps_pods_off_and_ctrl_c_removes_only_what_is_the_fleets(host, api):
    api.create(NODES, {"metadata": {"name": "real", "labels": {"nodeagent/simulated": "true"}}})
    api.run_pod(scripted_pod("theirs"), "real")
    with joining(host, nodes=3) as fleet:
        api.create(f"{DEFAULT}/pods", scripted_pod("guest", **TOLERANT))
        api.wait_for_pod("guest")
        api.create(f"{DEFAULT}/pods", scripted_pod("wary"))
        refused = api.wait_for_pod("wary", lambda pod: condition(pod, "PodScheduled") == "False")
        assert "untolerated taint" in str(refused["status"])
        assert "podCIDR" not in api.get(f"{NODES}/sim-0")["spec"]
        fleet.process.send_signal(signal.SIGINT)
        assert fleet.process.wait(120) == 0, fleet.log
    assert node_names(api) == {"real"} and api.items(LEASES) == []
    assert {each["metadata"]["name"] for each in api.items(f"{DEFAULT}/pods")} == {"theirs", "wary"}
    with joining(host, "--no-taint", nodes=1):
        api.wait_for_pod("wary")


def test_a_node_of_the_same_name_is_never_touched(host, api):
    theirs = api.create(NODES, {"metadata": {"name": "sim-2"}})
    with pytest.raises(Refusal, match="already has the Node sim-2"), joining(host, nodes=3):
        pass
    with joining(host, nodes=2) as fleet:
        with pytest.raises(Refusal, match="already has the Node sim-2"):
            fleet.scale(3)
        fleet.stop("sim-1")
        api.delete(f"{NODES}/sim-1")
        api.create(NODES, {"metadata": {"name": "sim-1"}})
        api.run_pod(scripted_pod("theirs"), "sim-1")
        wait_until(lambda: "not the fleet's" in fleet.status().nodes[1].problem, "the fleet to notice")
        with pytest.raises(Refusal, match="not the fleet's"):
            fleet.start("sim-1")
    assert node_names(api) == {"sim-1", "sim-2"} and api.get(f"{DEFAULT}/pods/theirs")
    assert api.get(f"{NODES}/sim-2")["status"]["nodeInfo"] == theirs["status"]["nodeInfo"]


def test_a_twin_is_refused_and_a_successor_takes_over_from_one_that_was_killed(host, api):
    with joining(host, nodes=3) as first:
        with pytest.raises(Refusal, match="is running on"), joining(host, nodes=3):
            pass
        assert len(node_names(api)) == 3
        uid = api.get(f"{NODES}/sim-0")["metadata"]["uid"]
        first.process.kill()
    with joining(host, nodes=2):
        assert node_names(api) == {"sim-0", "sim-1"} and api.get(f"{NODES}/sim-0")["metadata"]["uid"] == uid
    assert node_names(api) == set()


@pytest.mark.parametrize(("before", "after"), [(1, 150), (60, 0)])
def test_ctrl_c_in_the_middle_of_scaling_leaves_nothing(host, api, before, after):
    with joining(host, nodes=before) as fleet, ThreadPoolExecutor(1) as thread:
        api.run_pod(scripted_pod("web"), "sim-0")
        thread.submit(fleet.scale, after)
        wait_until(lambda: len(node_names(api)) != before, "the scaling to begin")
        assert fleet.end() == 0 and "Traceback" not in fleet.log, fleet.log
    assert node_names(api) == set() and api.items(f"{DEFAULT}/pods") == []


def test_the_nodes_are_removed_though_nobody_reads_its_output_any_more(host, api, tmp_path):
    command = [*NODEAGENT, "fleet", "--kubeconfig", host.kubeconfig, "--node-ip=127.0.0.1", "-o", "json"]
    with subprocess.Popen([*command, f"--socket={tmp_path}/s"], stdout=PIPE, stderr=PIPE) as process:
        try:
            assert json.loads(process.stdout.readline())["nodes"] == len(node_names(api)) == 10
            process.stderr.close()
        finally:
            process.send_signal(signal.SIGINT)
        assert process.wait(120) == 0
    assert node_names(api) == set()


def test_a_second_ctrl_c_ends_it_and_says_how_to_remove_the_rest(host, api):
    (api_server,) = (
        each for each in psutil.Process(host.process.pid).children() if "apiserver" in each.name()
    )
    with joining(host, "--name=hasty", nodes=2) as fleet:
        api_server.suspend()
        try:
            fleet.process.send_signal(signal.SIGINT)
            wait_until(lambda: "Removing 2 Nodes" in fleet.log, "the removal to begin")
            assert fleet.end() == 1
        finally:
            api_server.resume()
        assert "interrupted" in fleet.log and "kubectl delete nodes -l nodeagent/fleet=hasty" in fleet.log


def test_two_shards_make_one_fleet(host, api):
    with joining(host, "--shard=0/2", nodes=20) as first:
        with joining(host, "--shard=1/2", nodes=20) as second:
            ours, theirs = ({node.name for node in shard.status().nodes} for shard in (first, second))
            assert ours and theirs and not ours & theirs
            assert ours | theirs == node_names(api) == {f"sim-{index}" for index in range(20)}
            api.create(f"{APPS}/deployments", workload(scripted_pod("web", **TOLERANT), replicas=60))
            pods = ready_pods(api, "web", 60)
            assert len({each["status"]["podIP"] for each in pods}) == 60
            assert set(Counter(each["spec"]["nodeName"] in ours for each in pods)) == {True, False}
            with pytest.raises(Refusal, match="another shard's"):
                first.stop(min(theirs))
        assert node_names(api) == ours
        ready_pods(api, "web", 60, lambda pod: pod["spec"]["nodeName"] in ours)


@pytest.mark.parametrize(("flags", "watches"), [((), 1), (("--load-like-kubelets",), 12)])
def test_watches_are_shared_unless_the_load_is_to_be_like_kubelets(host, api, flags, watches):
    with joining(host, *flags, nodes=12) as fleet:
        wait_until(lambda: open_watches(api) == OWN_WATCHES + watches, lambda: f"not {open_watches(api)}")
        api.create(f"{DEFAULT}/configmaps", {"metadata": {"name": f"map-{watches}"}, "data": {"KEY": "1"}})
        fleet.partition("sim-1", seconds=1)
        for node in ("sim-0", "sim-1"):
            api.run_pod(scripted_pod(node, {"envFrom": [{"configMapRef": {"name": f"map-{watches}"}}]}), node)
            api.wait_for_pod(node)


def test_the_statefulsets_command_runs_with_its_rights_and_the_api_server_reaches_its_nodes(lab, cluster):
    names = ("rbac.yaml", "statefulset.yaml", "storage.yaml")
    manifests = [(ROOT / "configs/fleet" / name).read_text() for name in names]
    cluster.kubectl("apply", "-f", "-", stdin="---\n".join(manifests))
    files, statefulset = yaml.safe_load_all(manifests[1])
    token = cluster.create("/api/v1/namespaces/nodeagent-fleet/serviceaccounts/fleet/token", {"spec": {}})
    secrets = "/run/secrets/kubernetes.io/serviceaccount"
    lab.write(f"{secrets}/token", token["status"]["token"])
    lab.write(f"{secrets}/ca.crt", lab.path(AUTHORITY).read_text())
    for name, text in files["data"].items():
        lab.write(f"/etc/fleet/{name}", text.replace("kubernetes.default.svc", f"{NODE_IP}:{API_PORT}"))
    gates = {"featureGates": {"PodCertificateRequest": True}}
    lab.write("/etc/fleet/gates/certificates.conf", HEADER | gates)
    words = " ".join(statefulset["spec"]["template"]["spec"]["containers"][0]["args"])
    words = words.replace("$(SHARD)", "3").replace("$(POD_IP)", NODE_IP).replace("=2000", "=12")
    process = lab.spawn(*NODEAGENT, *words.split(), "--config-dir=/etc/fleet/gates", log="fleet")
    wait_until(lambda: "The fleet is up" in lab.log("fleet"), "the fleet", 120)
    node = min(node_names(cluster))
    certificate = {"signerName": signer.ISSUES, "keyType": "ED25519", "credentialBundlePath": "bundle.pem"}
    identity = {"name": "identity", "projected": {"sources": [{"podCertificate": certificate}]}}
    mount = {"volumeMounts": [{"name": "identity", "mountPath": "/identity"}]}
    cluster.run_pod(scripted_pod("web", mount, volumes=[identity]), node)
    with signer.Signer(cluster).running() as signing:
        cluster.wait_for_pod("web")
    assert len(signing.requests("web")) == 1
    assert "simulated node" in cluster.kubectl("logs", "web").stdout
    assert cluster.get(f"{NODES}/{node}/proxy/stats/summary")["node"]["nodeName"] == node
    wanted = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    asked = {
        "name": "data",
        "annotations": {"volume.kubernetes.io/storage-provisioner": "simulated.nodeagent"},
    }
    cluster.create(CLAIMS, {"metadata": asked, "spec": wanted | {"storageClassName": "simulated"}})
    wait_until(lambda: cluster.items(VOLUMES), "the claim's volume")
    assert process.stop(120) == 0
    assert node_names(cluster) == set() and cluster.items(f"{DEFAULT}/pods") == []
    assert "warning" not in lab.log("fleet")


def test_a_lone_simulated_agent_joins_by_a_kubeconfig_on_the_real_disk(lab, cluster):
    agent = LabAgent(lab).start("--simulated", "--kubeconfig", NODE_KUBECONFIG, "--rotate-certificates")
    assert cluster.wait_for_node()["status"]["nodeInfo"]["containerRuntimeVersion"].startswith("simulated")
    cluster.run_pod(scripted_pod("lone", {"command": ["sh", "-c", "echo hello; serve"]}))
    cluster.wait_for_pod("lone")
    assert cluster.kubectl("logs", "lone").stdout == "hello\n"
    assert lab.ctr("containers", "list", "-q") == ""
    assert "not of 'other'" in agent.cli("gc", "--node", "other", check=False).stderr
    assert json.loads(agent.cli("status", "--node", "lab", "-o", "json").stdout)["cluster"]["failures"] == []
    agent.stop()
