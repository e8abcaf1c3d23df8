import asyncio

import pytest
from msgspec.structs import replace

from nodeagent.cri.usage import CpuUsage
from nodeagent.host.cgroup_values import CgroupUsage
from tests.support.sampling import SampledNode
from tests.support.scrapes import CPU, KUBELET_ANSWERS, START, Consumers, Scrape
from tests.support.sim import HOUR, MIB, simulated

RECORDED = (KUBELET_ANSWERS / "metrics-resource.txt").read_bytes()


def distort(node, pod, container, change):
    """Passes what the runtime reports for a container through `change`."""
    simulated_container = node.runtime.container(pod.containers[container])
    usage = simulated_container.usage
    simulated_container.usage = lambda: change(usage())


@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [
        (b"286720 1798177579580", b"0 1798177579580", "a zero"),
        (b"286720 1798177579580", b"286720 1798177579581", "stamped apart"),
        (b"286720 1798177579580", b"286721 1798177579580", "two values"),
        (b"1798177579580", b"1798177579579", "time went back"),
        (b"0.016593254", b"0.01", "counter fell"),
        (b"1.7981774470426683e+09", b"1.7e+09", "start time moved back"),
        (b'container="sidecar"', b'container="main"', "repeated series"),
        (b'pod="plain"', b'pod="pl"ain"', "malformed"),
    ],
)
def test_the_checker_accepts_the_kubelet_and_catches_each_fault(old, new, complaint):
    consumers = Consumers()
    consumers.read(RECORDED)
    with pytest.raises(AssertionError, match=complaint):
        consumers.read(RECORDED.replace(old, new))


@simulated
async def test_series_labels_and_stamps_are_the_kubelets(world):
    node = SampledNode(world)
    await node.add_pod("web")
    world.host.machine.cgroup_swap = lambda path: (3 * MIB, 8 * MIB)
    scrape = await node.scrape(after=1)
    assert scrape.shapes() == Scrape(RECORDED).shapes()
    assert scrape.get("container_swap_usage_bytes", "web", "main").value == 3 * MIB
    assert scrape.get("container_swap_limit_bytes", "web", "main").value == 8 * MIB


@pytest.mark.parametrize(
    ("parent", "pod_path", "leaf"),
    [
        ("/kubepods/poda", "/kubepods/poda", "{}"),
        ("kubepods-poda.slice", "/kubepods.slice/kubepods-poda.slice", "cri-containerd-{}.scope"),
        (
            "/kubepods.slice/kubepods-poda.slice",
            "/kubepods.slice/kubepods-poda.slice",
            "cri-containerd-{}.scope",
        ),
    ],
)
@simulated
async def test_swap_comes_from_cgroups_that_are_looked_up_once(world, parent, pod_path, leaf):
    node = SampledNode(world)
    pod = await node.add_pod("web", cgroup_parent=parent)
    swap = {pod_path: (2, None), f"{pod_path}/{leaf.format(pod.containers['main'])}": (1, None)}
    world.host.machine.cgroup_swap = swap.get
    for path in swap:
        world.host.machine.set_cgroup_usage(path, CgroupUsage)
    for _ in range(3):
        scrape = await node.scrape(after=20)
        assert scrape.get("pod_swap_usage_bytes", "web").value == 2
        assert scrape.get("container_swap_usage_bytes", "web", "main").value == 1
        assert scrape.get("container_swap_limit_bytes", "web", "main").value == 0
    assert node.runtime.faults.calls["sandbox_status"] == 1


@simulated
async def test_of_two_running_instances_of_a_container_the_newest_is_shown(world):
    node = SampledNode(world)
    pod = await node.add_pod("web")
    first = await node.scrape(after=60)
    await pod.add("main", attempt=1)
    second = await node.scrape(after=20)
    assert second.get(START, "web", "main").value - first.get(START, "web", "main").value == pytest.approx(60)


