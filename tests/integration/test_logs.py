"""Rotation and /containerLogs on real containerd."""

import re
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from nodeagent.testing import LabAgent, pod, wait_until
from nodeagent.testing.web import unix_socket

GATES = "/var/lib/kubelet/gates"
MAX_FILES = 30


@pytest.fixture(scope="module")
def agent(lab):
    agent = LabAgent(lab).start(settings={"containerLogMaxSize": "64Ki", "containerLogMaxFiles": MAX_FILES})
    yield agent
    agent.stop()


def gated(name, script, **spec):
    """In the script, `await X` waits until the test calls open_gate(lab, "X")."""
    volume = {"name": "gates", "hostPath": {"path": GATES, "type": "DirectoryOrCreate"}}
    mounts = {"volumeMounts": [{"name": "gates", "mountPath": "/gates"}]}
    script = f"await() {{ until [ -e /gates/$1 ]; do sleep 0.05; done; }}; {script}"
    return pod(name, script, mounts, volumes=[volume], **spec)


def open_gate(lab, name):
    lab.path(f"{GATES}/{name}").touch()


def logs(agent, name, query="", container="main"):
    return agent.get(f"/containerLogs/default/{name}-lab/{container}?{query}")


def folder_of(lab, name):
    (folder,) = lab.path("/var/log/pods").glob(f"default_{name}-lab_*/main")
    return folder


def numbered(first, last):
    return "".join(f"{number}\n" for number in range(first, last + 1))


def rotations(folder):
    """Those that are complete: until the runtime reopens the log, it writes on to the renamed file."""
    stamps = {
        path.name.split(".")[2] for path in folder.glob("0.log.*")
    }  # one being compressed has two names
    return len(stamps) - (not (folder / "0.log").exists())


def test_a_follower_gets_every_line_across_rotations_and_ends_with_the_container(lab, agent):
    script = "for n in 0 1 2 3 4 5; do await go$n; seq $((n * 3000 + 1)) $((n * 3000 + 3000)); done"
    lab.add_manifest("count", gated("count", script, restartPolicy="Never"))
    agent.wait_for_pod("count")
    folder = folder_of(lab, "count")
    with ThreadPoolExecutor() as pool:
        following = pool.submit(logs, agent, "count", "follow=true")
        for burst in range(5):
            open_gate(lab, f"go{burst}")
            wait_until(lambda burst=burst: rotations(folder) > burst, "a rotation")
        assert not following.done()
        open_gate(lab, "go5")
        assert following.result().text == numbered(1, 18000)
    assert list(folder.glob("0.log.*.gz"))
    assert logs(agent, "count").text == numbered(1, 18000)
    assert logs(agent, "count", "tailLines=10000").text == numbered(8001, 18000)


def test_a_follower_goes_on_when_the_live_log_is_deleted_replaced_or_truncated(lab, agent):
    losses = ("rm 0.log", "rm -r ../main", "touch new; mv new 0.log", ": > 0.log")
    script = f"echo 1; for n in $(seq 2 {len(losses) + 1}); do await lost$n; echo $n; done; await lost"
    lab.add_manifest("lossy", gated("lossy", script, restartPolicy="Never"))
    agent.wait_for_pod("lossy")
    folder = folder_of(lab, "lossy")
    with unix_socket(agent.socket) as connection, connection.makefile("rb") as stream:
        connection.sendall(b"GET /containerLogs/default/lossy-lab/main?follow=true HTTP/1.0\r\n\r\n")
        assert b"1\n" in iter(stream.readline, b"")
        for number, loss in enumerate(losses, start=2):
            subprocess.run(["sh", "-c", loss], cwd=folder, check=True)
            wait_until(lambda: reopenings(agent) == min(number - 1, 3), "the log to be reopened")  # noqa: B023
            open_gate(lab, f"lost{number}")
            assert stream.readline() == b"%d\n" % number
        open_gate(lab, "lost")
        assert stream.read() == b""


def reopenings(agent):
    return sum(
        event["count"] for event in agent.cli_json("events")["events"] if event["reason"] == "LogReopened"
    )


