"""Pods and devices, with the whole agent on virtual time."""

import asyncio
import dataclasses
import logging
from contextlib import aclosing

import pytest
from msgspec import structs

from nodeagent.devices import pod_resources
from nodeagent.devices.inventory import GRACE_SECONDS
from nodeagent.plugins.seam import call
from nodeagent.pods.manifests.decode import pod_from_api
from nodeagent.sim.plugins import SimDevicePlugin, SimPluginSockets
from nodeagent.sim.programs import Behaviour
from tests.support.devices import RESOURCE, asking, device_ids
from tests.support.pods import manifest
from tests.support.sim import simulated, until
from tests.support.sim_agent import SimAgent, is_finished

ROOT_DIR = "/var/lib/kubelet"
STATE = f"{ROOT_DIR}/nodeagent/devices.json"
REFUSED = "UnexpectedAdmissionError"


class DeviceAgent(SimAgent):
    def __init__(self, world):
        super().__init__(world)
        world.configure(mode="simulate", cluster={"kubeconfig": "unused"})
        self.sockets = SimPluginSockets(world.files)
        self._from_api, self._plugins = [], []

    def seams(self):
        return dataclasses.replace(super().seams(), plugins=self.sockets)

    async def start(self):
        await super().start()
        self.want(*self._from_api)
        return self

    async def stop(self):
        self.unplug()
        await super().stop()

    async def plug(self, devices, pre_start=False):
        plugin = SimDevicePlugin(RESOURCE, devices)
        plugin.delay, plugin.wants_pre_start = 1, pre_start
        path = f"{ROOT_DIR}/device-plugins/{len(self._plugins)}.sock"
        self._plugins.append(self.world.start(plugin.run(self.sockets, self.world.files, path)))
        await until(lambda: plugin.registrations)
        await asyncio.sleep(1)
        return plugin

    def unplug(self):
        for task in self._plugins:
            task.cancel()

    def schedule(self, name, count=1, resource=RESOURCE):
        source = {"uid": name, "annotations": {"kubernetes.io/config.source": "api"}}
        self._from_api.append(
            pod_from_api(manifest(name, source, containers=[asking(count, resource)]), "api")
        )
        self.want(*self._from_api)

    async def ids(self, name, container="main"):
        await self.until(name)
        return self.process(name, container).config.env.get("IDS")

    async def refusal(self, name):
        status = await self.until(name, is_finished)
        return status.reason, status.message

    def amounts(self):
        node = self.core.node.value
        return node.capacity[RESOURCE], node.allocatable[RESOURCE]


@pytest.fixture(autouse=True)
def no_errors_logged(caplog):
    yield
    assert [r.exc_text for r in caplog.get_records("call") if r.levelno >= logging.ERROR] == []


def allocated(plugin):
    return ["".join(ids) for method, ids in plugin.calls if method == "Allocate"]


def is_waiting(status):
    return (status.phase, status.reason) == ("Pending", "WaitingForDevices")


@simulated
async def test_a_static_pod_waits_for_its_plugin_and_for_health_and_says_why(world):
    agent = await DeviceAgent(world).start()
    agent.add("web", containers=[asking(2)])
    assert f"No device plugin has registered {RESOURCE}" in (await agent.until("web", is_waiting)).message
    plugin = await agent.plug("a")  # too few for good
    assert (await agent.refusal("web"))[0] == REFUSED
    plugin.set_health(b=False)
    agent.add("later", containers=[asking(2)])
    assert "lists 2, of which 1 are healthy" in (await agent.until("later", is_waiting)).message
    plugin.set_health(b=True)
    assert await agent.ids("later") == "a,b"


@simulated
async def test_what_the_node_cannot_do_is_named_before_a_device_that_may_yet_come(world):
    world.configure(gates=frozenset())
    agent = await DeviceAgent(world).start()
    agent.add("web", hostUsers=False, containers=[asking()])
    assert (await agent.until("web", lambda status: status.reason)).reason == "UnsupportedFeature"


