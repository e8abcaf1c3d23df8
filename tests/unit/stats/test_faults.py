"""What a sample holds when the runtime misbehaves."""

import asyncio

import pytest
from msgspec.structs import replace

from nodeagent.cri.errors import RuntimeFailure, TimedOut, Unimplemented
from tests.support.sampling import SampledNode
from tests.support.sim import simulated

POD_CPU = "pod_cpu_usage_seconds_total"


async def node_with(world, *names):
    node = SampledNode(world)
    return node, [await node.add_pod(name) for name in names]


@simulated
async def test_a_frozen_shim_costs_only_its_own_figures_and_slows_only_one_scrape(world):
    node, (_, stuck, _) = await node_with(world, "a", "stuck", "z")
    node.runtime.freeze(stuck.id)

    for scrape in await asyncio.gather(*(node.scrape(after=1) for _ in range(5))):
        assert scrape.pods() == {"a", "z"}
        assert scrape.took < 5
    for _ in range(20):
        scrape = await node.scrape(after=20)
        assert scrape.pods() == {"a", "z"}
        assert scrape.took < 0.2
    assert node.list_calls == 1
    sample = await node.sample()
    assert (sample.source, sample.fallback_reason) == ("PodSandboxStats", "pod default/stuck does not answer")

    await asyncio.sleep(5)
    node.runtime.freeze(stuck.id, False)
    assert (await node.scrape(after=20)).pods() == {"a", "stuck", "z"}
    assert (await node.sample()).source == "ListPodSandboxStats"
    events = [(event.subject.name, event.reason, event.count) for event in world.journal.events()]
    assert events == [("stuck", "StatsUnavailable", 1), ("stuck", "StatsAvailable", 1)]


@simulated
async def test_on_a_slow_node_the_slowest_pod_is_not_taken_for_frozen(world):
    node, (slow, slower) = await node_with(world, "slow", "slower")
    answer, seconds = node.runtime.sandbox_usage, {slow.id: 1, slower.id: 3}

    async def dawdle(sandbox_id, timeout):
        await asyncio.sleep(min(seconds[sandbox_id], timeout))
        if seconds[sandbox_id] > timeout:
            raise TimedOut("no answer")
        return await answer(sandbox_id, timeout)

    node.runtime.sandbox_usage = dawdle
    node.runtime.faults.fail("all_sandbox_usage", TimedOut("no answer"), times=None)
    assert (await node.scrape(after=1)).pods() == {"slow", "slower"}
    assert "StatsUnavailable" not in world.reasons()


@simulated
async def test_a_full_node_on_containerd_1_6_is_spared_the_costly_call(world):
    world.runtime.description = replace(world.runtime.description, name="containerd", version="1.6.22")
    node, _ = await node_with(world, *(f"web-{number}" for number in range(31)))
    assert len((await node.scrape(after=1)).pods()) == 31
    assert ((await node.sample()).source, node.list_calls) == ("ListContainerStats", 0)


@pytest.mark.parametrize(
    ("version", "is_safe"),
    [("1.6.20~ds1", False), ("v1.6.21", False), ("1.6.22", True), ("v1.7.0", True), ("2.1.9+unknown", True)],
)
@simulated
async def test_a_containerd_that_sandbox_stats_can_crash_is_never_asked_for_them(world, version, is_safe):
    world.runtime.description = replace(world.runtime.description, name="containerd", version=version)
    node, (_, stuck) = await node_with(world, "a", "stuck")
    scrape = await node.scrape(after=1)
    assert scrape.pods() == scrape.pods(POD_CPU) == {"a", "stuck"}
    node.runtime.freeze(stuck.id)
    assert (await node.scrape(after=20)).pods() == {"a"}
    assert (node.list_calls > 0, node.runtime.faults.calls["sandbox_usage"] > 0) == (is_safe, is_safe)


@simulated
async def test_the_list_call_returns_once_a_frozen_pod_is_gone(world):
    node, (_, stuck) = await node_with(world, "a", "stuck")
    node.runtime.freeze(stuck.id)
    await node.sample()
    node.runtime.freeze(stuck.id, False)
    await node.runtime.remove_sandbox(stuck.id)
    assert (await node.sample()).source == "ListPodSandboxStats"


@simulated
async def test_a_healthy_pod_is_found_behind_many_frozen_ones(world):
    node, pods = await node_with(world, *(f"stuck-{number}" for number in range(40)), "well")
    for pod in pods[:-1]:
        node.runtime.freeze(pod.id)
    scrapes = [await node.scrape(after=20) for _ in range(3)]
    assert max(scrape.took for scrape in scrapes) < 10
    assert scrapes[-1].pods() == {"well"}


@simulated
async def test_a_sandbox_without_a_cgroup_parent_is_summed_from_its_containers(world):
    node, _ = await node_with(world, "a")
    await node.add_pod("bare", "one", "two", cgroup_parent="")
    for _ in range(3):
        scrape = await node.scrape(after=20)
        assert scrape.pods() == scrape.pods(POD_CPU) == {"a", "bare"}
    memory = [scrape.get("container_memory_working_set_bytes", "bare", name).value for name in ("one", "two")]
    assert scrape.get("pod_memory_working_set_bytes", "bare").value == sum(memory)
    assert node.list_calls == 1
    assert "pod default/bare fails" in (await node.sample()).fallback_reason


