"""Image collection by the whole agent, on real containerd and loop-mounted disks."""

from datetime import datetime

from nodeagent.lab.blueprint import BUSYBOX_IMAGE, PAUSE_IMAGE, SNAPSHOTS
from nodeagent.lab.images import Padding
from nodeagent.testing import LabAgent, pod, wait_until
from tests.support.filling import IMAGES as ROOT
from tests.support.filling import fill
from tests.support.lab import MIB
from tests.support.versions import containerd_only

QUICK = {"imageMinimumGCAge": "1s", "imageMaximumGCAge": "2s"}


def images(agent):
    """By name. containerd 2.1 lists an image without one for a moment while it is imported."""
    listed = agent.get("/nodeagent/v1/images").json()["images"]
    return {name: image for image in listed for name in image["names"][:1]}


def states(agent):
    return {name: image["state"] for name, image in images(agent).items()}


def wait_until_gone(lab, name, timeout=30):
    wait_until(lambda: name not in lab.image_names(), f"{name} to be removed", timeout)


def removals(agent, reason):
    series = f'kubelet_image_garbage_collected_total{{reason="{reason}"}} '
    return float(agent.get("/metrics").text.partition(series)[2].split()[0])


def test_age_takes_only_the_images_that_nothing_protects(new_lab):
    lab = new_lab()
    for name in ("unused", "offline/tool", "wanted"):
        lab.add_image(f"localhost/{name}:1")
    by_id = lab.add_image("localhost/by-id:1")
    stuck = {"image": "localhost/wanted:1", "securityContext": {"runAsNonRoot": True}}
    lab.add_manifest("stuck", pod("stuck", container=stuck))
    lab.add_manifest("web", pod("web"))
    agent = LabAgent(lab).start(
        settings=QUICK | {"nodeagent": {"keepImages": ["localhost/offline/*", by_id.id]}}
    )
    agent.wait_for_pod("web")
    wait_until_gone(lab, "localhost/unused:1")
    assert agent.cli_json("gc")["removed"] == []
    assert states(agent) == {
        PAUSE_IMAGE: "SandboxImage",
        BUSYBOX_IMAGE: "InUse",
        "localhost/wanted:1": "Wanted",
        "localhost/offline/tool:1": "Kept",
        "localhost/by-id:1": "Kept",
    }
    assert "used by pod default/web-lab" in agent.cli("images").stdout
    assert (removals(agent, "age"), removals(agent, "space")) == (1, 0)

    for name in ("web", "stuck"):
        lab.remove_manifest(name)
    wait_until_gone(lab, BUSYBOX_IMAGE)
    wait_until_gone(lab, "localhost/wanted:1")
    lab.add_image("localhost/loaded-by-hand:1")
    wait_until_gone(lab, "localhost/loaded-by-hand:1", timeout=60)
    assert lab.image_names() == {PAUSE_IMAGE, "localhost/offline/tool:1", "localhost/by-id:1"}


def test_ages_survive_a_restart_and_a_kill(new_lab):
    lab = new_lab()
    agent = LabAgent(lab).start(settings={"imageMaximumGCAge": "1h"})
    first = images(agent)[BUSYBOX_IMAGE]
    records = lab.path("/var/lib/kubelet/nodeagent/images.json")
    wait_until(lambda: first["id"] in records.read_text(), "the records to be written")
    for end in (agent.kill, agent.stop):
        end()
        later = images(agent.start())[BUSYBOX_IMAGE]
        moved = datetime.fromisoformat(later["expiresAt"]) - datetime.fromisoformat(first["expiresAt"])
        assert later["firstSeen"] == first["firstSeen"] and abs(moved.total_seconds()) <= 1
    agent.reload(QUICK)
    wait_until_gone(lab, BUSYBOX_IMAGE)


def test_space_is_measured_so_shared_layers_do_not_stop_a_round_early(new_lab):
    lab = new_lab(image_disk=128 * MIB)
    agent = LabAgent(lab).start(
        settings={"imageMinimumGCAge": "1s", "nodeagent": {"keepImages": [BUSYBOX_IMAGE]}}
    )
    for name, layer in (("a", "shared"), ("b", "shared"), ("c", "own")):
        lab.add_image(f"localhost/{name}:1", padding=[Padding(12 * MIB, layer)])
        wait_until(lambda name=name: f"localhost/{name}:1" in images(agent), "the image to be listed")
    wait_until(lambda: states(agent)["localhost/c:1"] == "Unused", "the last image to be old enough")

    fill(lab, ROOT, 87)
    wait_until(lambda: removals(agent, "space") >= 2, "two removals")
    report = agent.cli_json("gc")
    assert report["disks"][0]["usedPercent"] <= 80
    assert lab.image_names() == {PAUSE_IMAGE, BUSYBOX_IMAGE, "localhost/c:1"}
    assert agent.cli_json("images")["layout"] == "dedicated-image"

    lab.ask(lambda runtime: runtime.remove_image("localhost/c:1"))
    fill(lab, ROOT, 90)
    agent.wait_for_log("of that disk is not images")
    assert lab.image_names() == {PAUSE_IMAGE, BUSYBOX_IMAGE}


@containerd_only
def test_a_full_content_store_is_collected_while_the_snapshot_disk_has_room(new_lab):
    lab = new_lab(image_disk=64 * MIB, snapshot_disk=128 * MIB)
    lab.add_image("localhost/big:1", padding=[Padding(12 * MIB, "big")])
    fill(lab, ROOT, 87)
    agent = LabAgent(lab).start(settings={"imageMinimumGCAge": "1s"})
    wait_until_gone(lab, "localhost/big:1")
    disks = agent.cli_json("images")["disks"]
    assert {disk["holds"]: disk["mountpoint"] for disk in disks} == {"images": SNAPSHOTS, "content": ROOT}


@containerd_only
def test_a_snapshotter_with_a_moved_root_is_found(new_lab):
    lab = new_lab(node_disk=128 * MIB)
    moved = "/var/lib/kubelet/snapshots"
    config = lab.path("/etc/containerd/config.toml").read_text()
    lab.containerd.stop()
    lab.run("mv", SNAPSHOTS, moved)
    section = f'[plugins."io.containerd.snapshotter.v1.overlayfs"]\nroot_path = "{moved}"\n'
    lab.write("/etc/containerd/config.toml", f"{config}\n{section}")
    lab.start_containerd()
    lab.add_manifest("web", pod("web"))
    agent = LabAgent(lab).start()
    agent.wait_for_pod("web")
    report = agent.cli_json("images")
    assert (report["layout"], report["disks"][0]["mountpoint"]) == ("single", "/var/lib/kubelet")


def test_an_observer_names_what_would_go_and_removes_nothing(lab, agent):
    agent.start("--observe-only", settings=QUICK)
    wait_until(lambda: states(agent)[BUSYBOX_IMAGE] == "Expired", "the image to come due")
    assert "Would remove 1 of 2 images" in agent.cli("gc", "--dry-run").stdout
    assert agent.cli("gc", check=False).returncode == 1
    agent.wait_for_log(f"Would remove {BUSYBOX_IMAGE}")
    assert lab.image_names() == {PAUSE_IMAGE, BUSYBOX_IMAGE}
