"""A kill, a timeout or a change at the worst moment."""

import asyncio
import json

import pytest

from nodeagent.cri.errors import RuntimeFailure, TimedOut
from nodeagent.sim.programs import Behaviour
from tests.support.pods import api_pod
from tests.support.sim import MIB, simulated, until
from tests.support.sim_agent import SimAgent, is_finished

ROOT = "/var/lib/kubelet"
PODS = f"{ROOT}/pods"
EXEC_LIVENESS = {"livenessProbe": {"exec": {"command": ["check"]}, "periodSeconds": 2}}


def in_cluster(world):
    world.configure(cluster={"kubeconfig": "/etc/kubernetes/kubeconfig"})
    return SimAgent(world)


def record_path(agent, name):
    return f"{PODS}/{agent.view(name).pod.uid}/nodeagent.json"


def before_each(target, method, interlude):
    original = getattr(target, method)

    async def call(*arguments):
        await interlude()
        return await original(*arguments)

    setattr(target, method, call)


@simulated
async def test_a_frozen_shim_fails_no_exec_probe(world):
    agent = await SimAgent(world).start()
    agent.add("web", containers=[EXEC_LIVENESS])
    await agent.until("web")
    process = agent.process("web")
    world.runtime.freeze(process.sandbox.id)
    await asyncio.sleep(600)
    world.runtime.freeze(process.sandbox.id, False)
    await asyncio.sleep(60)
    assert process.state == "running"
    assert "the runtime does not answer for this pod" in agent.messages("Unhealthy")[0]


@simulated
async def test_an_exec_probe_that_hangs_by_itself_still_fails(world):
    agent = await SimAgent(world).start()
    agent.add("web", containers=[{"livenessProbe": {"exec": {"command": ["sleep", "60"]}}}])
    await agent.until("web", lambda status: status.container_statuses[0].restart_count == 1)


@simulated
async def test_slow_early_tries_of_a_readiness_probe_do_not_put_off_its_first_failure(world):
    agent = await SimAgent(world).start()
    probe = {"exec": {"command": ["sleep", "60"]}, "timeoutSeconds": 11, "periodSeconds": 5}
    agent.add("web", containers=[{"readinessProbe": probe}])
    began = world.clock.monotonic()
    await until(lambda: agent.messages("Unhealthy"))
    assert world.clock.monotonic() - began < 25  # one early try, and the first that counts


@simulated
async def test_a_removal_that_a_kill_cut_off_goes_on_without_the_api_server(world):
    agent = await in_cluster(world).start()
    agent.want(api_pod("web"))
    await agent.until("web")
    world.runtime.faults.fail("remove_sandbox", times=None)
    agent.want()
    await until(lambda: world.runtime.faults.calls["remove_sandbox"])
    await agent.stop()
    world.runtime.faults.heal()
    await agent.start()
    await until(lambda: world.files.names(PODS) == [])
    assert world.runtime.faults.calls["run_sandbox"] == 1


@simulated
async def test_a_manifest_that_returns_during_a_cut_off_stop_runs_afresh(world):
    agent = await SimAgent(world).start()
    world.runtime.behave(Behaviour(stop_seconds=20))
    agent.add("job", restartPolicy="Never")
    await agent.until("job")
    old = agent.process("job")
    agent.remove("job")
    await until(lambda: agent.messages("Killing"))
    await agent.stop()
    agent.add("job", restartPolicy="Never")
    await agent.start()
    await until(lambda: old.state == "exited")
    await asyncio.sleep(10)
    assert agent.status("job").holds("Ready")


@simulated
async def test_why_a_container_is_stopped_is_on_disk_before_it_is(world):
    agent = await SimAgent(world).start()
    agent.add("job", restartPolicy="OnFailure")
    await agent.until("job")
    path, health = record_path(agent, "job"), []

    async def look():
        health.extend(json.loads(world.files.read(path))["data"]["health"].values())

    async def slow_disk():
        await asyncio.sleep(0.1)

    before_each(world.runtime, "stop_container", look)
    before_each(world.host, "offload", slow_disk)
    before_each(world.host, "offload_at", slow_disk)
    sandbox = agent.process("job").sandbox
    sandbox.ready = False
    agent.core.view.look_again()
    await until(lambda: health)
    assert health[0].get("failure") == "the pod's sandbox has stopped"


@simulated
async def test_a_finished_pod_keeps_its_containers_until_its_outcome_is_on_disk(world):
    world.host.add_disk(ROOT, 100 * MIB)
    agent = await SimAgent(world).start()
    agent.add("job", restartPolicy="Never", containers=[{"command": ["sleep", "5"]}])
    await agent.until("job")
    world.files.allocate(f"{ROOT}/filler", world.files.disk(ROOT).available)
    await agent.until("job", is_finished)
    await agent.core.manager.remove_dead_containers()
    await agent.stop()
    world.files.remove(f"{ROOT}/filler")
    await agent.start()
    await asyncio.sleep(60)
    assert (agent.status("job").phase, world.runtime.faults.calls["start_container"]) == ("Succeeded", 1)


@simulated
async def test_an_edited_manifest_waits_for_its_recordless_predecessor_without_the_api_server(world):
    agent = await in_cluster(world).start()
    agent.add("web")
    await agent.until("web")
    old = agent.process("web")
    await agent.stop()
    world.files.write(record_path(agent, "web"), b"")
    agent.add("web", containers=[{"args": ["new"]}])
    await agent.start()
    await agent.until("web")
    assert old.state == "exited"