@simulated
async def test_pods_that_come_at_once_share_nothing_whatever_the_plugin_advises(world):
    agent = await DeviceAgent(world).start()
    (await agent.plug("abc")).preferred = ("c", "c", "unheard-of")
    for name in "pqrs":
        agent.schedule(name)
    assert sorted([await agent.ids(name) for name in "pqr"]) == ["a", "b", "c"]
    assert await agent.ids("p") == "c"
    reason, message = await agent.refusal("s")
    assert reason == REFUSED and "0 are free" in message


@simulated
async def test_an_init_containers_devices_are_used_again_and_a_sidecars_are_not(world):
    agent = await DeviceAgent(world).start()
    plugin = await agent.plug("abcd")
    inits = [asking(2, name="init", command=["true"]), asking(name="side", restartPolicy="Always")]
    agent.add("web", initContainers=inits, containers=[asking(2), asking(name="other")])
    await agent.until("web")
    assert allocated(plugin) == ["ab", "a", "bc", "d"]


@simulated
async def test_devices_come_back_when_a_pod_ends_or_is_removed(world):
    agent = await DeviceAgent(world).start()
    await agent.plug("a")
    agent.add("job", restartPolicy="Never", containers=[asking(command=["true"])])
    await agent.until("job", is_finished)
    agent.add("first", containers=[asking(command=["sh", "-c", "sleep 9999"])])
    assert await agent.ids("first") == "a"
    agent.remove("first")
    await until(lambda: agent.view("first") is None)
    agent.add("second", containers=[asking()])
    assert await agent.ids("second") == "a"


@simulated
async def test_a_pod_waits_for_the_device_of_one_that_is_stopping(world):
    world.runtime.behave(Behaviour(stop_seconds=20))
    agent = await DeviceAgent(world).start()
    await agent.plug("a")
    agent.add("first", containers=[asking()])
    await agent.until("first")
    first = agent.process("first")
    agent.remove("first")
    await until(lambda: agent.view("first") is None)
    agent.schedule("second")
    assert "other pods to stop" in (await agent.until("second", is_waiting)).message
    assert await agent.ids("second") == "a"
    assert first.state == "exited"


@simulated
async def test_a_plugin_that_goes_keeps_its_capacity_for_the_grace(world):
    agent = await DeviceAgent(world).start()
    await agent.plug("ab")
    assert agent.amounts() == (2, 2)
    agent.unplug()
    await asyncio.sleep(GRACE_SECONDS - 30)
    assert agent.amounts() == (2, 0)
    agent.schedule("early")
    assert (await agent.refusal("early"))[0] == REFUSED
    await asyncio.sleep(31)
    assert agent.amounts() == (0, 0)
    agent.schedule("late")
    assert (await agent.refusal("late"))[0] == f"OutOf{RESOURCE}"


@simulated
async def test_a_second_plugin_replaces_the_first_and_no_grace_runs_out(world):
    agent = await DeviceAgent(world).start()
    await agent.plug("ab")
    await agent.plug("abc")
    await asyncio.sleep(2 * GRACE_SECONDS)
    assert agent.amounts() == (3, 3)
    assert agent.messages("DevicePluginGone") == []


@simulated
async def test_an_api_pod_gives_plugins_time_to_register_after_a_start(world):
    agent = await DeviceAgent(world).start()
    agent.schedule("web", resource="example.com/licence")
    await asyncio.sleep(5)
    assert not world.runtime.faults.calls["run_sandbox"]


@simulated
async def test_an_api_pod_runs_with_a_resource_that_no_plugin_owns(world):
    agent = await DeviceAgent(world).start()
    agent.schedule("web", resource="example.com/licence")
    assert await agent.ids("web") is None
    assert "example.com/licence" in agent.messages("NoDevicePlugin")[0]


@simulated
async def test_an_api_pod_waits_for_as_long_as_no_plugin_can_register(world):
    world.files.put(in_the_way := f"{ROOT_DIR}/device-plugins/kubelet.sock", "")
    agent = await DeviceAgent(world).start()
    agent.schedule("web")
    await asyncio.sleep(2 * GRACE_SECONDS)
    assert "plugins cannot register" in agent.messages("FailedDeviceAllocation")[-1]
    world.files.remove(in_the_way)
    await until(lambda: agent.messages("Listening"))
    await asyncio.sleep(5)
    await agent.plug("a")
    assert await agent.ids("web") == "a"


