"""nodeagent as kubelet.service under kubeadm, on two VMs. Run it with scripts/vm-test.

Each test goes on from where the one before left them.
"""

import functools
import json
import re

import pytest

from nodeagent import __version__
from nodeagent.testing import is_ready, pod
from tests.vm import kubeadm
from tests.vm.image import HOST_NAME
from tests.vm.kubeadm import MIRROR_PODS, WORKER
from tests.vm.node import containers

PODS, APPS = "/api/v1/namespaces/default/pods", "/apis/apps/v1/namespaces/default"
REPLACE = "nodeagent service install --replace-kubelet"
CURRENT_PAIR = "/var/lib/kubelet/pki/kubelet-client-current.pem"
NOTES = {"volumes": [{"name": "notes", "hostPath": {"path": "/root/notes", "type": "DirectoryOrCreate"}}]}


@pytest.fixture(scope="module")
def cable(tmp_path_factory):
    return tmp_path_factory.mktemp("cable") / "socket"


@pytest.fixture(scope="module")
def control(new_node, cable):
    node = new_node(cable)
    kubeadm.prepare_control_plane(node.vm)
    return node


@pytest.fixture(scope="module")
def worker(new_node, cable, control):
    node = new_node(cable)
    kubeadm.prepare_worker(node.vm)
    return node


api_of = functools.cache(kubeadm.Api)


def program(node):
    """That which kubelet.service runs."""
    return node.vm.run("cat /proc/$(systemctl show --value -p MainPID kubelet)/comm").stdout.strip()


def ready_since(found):
    return next(
        each["lastTransitionTime"] for each in found["status"]["conditions"] if each["type"] == "Ready"
    )


def noting_its_end(name, seconds, **spec):
    """It takes so long to stop."""
    note = f"echo {name} $1 >>/notes/log; sync"
    script = (
        f"note() {{ {note}; }}; trap 'note told; sleep {seconds}; note done; exit' TERM; sleep 86400 & wait"
    )
    main = {"command": ["sh", "-c", script], "volumeMounts": [{"name": "notes", "mountPath": "/notes"}]}
    return pod(name, container=main, **NOTES, terminationGracePeriodSeconds=600, **spec)


def test_kubeadm_init_needs_no_kubelet_and_ignores_no_check(control):
    vm = control.vm
    assert vm.run("command -v kubelet", check=False).returncode
    vm.run(REPLACE)
    said = vm.run(f"kubeadm init --config {kubeadm.CONFIG} 2>&1").stdout
    assert not re.search(r"\[WARNING \w*(Kubelet|kubelet)", said) and "[kubelet-finalize] Updating" in said
    assert CURRENT_PAIR in vm.run("cat /etc/kubernetes/kubelet.conf").stdout
    api = api_of(control)
    assert api.wait_for_node(HOST_NAME)["metadata"]["labels"]["nodeagent/version"] == __version__
    api.wait_for_pods(MIRROR_PODS)
    assert program(control) == "nodeagent"
    vm.run("nodeagent doctor; systemctl reload kubelet")


def test_kubeadm_join(control, worker):
    api = api_of(control)
    worker.vm.run(REPLACE)
    worker.vm.run(control.vm.run("kubeadm token create --print-join-command").stdout)
    api.wait_for_node(WORKER)
    assert CURRENT_PAIR in worker.vm.run("cat /etc/kubernetes/kubelet.conf").stdout
    api.create(PODS, noting_its_end("plain", 2, nodeName=WORKER))
    api.wait_for_pods(["plain"])


