"""What `scripts/faults --simulated` has found, each boiled down to its cause."""

import asyncio
import errno
from random import Random

import pytest

from nodeagent.cluster.api.client import ApiClient
from nodeagent.cluster.api.reflector import sole_item
from nodeagent.config.gates import enabled_gates
from nodeagent.model.causes import Preempted
from nodeagent.pods.lifecycle.state import PodFailure
from nodeagent.sim.api.server import SimApiServer
from nodeagent.sim.programs import Behaviour
from tests.support.sim import MIB, simulated, until
from tests.support.sim_agent import MANIFESTS, SimAgent, is_finished
from tests.support.sim_cluster import MAPS, NODE_PATH, api_pod, gone, join, stored, with_volume
from tests.support.sim_cluster import PODS as API_PODS

PODS, LOGS, LINKS = "/var/lib/kubelet/pods", "/var/log/pods", "/var/log/containers"
JOB = {"restartPolicy": "Never", "containers": [{"command": ["true"]}]}


@simulated
async def test_the_log_links_of_a_pod_whose_record_and_name_are_lost_go_with_it(world):
    agent, files = await SimAgent(world).start(), world.files
    for name in ("web", "other"):
        agent.add(name)
        await agent.until(name)
    uid, sandbox = agent.view("web").pod.uid, agent.process("web").sandbox
    await agent.stop()
    agent.remove("web")
    await world.runtime.remove_sandbox(sandbox.id)
    files.remove(sandbox.config.log_directory)
    files.put(f"{PODS}/{uid}/nodeagent.json", "")
    await agent.start()
    await until(lambda: uid not in files.names(PODS))
    assert [name.partition("_")[0] for name in files.names(LINKS)] == ["other-node"]
    assert len(files.names(LOGS)) == 1


@simulated
async def test_nothing_waits_for_logs_to_grow_once_the_last_container_has_gone(world):
    def waits():
        return [task for task in asyncio.all_tasks() if task.get_coro().__name__ == "wait_for_size"]

    agent = await SimAgent(world).start()
    agent.add("job", restartPolicy="Never", containers=[{"command": ["sleep", "5"]}])
    await until(waits)
    await until(lambda: not waits())


@simulated
async def test_a_folder_that_hangs_at_the_start_goes_once_it_answers_if_it_is_ours(world):
    agent = await SimAgent(world).start()
    await agent.stop()
    world.files.put(f"{PODS}/ours/nodeagent.json", "")
    world.files.put(f"{PODS}/theirs/etc-hosts", "")
    recoveries = [world.host.hang(f"{PODS}/{uid}") for uid in ("ours", "theirs")]
    await agent.start()
    await asyncio.sleep(100)
    for recover in recoveries:
        recover()
    await asyncio.sleep(100)
    assert world.files.names(PODS) == ["theirs"]


@simulated
async def test_a_manifest_that_is_put_back_restarts_nothing_until_it_has_been_read(world):
    agent = await SimAgent(world).start()
    agent.add("job", **JOB)
    await agent.until("job", is_finished)
    recover = world.host.hang(MANIFESTS)
    agent.remove("job")
    agent.add("job", hostname="another")
    await asyncio.sleep(100)
    assert world.runtime.faults.calls["start_container"] == 1
    recover()
    await agent.until("job")
    assert agent.messages("ManifestPutBack") == []


@simulated
async def test_a_pod_whose_first_record_was_refused_leaves_nothing_behind_after_a_kill(world):
    world.host.add_disk("/var/lib/kubelet", 100)
    agent = await SimAgent(world).start()
    world.runtime.faults.fail("run_sandbox", times=None)
    mount, volume = {"name": "v", "mountPath": "/v"}, {"name": "v", "emptyDir": {"medium": "Memory"}}
    agent.add("web", containers=[{"volumeMounts": [mount]}], volumes=[volume])
    await until(lambda: world.runtime.faults.calls["run_sandbox"])
    assert world.host.mounts.under(PODS)
    await agent.stop()
    agent.remove("web")
    await agent.start()
    await until(lambda: not world.files.names(PODS))
    assert world.files.names(LOGS) == []
    assert world.host.cgroups("cgroupfs").children(("kubepods", "besteffort")) == []


