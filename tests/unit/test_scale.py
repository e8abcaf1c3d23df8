"""Work grows with what has changed, not with what is there. This counts; `scripts/bench scale` times."""

import asyncio
import cProfile
import pstats
from collections import Counter

import pytest

from nodeagent.cluster.pods.decoding import decode_pod
from nodeagent.pods.manifests import decode
from nodeagent.sim.clock import run_simulated
from nodeagent.sim.programs import Behaviour
from tests.support.scale import FullNode
from tests.support.sim import World, simulated
from tests.support.sim_cluster import PODS, api_pod, join, stored

FEW, MANY, MORE = 20, 120, 4


async def costs(monkeypatch, in_cluster, pods):
    """Of MORE pods that come singly, and then of their going."""
    world, counts = World(), Counter()
    node = await FullNode(world, in_cluster).fill(pods, images=2 * pods)

    def count_items(name):
        listing = getattr(world.runtime, name)

        async def counted(*arguments):
            items = await listing(*arguments)
            counts[f"listed {name}"] += len(items)
            return items

        monkeypatch.setattr(world.runtime, name, counted)

    def count_calls(owner, name):
        call = getattr(owner, name)

        def counted(*arguments, **options):
            counts[name] += 1
            return call(*arguments, **options)

        monkeypatch.setattr(owner, name, counted)

    async def cost_of(change):
        counts.clear()
        calls = Counter(world.runtime.faults.calls)
        with cProfile.Profile() as profile:
            await change(range(pods, pods + MORE))
        counts["runtime calls"] = (Counter(world.runtime.faults.calls) - calls).total()
        counts["function calls"] = pstats.Stats(profile).total_calls
        return Counter(counts)

    for name in ("sandboxes", "containers", "images"):
        count_items(name)
    for owner, name in ((world.files, "read"), (world.files, "write"), (decode, "_build")):
        count_calls(owner, name)
    try:
        coming = await cost_of(node.add_singly)
        assert node.ready() == pods + MORE
        going = await cost_of(node.remove_singly)
        assert node.present() == pods
        return coming, going
    finally:
        monkeypatch.undo()
        await world.close()


@pytest.mark.parametrize("in_cluster", [False, True], ids=["static", "cluster"])
def test_a_pod_costs_the_same_on_a_fuller_node(monkeypatch, in_cluster):
    small, large = (run_simulated(costs(monkeypatch, in_cluster, pods)) for pods in (FEW, MANY))
    for on_few, on_many in zip(small, large, strict=True):
        # One call for each pod that is there, at each change, would be too many.
        assert on_many.pop("function calls") - on_few.pop("function calls") < MORE * (MANY - FEW)
        assert on_many == on_few
        assert on_many["listed images"] == 0
    coming, going = large
    assert (coming["_build"], going["_build"]) == (MORE, 2 * MORE if in_cluster else 0)  # its grace ends too


@simulated
async def test_a_jobs_pod_takes_few_listings_and_one_decoding(world, monkeypatch):
    agent, api = await join(world)
    await asyncio.sleep(60)
    built, build = [], decode._build
    monkeypatch.setattr(decode, "_build", lambda *arguments: built.append(arguments) or build(*arguments))
    world.runtime.behave(Behaviour(exit_after=0.5))
    world.runtime.faults.calls.clear()
    job = api_pod("job", restartPolicy="Never")
    job["metadata"]["finalizers"] = ["batch.kubernetes.io/job-tracking"]
    api.create(PODS, job)
    await stored(api, "job", lambda status: status["phase"] == "Succeeded")
    await asyncio.sleep(10)
    before = agent.view("job").pod
    api.patch(f"{PODS}/job", {"metadata": {"finalizers": None}})
    await asyncio.sleep(10)
    assert len(built) == 1
    assert world.runtime.faults.calls["containers"] <= 5  # at first, and after each of its four changes
    assert agent.view("job").pod == decode_pod(api.get(f"{PODS}/job"), before, "")[0] != before
