"""A fleet's simulated devices, with the real scheduler and garbage collector."""

from pathlib import Path

import pytest
import yaml

from nodeagent.cluster.resource_claims import SLICES
from nodeagent.testing import Fleet, condition, wait_until
from nodeagent.testing.kube import DEFAULT
from tests.support.dra_driver import HEALTH_GATE, add_claim, create_all, request
from tests.support.fleet import pods_of, private_fleet, ready_pods, scripted_pod
from tests.support.machine import ROOT

GPU, SAMPLES = "gpu.example.com", ROOT / "configs/fleet"


@pytest.fixture(scope="module")
def fleet():
    file = yaml.safe_load((SAMPLES / "gpus.yaml").read_text()) | {
        "controlPlane": {"apiServer": [HEALTH_GATE]}
    }
    with private_fleet(file, flags=[HEALTH_GATE]) as fleet:
        yield fleet


def slices(api, prefix=""):
    found = {each["metadata"]["name"]: each for each in api.items(SLICES)}
    return {name: each for name, each in found.items() if name.startswith(prefix)}


def add_user(api, name, node, index):
    """A pod and a claim of that name, for one GPU."""
    add_claim(api, name, request("any", [index], GPU))
    spec = {
        "resourceClaims": [{"name": name, "resourceClaimName": name}],
        "nodeSelector": {"kubernetes.io/hostname": node},
    }
    api.create(f"{DEFAULT}/pods", scripted_pod(name, {"resources": {"claims": [{"name": name}]}}, **spec))


def test_pods_run_on_the_devices_that_the_scheduler_gives_them_until_none_is_left(fleet):
    api = fleet.cluster
    given_class, *workloads = yaml.safe_load_all((SAMPLES / "gpu-workloads.yaml").read_text())
    assert api.get(f"/apis/resource.k8s.io/v1/deviceclasses/{GPU}")["spec"] == given_class["spec"]
    create_all(api, workloads)
    running = ready_pods(api, "training", 4)
    assert sorted(each["spec"]["nodeName"] for each in running) == ["large-0"] * 2 + ["large-1"] * 2
    (waiting,) = wait_until(
        lambda: [each for each in pods_of(api, "training") if condition(each, "PodScheduled") == "False"],
        "the fifth pod to be turned down",
    )
    assert "cannot allocate all claims" in str(waiting["status"])
    api.delete(f"{DEFAULT}/pods/{running[0]['metadata']['name']}")
    api.wait_for_none(f"{DEFAULT}/pods/{running[0]['metadata']['name']}")
    ready_pods(api, "training", 4)


def test_a_claim_is_prepared_by_the_agent_and_again_after_a_reboot(fleet):
    api = fleet.cluster
    add_user(api, "user", "small-0", 1)
    healthy = [
        {"name": "claim:user", "resources": [{"resourceID": f"{GPU}/device=device-1", "health": "Healthy"}]}
    ]

    def runs_with_it(restarts):
        def holds(found):
            status = found["status"].get("containerStatuses", [{}])[0]
            seen = [status.get(key) for key in ("ready", "restartCount", "allocatedResourcesStatus")]
            return seen == [True, restarts, healthy]

        return holds

    api.wait_for_pod("user", runs_with_it(0))
    assert [each for each in api.events("user") if each["reason"].startswith("FailedPrepare")] == []
    fleet.reboot("small-0", seconds=0.1)
    api.wait_for_pod("user", runs_with_it(1))


def test_a_slice_comes_back_if_deleted_and_goes_with_its_node(fleet):
    api, path = fleet.cluster, f"{SLICES}/small-3.{GPU}"
    before = api.wait_for(path)
    api.delete(path)
    after = api.wait_for(path, lambda found: found["metadata"]["uid"] != before["metadata"]["uid"])
    assert after["spec"] == before["spec"] and len(after["spec"]["devices"]) == 2
    fleet.scale(3, "small")
    api.wait_for_none(path)


def with_the_shipped_rights(fleet, folder):
    """The path of a kubeconfig."""
    fleet.cluster.apply(*yaml.safe_load_all((SAMPLES / "rbac.yaml").read_text()))
    token = fleet.cluster.create(
        "/api/v1/namespaces/nodeagent-fleet/serviceaccounts/fleet/token", {"spec": {}}
    )
    config = yaml.safe_load(Path(fleet.kubeconfig).read_text())
    config["users"][0]["user"] = {"token": token["status"]["token"]}
    (folder / "kubeconfig").write_text(yaml.safe_dump(config))
    return folder / "kubeconfig"


def test_on_another_cluster_a_fleet_removes_its_own_slices_and_no_other(fleet, tmp_path):
    api, flags = fleet.cluster, ["--node-ip=127.0.0.1", "--no-taint"]
    for name, owner in (("sim-0.stale", "sim"), ("sim-0.theirs", "other")):
        labels = {"nodeagent/fleet": owner, "nodeagent/shard": "0-of-1"}
        spec = {"driver": owner, "nodeName": "sim-0", "pool": {"name": "a", "resourceSliceCount": 1}}
        api.create(SLICES, {"metadata": {"name": name, "labels": labels}, "spec": spec})
    file = {"groups": [{"count": 1, "devices": [{"driver": GPU}, {"driver": "nic.example.com"}]}]}
    with Fleet(file, kubeconfig=with_the_shipped_rights(fleet, tmp_path), flags=flags) as guest:
        wanted = {"sim-0.theirs", f"sim-0.{GPU}", "sim-0.nic.example.com"}
        wait_until(lambda: slices(api, "sim-").keys() == wanted, lambda: f"not {list(slices(api))}")
        add_user(api, "guest", "sim-0", 0)
        api.wait_for_pod("guest")
        assert guest.end() == 0 and "cannot publish" not in guest.log, guest.log
    wait_until(lambda: list(slices(api, "sim-")) == ["sim-0.theirs"], "its slices to go")
    assert len(slices(api, "large-")) == 2
