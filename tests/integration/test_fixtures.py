"""The fixtures that the package gives to other people's tests."""

import re

import pytest

from nodeagent.testing import LabAgent, pod
from nodeagent.testing.kube import DEFAULT
from tests.support.machine import ROOT

# The manual's example is a test as it stands.
exec(re.findall(r"```python\n(import pytest.*?)```", (ROOT / "docs/python.md").read_text(), re.DOTALL)[0])


@pytest.mark.nodeagent_lab(image_disk=128 << 20)
def test_a_lab_has_the_options_of_its_mark_and_its_agent_a_client(nodeagent_lab):
    nodeagent_lab.add_manifest("web", pod("web", "echo hello; sleep 86400"))
    agent = LabAgent(nodeagent_lab).start(settings={"nodeagent": {"allowPressureOverrides": True}})
    agent.wait_for_pod("web")
    assert agent.client.status().filesystems.layout == "dedicated-image"
    assert [each.name for each in agent.client.pods().pods] == ["web-lab"]
    assert [each.value for each in agent.client.set_pressure({"pid.available": "90%"}, 60).overrides] == [
        "90%"
    ]
    assert agent.client.clear_pressure().overrides == ()


def test_a_cluster_schedules_a_pod_onto_its_node(nodeagent_cluster):
    nodeagent_cluster.create(f"{DEFAULT}/pods", pod("web"))
    assert nodeagent_cluster.wait_for_pod("web")["spec"]["nodeName"] == "lab"
