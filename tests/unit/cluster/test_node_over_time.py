"""Status reports and Events over hours of virtual time."""

import asyncio

from msgspec import structs
from msgspec.structs import replace

from nodeagent.cluster import events
from nodeagent.cluster.api.errors import Forbidden, Unreachable
from nodeagent.cluster.event_correlator import BURST_PER_OBJECT, SECONDS_PER_EVENT
from nodeagent.cluster.node.api_node import NodeImage
from nodeagent.cluster.node.facts import OUTAGE_SECONDS
from nodeagent.cluster.node.status import describe_images
from nodeagent.cri.state import Image
from nodeagent.model.causes import ThresholdCrossed
from nodeagent.model.event import NODE, Subject
from nodeagent.pods.network import keep_pod_cidr
from nodeagent.waiting import Live
from tests.support.asking import freeze, slow_down
from tests.support.sim import HOUR, MINUTE, simulated
from tests.support.sim_cluster import (
    NODE_PATH,
    join,
    sent,
)

WEB = Subject("Pod", "web", "shop", "uid-1")


def node_status(api):
    return api.get(NODE_PATH)["status"]


def condition(api, kind):
    return next(each for each in node_status(api)["conditions"] if each["type"] == kind)


def warnings(agent):
    return [(event.message, event.count) for event in agent.core.journal.events() if event.type == "Warning"]


@simulated
async def test_an_unchanged_status_is_reported_every_five_minutes(world):
    _, api = await join(world)
    await asyncio.sleep(MINUTE)
    ready = condition(api, "Ready")
    api.trace.clear()
    await asyncio.sleep(HOUR)
    assert [patch["status"].keys() for patch in sent(api, "patch")] in (
        [{"conditions"}] * n for n in (11, 12)
    )
    assert condition(api, "Ready")["lastTransitionTime"] == ready["lastTransitionTime"]
    assert condition(api, "Ready")["lastHeartbeatTime"] > ready["lastHeartbeatTime"]


@simulated
async def test_what_others_have_written_on_the_node_stays_and_what_is_ours_is_put_right(world):
    _, api = await join(world)
    await asyncio.sleep(MINUTE)
    theirs = {"type": "NetworkUnavailable", "status": "False", "future": 1}
    api.patch(NODE_PATH, {"metadata": {"labels": {"team": "a"}}, "spec": {"unschedulable": True}})
    lost = {"type": "Ready", "status": "Unknown"}
    edit = {"conditions": [theirs, lost], "volumesInUse": ["v"], "capacity": {"example.com/key": "3"}}
    api.patch(f"{NODE_PATH}/status", {"status": edit | {"nodeInfo": {"future": "x"}}})
    await asyncio.sleep(1)
    node = api.get(NODE_PATH)
    status = node["status"]
    assert (condition(api, "Ready")["status"], condition(api, "NetworkUnavailable")) == ("True", theirs)
    assert (node["metadata"]["labels"]["team"], node["spec"]["unschedulable"]) == ("a", True)
    assert (status["volumesInUse"], status["nodeInfo"]["future"]) == (["v"], "x")
    assert status["allocatable"]["example.com/key"] == "3"


@simulated
async def test_an_upgraded_system_is_reported_without_a_restart(world):
    _, api = await join(world)
    for name in ("Debian 12", "Debian 13"):
        world.files.put("/etc/os-release", f'PRETTY_NAME="{name}"\n')
        await asyncio.sleep(6 * MINUTE)
        assert node_status(api)["nodeInfo"]["osImage"] == name


@simulated
async def test_a_runtime_that_has_restarted_is_told_the_pod_range_again(world):
    world.start(keep_pod_cidr(world.runtime, world.view, world.journal, Live("10.7.0.0/24")))
    await asyncio.sleep(MINUTE)
    world.runtime.stop()
    await asyncio.sleep(MINUTE)
    world.runtime.pod_cidr = ""
    world.runtime.start()
    await asyncio.sleep(MINUTE)
    assert world.runtime.pod_cidr == "10.7.0.0/24"


