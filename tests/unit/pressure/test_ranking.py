import pytest

from nodeagent.config.settings import EvictionSettings, Threshold
from nodeagent.model.causes import ThresholdCrossed
from nodeagent.pressure.admission import admit
from nodeagent.pressure.ranking import EvictionCandidate, failure_for, is_protected, rank
from nodeagent.pressure.signals import SignalObservation
from nodeagent.pressure.thresholds import MetThreshold, Rule
from tests.support.pods import container, make_pod

EVICTABLE = EvictionSettings(evict_static_pods=True)
BURSTABLE = {"containers": [container(resources={"requests": {"cpu": "1"}})]}
TOLERANT = {"tolerations": [{"key": "node.kubernetes.io/memory-pressure", "operator": "Exists"}]}


def candidate(name, usage, request=0, priority=0, **spec):
    return EvictionCandidate(make_pod(name, priority=priority, **spec), usage, request)


def breach(grace=0):
    rule = Rule("memory.available", "soft" if grace else "hard", Threshold("1Ki", 1024), grace)
    return MetThreshold(rule, SignalObservation(rule.signal, 10, 4096), 0, True)


def names(ranked):
    return [each.pod.metadata.name.removesuffix("-node") for each in ranked]


ORDER = [
    (candidate("unmeasured", None, priority=99), "it has no stats, unlike the next, default/low-node"),
    (candidate("low", 11, 10, priority=-1), "it has a lower priority than"),
    (candidate("far-over", 50, 10), "it is further over its request than"),
    (candidate("large", 900, 899), "it uses more than it requests, unlike"),
    (candidate("within", 900, 900, priority=-5), "No other pod may be evicted"),
]


def test_memory_ranks_by_stats_then_request_then_priority_then_excess():
    expected = [each for each, _ in ORDER]
    assert names(rank(reversed(expected), "memory")) == names(expected)


@pytest.mark.parametrize("place", range(len(ORDER)))
def test_the_message_gives_the_key_that_decided(place):
    message = failure_for(breach(), [each for each, _ in ORDER[place:]], EVICTABLE).message
    assert ORDER[place][1] in message
    assert "memory.available fell below the hard threshold of 1Ki (10 B available, 1.0 KiB needed)" in message


def test_pids_rank_by_priority_and_then_by_processes():
    pods = [candidate("important", 900, priority=1), candidate("few", 2), candidate("many", 9)]
    assert names(rank(pods, "pids")) == ["many", "few", "important"]


@pytest.mark.parametrize(
    ("soft_grace", "most", "own", "expected"),
    [(0, 60, 30, 1), (5, 60, 30, 30), (5, 20, 30, 20), (5, 0, 30, 1), (5, -1, 45, 45)],
)
def test_grace(soft_grace, most, own, expected):
    ranked = [candidate("web", 1, terminationGracePeriodSeconds=own)]
    assert failure_for(breach(soft_grace), ranked, EvictionSettings(max_pod_grace=most)).grace == expected


@pytest.mark.parametrize(
    ("spec", "settings", "protected"),
    [
        ({}, EvictionSettings(), True),
        ({}, EVICTABLE, False),
        ({"priority": 1_999_999_999}, EVICTABLE, False),
        ({"priority": 2_000_000_000}, EVICTABLE, True),
        ({"priorityClassName": "system-node-critical"}, EVICTABLE, True),
        ({"priorityClassName": "system-cluster-critical"}, EVICTABLE, True),
    ],
)
def test_which_static_pods_are_protected(spec, settings, protected):
    pod = make_pod("web", **spec)
    assert is_protected(pod, settings) == protected
    assert (admit(pod, {"DiskPressure": "full"}, settings) is None) == protected


@pytest.mark.parametrize(
    ("conditions", "spec", "admitted"),
    [
        ((), {}, True),
        (("MemoryPressure",), {}, False),
        (("MemoryPressure",), BURSTABLE, True),
        (("MemoryPressure",), TOLERANT, True),
        (("MemoryPressure", "DiskPressure"), BURSTABLE, False),
        (("PIDPressure",), BURSTABLE, False),
    ],
)
def test_admission_under_pressure(conditions, spec, admitted):
    crossed = ThresholdCrossed("nodefs.available", "hard", "10%", "/")
    rejection = admit(make_pod("web", **spec), dict.fromkeys(conditions, crossed), EVICTABLE)
    assert (rejection and rejection.reason) == (None if admitted else "Evicted")
