"""What a short pod costs, and that nothing is missed for it."""

import asyncio
from collections import Counter
from functools import partial

import pytest

from nodeagent.cri.requests import SandboxConfig
from nodeagent.cri.state import POD_UID_LABEL
from nodeagent.pods.paths import RECORD_NAME
from tests.support.sim import simulated, until
from tests.support.sim_agent import SimAgent, is_finished


async def settled(world):
    """With one pod, whose events have shown that the runtime has some."""
    agent = await SimAgent(world).start()
    agent.add("first")
    await agent.until("first")
    await asyncio.sleep(5)
    return agent


async def run_to_its_end(agent):
    agent.add("short", restartPolicy="Never")
    await agent.until("short")
    agent.process("short").exit(0)
    assert (await agent.until("short", is_finished)).phase == "Succeeded"
    await asyncio.sleep(5)


def lose_events(world, monkeypatch):
    monkeypatch.setattr(world.runtime, "_watchers", [])


@simulated
async def test_each_change_has_only_its_own_part_listed(world):
    agent = await settled(world)
    before = Counter(world.runtime.faults.calls)
    await run_to_its_end(agent)
    calls = Counter(world.runtime.faults.calls) - before
    assert calls["sandboxes"] == 3  # before it is made, once it is, and once it has stopped
    assert calls["containers"] == calls["container_status"] == 2  # after the start, and after the exit


@simulated
async def test_events_that_come_after_the_listing_set_off_no_other(world, monkeypatch):
    watch, loop = world.runtime.watch, asyncio.get_running_loop()
    monkeypatch.setattr(world.runtime, "watch", lambda hint: watch(partial(loop.call_later, 0.1, hint)))
    agent = await settled(world)
    before = Counter(world.runtime.faults.calls)
    agent.add("web")
    await agent.until("web")
    await asyncio.sleep(1)
    calls = Counter(world.runtime.faults.calls) - before
    assert (calls["sandboxes"], calls["containers"]) == (2, 1)
    agent.process("web").exit(1)
    await agent.until("web", lambda status: status.container_statuses[0].restart_count, within=0.5)


@simulated
async def test_image_collection_asks_for_no_status_that_a_worker_has_had(world):
    agent = await settled(world)
    await agent.core.images.report()
    await run_to_its_end(agent)
    before = Counter(world.runtime.faults.calls)
    await agent.core.images.report()
    calls = Counter(world.runtime.faults.calls) - before
    assert calls["images"] and not calls["sandbox_status"] and not calls["container_status"]


@simulated
async def test_image_collection_keeps_nothing_of_a_container_that_has_gone(world):
    agent = await settled(world)
    await run_to_its_end(agent)
    mounted = agent.core.images._surveyor._mounted.by_container
    assert len(mounted) == 2
    agent.remove("short")
    await until(lambda: len(agent.core.manager.pods()) == 1)
    assert list(mounted) == [agent.process("first").id]


@simulated
async def test_news_of_the_sandbox_alone_is_not_written_between_two_steps(world, monkeypatch):
    agent, written, write = await settled(world), [], world.files.write
    monkeypatch.setattr(world.files, "write", lambda path, *rest: written.append(path) or write(path, *rest))
    await run_to_its_end(agent)
    assert sum(path.endswith(RECORD_NAME) for path in written) == 4  # admitted, running, exited, finished
    status = agent.status("short")
    await agent.restart()
    assert await agent.until("short", is_finished) == status and status.pod_ip


@simulated
async def test_sandbox_that_died_without_an_event_is_found_by_the_next_full_listing(world, monkeypatch):
    agent = await settled(world)
    dead = agent.process("first").sandbox
    with monkeypatch.context() as patch:
        lose_events(world, patch)
        dead.stop()
    await agent.core.view.refresh()
    await until(lambda: agent.container("first").state.running and agent.process("first").sandbox is not dead)


@pytest.mark.parametrize("event_is_lost", [False, True])
@simulated
async def test_pod_that_ends_leaves_the_files_of_anothers_sandbox_with_its_uid(
    world, monkeypatch, event_is_lost
):
    agent = await settled(world)
    agent.add("job", {"uid": "fixed"}, restartPolicy="Never", volumes=[{"name": "data", "emptyDir": {}}])
    await agent.until("job")
    data = "/var/lib/kubelet/pods/fixed/volumes/kubernetes.io~empty-dir/data/precious"
    world.files.put(data, "theirs")
    process = agent.process("job")
    with monkeypatch.context() as patch:
        if event_is_lost:
            lose_events(world, patch)
        theirs = SandboxConfig("job-node", "default", "fixed", attempt=7, labels={POD_UID_LABEL: "fixed"})
        await world.runtime.run_sandbox(theirs)
    process.exit(0)
    await asyncio.sleep(600)
    assert world.files.read(data) == b"theirs"
