"""The agent on real containerd, with a root directory that is a bind mount and paths that hang."""

import pytest

from nodeagent.testing import LabAgent, pod, wait_until
from tests.support.broken_mounts import hang
from tests.support.lab import MIB

ROOT, DISK, DATA = "/var/lib/kubelet/bound", "/var/lib/kubelet/disk", "/var/lib/cni/data"
PRIVILEGED = {"securityContext": {"privileged": True}}


@pytest.fixture(scope="module")
def agent(lab):
    lab.run("mkdir", "-p", ROOT, DISK, f"{DATA}/share", f"{DATA}/part/disk")
    lab.run("mount", "-t", "tmpfs", "-o", f"size={16 * MIB},nr_inodes=2000", "disk", DISK)
    lab.run("mkdir", f"{DISK}/root")
    lab.run("mount", "--bind", f"{DISK}/root", ROOT)
    agent = LabAgent(lab).start(f"--root-dir={ROOT}", settings={"evictionHard": {"memory.available": "1Mi"}})
    yield agent
    agent.kill()


def add(lab, name, source, script="sleep 86400", container=None, **mount):
    mounts = {"volumeMounts": [{"name": "v", "mountPath": "/v"} | mount]}
    lab.add_manifest(name, pod(name, script, mounts | (container or {}), volumes=[{"name": "v"} | source]))


def remove_all(lab, *names):
    for name in names:
        lab.remove_manifest(name)
    wait_until(lambda: not lab.run("ls", f"{ROOT}/pods").stdout, "the pods' folders to go")
    assert "/pods/" not in lab.run("cat", "/proc/self/mountinfo").stdout


def names(path):
    def says_so(found):
        states = (each["state"].get("waiting", {}) for each in found["status"].get("containerStatuses", ()))
        return any(f"{path}: it does not answer" in state.get("message", "") for state in states)

    return says_so


def test_pods_go_from_a_full_disk_with_all_their_mounts_and_none_of_the_hosts(lab, agent):
    nested = "mkdir /v/inner; mount -t tmpfs inner /v/inner; touch /v/done; sleep 86400"
    add(
        lab,
        "memory",
        {"emptyDir": {"medium": "Memory"}},
        nested,
        PRIVILEGED,
        mountPropagation="Bidirectional",
    )
    add(lab, "part", {"hostPath": {"path": DATA}}, subPath="part")
    add(lab, "bucket", {"emptyDir": {}})
    uids = {name: agent.wait_for_pod(name)["metadata"]["uid"] for name in ("memory", "part", "bucket")}
    volumes = {name: f"{ROOT}/pods/{uid}/volumes/kubernetes.io~empty-dir/v" for name, uid in uids.items()}
    wait_until(lab.path(f"{volumes['memory']}/done").exists, "the container's own mount")
    lab.run("sh", "-c", f"mount -t tmpfs disk {DATA}/part/disk; touch {DATA}/part/disk/precious")
    lab.run("sh", "-c", f"cd {volumes['bucket']}; mkdir hung dead; touch file")
    daemons = [hang(lab, f"{volumes['bucket']}/{name}") for name in ("dead", "hung", "file")]
    daemons[0].kill()
    fill = "cat /dev/zero >> big; while mktemp -p . >/dev/null; do :; done; stat -fc %a,%d ."
    # The agent may free a block meanwhile, by replacing a file of its own.
    wait_until(
        lambda: lab.run("sh", "-c", f"cd {volumes['bucket']}; {fill}").stdout == "0,0\n",
        "no block and no inode to be free",
    )
    remove_all(lab, *uids)
    assert int(lab.run("stat", "-f", "-c", "%a", ROOT).stdout) > 3000
    assert lab.path(f"{DATA}/part/disk/precious").exists()


def test_pods_on_a_hung_share_say_so_and_can_be_removed_while_others_start(lab, agent):
    daemon = hang(lab, f"{DATA}/share")
    lab.path(f"{DATA}/link").symlink_to("share")
    add(lab, "typed", {"hostPath": {"path": f"{DATA}/share/a", "type": "DirectoryOrCreate"}})
    add(lab, "untyped", {"hostPath": {"path": f"{DATA}/share/b"}})
    add(lab, "linked", {"hostPath": {"path": DATA}}, subPath="link/c")
    add(lab, "neighbour", {"hostPath": {"path": DATA, "type": "Directory"}}, subPath="other")
    agent.wait_for_pod("neighbour")
    for name, path in (("typed", "share/a"), ("untyped", "share/b"), ("linked", "link/c")):
        agent.wait_for_pod(name, names(f"{DATA}/{path}"))
    remove_all(lab, "typed", "untyped", "linked", "neighbour")
    daemon.kill()


def test_a_hung_log_folder_fails_its_readers_and_stops_no_other_rotation(lab, agent):
    agent.reload({"containerLogMaxSize": "16Ki", "containerLogMonitorInterval": "3s"})
    lab.add_manifest("stuck", pod("stuck"))
    lab.add_manifest("talk", pod("talk", "while seq 300; do sleep 0.2; done"))
    stuck, talk = (
        f"/var/log/pods/default_{name}-lab_{agent.wait_for_pod(name)['metadata']['uid']}/main"
        for name in ("stuck", "talk")
    )
    daemon = hang(lab, stuck)
    answer = agent.get("/containerLogs/default/stuck-lab/main")
    assert answer.status == 500 and f"{stuck}/0.log" in answer.text
    newest = max(lab.path(talk).iterdir())
    wait_until(lambda: max(lab.path(talk).iterdir()).name[:21] > newest.name[:21], "another rotation")
    assert "stuck-lab" in agent.cli("why", "stuck").stdout
    daemon.kill()
    lab.run("umount", "--lazy", stuck)
    remove_all(lab, "stuck", "talk")
