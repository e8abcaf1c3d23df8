"""Pods outlive the agent and containerd."""

import random

from nodeagent.testing import LabAgent, is_ready, pod, wait_until

MARKS = "/var/lib/kubelet/marks"


def marking_pod(name, script, **spec):
    """Each run of its container adds a line to a file of that name."""
    container = {"volumeMounts": [{"name": "marks", "mountPath": "/marks"}]} | spec.pop("container", {})
    volumes = [{"name": "marks", "hostPath": {"path": MARKS, "type": "DirectoryOrCreate"}}]
    return pod(name, f"echo run >>/marks/{name}; {script}", container, volumes=volumes, **spec)


def runs(lab):
    return {path.name: len(path.read_text().split()) for path in lab.path(MARKS).iterdir()}


def test_a_kill_changes_no_status(new_lab):
    lab = new_lab()
    agent = LabAgent(lab).start()
    probed = {"readinessProbe": {"tcpSocket": {"port": 80}, "periodSeconds": 1}}
    lab.add_manifest("ready", marking_pod("ready", "httpd -f", container=probed))
    lab.add_manifest("unready", marking_pod("unready", "sleep 86400", container=probed))
    lab.add_manifest("done", marking_pod("done", "true", restartPolicy="Never"))
    agent.wait_for_pod("ready")
    agent.wait_for_pod("unready", lambda pod: pod["status"]["phase"] == "Running")
    agent.wait_for_pod("done", lambda pod: pod["status"]["phase"] == "Succeeded")

    def statuses():
        return {name: pod["status"] for name, pod in agent.pods().items()}

    def unchanged_until_probed():
        assert statuses() == before
        return "Readiness probe failed" in agent.log

    before = statuses()
    for end in (agent.kill, agent.stop):
        end()
        agent.start()
        wait_until(unchanged_until_probed, "a round of probes")
    assert runs(lab) == {"ready": 1, "unready": 1, "done": 1}


def test_a_kill_in_the_middle_of_a_start_doubles_and_fails_nothing(new_lab):
    lab = new_lab()
    agent = LabAgent(lab)
    names = []
    # containerd logs each call as it begins, so the kill lands inside it.
    for call in random.Random(1).sample(
        ["RunPodSandbox for", "CreateContainer within", "StartContainer for"] * 2, 6
    ):
        agent.start()
        for name in names:
            agent.wait_for_pod(name, timeout=60)
        calls = lab.log("containerd").count(call)
        names.append(f"pod-{len(names)}")
        lab.add_manifest(names[-1], marking_pod(names[-1], "sleep 86400", restartPolicy="Never"))
        wait_until(lambda call=call, calls=calls: lab.log("containerd").count(call) > calls, call)
        agent.kill()
    agent.start()
    pods = [agent.wait_for_pod(name, timeout=60) for name in names]
    assert [pod["status"]["containerStatuses"][0]["restartCount"] for pod in pods] == [0] * len(names)
    wait_until(lambda: runs(lab) == dict.fromkeys(names, 1), lambda: f"one run of each, not {runs(lab)}")
    wait_until(lambda: len(lab.ctr("containers", "list", "-q").split()) == 2 * len(names), "no leftovers")


def test_the_agent_waits_for_containerd_and_carries_on_when_it_returns(new_lab):
    lab = new_lab()
    lab.containerd.stop()
    lab.add_manifest("early", marking_pod("early", "sleep 86400"))
    agent = LabAgent(lab).start()
    assert agent.get("/healthz").status == 500
    lab.start_containerd()
    agent.wait_for_pod("early")
    lab.containerd.kill()
    wait_until(lambda: agent.get("/healthz").status == 500, "the loss to show")
    lab.add_manifest("late", marking_pod("late", "sleep 86400"))
    assert is_ready(agent.pod("early"))
    lab.start_containerd()
    agent.wait_for_pod("late")
    wait_until(lambda: runs(lab) == {"early": 1, "late": 1}, "one run of each")
