"""The pod fields behind feature gates, with those gates on, before a real API server."""

import pytest
import yaml

from nodeagent.lab.blueprint import DROP_INS
from nodeagent.testing import pod, wait_until
from tests.support.machine import ROOT

SAMPLES = ROOT / "configs" / "gated-fields"
SETTINGS = (SAMPLES / "50-gated-fields.conf").read_text()
API_SERVER_FLAGS = (
    "--feature-gates=" + ",".join(f"{gate}=true" for gate in yaml.safe_load(SETTINGS)["featureGates"]),
)
MOUNT = {"volumeMounts": [{"name": "v", "mountPath": "/v"}]}


@pytest.fixture(scope="module")
def node(lab, cluster):
    lab.write(f"{DROP_INS}/50-gated-fields.conf", SETTINGS)
    agent = cluster.agent().start()
    cluster.wait_for_node()
    yield agent
    agent.kill()


def main(found):
    return found["status"].get("containerStatuses", [{}])[0]


def has_succeeded(found):
    return found["status"]["phase"] == "Succeeded"


def test_the_sample_runs_and_containerd_is_said_to_ignore_its_stop_signal(cluster, node):
    cluster.run_pod(yaml.safe_load((SAMPLES / "pod.yaml").read_text()))
    found = cluster.wait_for_pod("gated-fields", has_succeeded)
    assert node.output(found) == "hello from worker.example.com\n"
    assert (main(found)["restartCount"], main(found).get("stopSignal")) == (1, None)
    (event,) = wait_until(
        lambda: [each for each in cluster.events("gated-fields") if each["type"] == "Warning"], "the event"
    )
    assert event["reason"] == "FieldIgnored" and "not SIGUSR1" in event["message"]
    assert "not SIGUSR1" in " ".join(node.cli("why", "gated-fields").stdout.split())


def test_an_env_file_leads_neither_out_of_its_volume_nor_into_a_wait(lab, cluster, node):
    lab.write("/run/outside.env", "KEY=of the node\n")
    scripts = {
        "link": "ln -s /run/outside.env /v/env",
        "pipe": "mkfifo /v/env",
        "sparse": f"dd of=/v/env bs=1 count=0 seek={1 << 40}",
    }
    source = {"fileKeyRef": {"volumeName": "v", "path": "env", "key": "KEY"}}
    for name, script in scripts.items():
        writer = pod("", script, MOUNT | {"name": "write"})["spec"]["containers"]
        variable = {"env": [{"name": "KEY", "valueFrom": source}]}
        volumes = [{"name": "v", "emptyDir": {}}]
        cluster.run_pod(pod(name, container=variable, initContainers=writer, volumes=volumes))

    def waiting(found):
        state = main(found).get("state", {}).get("waiting", {})
        return state.get("reason") == "CreateContainerConfigError" and state["message"]

    for name, cause in (
        ("link", "No such file"),
        ("pipe", "Not a regular file"),
        ("sparse", "line 1 has 64 KiB"),
    ):
        message = waiting(cluster.wait_for_pod(name, waiting))
        assert message.startswith(f"couldn't parse env file: env in volume v: {cause}")
