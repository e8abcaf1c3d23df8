"""When the agent runs iptables. What the chains hold is in test_node_beside_kubelet.py."""

import asyncio

import pytest

from nodeagent.config.load import load
from nodeagent.host.children import ChildFailed
from nodeagent.sim.children import SimChildProcesses
from tests.support.sim import simulated
from tests.support.sim_agent import SimAgent


async def start(world, iptables, **settings):
    children = SimChildProcesses()
    children.installed |= {"iptables": iptables}  # and no ip6tables
    world.configure(**{"mode": "act", "iptables_chains": True} | settings)
    return await SimAgent(world, children=children).start()


def warnings(agent):
    return [each.message for each in agent.built.duties.problems() if each.field == "makeIPTablesUtilChains"]


def test_only_a_file_or_flag_turns_the_chains_on():
    flags = [], ["--make-iptables-util-chains=false"], ["--make-iptables-util-chains"]
    assert [load(each).settings.iptables_chains for each in flags] == [False, False, True]


@pytest.mark.parametrize(
    ("settings", "runs_it"), [({}, True), ({"iptables_chains": False}, False), ({"mode": "simulate"}, False)]
)
@simulated
async def test_it_runs_at_the_start_and_for_the_host_network_but_never_at_rest(world, settings, runs_it):
    calls = []

    async def iptables(arguments, *_):
        calls.append(arguments)
        return b""

    agent = await start(world, iptables, **settings)
    await asyncio.sleep(1)
    assert bool(calls) == runs_it
    calls.clear()
    agent.add("web")
    await agent.until("web")
    await asyncio.sleep(300)
    assert not calls
    agent.add("proxy", hostNetwork=True)
    await agent.until("proxy")
    assert (bool(calls), warnings(agent)) == (runs_it, [])


@pytest.mark.parametrize(
    ("delay", "cause"), [(0, "no such table"), (1000, "iptables did not finish within 10 s")]
)
@simulated
async def test_a_failure_is_a_warning_until_it_is_over_and_fails_no_pod(world, delay, cause):
    is_broken = True

    async def iptables(*_):
        if is_broken:
            await asyncio.sleep(delay)
            raise ChildFailed("no such table")
        return b""

    agent = await start(world, iptables)
    agent.add("proxy", hostNetwork=True)
    await agent.until("proxy", within=15)
    assert warnings(agent) == [f"cannot make the chains: {cause}"]
    is_broken = False
    agent.add("cni", hostNetwork=True)
    await agent.until("cni")
    assert warnings(agent) == []
