"""Init containers, sidecars, probes and hooks: what waits for what."""

import asyncio

from nodeagent.sim.programs import Behaviour
from tests.support.pods import api_pod
from tests.support.sim import simulated, until
from tests.support.sim_agent import SimAgent, is_finished

HTTP = {"httpGet": {"port": 80}, "periodSeconds": 1}
EXEC = {"exec": {"command": ["check"]}, "periodSeconds": 1}


def sidecar(name, **fields):
    return {"name": name, "restartPolicy": "Always", **fields}


def timeline(agent, reason):
    """Container name -> when the journal last said this of it."""
    times = {}

    def note(event):
        if event.reason == reason:
            times[event.subject.container] = agent.world.clock.elapsed()

    agent.core.journal.subscribe(note)
    return times


@simulated
async def test_each_container_waits_for_the_startup_probe_hook_or_exit_before_it(world):
    agent = await SimAgent(world).start()
    started = timeline(agent, "Started")
    world.runtime.behave(Behaviour(healthy_after=4.5), container="probed")
    hook = {"postStart": {"sleep": {"seconds": 7}}}
    inits = [
        sidecar("probed", startupProbe=EXEC | {"failureThreshold": 10}),
        sidecar("hooked", lifecycle=hook),
        {"name": "init", "command": ["sleep", "3"]},
    ]
    agent.add("web", initContainers=inits, containers=[{"name": "z", "lifecycle": hook}, {"name": "a"}])
    await agent.until("web")
    offsets = {name: round(time - started["probed"]) for name, time in started.items()}
    assert offsets == {"probed": 0, "hooked": 5, "init": 12, "z": 15, "a": 22}


@simulated
async def test_sidecars_stop_last_in_reverse_order_and_do_not_hold_back_completion(world):
    agent = await SimAgent(world).start()
    world.runtime.behave(Behaviour(stop_seconds=3))
    agent.add("web", initContainers=[sidecar("first"), sidecar("second")])
    await agent.until("web")
    processes = [agent.process("web", name) for name in ("main", "second", "first")]
    agent.remove("web")
    await until(lambda: not agent.core.manager.pods())
    ends = [process.status().finished_at / 1e9 for process in processes]
    assert [round(end - ends[0]) for end in ends] == [0, 3, 6]


@simulated
async def test_a_sidecar_that_fails_its_first_start_is_probed_again_under_policy_never(world):
    agent = await SimAgent(world).start()
    world.runtime.behave(Behaviour(healthy=False), container="helper")
    main = {"command": ["sleep", "5"], "startupProbe": EXEC}
    agent.add(
        "job", restartPolicy="Never", initContainers=[sidecar("helper", startupProbe=EXEC)], containers=[main]
    )
    await agent.until("job", lambda s: s.init_container_statuses[0].restart_count == 1)
    assert agent.container("job").state.waiting.reason == "PodInitializing"
    world.runtime.behave(Behaviour(), container="helper")
    assert (await agent.until("job", is_finished)).phase == "Succeeded"


@simulated
async def test_an_initialised_pod_stays_so_through_a_sidecar_crash_and_an_agent_restart(world):
    agent = await SimAgent(world).start()
    agent.add(
        "web", initContainers=[sidecar("helper", startupProbe=EXEC), {"name": "init", "command": ["true"]}]
    )
    await agent.until("web")
    await agent.restart()
    world.runtime.behave(Behaviour(healthy=False), container="helper")
    agent.process("web", "helper").exit(1)
    agent.process("web").exit(1)
    status = await agent.until("web", lambda s: s.container_statuses[0].restart_count == 1, within=2)
    assert status.holds("Initialized")
    assert agent.container("web", "init").restart_count == 0


@simulated
async def test_readiness_follows_its_thresholds(world):
    agent = await SimAgent(world).start()
    probe = HTTP | {"periodSeconds": 2, "successThreshold": 3, "failureThreshold": 2}
    agent.add("web", containers=[{"readinessProbe": probe}])
    await agent.until("web")
    await asyncio.sleep(0.5)
    for healthy, periods in ((False, 2), (True, 3)):
        world.runtime.behave(Behaviour(healthy=healthy))
        await asyncio.sleep(2 * (periods - 1))
        assert agent.container("web").ready != healthy
        await asyncio.sleep(2)
        assert agent.container("web").ready == healthy
    assert agent.container("web").restart_count == 0


@simulated
async def test_a_server_that_is_soon_up_is_ready_without_waiting_a_period(world):
    agent = await SimAgent(world).start()
    world.runtime.behave(Behaviour(healthy_after=0.3))
    agent.add("web", containers=[{"readinessProbe": HTTP | {"periodSeconds": 10}}])
    await agent.until("web", within=1)
    assert agent.messages("Unhealthy") == []


@simulated
async def test_no_probe_runs_before_its_initial_delay(world):
    agent = await SimAgent(world).start()
    probe = EXEC | {"initialDelaySeconds": 30}
    agent.add("web", containers=[{"readinessProbe": probe, "livenessProbe": probe}])
    await asyncio.sleep(29.5)
    assert world.runtime.faults.calls["exec"] == 0
    await agent.until("web", within=2)


