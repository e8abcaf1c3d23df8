"""Odd endings, as kubelet 1.34 was seen to report them."""

import asyncio

import pytest

from nodeagent.cri.requests import SandboxConfig
from nodeagent.cri.state import POD_UID_LABEL
from tests.support.sim import simulated
from tests.support.sim_agent import SimAgent, is_finished


@simulated
async def test_a_container_that_never_ran_is_terminated_once_its_pod_has_ended(world):
    agent = await SimAgent(world).start()
    absent = {"image": "absent:1", "imagePullPolicy": "Never"}
    agent.add("late", activeDeadlineSeconds=15, containers=[absent])
    agent.add("unready", activeDeadlineSeconds=15, initContainers=[absent | {"name": "init"}])
    await agent.until("late", is_finished)
    await agent.until("unready", is_finished)
    ended = agent.container("late").state.terminated
    assert (ended.exit_code, ended.reason, ended.started_at) == (137, "ContainerStatusUnknown", None)
    assert agent.container("unready").state.waiting.reason == "PodInitializing"


@pytest.mark.parametrize("while_running", [False, True])
@simulated
async def test_a_pod_that_a_kubelet_has_taken_over_is_let_go_with_its_files(world, while_running):
    agent = await SimAgent(world).start()
    agent.add("web", {"uid": "fixed"}, volumes=[{"name": "data", "emptyDir": {}}])
    await agent.until("web")
    data = "/var/lib/kubelet/pods/fixed/volumes/kubernetes.io~empty-dir/data/precious"
    world.files.put(data, "theirs")
    if not while_running:
        await agent.stop()
        world.runtime.reboot()
    config = SandboxConfig("web-node", "default", "fixed", attempt=7, labels={POD_UID_LABEL: "fixed"})
    theirs = await world.runtime.run_sandbox(config)
    if not while_running:
        await agent.start()
    await agent.until("web", lambda status: status.reason == "NameTaken")
    agent.remove("web")
    await asyncio.sleep(600)
    await agent.restart()
    await asyncio.sleep(600)
    assert (world.runtime.sandbox(theirs).ready, world.files.read(data)) == (True, b"theirs")
    assert any(name[-1] == "podfixed" for name, _ in world.host.machine.cgroups.values())
