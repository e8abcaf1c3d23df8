"""What a real API server cannot show in a test: hours passing, and pods that we cannot read."""

import asyncio
import json

from msgspec import structs

from nodeagent.pods.paths import PodPaths
from nodeagent.sim.api.server import SimApiServer
from tests.support.pods import container
from tests.support.sim import HOUR, simulated, until
from tests.support.sim_agent import is_held_back
from tests.support.sim_cluster import (
    MAPS,
    PODS,
    api_pod,
    gone,
    join,
    sent,
    stored,
    with_volume,
)


def content(agent, name, plugin, file):
    paths = PodPaths.of(agent.world.settings.value, agent.view(name).pod.metadata)
    return agent.world.files.read(f"{paths.volume(plugin, 'v')}/{file}")


@simulated
async def test_a_token_is_renewed_before_it_ends_and_kept_through_an_outage(world):
    token = {"projected": {"sources": [{"serviceAccountToken": {"path": "token"}}]}}
    agent, api = await join(world, with_volume("web", token))
    await agent.until("web")
    await asyncio.sleep(0.75 * HOUR)
    assert content(agent, "web", "projected", "token") == b"token-1"
    await asyncio.sleep(0.1 * HOUR)
    assert content(agent, "web", "projected", "token") == b"token-2"

    api.faults.outage()
    await asyncio.sleep(HOUR)
    assert content(agent, "web", "projected", "token") == b"token-2"
    api.faults.heal()
    await until(lambda: content(agent, "web", "projected", "token") == b"token-3", within=10)

    api.delete(f"{PODS}/web", gracePeriodSeconds=0)
    await asyncio.sleep(2 * HOUR)
    assert len(sent(api, "create", "/token")) == 3


@simulated
async def test_an_idle_pod_costs_no_call_and_its_watch_ends_with_it(world):
    items = [with_volume(name, {"configMap": {"name": "late"}}) for name in "ab"]
    agent, api = await join(world, *items)
    await asyncio.sleep(63)
    api.create(MAPS, {"metadata": {"name": "late"}, "data": {"k": "1"}})
    await agent.until("a", within=2)
    await asyncio.sleep(5)
    api.trace.clear()
    await asyncio.sleep(HOUR)
    assert {call.path.split("/")[-2] for call in api.trace if call.verb != "watch"} == {"leases", "node"}

    api.delete(f"{PODS}/a")
    await asyncio.sleep(60)
    api.patch(f"{MAPS}/late", {"data": {"k": "2"}})
    await until(lambda: content(agent, "b", "configmap", "k") == b"2", within=2)
    api.delete(f"{PODS}/b")
    await until(lambda: MAPS not in api.watched())


@simulated
async def test_an_immutable_config_map_that_is_made_anew_is_read_again_for_a_new_pod(world):
    agent, api = await join(world)
    for name in ("old", "new"):
        api.create(MAPS, {"metadata": {"name": "m"}, "data": {"k": name}, "immutable": True})
        api.create(PODS, with_volume(name, {"configMap": {"name": "m"}}))
        await agent.until(name)
        assert content(agent, name, "configmap", "k") == name.encode()
        api.delete(f"{MAPS}/m")


@simulated
async def test_pods_wait_for_the_node_and_the_oldest_gets_the_room(world):
    world.configure(pods={"max_pods": 1})
    api = SimApiServer(world.clock)
    api.create(PODS, api_pod("b-old"))
    await asyncio.sleep(5)
    api.faults.fail("create", "nodes", times=None)
    agent, _ = await join(world, api_pod("a-young"), api=api)
    await asyncio.sleep(30)
    assert "Waiting for the Node" in agent.status("b-old").message
    api.faults.heal()
    await agent.until("b-old")
    assert agent.status("a-young").reason == "OutOfpods"


@simulated
async def test_a_pod_that_cannot_be_read_waits_with_the_reason_and_is_deleted_by_its_uid(world):
    agent, api = await join(world, api_pod("odd", dnsPolicy=["of", "a", "new type"]), api_pod("fine"))
    await agent.until("fine")
    status = await stored(api, "odd", lambda status: "message" in status)
    assert status["phase"] == "Pending" and "spec.dnsPolicy" in status["message"]
    uid = api.get(f"{PODS}/odd")["metadata"]["uid"]
    api.delete(f"{PODS}/odd")
    await gone(api, "odd")
    last = sent(api, "patch", "/odd/")[-1]
    assert (last["metadata"], last["status"]["phase"]) == ({"uid": uid}, "Failed")
    assert [(each["gracePeriodSeconds"], each["preconditions"]) for each in sent(api, "delete")] == [
        (0, {"uid": uid})
    ]