@simulated
async def test_a_pod_that_is_wanted_again_during_the_last_look_is_no_leftover(world):
    agent = await in_cluster(world).start()
    agent.want(web := api_pod("web"))
    await agent.until("web")
    process = agent.process("web")
    await agent.stop()
    world.files.write(record_path(agent, "web"), b"")
    await agent.start()
    await asyncio.sleep(5)

    async def want_it():
        agent.want(web)

    before_each(agent.core.view, "refresh", want_it)
    agent.want()
    await asyncio.sleep(60)
    assert process.state == "running"


@simulated
async def test_the_logs_of_a_pod_with_neither_record_nor_sandbox_go_with_it(world):
    agent = await SimAgent(world).start()
    agent.add("job", restartPolicy="Never", containers=[{"command": ["true"]}])
    await agent.until("job", is_finished)
    await agent.stop()
    await world.runtime.remove_sandbox(agent.process("job").sandbox.id)
    world.files.write(record_path(agent, "job"), b"")
    agent.remove("job")
    await agent.start()
    await until(lambda: world.files.names(PODS) == [])
    assert world.files.names("/var/log/pods") == world.files.names("/var/log/containers") == []


@pytest.mark.parametrize("old, new", [(b"web-node", b"web/node"), (b"busybox:1", b"busybox:3")])
@simulated
async def test_a_record_that_is_damaged_but_still_json_is_not_believed(world, old, new):
    agent = await in_cluster(world).start()
    agent.want(api_pod("web-node"))
    await agent.until("web")
    process, path = agent.process("web"), record_path(agent, "web")
    await agent.stop()
    world.files.write(path, world.files.read(path).replace(old, new))
    await agent.start()
    await asyncio.sleep(60)
    assert process.state == "running"
    assert "checksum" in agent.messages("StateDamaged")[0]


@simulated
async def test_the_error_of_a_stop_that_took_effect_is_not_shown_later(world):
    agent = await SimAgent(world).start()
    agent.add("web", containers=[EXEC_LIVENESS])
    world.runtime.behave(Behaviour(healthy=False))
    await agent.until("web", lambda status: status.container_statuses[0].restart_count == 3)
    world.runtime.faults.time_out("stop_container")
    await agent.until("web", lambda status: status.container_statuses[0].state.waiting)
    await asyncio.sleep(1)
    assert agent.container("web").state.waiting.reason == "CrashLoopBackOff"


@simulated
async def test_a_start_that_gets_no_answer_shows_as_a_run_error(world):
    agent = await SimAgent(world).start()
    world.runtime.faults.fail("start_container", TimedOut("no answer"), times=None)
    agent.add("web")
    await asyncio.sleep(5)
    assert agent.container("web").state.waiting.reason == "RunContainerError"


@simulated
async def test_a_run_whose_start_time_the_runtime_lost_is_not_repeated(world):
    """As when containerd is killed between starting a process and noting that it has."""
    agent = await SimAgent(world).start()
    world.runtime.faults.fail("container_status", RuntimeFailure("busy"), times=None)
    agent.add("job", restartPolicy="Never", containers=[{"command": ["true"]}])
    await until(lambda: world.runtime.faults.calls["start_container"])
    await asyncio.sleep(1)
    world.runtime.container((await world.runtime.containers())[0].id)._started_at = 0
    world.runtime.faults.heal()
    ended = (await agent.until("job", is_finished)).container_statuses[0].state.terminated
    assert ended.started_at.startswith("1970")
    assert world.runtime.faults.calls["start_container"] == 1


@simulated
async def test_a_running_init_container_keeps_its_image_and_that_is_said(world):
    def pod(image):
        return api_pod("web", restartPolicy="Never", initContainers=[{"name": "init", "image": image}])

    agent = await in_cluster(world).start()
    world.runtime.preload("localhost/other:1")
    agent.want(pod("localhost/busybox:1"))
    await agent.until("web", lambda status: status.init_container_statuses[0].state.running)
    agent.want(pod("localhost/other:1"))
    first = agent.process("web", "init")
    await asyncio.sleep(60)
    assert first.state == "running"
    assert agent.messages("ImageChangeDeferred")


@simulated
async def test_a_removal_waits_for_mounts_that_are_being_made(world):
    agent = await SimAgent(world).start()
    offload, binding = world.host.offload_at, []

    async def slowly(path, work, *arguments):
        await asyncio.sleep(8)
        return await offload(path, work, *arguments)

    async def as_a_thread(path, work, *arguments):
        if getattr(work, "__name__", "") != "bind_sub_path":
            return await offload(path, work, *arguments)
        binding.append(asyncio.create_task(slowly(path, work, *arguments)))
        return await asyncio.shield(binding[0])

    world.host.offload_at = as_a_thread
    mount = {"name": "data", "mountPath": "/data", "subPath": "part"}
    agent.add("web", containers=[{"volumeMounts": [mount]}], volumes=[{"name": "data", "emptyDir": {}}])
    await until(lambda: binding)
    agent.remove("web")
    await until(lambda: not agent.core.manager.pods())
    assert binding[0].done()
    assert (world.files.names(PODS), world.host.mounts.under(PODS)) == ([], [])
