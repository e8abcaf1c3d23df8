"""The samples for CPUs, memory, devices, huge pages and DRA, under the kubelet and then under nodeagent.

Each test goes on from where the one before left the VM. Run it with scripts/vm-test.
"""

import json
from contextlib import contextmanager

import pytest

from nodeagent.config import places
from nodeagent.testing import pod
from tests.support import versions
from tests.support.cluster import Cluster
from tests.vm import kubeadm, numa
from tests.vm.node import containers
from tests.vm.numa import CPUS, NumaNode

STATE_FILE = f"{places.state_dir()}/topology.json"
MISFIT = "TopologyAffinityError"
RESTART = "systemctl restart kubelet"


@pytest.fixture(scope="module")
def node(new_node):
    with versions.started("2.1") as lab, Cluster(lab) as cluster:
        cluster.start_controllers()
        node = NumaNode(new_node(**numa.machine(cluster)).vm, cluster)
        node.prepare()
        yield node


@pytest.fixture(scope="module")
def kubelet(node):
    """The facts of the samples under the kubelet, which goes on running them."""
    kubeadm.install_kubelet(node.vm)
    node.run_samples()
    node.settled_pods()
    node.wait(lambda: node.shared_pools() == [node.free_cpus()], "the kubelet to shrink the shared pool")
    return node.facts()


def differences(kubelet, ours):
    """Our explanation may follow the kubelet's message."""

    def agree(path):
        if path.endswith("/message"):
            return path in kubelet and ours.get(path, "").startswith(kubelet[path])
        return kubelet.get(path) == ours.get(path)

    return {path: (kubelet.get(path), ours.get(path)) for path in kubelet | ours if not agree(path)}


def pinned(name, cpus):
    return pod(name, container={"resources": {"limits": {"cpu": cpus, "memory": "32Mi"}}})


@contextmanager
def nothing_restarts(node):
    def runs():
        running = [found for found in node.settled_pods().values() if found["status"]["phase"] == "Running"]
        statuses = [status for found in running for status in containers(found).values()]
        return {(status["containerID"], status["restartCount"]) for status in statuses}, node.tasks()

    before = runs()
    yield
    assert runs() == before


def check_books(node, kubelet):
    """All is as it was, and a new pod gets a CPU that no other holds."""
    node.wait_for_devices()
    assert differences(kubelet, node.facts()) == {}
    node.create(pinned("last", 1))
    node.settled_pods()
    assert (node.cpus_of("last"), node.shared_pools()) == ({6}, [{0, 7}])
    node.delete("last")
    node.wait(lambda: node.shared_pools() == [{0, 6, 7}], "the shared pool to grow")


def test_the_kubelet_does_with_the_samples_what_their_comments_say(kubelet):
    wanted = {
        "shared/main": ("0,6-7", "0-1", "max"),
        "near-devices/main": ("4-5", "1", "max"),
        "pinned/main": ("1", "0", "max"),
        "staged/sidecar": ("2", "0", "max"),
        "staged/main": ("3", "0", "max"),
        "fraction/main": ("0,6-7", "0", "50000"),
    }
    for name, (cpus, nodes, quota) in wanted.items():
        files = ("cpuset.cpus.effective", "cpuset.mems.effective", "cpu.max")
        assert [kubelet[f"cgroup/{name}/{file}"] for file in files] == [cpus, nodes, f"{quota} 100000"], name
    assert "Cpus_allowed_list:\t2-3" in kubelet["output/staged/init"]
    assert kubelet["refusal/too-wide/reason"] == kubelet["refusal/far-device/reason"] == MISFIT
    assert kubelet["cgroup/shared-huge-pages/helper/hugetlb.2MB.max"] == str(2 << 20)
    assert any("hugetlbfs" in line for line in kubelet["output/huge-pages/main"])
    assert kubelet["cgroup/kube.slice/memory.max"] == str(200 << 20)
    assert kubelet["cgroup/shared/main/memory.high"] != "max"
    assert "/dev/zero-3" in kubelet["output/split/second"]


def test_a_take_over_keeps_what_the_kubelet_gave(node, kubelet):
    with nothing_restarts(node):
        node.vm.run("nodeagent service install --replace-kubelet")
        assert node.vm.run(f"cat /proc/{node.unit('MainPID', 'kubelet')}/comm").stdout == "nodeagent\n"
        check_books(node, kubelet)


def test_deleting_the_pods_frees_everything(node):
    node.delete(*node.api_pods())
    node.wait(
        lambda: not node.vm.run("ls /var/log/pods /var/run/cdi | grep -e default_ -e dra", False).stdout,
        "logs and claims to go",
    )
    assert node.holdings() == {}
    assert "hugetlbfs" not in node.vm.run("grep kubelet /proc/mounts", check=False).stdout


def test_the_samples_get_from_nodeagent_what_they_got_from_the_kubelet(node, kubelet):
    node.vm.run("systemctl stop kubelet kubepods.slice; systemctl revert 'kubepods.slice'")
    node.renew_reserved_slices()
    node.vm.run("systemctl start kubelet")
    node.run_samples()
    assert differences(kubelet, node.facts()) == {}


def test_why_and_topology_explain_a_refusal(node):
    said = node.vm.run("nodeagent why too-wide", check=False).stdout
    assert MISFIT in said and "NUMA node" in said
    assert "near-devices" in node.vm.run("nodeagent topology").stdout


def test_allocations_outlast_a_kill(node, kubelet):
    with nothing_restarts(node):
        node.vm.run(f"systemctl kill --kill-whom=main --signal=KILL kubelet; {RESTART}")
        check_books(node, kubelet)


def test_a_damaged_state_file_is_rebuilt_from_the_runtime(node, kubelet):
    with nothing_restarts(node):
        node.vm.run(f"systemctl stop kubelet; truncate --no-create --size=40 {STATE_FILE}; {RESTART}")
        check_books(node, kubelet)
    assert f"set aside as {STATE_FILE}.damaged" in node.vm.run("journalctl -o cat -u kubelet").stdout
    assert len(json.loads(node.vm.run(f"cat {STATE_FILE}").stdout)["data"]["pods"]) == 4


def test_a_changed_policy_names_the_remedy_and_the_agent_runs_on(node):
    with nothing_restarts(node):
        node.write_settings(cpuManagerPolicy="none")
        node.vm.run(RESTART)
        node.wait(
            lambda: "Drain the node" in node.vm.run("nodeagent status", check=False).stderr, "the message"
        )
    assert node.cpus_of("pinned") == {1}
    node.delete("near-devices", "pinned", "staged")
    node.wait(lambda: node.shared_pools() == [CPUS], "all CPUs to be shared")
    assert node.unit("NRestarts", "kubelet") == "0"