@simulated
async def test_a_power_cut_does_not_turn_a_stop_for_a_failed_probe_into_success(world):
    agent = await SimAgent(world).start()
    probe = {"tcpSocket": {"port": 80}, "failureThreshold": 1}
    agent.add("task", restartPolicy="OnFailure", containers=[{"livenessProbe": probe}])
    await agent.until("task")
    first = agent.process("task")
    world.runtime.faults.fail("create_container", times=None)
    first.behave(Behaviour(healthy=False))
    await until(lambda: first.state == "exited")
    await agent.stop()
    world.runtime.reboot()
    world.host.cut_power(world.host.checkpoint(), is_lost=lambda: True)
    world.runtime.faults.heal()
    agent.add("task", restartPolicy="OnFailure", containers=[{"livenessProbe": probe}])
    await agent.start()
    await agent.until("task", lambda status: status.container_statuses[0].restart_count == 1)


@simulated
async def test_an_adopted_pod_gets_a_new_config_map_that_another_pod_has_already_fetched(world):
    api = SimApiServer(world.clock)
    api.create(MAPS, {"metadata": {"name": "shared"}, "data": {"key": "old"}})
    pods = (with_volume(name, {"configMap": {"name": "shared"}}) for name in ("quick", "slow"))
    agent, _ = await join(world, *pods, api=api)
    for name in ("quick", "slow"):
        await agent.until(name)
    slow, container_status = agent.process("slow"), world.runtime.container_status
    await agent.stop()
    api.patch(f"{MAPS}/shared", {"data": {"key": "new"}})

    async def slowly(container_id):
        await asyncio.sleep(5 * (container_id == slow.id))
        return await container_status(container_id)

    world.runtime.container_status = slowly
    await agent.start()
    (volume,) = (mount.host_path for mount in slow.config.mounts if mount.container_path == "/v")
    await until(lambda: world.files.read(f"{volume}/key") == b"new")


@simulated
async def test_a_resize_that_timed_out_yet_succeeded_is_undone_when_it_is_taken_back(world):
    def resize(memory):
        pod = api.get(f"{API_PODS}/web")
        pod["spec"]["containers"][0]["resources"]["limits"]["memory"] = memory
        api.replace(f"{API_PODS}/web", pod)

    world.configure(gates=enabled_gates({}))
    agent, api = await join(
        world, api_pod("web", containers=[{"resources": {"limits": {"memory": "100Mi"}}}])
    )
    await agent.until("web")
    process = agent.process("web")
    world.runtime.faults.time_out("update_container")
    resize("200Mi")
    await until(lambda: process.config.resources.memory_limit == 200 * MIB)
    resize("100Mi")
    await until(lambda: process.config.resources.memory_limit == 100 * MIB)


@simulated
async def test_a_removed_static_pod_whose_record_is_lost_is_not_shown_as_succeeded(world):
    agent, api = await join(world)
    agent.add("web")
    await until(lambda: api.get(f"{API_PODS}/web-node"))
    await stored(api, "web-node", lambda status: status["phase"] == "Running")
    uid, phases = agent.view("web").pod.uid, []
    await agent.stop()
    agent.remove("web")
    world.files.put(f"{PODS}/{uid}/nodeagent.json", "")
    world.runtime.behave(Behaviour(stop_seconds=5))
    api.subscribe(lambda write: write.resource == "pods" and write.new and phases.append(write.new["status"]))
    await agent.start()
    await until(lambda: not api.get(f"{API_PODS}/web-node"))
    assert {status["phase"] for status in phases} <= {"Running"}


@simulated
async def test_a_finished_pod_whose_folder_hangs_at_the_start_does_not_run_again(world):
    agent = await SimAgent(world).start()
    agent.add("overdue", activeDeadlineSeconds=5)
    await agent.until("overdue", is_finished)
    uid = agent.view("overdue").pod.uid
    await agent.stop()
    recover = world.host.hang(f"{PODS}/{uid}")
    await agent.start()
    await agent.until("overdue", lambda status: "directory" in status.message)
    recover()
    status = await agent.until("overdue", is_finished)
    assert (status.reason, status.container_statuses[0].restart_count) == ("DeadlineExceeded", 0)
    assert agent.messages("SandboxChanged", "Started") == []