@pytest.mark.parametrize("starts", [1, 2])
@simulated
async def test_plugins_get_their_whole_grace_when_the_file_that_names_them_is_lost(world, starts):
    world.files.put(STATE, "{")
    agent = await DeviceAgent(world).start()
    if starts == 2:
        await agent.restart()
    agent.schedule("web")
    agent.schedule("licensed", resource="example.com/licence")
    await asyncio.sleep(GRACE_SECONDS - 30)
    assert "devices.json" in agent.messages("FailedDeviceAllocation")[-1]
    await agent.plug("a")
    assert await agent.ids("web") == "a"
    assert await agent.ids("licensed") is None


@simulated
async def test_a_plugin_is_remembered_once_the_disk_allows(world):
    agent = await DeviceAgent(world).start()
    recover = world.host.hang(STATE)
    await agent.plug("a")
    await until(lambda: agent.messages("StateNotSaved"))
    await asyncio.sleep(60)
    recover()
    await until(lambda: world.files.info(STATE) and RESOURCE.encode() in world.files.read(STATE))


@simulated
async def test_a_held_device_that_falls_ill_costs_neither_its_pod_nor_the_next(world):
    agent = await DeviceAgent(world).start()
    plugin = await agent.plug("ab")
    agent.schedule("first")
    assert await agent.ids("first") == "a"
    plugin.set_health(a=False)
    agent.add("second", containers=[asking()])
    assert await agent.ids("second") == "b"
    assert agent.amounts() == (2, 1) and agent.status("first").holds("Ready")


@simulated
async def test_a_refused_allocation_fails_an_api_pod_and_delays_a_static_one(world):
    agent = await DeviceAgent(world).start()
    plugin = await agent.plug("ab")
    plugin.refusals["Allocate"] = "no firmware"
    agent.schedule("scheduled")
    agent.add("static", containers=[asking()])
    reason, message = await agent.refusal("scheduled")
    assert reason == REFUSED and "no firmware" in message
    await asyncio.sleep(60)
    assert agent.status("static").phase == "Pending"
    plugin.refusals.clear()
    assert await agent.ids("static") == "a"


@simulated
async def test_a_container_does_not_start_while_pre_start_fails(world):
    agent = await DeviceAgent(world).start()
    (await agent.plug("a", pre_start=True)).refusals["PreStartContainer"] = "too hot"
    agent.add("web", containers=[asking()])
    await asyncio.sleep(30)
    assert "too hot" in agent.container("web").state.waiting.message
    assert await world.runtime.containers() == []


@simulated
async def test_the_pods_own_settings_win_over_the_plugins(world):
    agent = await DeviceAgent(world).start()
    (await agent.plug("a")).answer = {
        "envs": {"MODE": "plugin"},
        "mounts": [{"container_path": path, "host_path": "/plugin"} for path in ("/data", "/driver")],
        "devices": [{"container_path": "/dev/x", "host_path": path} for path in ("/dev/zero", "/dev/null")],
        "annotations": {"nodeagent.devices": "{}", "example.com/note": "kept"},
    }
    main = asking(
        env=[{"name": "MODE", "value": "pod"}],
        command=["serve", "$(IDS)", "$$(IDS)"],
        volumeMounts=[{"name": "data", "mountPath": "/data"}],
    )
    agent.add("web", containers=[main], volumes=[{"name": "data", "emptyDir": {}}])
    await agent.until("web")
    config = agent.process("web").config
    assert (config.env["MODE"], config.command) == ("pod", ("serve", "a", "$(IDS)"))
    assert [mount.container_path for mount in config.mounts if mount.host_path == "/plugin"] == ["/driver"]
    assert [device.host_path for device in config.devices] == ["/dev/zero"]
    assert config.annotations["nodeagent.devices"] == f'{{"{RESOURCE}":["a"]}}'
    assert config.annotations["example.com/note"] == "kept"


