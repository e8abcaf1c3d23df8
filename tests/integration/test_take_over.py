"""The real kubelet and nodeagent follow each other on one node."""

import json

import pytest

from nodeagent.lab.blueprint import DROP_INS
from nodeagent.lab.cluster_files import NODE_KUBECONFIG
from nodeagent.testing import is_ready, pod, wait_until
from nodeagent.testing.agent import NODEAGENT
from nodeagent.testing.kube import DEFAULT, NODES
from tests.support.devices import RESOURCE, ScriptedPlugin, asking, device_ids, pod_resources
from tests.support.parity.demos.pod_states import container_id, kill, restarts, status_of, through_cri
from tests.support.parity.generate import stage
from tests.support.parity.history import History
from tests.support.parity.pod_view import has_ended
from tests.support.parity.side import KUBELET, OURS, Side, started

APPS = "/apis/apps/v1/namespaces/default"
FLAGS = ("--config-dir", DROP_INS, "--kubeconfig", NODE_KUBECONFIG)
PATIENCE = 90
DATA = "/run/data"
SLOW_PROBE = {"exec": {"command": ["true"]}, "periodSeconds": 2, "timeoutSeconds": 20}
# It would not pass a second time.
STARTS_ONCE = {"exec": {"command": ["mkdir", "/dev/started"]}, "periodSeconds": 1, "timeoutSeconds": 20}
SERVING = {
    "readinessProbe": SLOW_PROBE,
    "lifecycle": {"postStart": {"exec": {"command": ["mkdir", "/dev/hooked"]}}},
    "resources": {"requests": {"cpu": "100m"}, "limits": {"memory": "64Mi"}},
    "resizePolicy": [{"resourceName": "memory", "restartPolicy": "RestartContainer"}],
}
ENDS_WHEN_TOLD = "until [ -e /dev/end ]; do sleep 0.2; done; printf farewell >/dev/termination-log; exit 3"


@pytest.fixture
def kubelet():
    with started(KUBELET, **stage.LAB_OPTIONS) as side:
        stage.prepare(side, [])
        yield side


def ours(kubelet):
    return Side(OURS, kubelet.lab, kubelet.cluster)


def pods(cluster):
    return {each["metadata"]["name"]: each for each in cluster.get(f"{DEFAULT}/pods")["items"]}


def wait_for_all(cluster, names, condition=is_ready):
    def behind():
        found = pods(cluster)
        late = (name for name in names if name not in found or not condition(found[name]))
        return {name: found.get(name, {}).get("status") for name in late}

    wait_until(lambda: not behind(), lambda: f"these to change: {behind()}", PATIENCE)
    return pods(cluster)


def running_ids(side):
    listed = through_cri(side, lambda runtime: runtime.containers())
    return {container.id for container in listed if container.state == "running"}


def command(side, *arguments):
    return side.lab.run(*NODEAGENT, *arguments, check=False)


def inside(side, name, *words):
    return side.cluster.kubectl("exec", name, "--", *words).stdout


def prove_it_tends(side, name):
    """A new pod runs, so the agent has been through all that were there before it."""
    side.cluster.run_pod(pod(name, terminationGracePeriodSeconds=1))
    wait_for_all(side.cluster, [name])


def transition_times(found):
    return {each["type"]: each["lastTransitionTime"] for each in found["status"]["conditions"]}


def create_workloads(cluster):
    for kind, app, more in (("deployments", "web", {}), ("statefulsets", "db", {"serviceName": "db"})):
        labels = {"app": app}
        template = {"metadata": {"labels": labels}, "spec": pod(app, container=SERVING)["spec"]}
        spec = {"replicas": 2, "selector": {"matchLabels": labels}, "template": template, **more}
        cluster.create(f"{APPS}/{kind}", {"metadata": {"name": app}, "spec": spec})
    wait_until(lambda: len(pods(cluster)) == 5, "the controllers' pods and the mirror pod", PATIENCE)
    return wait_for_all(cluster, list(pods(cluster)))


def test_they_follow_each_other_twice_and_no_container_restarts(kubelet):
    cluster, agent = kubelet.cluster, ours(kubelet)
    kubelet.lab.add_manifest("static", pod("static", container=SERVING))
    kubelet.start()
    cluster.start_controllers("--node-monitor-grace-period=120s")
    first = create_workloads(cluster)
    containers = running_ids(kubelet)
    for turn in range(2):
        kubelet.stop()
        before, history = pods(cluster), History(cluster)
        agent.start("--take-over")
        prove_it_tends(agent, f"ours-{turn}")
        agent.kill()
        agent.start()
        prove_it_tends(agent, f"again-{turn}")
        versions = [each for each in history.pods["default"] if each["metadata"]["name"] in before]
        assert versions and all(map(is_ready, versions))
        assert containers <= running_ids(agent)
        containers = running_ids(agent)
        agent.stop()
        for version in versions:
            assert transition_times(version) == transition_times(before[version["metadata"]["name"]])
        if turn == 0:
            assert {name: pods(cluster)[name]["status"] for name in before} == {
                name: each["status"] for name, each in before.items()
            }
            kubelet.start()
            prove_it_tends(kubelet, "theirs")
            assert containers <= running_ids(kubelet)
            kill(kubelet, pods(cluster)["ours-0"], "container")  # which outdates our record of it
            wait_for_all(cluster, ["ours-0"], restarts)
            wait_for_all(cluster, list(pods(cluster)))
            containers = running_ids(kubelet)
    last = pods(cluster)
    for name, each in first.items():
        assert last[name]["metadata"]["uid"] == each["metadata"]["uid"]
        assert (container_id(last[name]), restarts(last[name])) == (container_id(each), 0)


