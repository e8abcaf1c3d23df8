"""What the agent does about the real API server's rules for a pod's status."""

import pytest

from nodeagent.sim.api.pods import INITS, MAINS
from nodeagent.testing import is_ready, pod, wait_until
from nodeagent.testing.kube import DEFAULT
from tests.support.api_contract import ended, entry

PODS = f"{DEFAULT}/pods"
ADMISSION = "/apis/admissionregistration.k8s.io/v1"
OTHER = "localhost/other:1"


@pytest.fixture(scope="module")
def node(cluster):
    cluster.lab.add_image(OTHER, user="1")
    agent = cluster.agent().start()
    cluster.wait_for_node()
    yield agent
    agent.kill()


def first(found, field=MAINS):
    return found["status"].get(field, [{}])[0]


def runs_again(found):
    return is_ready(found) and first(found)["restartCount"] == 1


def test_containers_that_are_stopped_to_run_again_are_shown_running_again(cluster, node):
    probe = {"exec": {"command": ["test", "-e", "/v/ok"]}, "initialDelaySeconds": 2, "periodSeconds": 1}
    sick_once = {"livenessProbe": probe, "volumeMounts": [{"name": "v", "mountPath": "/v"}]}
    script = "[ -e /v/ran ] && touch /v/ok; touch /v/ran; sleep 86400"
    volumes = [{"name": "v", "emptyDir": {}}]
    cluster.run_pod(pod("probed", script, sick_once, restartPolicy="OnFailure", volumes=volumes))
    cluster.run_pod(pod("changed", restartPolicy="Never"))
    init = pod("", "sleep 1", {"name": "init"})["spec"]["containers"]
    cluster.run_pod(pod("rehoused", restartPolicy="OnFailure", initContainers=init))

    cluster.wait_for_pod("changed")
    cluster.kubectl("set", "image", "pod/changed", f"main={OTHER}")
    cluster.wait_for_pod("rehoused")
    labels = 'labels."io.kubernetes.pod.name"==rehoused,labels."io.cri-containerd.kind"==sandbox'
    cluster.lab.ctr("tasks", "kill", "-s", "9", cluster.lab.ctr("containers", "list", "-q", labels).strip())

    for name in ("probed", "changed", "rehoused"):
        cluster.wait_for_pod(name, runs_again)
    assert first(cluster.get(f"{PODS}/rehoused"), INITS)["restartCount"] == 1
    assert [call["requestURI"] for call in cluster.audit() if call["responseStatus"]["code"] == 422] == []


def test_an_end_that_was_reported_wrongly_is_taken_back(cluster, node):
    cluster.run_pod(pod("misreported", restartPolicy="Never"))
    true = first(cluster.wait_for_pod("misreported"))
    cluster.patch(f"{PODS}/misreported/status", {"status": {MAINS: [entry("main", ended(0))]}})
    cluster.wait_for_pod("misreported", lambda found: first(found) == true)


def test_a_refused_status_is_told_and_holds_back_neither_the_rest_nor_the_deletion(cluster, node):
    rule = {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["UPDATE"], "resources": ["pods/status"]}
    validation = {"expression": "object.metadata.name != 'refused' || !has(object.status.podIP)"}
    policy = {
        "matchConstraints": {"resourceRules": [rule]},
        "validations": [validation | {"message": "no IPs"}],
    }
    binding = {"policyName": "no-ips", "validationActions": ["Deny"]}
    for kind, spec in (("policies", policy), ("policybindings", binding)):
        cluster.create(
            f"{ADMISSION}/validatingadmission{kind}", {"metadata": {"name": "no-ips"}, "spec": spec}
        )
    cluster.run_pod(pod("refused"), node="elsewhere")
    trial = (f"{PODS}/refused/status?dryRun=All", {"status": {"podIP": "10.0.0.1"}})
    wait_until(lambda: cluster.request("PATCH", *trial)[0] == 422, "the policy to be in force")
    cluster.delete(f"{PODS}/refused", gracePeriodSeconds=0)

    cluster.run_pod(pod("refused"))
    assert "running" in first(cluster.wait_for_pod("refused"))["state"]
    assert "no IPs" in node.cli("why", "refused", check=False).stdout
    assert "pod default/refused" in node.cli("status", check=False).stderr
    cluster.delete(f"{PODS}/refused")
    cluster.wait_for_none(f"{PODS}/refused")
    wait_until(lambda: "no IPs" not in node.cli("status", check=False).stderr, "the problem to go")
