"""Device plugins on each containerd."""

import sys

import grpc
import pytest

from nodeagent.testing import LabAgent, pod, wait_until
from nodeagent.testing.kube import NODES
from tests.support.cluster import Cluster
from tests.support.devices import RESOURCE, ScriptedPlugin, asking, device_ids, pod_resources
from tests.support.machine import ROOT
from tests.support.versions import CONFIG, each_containerd, own_version_only, started

lab = each_containerd(cdi=True)
SAMPLE = ROOT / "configs/device-plugin"
ROOT_DIR = "/var/lib/kubelet"


def waiting_message(pod):
    statuses = pod["status"].get("containerStatuses") or [{}]
    waiting = statuses[0].get("state", {}).get("waiting", {})
    return waiting.get("reason") == "CreateContainerConfigError" and waiting["message"]


def run_sample(lab, agent):
    lab.add_manifest("zeros", (SAMPLE / "pod.yaml").read_text())
    agent.start()
    waiting = agent.wait_for_pod("zeros", lambda pod: pod["status"].get("reason"))["status"]
    assert waiting["phase"] == "Pending" and "example.com/zero" in waiting["message"]
    return lab.spawn(sys.executable, "-B", SAMPLE / "plugin.py", log="plugin")


def allocatable(lab):
    return device_ids(pod_resources(lab.path(ROOT_DIR), "GetAllocatableResources"))


def test_the_sample_pod_gets_its_devices_through_cdi_or_does_not_start(lab, agent):
    plugin = run_sample(lab, agent)
    if lab.version == "1.6":
        message = waiting_message(agent.wait_for_pod("zeros", waiting_message, 60))
        assert "containerd 1.6" in message and "Use containerd 1.7" in message
        assert agent.output(agent.pod("zeros")) == ""
    else:
        running = agent.wait_for_pod("zeros", timeout=60)
        wait_until(lambda: agent.output(running).count("\n") == 3, "the list of devices")
        names, *nodes = agent.output(running).splitlines()
        assert names == "zero0,zero1"
        assert [(line[0], line.split()[-1]) for line in nodes] == [("c", "/dev/zero0"), ("c", "/dev/zero1")]
    lab.remove_manifest("zeros")
    agent.wait_for_no_pod("zeros")
    assert plugin.stop() == 0


@own_version_only
def test_containerd_1_7_starts_the_sample_pod_only_once_the_setting_that_is_named_is_made():
    with started("1.7") as lab:
        run_sample(lab, agent := LabAgent(lab))
        assert "Set enable_cdi = true" in waiting_message(agent.wait_for_pod("zeros", waiting_message, 60))
        assert agent.output(agent.pod("zeros")) == ""
        agent.kill()
        agent.start()
        wait_until(lambda: len(allocatable(lab)) == 4, "the sample to register again")
        lab.containerd.stop()
        lab.write(
            CONFIG,
            lab.path(CONFIG).read_text().replace("\nsandbox_image", "\nenable_cdi = true\nsandbox_image"),
        )
        lab.start_containerd()
        agent.wait_for_pod("zeros", timeout=60)


