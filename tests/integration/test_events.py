"""Our Events against those that the real kubelet gave for the same pods. See tests/support/events/."""

import pytest

from nodeagent.host.cgroup_tree import CgroupTree
from tests.support.events import pods, recorded
from tests.support.events.node import play_node
from tests.support.events.play import has_reasons
from tests.support.parity.side import OURS, started
from tests.support.versions import own_version_only

PODS, NODE = recorded.load("pods"), recorded.load("node")
# These are in tests/cases/differences/events.yaml.
ONLY_THE_KUBELET, ONLY_OURS = {"InvalidDiskCapacity"}, {"ConfigWarning", "RuntimeProblem"}
BY_MACHINE = {"CgroupV1", "PossibleMemoryBackedVolumesOnDisk"}
QUOTING_CONTAINERD = {"no-such-user"}  # whose words have changed since


@pytest.fixture(scope="module")
def of_pods():
    def is_over(name, events):
        return has_reasons(events, pods.SCENES[name].last) and not recorded.missing(PODS[name], events)

    with started(OURS) as side:
        return recorded.play_pods(side, pods.SCENES, is_over)


@pytest.mark.parametrize(
    "name",
    [pytest.param(name, marks=[own_version_only] * (name in QUOTING_CONTAINERD)) for name in pods.SCENES],
)
def test_a_pod_has_the_kubelets_events_and_no_others(of_pods, name):
    events = of_pods[name]
    assert recorded.missing(PODS[name], events) == [], recorded.seen(events)
    own = ["LifecycleHTTPFallback"] if name == "https-hook" else []
    assert [each.reason for each in recorded.extra(PODS[name], events)] in ([], own)


def test_the_node_has_the_kubelets_events_and_so_have_the_pods_that_it_holds_up_or_refuses():
    with started(OURS) as side:
        played = play_node(side)
    assert played.keys() == NODE.keys()
    for name, events in played.items():
        lacking, added = recorded.missing(NODE[name], events), recorded.extra(NODE[name], events)
        assert [each for each in lacking if each.reason not in ONLY_THE_KUBELET | BY_MACHINE] == [], (
            recorded.seen(events)
        )
        assert [each for each in added if each.reason not in ONLY_OURS | BY_MACHINE] == []
    assert ("CgroupV1" in {event["reason"] for event in played["lab"]}) == (
        CgroupTree.discover().version == 1
    )