@simulated
async def test_a_running_pod_whose_folder_hangs_at_the_start_is_tended(world):
    agent = await SimAgent(world).start()
    agent.add("web")
    await agent.until("web")
    uid = agent.view("web").pod.uid
    await agent.stop()
    world.host.hang(f"{PODS}/{uid}")
    await agent.start()
    await agent.until("web")


@simulated
async def test_a_power_cut_does_not_turn_an_eviction_into_success(world):
    agent = await SimAgent(world).start()
    agent.add("task", restartPolicy="OnFailure")
    await agent.until("task")
    first = agent.process("task")
    world.runtime.faults.fail("stop_sandbox", times=None)
    agent.core.manager.fail(agent.view("task").pod.uid, PodFailure(Preempted()))
    await until(lambda: first.state == "exited")
    await agent.stop()
    world.runtime.reboot()
    world.host.cut_power(world.host.checkpoint(), is_lost=lambda: True)
    world.runtime.faults.heal()
    agent.add("task", restartPolicy="OnFailure")
    await agent.start()
    assert (await agent.until("task", is_finished)).phase == "Failed"


@simulated
async def test_a_node_that_a_restore_undoes_before_the_watch_has_seen_it_registers_again(world):
    api = SimApiServer(world.clock)
    empty = api.snapshot()
    api.faults.fail("list", "nodes", times=None)
    await join(world, api=api)
    await until(lambda: api.get(NODE_PATH))
    await asyncio.sleep(1)
    api.restore(empty)
    api.faults.heal()
    await until(lambda: api.get(NODE_PATH), within=60)


@simulated
async def test_a_node_patch_that_was_made_for_the_state_before_a_restore_is_followed_by_the_rest(world):
    _, api = await join(world)
    await asyncio.sleep(60)
    wanted = api.get(NODE_PATH)["status"]["nodeInfo"]["bootID"]
    api.faults.silence_watches()
    api.patch(f"{NODE_PATH}/status", {"status": {"nodeInfo": {"bootID": "earlier"}}})
    world.runtime.preload("news")
    await until(lambda: "news" in str(api.get(NODE_PATH)["status"].get("images")))
    await until(lambda: api.get(NODE_PATH)["status"]["nodeInfo"]["bootID"] == wanted, within=5)


@simulated
async def test_a_final_phase_leaves_no_container_running_in_a_status_that_a_restore_has_put_back(world):
    agent, api = await join(world, api_pod("job", restartPolicy="Never"))
    await stored(api, "job", lambda status: status["phase"] == "Running")
    backup = api.snapshot()
    world.runtime.faults.fail("stop_sandbox", times=None)
    agent.process("job").exit(0)
    await stored(api, "job", lambda status: "terminated" in status["containerStatuses"][0]["state"])
    await asyncio.sleep(0.1)
    api.faults.silence_watches()
    api.restore(backup, 10**6)
    world.runtime.faults.heal()
    await stored(api, "job", lambda status: status["phase"] == "Succeeded")
    assert api.untrue_statuses == []


@pytest.mark.parametrize("is_refused", [False, True])
@simulated
async def test_a_pod_that_the_node_has_removed_and_a_restore_brings_back_gets_a_true_status(
    world, is_refused
):
    agent, api = await join(world, api_pod("web"))
    await agent.until("web")
    agent.process("web").exit(1)
    await stored(api, "web", lambda status: status["containerStatuses"][0]["restartCount"] == 1)
    if is_refused:
        api.patch(f"{API_PODS}/web", {"spec": {"nodeSelector": {"no": "match"}}})
    else:
        api.delete(f"{API_PODS}/web")
    backup = api.snapshot()
    api.delete(f"{API_PODS}/web")
    await gone(api, "web")
    await until(lambda: world.files.names(PODS) == [])
    api.restore(backup, 10**6)
    statuses = []
    api.subscribe(
        lambda write: write.resource == "pods" and write.new and statuses.append(write.new["status"])
    )
    await until(lambda: statuses and statuses[-1]["phase"] == "Failed")
    assert api.untrue_statuses == []
    assert [each["status"] for each in statuses[-1]["conditions"] if each["type"] == "Ready"] == ["False"]


