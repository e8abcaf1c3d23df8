"""Drivers that fail, hang or lie, and an agent that starts again in the middle."""

import asyncio
import errno

import pytest

from nodeagent.config.load import load
from nodeagent.csi.driver import without_secrets
from nodeagent.sim.tree import failure
from nodeagent.waiting import Live
from tests.support.asking import questions
from tests.support.claims import DRIVER, attach, claim, grow, inline
from tests.support.sim import MINUTE, simulated, until
from tests.support.sim_cluster import PODS, gone
from tests.support.sim_csi import CsiNode

CALLS = ("NodeStageVolume", "NodePublishVolume", "NodeUnpublishVolume", "NodeUnstageVolume")


async def running(world, **spec):
    """A node, and the path of the volume of its pod "web"."""
    node = await CsiNode(world, **spec).start()
    node.add_claim("data")
    node.run("web", claim("data"))
    if spec.get("attachRequired"):
        await until(lambda: node.api.get("/api/v1/nodes/node"))
        attach(node.api, "data")
    await node.until("web")
    return node, node.process("web").config.mounts[0].host_path


@pytest.mark.parametrize(
    ("call", "order", "undone"),
    [
        ("NodeStageVolume", "Internal", []),
        ("NodeStageVolume", "Aborted", ["Unstage"]),
        ("NodeStageVolume", "late", ["Unstage"]),
        ("NodePublishVolume", "Internal", ["Unstage"]),
        ("NodePublishVolume", "Unavailable", ["Unpublish", "Unstage"]),
        ("NodePublishVolume", "late", ["Unpublish", "Unstage"]),
    ],
)
@simulated
async def test_only_a_call_that_may_have_worked_is_undone(world, call, order, undone):
    node = await CsiNode(world).start()
    node.orders[call] = order
    node.add_claim("data")
    node.run("web", claim("data"))
    await asyncio.sleep(5 * MINUTE)
    assert node.status("web").phase == "Pending" and "rpc error: code = " in node.messages("FailedMount")[0]
    node.api.delete(f"{PODS}/web")
    await until(lambda: not node.leftovers(), 5 * MINUTE)
    assert ([call for call in node.calls() if call.startswith("Un")], node.driver.violations) == (undone, [])


@simulated
async def test_a_refusal_does_not_clear_the_doubt_that_a_timeout_has_left(world):
    node = await CsiNode(world).start()
    node.orders["NodePublishVolume"] = "Aborted"
    node.run("web", inline())
    await until(node.calls)
    await asyncio.sleep(1)
    node.orders["NodePublishVolume"] = "Internal"
    await asyncio.sleep(MINUTE)
    node.api.delete(f"{PODS}/web")
    await gone(node.api, "web")
    assert node.calls()[-1] == "Unpublish"


@pytest.mark.parametrize("order", ["hang", "late"])
@pytest.mark.parametrize("call", CALLS)
@pytest.mark.parametrize("is_block", [False, True])
@simulated
async def test_killed_in_any_call_it_takes_down_the_volume_of_a_pod_that_went_meanwhile(
    world, is_block, call, order
):
    node = await CsiNode(world, attachRequired=True).start()
    node.orders[call] = order
    node.add_claim("data", volumeMode="Block" if is_block else "Filesystem")
    node.run("web", claim("data"), is_block=is_block)
    await until(lambda: node.api.get("/api/v1/nodes/node"))
    attach(node.api, "data")
    if "Un" in call:
        await node.until("web")
        node.api.delete(f"{PODS}/web")
    await until(lambda: node.requests and node.requests[-1][0] == call)
    await asyncio.sleep(1)
    await node.stop()
    if node.api.get(f"{PODS}/web"):
        node.api.delete(f"{PODS}/web", gracePeriodSeconds=0)
    node.orders = {"NodeUnstageVolume": "Internal"}
    await node.start()
    await asyncio.sleep(MINUTE)
    assert node.in_use()
    node.orders.clear()
    await until(lambda: not node.leftovers() and not node.in_use())
    assert (node.calls()[-1], node.driver.violations) == ("Unstage", [])


