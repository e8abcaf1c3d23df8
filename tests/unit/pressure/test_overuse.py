"""The opening of an eviction's message is the kubelet's."""

import pytest

from nodeagent.cluster.kubelet_events import kubelet_events
from nodeagent.config.settings import EvictionSettings
from nodeagent.config.syntax import parse_threshold
from nodeagent.model.quantity import to_units
from nodeagent.pressure.overuse import quantities
from nodeagent.pressure.ranking import EvictionCandidate, failure_for
from nodeagent.pressure.signals import SignalObservation
from nodeagent.pressure.thresholds import MetThreshold, Rule
from nodeagent.sim.programs import Behaviour
from tests.support.pods import container, make_pod
from tests.support.pressure import NODE, pressure_node
from tests.support.sim import simulated
from tests.support.sim_agent import is_finished

MIB = 1 << 20


def breach(signal, threshold, available):
    rule = Rule(signal, "hard", parse_threshold(threshold))
    return MetThreshold(rule, SignalObservation(signal, available, 100 * MIB), 0, True)


def message(signal, usage, containers, **spec):
    members = [container(), container("modest", resources={"requests": {"memory": "0.5Mi"}})]
    first = EvictionCandidate(make_pod("web", containers=members, **spec), usage, containers=containers)
    return failure_for(breach(signal, "30Mi", 28 * MIB), [first], EvictionSettings()).message


@pytest.mark.parametrize(
    ("signal", "threshold", "available", "expected"),
    [
        ("nodefs.available", "25%", 2048, ("25Mi", "2Ki")),
        ("memory.available", "1024Mi", 3000, ("1Gi", "3000")),
        ("memory.available", "5000000", 0, ("5M", "0")),
        ("pid.available", "10000", 2048, ("10k", "2048")),
    ],
)
def test_amounts_are_spelled_as_quantities(signal, threshold, available, expected):
    assert quantities(breach(signal, threshold, available)) == expected


def test_only_containers_over_their_requests_are_named():
    assert message("memory.available", 9 * MIB, {"main": 8248 << 10, "modest": MIB // 2}).startswith(
        "The node was low on resource: memory. Threshold quantity: 30Mi, available: 28Mi. Container main was"
        " using 8248Ki, request is 0, has larger consumption of memory. memory.available fell below"
    )
    assert "Container modest was using 1Mi, request is 512Ki," in message(
        "memory.available", MIB, {"modest": MIB}
    )
    assert "was using" not in message("nodefs.inodesFree", 900, {"main": 900})


def test_a_pod_that_requests_memory_as_a_whole_is_named_first():
    text = message("memory.available", 9 * MIB, {"main": MIB}, resources={"requests": {"memory": "2Mi"}})
    assert (
        "28Mi. Pod web-node was using 9Mi, request is 2Mi, has larger consumption of memory. Container"
        in text
    )


@simulated
async def test_the_event_of_an_eviction_has_the_kubelets_annotations(world):
    node = await pressure_node(world, hard={"nodefs.available": "10%"})
    await node.run("web", Behaviour(written=8 * MIB))
    node.leave(NODE, 5)
    await node.until("web", is_finished)
    (entry,) = (each for each in node.core.journal.events() if each.reason == "Evicted")
    (event,) = kubelet_events(entry, None, "node")
    usage = event.annotations["offending_containers_usage"]
    assert 8 * MIB <= to_units(usage) < 9 * MIB
    assert f"Container main was using {usage}," in event.message
    assert event.annotations == {
        "offending_containers": "main",
        "offending_containers_usage": usage,
        "starved_resource": "ephemeral-storage",
    }