def test_a_shutdown_stops_the_pods_by_priority_and_a_static_one_comes_back(control, worker):
    api, vm = api_of(control), worker.vm
    periods = [{"priority": priority, "shutdownGracePeriodSeconds": 20} for priority in (0, 1000, 2000000000)]
    vm.run(f"echo 'shutdownGracePeriodByPodPriority: {json.dumps(periods)}' >>/var/lib/kubelet/config.yaml")
    vm.run("systemctl restart kubelet")
    api.create("/apis/scheduling.k8s.io/v1/priorityclasses", {"metadata": {"name": "high"}, "value": 1000})
    api.create(PODS, noting_its_end("slow", 500, nodeName=WORKER, priorityClassName="high"))
    worker.add(noting_its_end("static", 2, priority=2000001000, priorityClassName="system-node-critical"))
    api.wait_for_pods(["slow", f"static-{WORKER}"])
    worker.wait(lambda: "nodeagent" in vm.run("systemd-inhibit --list").stdout, "the lock")
    vm.reboot()
    order = ["plain told", "plain done", "slow told", "static told", "static done"]
    assert worker.read("/root/notes", ["log"]) == order
    api.wait(lambda: is_ready(api.pods().get(f"static-{WORKER}", {})), "the static pod's new mirror")
    for name in ("plain", "slow"):
        status = api.pods()[name]["status"]
        assert (status["phase"], status["reason"]) == ("Failed", "Terminated")
        assert any(each["type"] == "DisruptionTarget" for each in status["conditions"])
    events = api.get(f"/api/v1/events?fieldSelector=involvedObject.name={WORKER}")["items"]
    assert {"Shutdown", "NodeNotReady"} <= {event["reason"] for event in events}


def test_kubeadm_reset_and_uninstall_leave_nothing(control, worker):
    vm = worker.vm
    vm.run("kubeadm reset --force")
    assert worker.tasks() == {} and vm.run("ls /var/lib/kubelet").stdout == ""
    vm.run("nodeagent service uninstall")
    assert vm.run("find /etc/systemd/system /usr/local/bin -name 'kubelet*'").stdout == ""
    kubectl = "kubectl --kubeconfig /etc/kubernetes/admin.conf"
    control.vm.run(f"{kubectl} delete --force pod/plain pod/slow pod/static-{WORKER} node/{WORKER}")


def test_a_kubelet_replaces_the_static_pods_that_we_made_and_uninstall_says_so(control):
    api, vm = api_of(control), control.vm
    before = api.wait_for_pods(MIRROR_PODS)
    assert f"kube-system/etcd-{HOST_NAME}" in vm.run("nodeagent service uninstall").stdout
    kubeadm.install_kubelet(vm)

    def are_replaced():
        pods = api.wait_for_pods(MIRROR_PODS)
        return all(pods[name]["metadata"]["uid"] != before[name]["metadata"]["uid"] for name in MIRROR_PODS)

    api.wait(are_replaced, "the kubelet's own control plane")
    assert program(control) == "kubelet"


def test_kubelet_and_nodeagent_follow_each_other_twice_and_nothing_restarts(control):
    api, vm = api_of(control), control.vm
    probe = {"readinessProbe": {"exec": {"command": ["true"]}, "timeoutSeconds": 60}}
    for kind, app, more in (("deployments", "web", {}), ("statefulsets", "db", {"serviceName": "db"})):
        template = {"metadata": {"labels": {"app": app}}, "spec": pod(app, container=probe)["spec"]}
        spec = {"selector": {"matchLabels": {"app": app}}, "template": template, **more}
        api.create(f"{APPS}/{kind}", {"metadata": {"name": app}, "spec": spec})

    def runs(pods):
        return {
            (pod["metadata"]["uid"], status["containerID"], status["restartCount"])
            for pod in pods.values()
            for status in containers(pod).values()
        }

    before = api.wait_for_pods(["db-0"], len(MIRROR_PODS) + 2)
    tasks = control.tasks()
    turns = ((REPLACE, "nodeagent"), ("nodeagent service uninstall", "kubelet"), (REPLACE, "nodeagent"))
    for number, (command, agent) in enumerate(turns):
        assert "restarts the static pods" not in vm.run(command).stdout
        assert program(control) == agent
        api.create(PODS, pod(f"proof-{number}", nodeName=HOST_NAME))
        now = api.wait_for_pods([f"proof-{number}", *MIRROR_PODS])
        assert runs(before) <= runs(now) and tasks.items() <= control.tasks().items()
        for name in before if agent == "nodeagent" else ():
            # A pod that had been unready would have a later time.
            assert ready_since(now[name]) == ready_since(before[name]), name
        before, tasks = now, control.tasks()
    vm.run("nodeagent doctor")