@simulated
async def test_after_a_restart_a_running_pods_volume_is_confirmed_and_the_pod_runs_on(world):
    node, _ = await running(world, attachRequired=True)
    process, writes = node.process("web"), []
    node.api.subscribe(lambda write: write.resource == "nodes" and writes.append(node.in_use()))
    await node.restart()
    await asyncio.sleep(MINUTE)
    assert node.calls() == ["Stage", "Publish"] * 2 and process.state == "running" and all(writes)
    assert node.requests[0] == node.requests[2] and node.requests[1] == node.requests[3]
    assert not node.messages("FailedMount")


@simulated
async def test_after_a_reboot_no_container_starts_on_the_bare_folder(world):
    node, path = await running(world)
    world.files.put(f"{path}/precious", "kept")
    await node.stop()
    node.driver_task.cancel()
    world.runtime.reboot()
    world.host.cut_power(world.host.checkpoint(), lambda: False)
    await node.start()
    await asyncio.sleep(5 * MINUTE)
    assert not node.status("web").holds("Ready")
    assert f"driver name {DRIVER} not found in the list of registered CSI" in node.messages("FailedMount")[0]
    node.start_driver()
    await node.until("web", within=15)
    assert world.files.read(f"{path}/precious") == b"kept"


@simulated
async def test_a_volume_that_someone_has_unmounted_is_published_again_before_a_container_starts(world):
    node, path = await running(world)
    world.files.put(f"{path}/precious", "kept")
    world.host.mounts.unmount(path)
    node.process("web").exit(1)
    await node.until("web", lambda status: status.container_statuses[0].restart_count)
    assert world.files.read(f"{path}/precious") == b"kept"


@pytest.mark.parametrize("left", ["a mount", "files"])
@simulated
async def test_what_a_driver_leaves_behind_is_never_deleted(world, left):
    node, path = await running(world)
    if left == "files":
        world.host.mounts.unmount(path)
    world.files.put(f"{path}/precious", "kept")
    node.driver.around = lambda *_: asyncio.sleep(0)  # it says yes, and does nothing
    node.api.delete(f"{PODS}/web", gracePeriodSeconds=0)
    await asyncio.sleep(5 * MINUTE)
    await node.restart()
    await asyncio.sleep(5 * MINUTE)
    assert world.files.read(f"{path}/precious") == b"kept"
    assert f"the driver has left {left} there" in node.messages("FailedCleanup")[0]


@simulated
async def test_an_agent_that_has_left_its_cluster_deletes_no_volume(world):
    node, path = await running(world)
    world.files.put(f"{path}/precious", "kept")
    await node.stop()
    node.api = None
    await node.start()
    await until(lambda: node.messages("FailedCleanup"))
    assert world.files.read(f"{path}/precious") == b"kept"


@simulated
async def test_a_folder_that_cannot_be_read_keeps_every_volume_staged_and_in_use(world, monkeypatch):
    node, path = await running(world, attachRequired=True)
    read = world.files.read

    def failing(file, *limit):
        if file.startswith(path.removesuffix("mount")):
            raise failure(errno.EIO, file)
        return read(file, *limit)

    monkeypatch.setattr(world.files, "read", failing)
    await node.restart()
    node.run("other", inline())
    await node.until("other")
    await asyncio.sleep(5 * MINUTE)
    assert "Unstage" not in node.calls() and node.in_use()
    assert "cannot tell which CSI volumes are in use" in str(node.problems()[0])


@simulated
async def test_a_volume_that_anothers_pod_has_is_never_unstaged(world):
    node, path = await running(world, attachRequired=True)
    record = world.files.read(f"{path.removesuffix('mount')}vol_data.json")
    world.files.put(f"{node.root}/pods/theirs/volumes/kubernetes.io~csi/pv-data/vol_data.json", record)
    await node.restart()
    node.api.delete(f"{PODS}/web")
    await gone(node.api, "web")
    await asyncio.sleep(5 * MINUTE)
    assert node.calls().count("Unpublish") == 1 and "Unstage" not in node.calls() and node.in_use()


