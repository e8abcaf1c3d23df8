"""The agent on real CRI-O with a split image filesystem. Run by hand: see docs/development.md."""

import os

import pytest

from nodeagent.lab.blueprint import BUSYBOX_IMAGE, PAUSE_IMAGE
from nodeagent.lab.crio import IMAGE_STORE, SOCKET
from nodeagent.lab.images import Padding
from nodeagent.testing import LabAgent, is_ready, pod, wait_until
from tests.support.filling import NODE, cue, fill, is_evicted, leave, on_cue, settings, write
from tests.support.lab import MIB
from tests.support.scrapes import CPU, MEMORY, Page

PATIENCE = 90


@pytest.fixture
def lab(new_lab):
    return new_lab(split_image_disk=128 * MIB, node_disk=128 * MIB)


def start(agent, pods, chosen=None):
    for manifest in pods:
        agent.lab.add_manifest(manifest["metadata"]["name"], manifest)
    agent.start(settings=chosen)
    for manifest in pods:
        agent.wait_for_pod(manifest["metadata"]["name"], timeout=PATIENCE)


def summary_when(agent, condition, what):
    def satisfying():
        summary = agent.get("/stats/summary").json()
        return summary if condition(summary) else None

    return wait_until(satisfying, what, PATIENCE)


def evicted(agent):
    return {name: each["status"]["message"] for name, each in agent.pods().items() if is_evicted(each)}


def wait_until_calm(agent):
    wait_until(lambda: not agent.get("/nodeagent/v1/pressure").json()["conditions"], "calm", PATIENCE)


def with_init(name, script, **spec):
    return pod(name, initContainers=pod("init", script, {"name": "init"})["spec"]["containers"], **spec)


def test_a_pods_figures_are_its_cgroups_and_outlast_its_container(agent):
    script = f"[ -e /scratch/data ] || {{ {write('/scratch/data', 50)}; exit 1; }}"
    start(agent, [on_cue("web", script, volume={"medium": "Memory"})])
    before = summary_when(agent, lambda s: s["pods"] and "cpu" in s["pods"][0], "a sample")["pods"][0]
    cue(agent.lab, "web")
    agent.wait_for_pod("web", lambda p: is_ready(p) and p["status"]["containerStatuses"][0]["restartCount"])

    def is_restarted(summary):
        return any(
            each["memory"]["workingSetBytes"] > 50 * MIB > c["memory"]["workingSetBytes"] * 10
            for each in summary["pods"]
            for c in each["containers"]
        )

    (web,) = summary_when(agent, is_restarted, "the tmpfs to count for the pod alone")["pods"]
    (main,) = web["containers"]
    used = [each["cpu"]["usageCoreNanoSeconds"] for each in (before, main, web)]
    assert used[0] + used[1] < used[2]
    assert web["network"]["name"] == "eth0" and web["network"]["txBytes"] > 0
    assert main["swap"]["swapUsageBytes"] == 0 and main["memory"]["pageFaults"] > 0
    assert "availableBytes" not in main["memory"]

    page = Page(agent.get("/metrics/cadvisor").body)
    (sent,) = page.find("container_network_transmit_bytes_total", pod="web-lab")
    assert sent.labels["interface"] == "eth0" and sent.value >= web["network"]["txBytes"]
    assert page.value(MEMORY, pod="web-lab", name="") > 50 * MIB
    assert page.value(CPU, pod="web-lab", container="main") > 0


@pytest.mark.parametrize("is_split", [True, False])
def test_used_bytes_are_what_du_counts(new_lab, is_split):
    lab = new_lab(split_image_disk=128 * MIB) if is_split else new_lab(image_disk=128 * MIB)
    for name in ("one", "two"):
        lab.add_image(f"localhost/{name}:1", padding=[Padding(20 * MIB, "shared")])
    agent = LabAgent(lab)
    start(agent, [with_init("web", write("/data", 9))])
    roots = {
        "imageFs": IMAGE_STORE if is_split else "/var/lib/containers",
        "containerFs": "/var/lib/containers",
    }
    counted = {name: int(lab.run("du", "-sxB1", root).stdout.split()[0]) for name, root in roots.items()}
    assert min(counted.values()) > 9 * MIB

    def agrees(summary):
        disks = summary["node"]["runtime"]
        return all(abs(disks[name].get("usedBytes", 0) - counted[name]) < 100_000 for name in roots)

    disks = summary_when(agent, agrees, f"usedBytes to be {counted}")["node"]["runtime"]
    image_disk = os.statvfs(lab.path(roots["imageFs"]))
    assert disks["imageFs"]["capacityBytes"] == image_disk.f_blocks * image_disk.f_frsize
    assert agent.cli_json("images")["layout"] == ("split-image" if is_split else "dedicated-image")


