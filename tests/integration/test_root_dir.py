"""The agent on a fresh root directory, and on disks that have no inodes, are read-only or hang."""

import itertools
import stat
from contextlib import suppress

import pytest

from nodeagent.lab.blueprint import DROP_INS
from nodeagent.testing import LabAgent, pod, wait_until
from nodeagent.testing.agent import NODEAGENT
from tests.support.broken_mounts import hang
from tests.support.lab import MIB

ROOT_DIR = "/var/lib/kubelet"
KUBELETS_FOLDERS = {
    f"{ROOT_DIR}/pods": 0o750,
    f"{ROOT_DIR}/plugins": 0o750,
    f"{ROOT_DIR}/plugins_registry": 0o750,
    f"{ROOT_DIR}/pod-resources": 0o750,
    f"{ROOT_DIR}/device-plugins": 0o755,
    f"{ROOT_DIR}/checkpoints": 0o700,
    "/var/log/pods": 0o750,
    "/var/log/containers": 0o755,
    "/usr/libexec/kubernetes/kubelet-plugins/volume/exec": 0o755,
}


class AgentWithItsUsualSocket(LabAgent):
    """Asked over its ports and through the commands, which must find it wherever it listens."""

    def __init__(self, lab):
        super().__init__(lab)
        self.socket_inside = f"{ROOT_DIR}/nodeagent/agent.sock"
        self.configure({"readOnlyPort": 10255})

    def get(self, path, port=10255, **options):
        return super().get(path, port, **options)

    def warnings(self):
        return " ".join(self.cli("status").stderr.split())


@pytest.fixture
def agent(new_lab):
    return AgentWithItsUsualSocket(new_lab(node_disk=16 * MIB))


def use_up_inodes(folder):
    folder.mkdir()
    with suppress(OSError):
        for number in itertools.count():
            (folder / str(number)).touch()


def refusal_of_a_second_agent(lab):
    flags = ("--port=1", "--read-only-port=2", "--healthz-port=3", "--socket=/run/other.sock")
    return lab.run(*NODEAGENT, "--config-dir", DROP_INS, *flags, check=False).stderr


def test_the_kubelets_folders_are_there_for_the_first_pod(agent):
    lab = agent.lab
    lab.run("mount", "--make-private", ROOT_DIR)
    volumes = [
        {"name": f"v{number}", "hostPath": {"path": path, "type": "Directory"}}
        for number, path in enumerate(KUBELETS_FOLDERS)
    ]
    mounts = [
        {"name": each["name"], "mountPath": f"/{each['name']}", "mountPropagation": "HostToContainer"}
        for each in volumes
    ]
    lab.add_manifest("addon", pod("addon", container={"volumeMounts": mounts}, volumes=volumes))
    agent.start().wait_for_pod("addon")
    assert "FailedMount" not in agent.log
    assert {
        path: stat.S_IMODE(lab.path(path).stat().st_mode) for path in KUBELETS_FOLDERS
    } == KUBELETS_FOLDERS


def test_a_first_start_without_inodes_serves_and_runs_pods_once_there_are_some(agent):
    lab = agent.lab
    use_up_inodes(lab.path(f"{ROOT_DIR}/junk"))
    lab.add_manifest("web", pod("web"))
    agent.start()
    wait_until(lambda: agent.get("/healthz", port=10250).text == "ok", "health on the TLS port")
    assert f"{ROOT_DIR}: has no free inodes" in agent.warnings()
    assert "another nodeagent is using this directory" in refusal_of_a_second_agent(lab)

    lab.run("rm", "-r", f"{ROOT_DIR}/junk")
    agent.wait_for_pod("web", timeout=60)
    wait_until(lambda: "no free inodes" not in agent.warnings(), "the warning to go")
    assert lab.path(f"{ROOT_DIR}/plugins").is_dir()


def test_on_a_read_only_disk_it_says_what_it_cannot_do_and_leaves_pods_running(agent):
    lab = agent.lab
    for name in ("stays", "goes"):
        lab.add_manifest(name, pod(name))
    before = agent.start().wait_for_pod("stays")["status"]["containerStatuses"]
    going = agent.wait_for_pod("goes")["status"]["containerStatuses"][0]["containerID"].partition("://")[2]
    agent.kill()
    lab.run("mount", "-o", "remount,ro,bind", ROOT_DIR)

    agent.start()
    assert f"{ROOT_DIR}: is read-only, so no container can start" in agent.warnings()
    health = agent.get("/healthz")
    assert (health.status, f"[-]root-dir failed: {ROOT_DIR} is read-only" in health.text) == (500, True)
    assert "another nodeagent is using this directory" in refusal_of_a_second_agent(lab)
    lab.remove_manifest("goes")
    wait_until(
        lambda: not any(going in line and "RUNNING" in line for line in lab.ctr("tasks", "ls").splitlines()),
        "the removed pod to stop",
    )

    lab.run("mount", "-o", "remount,rw,bind", ROOT_DIR)
    wait_until(lambda: agent.get("/healthz").text == "ok", "health to return")
    agent.wait_for_no_pod("goes", timeout=60)
    assert agent.wait_for_pod("stays")["status"]["containerStatuses"] == before
    assert "Traceback" not in agent.log


def test_a_start_on_a_hung_root_directory_is_refused_with_the_cause(agent):
    hang(agent.lab, ROOT_DIR)
    assert agent.spawn().wait(60) == 1
    assert f"{ROOT_DIR}: cannot be locked: it does not answer" in agent.log


def test_status_names_a_hung_path_until_its_mount_is_detached(agent):
    lab = agent.lab
    lab.run("mkdir", "-p", "/run/share/data")
    hang(lab, "/run/share")
    volume = {"name": "v", "hostPath": {"path": "/run/share/data", "type": "Directory"}}
    mounts = {"volumeMounts": [{"name": "v", "mountPath": "/v"}]}
    lab.add_manifest("user", pod("user", container=mounts, volumes=[volume]))
    agent.start()
    wait_until(lambda: "/run/share/data: has not answered for" in agent.warnings(), "the warning", timeout=60)
    assert agent.get("/healthz").text == "ok"
    lab.run("umount", "--lazy", "--no-canonicalize", "/run/share")
    agent.wait_for_pod("user", timeout=60)
    assert "has not answered" not in agent.warnings()
