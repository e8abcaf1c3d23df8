"""What the manager says when it, or its work on one pod, is in trouble."""

import asyncio

import pytest

from nodeagent.pods.cgroups import PodCgroups
from nodeagent.pods.lifecycle.observer import Observer
from nodeagent.pods.sync.admitter import Admitter
from tests.support.sim import simulated, until
from tests.support.sim_agent import SimAgent


@pytest.mark.parametrize(("part", "method"), [(Admitter, "admit"), (Observer, "look")])
@simulated
async def test_a_fault_of_ours_with_one_pod_is_named_once_and_costs_no_other(
    world, monkeypatch, part, method
):
    sound = getattr(part, method)

    def faulty(self, pod, *rest):
        if pod.metadata.name.startswith("odd"):
            raise KeyError("surprise")
        return sound(self, pod, *rest)

    monkeypatch.setattr(part, method, faulty)
    agent = await SimAgent(world).start()
    agent.add("odd")
    agent.add("fine")
    await agent.until("fine")
    await asyncio.sleep(60)
    (problem,) = agent.built.duties.problems()
    assert problem.source == "pod/default/odd-node" and "surprise" in problem.message
    assert [event.count for event in agent.core.journal.events() if event.reason == "FailedSync"] == [1]
    monkeypatch.undo()
    agent.core.manager.reconsider()
    await agent.until("odd")
    assert (agent.built.duties.problems(), agent.built.pods.fault()) == ([], "")


@pytest.mark.parametrize(("hangs", "expected"), [(True, "has taken over 60 s"), (False, "Read-only")])
@simulated
async def test_without_the_nodes_cgroups_no_pod_can_be_tended(world, monkeypatch, hangs, expected):
    mended, sound = asyncio.Event(), PodCgroups.start

    async def start(*arguments):
        if not (hangs or mended.is_set()):
            raise OSError(30, "Read-only file system")
        await mended.wait()
        await sound(*arguments)

    monkeypatch.setattr(PodCgroups, "start", start)
    pods = (await SimAgent(world).start()).built.pods
    assert expected in await until(pods.fault, within=70)
    mended.set()
    await until(lambda: not pods.fault())