@simulated
async def test_one_failed_list_call_loses_nothing(world):
    node, _ = await node_with(world, "a", "b")
    node.runtime.faults.fail("all_sandbox_usage")
    assert (await node.scrape(after=1)).pods() == {"a", "b"}
    assert (await node.sample()).source == "ListPodSandboxStats"


@simulated
async def test_a_list_call_that_is_merely_slow_is_not_tried_at_every_sample(world):
    node, _ = await node_with(world, "a")
    node.runtime.faults.fail("all_sandbox_usage", TimedOut("slow"))
    assert [(await node.sample()).source for _ in range(3)] == ["PodSandboxStats"] * 3
    assert (await node.sample(after=120)).source == "ListPodSandboxStats"


@simulated
async def test_a_runtime_without_sandbox_stats_gives_containers_and_cgroups_give_pods(world):
    node, _ = await node_with(world, "a", "b")
    for operation in ("all_sandbox_usage", "sandbox_usage"):
        node.runtime.faults.fail(operation, Unimplemented("no"), times=None)
    scrape = await node.scrape(after=1)
    assert scrape.pods() == scrape.pods(POD_CPU) == {"a", "b"}
    assert node.runtime.faults.calls["container_usage"] == 1
    assert (await node.sample()).source == "ListContainerStats"


@simulated
async def test_containers_that_outlive_their_sandbox_are_still_measured(world):
    node, (pod,) = await node_with(world, "a")
    node.runtime.sandbox(pod.id).die()
    assert (await node.scrape(after=1)).pods() == {"a"}


@simulated
async def test_an_outage_gives_only_the_error_gauge_and_ends_with_the_outage(world):
    node, _ = await node_with(world, "a")
    node.runtime.stop()
    assert (await node.scrape(after=1)).failed
    node.runtime.start()
    assert (await node.scrape(after=1.5)).pods() == {"a"}


@simulated
async def test_a_runtime_that_hangs_altogether_is_answered_for_in_time(world):
    node, _ = await node_with(world, "a")
    node.runtime.containers = asyncio.Event().wait
    scrape = await node.scrape(after=1)
    assert scrape.failed
    assert scrape.took < 5


@simulated
async def test_unknown_disks_and_cgroups_cost_only_their_own_figures(world):
    node, _ = await node_with(world, "a")
    for operation in ("image_filesystems", "sandbox_status"):
        node.runtime.faults.fail(operation, times=None)
    scrape = await node.scrape(after=1)
    assert scrape.pods() == {"a"}
    assert scrape.pods("container_swap_usage_bytes") == set()
    assert "fs" not in (await node.summary())["node"]


@simulated
async def test_an_overloaded_runtime_makes_the_sample_late_rather_than_partial(world):
    node, pods = await node_with(world, *(f"pod-{number}" for number in range(110)))
    node.runtime.faults.fail("all_sandbox_usage", TimedOut("slow"), times=None)
    pod_call = node.runtime.sandbox_usage

    async def slow_pod_call(sandbox_id, timeout):
        await asyncio.sleep(1.3)
        return await pod_call(sandbox_id, timeout)

    node.runtime.sandbox_usage = slow_pod_call
    scrapes = [await node.scrape(after=7) for _ in range(3)]
    assert max(scrape.took for scrape in scrapes) < 10
    assert all(scrape.failed or len(scrape.pods()) == len(pods) for scrape in scrapes)
    assert not scrapes[-1].failed


@simulated
async def test_a_pod_whose_every_call_fails_is_named_once(world):
    node, (_, broken) = await node_with(world, "a", "broken")

    def failing_for_it(call):
        async def ask(*arguments):
            if broken.id in arguments:
                raise RuntimeFailure("sandbox is not in ready state")
            return await call(*arguments)

        return ask

    node.runtime.sandbox_usage = failing_for_it(node.runtime.sandbox_usage)
    node.runtime.container_usage = failing_for_it(node.runtime.container_usage)
    node.runtime.faults.fail("all_sandbox_usage", times=None)
    for _ in range(5):
        assert (await node.scrape(after=20)).pods() == {"a"}
    [event] = world.journal.events()
    assert (event.subject.name, event.reason, event.count) == ("broken", "StatsUnavailable", 1)
    assert "not in ready state" in event.message


@simulated
async def test_a_list_call_that_keeps_failing_is_not_made_for_every_sample(world):
    node, _ = await node_with(world, "a")
    node.runtime.faults.fail("all_sandbox_usage", times=None)
    for _ in range(6):
        assert (await node.scrape(after=20)).pods() == {"a"}
    assert node.list_calls == 2


@simulated
async def test_samples_that_fail_are_logged_once_with_the_cause(world, caplog):
    node, _ = await node_with(world, "a")
    node.runtime.faults.fail("containers", times=None)
    assert [await node.sample() for _ in range(3)] == [None] * 3
    assert caplog.text.count("cannot take a sample: simulated failure of containers") == 1
