"""Status reports and Events over hours of virtual time."""

import asyncio

from msgspec.structs import replace

from nodeagent.cluster import events
from nodeagent.cluster.errors import Forbidden, NotFound, Unreachable
from nodeagent.cluster.failing_calls import FailingCalls
from nodeagent.cluster.node import NodeReporter
from nodeagent.cluster.node_facts import OUTAGE_SECONDS, NodeFacts
from nodeagent.cluster.node_status import describe_images
from nodeagent.cri.state import Image
from nodeagent.model.event import NODE, Subject
from nodeagent.pods.network import keep_pod_cidr
from nodeagent.pods.node import describe_node
from nodeagent.waiting import Live
from tests.support.sim import HOUR, MINUTE, simulated

WEB = Subject("Pod", "web", "shop", "uid-1")


class NodeServer:
    """Keeps one Node, merges patches one level deep, and runs a reporter against itself."""

    def __init__(self, world):
        self.stored, self.patches, self.down = Live(None), [], False
        self.node = Live(describe_node(world.settings.value, world.host))
        self.pressure, self.troubles = Live({}), FailingCalls(world.journal)
        facts = NodeFacts({}, self.node, self.pressure, world.runtime, world.view, world.settings)
        reporter = NodeReporter(
            self, facts, self.stored, world.settings, world.clock, world.journal, self.troubles
        )
        self.facts = facts
        for loop in (facts.follow_images, facts.follow_outages, reporter.run):
            world.start(loop())

    async def get(self, path):
        if self.down:
            raise Unreachable("down")
        if not self.stored.value:
            raise NotFound(path)
        return self.stored.value

    async def create(self, _, node):
        self.stored.replace(node | {"metadata": node["metadata"] | {"uid": "u"}})
        return self.stored.value

    async def patch(self, path, body):
        node = await self.get(path)
        self.patches.append(body["status"])
        status = node["status"]
        merged = {k: status.get(k, {}) | v if isinstance(v, dict) else v for k, v in body["status"].items()}
        self.stored.replace(node | {"status": status | merged})
        return self.stored.value

    def condition(self, kind):
        return next(each for each in self.stored.value["status"]["conditions"] if each["type"] == kind)


@simulated
async def test_an_unchanged_status_is_reported_every_five_minutes(world):
    server = NodeServer(world)
    await asyncio.sleep(MINUTE)
    ready, server.patches = server.condition("Ready"), []
    await asyncio.sleep(HOUR)
    assert len(server.patches) in (11, 12)
    assert all(patch.keys() == {"conditions"} for patch in server.patches)
    assert server.condition("Ready")["lastTransitionTime"] == ready["lastTransitionTime"]
    assert server.condition("Ready")["lastHeartbeatTime"] > ready["lastHeartbeatTime"]


@simulated
async def test_an_upgraded_system_is_reported_without_a_restart(world):
    server = NodeServer(world)
    world.start(server.facts.follow_machine(world.host, world.clock.boot_id))
    for name in ("Debian 12", "Debian 13"):
        world.files.put("/etc/os-release", f'PRETTY_NAME="{name}"\n')
        await asyncio.sleep(6 * MINUTE)
        assert server.stored.value["status"]["nodeInfo"]["osImage"] == name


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
    server = NodeServer(world)
    await asyncio.sleep(MINUTE)
    plain, devices = server.node.value, {"example.com/gpu": 2}
    server.node.replace(
        replace(plain, capacity=plain.capacity | devices, allocatable=plain.allocatable | devices)
    )
    server.pressure.replace({"DiskPressure": "nodefs is full"})
    await asyncio.sleep(0.1)
    raised = server.condition("DiskPressure")
    assert (raised["status"], raised["reason"], raised["message"]) == (
        "True",
        "KubeletHasDiskPressure",
        "nodefs is full",
    )
    assert server.stored.value["status"]["allocatable"]["example.com/gpu"] == "2"

    server.node.replace(plain)
    world.runtime.preload("localhost/new:1")
    await asyncio.sleep(MINUTE)
    status = server.stored.value["status"]
    assert status["capacity"]["example.com/gpu"] == status["allocatable"]["example.com/gpu"] == "0"
    assert any("localhost/new:1" in image["names"] for image in status["images"])