def test_a_steady_writer_keeps_a_bounded_and_unbroken_log(lab, agent):
    script = "n=0; while :; do seq $((n + 1)) $((n + 2000)); n=$((n + 2000)); sleep 0.02; done"
    lab.add_manifest("steady", pod("steady", script))
    agent.wait_for_pod("steady")
    wait_until(
        lambda: (
            not logs(agent, "steady", "limitBytes=2").text.startswith("1\n")
            and len(list(folder_of(lab, "steady").glob("0.log.*"))) > 2
        ),
        "the oldest file to go",
        60,
    )
    text = logs(agent, "steady").text
    numbers = [int(line) for line in text.split("\n")[1:-1]]  # a rotation may split the first and last
    assert numbers == list(range(numbers[0], numbers[-1] + 1))
    assert (
        len({path.name.removesuffix(".gz") for path in folder_of(lab, "steady").glob("0.log*")}) <= MAX_FILES
    )
    lab.remove_manifest("steady")
    wait_until(lambda: not list(lab.path("/var/log/pods").glob("default_steady-*")), "the logs to go")


def test_parameters_select_and_shape_the_lines(lab, agent):
    script = "echo one; head -c 40000 /dev/zero | tr '\\0' x; echo; echo three; sleep 86400"
    long = "x" * 40000
    lab.add_manifest("talk", pod("talk", script))
    wait_until(lambda: logs(agent, "talk").text == f"one\n{long}\nthree\n", "three lines")
    assert logs(agent, "talk", "tailLines=2").text == f"{long}\nthree\n"
    assert logs(agent, "talk", "tailLines=0").text == ""
    assert logs(agent, "talk", "follow=true&limitBytes=6").text == "one\nxx"
    assert logs(agent, "talk", "sinceSeconds=600").text.startswith("one\n")
    assert logs(agent, "talk", "sinceTime=2999-01-01T00:00:00Z").text == ""
    stamp = r"\d{4}-\d\d-\d\dT[\d:]{8}\.\d{9}\S+"
    assert re.fullmatch(
        f"{stamp} one\n{stamp} x+\n{stamp} three\n", logs(agent, "talk", "timestamps=true").text
    )


def test_previous_gives_the_run_before(lab, agent):
    script = "[ -e /gates/ran ] && { echo second; sleep 86400; }; touch /gates/ran; echo first; exit 1"
    lab.add_manifest("again", gated("again", script))
    wait_until(lambda: logs(agent, "again").text == "second\n", "the second run")
    assert logs(agent, "again", "previous=true&follow=true").text == "first\n"


@pytest.mark.parametrize(
    ("name", "container", "query", "status", "text"),
    [
        ("absent", "main", "", 404, 'pod "absent-lab" does not exist'),
        ("stuck", "..%2F..", "", 404, "not found in pod"),
        ("stuck", "main", "", 400, "is waiting to start"),
        ("stuck", "main", "previous=true", 400, "previous terminated container"),
        ("stuck", "main", "tailLines=x", 400, "tailLines must be a whole number"),
        ("stuck", "main", "sinceTime=noon", 400, "sinceTime must be a time"),
        ("stuck", "main", "tailLines=-1", 422, "at least 0"),
        ("stuck", "main", "limitBytes=0", 422, "at least 1"),
        ("stuck", "main", "sinceSeconds=1&sinceTime=2026-01-01T00:00:00Z", 422, "not both"),
    ],
)
def test_a_bad_request_gets_the_kubelets_status_and_the_cause(
    lab, agent, name, container, query, status, text
):
    absent = {"image": "localhost/absent:1", "imagePullPolicy": "Never"}
    lab.add_manifest("stuck", pod("stuck", container=absent))
    agent.wait_for_pod("stuck", lambda pod: pod["status"].get("containerStatuses"))
    response = logs(agent, name, query, container)
    assert response.status == status and text in response.text


def test_a_rotation_cut_short_by_a_kill_is_finished_with_no_line_lost(lab, agent):
    lab.add_manifest("cut", gated("cut", "seq 1 3; await down; seq 4 6; await up; seq 7 9; sleep 86400"))
    wait_until(lambda: logs(agent, "cut").text == numbered(1, 3), "the first lines")
    agent.kill()
    live = folder_of(lab, "cut") / "0.log"
    renamed = live.rename(f"{live}.20260101-000000")
    open_gate(lab, "down")
    wait_until(lambda: renamed.read_text().endswith(" 6\n"), "lines in the renamed file")
    agent.start()
    wait_until(live.exists, "the log to be reopened")
    open_gate(lab, "up")
    wait_until(lambda: logs(agent, "cut").text == numbered(1, 9), "all the lines")
