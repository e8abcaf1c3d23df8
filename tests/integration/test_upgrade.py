"""The pods of a release go on under today's code. The release comes from the git history."""

import subprocess
import sys

import pytest

from nodeagent.testing import pod, wait_until
from nodeagent.testing.kube import DEFAULT
from tests.support.machine import ROOT

RELEASES = ("f3db6c0",)
MARKS = "/var/lib/kubelet/marks"


@pytest.fixture(params=RELEASES)
def release(request, lab):
    """The command that runs it in the lab."""
    archive = subprocess.run(["git", "-C", ROOT, "archive", request.param, "nodeagent"], capture_output=True)
    if archive.returncode:
        pytest.skip(f"this checkout's history does not reach {request.param}")
    folder = f"/run/releases/{request.param}"
    lab.run("mkdir", "-p", folder)
    lab.run("tar", "-x", "-C", folder, stdin=archive.stdout)
    python = ("env", "-C", folder, sys.executable)
    assert lab.run(*python, "-c", "import nodeagent; print(nodeagent.__file__)").stdout.startswith(folder)
    return (*python, "-m", "nodeagent")


def marking(name, script="httpd -f", container=None, volume=None, **spec):
    """Each run of its container adds a line to a file of that name."""
    volumes = [{"name": "marks", "hostPath": {"path": MARKS, "type": "DirectoryOrCreate"}}]
    volumes += [{"name": "data", **(volume or {"emptyDir": {"medium": "Memory"}})}]
    mounts = [{"name": name, "mountPath": f"/{name}"} for name in ("marks", "data")]
    mounts += [{"name": "data", "mountPath": "/part", "subPath": "key"}]
    container = {"volumeMounts": mounts} | (container or {})
    return pod(name, f"echo run >>/marks/{name}; {script}", container, volumes=volumes, **spec)


def in_phase(phase):
    return lambda found: found["status"]["phase"] == phase


def test_an_upgrade_restarts_no_pod(lab, cluster, release):
    agent = cluster.agent()
    todays, agent.program = agent.program, release
    agent.start()
    probe = {"tcpSocket": {"port": 80}, "periodSeconds": 1, "initialDelaySeconds": 2}
    hook = {"postStart": {"exec": {"command": ["sh", "-c", "echo run >>/marks/hook"]}}}
    helper = pod("")["spec"]["containers"][0]
    inits = [
        helper | {"name": "init", "command": ["true"]},
        helper | {"name": "side", "restartPolicy": "Always"},
    ]
    # Fields behind gates that are off. Without spec.os, a stopSignal is not even valid.
    from_file = {"name": "A", "valueFrom": {"fileKeyRef": {"volumeName": "data", "path": "env", "key": "A"}}}
    gated = {"lifecycle": {"stopSignal": "SIGUSR1"}, "env": [from_file], "restartPolicyRules": [{}]}
    static = [
        marking("gated", container=gated, hostnameOverride="other"),
        marking("probed", container={"readinessProbe": probe, "livenessProbe": probe}),
        marking("hooked", container={"lifecycle": hook}, initContainers=inits),
        marking("done", "true", restartPolicy="Never"),
        marking("overdue", activeDeadlineSeconds=8),
    ]
    for manifest in static:
        lab.add_manifest(manifest["metadata"]["name"], manifest)
    cluster.create(f"{DEFAULT}/configmaps", {"metadata": {"name": "map"}, "data": {"key": "old"}})
    limits = {"resources": {"limits": {"cpu": "200m", "memory": "50Mi"}}}
    cluster.run_pod(marking("mapped", container=limits, volume={"configMap": {"name": "map"}}))
    cluster.run_pod(marking("failed", "false", restartPolicy="Never"))
    gated_uid = agent.wait_for_pod("gated")["metadata"]["uid"]  # the API server refuses its mirror pod
    for name in ("probed-lab", "hooked-lab", "mapped"):
        cluster.wait_for_pod(name)
    for name, phase in (("done-lab", "Succeeded"), ("overdue-lab", "Failed"), ("failed", "Failed")):
        cluster.wait_for_pod(name, in_phase(phase))

    def tasks():
        return sorted(line for line in lab.ctr("tasks", "list").splitlines() if "RUNNING" in line)

    def shown():
        return {
            found["metadata"]["uid"]: (
                [status.get(field) for field in ("phase", "reason", "startTime")],
                [(each["containerID"], each["restartCount"], each["ready"]) for each in containers],
            )
            for found in cluster.get(f"{DEFAULT}/pods")["items"]
            for status in [found["status"]]
            for containers in [status.get("initContainerStatuses", []) + status["containerStatuses"]]
        }

    wait_until(lambda: len(tasks()) == 9, "four sandboxes and five containers")
    tasks_before, shown_before = tasks(), shown()
    agent.stop()
    agent.program = todays
    agent.start()

    # Once it has done all this, the new agent has been through every pod.
    cluster.patch(f"{DEFAULT}/configmaps/map", {"data": {"key": "new"}})
    wait_until(lambda: cluster.kubectl("exec", "mapped", "--", "cat", "/data/key").stdout == "new", "the map")
    lab.add_manifest("later", marking("later", container={"readinessProbe": probe}))
    cluster.wait_for_pod("later-lab")
    lab.remove_manifest("later")
    cluster.wait_for_none(f"{DEFAULT}/pods/later-lab")
    wait_until(lambda: len(tasks()) == 9, "the later pod to go")
    assert (tasks(), shown()) == (tasks_before, shown_before)
    assert cluster.kubectl("exec", "mapped", "--", "cat", "/part").stdout == "old"
    runs = {path.name: len(path.read_text().split()) for path in lab.path(MARKS).iterdir()}
    names = ("gated", "probed", "hooked", "hook", "done", "overdue", "mapped", "failed", "later")
    assert runs == dict.fromkeys(names, 1)
    assert agent.wait_for_pod("gated")["metadata"]["uid"] == gated_uid
    assert "StateDamaged" not in agent.log

    for manifest in static:
        lab.remove_manifest(manifest["metadata"]["name"])
    for name in ("mapped", "failed"):
        cluster.delete(f"{DEFAULT}/pods/{name}")
    wait_until(lambda: not cluster.get(f"{DEFAULT}/pods")["items"], "the pods to go")
    wait_until(lambda: not any(lab.path("/var/lib/kubelet/pods").iterdir()), "their folders to go")
    assert tasks() == []
