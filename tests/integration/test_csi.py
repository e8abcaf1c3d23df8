"""CSI volumes on a real node: drivers that hang or die, secrets, and what the commands say."""

import signal

import pytest

from nodeagent.cluster.storage.csi_node import CSI_NODES
from nodeagent.testing import pod, wait_until
from nodeagent.testing.kube import DEFAULT
from tests.support.claims import CLAIMS, DRIVER, add_claim, add_secret, claim, grow
from tests.support.csi_driver import ROOT_DIR, SampleDriver, leftovers
from tests.support.machine import ROOT, require_program

PODS, OTHER, SECRET = f"{DEFAULT}/pods", "other.example.com", "hunter2-hunter2"
MOUNT = {"volumeMounts": [{"name": "v", "mountPath": "/v"}]}


@pytest.fixture(scope="module")
def driver(lab, cluster):
    return SampleDriver(lab, cluster).start()


@pytest.fixture(scope="module")
def node(cluster, driver):
    agent = cluster.agent().start("--v=4")
    cluster.wait_for(f"{CSI_NODES}/lab", lambda found: found["spec"]["drivers"])
    return agent


def run(cluster, name, script="", claim_name=None):
    volumes = [{"name": "v", **claim(claim_name or name)}]
    cluster.run_pod(pod(name, f"{script}\nsleep 86400", MOUNT, volumes=volumes))


def remove(cluster, *names):
    for name in names:
        cluster.delete(f"{PODS}/{name}")
        cluster.wait_for_none(f"{PODS}/{name}")


def until_nothing_is_left(lab):
    wait_until(lambda: not leftovers(lab), lambda: f"nothing to be left: {leftovers(lab)}", 60)


def test_a_failing_driver_is_explained_and_its_secrets_are_kept(lab, cluster, node, driver):
    driver.order("NodeStageVolume", "INTERNAL")
    add_claim(cluster, "vault", csi={"nodeStageSecretRef": add_secret(cluster, "key", SECRET)}, size="16Mi")
    run(cluster, "vault", "echo data > /v/file")
    wait_until(lambda: any(e["reason"] == "FailedMount" for e in cluster.events("vault")), "the event")
    why, listed = node.cli("why", "vault").stdout, node.cli("volumes").stdout
    assert 'Volume "v" waits for NodeStageVolume.' in why and "failing as asked ['***']" in why
    assert (
        listed.splitlines()[1].split()[:2] == ["pv-vault", DRIVER]
        and "waits for NodeStageVolume: rpc" in listed
    )
    stored = lab.run("grep", "-rlsF", SECRET, ROOT_DIR, check=False).stdout
    assert (
        SECRET not in f"{node.log} {cluster.events('vault')} {cluster.get(f'{PODS}/vault')} {why}"
        and not stored
    )
    driver.order("NodeStageVolume", None)
    cluster.wait_for_pod("vault")
    (volume,) = node.client.volumes()
    assert (volume.state, volume.pods[0].claim, volume.waits) == ("Mounted", "vault", ())
    assert 0 < volume.usage.used_bytes < volume.usage.capacity_bytes < 16 << 20
    assert " MiB (" in node.cli("volumes").stdout
    remove(cluster, "vault")
    until_nothing_is_left(lab)
    assert node.cli("volumes").stdout.startswith("No pod has")


@pytest.mark.parametrize("moment", ["before", "after"])
@pytest.mark.parametrize(
    "call", ["NodeStageVolume", "NodePublishVolume", "NodeUnpublishVolume", "NodeUnstageVolume"]
)
def test_killed_in_a_call_the_agent_loses_no_data_and_leaves_nothing(
    lab, cluster, node, driver, call, moment
):
    name = f"{call}-{moment}".lower()
    add_claim(cluster, name, size="16Mi")
    run(cluster, f"{name}-first", "echo kept > /v/file; sync", name)
    wait_until(
        lambda: lab.run("sh", "-c", f"cat {ROOT_DIR}/pods/*/volumes/*csi/*/mount/file", check=False).stdout,
        "its data",
    )
    remove(cluster, f"{name}-first")
    until_nothing_is_left(lab)
    driver.order(call, "hang", moment)
    run(cluster, name)
    if "Un" in call:
        cluster.wait_for_pod(name)
        cluster.delete(f"{PODS}/{name}")
    wait_until(lambda: driver.calls()[-1]["code"] == "HANGS", "the call")
    node.kill()
    cluster.delete(f"{PODS}/{name}", gracePeriodSeconds=0)
    driver.order(call, None, moment)
    wait_until(lambda: driver.calls()[-1]["code"] == "OK", "the call to end")
    node.start()
    until_nothing_is_left(lab)
    run(cluster, f"{name}-last", "cat /v/file", name)
    last = cluster.wait_for_pod(f"{name}-last")
    assert wait_until(lambda: node.output(last), "its output") == "kept\n"
    remove(cluster, f"{name}-last")
    until_nothing_is_left(lab)
    assert driver.refusals() == []


