import asyncio
import gzip

import pytest

from nodeagent.cri.usage import ContainerMetrics, Metric, MetricDescriptor, SandboxMetrics
from nodeagent.sim.programs import Behaviour
from nodeagent.stats.cadvisor.surveyor import CgroupSurveyor
from nodeagent.stats.sampler import PSI_GATE
from tests.support.cri_pods import IMAGE
from tests.support.sampling import SampledNode
from tests.support.scrapes import CPU, MEMORY, Page
from tests.support.sim import HOUR, MIB, simulated

RECEIVED = "container_network_receive_bytes_total"


class SurveyedNode(SampledNode):
    def __init__(self, world):
        super().__init__(world)
        world.configure(gates=frozenset({PSI_GATE}))
        self.surveyor = CgroupSurveyor(
            self.runtime, world.view, world.host, self.layouts, world.settings, world.clock
        )
        world.start(self.surveyor.run())

    async def page(self, after=16):
        await asyncio.sleep(after)
        return Page((await self.surveyor.answer("text"))[0])


@simulated
async def test_a_pod_has_rows_for_its_cgroup_its_sandbox_and_its_containers(world):
    node = SurveyedNode(world)
    node.runtime.behave(Behaviour(millicores=500, memory=20 * MIB))
    pod = await node.add_pod("web")
    page, main, cgroup = await node.page(), pod.containers["main"], "/kubepods/poduid-web"
    rows = {(s.labels["id"], s.labels["name"], s.labels["container"]) for s in page.find(CPU, pod="web")}
    assert rows == {(cgroup, "", ""), (f"{cgroup}/{pod.id}", pod.id, ""), (f"{cgroup}/{main}", main, "main")}
    assert page.value(CPU, container="main", image=IMAGE) == pytest.approx(8, rel=0.05)
    assert page.value(MEMORY, container="main") == 20 * MIB
    assert [sample.labels["name"] for sample in page.find(RECEIVED, pod="web")] == [pod.id]
    assert page.value(MEMORY, id="/") > page.value(MEMORY, id="/kubepods") > 20 * MIB
    kubelet = Page.of_kubelet("cadvisor")
    assert page.shapes(pod="web") <= kubelet.shapes(pod="plain")
    assert "container_pressure_io_stalled_seconds_total" in page.types


@simulated
async def test_series_follow_restarts_and_go_with_their_pod(world):
    node = SurveyedNode(world)
    pod = await node.add_pod("web")
    await node.page()
    await node.runtime.stop_container(pod.containers["main"], 0)
    await pod.add("main", attempt=1)
    assert [s.labels["name"] for s in (await node.page()).find(CPU, container="main")] == [
        pod.containers["main"]
    ]
    await node.runtime.remove_sandbox(pod.id)
    assert (await node.page()).pods() == set()


@simulated
async def test_hostile_names_stay_text(world):
    node, name = SurveyedNode(world), 'a"} 1\nup{b="\\'
    await node.add_pod(name, name, uid="u")
    page = await node.page()
    assert page.value(MEMORY, pod=name, container=name) > 0
    assert page.find("up") == []


@simulated
async def test_times_never_go_back(world):
    node = SurveyedNode(world)
    (before,) = (await node.page()).find(CPU, id="/")
    world.clock.jump(-HOUR)
    (after,) = (await node.page()).find(CPU, id="/")
    assert after.timestamp > before.timestamp


@simulated
async def test_a_runtime_that_is_down_leaves_the_machine_and_the_error_gauge(world):
    node = SurveyedNode(world)
    await node.add_pod("web")
    assert (await node.page()).value("container_scrape_error") == 0
    node.runtime.stop()
    page = await node.page()
    assert (page.value("container_scrape_error"), page.value("machine_cpu_cores"), page.pods()) == (
        1,
        4,
        set(),
    )


@simulated
async def test_cri_stats_are_asked_only_for_containers_without_a_cgroup(world):
    node = SurveyedNode(world)
    await node.add_pod("web")
    await node.page()
    assert node.list_calls == node.runtime.faults.calls["container_usage"] == 0
    node.runtime.behave(Behaviour(memory=9 * MIB))
    pod, machine = await node.add_pod("vm"), world.host.machine
    real = machine.cgroup_usage
    machine.cgroup_usage = lambda path: None if pod.containers["main"] in path else real(path)
    machine.cgroup_of = lambda pid: "/hypervisor"
    assert (await node.page()).value(MEMORY, pod="vm", container="main") == 9 * MIB
    assert node.runtime.faults.calls["container_usage"] == 1


@simulated
async def test_a_runtimes_own_metrics_are_added_under_our_labels(world):
    node = SurveyedNode(world)
    pod = await node.add_pod("web")
    descriptors = [
        MetricDescriptor(MEMORY, "", ("id",)),
        MetricDescriptor(CPU, "", ("id",)),
        MetricDescriptor("container_sockets", "Open\nsockets.", ("kind", "name")),
        MetricDescriptor("container_bad name", "", ()),
        MetricDescriptor("container_bad_label", "", ("a-b",)),
        MetricDescriptor("container_scrape_error", "", ()),
    ]
    metrics = (
        Metric(MEMORY, "gauge", 123, ("x",)),
        Metric(CPU, "counter", 0, ("x",)),
        *[Metric("container_sockets", "gauge", 7, ('t"cp', "x"))] * 2,
        Metric("container_sockets", "gauge", 8, ("too few",)),
        Metric("container_bad name", "gauge", 1),
        Metric("container_bad_label", "gauge", 1, ("x",)),
        Metric("container_scrape_error", "gauge", 1),
        Metric("container_undescribed", "gauge", 1),
    )
    answer = [SandboxMetrics(pod.id, (), (ContainerMetrics(pod.containers["main"], metrics),))]
    node.runtime.metric_descriptors = lambda: asyncio.sleep(0, descriptors)
    node.runtime.sandbox_metrics = lambda: asyncio.sleep(0, answer)
    page = await node.page()
    assert page.value(MEMORY, pod="web", container="main", image=IMAGE) > MIB / 2, "our own figure stays"
    assert page.value(CPU, container="main") > 0, "whole seconds must not replace the cgroup's nanoseconds"
    assert page.value("container_sockets", kind='t"cp', name=pod.containers["main"]) == 7
    assert set(page.types) - set(Page.of_kubelet("cadvisor").types) <= {
        f"container_fs_{name}" for name in ("usage_bytes", "limit_bytes", "inodes_free", "inodes_total")
    }
    assert page.value("container_scrape_error") == 0


@simulated
async def test_a_regular_scraper_finds_its_page_ready_and_all_work_ends_with_it(world):
    node, machine = SurveyedNode(world), world.host.machine
    await node.add_pod("web")
    jobs, released, offload = [], [], world.host.offload
    world.host.offload = lambda work, *args: jobs.append(work.__name__) or offload(work, *args)
    machine.release_memory = lambda: released.append(True)
    await asyncio.sleep(HOUR)
    assert jobs == []
    for visit in range(6):
        await asyncio.sleep(30)
        before = len(jobs)
        bodies = [(await node.surveyor.answer("text", "prometheus", gzip=True))[0] for _ in range(2)]
        assert bodies[0] is bodies[1]
        assert Page(gzip.decompress(bodies[0])).pods() == {"web"}
        assert visit < 2 or len(jobs) == before
    assert jobs.count("compress") == 6
    await asyncio.sleep(120)
    assert released == [True]
    jobs.clear()
    await asyncio.sleep(HOUR)
    assert jobs == []
    assert (await node.page()).pods() == {"web"}