def test_a_short_image_disk_costs_the_pod_whose_layers_nothing_else_keeps(lab, agent):
    base = Padding(30 * MIB, "base")
    paddings = {"twin-a": [base], "twin-b": [base], "kept": [Padding(20 * MIB, "kept")]}
    paddings |= {"owner": [Padding(15 * MIB, "own")]}
    images = {name: lab.add_image(f"localhost/{name}:1", padding=each) for name, each in paddings.items()}
    pods = [pod(name, container={"image": image.name}) for name, image in images.items()]
    pods[-1]["spec"]["containers"][0]["resources"] = {"requests": {"ephemeral-storage": "20Mi"}}
    own = {"evictStaticPods": True, "keepImages": [images["kept"].id]}
    start(agent, [*pods, pod("plain")], settings({"imagefs.available": "20Mi"}, nodeagent=own))
    leave(lab, IMAGE_STORE, 15 * MIB)
    agent.wait_for_pod("owner", is_evicted, PATIENCE)
    wait_until_calm(agent)
    ((name, message),) = evicted(agent).items()
    assert name == "owner-lab" and "used 15" in message and "images that nothing else keeps" in message
    assert "localhost/owner:1" not in lab.image_names()


def test_dead_containers_are_measured_although_the_runtime_does_not_report_them(lab, agent):
    pods = [
        with_init("small", "true"),
        with_init("large", write("/data", 10)),
        on_cue("hog", write("/data", 30)),
    ]
    start(agent, pods, settings({"nodefs.available": "30Mi"}))
    leave(lab, NODE, 40 * MIB)
    cue(lab, "hog")
    agent.wait_for_pod("hog", is_evicted, PATIENCE)
    wait_until_calm(agent)
    assert list(evicted(agent)) == ["hog-lab"]
    (removal,) = [line for line in agent.log.splitlines() if "DeadContainerRemoved" in line]
    assert "large-lab" in removal and "which hold 10" in removal


def test_image_gc_watches_the_image_disk_and_spares_volumes_and_kept_ids(lab, agent):
    names = ("unused", "kept", "mounted")
    images = {name: lab.add_image(f"localhost/{name}:1", padding=[Padding(12 * MIB, name)]) for name in names}
    mounting = {"volumeMounts": [{"name": "data", "mountPath": "/data"}]}
    volumes = [{"name": "data", "image": {"reference": "localhost/mounted:1"}}]
    chosen = {"imageMinimumGCAge": "1s", "featureGates": {"ImageVolume": True}}
    chosen["nodeagent"] = {"keepImages": [images["kept"].id]}
    start(agent, [pod("web", "cat /data/padding-* | wc -c; sleep 86400", mounting, volumes=volumes)], chosen)
    wait_until(lambda: agent.output(agent.pod("web")) == f"{12 * MIB}\n", "the volume's content")
    fill(lab, IMAGE_STORE, 97)
    agent.wait_for_log("of that disk is not images", PATIENCE)
    assert lab.image_names() == {PAUSE_IMAGE, BUSYBOX_IMAGE, "localhost/kept:1", "localhost/mounted:1"}


def test_an_outage_names_the_runtime_and_restarts_nothing(lab, agent):
    start(agent, [pod("web")])
    before = agent.pod("web")["status"]["containerStatuses"]
    lab.crio.kill()
    agent.wait_for_log("start CRI-O")
    assert SOCKET in agent.log and "containerd" not in agent.log
    lab.start_crio()
    agent.kill()
    assert agent.start().wait_for_pod("web")["status"]["containerStatuses"] == before
    (web,) = summary_when(agent, lambda summary: summary["pods"], "the pod's figures")["pods"]
    assert web["memory"]["pageFaults"] >= web["containers"][0]["memory"]["pageFaults"] > 0
