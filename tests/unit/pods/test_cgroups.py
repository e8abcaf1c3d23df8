import pytest
from msgspec.structs import replace

from nodeagent.host.cgroup_values import CgroupLimits
from nodeagent.pods.cgroups import PodCgroups
from tests.support.pods import make_pod
from tests.support.sim import GIB, simulated

RESERVED = {"millicores": 500, "memory": GIB, "pids": 768}


def burstable(name, cpu):
    return make_pod(name, containers=[{"resources": {"requests": {"cpu": cpu}}}])


async def started(world, driver="cgroupfs"):
    cgroups = PodCgroups(world.host, world.settings, driver)
    await cgroups.start()
    return cgroups


def limits(world, *name):
    return world.host.cgroups("cgroupfs").limits(name)


def shares(world):
    return limits(world, "kubepods", "burstable").cpu_shares


@simulated
async def test_kubepods_gets_the_capacity_less_what_is_reserved(world):
    world.configure(cgroups={"reserved": RESERVED})
    await started(world)
    assert limits(world, "kubepods") == CgroupLimits(3584, memory=7 * GIB, pids=32000)
    assert limits(world, "kubepods", "besteffort") == limits(world, "kubepods", "burstable") == CgroupLimits()


@simulated
async def test_without_enforcement_kubepods_gets_the_capacity(world):
    world.configure(cgroups={"reserved": RESERVED, "enforce_allocatable": False})
    await started(world)
    assert limits(world, "kubepods") == CgroupLimits(4096, memory=8 * GIB, pids=32768)


@simulated
async def test_kubepods_grows_with_the_machine_before_a_pod_starts_and_never_shrinks(world):
    cgroups, machine = await started(world), world.host.machine
    machine.facts = replace(machine.facts, cpus=8, memory=16 * GIB, max_pids=1000)
    await cgroups.ensure(burstable("a", "200m"))
    assert limits(world, "kubepods") == CgroupLimits(8192, memory=16 * GIB, pids=32768)


@simulated
async def test_reserving_all_memory_is_refused_before_any_limit_is_written(world):
    world.configure(cgroups={"reserved": {"memory": 8 * GIB}})
    with pytest.raises(OSError, match="reserve less"):
        await started(world)
    assert world.host.machine.cgroups == {}


@simulated
async def test_burstable_shares_follow_the_sum_of_its_pods_requests(world):
    cgroups, first, second = await started(world), burstable("a", "200m"), burstable("b", "500m")
    guaranteed = make_pod("g", containers=[{"resources": {"limits": {"cpu": "1", "memory": "1Gi"}}}])
    for pod in (first, second, second, guaranteed):
        await cgroups.ensure(pod)
    assert shares(world) == 716
    assert cgroups.parent(guaranteed) == f"/kubepods/pod{guaranteed.uid}"
    await cgroups.remove(second.uid)
    assert shares(world) == 204
    assert world.host.cgroups("cgroupfs").children(("kubepods", "burstable")) == [
        ("kubepods", "burstable", f"pod{first.uid}")
    ]


@simulated
async def test_a_restart_does_not_lower_the_shares_of_running_pods(world):
    before, pods = await started(world), [burstable(name, "500m") for name in "abc"]
    for pod in pods:
        await before.ensure(pod)
    after = await started(world)
    await after.ensure(pods[0])
    assert shares(world) == 1536
    await after.adopt(pods[:2])
    assert shares(world) == 1024


@simulated
async def test_a_cgroup_root_keeps_its_own_limits_and_holds_the_tree(world):
    world.host.cgroups("systemd").ensure(("nodes",), CgroupLimits(memory=GIB))
    world.configure(cgroups={"root": "/nodes"})
    cgroups, pod = await started(world, "systemd"), make_pod("web")
    assert cgroups.parent(pod).endswith(f"/nodes-kubepods-besteffort-pod{pod.uid}.slice")
    assert world.host.cgroups("systemd").limits(("nodes",)) == CgroupLimits(memory=GIB)


@simulated
async def test_a_cgroup_root_that_does_not_exist_is_named_as_the_cause(world):
    world.configure(cgroups={"root": "/nodes"})
    with pytest.raises(OSError, match=r"/nodes.*cgroupRoot must name"):
        await started(world)


@simulated
async def test_without_cgroups_per_qos_nothing_is_made(world):
    world.configure(cgroups={"per_qos": False})
    cgroups, pod = await started(world), burstable("a", "1")
    await cgroups.adopt([pod])
    await cgroups.ensure(pod)
    assert (cgroups.parent(pod), world.host.machine.cgroups) == ("", {})