def test_allocations_reach_the_container_and_outlive_agent_and_plugin(lab, agent):
    root = lab.path(ROOT_DIR)
    socket = root / "device-plugins/widget.sock"
    lab.write("/run/driver/version", "v7")
    script = (
        'echo "$IDS $(cat /driver/version) $(head -c3 /dev/widget | wc -c) $(touch /driver/x || echo ro)"'
    )
    answer = {
        "mounts": [{"container_path": "/driver", "host_path": "/run/driver", "read_only": True}],
        "devices": [{"container_path": "/dev/widget", "host_path": "/dev/zero", "permissions": "r"}],
    }

    def start_pod(name, count=1):
        lab.add_manifest(
            name, pod(name, f"exec 2>&-; {script}; sleep 86400", asking(count), hostNetwork=True)
        )

    def output(name):
        running = agent.wait_for_pod(name, timeout=60)
        return wait_until(lambda: agent.output(running), f"the output of {name}")

    agent.start()
    with ScriptedPlugin(socket, "abc") as plugin:
        plugin.answer = answer
        plugin.register()
        start_pod("first")
        assert output("first") == "c v7 3 ro\n"
        assert plugin.calls == [("Allocate", ["c"]), ("PreStartContainer", ["c"])]
        container = agent.pod("first")["status"]["containerStatuses"][0]["containerID"].partition("://")[2]
        agent.kill()
        agent.start()
        wait_until(lambda: not socket.exists(), "the sign to register again")
    with ScriptedPlugin(socket, "abc") as plugin:
        plugin.answer = answer
        plugin.register()
        plugin.set_health(b=False)
        wait_until(lambda: allocatable(lab) == ["a", "c"], "b to be unhealthy")
        start_pod("second")
        start_pod("greedy", 3)
        assert output("second") == "a v7 3 ro\n"
        refused = agent.wait_for_pod("greedy", lambda pod: pod["status"]["phase"] == "Failed")
        assert refused["status"]["reason"] == "UnexpectedAdmissionError"

        listed = pod_resources(root, "List").pod_resources
        assert {each.name: device_ids(each.containers[0]) for each in listed} == {
            "first-lab": ["c"],
            "second-lab": ["a"],
        }
        found = pod_resources(root, "Get", pod_name="first-lab", pod_namespace="default").pod_resources
        assert [node.ID for node in found.containers[0].devices[0].topology.nodes] == [2]
        with pytest.raises(grpc.RpcError, match="not found"):
            pod_resources(root, "Get", pod_name="first-lab", pod_namespace="other")
        assert agent.pod("first")["status"]["containerStatuses"][0]["containerID"].endswith(container)
        for name in ("first", "second", "greedy"):
            lab.remove_manifest(name)
        wait_until(lambda: not agent.pods(), "the pods to go")


def test_neither_an_observer_nor_a_simulation_opens_a_socket(new_lab):
    lab = new_lab()
    for flag in ("--observe-only", "--simulated"):
        agent = LabAgent(lab).start(flag)
        agent.cli("status")
        assert agent.stop() == 0
        assert "FailedListen" not in agent.log  # as it would say of a folder that is only simulated
        folders = {path.name for path in lab.path(ROOT_DIR).iterdir()}
        assert not folders & {"device-plugins", "plugins_registry", "pod-resources"}


def test_the_node_shows_the_devices_and_keeps_what_an_administrator_advertised(new_lab):
    lab, node = new_lab(), f"{NODES}/lab"
    licence = "example.com/licence"

    def shows(pods, capacity, allocatable):
        def has_amounts(found):
            whole, usable = found["status"]["capacity"], found["status"]["allocatable"]
            return (whole["pods"], whole.get(RESOURCE), usable.get(RESOURCE)) == (pods, capacity, allocatable)

        return has_amounts

    with Cluster(lab, start_lab=None) as cluster:
        agent = cluster.agent().start()
        cluster.wait_for_node()
        cluster.patch(f"{node}/status", {"status": {"capacity": {licence: "1"}}})
        with ScriptedPlugin(lab.path(f"{ROOT_DIR}/device-plugins/widget.sock"), "ab") as plugin:
            plugin.register()
            plugin.set_health(b=False)
            cluster.wait_for(node, shows("110", "2", "1"))
            agent.reload({"maxPods": 50})
            cluster.wait_for(node, shows("50", "2", "1"))
            for name, wish in {"one": asking(), "two": asking(2), "licensed": asking(1, licence)}.items():
                cluster.run_pod(pod(name, container=wish))
            cluster.wait_for_pod("one")
            cluster.wait_for_pod("licensed")
            refused = cluster.wait_for_pod("two", lambda pod: pod["status"]["phase"] == "Failed")
            assert refused["status"]["reason"] == "UnexpectedAdmissionError"
        assert cluster.wait_for(node, shows("50", "2", "0"))["status"]["capacity"][licence] == "1"
