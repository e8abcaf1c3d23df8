"""`nodeagent lab` as a user runs it, with the real agent."""

import json
import os
import re
import shutil
import signal
import socket
import subprocess
from contextlib import ExitStack
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from nodeagent.cli.main import main
from nodeagent.lab import control_plane, images, programs
from nodeagent.lab.launch import UNUSED_IMAGE, sample_pods
from nodeagent.lab.programs import find
from nodeagent.testing import LabAgent, is_ready, pod, wait_until, web
from nodeagent.testing.agent import NODEAGENT
from nodeagent.testing.plugin import unavailable
from tests.support.config import HEADER, STANDALONE
from tests.support.leftovers import leftovers
from tests.support.machine import ROOT, require_lab, require_program


@pytest.fixture
def start():
    """start(*arguments) -> the process, and what it printed for `-o json`."""
    require_lab()
    with ExitStack() as cleanup:

        def start(*arguments):
            command = [*NODEAGENT, "lab", "-o", "json", *arguments]
            process = cleanup.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE))
            cleanup.callback(process.terminate)
            return process, json.loads(process.stdout.readline())

        yield start


def get(url, path):
    address = urlsplit(url)
    connection = socket.create_connection((address.hostname, address.port), timeout=30)
    if address.scheme == "https":
        connection = web.unverified_tls().wrap_socket(connection)
    return web.request(connection, path)


def ready_pods(lab):
    pods = web.request(web.unix_socket(lab["socket"]), "/pods").json()["items"] or ()
    return {pod["metadata"]["name"] for pod in pods if is_ready(pod)}


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM])
def test_the_samples_run_and_a_signal_removes_everything(start, ending):
    process, lab = start("--samples", "--image-disk=128Mi")
    names = {f"{sample.stem}-lab" for sample in sample_pods()}
    wait_until(lambda: ready_pods(lab) == names, "the sample pods to be ready")
    folder = Path(lab["samples"]).parent
    assert leftovers(folder).keys() == {"folder", "cgroups", "processes", "loop devices"}
    process.send_signal(ending)
    assert process.wait(60) == 0
    assert leftovers(folder) == {}
    assert not Path(lab["socket"]).is_symlink()


def test_anonymous_callers_get_metrics_and_no_more(start):
    _, lab = start()
    for url in (lab["urls"]["port"], lab["urls"]["readOnlyPort"]):
        assert get(url, "/metrics").status == 200
        assert get(url, "/pods").status == 403
    assert get(lab["urls"]["healthzPort"], "/healthz").text == "ok"


def test_the_status_page_opens_once_at_the_printed_address(start):
    _, lab = start()
    entrance = f"/ui?{urlsplit(lab['ui']).query}"
    assert "<title>nodeagent</title>" in get(lab["ui"], entrance).text
    assert get(lab["ui"], entrance).status == 403


