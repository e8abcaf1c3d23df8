"""User namespaces, runtime classes and image volumes on each containerd."""

import json
from pathlib import Path

import pytest
import yaml

from nodeagent.lab.blueprint import DROP_INS, MANIFESTS
from nodeagent.lab.images import Padding
from nodeagent.testing import LabAgent, pod, wait_until
from tests.support.lab import MIB
from tests.support.machine import ROOT
from tests.support.versions import each_containerd

UNIT = 65536
FIRST = 100 * 2 * UNIT
SAMPLES = ROOT / "configs"

lab = each_containerd(new_runc=True, crun=True)


@pytest.fixture
def agent(lab):
    """Its pods go after the test."""
    lab.write(f"{DROP_INS}/40-gate.conf", (SAMPLES / "image-volumes/50-image-volumes.conf").read_text())
    agent = LabAgent(lab)
    yield agent
    for manifest in lab.path(MANIFESTS).iterdir():
        manifest.unlink()
    if agent.running:
        wait_until(lambda: not agent.pods(), "the pods to go", 120)
        agent.kill()
    agent.drop_in.unlink(missing_ok=True)


def add_sample(lab, folder):
    manifest = yaml.safe_load((SAMPLES / folder / "pod.yaml").read_text())
    manifest["spec"]["terminationGracePeriodSeconds"] = 0
    lab.add_manifest(manifest["metadata"]["name"], manifest)


def is_held_back(found):
    return found["status"]["phase"] == "Pending" and "reason" in found["status"]


def has_failed(found):
    return found["status"]["phase"] == "Failed"


def container_id(found):
    return found["status"]["containerStatuses"][0]["containerID"].partition("://")[2]


def assert_refused(agent, name, needed):
    status = agent.wait_for_pod(name, is_held_back, 120)["status"]
    assert (status["phase"], status["reason"]) == ("Pending", "UnsupportedFeature")
    assert needed in status["message"] and f" {agent.lab.version}." in status["message"]
    assert agent.lab.ctr("containers", "list", "-q") == ""


def process_of(lab, found):
    """Its folder in the lab's /proc, which we read from the host's user namespace."""
    tasks = dict(line.split()[:2] for line in lab.ctr("tasks", "list").splitlines())
    return lab.path(f"/proc/{tasks[container_id(found)]}")


def first_id(agent, name, after=None):
    def runs(found):
        [status] = found["status"].get("containerStatuses", [{}])
        return status.get("ready") and status["containerID"] != after

    process = process_of(agent.lab, agent.wait_for_pod(name, runs, 120))
    inside, first, length = map(int, (process / "uid_map").read_text().split())
    assert (process / "gid_map").read_text() == (process / "uid_map").read_text()
    assert (inside, length, process.stat().st_uid) == (0, 2 * UNIT, first)
    return first


def test_user_namespaces_are_each_pods_own_or_refused(lab, agent):
    lab.write("/etc/passwd", lab.path("/etc/passwd").read_text() + "kubelet:x:977:977::/:/bin/false\n")
    for name in ("subuid", "subgid"):
        lab.write(f"/etc/{name}", f"kubelet:{FIRST}:{4 * UNIT}\n")
    add_sample(lab, "user-namespaces")
    agent.start(settings={"userNamespaces": {"idsPerPod": 2 * UNIT}})
    if lab.version.startswith("1."):
        assert_refused(agent, "own-users", "containerd 2.0 or later")
        return

    assert first_id(agent, "own-users") == FIRST
    sample = agent.pod("own-users")
    wait_until(lambda: agent.output(sample), "the sample's output")
    volume = Path("/var/lib/kubelet/pods", sample["metadata"]["uid"], "volumes/kubernetes.io~empty-dir/data")
    assert lab.path(volume / "mine").stat().st_uid == 0  # mapped, so that no file has to change hands

    agent.kill()
    lab.write("/var/lib/kubelet/nodeagent/user-namespaces.json", "{")
    lab.add_manifest("second", pod("second", hostUsers=False))
    agent.start()
    assert first_id(agent, "second") == FIRST + 2 * UNIT

    lab.add_manifest("third", pod("third", hostUsers=False))
    agent.wait_for_log("all 2 ranges of 131072 IDs are taken", 60)
    sandbox_id = json.loads(lab.ctr("containers", "info", container_id(sample)))["Spec"]["annotations"][
        "io.kubernetes.cri.sandbox-id"
    ]
    lab.ctr("tasks", "kill", "--signal=KILL", sandbox_id)
    assert first_id(agent, "own-users", after=f"containerd://{container_id(sample)}") == FIRST
    lab.remove_manifest("own-users")
    assert first_id(agent, "third") == FIRST


