"""Prepared claims outlast the agent, a reboot, a damaged file and a change of agent."""

import asyncio
import json
import zlib

import pytest
from msgspec.structs import replace

from nodeagent.cri.errors import RuntimeFailure, Unavailable
from nodeagent.dra.checkpoint import CLAIMS_ANNOTATION
from nodeagent.dra.claims import HeldClaim, may_share
from nodeagent.model.pod import PodResourceClaim
from tests.support.pods import make_pod
from tests.support.sim import simulated, until
from tests.support.sim_agent import is_finished
from tests.support.sim_cluster import PODS, gone, stored
from tests.support.sim_dra import CLAIMS, DRIVER, POOL, DraNode, result
from tests.unit.pods.test_take_over import as_a_kubelets

OURS, THEIRS = "/var/lib/kubelet/nodeagent/claims.json", "/var/lib/kubelet/dra_manager_state"


async def two_pods_share_a_claim(world):
    node = await DraNode(world).start()
    uids = [node.run(name, {"gpu": ["gpu-0"]}) for name in ("first", "second")]
    for name in ("first", "second"):
        await stored(node.api, name, lambda status: status["phase"] == "Running")
    node.calls.clear()
    return node, uids


async def drop_annotations(world):
    for listed in await world.runtime.containers():
        del world.runtime.container(listed.id).config.annotations[CLAIMS_ANNOTATION]


async def runs_again(node, name):
    node.process(name).exit(1)
    await node.until(name, lambda status: node.container(name).restart_count and status.holds("Ready"))
    return node.devices(name)


async def only_the_last_pod_unprepares(node):
    await gone(node.api, "first")
    await until(lambda: len(node.core.manager.pods()) == 1, 120)
    assert node.driver.prepared
    node.api.delete(f"{PODS}/second")
    await gone(node.api, "second")
    assert (node.calls.count(("Unprepare", "gpu")), node.driver.prepared) == (1, {})


@simulated
async def test_after_a_restart_a_container_gets_its_devices_without_the_driver_or_the_cluster(world):
    node, _ = await two_pods_share_a_claim(world)
    node.driver_task.cancel()
    node.api.faults.outage()
    await node.restart()
    await node.until("first")
    assert await runs_again(node, "first") == ["gpu-0"]


@simulated
async def test_after_a_reboot_a_claim_is_prepared_again(world):
    node, _ = await two_pods_share_a_claim(world)
    await node.stop()
    world.runtime.reboot()
    world.clock.reboot()
    await node.start()
    for name in ("first", "second"):
        await node.until(name, lambda status: status.container_statuses[0].restart_count)
    assert node.calls == [("Prepare", "gpu")]


@pytest.mark.parametrize("is_annotated", [True, False])
@simulated
async def test_a_damaged_file_is_rebuilt_before_anything_is_unprepared(world, is_annotated):
    node, _ = await two_pods_share_a_claim(world)
    await node.stop()
    world.files.put(OURS, "{")
    if not is_annotated:
        await drop_annotations(world)
        node.api.faults.fail("get", "resourceclaims", times=8)
    node.api.delete(f"{PODS}/first", **({"gracePeriodSeconds": 0} if is_annotated else {}))
    await node.start()
    await only_the_last_pod_unprepares(node)


@pytest.mark.parametrize("hangs", [False, True])
@simulated
async def test_a_container_that_the_runtime_cannot_describe_holds_up_no_other_pods_claims(world, hangs):
    node, _ = await two_pods_share_a_claim(world)
    stuck, describe = node.process("second").id, world.runtime.container_status
    await node.stop()

    async def container_status(container_id):
        if container_id != stuck:
            return await describe(container_id)
        await asyncio.sleep(120 * hangs)
        raise RuntimeFailure("its shim does not answer")

    world.runtime.container_status = container_status
    world.files.put(OURS, "{")
    await node.start()
    node.run("new", {"other": ["gpu-1"]})
    await node.until("new", within=45)
    node.api.delete(f"{PODS}/first")
    await gone(node.api, "first")
    assert node.calls == [("Prepare", "other")]


@simulated
async def test_a_pod_whose_claims_only_the_absent_cluster_knows_holds_up_only_those_it_may_share(world):
    node = await DraNode(world).start()
    pods = {"unknown": {"gpu": ["gpu-0"]}, "sharing": {"gpu": ["gpu-0"]}, "apart": {"other": ["gpu-1"]}}
    for name, claims in pods.items():
        node.run(name, claims, restartPolicy="Never")
        await node.until(name)
    unknown, *ending = map(node.process, pods)
    await node.stop()
    world.files.put(OURS, "{")
    del unknown.config.annotations[CLAIMS_ANNOTATION]
    node.api.faults.outage()
    node.calls.clear()
    await node.start()
    for process in ending:
        process.exit(0)
    await node.until("apart", is_finished)
    await asyncio.sleep(60)
    assert not node.status("sharing").finished
    node.api.faults.heal()
    await node.until("sharing", is_finished)
    assert node.calls == [("Unprepare", "other")]