def test_the_readmes_pressure_example_brings_disk_pressure_to_a_default_lab(start):
    (example,) = re.findall("`nodeagent (pressure set .*?)`", (ROOT / "README.md").read_text())
    _, lab = start()
    disk = shutil.disk_usage(lab["manifests"])
    if disk.free < 0.16 * disk.total:
        pytest.skip("on a disk this full, a lab has no threshold")

    def ask(command):
        environment = os.environ | {"NODEAGENT_SOCKET": lab["socket"]}  # other labs may be running
        done = subprocess.run([*NODEAGENT, *command.split()], env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout + done.stderr

    assert "No pressure condition is raised" in ask("pressure")
    assert "evictionHard" not in ask("status")
    assert "memory.available: has no threshold" in ask("pressure set memory.available=1Mi")
    assert "DiskPressure" in ask(example)
    wait_until(lambda: UNUSED_IMAGE not in ask("images"), "the unused image to be reclaimed")
    assert "localhost/busybox:1" in ask("images")


@pytest.mark.parametrize("is_drop_in", [False, True])
def test_a_lab_leaves_the_thresholds_of_a_users_file_alone(start, tmp_path, is_drop_in):
    (own := tmp_path / "50-own.conf").write_text(f"{HEADER}evictionHard: {{imagefs.available: 1%}}")
    options = ("--drop-in", str(own)) if is_drop_in else ("--", "--config", str(own), *STANDALONE[1:])
    _, lab = start(*options)
    settings = web.request(web.unix_socket(lab["socket"]), "/configz").json()["kubeletconfig"]
    assert settings["evictionHard"] == {"imagefs.available": "1%"}


def test_only_a_lab_with_a_disk_needs_mkfs(monkeypatch, capsys):
    require_lab()
    monkeypatch.setattr(programs, "find", lambda name: None if name == "mkfs.ext4" else find(name))
    monkeypatch.setattr(signal, "signal", lambda *_: None)
    assert programs.obstacles() == []
    assert main(["lab", "--node-disk=64Mi"]) == 1
    assert "Install the package e2fsprogs" in capsys.readouterr().err


def test_a_secure_port_that_is_open_to_anyone_is_not_published(start):
    _, lab = start("--", "--anonymous-auth=true")
    assert lab["urls"].keys() == {"readOnlyPort", "healthzPort"}
    assert "10250 is not published" in lab["warnings"][0]["message"]


def test_a_second_lab_gets_ports_and_a_socket_of_its_own(start):
    (_, first), (_, second) = start(), start()
    assert not set(first["urls"].values()) & set(second["urls"].values())
    shutil.copy(Path(second["samples"], "idle.yaml"), second["manifests"])
    wait_until(lambda: ready_pods(second) == {"idle-lab"}, "the pod in the second lab")
    assert ready_pods(first) == set()


def test_an_image_loaded_from_the_host_can_be_run(start):
    _, lab = start()
    ctr = [find("ctr"), "-a", lab["containerdSocket"], "-n", "k8s.io"]
    subprocess.run(
        [*ctr, "images", "import", "-"], input=images.build("localhost/mine:1").archive(), check=True
    )
    Path(lab["manifests"], "mine.json").write_text(
        json.dumps(pod("mine", container={"image": "localhost/mine:1"}))
    )
    wait_until(lambda: ready_pods(lab) == {"mine-lab"}, "the pod to be ready")


def test_an_agent_that_refuses_ends_the_lab_with_its_reason():
    require_lab()
    done = subprocess.run([*NODEAGENT, "lab", "--", "--max-pods=many"], capture_output=True, text=True)
    assert done.returncode == 1
    assert "--max-pods" in done.stderr
    assert "Traceback" not in done.stderr


def test_a_dual_stack_pod_answers_on_both_addresses_and_on_its_host_port(new_lab):
    lab = new_lab(dual_stack=True)
    ports = [{"containerPort": 8080, "hostPort": 8081}]
    lab.add_manifest(
        "web", pod("web", "echo hi > /tmp/index.html; httpd -f -p 8080 -h /tmp", {"ports": ports})
    )
    status = LabAgent(lab).start().wait_for_pod("web")["status"]
    ipv4, ipv6 = (address["ip"] for address in status["podIPs"])
    assert ipv6.startswith("fd00:244:")
    for host, port in ((ipv4, 8080), (ipv6, 8080), (status["hostIP"], 8081)):
        wait_until(
            lambda host=host, port=port: lab.get(port, "/", host=host).text == "hi\n", f"{host} to answer"
        )


CLAIM_AND_POD = """
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: data}
spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 24Mi}}}
---
apiVersion: v1
kind: Pod
metadata: {name: db}
spec:
  containers:
    - name: main
      image: localhost/busybox:1
      command: [sleep, "86400"]
      volumeMounts: [{name: data, mountPath: /data}]
      readinessProbe:
        exec: {command: [sh, -c, "nslookup kubernetes.default.svc.cluster.local | grep 10.96.0.1$"]}
        periodSeconds: 1
  volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]
"""


def loop_devices():
    return {path.parts[3]: path.read_text() for path in Path("/sys/block").glob("loop*/loop/backing_file")}


def test_with_a_cluster_kubectl_claims_and_names_work_from_the_host(start):
    require_program("coredns")
    if problems := control_plane.obstacles():
        unavailable(str(problems[0]))
    process, lab = start("--cluster")
    kubeconfig = Path(lab["kubeconfig"])
    assert kubeconfig.stat().st_mode & 0o077 == 0
    kubectl = [find("kubectl"), f"--kubeconfig={kubeconfig}", f"--cache-dir={kubeconfig.parent}/kubectl"]
    for state in ("create", "condition=Ready"):
        subprocess.run([*kubectl, "wait", f"--for={state}", "--timeout=90s", "node/lab"], check=True)
    example = (ROOT / "configs/csi-driver/example.yaml").read_text()
    subprocess.run([*kubectl, "apply", "-f-"], input=f"{CLAIM_AND_POD}---\n{example}", text=True, check=True)
    subprocess.run(
        [*kubectl, "wait", "--for=condition=Ready", "--timeout=120s", "pod/db", "pod/notes"], check=True
    )
    disk = subprocess.check_output([*kubectl, "exec", "db", "--", "df", "-m", "/data"], text=True).split()[
        -6:
    ]
    assert disk[0].startswith("/dev/loop") and 16 < int(disk[1]) <= 24
    backing = loop_devices()[disk[0].removeprefix("/dev/")]
    process.terminate()
    assert process.wait(60) == 0
    wait_until(lambda: backing not in loop_devices().values(), "its loop device to go")
    assert leftovers(kubeconfig.parent) == {}