@simulated
async def test_failed_liveness_restarts_even_a_container_that_exits_cleanly(world):
    agent = await SimAgent(world).start()
    agent.add("web", restartPolicy="OnFailure", containers=[{"livenessProbe": HTTP}])
    await agent.until("web")
    world.runtime.behave(Behaviour(healthy=False))
    await agent.until("web", lambda s: s.container_statuses[0].restart_count == 1, within=4)
    assert agent.container("web").last_state.terminated.exit_code == 0
    assert "failed its liveness probe" in agent.messages("Killing")[0]


@simulated
async def test_a_probe_can_shorten_the_grace_period(world):
    agent = await SimAgent(world).start()
    killing, exited = timeline(agent, "Killing"), timeline(agent, "Exited")
    world.runtime.behave(Behaviour(healthy=False, stop_seconds=None))
    probe = HTTP | {"terminationGracePeriodSeconds": 5}
    agent.add("web", restartPolicy="Never", containers=[{"livenessProbe": probe}])
    await agent.until("web", is_finished)
    assert round(exited["main"] - killing["main"]) == 5


@simulated
async def test_a_runtime_outage_is_not_held_against_a_container(world):
    agent = await SimAgent(world).start()
    agent.add("web", containers=[{"livenessProbe": EXEC, "readinessProbe": EXEC}])
    await agent.until("web")
    world.runtime.stop()
    await asyncio.sleep(30)
    world.runtime.start()
    await asyncio.sleep(5)
    assert (agent.container("web").ready, agent.container("web").restart_count) == (True, 0)


@simulated
async def test_a_pre_stop_hook_counts_against_the_grace_period(world):
    agent = await SimAgent(world).start()
    killing, exited = timeline(agent, "Killing"), timeline(agent, "Exited")
    world.runtime.behave(Behaviour(stop_seconds=None))
    short = {"name": "short", "lifecycle": {"preStop": {"sleep": {"seconds": 4}}}}
    endless = {"name": "endless", "lifecycle": {"preStop": {"exec": {"command": ["sleep", "99"]}}}}
    agent.add("web", terminationGracePeriodSeconds=10, containers=[short, endless])
    await agent.until("web")
    processes = {name: agent.process("web", name) for name in ("short", "endless")}
    agent.remove("web")
    await until(lambda: processes["short"].state == "exited")
    assert round(world.clock.elapsed() - killing["short"]) == 10
    await until(lambda: "endless" in exited)
    assert round(exited["endless"] - killing["endless"]) == 12  # two seconds to heed SIGTERM
    assert agent.messages("FailedPreStopHook") == ["PreStopHook failed: it used up the grace period"]


@simulated
async def test_a_sleep_hook_that_the_grace_period_cuts_short_has_not_failed(world):
    agent = await SimAgent(world).start()
    spec = {"containers": [{"lifecycle": {"preStop": {"sleep": {"seconds": 20}}}}]}
    agent.want(api_pod("web", **spec))
    await agent.until("web")
    process = agent.process("web")
    deleted = {"deletionTimestamp": "2026-01-01T00:00:00Z", "deletionGracePeriodSeconds": 1}
    agent.want(api_pod("web", deleted, **spec))
    await asyncio.sleep(5)
    assert (process.state, agent.messages("FailedPreStopHook")) == ("exited", [])


@simulated
async def test_an_unmet_readiness_gate_keeps_the_pod_unready(world):
    agent = await SimAgent(world).start()
    agent.add("web", readinessGates=[{"conditionType": "example.test/up"}])
    status = await agent.until("web", lambda s: s.holds("ContainersReady"))
    assert [c.reason for c in status.conditions if c.type == "Ready"] == ["ReadinessGatesNotReady"]


@simulated
async def test_removal_does_not_wait_for_a_slow_pull(world):
    agent = await SimAgent(world).start()
    world.runtime.registry.publish("example.test/big:1", seconds=3000)
    agent.add("slow", containers=[{"image": "example.test/big:1"}])
    agent.add("quick")
    await agent.until("quick", within=2)
    agent.remove("slow")
    await until(lambda: len(agent.core.manager.pods()) == 1, within=5)


@simulated
async def test_a_back_off_that_is_over_does_not_break_the_order_in_a_new_sandbox(world):
    agent = await SimAgent(world).start()
    started = timeline(agent, "Started")
    hooked = {"name": "z", "lifecycle": {"postStart": {"sleep": {"seconds": 7}}}}
    slow = {"name": "init", "command": ["sleep", "60"]}
    agent.add("web", initContainers=[slow], containers=[hooked, {"name": "a"}])
    for restarts in (1, 2, 3):
        await agent.until("web")
        agent.process("web", "z").exit(1)
        await agent.until("web", lambda _, n=restarts: agent.container("web", "z").restart_count == n)
    await agent.until("web")
    await world.runtime.stop_sandbox((await world.runtime.sandboxes())[0].id)
    await agent.until("web", lambda _: agent.container("web", "a").restart_count)
    assert started["a"] - started["z"] >= 7
