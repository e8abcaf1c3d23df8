"""iscsi volumes, with stand-ins for the system's tools. tests/vm/iscsi_journey.py has the real ones."""

import asyncio
import base64
import json

import pytest

from nodeagent.host.children import ChildFailed
from nodeagent.model.pod import InlineIscsiSource
from nodeagent.pods.volumes.iscsi.disk import IscsiDisk
from nodeagent.testing.kube import DEFAULT
from tests.support.claims import claim
from tests.support.pods import container
from tests.support.sim import MINUTE, simulated, until
from tests.support.sim_agent import SimAgent
from tests.support.sim_cluster import NODE_PATH, PODS, gone
from tests.support.sim_iscsi import IQN, PORTAL, IscsiNode, SimStorage, disk

IN_NODE = f"kubernetes.io/iscsi/10.0.0.1:{IQN}:1"
FOLDER = f"plugins/kubernetes.io/iscsi/iface-default/{PORTAL}-{IQN}-lun-1"
CHAP = {"chapAuthSession": True, "secretRef": {"name": "chap"}}


async def running(world, *sources, **spec):
    """With the pods "a", "b" and so on."""
    node = await IscsiNode(world).start()
    for name, source in zip("abc", sources, strict=False):
        node.run(name, source, **spec)
        await node.until(name)
    return node


def add_secret(node, password):
    data = {"node.session.auth.password": base64.b64encode(password.encode()).decode()}
    node.api.create(f"{DEFAULT}/secrets", {"metadata": {"name": "chap"}, "data": data})


@simulated
async def test_a_blank_disk_is_formatted_once_and_keeps_its_files(world):
    node = await running(world)
    node.add_claim("data", mountOptions=["noatime"], **disk(fsType="xfs"))
    uid = node.run("a", claim("data"), securityContext={"fsGroup": 7})
    await node.until("a")
    assert node.path("a") == f"{node.root}/pods/{uid}/volumes/kubernetes.io~iscsi/pv-data"
    assert node.storage.ran("mount")[0][1:] == [
        "-t",
        "xfs",
        "-o",
        "noatime",
        "/dev/sd1x1",
        f"{node.root}/{FOLDER}",
    ]
    assert (world.files.info(node.path("a")).gid, node.in_use()) == (7, [IN_NODE])
    assert [(each.driver, each.state) for each in node.core.volumes.reports()] == [("iscsi", "Mounted")]
    world.files.put(f"{node.path('a')}/part/file", "kept")
    await node.delete("a")
    await node.until_clean()
    node.run("b", disk(fsType="xfs"), {"subPath": "part"})
    await node.until("b")
    assert world.files.read(f"{node.path('b')}/file") == b"kept"
    assert len(node.storage.ran("mkfs.xfs")) == len(node.storage.ran("fsck")) == 1
    assert not node.messages("FailedMount", "FailedCleanup")


@pytest.mark.parametrize(
    ("answers", "source", "words"),
    [
        ({"blkid": ChildFailed("no such device", 2, "no such device")}, {}, "no such device"),
        ({"blkid": ChildFailed("ambivalent", 8)}, {}, "ambivalent"),
        ({"blkid": ChildFailed("blkid did not end")}, {}, "did not end"),
        ({"blkid": b'PTTYPE="gpt"'}, {}, "wrong fs type"),
        ({"blkid": b'TYPE="ext4"', "fsck": ChildFailed("", 4)}, {}, "run fsck on it by hand"),
        ({"head": ChildFailed("Input/output error", 1)}, {}, "Input/output error"),
        ({"head": b""}, {}, "is not ready"),
        ({"head": bytes((1 << 20) - 1) + b"x"}, {}, "is not blank"),
        ({}, {"readOnly": True}, "as it is read-only"),
        ({}, {"lun": 10}, "no disk as LUN 10"),
    ],
)
@simulated
async def test_nothing_is_formatted_in_doubt_and_a_failed_pod_leaves_nothing(world, answers, source, words):
    node = await running(world)
    node.storage.answers = answers
    node.run("a", disk(**source))
    assert words in await node.failure()
    await node.delete("a")
    await node.until_clean()
    assert not node.storage.ran("mkfs.ext4")


@pytest.mark.parametrize("spec", [disk(readOnly=True), disk() | {"mountOptions": ["noatime,ro"]}])
@simulated
async def test_a_persistent_volume_that_says_read_only_is_not_formatted(world, spec):
    node = await running(world)
    node.add_claim("data", **spec)
    node.run("a", claim("data"))
    assert "as it is read-only" in await node.failure()
    assert bool(node.messages("FieldIgnored")) == ("mountOptions" not in spec)


