"""Calls and work grow with what changes, not with what is there."""

import asyncio
import os
import sys

from nodeagent import cluster
from nodeagent.pods.lifecycle.pacing import HOLD_SECONDS
from nodeagent.sim.clock import run_simulated
from tests.support.sim import World, simulated, until
from tests.support.sim_cluster import DEFAULT, MAPS, PODS, api_pod, gone, join, sent, stored, with_volume


def has_sandbox(status):
    conditions = {each["type"]: each["status"] for each in status.get("conditions", ())}
    return conditions.get("PodReadyToStartContainers") == "True"


@simulated
async def test_a_short_pod_shows_the_states_that_it_does_under_the_kubelet_and_no_other(world):
    def slowed(call):
        async def slow(*arguments):
            await asyncio.sleep(0.2)
            return await call(*arguments)

        return slow

    for name in ("run_sandbox", "create_container", "stop_sandbox"):
        setattr(world.runtime, name, slowed(getattr(world.runtime, name)))
    _, api = await join(world)
    await asyncio.sleep(5)
    seen = []
    api.subscribe(lambda write: write.resource == "pods" and seen.append(write.new["status"]))
    api.create(PODS, api_pod("job", restartPolicy="Never", containers=[{"command": ["sleep", "1"]}]))
    await asyncio.sleep(20)
    assert [
        (each["phase"], *each["containerStatuses"][0]["state"], has_sandbox(each)) for each in seen[1:]
    ] == [
        ("Pending", "waiting", False),
        ("Running", "running", True),
        ("Running", "terminated", True),
        ("Succeeded", "terminated", False),
    ]
    assert len(sent(api, "patch", "/pods/")) == 4


@simulated
async def test_nothing_is_listed_for_a_new_pod_once_the_runtime_has_shown_that_it_has_events(world):
    _, api = await join(world, api_pod("first"))
    await asyncio.sleep(5)
    world.runtime.faults.calls.clear()
    api.create(PODS, api_pod("second"))
    await stored(api, "second", lambda status: status["phase"] == "Running")
    assert world.runtime.faults.calls["sandboxes"] == 1  # once its sandbox is made


@simulated
async def test_the_address_of_a_pod_whose_container_is_slow_to_come_is_told_all_the_same(world):
    world.runtime.registry.publish("example.com/large:1", size=1 << 30)
    world.runtime.registry.bytes_per_second = 1 << 20
    agent, api = await join(world, api_pod("web", containers=[{"image": "example.com/large:1"}]))
    await until(lambda: world.runtime.faults.calls["pull_image"])
    status = await stored(api, "web", has_sandbox, within=HOLD_SECONDS + 0.1)
    assert (status["phase"], status["podIP"]) == ("Pending", agent.status("web").pod_ip)


async def lines_for_one_more_beside(count):
    """Lines of cluster code that run for a Service, a ConfigMap and a pod that come, change and go."""

    def add(name):
        api.create(MAPS, {"metadata": {"name": name}})
        api.create(PODS, with_volume(name, {"configMap": {"name": name}}))

    def trace(frame, event, _):
        nonlocal lines
        lines += event == "line"
        return trace if frame.f_code.co_filename.startswith(os.path.dirname(cluster.__file__)) else None

    world, lines, earlier = World(), 0, sys.gettrace()
    agent, api = await join(world)
    for number in range(count):
        add(f"old-{number}")
        agent.add(f"static-{number}")
    await until(lambda: sum(pod["status"]["phase"] == "Running" for pod in api.items(PODS)) == 2 * count)
    await asyncio.sleep(30)
    sys.settrace(trace)
    try:
        api.create(f"{DEFAULT}/services", {"metadata": {"name": "new"}, "spec": {"clusterIP": "10.96.0.9"}})
        add("new")
        await stored(api, "new", lambda status: status["phase"] == "Running")
        api.patch(f"{MAPS}/new", {"data": {"k": "1"}})
        api.delete(f"{PODS}/new")
        await gone(api, "new")
        await asyncio.sleep(1)
    finally:
        sys.settrace(earlier)
    await world.close()
    return lines


def test_one_more_pod_takes_as_many_lines_on_a_full_node_as_on_an_empty_one():
    few, many = (run_simulated(lines_for_one_more_beside(count)) for count in (1, 40))
    assert few > 1000 and many - few < 39
