"""What the node lacks and what is newer than it, before a real API server; and static pods beside them."""

import os
import signal
import sys
from pathlib import Path

import pytest
import yaml

from nodeagent.testing import is_ready, pod, wait_until
from nodeagent.testing.kube import DEFAULT

API_SERVER_FLAGS = ("--feature-gates=ContainerRestartRules=true,HostnameOverride=true",)  # as from 1.35
PODS, FOLDER = f"{DEFAULT}/pods", "/etc/kubernetes/manifests"
DISK = {"name": "v", "fc": {"wwids": ["3600508b400105e210000900000490000"]}}
MOUNT = {"volumeMounts": [{"name": "v", "mountPath": "/v"}]}


@pytest.fixture(scope="module")
def node(cluster):
    agent = cluster.agent().start()
    cluster.wait_for_node()
    yield agent
    agent.kill()


def main(found):
    return found["status"].get("containerStatuses", [{}])[0]


def test_a_pod_with_a_volume_that_we_lack_stays_pending_and_can_be_deleted(cluster, node):
    cluster.run_pod(pod("fc", container=MOUNT, volumes=[DISK]))
    cluster.run_pod(pod("unmounted", volumes=[DISK]))
    cluster.wait_for_pod("unmounted")
    status = cluster.wait_for_pod("fc", lambda found: "reason" in found["status"])["status"]
    assert (status["phase"], status["reason"]) == ("Pending", "UnsupportedFeature")
    assert "spec.volumes[0].fc" in status["message"]
    assert status["containerStatuses"][0]["state"] == {"waiting": {"reason": "ContainerCreating"}}
    assert {each["type"]: each["status"] for each in status["conditions"]}["Ready"] == "False"
    wait_until(lambda: "FailedMount" in {each["reason"] for each in cluster.events("fc")}, "the event")
    cluster.delete(f"{PODS}/fc")
    cluster.wait_for_none(f"{PODS}/fc")
    node.wait_for_no_pod("fc")


def test_a_static_pod_that_waits_has_a_mirror_pod(lab, cluster, node):
    lab.add_manifest("waits", pod("waits", container=MOUNT, volumes=[DISK]))
    found = cluster.wait_for_pod("waits-lab", lambda found: "reason" in found["status"])
    assert (found["status"]["phase"], main(found)["ready"]) == ("Pending", False)
    lab.add_manifest("waits", pod("waits"))
    cluster.wait_for_pod("waits-lab")


def test_gated_fields_are_ignored_as_by_the_kubelet_and_the_cluster_is_told(cluster, node):
    own = {"restartPolicy": "Always"}
    cluster.run_pod(pod("newer", "hostname", own, restartPolicy="Never", hostnameOverride="other"))
    found = cluster.wait_for_pod("newer", lambda found: found["status"]["phase"] == "Succeeded")
    assert node.output(found) == "newer\n"

    def ignored():
        return {
            e["message"].partition(":")[0] for e in cluster.events("newer") if e["reason"] == "FieldIgnored"
        }

    wait_until(
        lambda: ignored() == {"spec.containers[0].restartPolicy", "spec.hostnameOverride"}, "two events"
    )


def test_an_ephemeral_container_may_be_privileged_and_mount_what_no_other_does(cluster, node):
    name = {"path": "name", "fieldRef": {"fieldPath": "metadata.name"}}
    cluster.run_pod(pod("plain", volumes=[{"name": "v", "downwardAPI": {"items": [name]}}]))
    cluster.wait_for_pod("plain")
    cpus = {"name": "CPUS", "valueFrom": {"resourceFieldRef": {"resource": "requests.cpu"}}}
    fields = MOUNT | {"name": "debug", "env": [cpus], "securityContext": {"privileged": True}}
    script = "test -e /dev/kmsg && echo $(cat /v/name) $CPUS"
    (debug,) = pod("debug", script, fields)["spec"]["containers"]
    cluster.patch(f"{PODS}/plain/ephemeralcontainers", {"spec": {"ephemeralContainers": [debug]}})
    found = cluster.wait_for_pod(
        "plain",
        lambda found: any(
            "terminated" in s["state"] for s in found["status"].get("ephemeralContainerStatuses", [])
        ),
    )
    assert node.output(found, "debug") == "plain 0\n"


def test_a_manifest_put_back_at_once_restarts_its_pod_and_an_editors_save_does_not(lab, cluster, node):
    for name in ("moved", "saved"):
        lab.path(f"{FOLDER}/{name}.yaml").write_text(yaml.safe_dump(pod(name)))
    saved, moved = (main(cluster.wait_for_pod(f"{name}-lab")) for name in ("saved", "moved"))
    backup = lab.path(f"{FOLDER}/saved.yaml").rename(lab.path(f"{FOLDER}/saved.yaml~"))
    lab.path(f"{FOLDER}/saved.yaml").write_text(backup.read_text())
    backup.unlink()
    path = lab.path(f"{FOLDER}/moved.yaml")
    path.rename(lab.path("/etc/kubernetes/moved.yaml")).rename(path)
    again = main(
        cluster.wait_for_pod("moved-lab", lambda found: is_ready(found) and main(found)["restartCount"])
    )
    assert (again["restartCount"], again["lastState"]["terminated"]["containerID"]) == (
        1,
        moved["containerID"],
    )
    assert main(node.pod("saved"))["containerID"] == saved["containerID"]


def test_moving_the_directory_away_stops_its_pods_and_moving_it_back_starts_them(lab, cluster, node):
    lab.add_manifest("store", pod("store"))
    before = main(cluster.wait_for_pod("store-lab"))
    lab.run("mv", FOLDER, f"{FOLDER}.bak")
    try:
        cluster.wait_for_none(f"{PODS}/store-lab")
    finally:
        lab.run("mv", f"{FOLDER}.bak", FOLDER)
    assert main(cluster.wait_for_pod("store-lab"))["containerID"] != before["containerID"]


def test_a_manifest_on_a_hung_mount_keeps_its_pod_and_others_still_start(lab, node):
    lab.run("mkdir", "/run/share")
    lab.path("/run/share/linked.yaml").write_text(yaml.safe_dump(pod("linked")))
    os.symlink("/run/share/linked.yaml", lab.path(f"{FOLDER}/linked.yaml"))
    before = main(node.wait_for_pod("linked"))
    source = (
        f"import signal, sys; sys.path.insert(0, {str(Path(__file__).parents[2])!r})\n"
        "from tests.support.broken_mounts import hung_mount\n"
        "hung_mount('/run/share'); print('mounted', flush=True); signal.pause()"
    )
    daemon = lab.spawn(sys.executable, "-c", source, log="share")
    try:
        wait_until(lambda: "mounted" in lab.log("share"), "the mount")
        lab.add_manifest("beside", pod("beside"))
        node.wait_for_pod("beside")
        node.wait_for_log("linked.yaml: cannot read it: it does not answer")
    finally:
        daemon.send_signal(signal.SIGKILL)
    lab.add_manifest("later", pod("later"))
    node.wait_for_log("linked.yaml: cannot read it: Transport endpoint is not connected")
    assert main(node.pod("linked")) == before