@simulated
async def test_the_target_is_not_called_before_the_controller_attaches_the_volume(world):
    node = await IscsiNode(world, attaches=False).start()
    node.run("a", disk())
    await asyncio.sleep(5 * MINUTE)
    assert "volumesAttached" in await node.failure() and not node.storage.calls
    node.attach()
    await node.until("a", within=5)


@simulated
async def test_a_static_pod_without_a_cluster_needs_no_controller(world):
    agent = SimAgent(world)
    SimStorage(world, agent._seams["children"])
    main = container(volumeMounts=[{"name": "v", "mountPath": "/v"}])
    (await agent.start()).add("a", containers=[main], volumes=[{"name": "v", **disk()}])
    await agent.until("a")


@simulated
async def test_only_the_last_pod_unmounts_a_disk_and_only_the_last_disk_logs_out(world):
    node = await running(world, disk(), disk(targetPortal=PORTAL, readOnly=True), disk(lun=2))
    storage = node.storage
    assert len(storage.ran("--login")) == 1 and node.process("b").config.mounts[0].read_only
    await node.delete("a")
    assert world.host.mounts.filesystem_at(f"{node.root}/{FOLDER}") == world.host.mounts.filesystem_at(
        node.path("b")
    )
    assert list(storage.devices) == ["sd1x1", "sd1x2"]
    await node.delete("b")
    assert list(storage.devices) == ["sd1x2"] and storage.sessions
    await node.delete("c")
    await node.until_clean()


@pytest.mark.parametrize(
    ("first", "second", "words"),
    [
        (disk(readOnly=True), disk(), "is mounted read-only"),
        (disk(), disk(targetPortal="10.0.0.2"), "as that pod does"),
        (disk(), claim("raw"), "the other volumeMode"),
        (claim("own"), claim("own"), "ReadWriteOncePod"),
        (disk(initiatorName=f"{IQN}1"), disk(lun=2, initiatorName=f"{IQN}2"), "rename the volume"),
    ],
)
@simulated
async def test_a_pod_waits_for_one_with_which_it_cannot_share(world, first, second, words):
    node = await running(world)
    node.storage.luns[1].type = "ext4"
    node.add_claim("raw", volumeMode="Block", **disk())
    node.add_claim("own", "ReadWriteOncePod", **disk())
    node.run("a", first)
    await node.until("a")
    node.run("b", second, is_block=second == claim("raw"))
    assert words in await node.failure()
    await node.delete("a")
    await node.until("b")


@simulated
async def test_a_block_volume_is_mapped_and_never_looked_into(world):
    node = await running(world)
    node.add_claim("raw", volumeMode="Block", **disk())
    uid = node.run("a", claim("raw"), is_block=True)
    await node.until("a")
    (device,) = node.process("a").config.devices
    assert device.host_path == f"{node.root}/pods/{uid}/volumeDevices/kubernetes.io~iscsi/pv-raw"
    assert world.files.link_target(device.host_path) == "/dev/sd1x1"
    folder = f"{node.root}/{FOLDER.replace('iface-', 'volumeDevices/iface-')}"
    assert world.files.names(folder) == sorted([uid, "iscsi.json"])
    assert json.loads(world.files.read(f"{folder}/iscsi.json"))["Portals"] == [PORTAL]
    await node.delete("a")
    await node.until_clean()
    assert {call[0] for call in node.storage.calls} == {"iscsiadm"}


@simulated
async def test_the_multipath_device_is_used_and_a_dead_portal_is_passed_over(world):
    node = await running(world)
    node.storage.has_multipath, node.storage.answers = True, {"10.0.0.3:3260,1": ChildFailed("timed out", 8)}
    node.run("a", disk(portals=["[fd00::2]", "10.0.0.3"], initiatorName=f"{IQN}me"))
    await node.until("a")
    assert [*node.storage.sessions.values()] == [
        (IQN, each, f"{PORTAL}:v") for each in (PORTAL, "[fd00::2]:3260")
    ]
    assert node.storage.ran("mkfs.ext4") == [["mkfs.ext4", "-m0", "/dev/dm-1"]]
    await node.delete("a")
    await node.until_clean()


