"""Drivers come and go, and tell of their devices."""

import asyncio
from contextlib import aclosing

from nodeagent.cluster.api.errors import Forbidden
from nodeagent.cluster.resource_claims import SLICES
from nodeagent.devices import pod_resources
from nodeagent.plugins.seam import call
from nodeagent.sim.plugins import SimDevicePlugin
from tests.support.pods import NODE_NAME
from tests.support.sim import simulated, until
from tests.support.sim_cluster import NODE_PATH, stored
from tests.support.sim_dra import DRIVER, POOL, DraNode, result, using


def publish(node, name, driver=DRIVER, node_name=NODE_NAME):
    node.api.create(SLICES, {"metadata": {"name": name}, "spec": {"driver": driver, "nodeName": node_name}})


def slices(node):
    return {each["metadata"]["name"] for each in node.api.items(SLICES)}


@simulated
async def test_slices_are_deleted_at_the_start_and_when_their_driver_stays_away(world):
    node = DraNode(world)
    publish(node, "stale", "gone.example.com")
    publish(node, "elsewhere", node_name="other")
    node.api.faults.fail("delete", "resourceslices", times=2)
    await node.start()
    await until(lambda: slices(node) == {"elsewhere"})
    publish(node, "gpus")
    publish(node, "nics", "nic.example.com")
    node.driver_task.cancel()
    await asyncio.sleep(25)
    node.start_driver()
    await asyncio.sleep(40)
    assert "gpus" in slices(node)
    node.driver_task.cancel()
    await asyncio.sleep(32)
    assert slices(node) == {"elsewhere", "nics"}


@simulated
async def test_a_node_that_may_not_delete_slices_complains_only_once_a_driver_has_gone(world):
    node = DraNode(world)
    node.api.faults.fail("delete", "resourceslices", error=Forbidden("not for nodes", 403), times=None)
    await node.start()
    await asyncio.sleep(60)
    assert not node.messages("FailedResourceSliceCleanup")
    publish(node, "gpus")
    publish(node, "nics", "nic.example.com")
    node.driver_task.cancel()
    assert "not for nodes" in (await until(lambda: node.messages("FailedResourceSliceCleanup")))[0]
    node.api.faults.heal()
    await asyncio.sleep(120)
    assert slices(node) == {"nics"}


@simulated
async def test_a_driver_that_has_left_its_registration_behind_counts_as_gone(world):
    node = await DraNode(world, has_driver=False).start()
    async with node.driver.registering(node.sockets, node.root, f"{node.root}/plugins/{DRIVER}/dra.sock"):
        async with node.driver.serving(node.sockets, node.root):
            await asyncio.sleep(10)
            publish(node, "gpus")
        await asyncio.sleep(29)
        assert slices(node)
        await until(lambda: not slices(node), 7)


@simulated
async def test_in_a_rolling_update_the_newest_instance_that_listens_is_called(world):
    node = await DraNode(world).start()
    await until(lambda: node.messages("DRADriverRegistered"))
    newer = node.new_driver(DRIVER)
    newer.service = "v1beta1.DRAPlugin"
    async with newer.registering(node.sockets, node.root, f"{node.root}/plugins/{DRIVER}/dra-2.sock", "-2"):
        async with newer.serving(node.sockets, node.root, "-2"):
            await asyncio.sleep(2)
            publish(node, "gpus")
            node.run("first", {"a": ["gpu-0"]})
            await node.until("first")
        node.run("second", {"b": ["gpu-1"]})
        await node.until("second")
    await asyncio.sleep(40)
    assert [len(each.prepared) for each in (newer, node.driver)] == [1, 1]
    assert slices(node) == {"gpus"} and not node.messages("FailedPrepareDynamicResources")


@simulated
async def test_a_driver_of_another_version_is_told_why_it_is_refused(world):
    node = DraNode(world)
    node.driver.service = "v1alpha4.DRAPlugin"
    await node.start()
    assert "needs v1.DRAPlugin or v1beta1.DRAPlugin" in await until(lambda: node.driver.registration)


@simulated
async def test_a_driver_that_hangs_is_named_and_holds_up_only_its_own_claims(world):
    node = DraNode(world)
    node.orders["Prepare"] = "hang"
    node.start_driver(sound := node.new_driver("nic.example.com"))
    sound.around = lambda _call, _claim, work: work()
    await node.start()
    node.run("stuck", {"gpu": ["gpu-0"]})
    await asyncio.sleep(15)
    node.run("web", {"nic": [result("nic-0", driver=sound.name)]})
    await node.until("web", within=5)
    assert [DRIVER in problem.message for problem in node.problems()] == [True]


@simulated
async def test_a_container_with_a_claim_and_a_plugins_device_gets_both_and_shows_their_health(world):
    node = DraNode(world, ResourceHealthStatus=True)
    plugin = SimDevicePlugin("example.com/fpga", ["fpga-0"])
    plugin.answer = {"cdi_devices": [{"name": "example.com/fpga=fpga-0"}]}
    world.start(plugin.run(node.sockets, world.files, f"{node.root}/device-plugins/fpga.sock"))
    await node.start()
    await until(
        lambda: (node.api.get(NODE_PATH) or {}).get("status", {}).get("allocatable", {}).get(plugin.resource)
    )
    main = using("gpu/main")
    main["resources"]["limits"] = {plugin.resource: "1"}
    node.run("web", {"gpu": ["gpu-0", result("gpu-1", "spare")]}, containers=[main])

    async def shows(of_claim, of_plugin, within=2):
        wanted = [
            {
                "name": "claim:gpu/main",
                "resources": [{"resourceID": f"{DRIVER}/device=gpu-0", "health": of_claim}],
            },
            {"name": plugin.resource, "resources": [{"resourceID": "fpga-0", "health": of_plugin}]},
        ]

        def is_shown(status):
            return status.get("containerStatuses", [{}])[0].get("allocatedResourcesStatus") == wanted

        await stored(node.api, "web", is_shown, within)

    await node.until("web")
    await shows("Healthy", "Healthy")
    assert node.devices("web") == ["fpga-0", "gpu-0"]
    node.driver.set_health(POOL, "gpu-0", False)
    await shows("Unhealthy", "Healthy")
    plugin.set_health(**{"fpga-0": False})
    await shows("Unhealthy", "Unhealthy")
    del node.driver.health[POOL, "gpu-0"]
    await asyncio.sleep(20)
    await shows("Unhealthy", "Unhealthy")
    await shows("Unknown", "Unhealthy", within=12)
    node.driver.set_health(POOL, "gpu-0", True)
    await shows("Healthy", "Unhealthy")
    node.driver_task.cancel()
    await shows("Unknown", "Unhealthy")


@simulated
async def test_the_pod_resources_socket_lists_a_containers_claims(world):
    node = await DraNode(world).start()
    node.run("web", {"gpu": ["gpu-0"]})
    await node.until("web")
    async with aclosing(node.sockets.dial(f"{node.root}/pod-resources/kubelet.sock")) as channel:
        listed = await call(channel, pod_resources.LIST, pod_resources.LIST.request())
    (claim,) = listed.pod_resources[0].containers[0].dynamic_resources
    (device,) = claim.claim_resources
    assert (claim.claim_namespace, claim.claim_name) == ("default", "gpu")
    assert (device.driver_name, device.pool_name, device.device_name) == (DRIVER, POOL, "gpu-0")
    assert [each.name for each in device.cdi_devices] == [f"{DRIVER}/device=gpu-0"]
    assert node.container("web").allocated_resources_status == ()
