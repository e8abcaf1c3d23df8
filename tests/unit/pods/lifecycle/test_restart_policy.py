"""Restarts, back-off and outcomes."""

import asyncio
from itertools import pairwise

import pytest

from nodeagent.cri.errors import RuntimeFailure
from nodeagent.sim.programs import Behaviour
from tests.support.sim import HOUR, simulated, until
from tests.support.sim_agent import SimAgent, is_finished


def script(name, text, **fields):
    return {"name": name, "command": ["sh", "-c", text], **fields}


def start_times(agent):
    times = []
    agent.core.journal.subscribe(
        lambda e: e.reason == "Started" and times.append(agent.world.clock.elapsed())
    )
    return times


@pytest.mark.parametrize(
    ("policy", "code", "phase", "restarts"),
    [
        ("Always", 0, "Running", True),
        ("Always", 3, "Running", True),
        ("OnFailure", 0, "Succeeded", False),
        ("OnFailure", 3, "Running", True),
        ("Never", 0, "Succeeded", False),
        ("Never", 3, "Failed", False),
    ],
)
@simulated
async def test_the_policy_decides_what_follows_an_exit(world, policy, code, phase, restarts):
    agent = await SimAgent(world).start()
    agent.add("job", restartPolicy=policy, containers=[script("main", f"sleep 1; exit {code}")])
    await asyncio.sleep(60)
    assert agent.status("job").phase == phase
    assert (agent.container("job").restart_count > 0) == restarts
    assert any(sandbox.ready for sandbox in await world.runtime.sandboxes()) == restarts


@simulated
async def test_back_off_doubles_to_five_minutes_and_is_shown_after_the_exit(world):
    agent = await SimAgent(world).start()
    times = start_times(agent)
    agent.add("crash", containers=[script("main", "exit 7")])
    await until(lambda: len(times) == 3)
    await asyncio.sleep(1.5)
    assert agent.container("crash").state.terminated.exit_code == 7
    for _ in range(18):
        await asyncio.sleep(1)
        assert agent.container("crash").state.waiting.message.startswith("back-off 20s restarting")
    await until(lambda: len(times) == 9, HOUR)
    assert [round(b - a) for a, b in pairwise(times)] == [0, 10, 20, 40, 80, 160, 300, 300]
    assert agent.container("crash").last_state.terminated.exit_code == 7


@simulated
async def test_ten_good_minutes_clear_the_back_off(world):
    agent = await SimAgent(world).start()
    times = start_times(agent)
    agent.add("slow", containers=[script("main", "sleep 601; exit 1")])
    await until(lambda: len(times) == 4, HOUR)
    assert [round(b - a) for a, b in pairwise(times)] == [601, 601, 601]


@simulated
async def test_a_clock_jump_does_not_move_a_restart(world):
    agent = await SimAgent(world).start()
    times = start_times(agent)
    agent.add("crash", containers=[script("main", "exit 7")])
    await until(lambda: len(times) == 3)
    await asyncio.sleep(1)
    world.clock.jump(-HOUR)
    await until(lambda: len(times) == 4)
    assert round(times[3] - times[2]) == 20


@simulated
async def test_only_the_newest_dead_container_and_its_log_are_kept(world):
    agent = await SimAgent(world).start()
    agent.add("crash", containers=[script("main", "echo hi; exit 7")])
    await agent.until("crash", lambda s: s.container_statuses[0].restart_count == 4)
    await asyncio.sleep(5)
    assert [container.attempt for container in await world.runtime.containers()] == [4]
    (folder,) = world.files.names("/var/log/pods")
    assert world.files.names(f"/var/log/pods/{folder}/main") == ["4.log"]
    assert len(world.files.names("/var/log/containers")) == 1


@simulated
async def test_a_finished_pod_keeps_only_its_last_run_and_no_probe_series(world):
    def series():
        return [sample for family in agent.core.probe_registry.collect() for sample in family.samples]

    agent = await SimAgent(world).start()
    agent.add("job", containers=[{"readinessProbe": {"tcpSocket": {"port": 80}}}], restartPolicy="OnFailure")
    await agent.until("job")
    agent.process("job").exit(1)
    await agent.until("job", lambda s: s.container_statuses[0].restart_count and s.holds("Ready"))
    assert series()
    agent.process("job").exit(0)
    await agent.until("job", is_finished)
    await asyncio.sleep(5)
    assert ([container.attempt for container in await world.runtime.containers()], series()) == ([1], [])
    assert agent.container("job").last_state.terminated.exit_code == 1