def test_image_volumes_are_mounted_and_in_use_or_refused(lab, agent):
    add_sample(lab, "image-volumes")
    agent.start(settings={"imageMinimumGCAge": "1s"})
    if lab.version.startswith("1."):
        assert_refused(agent, "image-volume", "containerd 2.1 or later")
        return

    data = lab.start_registry().push("data:1", padding=[Padding(MIB, "data")])
    mounting = {"volumeMounts": [{"name": "data", "mountPath": "/data"}]}
    volumes = [{"name": "data", "image": {"reference": data.name, "pullPolicy": "Always"}}]
    script = "cat /data/padding-* | wc -c; touch /data/new 2>&1"
    lab.add_manifest("job", pod("job", script, mounting, volumes=volumes, restartPolicy="Never"))
    part = {"volumeMounts": [{"name": "data", "mountPath": "/data", "subPath": "etc"}]}
    lab.add_manifest("part", pod("part", container=part, volumes=volumes))
    lab.add_manifest("mapped", pod("mapped", container=mounting, volumes=volumes, hostUsers=False))
    if lab.version == "2.1":
        assert "containerd 2.2" in agent.wait_for_pod("part", is_held_back, 120)["status"]["message"]
    else:
        mounted = container_id(agent.wait_for_pod("part", timeout=120))
        assert (
            lab.ask(lambda runtime: runtime.exec(mounted, ["ls", "/data"], 10)).stdout == b"group\npasswd\n"
        )
    agent.wait_for_pod("mapped", timeout=60)
    job, sample = agent.wait_for_pod("job", has_failed, 120), agent.wait_for_pod("image-volume", timeout=120)
    wait_until(lambda: "touch" in agent.output(job), "the job's output")
    assert agent.output(job) == f"{MIB}\ntouch: /data/new: Read-only file system\n"
    assert job["status"]["containerStatuses"][0]["volumeMounts"] == mounting["volumeMounts"]
    wait_until(lambda: agent.output(sample) == "group\npasswd\n", "the sample's output")

    [image] = [each for each in agent.cli_json("images")["images"] if each["id"] == data.id]
    assert (image["state"], image["reason"]) == ("InUse", "used by pod default/job-lab")


def test_runtime_class_chooses_the_handler_and_adds_its_overhead(lab, cluster):
    light, sample = yaml.safe_load_all((SAMPLES / "runtime-classes/crun.yaml").read_text())
    agent = cluster.agent().start()
    try:
        cluster.create("/apis/node.k8s.io/v1/runtimeclasses", light)
        cluster.run_pod(pod("plain"))
        wait_until(lambda: cluster.request("POST", *bound(sample))[0] == 201, "the class to be known")
        crun, plain = (cluster.wait_for_pod(name, timeout=120) for name in ("under-crun", "plain"))
        for program, found in (("crun", crun), ("runc", plain)):
            state = lab.run(program, "--root=/run/containerd/runc/k8s.io", "state", container_id(found))
            assert json.loads(state.stdout)["status"] == "running"
        names = ("memory/kubepods/{}/memory.limit_in_bytes", "kubepods/{}/memory.max")
        limits = [lab.path("/sys/fs/cgroup") / name.format(f"pod{crun['metadata']['uid']}") for name in names]
        assert [int(path.read_text()) for path in limits if path.exists()] == [48 * MIB]
    finally:
        agent.kill()


def bound(manifest):
    return "/api/v1/namespaces/default/pods", manifest | {"spec": manifest["spec"] | {"nodeName": "lab"}}
