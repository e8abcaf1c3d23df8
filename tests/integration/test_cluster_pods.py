"""Pods of a real API server: their coming, their status and their going."""

import pytest

from nodeagent.testing import is_ready, pod, wait_until
from nodeagent.testing.kube import DEFAULT, NODES

PODS = f"{DEFAULT}/pods"
HOLD = ["example.com/hold"]
STUBBORN = {"command": ["sh", "-c", "trap 'echo asked' TERM; echo up; while :; do sleep 1 & wait $!; done"]}


@pytest.fixture(scope="module")
def node(cluster):
    agent = cluster.agent().start()
    cluster.wait_for_node()
    yield agent
    agent.kill()


def phase(wanted):
    return lambda found: found["status"]["phase"] == wanted


def conditions(found):
    return {each["type"]: each for each in found["status"].get("conditions", [])}


def main(found):
    return found["status"].get("containerStatuses", [{}])[0]


def calls(cluster, name):
    return [
        entry["verb"]
        for entry in cluster.audit()
        if entry["requestURI"].split("?")[0].removesuffix("/status") == f"{PODS}/{name}"
    ]


def containers(lab, name):
    return lab.ctr("containers", "list", "-q", f'labels."io.kubernetes.pod.name"=={name}').split()


def held(manifest):
    manifest["metadata"]["finalizers"] = HOLD
    return manifest


def test_a_pod_runs_is_reported_and_is_deleted_once_it_has_stopped(cluster, node):
    cluster.run_pod(pod("web"))
    found = cluster.wait_for_pod("web")
    status, local = found["status"], node.pod("web")
    assert (status["phase"], status["observedGeneration"]) == ("Running", 1)
    assert status["podIPs"] == [{"ip": status["podIP"]}]
    assert status["containerStatuses"] == local["status"]["containerStatuses"]
    assert list(conditions(found)) == [each["type"] for each in local["status"]["conditions"]]
    assert "reason" not in conditions(found)["Ready"]
    assert local["metadata"]["annotations"]["kubernetes.io/config.source"] == "api"
    assert "managedFields" not in local["metadata"]

    cluster.delete(f"{PODS}/web")
    cluster.wait_for_none(f"{PODS}/web")
    wait_until(lambda: "delete" in calls(cluster, "web"), "the agent's DELETE in the audit log")
    *patches, last = calls(cluster, "web")
    assert (set(patches), last) == ({"patch"}, "delete") and len(patches) <= 8
    wait_until(lambda: not containers(cluster.lab, "web"), "its containers to go")


def test_an_evicted_pod_has_the_kubelets_status_even_if_it_exits_with_0(cluster, node):
    cluster.run_pod(pod("victim", restartPolicy="Never"))
    cluster.wait_for_pod("victim")
    node.reload({"evictionHard": {"pid.available": "9000000"}})  # more than any kernel has
    try:
        found = cluster.wait_for_pod("victim", phase("Failed"))
        cluster.run_pod(pod("latecomer"))
        refused = cluster.wait_for_pod("latecomer", phase("Failed"))["status"]
    finally:
        node.reload({"evictionPressureTransitionPeriod": "1s"})
        cluster.wait_for_node(condition=lambda it: conditions(it)["PIDPressure"]["status"] == "False")
    assert {name: (each["status"], each.get("reason")) for name, each in conditions(found).items()} == {
        "DisruptionTarget": ("True", "TerminationByKubelet"),
        "PodReadyToStartContainers": ("False", None),
        "Initialized": ("True", None),
        "Ready": ("False", "PodFailed"),
        "ContainersReady": ("False", "PodFailed"),
        "PodScheduled": ("True", None),
    }
    assert (found["status"]["reason"], main(found)["state"]["terminated"]["exitCode"]) == ("Evicted", 0)
    assert refused["reason"] == "Evicted"
    assert refused["message"].startswith("Pod was rejected: The node had condition: [PIDPressure]. ")


def test_a_memory_limit_is_lowered_only_as_far_as_the_pod_has_room(cluster, node):
    script = "dd if=/dev/zero of=/dev/shm/held bs=1M count=20; echo full; trap exit TERM; sleep 86400 & wait"
    resources = {"requests": {"memory": "8Mi"}, "limits": {"memory": "64Mi"}}
    cluster.run_pod(pod("holder", script, {"resources": resources}))
    holder = cluster.wait_for_pod("holder")
    wait_until(lambda: "full" in node.output(holder), "it to fill its memory")

    def limit(amount):
        spec = {"containers": [{"name": "main", "resources": {"limits": {"memory": amount}}}]}
        cluster.patch(f"{PODS}/holder/resize", {"spec": spec}, kind="strategic-merge")

    def error(found):
        return conditions(found).get("PodResizeInProgress", {}).get("message", "")

    limit("16Mi")
    refused = error(cluster.wait_for_pod("holder", error))
    for who in ("pod", 'container "main"'):
        assert f"attempting to set {who} memory limit ({16 << 20}) below current usage" in refused
    limit("48Mi")
    found = cluster.wait_for_pod("holder", lambda it: main(it)["resources"]["limits"] == {"memory": "48Mi"})
    assert main(found)["restartCount"] == 0
    cluster.delete(f"{PODS}/holder")
    cluster.wait_for_none(f"{PODS}/holder")


