"""qosReserved, memory QoS, exclusive CPUs and the daemons' cgroups."""

import asyncio
import errno

import pytest
from msgspec.structs import replace

from nodeagent.config.settings import ReservedCgroup
from nodeagent.host.cgroup_values import CgroupLimits, CgroupUsage
from nodeagent.pods.cgroups import PodCgroups
from nodeagent.sim.machine import SimCgroups
from tests.support.pod_setup import Bench
from tests.support.pods import make_pod
from tests.support.sim import GIB, MIB, simulated, until
from tests.support.sim_agent import SimAgent

GUARANTEED = make_pod("a", containers=[{"resources": {"limits": {"cpu": "1", "memory": "2Gi"}}}])
BURSTABLE = make_pod("b", containers=[{"resources": {"requests": {"memory": "1Gi"}}}])
CLASSES = (("kubepods",), ("kubepods", "burstable"), ("kubepods", "besteffort"))
SYSTEM = ReservedCgroup("system", "/system.slice", millicores=500, memory=GIB)


def limits(world, *name, driver="cgroupfs"):
    return world.host.cgroups(driver).limits(name)


def of_classes(world, field):
    return [getattr(limits(world, *name), field) for name in CLASSES]


@simulated
async def test_qos_reserved_keeps_a_share_of_the_requests_from_lower_classes(world):
    world.configure(cgroups={"qos_reserved_percent": 50, "reserved": {"memory": GIB}})
    cgroups = (await Bench.start(world)).cgroups
    for pod in (GUARANTEED, BURSTABLE, BURSTABLE):
        await cgroups.ensure(pod)
    assert of_classes(world, "memory") == [7 * GIB, 6 * GIB, 5632 * MIB]
    await cgroups.remove(GUARANTEED.uid)
    assert of_classes(world, "memory") == [7 * GIB, 7 * GIB, 6656 * MIB]


@simulated
async def test_a_class_for_which_qos_reserved_leaves_nothing_keeps_its_limit(world):
    world.configure(cgroups={"qos_reserved_percent": 100, "reserved": {"memory": 5 * GIB}})
    cgroups = (await Bench.start(world)).cgroups
    for pod in (GUARANTEED, BURSTABLE):
        await cgroups.ensure(pod)
    assert of_classes(world, "memory") == [3 * GIB, GIB, GIB]


@simulated
async def test_pods_found_running_never_leave_a_class_nothing(world):
    world.configure(cgroups={"qos_reserved_percent": 100, "reserved": {"memory": 5632 * MIB}})
    await (await Bench.start(world)).cgroups.adopt([GUARANTEED, BURSTABLE])
    assert of_classes(world, "memory") == [2560 * MIB, 512 * MIB, 2560 * MIB]


@simulated
async def test_a_class_that_uses_more_is_held_to_that_until_it_has_shrunk(world, monkeypatch):
    def as_cgroup_v1(self, name, wanted, ensure=SimCgroups.ensure):
        if name[-1] == "besteffort" and wanted.memory < used:
            raise OSError(errno.EBUSY, "Device or resource busy")
        ensure(self, name, wanted)

    used = 7 * GIB
    monkeypatch.setattr(SimCgroups, "ensure", as_cgroup_v1)
    world.host.machine.set_cgroup_usage("/kubepods/besteffort", lambda: CgroupUsage(memory_usage=used))
    world.configure(cgroups={"qos_reserved_percent": 100})
    cgroups = (await Bench.start(world)).cgroups
    world.start(cgroups.keep_tightening())
    await cgroups.ensure(GUARANTEED)
    assert of_classes(world, "memory")[1:] == [6 * GIB, 7 * GIB]
    used = GIB
    await until(lambda: of_classes(world, "memory")[2] == 6 * GIB, 61)


@pytest.mark.parametrize(("version", "wanted"), [(2, [3 * GIB, GIB, None, GIB]), (1, [None] * 4)])
@simulated
async def test_memory_qos_protects_requests_on_cgroup_v2_only(world, version, wanted):
    world.host.machine.facts = replace(world.host.machine.facts, cgroup_version=version)
    world.configure(cgroups={"memory_throttling_factor": 0.9})
    bench = await Bench.start(world)
    await bench.container(GUARANTEED)
    unified = (await bench.container(BURSTABLE)).resources.unified
    own = limits(world, "kubepods", "burstable", f"pod{BURSTABLE.uid}")
    assert [*of_classes(world, "memory_min"), own.memory_min] == wanted
    assert ("memory.min" in unified) == (version == 2)