@simulated
async def test_volumes_are_taken_down_while_the_api_server_is_away(world):
    node, _ = await running(world, attachRequired=True)
    node.orders["NodeUnpublishVolume"] = "hang"
    node.api.delete(f"{PODS}/web")
    await until(lambda: "Unpublish" in node.calls())
    node.api.faults.outage()
    node.orders.clear()
    await until(lambda: "Unstage" in node.calls(), 5 * MINUTE)
    node.api.faults.heal()
    await until(lambda: not node.in_use())


@simulated
async def test_a_hung_call_costs_only_its_own_pod_and_is_named(world):
    node = await CsiNode(world).start()
    node.orders["NodeStageVolume", "slow"] = node.orders["NodeGetVolumeStats"] = "hang"
    for name in ("slow", "quick"):
        node.add_claim(name)
        node.run(name, claim(name))
    await node.until("quick", within=3)
    await node.core.volumes.fresh_reports()
    node.api.delete(f"{PODS}/quick")
    await gone(node.api, "quick", within=5)
    await asyncio.sleep(MINUTE)
    assert [str(each).partition(", after")[0] for each in node.problems()] == [
        "volume pv-slow: waits for NodeStageVolume"
    ]
    assert node.driver.violations == []


@simulated
async def test_a_local_volume_shows_that_its_path_is_missing_until_it_is_made(world):
    node = await CsiNode(world).start()
    for name in ("data", "sound"):
        node.add_claim(name, local={"path": f"/mnt/{name}"})
        node.run(name, claim(name))
    world.files.make_directory("/mnt/sound")
    await asyncio.sleep(MINUTE)
    waits = {report.name: report.waits for report in node.core.volumes.reports()}
    (wait,) = waits["pv-data"]
    assert (wait.step, waits["pv-sound"]) == ("mount", ()) and "/mnt/data" in wait.error and wait.next_try
    assert (await questions(node)[0]("data")).cause == "FailedMount"
    world.files.make_directory("/mnt/data")
    await node.until("data")
    assert not any(report.waits for report in node.core.volumes.reports())


@simulated
async def test_why_names_the_step_the_drivers_error_and_the_next_try(world, tmp_path):
    node = await CsiNode(world).start()
    node.orders["NodePublishVolume"] = "Internal"
    node.add_claim("data")
    node.run("web", claim("data"))
    await asyncio.sleep(100)
    answer = await node.built.explainer(Live(load(["--config-dir", str(tmp_path)])), list).explain("web")
    assert (answer.cause, answer.summary) == ("WaitingForVolume", 'Volume "v" waits for NodePublishVolume.')
    assert answer.evidence[0].lines[0].startswith("rpc error: code = Internal desc = the disk is on fire")
    assert answer.next.startswith("The agent tries again in ") and answer.next_at
    assert (
        'volume "pv-data" waits for NodePublishVolume: rpc error'
        in node.container("web").state.waiting.message
    )


@pytest.mark.parametrize(
    ("text", "hidden"),
    [
        ('bad key "a\\"b\\nc"', 'bad key "***"'),
        ("got YSJiCmM=", "got ***"),
        ("user ab is not able", "user *** is not able"),
    ],
)
def test_a_secret_is_hidden_however_it_is_quoted(text, hidden):
    assert without_secrets(text, ['a"b\nc', "ab", "", " "]) == hidden


@simulated
async def test_a_damaged_record_is_made_again_from_the_claim(world):
    node, path = await running(world, attachRequired=True)
    await node.stop()
    world.files.put(path.removesuffix("mount") + "vol_data.json", "")
    await node.start()
    await asyncio.sleep(2 * MINUTE)
    assert "Unstage" not in node.calls() and node.in_use()
    node.api.delete(f"{PODS}/web")
    await until(lambda: not node.leftovers())
    assert (node.calls()[-2:], node.driver.violations) == (["Unpublish", "Unstage"], [])


@simulated
async def test_a_mount_with_neither_record_nor_claim_is_reported_and_nothing_is_unstaged(world):
    node, path = await running(world)
    await node.stop()
    world.files.put(path.removesuffix("mount") + "vol_data.json", "")
    node.api.delete(f"{PODS}/web", gracePeriodSeconds=0)
    await node.start()
    await asyncio.sleep(2 * MINUTE)
    assert node.calls() == ["Stage", "Publish"] and "unmount it by hand" in str(node.problems())
    world.host.mounts.unmount(path)
    await until(lambda: not node.leftovers(), 10 * MINUTE)