@pytest.mark.parametrize(
    "answer", [{"cdi_devices": [{"name": "a.b/c=d"}]}, {"annotations": {"cdi.k8s.io/a": "a.b/c=d"}}]
)
@simulated
async def test_a_container_is_not_started_where_cdi_would_be_ignored(world, answer):
    world.runtime.description = structs.replace(
        world.runtime.description, name="containerd", version="1.7.24", cdi=False
    )
    agent = await DeviceAgent(world).start()
    (await agent.plug("a")).answer = answer
    agent.add("web", containers=[asking()])
    await asyncio.sleep(30)
    assert "enable_cdi = true" in agent.container("web").state.waiting.message
    assert await world.runtime.containers() == []


@pytest.mark.parametrize("fate", ["kept", "removed", "damaged", "stale", "removed with the pod's record"])
@simulated
async def test_a_held_device_stays_held_over_a_restart_whatever_became_of_the_file(world, fate):
    agent = await DeviceAgent(world).start()
    await agent.plug("ab")
    stale = world.files.read(STATE)
    agent.add("first", containers=[asking()])
    assert await agent.ids("first") == "a"
    uid = agent.view("first").pod.uid
    await agent.stop()
    if fate.startswith("removed"):
        world.files.remove(STATE)
    elif fate != "kept":
        world.files.write(STATE, stale if fate == "stale" else b"{")
    if "record" in fate:
        world.files.remove(f"/var/lib/kubelet/pods/{uid}/nodeagent.json")
    agent.add("another", containers=[asking()])
    await agent.start()
    await agent.plug("ab")
    assert (await agent.ids("another"), await agent.ids("first")) == ("b", "a")


@simulated
async def test_a_container_restarts_with_its_devices_while_the_plugin_is_away(world):
    agent = await DeviceAgent(world).start()
    (await agent.plug("ab")).preferred = ("b",)
    agent.add("web", containers=[asking(command=["sleep", "20"])])
    await agent.until("web")
    await agent.restart()
    await until(lambda: agent.container("web").restart_count == 1)
    assert await agent.ids("web") == "b"


@simulated
async def test_after_a_reboot_a_pod_waits_for_the_plugin_to_prepare_the_same_devices(world):
    agent = await DeviceAgent(world).start()
    (await agent.plug("ab")).preferred = ("b",)
    agent.schedule("web")
    await agent.until("web")
    await agent.stop()
    world.runtime.reboot()
    world.clock.reboot()
    await agent.start()
    await asyncio.sleep(2 * GRACE_SECONDS)
    assert not agent.status("web").holds("Ready")
    plugin = await agent.plug("ab")
    assert (await agent.ids("web"), allocated(plugin)) == ("b", ["b"])


@simulated
async def test_the_devices_of_a_pod_that_is_found_gone_are_freed(world):
    agent = await DeviceAgent(world).start()
    await agent.plug("a")
    agent.add("first", containers=[asking()])
    await agent.until("first")
    uid = agent.view("first").pod.uid
    await agent.stop()
    for sandbox in await world.runtime.sandboxes():
        await world.runtime.stop_sandbox(sandbox.id)
        await world.runtime.remove_sandbox(sandbox.id)
    world.files.remove(f"/var/lib/kubelet/pods/{uid}")
    agent.remove("first")
    agent.add("second", containers=[asking()])
    await agent.start()
    await agent.plug("a")
    assert await agent.ids("second") == "a"
    assert uid.encode() not in world.files.read(STATE)


@simulated
async def test_monitoring_tools_are_told_who_holds_which_device(world):
    agent = await DeviceAgent(world).start()
    await agent.plug("ab")
    agent.schedule("web")
    await agent.until("web")
    async with aclosing(agent.sockets.dial(f"{ROOT_DIR}/pod-resources/kubelet.sock")) as channel:
        listed, offered = [
            await call(channel, rpc, rpc.request())
            for rpc in (pod_resources.LIST, pod_resources.GET_ALLOCATABLE)
        ]
    (pod,) = listed.pod_resources
    assert (pod.name, device_ids(pod.containers[0]), device_ids(offered)) == ("web", ["a"], ["a", "b"])
