"""`nodeagent simulate` as a process, and against what the agent does on real containerd."""

import contextlib
import json
import os
import pty
import signal
import subprocess
from pathlib import Path

import pytest
import yaml

from nodeagent.lab.blueprint import BUSYBOX_IMAGE, PAUSE_IMAGE
from nodeagent.lab.images import Padding
from nodeagent.testing import LabAgent, pod, wait_until
from nodeagent.testing.agent import NODEAGENT
from tests.support.lab import MIB
from tests.support.scenarios import entries, played, read

IMAGE_DISK = "/var/lib/containerd"
LAYER = 12 * MIB  # twice that on disk, which is a tenth of it
DECISIONS = ("Pulled", "ImageRemoved", "NodeHasDiskPressure", "Evicted")


def simulate(*arguments, hash_seed=0, **streams):
    environment = os.environ | {"PYTHONHASHSEED": str(hash_seed), "TERM": "xterm"}
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | streams
    return subprocess.Popen([*NODEAGENT, "simulate", *arguments], env=environment, **streams)


@pytest.mark.parametrize("name", ["ci-runner", "split-image", "weekly-upgrades"])
def test_a_shipped_scenario_meets_its_expectations_with_the_same_bytes_each_time(name, tmp_path):
    runs = [simulate(name, "--all", "--report", tmp_path / f"{seed}.html", hash_seed=seed) for seed in (1, 2)]
    first, second = (run.communicate(timeout=300) for run in runs)
    assert (runs[0].returncode, first[1]) == (0, b"")
    assert first == second
    assert (tmp_path / "1.html").read_bytes() == (tmp_path / "2.html").read_bytes()


@pytest.mark.parametrize(
    "more", [(), ("--sweep", "evictionHard.nodefs.available=5%,10%", "--ignore=miss-not-counted")]
)
def test_a_terminal_gets_a_progress_bar_that_stays_out_of_the_result(more):
    ours, theirs = pty.openpty()
    run = simulate("split-image", "-o", "json", *more, stdout=subprocess.DEVNULL, stderr=theirs)
    os.close(theirs)
    shown = b""
    with contextlib.suppress(OSError), open(ours, "rb", buffering=0) as terminal:  # EIO once it has ended
        while chunk := terminal.read(4096):
            shown += chunk
    assert run.wait() == 0
    assert b"100%" in shown
    assert b"totals" not in shown


def is_running(pid):
    with contextlib.suppress(FileNotFoundError, ProcessLookupError):
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    return False


@pytest.mark.parametrize(
    ("whom", "how", "status"),
    [("all", signal.SIGINT, 130), ("parent", signal.SIGKILL, -9), ("worker", signal.SIGKILL, 1)],
)
def test_a_sweep_has_a_worker_for_each_core_and_leaves_none_behind(whom, how, status):
    def take_interrupts():  # a job in the background inherits that they are ignored
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    burst = "registryBurst=" + ",".join(map(str, range(1, 201)))
    run = simulate("ci-runner", "--sweep", burst, start_new_session=True, preexec_fn=take_interrupts)

    def ready_workers():
        children = Path(f"/proc/{run.pid}/task/{run.pid}/children").read_text().split()
        ready = [int(pid) for pid in children if len(os.listdir(f"/proc/{pid}/task")) > 1]
        return ready if len(ready) == min(200, len(os.sched_getaffinity(0))) else None

    try:
        workers = wait_until(ready_workers, "a worker for each core", 90)
        os.kill({"all": -run.pid, "parent": run.pid, "worker": workers[0]}[whom], how)
        _, err = run.communicate(timeout=60)
        assert (run.returncode, b"Traceback" in err) == (status, False), err
        assert (b"was killed" in err) == (whom == "worker")
        wait_until(lambda: not any(map(is_running, workers)), "the workers to end")
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(run.pid, signal.SIGKILL)


def short_scenario(lab):
    """Every mark is about half an image away from any figure that the disk reaches."""
    disk = os.statvfs(lab.path(IMAGE_DISK))
    size, used = disk.f_blocks * disk.f_frsize, (disk.f_blocks - disk.f_bavail) * disk.f_frsize

    def percent(images):
        return round(100 * (used + images * 2 * LAYER) / size)

    return f"""
        duration: 10m
        settings:
          imageMinimumGCAge: 1s
          imageGCHighThresholdPercent: {percent(4.5)}
          imageGCLowThresholdPercent: {percent(3.5)}
          evictionHard: {{imagefs.available: {100 - percent(5.5)}%}}
          nodeagent: {{evictStaticPods: true, keepImages: ["{BUSYBOX_IMAGE}"]}}
        node:
          imageDisk: {{size: {size}, used: {used}}}
        unpackFactor: 1
        images: [{{name: "localhost:5000/app:{{1..4}}", size: {LAYER}}}]
        pods:
          - {{name: job, image: "localhost:5000/app:{{n}}", static: true, every: 1m, until: 3m, for: 30s}}
          - {{name: db, image: "localhost:5000/app:4", static: true, at: 3m, priority: 2000000000}}
          - {{name: web, image: "localhost:5000/app:2", static: true, at: 6m}}
        files:
          - {{disk: imageDisk, size: {2 * LAYER}, at: 4m, for: 1m}}
          - {{disk: imageDisk, size: {4 * LAYER}, at: 7m, every: 1m, until: 9m}}
    """


