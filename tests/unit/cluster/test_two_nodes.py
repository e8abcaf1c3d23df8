"""Two whole agents against one simulated API server."""

import asyncio
import os
import subprocess
import sys

import msgspec

from nodeagent.sim.api.server import SimApiServer
from nodeagent.sim.clock import SimClock, run_simulated
from nodeagent.sim.identity import NodeIdentity
from tests.support.sim import MINUTE, World
from tests.support.sim_agent import SimAgent
from tests.support.sim_cluster import MAPS, PODS, api_pod, gone, stored, with_volume

NODES = {"one": "10.244.1.0/24", "two": "10.244.2.0/24"}


async def life(seed):
    """The calls of both nodes, their journals, and the Nodes and pods at the end."""
    api, worlds, agents = SimApiServer(SimClock()), [], []
    for number, name in enumerate(NODES, 1):
        worlds.append(world := World(NodeIdentity(number)))
        world.configure(node_name=name)
        agents.append(await SimAgent(world, api, seed=seed + number).start())
        agents[-1].add("static")
    await asyncio.sleep(5)
    for name in "abc":
        api.create(MAPS, {"metadata": {"name": name}, "data": {name: "1"}})
    sources = [*({"configMap": {"name": name}} for name in "abc"), {"serviceAccountToken": {"path": "token"}}]
    for node, pod_range in NODES.items():
        api.patch(f"/api/v1/nodes/{node}", {"spec": {"podCIDRs": [pod_range]}})
        await asyncio.sleep(1)
        web = with_volume(f"web-{node}", {"projected": {"sources": sources}})
        api.create(PODS, web | {"spec": web["spec"] | {"nodeName": node}})
        job = {"nodeName": node, "restartPolicy": "Never", "containers": [{"command": ["sleep", "3"]}]}
        api.create(PODS, api_pod(f"job-{node}", **job))
    await stored(api, "job-two", lambda status: status["phase"] == "Succeeded")
    api.faults.outage("one")
    api.patch(f"{MAPS}/a", {"data": {"a": "2"}})
    api.delete(f"{PODS}/job-two")
    await asyncio.sleep(MINUTE)
    api.faults.heal()
    await agents[1].restart()
    await gone(api, "job-two")
    await asyncio.sleep(11 * MINUTE)
    for world in worlds:
        await world.close()
    assert api.refused_statuses == api.untrue_statuses == []
    journals = [agent.core.journal.events() for agent in agents]
    return api.trace, journals, api.items("/api/v1/nodes"), api.items(PODS)


def test_two_distinct_nodes_live_the_same_life_twice():
    first = trace, _, nodes, pods = run_simulated(life(1))
    assert {call.client for call in trace} == NODES.keys()
    addresses = {node["metadata"]["name"]: node["status"]["addresses"][0]["address"] for node in nodes}
    assert len(set(addresses.values())) == len({node["status"]["nodeInfo"]["bootID"] for node in nodes}) == 2
    statuses = {pod["metadata"]["name"]: pod["status"] for pod in pods}
    assert {name: status["phase"] for name, status in statuses.items()} == {
        "job-one": "Succeeded",
        **dict.fromkeys(("static-one", "static-two", "web-one", "web-two"), "Running"),
    }
    assert len({status["containerStatuses"][0]["containerID"] for status in statuses.values()}) == 5
    for node, pod_range in NODES.items():
        assert statuses[f"web-{node}"]["hostIP"] == addresses[node]
        assert statuses[f"web-{node}"]["podIP"].startswith(pod_range.removesuffix("0/24"))

    assert run_simulated(life(1)) == first
    assert run_simulated(life(7))[0] != trace


def test_a_process_that_hashes_strings_otherwise_has_the_same_life():
    another = "2" if os.environ.get("PYTHONHASHSEED") == "1" else "1"
    replay = subprocess.run(
        [sys.executable, "-m", "tests.unit.cluster.test_two_nodes"],
        env=os.environ | {"PYTHONHASHSEED": another},
        capture_output=True,
        check=True,
    )
    assert msgspec.json.decode(replay.stdout) == msgspec.json.decode(
        msgspec.json.encode(run_simulated(life(1)))
    )


if __name__ == "__main__":
    sys.stdout.buffer.write(msgspec.json.encode(run_simulated(life(1))))
