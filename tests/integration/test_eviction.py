"""Eviction on real containerd. Only loop-mounted disks and a capped lab's memory are ever filled."""

import json
import os
import sys

import pytest

from nodeagent.lab.images import Padding
from nodeagent.testing import LabAgent, is_ready, pod, wait_until
from tests.support.broken_mounts import hung_mount
from tests.support.faults.injuries import frozen_shim
from tests.support.filling import IMAGES, NODE, cue, is_evicted, leave, on_cue, settings, write
from tests.support.lab import MIB
from tests.support.versions import containerd_only, started

PATIENCE = 90
HUNG_DAEMON = """
import signal, sys
from tests.support.broken_mounts import hung_mount
print("mounted", [hung_mount(path) for path in sys.argv[1:]], flush=True)
signal.pause()
"""


def start(lab, pods, settings):
    for manifest in pods:
        lab.add_manifest(manifest["metadata"]["name"], manifest)
    agent = LabAgent(lab).start(settings=settings)
    for manifest in pods:
        agent.wait_for_pod(manifest["metadata"]["name"], timeout=PATIENCE)
    return agent


def eviction_message(agent, name):
    return agent.wait_for_pod(name, is_evicted, PATIENCE)["status"]["message"]


def conditions(agent):
    return [each["type"] for each in agent.get("/nodeagent/v1/pressure").json()["conditions"]]


def evictions_once_calm(agent):
    wait_until(lambda: not conditions(agent), "every condition to clear", PATIENCE)
    lines = [line.split('"') for line in agent.get("/metrics").text.splitlines()]
    return {line[1]: float(line[2].split()[1]) for line in lines if line[0].startswith("kubelet_evictions{")}


def add_spares(lab, agent, *names):
    """Oldest first; each takes about 8 MiB, packed and unpacked."""
    for name in names:
        lab.add_image(f"localhost/{name}:1", padding=[Padding(4 * MIB, name)])
        wait_until(lambda name=name: name in agent.get("/nodeagent/v1/images").text, f"{name} to be seen")


def test_dedicated_disks_reclaim_first_and_then_evict_the_pod_that_filled_each(new_lab):
    lab = new_lab(image_disk=128 * MIB, node_disk=64 * MIB)
    inodes = os.statvfs(lab.path(NODE)).f_ffree
    pods = [
        on_cue("layer", write("/data", 28)),
        on_cue("volume", write("/scratch/data", 36)),
        on_cue("files", "cd /scratch; seq 1200 | xargs touch"),
        pod("bystander", f"{write('/data', 2)}; sleep 86400"),
    ]
    hard = {"imagefs.available": "30Mi", "nodefs.available": "25Mi", "nodefs.inodesFree": str(inodes - 1000)}
    agent = start(lab, pods, settings(hard))
    add_spares(lab, agent, "older", "newer")

    leave(lab, IMAGES, 28 * MIB)
    agent.wait_for_log("enough is free now", PATIENCE)
    assert {"localhost/older:1", "localhost/newer:1"} & lab.image_names() == {"localhost/newer:1"}
    assert evictions_once_calm(agent) == {}

    cue(lab, "layer")
    assert f"imagefs.available on {IMAGES} fell below the hard threshold of 30Mi" in eviction_message(
        agent, "layer"
    )
    assert "localhost/newer:1" not in lab.image_names()
    cue(lab, "volume")
    assert f"nodefs.available on {NODE} fell below" in eviction_message(agent, "volume")
    cue(lab, "files")
    assert "low on resource: inodes" in eviction_message(agent, "files")
    assert evictions_once_calm(agent) == dict.fromkeys(hard, 1)
    assert is_ready(agent.pod("bystander"))
    targets = [c for c in agent.pod("layer")["status"]["conditions"] if c["type"] == "DisruptionTarget"]
    assert [(c["status"], c["reason"]) for c in targets] == [("True", "TerminationByKubelet")]


@pytest.mark.parametrize("target", ["/scratch/data", "/data"], ids=["volume", "layer"])
def test_a_completely_full_disk_harms_neither_the_agent_nor_its_files(new_lab, target):
    lab = new_lab(image_disk=128 * MIB)
    root = f"{IMAGES}/kubelet"  # one disk for everything
    pods = [on_cue("hog", write(target, 200)), pod("bystander")]
    for manifest in pods:
        lab.add_manifest(manifest["metadata"]["name"], manifest)
    agent = LabAgent(lab).start(f"--root-dir={root}", settings=settings({}))
    before = agent.wait_for_pod("bystander", timeout=PATIENCE)["status"]["containerStatuses"]
    agent.wait_for_pod("hog", timeout=PATIENCE)
    assert agent.get("/nodeagent/v1/status").json()["filesystems"]["layout"] == "single"
    cue(lab, "hog")
    wait_until(lambda: "No space left" in agent.output(agent.pod("hog")), "the disk to fill", PATIENCE)
    lab.run("sh", "-c", f"sync -f {IMAGES}; dd if=/dev/zero of={IMAGES}/rest bs=1k", check=False)
    assert os.statvfs(lab.path(IMAGES)).f_bavail == 0

    agent.kill()
    agent.start(f"--root-dir={root}", settings=settings({"nodefs.available": "10%"}))
    assert "nodefs.available" in (message := eviction_message(agent, "hog"))
    assert evictions_once_calm(agent) == {"nodefs.available": 1}

    agent.kill()
    agent.start(f"--root-dir={root}")
    assert agent.wait_for_pod("bystander")["status"]["containerStatuses"] == before
    assert eviction_message(agent, "hog") == message
    assert evictions_once_calm(agent) == {}
    files = [*lab.path(root).glob("nodeagent/*.json"), *lab.path(root).glob("pods/*/nodeagent.json")]
    assert len(files) >= 3
    assert all(json.loads(file.read_text())["data"] for file in files)
    assert "Traceback" not in lab.log("agent")
    assert "StateDamaged" not in lab.log("agent")