@simulated
async def test_a_driver_that_only_says_that_it_has_mounted_again_starts_no_container(world):
    node, path = await running(world)
    world.host.mounts.unmount(path)
    node.driver.around = lambda *_: asyncio.sleep(0)
    node.process("web").exit(1)
    await asyncio.sleep(MINUTE)
    assert node.container("web").restart_count == 0 and "has gone" in node.messages("FailedMount")[-1]


@simulated
async def test_a_staging_mount_that_has_gone_is_staged_again_for_the_next_pod(world):
    node, _ = await running(world)
    world.host.mounts.unmount(node.last("Stage").staging_target_path)
    node.run("two", claim("data"))
    await node.until("two")
    assert (node.calls(), node.driver.violations) == (["Stage", "Publish"] * 2, [])


@pytest.mark.parametrize(("code", "phase"), [(errno.EPERM, "Running"), (errno.EIO, "Pending")])
@simulated
async def test_a_filesystem_that_keeps_its_owners_holds_no_pod_up(world, monkeypatch, code, phase):
    def refuse(path, *_):
        raise failure(code, path)

    node = await CsiNode(world, fsGroupPolicy="File").start()
    monkeypatch.setattr(world.files, "give_to_group", refuse)
    node.add_claim("data", "ReadWriteMany")
    node.run("web", claim("data"), securityContext={"fsGroup": 5})
    await asyncio.sleep(MINUTE)
    assert node.status("web").phase == phase


@simulated
async def test_an_unreadable_staging_record_keeps_no_other_pod_from_going(world, monkeypatch):
    def read(path, *limit, usual=world.files.read):
        if "/plugins/kubernetes.io/csi/" in path:
            raise failure(errno.EIO, path)
        return usual(path, *limit)

    node, _ = await running(world)
    node.run("plain", {"emptyDir": {}})
    await node.until("plain")
    monkeypatch.setattr(world.files, "read", read)
    await node.restart()
    node.api.delete(f"{PODS}/plain")
    await gone(node.api, "plain")
    assert node.calls() == ["Stage", "Publish"]


@simulated
async def test_a_volume_that_cannot_grow_still_serves_its_pod_after_a_restart(world):
    node, _ = await running(world)
    node.orders["NodeExpandVolume"] = "Internal"
    grow(node.api, "data", "2G")
    await node.restart()
    await asyncio.sleep(30)
    node.process("web").exit(1)
    await until(lambda: node.container("web").restart_count == 1)
    node.orders.clear()
    await until(lambda: node.messages("FileSystemResizeSuccessful"), 2 * MINUTE)


@simulated
async def test_figures_that_hang_do_not_delay_an_expansion(world):
    node, _ = await running(world)
    node.orders["NodeGetVolumeStats"] = "hang"
    await node.core.volumes.fresh_reports()
    grow(node.api, "data", "2G")
    await until(lambda: "Expand" in node.calls(), 10)


@simulated
async def test_an_unpublish_that_overtakes_a_publish_is_named_as_itself(world):
    async def slow(call, *rest):
        await asyncio.sleep(40 if call == "NodeStageVolume" else 0)
        await usual(call, *rest)

    node = await CsiNode(world).start()
    usual, node.driver.around, node.orders["NodeUnpublishVolume"] = node.driver.around, slow, "Internal"
    node.add_claim("data")
    node.run("web", claim("data"))
    await asyncio.sleep(5)
    node.api.delete(f"{PODS}/web")
    await until(lambda: "Unpublish" in node.calls(), 2 * MINUTE)
    await asyncio.sleep(5)
    assert [wait.step for report in node.core.volumes.reports() for wait in report.waits] == ["unpublish"]


async def with_damaged_block_record(world):
    node = await CsiNode(world, attachRequired=True).start()
    node.add_claim("data", volumeMode="Block")
    node.run("web", claim("data"), is_block=True)
    await until(lambda: node.api.get("/api/v1/nodes/node"))
    attach(node.api, "data")
    await node.until("web")
    await node.stop()
    world.files.put(f"{node.root}/plugins/kubernetes.io/csi/volumeDevices/pv-data/data/vol_data.json", "")
    return node