def test_without_the_flag_the_pods_wait_as_they_are_and_all_name_the_remedy(kubelet):
    cluster, agent = kubelet.cluster, ours(kubelet)
    kubelet.lab.add_manifest("static", pod("static"))
    kubelet.start()
    for name in ("web", "dying", "deleted"):
        cluster.run_pod(pod(name, terminationGracePeriodSeconds=1))
    before = wait_for_all(cluster, ["web", "dying", "deleted", "static-lab"])

    refused = command(agent, *FLAGS, "--take-over")
    assert refused.returncode == 1 and "a kubelet is running" in refused.stderr
    files = agent.lab.run("find", "/var/lib/kubelet/pods", "-maxdepth", "2").stdout
    preview = command(agent, *FLAGS, "--take-over", "--dry-run")
    assert preview.returncode == 0 and "still running" in preview.stderr
    assert ["default/static-lab", "static", "main", "adopted"] in map(str.split, preview.stdout.splitlines())
    assert "4 to adopt, 0 to leave" in preview.stdout
    alone = command(agent, "--config-dir", DROP_INS, "--take-over", "--dry-run")
    assert alone.returncode == 1 and "Give the kubelet's --kubeconfig" in alone.stderr
    assert agent.lab.run("find", "/var/lib/kubelet/pods", "-maxdepth", "2").stdout == files
    assert not agent.lab.path("/var/lib/kubelet/nodeagent").exists()

    kubelet.stop()
    doctor = command(agent, "doctor", *FLAGS)
    assert doctor.returncode == 1 and "--take-over" in doctor.stdout
    agent.start()
    cluster.delete(f"{DEFAULT}/pods/deleted")
    kill(agent, before["dying"], "container")
    wait_for_all(cluster, ["dying"], lambda found: not is_ready(found))
    prove_it_tends(agent, "new")
    now = pods(cluster)
    assert [now[name] for name in ("web", "static-lab")] == [before["web"], before["static-lab"]]
    assert now["deleted"]["status"] == before["deleted"]["status"]
    assert "--take-over" in command(agent, "status").stderr
    for name in ("web", "static-lab"):
        assert "--take-over" in command(agent, "why", name).stdout

    agent.stop()
    agent.start("--take-over")
    assert restarts(wait_for_all(cluster, ["dying"])["dying"]) == 1
    cluster.wait_for_none(f"{DEFAULT}/pods/deleted")
    assert container_id(pods(cluster)["web"]) == container_id(before["web"])
    assert "--take-over" not in command(agent, "status").stderr
    assert command(agent, "doctor", *FLAGS).returncode == 0


