"""The settings for reserved cgroups, qosReserved and memory QoS."""

import pytest

from nodeagent.config.load import load
from nodeagent.config.settings import ReservedCgroup

ALL = """
featureGates: {QOSReserved: true, MemoryQoS: true}
qosReserved: {memory: 0%}
memoryThrottlingFactor: 0.5
enforceNodeAllocatable: [system-reserved, kube-reserved-compressible]
systemReserved: {memory: 1Mi, pid: "9"}
systemReservedCgroup: /system
kubeReserved: {cpu: 200m, memory: 1Mi}
kubeReservedCgroup: /kube
kubeletCgroups: /agent
"""


def test_they_are_acted_on_without_a_warning(files):
    loaded = load([*files(ALL), "--runtime-cgroups=/runtime"])
    cgroups = loaded.settings.cgroups
    assert not loaded.warnings
    assert (cgroups.qos_reserved_percent, cgroups.memory_throttling_factor) == (0, 0.5)
    assert cgroups.reserved_cgroups == (
        ReservedCgroup("system", "/system", memory=1 << 20, pids=9),
        ReservedCgroup("kube", "/kube", compressible=True, millicores=200),
    )


def test_an_enforced_reservation_that_is_empty_is_marked(files):
    loaded = load(files("enforceNodeAllocatable: [kube-reserved]\nkubeReservedCgroup: /kube"))
    assert loaded.settings.cgroups.reserved_cgroups == (ReservedCgroup("kube", "/kube", is_empty=True),)


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("qosReserved: {memory: 50%}", "without the feature gate QOSReserved"),
        ("memoryThrottlingFactor: 0.5", "without the feature gate MemoryQoS"),
        ("kubeReservedCgroup: /kube", "Add kube-reserved to enforceNodeAllocatable"),
        ("systemCgroups: /system\ncgroupRoot: /", "no process is moved into it"),
    ],
)
def test_one_that_does_less_than_it_seems_is_warned_of(files, line, words):
    loaded = load(files(line))
    (warning,) = loaded.warnings
    cgroups = loaded.settings.cgroups
    assert words in str(warning)
    assert (cgroups.qos_reserved_percent, cgroups.memory_throttling_factor) == (None, None)