@pytest.mark.parametrize(
    ("mine", "theirs", "may"),
    [("gpu", "gpu", True), ("gpu", "other", False), ("gpu", "", True), ("", "gpu", True), ("", "", False)],
)
def test_a_claim_from_a_template_is_shared_only_with_a_pod_that_names_it(mine, theirs, may):
    def pod(claim):
        return replace(plain, spec=replace(plain.spec, resource_claims=(PodResourceClaim("a", claim),)))

    plain = make_pod("web")
    claim = HeldClaim(plain.metadata.namespace, "gpu", "uid", {}, {})
    assert may_share(claim, pod(mine), pod(theirs)) == may
    assert may_share(claim, pod(mine), None)
    assert not may_share(replace(claim, namespace="elsewhere"), pod(mine), pod(theirs))


@simulated
async def test_the_rebuilding_waits_out_an_outage_of_the_runtime(world):
    node, _ = await two_pods_share_a_claim(world)
    await node.stop()
    world.files.put(OURS, "{")
    for name in ("first", "second"):
        node.api.delete(f"{PODS}/{name}", gracePeriodSeconds=0)
    node.api.delete(f"{CLAIMS}/gpu")
    world.runtime.faults.fail("container_status", Unavailable("it has stopped"), times=None)
    await node.start()
    await asyncio.sleep(60)
    assert not node.messages("FailedClaimRecovery")
    world.runtime.faults.heal()
    await until(lambda: not node.driver.prepared, 120)


@simulated
async def test_a_finished_pods_claim_is_not_taken_up_again_at_a_restart(world):
    node = await DraNode(world).start()
    node.run("job", {"gpu": ["gpu-0"]}, restartPolicy="Never")
    await node.until("job")
    node.process("job").exit(0)
    await stored(node.api, "job", lambda status: status["phase"] == "Succeeded")
    await node.restart()
    await asyncio.sleep(30)
    assert node.calls == [("Prepare", "gpu"), ("Unprepare", "gpu")]


@simulated
async def test_a_claim_is_unprepared_though_its_pod_has_left_no_trace_and_another_driver_hangs(world):
    node = await DraNode(world).start()
    node.start_driver(sound := node.new_driver("nic.example.com"))
    sound.around = lambda _call, _claim, work: work()
    uids = []
    for name, device in {"first": "gpu-0", "second": result("nic-0", driver=sound.name)}.items():
        uids.append(node.run(name, {name: [device]}))
        await node.until(name)
    await node.stop()
    for sandbox in await world.runtime.sandboxes():
        await world.runtime.stop_sandbox(sandbox.id)
        await world.runtime.remove_sandbox(sandbox.id)
        node.api.delete(f"{PODS}/{sandbox.name}", gracePeriodSeconds=0)
    for uid in uids:
        world.files.remove(f"{node.root}/pods/{uid}")
    node.orders["Unprepare"] = "hang"
    await node.start()
    await until(lambda: not sound.prepared, 10)
    node.orders.clear()
    await until(lambda: not node.driver.prepared, 120)


@simulated
async def test_nothing_is_prepared_that_cannot_be_recorded(world):
    world.host.add_disk(OURS.rpartition("/")[0], 1 << 30)
    node = await DraNode(world).start()
    world.files.set_read_only(OURS.rpartition("/")[0])
    node.run("web", {"gpu": ["gpu-0"]})
    await asyncio.sleep(20)
    assert f"cannot write {OURS}" in node.messages("FailedPrepareDynamicResources")[-1]
    assert node.calls == []


@pytest.mark.parametrize("is_sound", [True, False])
@simulated
async def test_a_take_over_reads_the_kubelets_checkpoint_or_else_asks_the_cluster(world, is_sound):
    node, uids = await two_pods_share_a_claim(world)
    await as_a_kubelets(node)
    await drop_annotations(world)
    world.files.remove(OURS)
    device = {"PoolName": POOL, "DeviceName": "gpu-0", "RequestNames": None, "CDIDeviceIDs": ["a/b=theirs"]}
    entry = {
        "ClaimUID": node.api.get(f"{CLAIMS}/gpu")["metadata"]["uid"],
        "ClaimName": "gpu",
        "Namespace": "default",
        "PodUIDs": {uid: {} for uid in uids},
        "DriverState": {DRIVER: {"Devices": [device]}},
    }
    data = json.dumps({"kind": "DRACheckpoint", "ClaimInfoStateList": [entry]})
    world.files.put(THEIRS, json.dumps({"Data": data, "Checksum": zlib.crc32(data.encode()) * is_sound}))
    await node.start()
    await node.until("second")
    assert await runs_again(node, "second") == ["theirs" if is_sound else "gpu-0"]
    assert len(node.messages("FailedClaimRecovery")) == (not is_sound)
    node.api.delete(f"{PODS}/first")
    await only_the_last_pod_unprepares(node)
