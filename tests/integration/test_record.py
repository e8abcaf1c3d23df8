"""`nodeagent snapshot --record` on real containerd. scripts/replay is the long form of the first two."""

import contextlib
import json
import os
import pty
import signal
import subprocess

import pytest
import yaml

from nodeagent.sim.scenario import units
from nodeagent.testing import LabAgent, pod, wait_until
from nodeagent.testing.agent import NODEAGENT
from tests.support.churn import BASE, Churn, measure
from tests.support.lab import MIB


def test_the_recording_of_a_churning_node_lands_near_what_happened():
    landing = measure("nodeagent", Churn(seconds=36, pace=2.5, disk=160 * MIB, high=60, low=45, head_start=0))
    happened, replayed, keys = landing.happened, landing.replayed, yaml.safe_load(landing.text)
    assert happened["removals"] >= 3
    # An image is up to 10% of this disk, and a loaded machine moves a removal past a pull.
    assert replayed["peak"] == pytest.approx(happened["peak"], abs=10), landing.text
    assert replayed["removals"] == pytest.approx(happened["removals"], abs=2), landing.text
    assert keys["recording"]["happened"]["pulls"] == pytest.approx(happened["pulls"], abs=1)
    assert keys["recording"]["newImages"] == ["localhost:5000/ci:*"]
    assert [units.size(size) > BASE.size for size in keys["layers"].values()] == [True]
    assert "REPLAYED" in landing.said


def test_an_observer_records_the_kubelets_pods_and_names_its_rules():
    landing = measure("kubelet", Churn(seconds=18, pace=3, disk=160 * MIB, high=95, low=90, head_start=0))
    recording = yaml.safe_load(landing.text)["recording"]
    assert len(recording["pods"]) == landing.jobs > 0
    assert landing.replayed == landing.happened | {"peak": pytest.approx(landing.happened["peak"], abs=4)}
    assert landing.text.startswith(
        "# A kubelet runs this node, so simulate it with: nodeagent simulate FILE --rules"
    )


def test_a_recording_outlasts_the_agent_and_ctrl_c_writes_what_was_seen(new_lab):
    lab, (ours, theirs), shown = new_lab(), pty.openpty(), bytearray()
    agent = LabAgent(lab).start()
    command = [*NODEAGENT, "snapshot", "--record", "1h", "-o", "json", "--socket", agent.socket]
    environment = os.environ | {"TERM": "xterm", "COLUMNS": "120"}
    recorder = subprocess.Popen(
        command,
        stdout=subprocess.PIPE,
        stderr=theirs,
        env=environment,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a background job ignores it
    )
    os.set_blocking(ours, False)

    def shows(text):
        with contextlib.suppress(BlockingIOError):
            shown.extend(os.read(ours, 1 << 16))
        return text.encode() in shown

    def run_briefly(name):
        lab.add_manifest(name, pod(name, "true", restartPolicy="Never"))
        agent.wait_for_pod(name, lambda found: found["status"]["phase"] == "Succeeded", 90)

    try:
        wait_until(lambda: shows("0 new pods"), "the recording to begin", 90)
        run_briefly("before")
        wait_until(lambda: shows("1 new pods"), "the first pod to be seen", 90)
        agent.kill()
        wait_until(lambda: shows("waiting for the agent"), "the agent to be missed", 90)
        agent.start()
        run_briefly("after")
        shown.clear()
        wait_until(lambda: shows("2 new pods"), "the second pod to be seen", 90)
        recorder.send_signal(signal.SIGINT)
        wait_until(lambda: shows("The recording was interrupted after"), "the recording to end", 90)
        scenario = json.loads(recorder.communicate(timeout=90)[0])
    finally:
        recorder.kill()
        os.close(ours)
        os.close(theirs)
    assert (recorder.returncode, [each["name"] for each in scenario["recording"]["pods"]]) == (
        0,
        ["before", "after"],
    )
