"""What a real API server cannot show in a test: hours passing, and pods that we cannot read."""

import asyncio
import copy
import json
from unittest import mock

from msgspec import structs

from nodeagent.agent.pods import Membership
from nodeagent.cluster.api import Changed, Listed
from nodeagent.cluster.errors import Unreachable
from nodeagent.pods.paths import PodPaths
from tests.support.pods import container, manifest
from tests.support.sim import HOUR, simulated, until
from tests.support.sim_agent import SimAgent, is_finished, is_held_back

PODS, MAPS = "/api/v1/pods", "/api/v1/namespaces/default/configmaps"


class Api:
    """Keeps objects by collection, issues tokens, and notes every write."""

    def __init__(self):
        self.objects, self.watches, self.writes = {}, [], []
        self.is_down = False

    def put(self, path, item, kind="MODIFIED"):
        self.objects.setdefault(path, {})[item["metadata"]["name"]] = item
        for watched, updates in self.watches:
            if watched == path:
                updates.put_nowait(Changed(kind, copy.deepcopy(item)))

    async def watch(self, path, selector, failed):
        self.watches.append(watch := (path, asyncio.Queue()))
        try:
            yield Listed(copy.deepcopy(list(self.objects.get(path, {}).values())))
            while True:
                yield await watch[1].get()
        finally:
            self.watches.remove(watch)

    def _write(self, *call):
        if self.is_down:
            raise Unreachable("connection refused")
        self.writes.append(call)

    async def create(self, path, body):
        self._write("create", path, body)
        return body | {"status": {"token": f"token-{len(self.sent('create'))}"}}

    async def patch(self, path, body):
        self._write("patch", path, body)
        item = self.objects[PODS][path.split("/")[-2]]
        item["status"] = item.get("status", {}) | {"phase": body["status"].get("phase")}
        return item

    async def delete(self, path, options):
        self._write("delete", path, options)

    def sent(self, verb):
        return [body for its_verb, _, body in self.writes if its_verb == verb]


def api_pod(name, created="2026-01-01T00:00:00Z", **spec):
    metadata = {"namespace": "default", "uid": f"uid-{name}", "creationTimestamp": created}
    return manifest(name, metadata, serviceAccountName="default", **spec)


def with_volume(name, source):
    mount = container(volumeMounts=[{"name": "v", "mountPath": "/v"}])
    return api_pod(name, containers=[mount], volumes=[{"name": "v", **source}])


def deleted(item):
    item["metadata"] |= {"deletionTimestamp": "2026-01-02T00:00:00Z", "deletionGracePeriodSeconds": 30}
    return item


async def join(world, *pods, node_uid="node-uid"):
    api = Api()
    for item in pods:
        api.put(PODS, item)
    world.configure(cluster={"kubeconfig": "/kubeconfig"})
    with mock.patch("nodeagent.agent.cluster._node_half", mock.AsyncMock(return_value=Membership())):
        agent = await SimAgent(world, api).start()
    agent.core.node.replace(structs.replace(agent.core.node.value, uid=node_uid))
    return agent, api


def content(agent, name, plugin, file):
    paths = PodPaths.of(agent.world.settings.value, agent.view(name).pod.metadata)
    return agent.world.files.read(f"{paths.volume(plugin, 'v')}/{file}")


@simulated
async def test_a_token_is_renewed_before_it_ends_and_kept_through_an_outage(world):
    token = {"projected": {"sources": [{"serviceAccountToken": {"path": "token"}}]}}
    agent, api = await join(world, item := with_volume("web", token))
    await agent.until("web")
    await asyncio.sleep(0.75 * HOUR)
    assert content(agent, "web", "projected", "token") == b"token-1"
    await asyncio.sleep(0.1 * HOUR)
    assert content(agent, "web", "projected", "token") == b"token-2"

    api.is_down = True
    await asyncio.sleep(HOUR)
    assert content(agent, "web", "projected", "token") == b"token-2"
    api.is_down = False
    await until(lambda: content(agent, "web", "projected", "token") == b"token-3", within=10)

    api.put(PODS, item, "DELETED")
    await asyncio.sleep(2 * HOUR)
    assert len(api.sent("create")) == 3


@simulated
async def test_an_idle_pod_costs_no_call_and_its_watch_ends_with_it(world):
    items = [with_volume(name, {"configMap": {"name": "late"}}) for name in "ab"]
    agent, api = await join(world, *items)
    await asyncio.sleep(63)
    api.put(MAPS, {"metadata": {"name": "late", "uid": "1"}, "data": {"k": "1"}})
    await agent.until("a", within=2)
    await asyncio.sleep(5)
    said = len(api.writes)
    await asyncio.sleep(HOUR)
    assert len(api.writes) == said

    api.put(PODS, items[0], "DELETED")
    await asyncio.sleep(60)
    api.put(MAPS, {"metadata": {"name": "late", "uid": "1"}, "data": {"k": "2"}})
    await until(lambda: content(agent, "b", "configmap", "k") == b"2", within=2)
    api.put(PODS, items[1], "DELETED")
    await until(lambda: MAPS not in dict(api.watches))


