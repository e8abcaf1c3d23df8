"""What `scripts/faults --simulated` has found, each boiled down to its cause."""

import asyncio

from tests.support.sim import simulated, until
from tests.support.sim_agent import MANIFESTS, SimAgent, is_finished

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