@simulated
async def test_pressure_images_and_resources_are_reported_as_they_change(world):
    agent, api = await join(world)
    await asyncio.sleep(MINUTE)
    plain, devices = agent.core.node.value, {"example.com/gpu": 2}
    agent.core.node.replace(
        replace(plain, capacity=plain.capacity | devices, allocatable=plain.allocatable | devices)
    )
    agent.core.conditions.replace({"DiskPressure": ThresholdCrossed("nodefs.available", "hard", "10%", "/")})
    await asyncio.sleep(0.1)
    raised = condition(api, "DiskPressure")
    assert (raised["status"], raised["reason"], raised["message"]) == (
        "True",
        "KubeletHasDiskPressure",
        "nodefs.available on / fell below the hard threshold of 10%",
    )
    assert node_status(api)["allocatable"]["example.com/gpu"] == "2"

    agent.core.node.replace(plain)
    world.runtime.preload("localhost/new:1")
    await asyncio.sleep(MINUTE)
    status = node_status(api)
    assert status["capacity"]["example.com/gpu"] == status["allocatable"]["example.com/gpu"] == "0"
    assert any("localhost/new:1" in image["names"] for image in status["images"])


@simulated
async def test_only_a_lasting_runtime_outage_makes_the_node_not_ready(world):
    agent, api = await join(world)
    await asyncio.sleep(MINUTE)
    for seconds, ready in ((OUTAGE_SECONDS - 5, "True"), (OUTAGE_SECONDS + 5, "False")):
        world.runtime.stop()
        await asyncio.sleep(seconds)
        assert condition(api, "Ready")["status"] == ready
        world.runtime.start()
        await asyncio.sleep(5)
        assert condition(api, "Ready")["status"] == "True"
    assert agent.messages("NodeNotReady")


@simulated
async def test_a_runtime_that_hangs_is_down_long_before_its_calls_time_out(world):
    agent, api = await join(world)
    await asyncio.sleep(MINUTE)
    thaw = freeze(world.runtime)
    agent.core.view.look_again()  # as a real one has it do every 10 s
    await asyncio.sleep(OUTAGE_SECONDS)
    assert condition(api, "Ready")["status"] == "True"
    await asyncio.sleep(20)
    assert condition(api, "Ready")["message"] == "container runtime is down: no answer within 3 s"
    thaw()
    await asyncio.sleep(5)
    assert condition(api, "Ready")["status"] == "True"


@simulated
async def test_a_busy_runtime_leaves_the_node_ready_however_often_it_is_asked(world):
    agent, api = await join(world)
    await asyncio.sleep(MINUTE)
    slow_down(world.runtime, OUTAGE_SECONDS - 5)
    faults, tasks = set(), []
    for _ in range(10 * MINUTE):
        agent.core.view.look_again()
        faults.add(await agent.core.view.liveness.check())
        await asyncio.sleep(1)
        tasks.append(len(asyncio.all_tasks()))
    assert "no answer within 3 s" in faults and max(tasks[-MINUTE:]) <= max(tasks[:MINUTE])
    assert condition(api, "Ready")["status"] == "True" and not agent.messages("NodeNotReady")


@simulated
async def test_ready_blames_neither_the_network_of_a_silent_runtime_nor_the_start_of_its_outage(world):
    world.runtime.description = structs.replace(world.runtime.description, network_ready=False)
    _, api = await join(world)
    await asyncio.sleep(MINUTE)
    assert "network not ready" in condition(api, "Ready")["message"]
    world.runtime.stop()
    await asyncio.sleep(10)
    assert "runtime is down: cannot reach" in condition(api, "Ready")["message"]
    await asyncio.sleep(MINUTE)
    freeze(world.runtime)
    await asyncio.sleep(10)
    assert condition(api, "Ready")["message"] == "container runtime is down: no answer within 3 s"