@simulated
async def test_an_immutable_config_map_that_is_made_anew_is_read_again_for_a_new_pod(world):
    agent, api = await join(world)
    for name in ("old", "new"):
        api.put(MAPS, {"metadata": {"name": "m", "uid": name}, "data": {"k": name}, "immutable": True})
        api.put(PODS, with_volume(name, {"configMap": {"name": "m"}}))
        await agent.until(name)
        assert content(agent, name, "configmap", "k") == name.encode()


@simulated
async def test_pods_wait_for_the_node_and_the_oldest_gets_the_room(world):
    world.configure(pods={"max_pods": 1})
    pods = api_pod("a-young", "2026-01-02T00:00:00Z"), api_pod("b-old")
    agent, _ = await join(world, *pods, node_uid="")
    await asyncio.sleep(30)
    assert "Waiting for the Node" in agent.status("b-old").message
    agent.core.node.replace(structs.replace(agent.core.node.value, uid="node-uid"))
    await agent.until("b-old")
    assert agent.status("a-young").reason == "OutOfpods"


@simulated
async def test_a_pod_that_cannot_be_read_waits_with_the_reason_and_is_deleted_by_its_uid(world):
    agent, api = await join(world, item := api_pod("odd", dnsPolicy=["of", "a", "new type"]), api_pod("fine"))
    await agent.until("fine")
    (patch,) = [each for each in api.sent("patch") if each["metadata"] == {"uid": "uid-odd"}][:1]
    assert patch["status"]["phase"] == "Pending" and "spec.dnsPolicy" in patch["status"]["message"]
    api.put(PODS, deleted(item))
    assert (await agent.until("odd", is_finished)).phase == "Failed"
    assert await until(lambda: api.sent("delete")) == [
        {"gracePeriodSeconds": 0, "preconditions": {"uid": "uid-odd"}}
    ]


@simulated
async def test_a_running_pod_survives_a_change_that_cannot_be_read_and_can_still_be_deleted(world):
    agent, api = await join(world, item := api_pod("web"))
    before = await agent.until("web")
    item["spec"]["dnsPolicy"] = ["of", "a", "new type"]
    api.put(PODS, item)
    await until(lambda: agent.messages("FailedUpdate"))
    assert agent.status("web") == before
    api.put(PODS, deleted(item))
    await agent.until("web", is_finished)
    await until(lambda: api.sent("delete"))


@simulated
async def test_a_change_of_the_status_alone_leaves_the_pod_as_it_is(world):
    agent, api = await join(world, item := api_pod("web"))
    await agent.until("web")
    before = agent.view("web").pod
    item["metadata"]["resourceVersion"] = "99"
    item["status"]["nominatedNodeName"] = "other"
    api.put(PODS, item)
    await asyncio.sleep(5)
    assert agent.view("web").pod is before
    assert "resourceVersion" not in json.loads(bytes(before.metadata_json))


@simulated
async def test_an_ephemeral_container_that_asks_for_what_we_lack_waits_and_holds_up_no_other(world):
    world.configure(gates=frozenset({"EnvFiles"}))
    agent, api = await join(world, item := api_pod("web", volumes=[{"name": "v", "emptyDir": {}}]))
    await agent.until("web")
    from_file = {"name": "A", "valueFrom": {"fileKeyRef": {"volumeName": "v", "path": "env", "key": "A"}}}
    item["spec"]["ephemeralContainers"] = [
        container("gated", env=[from_file]),
        container("block", volumeDevices=[{"name": "v", "devicePath": "/dev/v"}]),
        container("plain"),
    ]
    api.put(PODS, item)
    await asyncio.sleep(30)
    status = agent.status("web")
    block, gated, plain = (each.state for each in status.ephemeral_container_statuses)
    assert "The feature gate EnvFiles is on" in gated.waiting.message
    assert block.waiting.message.startswith("spec.ephemeralContainers[1].volumeDevices: Block volumes")
    assert plain.running and status.holds("Ready")


@simulated
async def test_an_object_that_cannot_be_read_holds_up_its_pod_alone_until_it_is_mended(world):
    agent, api = await join(world, api_pod("fine"))
    api.put(MAPS, {"metadata": {"name": "m", "uid": "1"}, "binaryData": {"k": "x"}})
    api.put(PODS, with_volume("web", {"configMap": {"name": "m"}}))
    await agent.until("fine")
    await until(lambda: any("the answer cannot be read" in each for each in agent.messages("FailedMount")))
    api.put(MAPS, {"metadata": {"name": "m", "uid": "1"}, "data": {"k": "1"}})
    await agent.until("web")


@simulated
async def test_a_volume_type_of_a_newer_api_server_is_waited_for_by_name(world):
    agent, _ = await join(world, with_volume("web", {"futureDisk": {"id": "1"}}))
    status = await agent.until("web", is_held_back)
    assert "spec.volumes[0].futureDisk" in status.message