@simulated
async def test_only_a_lasting_runtime_outage_makes_the_node_not_ready(world):
    server = NodeServer(world)
    await asyncio.sleep(MINUTE)
    for seconds, ready in ((OUTAGE_SECONDS - 5, "True"), (OUTAGE_SECONDS + 5, "False")):
        world.runtime.stop()
        await asyncio.sleep(seconds)
        assert server.condition("Ready")["status"] == ready
        world.runtime.start()
        await asyncio.sleep(5)
        assert server.condition("Ready")["status"] == "True"
    assert "NodeNotReady" in world.reasons()


@simulated
async def test_an_outage_of_the_api_server_is_told_once_and_the_status_catches_up(world):
    server = NodeServer(world)
    await asyncio.sleep(MINUTE)
    server.down = True
    server.pressure.replace({"PIDPressure": "few PIDs"})
    await asyncio.sleep(10 * MINUTE)
    assert [event.count for event in world.journal.events() if event.type == "Warning"] == [1]
    assert [problem.message for problem in server.troubles.problems()] == [
        "Cannot report the Node's status: down"
    ]
    server.down = False
    await asyncio.sleep(10)
    assert server.condition("PIDPressure")["status"] == "True"
    assert server.troubles.problems() == []


@simulated
async def test_without_register_node_it_waits_for_someone_to_create_the_node(world):
    world.configure(cluster={"register_node": False})
    server = NodeServer(world)
    await asyncio.sleep(MINUTE)
    assert server.stored.value is None
    assert "registerNode is false" in server.troubles.problems()[0].message


def test_the_largest_images_are_listed_first_up_to_the_limit():
    images = [Image(f"id{size}", (f"tag{size}",), (f"digest{size}",), size) for size in (1, 3, 2)]
    assert describe_images(images, 1) == [{"names": ["digest3", "tag3"], "sizeBytes": 3}]
    assert [image["sizeBytes"] for image in describe_images(images, -1)] == [3, 2, 1]


class EventServer:
    def __init__(self, world):
        self.stored, self.error = {}, None
        world.start(events.EventPoster(self, "node", list, world.clock, world.journal).run())

    async def create(self, path, event):
        if self.error:
            raise self.error
        self.stored[f"{path}/{event['metadata']['name']}"] = event

    async def patch(self, path, fields):
        if self.error or path not in self.stored:
            raise self.error or NotFound(path)
        self.stored[path] |= fields

    def counts(self):
        return [(event["reason"], event["count"]) for event in self.stored.values()]


@simulated
async def test_a_probe_that_fails_all_the_time_is_throttled_and_hides_nothing_else(world):
    server = EventServer(world)
    for _ in range(200):
        world.journal.warning(WEB, "Unhealthy", "no answer")
        await asyncio.sleep(1)
    world.journal.normal(WEB, "Killing", "stopping")
    await asyncio.sleep(events.SECONDS_PER_EVENT)
    assert server.counts() == [("Unhealthy", events.BURST_PER_OBJECT), ("Killing", 1)]
    server.stored.clear()  # Events expire
    world.journal.warning(WEB, "Unhealthy", "no answer")
    await asyncio.sleep(1)
    assert server.counts() == [("Unhealthy", 201)]


@simulated
async def test_the_newest_events_outlast_an_outage(world):
    server = EventServer(world)
    server.error = Unreachable("down")
    for number in range(events.MAX_WAITING + 50):
        world.journal.normal(Subject("Pod", "p", "shop", str(number)), "Started", "started")
    await asyncio.sleep(MINUTE)
    server.error = None
    await asyncio.sleep(MINUTE)
    assert [int(event["involvedObject"]["uid"]) for event in server.stored.values()] == list(range(50, 1050))


@simulated
async def test_refused_events_and_the_agents_own_notes_are_left_out(world):
    server = EventServer(world)
    server.error = Forbidden("the namespace is terminating")
    world.journal.normal(WEB, "Killing", "stopping")
    await asyncio.sleep(1)
    server.error = None
    world.journal.normal(NODE, "RuntimeConnected", "containerd answers")
    world.journal.warning(Subject("File", "/x"), "StateDamaged", "set aside")
    world.journal.normal(Subject("Pod", "a" * 235 + "." + "b" * 17, "shop", "long"), "Started", "started")
    await asyncio.sleep(MINUTE)
    assert server.counts() == [("Started", 1)]
    name = next(iter(server.stored.values()))["metadata"]["name"]
    assert len(name) <= 253
    assert ".." not in name