@simulated
async def test_a_running_pod_survives_a_change_that_cannot_be_read_and_can_still_be_deleted(world):
    agent, api = await join(world, api_pod("web"))
    before = await agent.until("web")
    api.patch(f"{PODS}/web", {"spec": {"dnsPolicy": ["of", "a", "new type"]}})
    await until(lambda: agent.messages("FailedUpdate"))
    after = agent.status("web")
    assert after.holds("Ready") and after.container_statuses == before.container_statuses
    process = agent.process("web")
    api.delete(f"{PODS}/web")
    await gone(api, "web")
    assert process.state == "exited"


@simulated
async def test_a_change_of_the_status_alone_leaves_the_pod_as_it_is(world):
    agent, api = await join(world, api_pod("web"))
    await agent.until("web")
    before = agent.view("web").pod
    api.patch(f"{PODS}/web/status", {"status": {"nominatedNodeName": "other"}})
    await asyncio.sleep(5)
    assert agent.view("web").pod is before
    assert "resourceVersion" not in json.loads(bytes(before.metadata_json))


@simulated
async def test_an_ephemeral_container_that_asks_for_what_we_lack_waits_and_holds_up_no_other(world):
    world.configure(gates=frozenset({"EnvFiles"}))
    agent, api = await join(world, api_pod("web", volumes=[{"name": "v", "emptyDir": {}}]))
    await agent.until("web")
    from_file = {"name": "A", "valueFrom": {"fileKeyRef": {"volumeName": "v", "path": "env", "key": "A"}}}
    debuggers = [
        container("gated", env=[from_file]),
        container("block", volumeDevices=[{"name": "v", "devicePath": "/dev/v"}]),
        container("plain"),
    ]
    api.patch(f"{PODS}/web/ephemeralcontainers", {"spec": {"ephemeralContainers": debuggers}})
    await asyncio.sleep(30)
    status = agent.status("web")
    block, gated, plain = (each.state for each in status.ephemeral_container_statuses)
    assert gated.waiting.message.startswith('cannot find the volume "v" referenced by FileKeyRef')
    assert "volumeDevices" in block.waiting.message
    assert plain.running and status.holds("Ready")


@simulated
async def test_an_object_that_cannot_be_read_holds_up_its_pod_alone_until_it_is_mended(world):
    agent, api = await join(world, api_pod("fine"))
    api.create(MAPS, {"metadata": {"name": "m"}, "binaryData": {"k": "x"}})
    api.create(PODS, with_volume("web", {"configMap": {"name": "m"}}))
    await agent.until("fine")
    await until(lambda: any("the answer cannot be read" in each for each in agent.messages("FailedMount")))
    api.replace(f"{MAPS}/m", {"metadata": {"name": "m"}, "data": {"k": "1"}})
    await agent.until("web")


@simulated
async def test_a_volume_type_of_a_newer_api_server_is_waited_for_by_name(world):
    agent, _ = await join(world, with_volume("web", {"futureDisk": {"id": "1"}}))
    status = await agent.until("web", is_held_back)
    assert "spec.volumes[0].futureDisk" in status.message


@simulated
async def test_anothers_mark_is_put_right_though_it_came_back_in_the_answer_to_our_patch(world):
    def is_ready(status):
        return any(
            (each["type"], each["status"]) == ("Ready", "True") for each in status.get("conditions", ())
        )

    agent, api = await join(world, api_pod("web"))
    await stored(api, "web", is_ready)
    api.faults.silence_watches("pods", noticed_in=30)
    api.patch(f"{PODS}/web/status", {"status": {"conditions": [{"type": "Ready", "status": "False"}]}})
    agent.core.node.replace(structs.replace(agent.core.node.value, ips=("10.9.9.9",)))
    await stored(api, "web", lambda status: status["hostIP"] == "10.9.9.9")
    await stored(api, "web", is_ready)


@simulated
async def test_pod_that_starts_on_the_old_files_of_a_volume_is_told_that_their_source_has_gone(world):
    agent, api = await join(world)
    api.create(MAPS, {"metadata": {"name": "m"}, "data": {"k": "1"}})
    api.create(PODS, with_volume("web", {"configMap": {"name": "m"}}))
    await agent.until("web")
    await agent.stop()
    for sandbox in await world.runtime.sandboxes():
        await world.runtime.stop_sandbox(sandbox.id)
        await world.runtime.remove_sandbox(sandbox.id)
    api.delete(f"{MAPS}/m")
    api.faults.latency = lambda: 0.05
    await agent.start()
    await until(lambda: any("not found" in message for message in agent.messages("FailedMount")))
    await agent.until("web")