@simulated
async def test_an_outage_of_the_api_server_is_told_once_and_the_status_catches_up(world):
    agent, api = await join(world)
    await asyncio.sleep(MINUTE)
    api.faults.fail("", "nodes/status", Unreachable("down"), times=None)
    agent.core.conditions.replace({"PIDPressure": ThresholdCrossed("pid.available", "hard", "100")})
    await asyncio.sleep(10 * MINUTE)
    assert warnings(agent) == [("Cannot report the Node's status: down", 1)]
    assert [problem.message for problem in agent.problems()] == ["Cannot report the Node's status: down"]
    api.faults.heal()
    await asyncio.sleep(10)
    assert condition(api, "PIDPressure")["status"] == "True"
    assert agent.problems() == []


@simulated
async def test_without_register_node_it_waits_for_someone_to_create_the_node(world):
    world.configure(cluster={"register_node": False})
    agent, api = await join(world)
    await asyncio.sleep(MINUTE)
    assert api.get(NODE_PATH) is None
    assert "registerNode is false" in agent.problems()[0].message


def test_the_largest_images_are_listed_first_up_to_the_limit():
    images = [Image(f"id{size}", (f"tag{size}",), (f"digest{size}",), size) for size in (1, 3, 2)]
    assert describe_images(images, 1) == (NodeImage(("digest3", "tag3"), 3),)
    assert [image.size_bytes for image in describe_images(images, -1)] == [3, 2, 1]


async def posting(world):
    agent, api = await join(world)
    await asyncio.sleep(MINUTE)
    expire(api)
    return agent.core.journal, api


def posted(api):
    return api.items("/api/v1/events")


def counts(api):
    return [(event["reason"], event["count"]) for event in posted(api)]


def expire(api):
    for metadata in (event["metadata"] for event in posted(api)):
        api.delete(f"/api/v1/namespaces/{metadata['namespace']}/events/{metadata['name']}")


@simulated
async def test_a_probe_that_fails_all_the_time_is_throttled_and_hides_nothing_else(world):
    journal, api = await posting(world)
    for _ in range(200):
        journal.warning(WEB, "Unhealthy", "no answer")
        await asyncio.sleep(1)
    journal.normal(WEB, "Killing", "stopping")
    await asyncio.sleep(SECONDS_PER_EVENT)
    assert counts(api) == [("Unhealthy", BURST_PER_OBJECT), ("Killing", 1)]
    expire(api)
    journal.warning(WEB, "Unhealthy", "no answer")
    await asyncio.sleep(1)
    assert counts(api) == [("Unhealthy", 201)]


@simulated
async def test_the_newest_events_outlast_an_outage(world):
    journal, api = await posting(world)
    api.faults.fail("", "events", times=None)
    for number in range(events.MAX_WAITING + 50):
        journal.normal(Subject("Pod", "p", "shop", str(number)), "Started", "started")
    await asyncio.sleep(MINUTE)
    api.faults.heal()
    await asyncio.sleep(MINUTE)
    assert [int(event["involvedObject"]["uid"]) for event in posted(api)] == list(range(50, 1050))


@simulated
async def test_refused_events_and_the_agents_own_notes_are_left_out(world):
    journal, api = await posting(world)
    api.faults.fail("", "events", Forbidden("the namespace is terminating"), times=None)
    journal.normal(WEB, "Killing", "stopping")
    await asyncio.sleep(1)
    api.faults.heal()
    journal.normal(NODE, "RuntimeConnected", "containerd answers")
    journal.warning(Subject("File", "/x"), "StateDamaged", "set aside")
    journal.normal(Subject("Pod", "a" * 235 + "." + "b" * 17, "shop", "long"), "Started", "started")
    await asyncio.sleep(MINUTE)
    assert counts(api) == [("Started", 1)]
    name = posted(api)[0]["metadata"]["name"]
    assert len(name) <= 253
    assert ".." not in name