@simulated
async def test_the_probe_series_of_a_container_end_with_its_only_run(world):
    agent, probe = await SimAgent(world).start(), {"readinessProbe": {"tcpSocket": {"port": 80}}}
    agent.add("job", containers=[probe, probe | {"name": "other"}], restartPolicy="Never")
    await agent.until("job")
    agent.process("job").exit(0)
    await asyncio.sleep(1)
    samples = [sample for family in agent.core.probe_registry.collect() for sample in family.samples]
    assert {sample.labels["container"] for sample in samples} == {"other"}


@simulated
async def test_a_command_that_cannot_start_fails_the_pod_once(world):
    agent = await SimAgent(world).start()
    world.runtime.behave(Behaviour(start_error="no such file"))
    agent.add("typo", restartPolicy="Never")
    await agent.until("typo", is_finished)
    ended = agent.container("typo").state.terminated
    assert (ended.exit_code, ended.reason) == (128, "StartError")
    assert world.files.names("/var/log/containers") == []
    assert world.runtime.faults.calls["create_container"] == 1


@simulated
async def test_the_active_deadline_fails_the_pod_and_outlasts_an_agent_restart(world):
    agent = await SimAgent(world).start()
    agent.add("slow", activeDeadlineSeconds=100)
    await asyncio.sleep(90)
    await agent.restart()
    await asyncio.sleep(9)
    assert agent.status("slow").phase == "Running"
    status = await agent.until("slow", is_finished, within=3)
    assert (status.phase, status.reason) == ("Failed", "DeadlineExceeded")
    assert agent.container("slow").state.terminated


@pytest.mark.parametrize("policy", ["Always", "OnFailure"])
@simulated
async def test_a_dead_sandbox_is_replaced_and_init_containers_run_again(world, policy):
    agent = await SimAgent(world).start()
    agent.add("web", restartPolicy=policy, initContainers=[script("init", "sleep 5")])
    await agent.until("web")
    (first,) = await world.runtime.sandboxes()
    world.runtime.sandbox(first.id).die()
    await agent.until("web", lambda s: s.init_container_statuses[0].state.running)
    assert not agent.container("web").state.running
    await agent.until("web")
    assert [agent.container("web", name).restart_count for name in ("init", "main")] == [1, 1]
    assert [s.attempt for s in await world.runtime.sandboxes() if s.ready] == [1]


@simulated
async def test_a_dead_sandbox_ends_a_pod_that_may_never_restart(world):
    agent = await SimAgent(world).start()
    world.runtime.behave(Behaviour(stop_seconds=None))
    agent.add("job", restartPolicy="Never")
    await agent.until("job")
    world.runtime.sandbox((await world.runtime.sandboxes())[0].id).die()
    assert (await agent.until("job", is_finished)).phase == "Failed"
    assert world.runtime.faults.calls["run_sandbox"] == 1


@simulated
async def test_a_container_that_someone_removes_keeps_its_restart_count(world):
    agent = await SimAgent(world).start()
    agent.add("web")
    await agent.until("web")
    await world.runtime.remove_container(agent.process("web").id)
    await agent.until("web", lambda s: s.holds("Ready") and s.container_statuses[0].restart_count == 1)
    assert agent.container("web").last_state.terminated.exit_code == 137


@simulated
async def test_a_failing_pull_backs_off_until_the_image_is_loaded_by_hand(world):
    agent = await SimAgent(world).start()
    world.runtime.faults.fail("pull_image", RuntimeFailure("connection refused"), times=None)
    agent.add("web", containers=[{"image": "example.test/app:1"}])
    await asyncio.sleep(10 + 20 + 40 + 5)
    assert world.runtime.faults.calls["pull_image"] == 4
    waiting = agent.container("web").state.waiting
    assert waiting.reason == "ImagePullBackOff"
    assert "connection refused" in waiting.message
    world.runtime.preload("example.test/app:1")
    await agent.until("web", within=2)


@pytest.mark.parametrize("operation", ["run_sandbox", "create_container", "start_container"])
@simulated
async def test_a_call_that_times_out_and_yet_succeeds_doubles_nothing(world, operation):
    agent = await SimAgent(world).start()
    world.runtime.faults.time_out(operation)
    agent.add("job", restartPolicy="Never")
    await agent.until("job")
    assert (len(await world.runtime.sandboxes()), len(await world.runtime.containers())) == (1, 1)
    assert agent.container("job").restart_count == 0
