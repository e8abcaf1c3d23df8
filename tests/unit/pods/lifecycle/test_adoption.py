"""What is ours, and what survives a restart of the agent or the node."""

import asyncio

import pytest

from nodeagent.cri.errors import TimedOut
from nodeagent.cri.requests import SandboxConfig
from nodeagent.sim.programs import Behaviour
from tests.support.sim import simulated, until
from tests.support.sim_agent import MANIFESTS, SimAgent, is_finished

PODS = "/var/lib/kubelet/pods"
PROBE = {"httpGet": {"port": 80}}


def record_path(agent, name):
    return f"{PODS}/{agent.view(name).pod.uid}/nodeagent.json"


@simulated
async def test_a_restart_changes_no_status_at_any_moment(world):
    agent = await SimAgent(world).start()
    world.runtime.behave(Behaviour(healthy=False), pod="unready*")
    for name in ("ready", "unready"):
        agent.add(name, containers=[{"readinessProbe": PROBE}])
    agent.add("done", restartPolicy="Never", containers=[{"command": ["true"]}])
    await asyncio.sleep(60)
    before = {name: agent.status(name) for name in ("ready", "unready", "done")}
    await agent.restart()
    for _ in range(300):
        assert {name: agent.status(name) for name in before} == before
        await asyncio.sleep(0.1)
    assert world.runtime.faults.calls["create_container"] == 3


@simulated
async def test_back_off_is_kept(world):
    agent = await SimAgent(world).start()
    agent.add("crash", containers=[{"command": ["false"]}])
    await agent.until("crash", lambda s: s.container_statuses[0].restart_count == 4)
    await agent.restart()
    await asyncio.sleep(75)
    assert agent.container("crash").restart_count == 4
    await agent.until("crash", lambda s: s.container_statuses[0].restart_count == 5, within=6)


@simulated
async def test_a_finished_pod_does_not_run_again_even_if_the_runtime_forgets_it(world):
    agent = await SimAgent(world).start()
    agent.add("job", restartPolicy="Never", containers=[{"command": ["true"]}])
    await agent.until("job", is_finished)
    await agent.stop()
    await world.runtime.remove_sandbox((await world.runtime.sandboxes())[0].id)
    await agent.start()
    await asyncio.sleep(60)
    assert (agent.status("job").phase, await world.runtime.sandboxes()) == ("Succeeded", [])


@simulated
async def test_after_a_reboot_init_containers_come_first(world):
    agent = await SimAgent(world).start()
    agent.add("web", initContainers=[{"name": "init", "command": ["sleep", "5"]}])
    await agent.until("web")
    await agent.stop()
    world.runtime.reboot()
    world.clock.reboot()
    await agent.start()
    assert not agent.status("web").holds("Ready")
    await agent.until("web")
    assert agent.messages("Started") == ["Started container init", "Started container main"]


@simulated
async def test_a_post_start_hook_that_was_cut_off_runs_again(world):
    agent = await SimAgent(world).start()
    agent.add("web", containers=[{"lifecycle": {"postStart": {"exec": {"command": ["sleep", "20"]}}}}])
    await asyncio.sleep(10)
    await agent.restart()
    await agent.until("web")
    await agent.restart()
    await asyncio.sleep(30)
    assert (world.runtime.faults.calls["exec"], agent.container("web").restart_count) == (2, 0)


@pytest.mark.parametrize("damage", [b"", b"{", b'{"version": 1, "data": {}}', b'{"version": 99, "data": 1}'])
@simulated
async def test_a_damaged_record_restarts_nothing(world, damage):
    agent = await SimAgent(world).start()
    agent.add("web", containers=[{"lifecycle": {"postStart": {"exec": {"command": ["true"]}}}}])
    await agent.until("web")
    await agent.stop()
    world.files.write(record_path(agent, "web"), damage)
    await agent.start()
    await agent.until("web")
    assert agent.messages("StateDamaged")
    assert (world.runtime.faults.calls["create_container"], world.runtime.faults.calls["exec"]) == (1, 1)


@simulated
async def test_a_pod_without_record_stays_while_a_rejected_manifest_may_be_its_own(world):
    agent = await SimAgent(world).start()
    agent.add("web")
    await agent.until("web")
    process = agent.process("web")
    await agent.stop()
    world.files.write(record_path(agent, "web"), b"{")
    world.files.put(f"{MANIFESTS}/web.json", "{")
    await agent.start()
    await asyncio.sleep(120)
    assert process.state == "running"
    agent.remove("web")
    await until(lambda: world.files.names(PODS) == [])
    assert await world.runtime.sandboxes() == []


@simulated
async def test_a_pod_whose_manifest_went_meanwhile_is_removed_with_all_its_files(world):
    agent = await SimAgent(world).start()
    agent.add("web", volumes=[{"name": "scratch", "emptyDir": {"medium": "Memory"}}])
    await agent.until("web")
    await agent.stop()
    agent.remove("web")
    await agent.start()
    await until(lambda: not agent.core.manager.pods())
    assert await world.runtime.sandboxes() == []
    assert [world.files.names(path) for path in (PODS, "/var/log/pods", "/var/log/containers")] == [
        [],
        [],
        [],
    ]


@simulated
async def test_what_is_not_ours_is_left_alone_and_keeps_its_name(world):
    foreign = await world.runtime.run_sandbox(SandboxConfig("web-node", "default", "theirs"))
    world.files.put(f"{PODS}/theirs/etc-hosts", "")
    agent = await SimAgent(world).start()
    agent.add("web")
    status = await agent.until("web", lambda status: status.reason)
    assert (status.phase, status.reason) == ("Pending", "NameTaken")
    assert foreign[:13] in status.message
    await asyncio.sleep(600)
    assert [(sandbox.id, sandbox.ready) for sandbox in await world.runtime.sandboxes()] == [(foreign, True)]
    await world.runtime.remove_sandbox(foreign)
    await agent.until("web")
    assert "theirs" in world.files.names(PODS)


@pytest.mark.parametrize("new_name", ["web", "renamed"])
@simulated
async def test_a_replacement_waits_for_the_pod_that_holds_its_name_or_port(world, new_name):
    agent = await SimAgent(world).start()
    world.runtime.behave(Behaviour(stop_seconds=20))
    ports = [{"containerPort": 80, "hostPort": 80}]
    agent.add("web", containers=[{"ports": ports}])
    await agent.until("web")
    old = agent.process("web")
    agent.remove("web")
    await until(lambda: agent.view("web") is None)
    agent.add(new_name, containers=[{"ports": ports, "args": ["new"]}])
    await agent.until(new_name, lambda s: s.message.startswith("Waiting"))
    await agent.until(new_name)
    assert old.state == "exited"


@simulated
async def test_a_pod_whose_status_call_fails_is_named_and_holds_up_no_other(world):
    agent = await SimAgent(world).start()
    world.runtime.faults.fail("container_status", TimedOut("no answer"))
    agent.add("stuck")
    await until(lambda: agent.messages("FailedSync"))
    agent.add("other")
    await agent.until("other", within=1)
    assert [e.subject.name for e in agent.core.journal.events() if e.reason == "FailedSync"] == ["stuck-node"]
    await agent.until("stuck")
