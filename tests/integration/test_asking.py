"""why, logs, top and status on real containerd, with pods from manifests and from a real API server."""

import pytest

from nodeagent.testing import pod, wait_until
from nodeagent.testing.agent import NODEAGENT
from nodeagent.testing.kube import DEFAULT

TICKS = "i=0; until [ -e /tmp/end ]; do echo tick $i; i=$((i+1)); sleep 0.05; done; echo end"


def failing(output):
    return {"exec": {"command": ["sh", "-c", f"printf '{output}' | tr a-z A-Z; exit 1"]}}


@pytest.fixture(scope="module")
def node(lab, cluster):
    registry = lab.start_registry()
    hungry = {"command": ["tail", "/dev/zero"], "resources": {"limits": {"memory": "16Mi"}}}
    for manifest in (
        pod("crash", "echo no database >&2; exit 3"),
        pod("hungry", container=hungry),
        pod(
            "sick",
            container={"livenessProbe": failing("db down") | {"periodSeconds": 1, "timeoutSeconds": 20}},
        ),
        pod("hooked", container={"lifecycle": {"postStart": failing("no user")}}),
        pod("unpulled", container={"image": f"{registry.address}/absent:1"}),
        pod("busy", "while :; do :; done", container={"resources": {"limits": {"cpu": "50m"}}}),
        pod(
            "ticks",
            TICKS,
            container={"volumeMounts": [{"name": "v", "mountPath": "/tmp"}]},
            volumes=[{"name": "v", "emptyDir": {}}],
            restartPolicy="Never",
        ),
    ):
        lab.add_manifest(manifest["metadata"]["name"], manifest)
    agent = cluster.agent().start()
    cluster.wait_for_node()
    yield agent
    agent.kill()


def why(node, name, cause):
    """All that is said, once the cause is this one."""
    answers = []

    def has_cause():
        answers.append(answer := node.get(f"/nodeagent/v1/why?name={name}"))
        return answer.status == 200 and answer.json()["cause"] == cause and answer.text

    return wait_until(has_cause, lambda: f"{cause}, not {answers[-1].text}", timeout=90)


@pytest.mark.parametrize(
    ("name", "cause", "evidence"),
    [
        ("unpulled", "PullFailed", "the registry does not have it"),
        ("crash", "CrashLoop", "no database"),
        ("hungry", "OOMKilled", "its limit is 16.0 MiB"),
        ("hooked", "HookFailed", "exited with 1: NO USER"),
        ("sick", "ProbeFailed", "exited with 1: DB DOWN"),
        ("busy.yaml", "Healthy", "main started"),
        ("pause", "SandboxImage", "localhost/pause:1"),
    ],
)
def test_why_gives_the_cause_with_its_evidence(node, name, cause, evidence):
    assert evidence in why(node, name, cause)


def test_a_missing_config_map_is_named_until_it_is_made(cluster, node):
    mount = {"volumeMounts": [{"name": "v", "mountPath": "/v"}]}
    cluster.run_pod(
        pod("mounts", container=mount, volumes=[{"name": "v", "configMap": {"name": "settings"}}])
    )
    cluster.run_pod(pod("reads", container={"envFrom": [{"configMapRef": {"name": "settings"}}]}))
    for name, cause in (("mounts", "FailedMount"), ("reads", "CreateContainerConfigError")):
        assert 'configmap \\"settings\\" not found' in why(node, name, cause).lower()
    cluster.create(f"{DEFAULT}/configmaps", {"metadata": {"name": "settings"}})
    assert why(node, "mounts", "Healthy")


def test_top_has_a_rate_on_the_first_call(node):
    node.wait_for_pod("busy", timeout=90)
    rows = [line.split() for line in node.cli("top", "--containers").stdout.splitlines()]
    busy = next(row for row in rows if "busy-lab" in row)
    assert 0 < int(busy[3].removesuffix("m")) < 100
    assert busy[4] == "50m"


def test_followed_logs_have_every_line_and_end_with_the_container(lab, node):
    uid = node.wait_for_pod("ticks", timeout=90)["metadata"]["uid"]
    follower = lab.spawn(*NODEAGENT, "logs", "-f", "ticks", "--socket", node.socket_inside, log="follower")
    wait_until(lambda: "tick 1\n" in lab.log("follower"), "the first lines")
    lab.path(f"/var/lib/kubelet/pods/{uid}/volumes/kubernetes.io~empty-dir/v/end").touch()
    assert follower.wait() == 0
    *ticks, last = lab.log("follower").splitlines()
    assert ticks == [f"tick {number}" for number in range(len(ticks))]
    assert last == "end"


def test_answers_outlast_a_restart_and_tell_of_outages(lab, cluster, node):
    assert "connected (" in node.cli("status").stdout
    node.kill()
    cluster.stop_api_server()
    node.start()
    assert "no database" in why(node, "crash", "CrashLoop")
    wait_until(lambda: node.get("/nodeagent/v1/status").json()["cluster"]["failures"], "a call to fail")
    assert "Cannot " in why(node, "node", "ApiServerUnreachable")
    lab.containerd.stop()
    try:
        assert "Last known" in why(node, "busy", "RuntimeDown")
        status = node.cli("status").stdout
    finally:
        lab.start_containerd()
    assert "not answering" in status
    assert "failing" in status