def decision(reason, name):
    return reason, name.removesuffix("-node").removesuffix("-lab")


class RealNode:
    """Does on containerd what a scenario says, each step once the one before has taken effect."""

    def __init__(self, lab, agent):
        self.lab, self.agent = lab, agent

    def steps(self, scenario):
        steps = [(run.start, self.start, run) for run in scenario.pods]
        steps += [(run.end, self.stop, run) for run in scenario.pods]
        steps += [(files.start, self.write, files) for files in scenario.files]
        steps += [(files.end, self.delete, files) for files in scenario.files]
        return sorted((step for step in steps if step[0] < scenario.duration), key=lambda step: step[0])

    def start(self, run):
        self.lab.add_manifest(
            run.name, pod(run.name, container={"image": run.images["main"]}, priority=run.priority)
        )
        self.agent.wait_for_pod(run.name, timeout=90)

    def stop(self, run):
        self.lab.remove_manifest(run.name)
        wait_until(lambda: ("Removed", run.name) in self.decisions(["Removed"]), f"{run.name} to go", 90)

    def write(self, files):
        with self.lab.path(f"{IMAGE_DISK}/other-{files.start}").open("wb") as file:
            os.posix_fallocate(file.fileno(), 0, files.size)

    def delete(self, files):
        self.lab.path(f"{IMAGE_DISK}/other-{files.start}").unlink()

    def decisions(self, reasons=DECISIONS):
        events = self.agent.get("/nodeagent/v1/events").json()["events"]
        return [decision(e["reason"], e["subject"].get("name", "")) for e in events if e["reason"] in reasons]


def test_a_scenario_gets_the_same_decisions_in_the_same_order_on_real_containerd(new_lab):
    lab = new_lab(image_disk=256 * MIB)
    text = short_scenario(lab)
    scenario, simulated = read(text), entries(played(text), *DECISIONS)
    registry = lab.start_registry()
    for number in range(1, 5):
        registry.push(f"app:{number}", padding=[Padding(LAYER, str(number))])
    node = RealNode(lab, LabAgent(lab).start(settings=scenario.settings.document.value))

    def catch_up(moment):
        expected = [decision(e.reason, e.subject.name) for e in simulated if e.at_seconds < moment]
        wait_until(lambda: len(node.decisions()) >= len(expected), f"the decisions {expected}", 90)
        assert node.decisions() == expected

    for moment, act, what in node.steps(scenario):
        catch_up(moment)
        act(what)
    catch_up(scenario.duration)
    assert [f"{reason} {name.rpartition('/')[2]}".strip() for reason, name in node.decisions()] == [
        *("Pulled job-1", "Pulled job-2", "Pulled job-3", "Pulled db"),
        *("ImageRemoved app:1", "ImageRemoved app:2", "Pulled web"),
        *("ImageRemoved app:3", "NodeHasDiskPressure", "Evicted web", "ImageRemoved app:2"),
    ]


def test_an_observers_snapshot_describes_the_pods_of_another_and_plays(new_lab):
    lab = new_lab(image_disk=128 * MIB)
    lab.add_image("localhost/unused:1", padding=[Padding(8 * MIB, "unused")])
    lab.add_manifest("web", pod("web", container={"resources": {"limits": {"memory": "64Mi"}}}))
    agent = LabAgent(lab).start(settings={"imageMaximumGCAge": "48h"})
    observer = LabAgent(lab, "observer").start("--observe-only")
    agent.wait_for_pod("web", timeout=90)
    assert json.loads(agent.cli("snapshot", "-o", "json").stdout)["pods"][0]["limits"] == {"memory": "64Mi"}

    def snapshot():
        answer = observer.cli("snapshot")
        assert answer.stderr == ""
        return answer.stdout if "pods" in yaml.safe_load(answer.stdout) else None

    text = wait_until(snapshot, "the observer to see the pod", 90)
    scenario, run, disk = read(text), played(text), os.statvfs(lab.path(IMAGE_DISK))
    assert "It stands still" in text and "snapshot --record" in text and "--rules kubelet" not in text
    assert (scenario.machine.layout, scenario.machine.sandbox_image) == ("dedicated-image", PAUSE_IMAGE)
    assert [(each.name, each.images, each.static) for each in scenario.pods] == [
        ("web", {"main": BUSYBOX_IMAGE}, True)
    ]
    assert run.totals["peakImageDisk"] == pytest.approx(100 - 100 * disk.f_bavail / disk.f_blocks, abs=1)
    (removal,) = entries(run, "ImageRemoved")
    assert (removal.subject.name, round(removal.at_seconds / 3600)) == ("localhost/unused:1", 48)