def test_a_capped_labs_memory_is_the_nodes_and_the_pod_over_its_request_goes(new_lab):
    lab = new_lab(memory=768 * MIB)
    in_memory = {"medium": "Memory"}
    requests = {"resources": {"requests": {"memory": "300Mi"}}}
    pods = [
        on_cue("entitled", f"{write('/scratch/data', 160)}; echo full", requests, in_memory),
        on_cue("greedy", write("/scratch/data", 120), volume=in_memory),
    ]
    agent = start(lab, pods, settings({}))
    cue(lab, "entitled")
    wait_until(lambda: "full" in agent.output(agent.pod("entitled")), "its memory to be taken", PATIENCE)
    memory = agent.cli_json("pressure")["signals"][0]
    assert (memory["signal"], memory["capacity"]) == ("memory.available", 768 * MIB)
    agent.reload(settings({"memory.available": str(memory["available"] - 70 * MIB)}))
    cue(lab, "greedy")
    assert "it uses more than it requests" in eviction_message(agent, "greedy")
    assert evictions_once_calm(agent) == {"memory.available": 1}
    assert is_ready(agent.pod("entitled"))


def test_storage_limits_and_then_pressure_on_demand(new_lab):
    lab = new_lab(image_disk=128 * MIB)

    def limit(size):
        return {"resources": {"limits": {"ephemeral-storage": size}}}

    def roomy():
        return pod("roomy", container={"name": "roomy"} | limit("1Gi"))["spec"]["containers"]

    layer, sidecar = (on_cue(name, write("/data", 8), limit("4Mi")) for name in ("layer", "sidecar"))
    layer["spec"]["containers"] += roomy()
    side = sidecar["spec"]["containers"][0] | {"restartPolicy": "Always"}
    sidecar["spec"] |= {"initContainers": [side], "containers": roomy()}
    pods = {
        "layer": layer,
        "sidecar": sidecar,
        "volume": on_cue("volume", write("/scratch/data", 2), volume={"sizeLimit": "1Mi"}),
        "within": on_cue("within", write("/data", 2), limit("4Mi")),
    }
    chosen = settings({"imagefs.available": "20Mi"}, volumeStatsAggPeriod="2s")
    agent = start(lab, pods.values(), chosen)
    for name in pods:
        cue(lab, name)
    assert 'volume "scratch" exceeds the limit "1Mi"' in eviction_message(agent, "volume")
    for name in ("layer", "sidecar"):
        assert 'exceeded its local ephemeral storage limit "4Mi"' in eviction_message(agent, name)
    by_limits = {"emptydirfs.limit": 1, "ephemeralcontainerfs.limit": 2}
    assert evictions_once_calm(agent) == by_limits

    refused = agent.cli("pressure", "set", "imagefs.available=8%", check=False)
    assert (refused.returncode, "nodeagent.allowPressureOverrides" in refused.stderr) == (1, True)
    allowed = {"nodeagent": {"evictStaticPods": True, "allowPressureOverrides": True}}
    agent.stop()
    agent.start(settings=chosen | allowed | {"authentication": {"anonymous": {"enabled": True}}})
    route = "/nodeagent/v1/pressure/overrides?set=pid.available=1"
    assert agent.get(route, port=10250, method="POST").status == 403
    assert agent.get(f"{route}&fro=1m", method="POST").status == 400

    add_spares(lab, agent, "older", "newer")
    assert "DiskPressure" in agent.cli("pressure", "set", "imagefs.available=17Mi", "--for", "10m").stdout
    assert evictions_once_calm(agent) == {}
    assert {"localhost/older:1", "localhost/newer:1"} & lab.image_names() == {"localhost/newer:1"}
    assert "imagefs.available=17Mi is in force" in agent.cli("status").stderr
    assert 'nodeagent_pressure_override{signal="imagefs.available"} 1' in agent.get("/metrics").text
    summary = agent.get("/stats/summary").json()["node"]["runtime"]["imageFs"]
    assert 20 * MIB <= summary["availableBytes"] < 30 * MIB

    agent.cli("pressure", "set", "imagefs.available=0")
    assert "No other pod may be evicted" in eviction_message(agent, "within")
    assert agent.cli_json("pressure", "clear")["overrides"] == []
    assert evictions_once_calm(agent) == {"imagefs.available": 1}


