"""nfs volumes, which need a kernel that a lab cannot count on. The VM is its own server."""

import json

import pytest

from nodeagent.testing import pod
from tests.vm import workload
from tests.vm.node import container_id, containers

EXPORT = "/srv/share"


@pytest.fixture(scope="module")
def node(new_node):
    node = new_node()
    node.vm.run(f"mkdir -p {EXPORT}; echo '{EXPORT} 127.0.0.1(rw,no_root_squash,fsid=7)' >/etc/exports")
    node.vm.run("printf '[nfsd]\\ngrace-time=10\\nlease-time=10\\n' >/etc/nfs.conf.d/quick.conf")
    node.vm.run("systemctl restart nfs-server; nodeagent service install")
    node.vm.run("cat >/etc/cni/net.d/10-node.conflist", stdin=json.dumps(workload.NETWORK).encode())
    node.vm.run("systemctl start nodeagent")
    return node


def user(name, script="", mount=None, **source):
    main = {"volumeMounts": [{"name": "v", "mountPath": "/v"} | (mount or {})]}
    volumes = [{"name": "v", "nfs": {"server": "127.0.0.1", "path": EXPORT} | source}]
    return pod(name, f"{script}\nsleep 86400", main, volumes=volumes)


def shares(node):
    """Mount point -> options."""
    rows = map(str.split, node.read("/proc/self", ["mounts"]))
    return {row[1]: row[3].split(",") for row in rows if row[2] in ("nfs", "nfs4")}


def test_pods_share_files_and_a_read_only_one_cannot_write(node):
    node.add(user("writer", "echo kept >/v/file", {"subPath": "part"}))
    node.wait(lambda: node.vm.run(f"cat {EXPORT}/part/file", check=False).stdout == "kept\n", "the file")
    node.add(user("reader", "grep kept /v/part/file && ! touch /v/other || exit 1", readOnly=True))
    uid = node.wait_for_ready(["writer", "reader"])["reader"]["metadata"]["uid"]
    assert "ro" in shares(node)[f"/var/lib/kubelet/pods/{uid}/volumes/kubernetes.io~nfs/v"]


def test_a_path_that_is_not_exported_is_explained(node):
    node.add(user("lost", path="/absent"))
    node.wait(lambda: "mount.nfs: " in node.vm.run("nodeagent why lost", check=False).stdout, "the reason")
    node.remove("lost")


def test_a_kill_mounts_nothing_twice_and_restarts_nothing(node):
    mounts, pods, pid = node.read("/proc/self", ["mounts"]), node.pods(), node.unit("MainPID")
    node.vm.run(f"kill -9 {pid}")
    node.wait_for_new_agent(pid)
    for name, now in node.wait_for_ready(pods).items():
        assert (container_id(now), containers(now)["main"]["restartCount"]) == (container_id(pods[name]), 0)
    assert node.read("/proc/self", ["mounts"]) == mounts


def test_a_dead_server_holds_up_no_other_pod(node):
    node.vm.run("systemctl stop nfs-server")
    node.add(user("late"))
    node.add(pod("plain"))
    node.wait_for_ready(["plain"])
    node.remove("plain")
    node.vm.run("systemctl start nfs-server")
    node.wait_for_ready(["late"])


def test_the_files_outlast_the_pods(node):
    for name in ("writer", "reader", "late"):
        node.remove(name)
    node.wait(lambda: not node.vm.run("ls /var/lib/kubelet/pods").stdout, "the pods' folders to go")
    assert (shares(node), node.read(EXPORT, ["part/file"])) == ({}, ["kept"])
