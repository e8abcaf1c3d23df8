"""What `scripts/faults --simulated` has found, each boiled down to its cause."""

import asyncio

from tests.support.sim import simulated, until
from tests.support.sim_agent import SimAgent

PODS, LOGS, LINKS = "/var/lib/kubelet/pods", "/var/log/pods", "/var/log/containers"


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
