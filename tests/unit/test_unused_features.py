"""What a default node does not use costs it no memory, task or wake-up. This counts, and times nothing."""

import asyncio
import cProfile
import json
import os
import pstats
import subprocess
import sys
from importlib.util import find_spec

import pytest

import nodeagent.agent.daemon  # noqa: F401  (for what it imports)
from nodeagent.config.load import load
from nodeagent.sim.api.server import SimApiServer
from nodeagent.sim.clock import run_simulated
from nodeagent.sim.plugins import SimPluginSockets
from nodeagent.waiting import Live
from tests.support.pods import container
from tests.support.sim import World
from tests.support.sim_agent import SimAgent
from tests.support.sim_cluster import PODS, api_pod

# Modules and packages of nodeagent.
FEATURES = (
    *("topology", "pods.topology", "agent.topology_report", "model.topology"),
    *("dra", "agent.dra", "cluster.resource_claims", "plugins.stubs.dra_pb2", "plugins.stubs.drahealth_pb2"),
    *("pods.features.resource_claims", "pods.features.claim_reconciler", "pods.features.resource_health"),
    *("agent.cgroups", "pods.daemon_cgroups", "pods.manifests.huge_pages"),
    *("pods.manifests.gated", "pods.setup.env_files", "explain.restarts"),
    *("cluster.pods.certificates", "images.verification", "images.pull_records", "pods.volumes.groups"),
    *("server.checkpoint", "server.log_query", "server.service_logs", "agent.iptables"),
    *("server.snapshot", "server.snapshot_frames", "explain.subjects", "stats.cadvisor"),
)
# These notice a first use: in the settings, in a pod, or by a driver.
HOOKS = {
    *("agent.cgroups", "agent.dra", "dra", "dra.cluster", "pods.features.resource_claims"),
    *("pods.manifests.gated", "pods.manifests.huge_pages", "pods.volumes.groups"),
}
CLUSTER_HOOKS = {"cluster.resource_claims", "dra.registration", "dra.slices"}
FEATURE_TASKS = {
    *("resource-managers", "topology", "cpusets", "resource-claims", "resource-slices"),
    *("qos-reserved", "daemon-cgroups", "pull-records", "iptables", "cadvisor"),
}


def loaded_features():
    """The file of each module, by its name."""
    prefixes = tuple(f"nodeagent.{feature}." for feature in FEATURES)
    return {
        name.removeprefix("nodeagent."): module.__file__
        for name, module in sys.modules.items()
        if f"{name}.".startswith(prefixes)
    }


async def costs_of_a_node(in_cluster):
    world, config = World(), load([])
    world.configure(gates=config.settings.gates)
    world.files.make_directory(world.settings.value.root_dir)
    api = SimApiServer(world.clock) if in_cluster else None
    agent = SimAgent(world, api, plugins=SimPluginSockets(world.files))
    guaranteed = [container(resources={"limits": {"cpu": "1", "memory": "8Mi"}})]
    agent.add("static", containers=guaranteed)
    if api:
        api.create(PODS, api_pod("web", containers=guaranteed))
    await agent.start()
    agent.built.routes(Live(config), list)
    await agent.until("web" if api else "static")
    await asyncio.sleep(60)
    with cProfile.Profile() as at_rest:
        await asyncio.sleep(600)
    files_run, modules = {file for file, _, _ in pstats.Stats(at_rest).stats}, loaded_features()
    tasks = [task.get_name() for task in asyncio.all_tasks()]
    await world.close()
    woken = [name for name, file in modules.items() if file in files_run]
    return {"modules": list(modules), "tasks": tasks, "woken": woken}


@pytest.fixture(scope="module")
def costs():
    """From a process of its own, since other tests have loaded everything into this one."""
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    return json.loads(subprocess.check_output([sys.executable, __file__], env=environment, timeout=120))


def test_only_the_hooks_that_notice_a_first_use_are_loaded(costs):
    assert [name for name in FEATURES if not find_spec(f"nodeagent.{name}")] == [], "renamed?"
    assert set(costs["standalone"]["modules"]) == HOOKS
    assert set(costs["cluster"]["modules"]) == HOOKS | CLUSTER_HOOKS


@pytest.mark.parametrize("node", ["standalone", "cluster"])
def test_no_feature_has_a_task_or_runs_at_rest(costs, node):
    assert "pods" in costs[node]["tasks"]
    assert not FEATURE_TASKS.intersection(costs[node]["tasks"])
    assert costs[node]["woken"] == []


if __name__ == "__main__":
    nodes = {"standalone": False, "cluster": True}  # in this order, since nothing is unloaded
    print(
        json.dumps({name: run_simulated(costs_of_a_node(in_cluster)) for name, in_cluster in nodes.items()})
    )