def test_a_shortened_grace_period_and_a_forced_deletion_end_a_stubborn_pod(cluster, node):
    cluster.run_pod(held(pod("slow", container=STUBBORN, terminationGracePeriodSeconds=3600)))
    cluster.run_pod(pod("forced", container=STUBBORN, terminationGracePeriodSeconds=2))
    slow = cluster.wait_for_pod("slow")
    cluster.wait_for_pod("forced")
    wait_until(lambda: "up" in node.output(slow), "its trap to be set")
    cluster.delete(f"{PODS}/slow")
    cluster.delete(f"{PODS}/forced", gracePeriodSeconds=0)
    wait_until(lambda: "asked" in node.output(slow), "SIGTERM")
    assert cluster.get(f"{PODS}/slow")["status"]["phase"] == "Running"

    cluster.delete(f"{PODS}/slow", gracePeriodSeconds=1)
    ended = cluster.wait_for_pod("slow", lambda found: found["metadata"]["deletionGracePeriodSeconds"] == 0)
    assert (ended["status"]["phase"], main(ended)["state"]["terminated"]["exitCode"]) == ("Failed", 137)
    wait_until(lambda: not containers(cluster.lab, "forced"), "the forced pod's containers to go")


def test_a_readiness_gate_decides_and_its_condition_is_left_alone(cluster, node):
    cluster.run_pod(pod("gated", readinessGates=[{"conditionType": "example.com/lb"}]))
    cluster.wait_for_pod(
        "gated", lambda found: conditions(found).get("Ready", {}).get("reason") == "ReadinessGatesNotReady"
    )
    for status in ("True", "False"):
        gate = {"type": "example.com/lb", "status": status, "reason": "Theirs"}
        cluster.patch(f"{PODS}/gated/status", {"status": {"conditions": [gate]}}, kind="strategic-merge")
        found = cluster.wait_for_pod(
            "gated", lambda found, status=status: is_ready(found) == (status == "True")
        )
        assert gate.items() <= conditions(found)["example.com/lb"].items()


def test_a_status_that_another_has_overwritten_is_put_right(cluster, node):
    cluster.run_pod(pod("doubted"))
    cluster.wait_for_pod("doubted")
    unready = {"status": {"conditions": [{"type": "Ready", "status": "False", "reason": "NodeLost"}]}}
    assert not is_ready(cluster.patch(f"{PODS}/doubted/status", unready, kind="strategic-merge"))
    assert "reason" not in conditions(cluster.wait_for_pod("doubted"))["Ready"]

    cluster.patch(f"{PODS}/doubted/status", {"status": {"phase": "Failed"}})
    wait_until(lambda: not containers(cluster.lab, "doubted"), "a pod that was declared failed to be stopped")
    assert cluster.get(f"{PODS}/doubted")["status"]["phase"] == "Failed"


def test_an_ephemeral_container_sees_its_targets_processes_and_gets_its_own_data(cluster, node):
    cluster.create(f"{DEFAULT}/configmaps", {"metadata": {"name": "tools"}, "data": {"HINT": "look"}})
    cluster.run_pod(pod("patient", "sleep 77777"))
    cluster.wait_for_pod("patient")
    debugger = pod("-", "echo $HINT; ps", {"name": "debug", "targetContainerName": "main"})["spec"][
        "containers"
    ][0]
    debugger["envFrom"] = [{"configMapRef": {"name": "tools"}}]
    cluster.patch(f"{PODS}/patient/ephemeralcontainers", {"spec": {"ephemeralContainers": [debugger]}})
    found = cluster.wait_for_pod(
        "patient",
        lambda found: any(
            "terminated" in s["state"] for s in found["status"].get("ephemeralContainerStatuses", [])
        ),
    )
    assert node.output(found, "debug").startswith("look\n") and "sleep 77777" in node.output(found, "debug")
    assert is_ready(found) and main(found)["restartCount"] == 0
    assert found["status"]["observedGeneration"] == found["metadata"]["generation"]