@pytest.mark.parametrize("jump", [-90, -1.5, 90])
@simulated
async def test_a_run_that_we_stop_is_no_success_though_the_clock_jumps_meanwhile(world, jump):
    world.runtime.behave(Behaviour(stop_seconds=1))
    agent, api = await join(world, api_pod("job", restartPolicy="OnFailure"))
    await agent.until("job")
    world.runtime.preload("other:1")
    api.patch(f"{API_PODS}/job", {"spec": {"containers": [{"name": "main", "image": "other:1"}]}})
    await until(lambda: agent.messages("Killing"))
    world.clock.jump(jump)
    await asyncio.sleep(60)
    assert (agent.status("job").phase, agent.container("job").restart_count) == ("Running", 1)


@simulated
async def test_a_run_that_we_stopped_is_no_success_though_the_folder_hangs_at_the_start(world):
    world.runtime.behave(Behaviour(stop_seconds=2))
    agent = await SimAgent(world).start()
    probe = {"exec": {"command": ["false"]}, "failureThreshold": 1, "initialDelaySeconds": 20}
    agent.add("task", restartPolicy="OnFailure", containers=[{"livenessProbe": probe}])
    await agent.until("task")
    uid, process = agent.view("task").pod.uid, agent.process("task")
    await until(lambda: agent.messages("Killing"))
    await agent.stop()
    process.exit(0)
    recover = world.host.hang(f"{PODS}/{uid}")
    await agent.start()
    await agent.until("task", lambda status: "directory" in status.message)
    recover()
    await agent.until("task", lambda status: any(each.restart_count for each in status.container_statuses))


@simulated
async def test_a_pod_whose_deadline_passes_while_its_folder_hangs_is_cleaned_up(world):
    agent, api = await join(world, api_pod("web", activeDeadlineSeconds=20))
    await agent.until("web")
    uid, sandbox = agent.view("web").pod.uid, agent.process("web").sandbox
    await agent.stop()
    sandbox.stop()
    recover = world.host.hang(f"{PODS}/{uid}")
    await agent.start()
    await asyncio.sleep(60)
    recover()
    await stored(api, "web", lambda status: status.get("reason") == "DeadlineExceeded")
    await until(lambda: not any(uid in path for path in world.host.machine.cgroups))


@pytest.mark.parametrize("restarts", [False, True])
@simulated
async def test_a_pod_shown_as_ended_stays_stopped_when_a_restore_undoes_its_deletion(
    world, monkeypatch, restarts
):
    def refuse(path):
        raise OSError(errno.EBUSY, "Device or resource busy", path)

    agent, api = await join(world, api_pod("web"))
    await stored(api, "web", lambda status: status["phase"] == "Running")
    backup = api.snapshot()
    with monkeypatch.context() as stuck:
        stuck.setattr(world.host.machine, "remove_cgroup", refuse)
        api.delete(f"{API_PODS}/web")
        phase = (await agent.until("web", is_finished)).phase
        api.restore(backup, 10**6)
        await stored(api, "web", lambda status: status["phase"] == phase)
        if restarts:
            await agent.restart()
        await asyncio.sleep(60)
    assert world.runtime.faults.calls["run_sandbox"] == 1
    await until(lambda: not any("uid-web" in path for path in world.host.machine.cgroups))


@simulated
async def test_a_pod_whose_record_is_lost_keeps_its_room_from_a_newcomer(world):
    large = [{"resources": {"requests": {"cpu": "3"}}}]
    agent = await SimAgent(world).start()
    agent.add("old", containers=large)
    await agent.until("old")
    record = f"{PODS}/{agent.view('old').pod.uid}/nodeagent.json"
    await agent.stop()
    world.files.put(record, "")
    agent.add("new", containers=large)
    await agent.start()
    await agent.until("old")
    assert (
        await agent.until("new", lambda status: status.reason or status.holds("Ready"))
    ).reason == "OutOfcpu"


