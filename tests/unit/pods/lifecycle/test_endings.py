"""Odd endings, as kubelet 1.34 was seen to report them."""

from nodeagent.sim.programs import Behaviour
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


@simulated
async def test_a_clean_exit_after_a_failed_probe_counts_as_success_once_a_back_off_is_due(world):
    agent = await SimAgent(world).start()
    world.runtime.behave(Behaviour(healthy=False))
    agent.add("job", restartPolicy="OnFailure", containers=[{"livenessProbe": {"httpGet": {"port": 80}}}])
    assert (await agent.until("job", is_finished)).phase == "Succeeded"
    assert agent.container("job").restart_count == 1