@simulated
async def test_memory_qos_protects_a_request_that_is_resized(world):
    world.host.machine.facts = replace(world.host.machine.facts, cgroup_version=2)
    world.configure(cgroups={"memory_throttling_factor": 0.9})
    cgroups = (await Bench.start(world)).cgroups
    larger = make_pod("b", containers=[{"resources": {"requests": {"memory": "2Gi"}}}])
    for pod in (BURSTABLE, replace(BURSTABLE, spec=larger.spec)):
        await cgroups.ensure(pod)
    own = limits(world, "kubepods", "burstable", f"pod{BURSTABLE.uid}")
    assert [*of_classes(world, "memory_min"), own.memory_min] == [2 * GIB, 2 * GIB, None, 2 * GIB]


@pytest.mark.parametrize(
    ("asked", "least", "high"),
    [
        ({"requests": {"memory": "100Mi"}, "limits": {"memory": "200Mi"}}, 100, 150),
        ({"requests": {"memory": "1Gi"}}, 1024, 4096),
        ({"requests": {"memory": "0"}, "limits": {"memory": "200Mi"}}, None, 100),
        ({"limits": {"memory": "200Mi"}}, 200, None),
        ({}, None, None),
    ],
)
@simulated
async def test_memory_qos_throttles_between_request_and_limit(world, asked, least, high):
    world.configure(cgroups={"memory_throttling_factor": 0.5, "reserved": {"memory": GIB}})
    request = await (await Bench.start(world)).container(make_pod("web", containers=[{"resources": asked}]))
    found = [request.resources.unified.get(name) for name in ("memory.min", "memory.high")]
    assert found == [mib and str(mib * MIB) for mib in (least, high)]


@pytest.mark.parametrize(("gates", "quota"), [({"DisableCPUQuotaWithExclusiveCPUs"}, None), ((), 100_000)])
@simulated
async def test_a_pod_with_exclusive_cpus_has_no_quota(world, gates, quota):
    world.configure(gates=frozenset(gates))
    await PodCgroups(world.host, world.settings, "cgroupfs", lambda pod: pod is GUARANTEED).ensure(GUARANTEED)
    assert limits(world, "kubepods", f"pod{GUARANTEED.uid}") == CgroupLimits(1024, quota, memory=2 * GIB)


@simulated
async def test_a_missing_reserved_cgroup_is_named_and_is_limited_once_it_is_there(world):
    world.configure(cgroups={"driver": "systemd", "reserved_cgroups": (SYSTEM,)})
    agent = await SimAgent(world).start()
    agent.add("web")
    await agent.until("web")
    await asyncio.sleep(60)
    (problem,) = agent.problems()
    assert problem.message.startswith('Failed to enforce System Reserved Cgroup Limits on "/system.slice": ')
    assert (problem.cause, "correct systemReservedCgroup" in problem.remedy) == ("CgroupProblem", True)
    world.host.cgroups("systemd").ensure(("system",), CgroupLimits(pids=77))
    await until(lambda: not agent.problems(), 11)
    assert limits(world, "system", driver="systemd") == CgroupLimits(512, memory=GIB, pids=77)
    assert "Updated limits on system reserved cgroup /system.slice" in agent.messages(
        "NodeAllocatableEnforced"
    )


@simulated
async def test_enforcing_an_empty_reservation_fails_in_the_kubelets_words(world):
    empty = ReservedCgroup("system", "/daemons", is_empty=True)
    world.configure(cgroups={"reserved_cgroups": (empty,)})
    world.host.cgroups("cgroupfs").ensure(("daemons",), CgroupLimits())
    agent = await SimAgent(world).start()
    await asyncio.sleep(30)
    (problem,) = agent.problems()
    assert problem.message.endswith('on "/daemons": ["daemons"] cgroup is not configured properly')
    assert problem.remedy.startswith("systemReserved is empty")
    assert not any("reserved cgroup" in each for each in agent.messages("NodeAllocatableEnforced"))


@pytest.mark.parametrize("path", ["/", "/kubepods", "kubepods/besteffort/"])
@simulated
async def test_pods_are_never_held_to_a_daemons_reservation(world, path):
    world.configure(cgroups={"reserved_cgroups": (replace(SYSTEM, path=path),)})
    agent = await SimAgent(world).start()
    await asyncio.sleep(30)
    (problem,) = agent.problems()
    assert "would hold pods too" in problem.message
    assert of_classes(world, "memory") == [8 * GIB, None, None]


@simulated
async def test_daemons_are_not_held_to_less_memory_than_they_use(world):
    used = 2 * GIB
    world.configure(cgroups={"driver": "systemd", "reserved_cgroups": (SYSTEM,)})
    world.host.cgroups("systemd").ensure(("system",), CgroupLimits())
    world.host.machine.set_cgroup_usage("/system.slice", lambda: CgroupUsage(working_set=used))
    agent = await SimAgent(world).start()
    await asyncio.sleep(30)
    assert limits(world, "system", driver="systemd").memory is None
    assert "raise systemReserved" in agent.problems()[0].remedy
    used = GIB // 2
    await until(lambda: limits(world, "system", driver="systemd").memory == GIB, 11)