@pytest.mark.parametrize("version", ["1.6", "2.1"])
@containerd_only
def test_dead_containers_of_running_pods_go_before_any_pod_and_stay_in_the_status(version):
    def once(name, then):
        return on_cue(
            name, f"[ -e /scratch/done ] || {{ touch /scratch/done; {write('/data', 12)}; {then}; }}"
        )

    init = pod("init", write("/data", 12), {"name": "init"})["spec"]["containers"]
    pods = [
        pod("steady", f"{write('/data', 16)}; sleep 86400"),
        pod("inited", initContainers=init),
        once("crasher", "exit 1"),
        once("moved", "echo written"),
    ]
    with started(version, image_disk=128 * MIB) as lab:
        agent = start(lab, pods, settings({"imagefs.available": "50Mi"}))
        cue(lab, "crasher")
        cue(lab, "moved")
        wait_until(lambda: "written" in agent.output(agent.pod("moved")), "its write", PATIENCE)
        labels = 'labels."io.kubernetes.pod.name"==moved-lab,labels."io.cri-containerd.kind"==sandbox'
        (sandbox,) = lab.ctr("containers", "list", "-q", labels).split()
        lab.ctr("tasks", "kill", "--signal=9", sandbox)
        for name in ("crasher", "moved"):
            agent.wait_for_pod(
                name, lambda p: is_ready(p) and p["status"]["containerStatuses"][0]["restartCount"], PATIENCE
            )

        def statuses():
            return {name: each["status"] for name, each in agent.pods().items()}

        before = statuses()
        leave(lab, IMAGES, 20 * MIB)  # it takes all three
        agent.wait_for_log("enough is free now", PATIENCE)
        assert len(lab.ctr("containers", "list", "-q").split()) == 2 * len(pods)
        assert (evictions_once_calm(agent), statuses()) == ({}, before)
        agent.kill()
        agent.start()
        wait_until(lambda: statuses() == before, "the same statuses", PATIENCE)
        agent.stop()


@containerd_only
def test_a_pod_behind_a_frozen_shim_is_not_blamed_for_the_images(new_lab):
    lab = new_lab(image_disk=128 * MIB)
    lab.add_image("localhost/large:1", padding=[Padding(24 * MIB, "large")])
    pods = [pod("frozen", container={"image": "localhost/large:1"}), on_cue("hog", write("/data", 12))]
    agent = start(lab, pods, settings({"imagefs.available": "30Mi"}))
    labels = 'labels."io.kubernetes.pod.name"==frozen-lab,labels."io.cri-containerd.kind"==sandbox'
    (sandbox,) = lab.ctr("containers", "list", "-q", labels).split()
    leave(lab, IMAGES, 38 * MIB)
    with frozen_shim(lab, sandbox):
        cue(lab, "hog")
        assert "It is first of 2 pods" in eviction_message(agent, "hog")
    assert evictions_once_calm(agent) == {"imagefs.available": 1}


def die_as_mount(path):
    os.close(hung_mount(path))


def test_an_agent_that_starts_without_inodes_evicts_the_hog_among_hung_and_dead_mounts(new_lab):
    lab = new_lab(node_disk=32 * MIB)
    pods = [
        on_cue("hog", "cd /scratch; seq 99999 | xargs touch 2>&- ; echo full"),
        *(on_cue(name, "true") for name in ("inside", "on-top")),
    ]
    agent = start(lab, pods, settings({}))

    def volume(name):
        return f"{NODE}/pods/{agent.pod(name)['metadata']['uid']}/volumes/kubernetes.io~empty-dir/scratch"

    hog, inside, on_top = map(volume, ("hog", "inside", "on-top"))
    lab.run("mkdir", f"{hog}/bucket", f"{inside}/bucket")
    lab.call(die_as_mount, f"{hog}/bucket")
    daemon = lab.spawn(sys.executable, "-c", HUNG_DAEMON, f"{inside}/bucket", on_top, log="daemon")
    try:
        wait_until(lambda: "mounted" in lab.log("daemon"), "the mounts")
        cue(lab, "hog")
        wait_until(lambda: "full" in agent.output(agent.pod("hog")), "the inodes to run out", PATIENCE)
        agent.kill()
        lab.run("sh", "-c", f"seq 99 | sed 's|^|{NODE}/rest|' | xargs touch", check=False)
        assert os.statvfs(lab.path(NODE)).f_ffree == 0
        agent.start(settings=settings({"nodefs.inodesFree": "10%"}))
        assert "low on resource: inodes" in (message := eviction_message(agent, "hog"))
        assert "cannot be measured" not in message and "StatsUnavailable" not in lab.log("agent")
        assert evictions_once_calm(agent) == {"nodefs.inodesFree": 1}
        assert is_ready(agent.pod("inside")) and is_ready(agent.pod("on-top"))
    finally:
        daemon.kill()