@simulated
async def test_of_a_pod_recreated_under_its_name_the_newest_is_shown(world):
    node = SampledNode(world)
    await node.add_pod("web", "old", uid="z")
    await node.scrape(after=60)
    await node.add_pod("web", "new", uid="a")
    scrape = await node.scrape(after=20)
    assert {key[3] for key in scrape.samples if key[0] == CPU} == {"new"}


@simulated
async def test_what_has_stopped_has_no_series(world):
    node = SampledNode(world)
    web, job = await node.add_pod("web", "init", "main"), await node.add_pod("job")
    await node.scrape(after=1)
    node.runtime.container(web.containers["init"]).exit(0)
    await node.runtime.stop_sandbox(job.id)
    scrape = await node.scrape(after=20)
    assert {key[2:] for key in scrape.samples} == {(None, None), ("web", None), ("web", "main")}


@pytest.mark.parametrize(
    "change",
    [
        lambda usage: replace(usage, cpu=None),
        lambda usage: replace(usage, memory=None),
        lambda usage: replace(usage, cpu=CpuUsage(usage.cpu.time, 0)),
        lambda usage: replace(usage, memory=replace(usage.memory, working_set=0)),
    ],
)
@simulated
async def test_a_container_without_both_figures_is_left_out_whole(world, change):
    node = SampledNode(world)
    distort(node, await node.add_pod("web", "main", "odd"), "odd", change)
    scrape = await node.scrape(after=1)
    assert {key[3] for key in scrape.samples} == {None, "main"}


@simulated
async def test_cpu_and_memory_measured_apart_are_stamped_alike(world):
    node = SampledNode(world)
    pod = await node.add_pod("web")
    distort(node, pod, "main", lambda u: replace(u, memory=replace(u.memory, time=u.memory.time - 10**9)))
    scrape = await node.scrape(after=5)
    assert scrape.get(CPU, "web", "main").timestamp == pytest.approx(world.clock.wall(), abs=0.01)


@simulated
async def test_a_timestamp_that_the_runtime_repeats_keeps_its_value(world):
    node = SampledNode(world)
    pod = await node.add_pod("web")
    frozen_time = int((world.clock.wall() + 1) * 1e9)
    distort(node, pod, "main", lambda usage: replace(usage, cpu=CpuUsage(frozen_time, usage.cpu.nanoseconds)))
    first, second = await node.scrape(after=2), await node.scrape(after=20)
    assert first.get(CPU, "web", "main") == second.get(CPU, "web", "main")


@simulated
async def test_times_keep_rising_after_the_clock_is_set_back_and_rejoin_it(world):
    node = SampledNode(world)
    await node.add_pod("web")
    before = (await node.scrape(after=1)).get(CPU, "web", "main")
    world.clock.jump(-120)
    after = (await node.scrape(after=20)).get(CPU, "web", "main")
    assert after.timestamp - before.timestamp == pytest.approx(18, abs=0.1)
    assert after.value > before.value
    later = (await node.scrape(after=HOUR)).get(CPU, "web", "main")
    assert later.timestamp == pytest.approx(world.clock.wall(), abs=0.01)


@simulated
async def test_the_start_time_stays_steady_for_hours(world):
    node = SampledNode(world)
    created = world.clock.wall()
    await node.add_pod("web")
    await asyncio.sleep(1)
    (start,) = {(await node.scrape(after=HOUR)).get(START, "web", "main").value for _ in range(5)}
    assert start == pytest.approx(created, abs=0.01)


@pytest.mark.parametrize("name", ['a"} 1\nevil{x="', "back\\slash\\", "näme\\n", "{},= #"])
@simulated
async def test_hostile_names_stay_label_values(world, name):
    node = SampledNode(world)
    await node.add_pod(name, name, uid="u")
    assert (await node.scrape(after=1)).get(CPU, name, name).value > 0
    assert (await node.summary())["pods"][0]["podRef"]["name"] == name