def test_a_frozen_or_dead_driver_costs_only_its_own_pods(lab, cluster, node):
    other = SampleDriver(lab, cluster, OTHER).start()
    for name in ("theirs", "stuck"):
        add_claim(cluster, name, csi={"driver": OTHER}, size="16Mi")
    add_claim(cluster, "ours", size="16Mi")
    run(cluster, "theirs")
    cluster.wait_for_pod("theirs")
    other.process.send_signal(signal.SIGSTOP)
    run(cluster, "stuck"), run(cluster, "ours")
    cluster.wait_for_pod("ours")
    assert [each.state for each in node.client.volumes()] == ["Mounted", "Mounting", "Mounted"]
    other.process.kill()
    remove(cluster, "stuck", "ours")
    cluster.delete(f"{PODS}/theirs")
    wait_until(lambda: any(e["reason"] == "FailedCleanup" for e in cluster.events("theirs")), "the event")
    assert "waits for NodeUnpublishVolume" in node.client.why("theirs").summary
    other.start()
    cluster.wait_for_none(f"{PODS}/theirs")
    until_nothing_is_left(lab)
    other.process.stop()
    cluster.wait_for(
        f"{CSI_NODES}/lab", lambda found: [each["name"] for each in found["spec"]["drivers"]] == [DRIVER]
    )


def test_a_filesystem_grows_under_its_pod(lab, cluster, node):
    require_program("mkfs.xfs")
    add_claim(cluster, "growing", csi={"fsType": "xfs"}, size="320Mi")
    run(cluster, "growing")
    before = cluster.wait_for_pod("growing")
    grow(cluster, "growing", "640Mi")
    cluster.wait_for(f"{CLAIMS}/growing", lambda found: found["status"]["capacity"] == {"storage": "640Mi"})
    assert int(cluster.kubectl("exec", "growing", "--", "stat", "-fc%b", "/v").stdout) * 4096 > 500 << 20
    grow(cluster, "growing", "2Ti")
    refused = {"storage": "NodeResizeInfeasible"}
    cluster.wait_for(
        f"{CLAIMS}/growing", lambda found: found["status"].get("allocatedResourceStatuses") == refused
    )
    assert cluster.get(f"{PODS}/growing")["status"] == before["status"]
    remove(cluster, "growing")
    until_nothing_is_left(lab)


MISSTEPS = """
import sys; sys.path.insert(0, {folder!r})
import csi_pb2 as csi, csi_pb2_grpc, grpc, os
node = csi_pb2_grpc.NodeStub(grpc.insecure_channel("unix:{root}/plugins/{driver}/csi.sock"))
how = {{"volume_id": "by-hand", "volume_capability": {{"mount": {{}}, "access_mode": {{"mode": 6}}}}}}
staged = {{"staging_target_path": "/run/staging"}}
def ask(call, **fields):
    try:
        getattr(node, f"Node{{call}}Volume")(getattr(csi, f"Node{{call}}VolumeRequest")(**fields))
        print("OK")
    except grpc.RpcError as error:
        print(error.code().name)
ask("Stage", **how, **staged)
os.mkdir("/run/staging")
ask("Stage", volume_id="by-hand", **staged)
ask("Publish", **how, **staged, target_path="/run/one")
ask("Stage", **how, **staged)
ask("Stage", **how, staging_target_path="/run")
ask("Expand", volume_id="by-hand", volume_path="/run/one")
ask("Publish", **how, **staged, target_path="/run/absent/one")
ask("Publish", **how, **staged, target_path="/run/one")
ask("Publish", **how, **staged, target_path="/run/one", readonly=True)
ask("Publish", **how, **staged, target_path="/run/two")
ask("Unstage", volume_id="by-hand", **staged)
ask("Unpublish", volume_id="by-hand", target_path="/run/one")
ask("Unstage", volume_id="by-hand", **staged)
"""


def test_the_sample_driver_refuses_what_csi_forbids(lab, cluster):
    strict = SampleDriver(lab, cluster, "strict.example.com").start()
    wait_until(lab.path(f"{ROOT_DIR}/plugins/{strict.name}/csi.sock").exists, "its socket")
    answers = lab.python(
        MISSTEPS.format(folder=str(ROOT / "configs/csi-driver"), root=ROOT_DIR, driver=strict.name)
    )
    wrong, early = "INVALID_ARGUMENT", "FAILED_PRECONDITION"
    expected = [
        wrong,
        wrong,
        early,
        "OK",
        early,
        "NOT_FOUND",
        wrong,
        "OK",
        "ALREADY_EXISTS",
        early,
        early,
        "OK",
        "OK",
    ]
    assert answers.split() == expected