def create_claim(side):
    side.lab.write(f"{DATA}/precious", "kept")
    here = {"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "In", "values": ["lab"]}]}
    size, modes = {"storage": "1Mi"}, {"accessModes": ["ReadWriteOnce"]}
    claim = {
        "metadata": {"name": "data"},
        "spec": modes | {"volumeName": "data", "resources": {"requests": size}},
    }
    uid = side.cluster.create(f"{DEFAULT}/persistentvolumeclaims", claim)["metadata"]["uid"]
    volume = modes | {
        "capacity": size,
        "local": {"path": DATA},
        "nodeAffinity": {"required": {"nodeSelectorTerms": [here]}},
        "claimRef": {"namespace": "default", "name": "data", "uid": uid},
    }
    side.cluster.create("/api/v1/persistentvolumes", {"metadata": {"name": "data"}, "spec": volume})
    bound = {"phase": "Bound", "capacity": size}
    side.cluster.patch(f"{DEFAULT}/persistentvolumeclaims/data/status", {"status": bound})


def with_volumes():
    volumes = [
        {"name": "words", "configMap": {"name": "words"}},
        {"name": "scratch", "emptyDir": {"medium": "Memory"}},
        {"name": "data", "persistentVolumeClaim": {"claimName": "data"}},
    ]
    mounts = [{"name": volume["name"], "mountPath": f"/{volume['name']}"} for volume in volumes]
    mounts.append({"name": "data", "mountPath": "/part", "subPath": "part"})
    fields = {"volumeMounts": mounts, "startupProbe": STARTS_ONCE, **SERVING}
    return pod("stateful", ENDS_WHEN_TOLD, fields, volumes=volumes, terminationGracePeriodSeconds=1)


def test_adopted_pods_keep_what_they_hold_and_are_tended_to_their_end(kubelet):
    cluster, lab, agent = kubelet.cluster, kubelet.lab, ours(kubelet)
    lab.add_manifest("static", pod("static", terminationGracePeriodSeconds=1))
    kubelet.start()
    create_claim(kubelet)
    cluster.create(f"{DEFAULT}/configmaps", {"metadata": {"name": "words"}, "data": {"word": "old"}})
    socket = lab.path("/var/lib/kubelet/device-plugins/widget.sock")
    with ScriptedPlugin(socket, ["a", "b"]) as plugin:
        plugin.register()
        cluster.wait_for(f"{NODES}/lab", lambda node: node["status"]["allocatable"].get(RESOURCE) == "2")
        for manifest in (
            with_volumes(),
            pod("device", container=asking()),
            pod("mapped", hostUsers=False),
            pod("greedy", container=SERVING),
            pod("unready", container={"readinessProbe": SLOW_PROBE | {"exec": {"command": ["false"]}}}),
            pod("done", "echo result", restartPolicy="Never"),
            pod("collected", "exit 4", restartPolicy="Never"),
            pod("overdue", activeDeadlineSeconds=1, terminationGracePeriodSeconds=1),
        ):
            cluster.run_pod(manifest)
        wait_for_all(cluster, ["stateful", "device", "mapped", "greedy", "static-lab"])
    wait_for_all(cluster, ["unready"], lambda found: status_of(found).get("started"))
    wait_for_all(cluster, ["done", "collected", "overdue"], has_ended)
    more = {"containers": [{"name": "main", "resources": {"requests": {"cpu": "5000"}}}]}
    cluster.patch(f"{DEFAULT}/pods/greedy/resize", {"spec": more}, kind="strategic-merge")
    wait_for_all(cluster, ["greedy"], lambda found: "Infeasible" in str(found["status"]))
    inside(kubelet, "stateful", "touch", "/scratch/note")
    certificate = lab.path("/var/lib/kubelet/pki/kubelet.crt").read_bytes()
    kubelet.stop()
    before = pods(cluster)
    through_cri(agent, lambda runtime: runtime.remove_container(container_id(before["collected"])))

    agent.start("--take-over")
    with ScriptedPlugin(socket, ["a", "b"]) as plugin:
        plugin.register()
        root = lab.path("/var/lib/kubelet")
        wait_until(
            lambda: device_ids(pod_resources(root, "GetAllocatableResources")), "its devices", PATIENCE
        )
        cluster.run_pod(pod("device-2", container=asking()))
        cluster.run_pod(pod("mapped-2", hostUsers=False))
        now = wait_for_all(cluster, ["device-2", "mapped-2"])
    for name in before.keys() - {"greedy"}:
        assert now[name]["status"] == before[name]["status"], name
    assert status_of(now["greedy"]) == status_of(before["greedy"])
    assert "Infeasible" in str(now["greedy"]["status"])
    assert {inside(agent, name, "sh", "-c", "echo $IDS") for name in ("device", "device-2")} == {"a\n", "b\n"}
    assert len({inside(agent, name, "cat", "/proc/self/uid_map") for name in ("mapped", "mapped-2")}) == 2
    assert cluster.kubectl("logs", "done").stdout == "result\n"
    assert lab.path("/var/lib/kubelet/pki/kubelet.crt").read_bytes() == certificate
    summary = json.loads(agent.get("/stats/summary").text)
    assert next(each for each in summary["pods"] if each["podRef"]["name"] == "stateful")["memory"][
        "usageBytes"
    ]

    cluster.patch(f"{DEFAULT}/configmaps/words", {"data": {"word": "new"}})
    wait_until(lambda: inside(agent, "stateful", "cat", "/words/word") == "new", "the edit", PATIENCE)
    cluster.kubectl("exec", "stateful", "--", "touch", "/dev/end", check=False)
    found = wait_for_all(cluster, ["stateful"], lambda found: restarts(found) and is_ready(found))["stateful"]
    assert status_of(found)["lastState"]["terminated"]["message"] == "farewell"
    assert inside(agent, "stateful", "sh", "-c", "ls /scratch; cat /data/precious") == "note\nkept"

    lab.add_manifest("static", pod("static", "sleep 777"))
    wait_for_all(cluster, ["static-lab"], lambda found: is_ready(found) and "777" in str(found["spec"]))
    for name in before.keys() - {"static-lab"}:
        cluster.delete(f"{DEFAULT}/pods/{name}", gracePeriodSeconds=1)
    home = lab.path("/var/lib/kubelet/pods")
    wait_until(lambda: len(list(home.iterdir())) == 3, lambda: list(home.iterdir()), PATIENCE)
    assert lab.path(f"{DATA}/precious").read_text() == "kept" and lab.path(f"{DATA}/part").is_dir()
    assert found["metadata"]["uid"] not in lab.run("cat", "/proc/self/mountinfo").stdout
    assert len(through_cri(agent, lambda runtime: runtime.sandboxes())) == 3
    assert len(list(lab.path("/var/log/pods").iterdir())) == 3