@pytest.mark.parametrize(
    ("password", "words"),
    [("sesame", ""), ("guess", "authorization failure"), ("guess\nnode.startup = automatic", "line break")],
)
@simulated
async def test_a_chap_password_reaches_only_iscsiadm(world, caplog, password, words):
    node = await running(world)
    node.storage.password = "sesame"
    node.run("a", disk(**CHAP))
    assert "couldn't get secret default/chap" in await node.failure()
    add_secret(node, password)
    await (until(lambda: words in node.messages("FailedMount")[-1]) if words else node.until("a"))
    assert bool(node.storage.records) != bool(words)
    stored = [world.files.read(path) for path in node.leftovers() if world.files.info(path).kind == "file"]
    said = f"{node.core.journal.events()} {node.status('a')} {caplog.text} {stored}"
    assert password.split()[0] not in said


@simulated
async def test_a_session_that_was_there_is_used_and_stays(world):
    node = await running(world)
    node.storage.log_in()
    node.run("a", disk())
    await node.until("a")
    await node.delete("a")
    await until(lambda: not node.leftovers())
    assert not node.storage.ran("iscsiadm") and node.storage.devices


@simulated
async def test_a_session_in_which_someone_else_has_a_disk_stays(world):
    node = await running(world, disk())
    node.storage.scan(1, 5)
    await node.delete("a")
    assert (list(node.storage.sessions), list(node.storage.devices)) == ([1], ["sd1x5"])


@simulated
async def test_a_session_of_a_later_boot_is_not_ours(world):
    node = await running(world, disk())
    (mark,) = (path for path in node.leftovers() if path.endswith(".session"))
    world.files.put(mark, "an earlier boot")
    await node.delete("a")
    assert node.storage.sessions and node.storage.devices


@pytest.mark.parametrize(("place", "words"), [("/mnt", "in use on the node"), (FOLDER, "by a kubelet")])
@simulated
async def test_a_disk_that_someone_else_has_mounted_is_left_alone(world, place, words):
    node = IscsiNode(world)
    node.storage.scan(node.storage.log_in("10.0.0.9:3260"), 1)
    node.storage.mount(1, path := place if place == "/mnt" else f"{node.root}/{place}")
    (await node.start()).run("a", disk())
    assert words in await node.failure()
    await node.delete("a")
    assert world.host.mounts.sharing_filesystem(path) == [path] and 1 in node.storage.sessions
    assert not node.storage.ran("blkid")


@pytest.mark.parametrize("is_block", [False, True])
@simulated
async def test_a_disk_that_a_kubelet_mounted_while_our_pod_waited_is_left_alone(world, is_block):
    node = await IscsiNode(world, attaches=False).start()
    node.storage.luns[1].type = "ext4"
    node.add_claim("raw", volumeMode="Block", **disk())
    node.run("a", claim("raw") if is_block else disk(), is_block=is_block)
    await node.failure()
    await node.stop()
    node.storage.scan(node.storage.log_in("10.0.0.9:3260"), 1)
    node.storage.mount(1, f"{node.root}/{FOLDER.replace(PORTAL, '10.0.0.9:3260')}")
    node.attach()
    await node.start()
    await asyncio.sleep(MINUTE)
    assert not node.storage.calls
    assert "by a kubelet" in await node.failure()


@simulated
async def test_a_disk_stays_in_use_until_its_last_mount_has_gone(world):
    node = await running(world, disk())
    node.storage.mount(1, "/mnt")
    node.api.delete(f"{PODS}/a")
    assert "still mounted at /mnt" in await node.failure("FailedCleanup")
    assert node.in_use() == [IN_NODE] and node.storage.devices
    world.host.mounts.unmount("/mnt")
    await node.until_clean()


@simulated
async def test_a_logout_that_fails_is_tried_again_after_a_restart(world):
    node = await running(world, disk())
    node.storage.answers["--logout"] = ChildFailed("iscsid is not running", 20)
    node.api.delete(f"{PODS}/a")
    assert "iscsid is not running" in await node.failure("FailedCleanup")
    node.storage.answers.clear()
    await node.restart()
    await node.until_clean()


@pytest.mark.parametrize("is_deleted", [False, True])
@simulated
async def test_a_kill_at_any_call_of_a_tool_leaves_nothing_behind(world, is_deleted):
    node = await running(world, source := disk(initiatorName=f"{IQN}me"))
    await node.delete("a")
    calls = node.storage.calls
    setting_up = 1 + calls.index(node.storage.ran("bind")[0])
    for count in range(1, len(calls)):
        calls.clear()
        node.storage.luns.clear()
        node.run("a", source)
        if count >= setting_up:
            await node.until("a")
            node.api.delete(f"{PODS}/a")
        await until(lambda count=count: len(calls) >= count)
        await node.kill()
        if is_deleted and count < setting_up:
            node.api.delete(f"{PODS}/a", gracePeriodSeconds=0)
        await node.start()
        if not is_deleted and count < setting_up:
            await node.until("a")
            await node.delete("a")
        await node.until_clean()


