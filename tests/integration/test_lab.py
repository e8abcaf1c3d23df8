"""The lab itself: what it isolates, what it offers, and that nothing of it stays."""

import asyncio
import os
import signal
import socket
import subprocess
import sys
import tempfile
import urllib.request
from pathlib import Path

import psutil
import pytest

from nodeagent.lab import blueprint, folder, programs
from nodeagent.lab.blueprint import Options
from nodeagent.lab.images import Padding
from nodeagent.model.problem import Refusal
from nodeagent.testing import wait_until
from tests.support.lab import MIB, Lab
from tests.support.leftovers import leftovers
from tests.support.machine import ROOT, require_lab

OWNER = """
import sys
from pathlib import Path
from nodeagent.lab.blueprint import Options
from nodeagent.lab.node import LabNode
with LabNode(Options(image_disk=64 << 20)) as node:
    node.run("ctr", "-n", "k8s.io", "run", "--detach", "--null-io", "localhost/pause:1", "sleeper")
    node.link(Path(sys.argv[1]), "/run/nodeagent/lab.sock")
    print(node.folder, flush=True)
    sys.stdin.read()
"""


@pytest.fixture
def own_home(monkeypatch):
    """A place for labs that no other test file sweeps."""
    require_lab()
    with tempfile.TemporaryDirectory(dir=folder.home()) as home:
        monkeypatch.setenv(folder.HOME_VARIABLE, home)
        yield
        folder.sweep()


def test_a_container_runs_from_the_built_image(lab):
    assert lab.ctr("run", "--rm", blueprint.BUSYBOX_IMAGE, "once", "sh", "-c", "echo $((6 * 7))") == "42\n"


@pytest.mark.parametrize("namespace", ["mnt", "net", "pid", "uts", "ipc", "cgroup"])
def test_commands_run_in_the_labs_own_namespaces(lab, namespace):
    link = f"/proc/self/ns/{namespace}"
    assert lab.run("readlink", link).stdout.strip() != os.readlink(link)


@pytest.mark.parametrize("private", [*blueprint.PRIVATE_FOLDERS, "/run", "/etc", "/var/lib"])
def test_what_is_written_inside_does_not_reach_the_host(lab, private):
    marker = Path(private, lab.folder.name)
    lab.run("touch", marker)
    assert lab.path(marker).exists()
    assert not marker.exists()


def test_labs_side_by_side_share_no_images(lab, new_lab):
    other = new_lab()
    other.add_image("localhost/other:1")
    assert other.image_names() - lab.image_names() == {"localhost/other:1"}


def test_images_with_equal_padding_share_the_layer(lab):
    first = lab.add_image("localhost/first:1", padding=[Padding(MIB, "shared")])
    before = set(lab.ctr("snapshots", "list").splitlines())
    second = lab.add_image("localhost/second:1", padding=[Padding(MIB, "shared")])
    assert first.id != second.id
    assert len(lab.ctr("snapshots", "list").splitlines()) == len(before)


def test_containers_outlive_a_killed_containerd(lab):
    lab.ctr("run", "--detach", "--null-io", blueprint.PAUSE_IMAGE, "survivor")
    assert lab.containerd.kill() == -signal.SIGKILL
    lab.start_containerd()
    wait_until(lambda: "RUNNING" in lab.ctr("tasks", "list"), "the container to be found again")


def test_signals_reach_the_command_and_its_status_comes_back(lab):
    process = lab.spawn("sh", "-c", "trap 'exit 7' TERM; echo set; sleep 60 & wait", log="trap")
    wait_until(lambda: lab.log("trap") == "set\n", "the trap to be set")
    assert process.stop() == 7


async def hostname_with(suffix):
    await asyncio.sleep(0)
    return socket.gethostname() + suffix


def test_a_function_runs_inside(lab):
    assert lab.call(hostname_with, "!") == "lab!"


def test_an_image_pushed_to_the_registry_can_be_pulled(lab):
    image = lab.start_registry().push("team/app:1", user="65534")
    lab.ctr("images", "pull", "--plain-http", image.name)
    assert image.name in lab.image_names()


def test_a_port_is_published_elsewhere_when_its_number_is_taken(lab):
    lab.write("/run/www/index.html", "hello")
    lab.spawn(programs.static_busybox(), "httpd", "-f", "-p", "127.0.0.1:8080", "-h", "/run/www", log="httpd")
    wait_until(lambda: lab.get(8080, "/").text == "hello", "the web server")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = lab.publish(8080, preferred=taken.getsockname()[1])
        assert port != taken.getsockname()[1]
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with direct.open(f"http://127.0.0.1:{port}/") as answer:
        assert answer.read() == b"hello"


def test_each_disk_is_a_filesystem_of_the_size_asked_for(new_lab):
    lab = new_lab(image_disk=64 * MIB, node_disk=32 * MIB, snapshot_disk=96 * MIB)
    assert len({lab.path(mount).stat().st_dev for mount in [*lab.options.disks, "/var/log"]}) == 4
    for mount, size in lab.options.disks.items():
        assert 0.75 * size < psutil.disk_usage(str(lab.path(mount))).total <= size


def test_the_memory_cap_kills_what_exceeds_it(new_lab):
    lab = new_lab(memory=256 * MIB)
    assert lab.run(sys.executable, "-c", "b'x' * (16 << 20)").returncode == 0
    assert lab.run(sys.executable, "-c", "b'x' * (512 << 20)", check=False).returncode == -signal.SIGKILL


def test_nothing_stays_after_a_normal_end(own_home):
    with Lab(Options(node_disk=32 * MIB)) as lab:
        lab.ctr("run", "--detach", "--null-io", blueprint.PAUSE_IMAGE, "frozen")
        lab.ctr("tasks", "pause", "frozen")
        assert leftovers(lab.folder).keys() == {"folder", "cgroups", "processes", "loop devices"}
    assert leftovers(lab.folder) == {}


@pytest.mark.parametrize(
    ("program", "message"), [("containerd", "containerd did not start"), ("ip", "cannot set up the lab")]
)
def test_nothing_stays_after_a_failed_start(own_home, tmp_path, monkeypatch, program, message):
    (tmp_path / program).write_text("#!/bin/sh\necho out of order >&2; exit 1\n")
    (tmp_path / program).chmod(0o755)
    monkeypatch.setenv(programs.PATH_VARIABLE, str(tmp_path), prepend=":")
    lab = Lab(Options(image_disk=32 * MIB))
    with pytest.raises(Refusal, match=f"{message}: out of order"), lab:
        pass
    assert leftovers(lab.folder) == {}


def test_a_lab_dies_with_its_owner_and_the_next_one_sweeps_up(own_home, tmp_path):
    link = tmp_path / "run" / "lab.sock"
    command = [sys.executable, "-c", OWNER, link]
    with subprocess.Popen(
        command, cwd=ROOT, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as owner:
        abandoned = Path(owner.stdout.readline().strip())
        folder.sweep()
        assert "processes" in leftovers(abandoned), "a living lab was swept"
        owner.kill()
    wait_until(lambda: leftovers(abandoned).keys() == {"folder", "cgroups"}, "the lab to die")
    assert link.is_symlink()
    with Lab(Options()):
        assert leftovers(abandoned) == {}
        assert not link.is_symlink()
