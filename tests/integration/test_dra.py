"""Resource claims with the sample driver and the real scheduler. The tests build on each other."""

import pytest

from nodeagent.testing import wait_until
from nodeagent.testing.kube import DEFAULT
from tests.support import dra_driver as dra
from tests.support.devices import pod_resources
from tests.support.dra_driver import PREPARE, UNPREPARE
from tests.support.versions import each_containerd

PODS = f"{DEFAULT}/pods"
API_SERVER_FLAGS = [dra.HEALTH_GATE]
lab = each_containerd(versions=("2.1",))


@pytest.fixture(scope="module")
def node(cluster):
    cluster.start_controllers()
    return cluster.agent().start(dra.HEALTH_GATE)


@pytest.fixture(scope="module")
def driver(lab, cluster, node):
    driver = dra.SampleDriver(lab).start()
    dra.create_all(cluster, dra.example())
    for name in ("sharer-1", "sharer-2", "split"):
        cluster.wait_for_pod(name)
    return driver


def test_each_container_has_the_devices_of_its_request(lab, cluster, driver):
    split = cluster.wait_for_pod("split")
    assert dra.devices_seen(lab, split, "first") == ["ZERO_1=one", "/dev/zero-1"]
    assert dra.devices_seen(lab, split, "second") == [
        "ZERO_2=two",
        "ZERO_3=two",
        "/dev/zero-2",
        "/dev/zero-3",
    ]
    for name in ("sharer-1", "sharer-2"):
        assert dra.devices_seen(lab, cluster.wait_for_pod(name)) == ["ZERO_0=any", "/dev/zero-0"]
    assert driver.calls("shared") == [PREPARE]


def test_the_pod_resources_socket_lists_them(lab, driver):
    root = lab.path("/var/lib/kubelet")
    found = pod_resources(root, "Get", pod_name="sharer-1", pod_namespace="default").pod_resources
    (claim,) = found.containers[0].dynamic_resources
    (device,) = claim.claim_resources
    assert (claim.claim_name, device.driver_name, device.device_name) == ("shared", dra.DRIVER, "zero-0")
    assert device.cdi_devices[0].name.startswith(f"{dra.DRIVER}/claim=")


def test_a_devices_health_shows_in_the_status(cluster, driver):
    cluster.wait_for_pod("sharer-1", lambda found: dra.health_of(found) == {"zero-0": "Healthy"})
    driver.flag("zero-0.unhealthy")
    for name in ("sharer-1", "sharer-2"):
        cluster.wait_for_pod(name, lambda found: dra.health_of(found) == {"zero-0": "Unhealthy"})


def test_a_pod_waits_while_its_claim_cannot_be_prepared_and_why_says_so(cluster, node, driver):
    driver.flag(f"brief.{PREPARE}.fail")
    uid = dra.add_claim(cluster, "brief", any=[4])
    dra.add_user(cluster, "brief", "brief", script="true", restartPolicy="Never")
    wait_until(lambda: "FailedPrepareDynamicResources" in str(cluster.events("brief")), "the event")
    assert "failing as asked" in " ".join(node.cli("why", "brief", check=False).stdout.split())
    driver.flag(f"brief.{PREPARE}.fail", False)
    cluster.wait_for_pod("brief", lambda found: found["status"]["phase"] == "Succeeded")
    wait_until(lambda: driver.calls("brief") == [PREPARE, UNPREPARE], "its claim to be unprepared")
    assert uid not in driver.prepared()


def test_after_kill_9_claims_are_kept_or_unprepared_and_stale_slices_go(cluster, node, driver):
    before, shared = cluster.wait_for_pod("sharer-2"), cluster.get(f"{dra.CLAIMS}/shared")["metadata"]["uid"]
    node.kill()
    dra.add_absent_driver(cluster, "absent.dra.example")
    cluster.delete(f"{PODS}/split", gracePeriodSeconds=0)
    driver.flag("zero-0.unhealthy", False)
    node.start(dra.HEALTH_GATE)
    wait_until(lambda: driver.prepared() == {shared}, "the claim of the pod that went to be unprepared")
    wait_until(
        lambda: [each["spec"]["driver"] for each in cluster.items(dra.SLICES)] == [dra.DRIVER],
        "only the slice of the driver that runs",
    )
    after = cluster.wait_for_pod("sharer-2", lambda found: dra.health_of(found) == {"zero-0": "Healthy"})
    assert (
        after["status"]["containerStatuses"][0]["state"] == before["status"]["containerStatuses"][0]["state"]
    )


def test_a_shared_claim_is_unprepared_with_its_last_pod(cluster, driver):
    for name, is_last in (("sharer-1", False), ("sharer-2", True)):
        cluster.delete(f"{PODS}/{name}")
        cluster.wait_for_none(f"{PODS}/{name}")
        assert driver.calls("shared").count(UNPREPARE) == is_last
    assert driver.prepared() == set()