@simulated
async def test_a_damaged_record_of_a_block_volume_is_made_again(world):
    node = await (await with_damaged_block_record(world)).start()
    await asyncio.sleep(2 * MINUTE)
    assert node.in_use() and "vol_data" not in str(node.problems())
    node.api.delete(f"{PODS}/web")
    await until(lambda: not (node.leftovers() or node.in_use()))
    assert node.driver.violations == []


@simulated
async def test_a_block_volume_with_neither_record_nor_pod_stays_in_use(world):
    node = await with_damaged_block_record(world)
    node.api.delete(f"{PODS}/web", gracePeriodSeconds=0)
    await node.start()
    await asyncio.sleep(2 * MINUTE)
    assert node.in_use() and "pv-data: it is mounted" in str(node.problems())


@simulated
async def test_a_block_volume_mended_by_the_next_pod_lets_go_of_the_one_that_went(world):
    node = await with_damaged_block_record(world)
    node.api.delete(f"{PODS}/web", gracePeriodSeconds=0)
    await node.start()
    await asyncio.sleep(3 * MINUTE)
    node.run("next", claim("data"), is_block=True)
    await node.until("next")
    node.api.delete(f"{PODS}/next")
    await until(lambda: not (node.leftovers() or node.in_use()))
    assert node.driver.violations == []


@simulated
async def test_a_staging_record_is_mended_by_the_next_pod_of_the_claim(world):
    node, _ = await running(world, attachRequired=True)
    node.orders["NodeUnstageVolume"] = "Internal"
    node.api.delete(f"{PODS}/web", gracePeriodSeconds=0)
    await asyncio.sleep(MINUTE)
    await node.stop()
    world.files.put(node.last("Stage").staging_target_path.replace("globalmount", "vol_data.json"), "")
    node.orders.clear()
    await node.start()
    node.run("next", claim("data"))
    await node.until("next")
    assert "vol_data" not in str(node.problems())
    node.api.delete(f"{PODS}/next")
    await until(lambda: not (node.leftovers() or node.in_use()))
    assert node.driver.violations == []


@simulated
async def test_a_local_volume_that_keeps_its_owner_does_not_hold_its_pod_up(world):
    def refuse(path, *_):
        raise failure(errno.EPERM, path)

    node = await CsiNode(world).start()
    world.files.make_directory("/data")
    world.host.files.give_to_group = refuse
    node.add_claim("data", local={"path": "/data"})
    node.run("web", claim("data"), securityContext={"fsGroup": 5})
    await node.until("web")
    assert node.messages("FailedMount") == []


@pytest.mark.parametrize("is_published", [False, True])
@simulated
async def test_a_staging_mount_without_a_record_stays_in_use_until_it_has_gone(world, is_published):
    node, _ = await running(world, attachRequired=True)
    node.orders["NodeUnpublishVolume" if is_published else "NodeUnstageVolume"] = "Internal"
    node.api.delete(f"{PODS}/web", gracePeriodSeconds=0)
    await asyncio.sleep(MINUTE)
    await node.stop()
    staging = node.last("Stage").staging_target_path
    world.files.put(staging.removesuffix("globalmount") + "vol_data.json", "")
    node.orders.clear()
    await node.start()
    await asyncio.sleep(2 * MINUTE)
    if not is_published:  # otherwise the pod's record names it
        assert node.in_use() and "unmount it by hand" in str(node.problems())
        world.host.mounts.unmount(staging)
    await until(lambda: not (node.in_use() or world.host.mounts.filesystem_at(staging)))


@simulated
async def test_a_claim_that_has_grown_during_a_reboot_is_expanded_before_its_pod_starts(world):
    node, _ = await running(world)
    await node.stop()
    node.driver_task.cancel()
    world.runtime.reboot()
    world.host.cut_power(world.host.checkpoint(), lambda: False)
    grow(node.api, "data", "2G")
    await asyncio.sleep(1)
    node.start_driver()
    await node.start()
    await until(lambda: node.container("web").restart_count == 1)
    assert node.calls()[-1] == "Expand"
