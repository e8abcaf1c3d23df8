"""Demos with the sample DRA driver and the real scheduler."""

from nodeagent.testing import is_ready
from nodeagent.testing.kube import DEFAULT
from tests.support import dra_driver as dra
from tests.support.devices import pod_resources
from tests.support.parity.demos import alone
from tests.support.parity.demos.looking import PATIENCE, happens

PODS = f"{DEFAULT}/pods"


@alone(api_server_flags=[dra.HEALTH_GATE])
def with_a_driver(side):
    api = side.cluster
    api.start_controllers()
    side.start(settings={"syncFrequency": "3s", "featureGates": {"ResourceHealthStatus": True}})
    driver = dra.SampleDriver(side.lab).start()
    dra.apply_example(api)
    api.wait_for_pod("split", timeout=PATIENCE)
    for name in ("old", "new"):
        dra.add_claim(api, name, any=[7])
    dra.add_user(api, "old", "old")
    api.wait_for_pod("old", lambda found: is_ready(found) and dra.health_of(found), PATIENCE)
    has_health = happens(lambda: dra.health_of(api.get(f"{PODS}/split")), 15)
    listed = pod_resources(
        side.lab.path("/var/lib/kubelet"), "Get", pod_name="split", pod_namespace="default"
    )
    devices = listed.pod_resources.containers[0].dynamic_resources[0].claim_resources

    driver.flag(f"old.{dra.UNPREPARE}.fail")
    api.delete(f"{PODS}/old", gracePeriodSeconds=0)
    dra.add_user(api, "new", "new")
    api.wait_for_pod("new", lambda found: found["status"].get("containerStatuses"), PATIENCE)
    is_doubled = happens(lambda: driver.calls("new"), 15)
    driver.flag(f"old.{dra.UNPREPARE}.fail", False)
    api.wait_for_pod("new", timeout=2 * PATIENCE)
    return {
        "health": has_health,
        "cdi_names": [len(device.cdi_devices) for device in devices],
        "forced": {"prepared for both claims": is_doubled},
    }


@alone()
def gate_off(side):
    api = side.cluster
    side.start(settings={"featureGates": {"DynamicResourceAllocation": False}})
    dra.add_user(api, "claiming", "missing", nodeName="lab")
    found = api.wait_for_pod("claiming", lambda p: is_ready(p) or "reason" in p["status"], PATIENCE)
    return found["status"]["phase"]