@simulated
async def test_a_volume_that_is_kept_for_want_of_its_source_first_gets_the_links_that_it_lacks(world):
    api = SimApiServer(world.clock)
    api.create(MAPS, {"metadata": {"name": "settings"}, "data": {"a": "1", "b": "2"}})
    agent, api = await join(world, with_volume("web", {"configMap": {"name": "settings"}}), api=api)
    await agent.until("web")
    first = agent.process("web")
    await agent.stop()
    world.files.remove(link := f"{first.config.mounts[0].host_path}/b")  # as after a kill just past the swap
    api.delete(f"{MAPS}/settings")
    first.exit(1)
    await agent.start()
    await until(lambda: world.runtime.faults.calls["start_container"] == 2)
    assert world.files.read(link) == b"2"


@simulated
async def test_a_purge_that_is_cut_short_leaves_the_newest_run_to_count_from(world, monkeypatch):
    agent = await SimAgent(world).start()
    agent.add("web")
    await agent.until("web")
    agent.process("web").exit(1)
    await until(lambda: agent.view("web").status.container_statuses[0].restart_count == 1)
    await agent.until("web")
    uid, remove = agent.view("web").pod.uid, world.runtime.remove_container

    async def remove_one(container_id):
        await remove(container_id)
        await asyncio.Event().wait()

    monkeypatch.setattr(world.runtime, "remove_container", remove_one)
    world.start(agent.core.manager.evict(uid, PodFailure(Preempted())))
    await asyncio.sleep(60)
    assert [each.attempt for each in await world.runtime.containers(uid)] == [1]


@simulated
async def test_a_sandbox_whose_call_lands_late_is_removed_and_the_pod_runs_on(world):
    agent, runtime = await SimAgent(world).start(), world.runtime
    agent.add("web")
    await agent.until("web")
    first = agent.process("web").sandbox
    await runtime.stop_sandbox(first.id)
    await until(lambda: runtime.faults.calls["start_container"] == 2)
    await agent.until("web")
    uid, current = agent.view("web").pod.uid, agent.process("web")
    await runtime.remove_sandbox(first.id)
    await runtime.run_sandbox(first.config)
    await asyncio.sleep(60)
    assert [each.id for each in await runtime.sandboxes(uid)] == [current.sandbox.id]
    assert (current.state, runtime.faults.calls["start_container"]) == ("running", 2)


@simulated
async def test_a_restore_between_a_list_and_its_watch_is_noticed_through_another_watch(world):
    server, seen = SimApiServer(world.clock), []
    server.create(MAPS, {"metadata": {"name": "settings"}, "data": {"a": "first"}})
    snapshot, connection = server.snapshot(), server.connect()
    server.patch(f"{MAPS}/settings", {"data": {"a": "undone"}})
    api = ApiClient(connection, 0, 0, Random(0))

    async def follow(path):
        async for update in api.watch(path):
            if path == MAPS:
                seen.append(sole_item(update)["data"]["a"])
            if path == MAPS and len(seen) == 1:
                server.restore(snapshot)
                server.patch(f"{MAPS}/settings", {"data": {"a": "current"}})
                await asyncio.sleep(0.01)

    world.start(follow(API_PODS))
    await asyncio.sleep(5)
    world.start(follow(MAPS))
    await asyncio.sleep(30)
    assert seen == ["undone", "current"]


@pytest.mark.parametrize(("fields", "phase"), [(JOB, "Succeeded"), ({"activeDeadlineSeconds": 5}, "Failed")])
@simulated
async def test_an_api_pod_that_has_finished_keeps_its_logs_when_its_record_is_lost(world, fields, phase):
    agent, api = await join(world, api_pod("done", **fields))
    await stored(api, "done", lambda status: status["phase"] == phase)
    await asyncio.sleep(30)
    before = api.get(f"{API_PODS}/done")
    uid, logs = before["metadata"]["uid"], world.files.names(LOGS)
    await agent.stop()
    world.files.put(f"{PODS}/{uid}/nodeagent.json", "")
    await agent.start()
    await asyncio.sleep(300)
    assert logs and world.files.names(LOGS) == logs
    assert [each.state for each in await world.runtime.containers(uid)] == ["exited"]
    assert (agent.view("done").status.phase, world.runtime.faults.calls["start_container"]) == (phase, 1)
    assert api.get(f"{API_PODS}/done")["status"] == before["status"]
    api.delete(f"{API_PODS}/done")
    await until(lambda: not world.files.names(PODS) and not world.files.names(LOGS))
