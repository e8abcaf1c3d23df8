import pytest
from msgspec.structs import replace

from nodeagent.config.settings import CgroupSettings
from nodeagent.host.cgroup_values import CgroupLimits
from nodeagent.host.seam import MachineFacts
from nodeagent.pods import resources
from tests.support.pods import make_pod
from tests.support.sim import GIB, MIB

MACHINE = MachineFacts(2, 2014128 << 10, GIB, 32768, 0, 2, "amd64", "6.1")
DEFAULTS = CgroupSettings()
BURSTABLE = {"requests": {"cpu": "50m", "memory": "32Mi"}, "limits": {"cpu": "200m", "memory": "64Mi"}}
GUARANTEED = {"limits": {"cpu": "500m", "memory": "64Mi"}}


def asking(*each, **spec):
    containers = [{"name": f"c{index}", "resources": asked} for index, asked in enumerate(each)]
    return make_pod("web", containers=containers, **spec)


def init(name, asked, sidecar=False):
    return {"name": name, "resources": asked} | ({"restartPolicy": "Always"} if sidecar else {})


def from_the_api_server(pod):
    annotations = {"kubernetes.io/config.source": "api"}
    return replace(pod, metadata=replace(pod.metadata, annotations=annotations))


def request(pod, settings=DEFAULTS, machine=MACHINE, swap_accounted=True):
    return resources.container_resources(pod, pod.spec.containers[0], settings, machine, swap_accounted)


@pytest.mark.parametrize(
    ("each", "expected"),
    [
        ([{}], "BestEffort"),
        ([{"requests": {"cpu": "0", "ephemeral-storage": "1Gi"}}], "BestEffort"),
        ([GUARANTEED], "Guaranteed"),
        ([GUARANTEED | {"requests": {"cpu": 0.5, "memory": 64 * MIB}}], "Guaranteed"),
        ([GUARANTEED | {"requests": {"cpu": "0"}}], "Burstable"),
        ([GUARANTEED, {}], "Burstable"),
        ([{"limits": {"cpu": "1"}}], "Burstable"),
    ],
)
def test_qos_class(each, expected):
    assert resources.qos_class(asking(*each).spec) == expected


def test_an_init_container_without_limits_makes_a_pod_burstable_and_unlimited():
    spec = asking(GUARANTEED, initContainers=[init("first", {})]).spec
    assert resources.qos_class(spec) == "Burstable"
    assert resources.pod_cgroup_limits(spec, DEFAULTS, MACHINE) == CgroupLimits(cpu_shares=512)


def test_an_init_container_counts_with_the_sidecars_before_it_only():
    side = init("side", {"requests": {"cpu": "100m", "memory": 5}}, sidecar=True)
    once = init("once", {"requests": {"cpu": "300m", "memory": 1}})
    main = {"requests": {"cpu": "1m", "memory": 10}}
    assert resources.pod_requests(asking(main, initContainers=[side, once]).spec) == {
        "cpu": 400,
        "memory": 15,
    }
    assert resources.pod_requests(asking(main, initContainers=[once, side]).spec) == {
        "cpu": 300,
        "memory": 15,
    }


@pytest.mark.parametrize(
    ("asked", "shares", "quota", "memory", "score"),
    [
        ({}, 2, 0, 0, 1000),
        (GUARANTEED, 512, 50000, 64 * MIB, -997),
        (BURSTABLE, 51, 20000, 64 * MIB, 984),
        ({"requests": {"cpu": "1m", "memory": "16Mi"}, "limits": {"cpu": "5m"}}, 2, 1000, 0, 992),
        ({"requests": {"cpu": "300"}}, 262144, 0, 0, 999),
        ({"requests": {"memory": "1Ti"}}, 2, 0, 0, 3),
    ],
)
def test_a_container_gets_the_kubelets_values(asked, shares, quota, memory, score):
    got = request(asking(asked))
    assert (got.cpu_shares, got.cpu_quota, got.memory_limit, got.oom_score_adj) == (
        shares,
        quota,
        memory,
        score,
    )


def test_a_sidecar_is_not_killed_before_the_smallest_container_that_it_serves():
    sizes = [{"requests": {"memory": size}} for size in ("32Mi", "512Mi")]
    pod = asking(*sizes, initContainers=[init("side", {}, sidecar=True), init("once", {})])
    assert [resources.oom_score_adj(pod, each, MACHINE.memory) for each in pod.spec.init_containers] == [
        984,
        999,
    ]


def test_a_node_critical_static_pod_is_killed_last():
    assert request(asking({}, priorityClassName="system-node-critical")).oom_score_adj == -997
    assert request(asking({}, priorityClassName="system-cluster-critical")).oom_score_adj == 1000


def test_quota_and_pids_follow_the_settings():
    pod = asking(BURSTABLE)
    short = resources.pod_cgroup_limits(
        pod.spec, CgroupSettings(cfs_period_us=50_000, pod_pids_limit=9), MACHINE
    )
    assert short == CgroupLimits(51, 10_000, 50_000, 64 * MIB, 9)
    assert resources.pod_cgroup_limits(pod.spec, CgroupSettings(cfs_quota=False), MACHINE).cpu_quota is None
    assert request(pod, CgroupSettings(cfs_quota=False)).cpu_quota == 0


@pytest.mark.parametrize(("asked", "period"), [(BURSTABLE, 50_000), ({}, 100_000)])
def test_only_a_pod_with_a_cpu_limit_gets_the_period_even_without_quotas(asked, period):
    settings = CgroupSettings(cfs_quota=False, cfs_period_us=50_000)
    assert resources.pod_cgroup_limits(asking(asked).spec, settings, MACHINE).cpu_period == period


def test_only_files_that_the_kernel_has_are_asked_for():
    pod, old = asking(BURSTABLE), replace(MACHINE, cgroup_version=1)
    assert request(pod).unified == {"memory.oom.group": "1", "memory.swap.max": "0"}
    assert request(pod, CgroupSettings(single_process_oom_kill=True), swap_accounted=False).unified == {}
    assert (request(pod, machine=old).unified, request(pod, machine=old).memory_swap_limit) == ({}, 64 * MIB)
    assert request(pod, machine=old, swap_accounted=False).memory_swap_limit == 0


def test_limited_swap_goes_only_to_ordinary_containers_that_may_outgrow_their_request():
    def swap(pod):
        machine = replace(MACHINE, memory=4 * GIB)
        return int(request(pod, CgroupSettings(limited_swap=True), machine).unified["memory.swap.max"])

    assert swap(from_the_api_server(asking(BURSTABLE))) == 8 * MIB
    assert swap(asking(BURSTABLE)) == 0
    for asked in ({}, GUARANTEED, {"limits": {"memory": "1Gi"}}):
        assert swap(from_the_api_server(asking(asked))) == 0