def test_a_pod_that_does_not_fit_fails_with_the_reason(cluster, node):
    cluster.run_pod(pod("huge", container={"resources": {"requests": {"cpu": "4000"}}}))
    cluster.run_pod(pod("elsewhere", nodeSelector={"zone": "b"}))
    for name, reason in {"huge": "OutOfcpu", "elsewhere": "NodeAffinity"}.items():
        status = cluster.wait_for_pod(name, phase("Failed"))["status"]
        assert status["reason"] == reason and "containerStatuses" not in status
    cluster.delete(f"{PODS}/huge")
    node.wait_for_no_pod("huge")


def test_a_critical_pod_preempts_another(cluster, node):
    cpu = cluster.get(f"{NODES}/lab")["status"]["allocatable"]["cpu"]
    all_of_it = {"resources": {"requests": {"cpu": cpu}}}
    cluster.run_pod(pod("ordinary", container=all_of_it))
    cluster.wait_for_pod("ordinary")
    cluster.run_pod(pod("vital", container=all_of_it, priorityClassName="system-node-critical"))
    assert "message" not in cluster.wait_for_pod("vital")["status"]
    victim = cluster.wait_for_pod("ordinary", phase("Failed"))
    assert victim["status"]["reason"] == "Preempting"
    assert conditions(victim)["DisruptionTarget"]["reason"] == "TerminationByKubelet"


def test_a_mirror_pod_follows_its_manifest_and_never_runs(cluster, node):
    def mirror(other_than=None):
        return cluster.wait_for_pod("fixed-lab", lambda m: m["metadata"]["uid"] != other_than and is_ready(m))

    cluster.lab.add_manifest("fixed", pod("fixed"))
    first, static = mirror(), node.pod("fixed")
    assert first["metadata"]["annotations"]["kubernetes.io/config.mirror"] == static["metadata"]["uid"]
    (owner,) = first["metadata"]["ownerReferences"]
    assert (owner["uid"], owner["controller"]) == (cluster.get(f"{NODES}/lab")["metadata"]["uid"], True)

    cluster.delete(f"{PODS}/fixed-lab")
    second = mirror(other_than=first["metadata"]["uid"])
    assert main(second)["containerID"] == main(first)["containerID"]
    assert len(containers(cluster.lab, "fixed-lab")) == 2  # one sandbox, one container

    cluster.lab.add_manifest("fixed", pod("fixed", "sleep 12345"))
    third = mirror(other_than=second["metadata"]["uid"])
    assert "12345" in third["spec"]["containers"][0]["command"][2]
    cluster.lab.remove_manifest("fixed")
    cluster.wait_for_none(f"{PODS}/fixed-lab")


def test_a_restart_says_nothing_again_runs_nothing_twice_and_admits_by_the_nodes_labels_and_taints(
    cluster, node
):
    cluster.run_pod(pod("steady", container={"resources": {"limits": {"memory": "0.125Gi"}}}))
    cluster.run_pod(pod("once", "true", restartPolicy="Never"))
    cluster.run_pod(pod("left"))
    cluster.lab.add_manifest("kept", pod("kept"))
    before = {name: cluster.wait_for_pod(name) for name in ("steady", "kept-lab")}
    before["once"] = cluster.wait_for_pod("once", phase("Succeeded"))
    cluster.wait_for_pod("left")
    node.kill()
    said = {name: calls(cluster, name) for name in before}

    taint = {"key": "busy", "effect": "NoExecute"}
    cluster.patch(f"{NODES}/lab", {"metadata": {"labels": {"zone": "a"}}, "spec": {"taints": [taint]}})
    tolerant = {"tolerations": [{"key": "busy", "operator": "Exists"}]}
    cluster.run_pod(pod("over", **tolerant))
    cluster.patch(f"{PODS}/over/status", {"status": {"phase": "Succeeded"}})
    cluster.run_pod(pod("unborn", **tolerant))
    cluster.delete(f"{PODS}/unborn")
    cluster.run_pod(pod("intolerant"))
    cluster.run_pod(pod("zoned", nodeSelector={"zone": "a"}, **tolerant))
    cluster.delete(f"{PODS}/left")
    node.start()

    cluster.wait_for_pod("zoned")
    assert cluster.wait_for_pod("intolerant", phase("Failed"))["status"]["reason"] == "TaintToleration"
    cluster.wait_for_none(f"{PODS}/left")
    cluster.wait_for_none(f"{PODS}/unborn")
    assert not containers(cluster.lab, "over")
    assert {name: cluster.get(f"{PODS}/{name}") for name in before} == before
    assert {name: calls(cluster, name) for name in before} == said
    cluster.patch(f"{NODES}/lab", {"spec": {"taints": None}})