@pytest.mark.parametrize("lost", ["nothing", "its record", "its folder"])
@simulated
async def test_a_pod_that_was_deleted_while_the_agent_was_down_leaves_nothing(world, lost):
    node = await running(world, disk(), disk(lun=2))
    home, kept = node.path("a").partition("/volumes/")[0], node.process("b")
    await node.stop()
    node.api.delete(f"{PODS}/a", gracePeriodSeconds=0)
    if lost == "its folder":
        world.host.mounts.unmount(f"{home}/volumes/kubernetes.io~iscsi/v")
        world.files.remove(home)
    elif lost == "its record":
        world.files.put(f"{home}/nodeagent.json", "damaged")
    await node.start()
    await until(lambda: node.in_use() == [f"{IN_NODE[:-1]}2"])
    assert list(node.storage.devices) == ["sd1x2"] and node.process("b") is kept


@simulated
async def test_a_kubelets_disk_stays_in_use_and_a_stale_name_goes(world):
    node = await running(world)
    await until(lambda: node.api.get(NODE_PATH))
    await node.stop()
    node.storage.mount(1, f"{node.root}/{FOLDER}")
    world.files.make_directory(f"{node.root}/{FOLDER}0")
    node.api.patch(f"{NODE_PATH}/status", {"status": {"volumesInUse": [IN_NODE, f"{IN_NODE}0"]}})
    await node.start()
    await until(lambda: node.in_use() == [IN_NODE])


@simulated
async def test_a_damaged_record_keeps_the_disk(world):
    node = await running(world, disk())
    (record,) = (path for path in node.leftovers() if "nodeagent~iscsi" in path and path.endswith(".json"))
    world.files.put(record, "{")
    await node.restart()
    assert "log out" in await node.failure("StateDamaged")
    node.api.delete(f"{PODS}/a")
    await gone(node.api, "a")
    assert node.in_use() == [IN_NODE] and node.storage.devices


@simulated
async def test_a_container_restarts_although_the_records_are_lost(world):
    node = await running(world, disk())
    world.files.remove(f"{node.root}/plugins/nodeagent~iscsi")
    await node.restart()
    await node.until("a")
    await node.runtime.stop_container(node.process("a").id, 0)
    await until(lambda: node.container("a").restart_count)
    await node.until("a")


@pytest.mark.parametrize(
    "fields",
    [
        {"target_portal": "--logout"},
        {"portals": ("nas/../..",)},
        {"iqn": "iqn.2001-04.com.example:../../a"},
        {"iscsi_interface": "../default"},
        {"initiator_name": "iqn.a\niface.x = y"},
        {"fs_type": "ext4/../../bin/sh"},
    ],
)
def test_text_that_would_be_an_option_or_a_path_is_refused(fields):
    with pytest.raises(ValueError, match="write it like"):
        IscsiDisk.of(InlineIscsiSource(**{"target_portal": "nas", "iqn": IQN} | fields), "v", False)


@pytest.mark.parametrize(("tool", "answers"), [("mkfs.ext4", {}), ("fsck", {"blkid": b'TYPE="ext4"'})])
@simulated
async def test_a_long_format_or_repair_is_not_cut_short(world, tool, answers):
    node = await running(world)
    node.storage.answers, ended = answers, []
    installed = node._seams["children"].installed
    quick = installed[tool]

    async def slow(*arguments):
        await asyncio.sleep(5 * MINUTE)
        ended.append(tool)
        return await quick(*arguments)

    installed[tool] = slow
    node.run("a", disk())
    await asyncio.sleep(6 * MINUTE)
    assert ended == [tool]


@simulated
async def test_a_disk_is_unmounted_before_the_node_gives_up_its_only_attached_name(world):
    node = await IscsiNode(world, attaches=False).start()
    node.run("a", disk())
    await node.failure()
    node.attach()
    await node.until("a")
    node.run("b", disk(targetPortal=PORTAL))
    await until(lambda: len(node.in_use()) == 2)
    await node.delete("a")
    assert not world.host.mounts.filesystem_at(f"{node.root}/{FOLDER}")
    node.attach()
    await node.until("b")


@simulated
async def test_records_that_cannot_be_read_hold_up_no_pod_without_such_a_volume(world):
    node = await IscsiNode(world).start()
    world.files.make_directory(f"{node.root}/plugins/nodeagent~iscsi/unreadable.json")
    await node.restart()
    node.run("plain", {"emptyDir": {}})
    await node.until("plain")
    await node.delete("plain")
    assert node.api.get(f"{PODS}/plain") is None
