"""The faults. Each strikes while pods come and go, and is over when it returns.

The sleeps are part of the faults: they choose a moment, or say how long the trouble lasts.
"""

import contextlib
import errno
import os
import re
import signal
import time

import grpc
import psutil

from nodeagent.testing import wait_until
from tests.support.faults import launcher
from tests.support.faults.damage import damaged
from tests.support.faults.stage import PATIENCE, ROOT_DIR

DAY = 86400
# What containerd logs as each call begins.
_STARTING = (b"RunPodSandbox for", b"CreateContainer within", b"StartContainer for")
_STOPPING = (b"StopContainer for", b"StopPodSandbox for", b"RemovePodSandbox for")


def _stir_until_some_moment(stage):
    """Returns inside a call to containerd or soon after one; if that call does not come, a little later."""
    with stage.lab.log_path("containerd").open("rb") as log:
        log.seek(0, os.SEEK_END)
        stage.workload.stir()
        call, seen = stage.chance.randrange(3), b""
        deadline = time.monotonic() + 3
        while _STARTING[call] not in seen and _STOPPING[call] not in seen and time.monotonic() < deadline:
            time.sleep(0.005)
            seen += log.read()
    time.sleep(stage.chance.choice([0, 0.01, 0.05, 0.2]))


def _endure(stage):
    stage.workload.stir()
    time.sleep(stage.chance.uniform(0.5, 2))


def _sometimes_restart_agent(stage):
    if stage.chance.random() < 0.25:
        stage.agent.kill()
        stage.agent.start()


def kill_agent(stage):
    _stir_until_some_moment(stage)
    stage.agent.kill()
    if stage.chance.random() < 0.3:
        stage.workload.stir()
    stage.agent.start()


def damage_state(stage):
    """Damages every kind of state file, each in its own way."""
    _stir_until_some_moment(stage)
    stage.agent.kill()
    root = stage.lab.path(ROOT_DIR)
    records = sorted(root.glob("pods/*/nodeagent.json"))
    names = ("images.json", "services.json", "devices.json", "user-namespaces.json")
    for path in (*stage.chance.sample(records, 3), *(root / "nodeagent" / name for name in names)):
        path.write_bytes(damaged(path.read_bytes() if path.exists() else b"", stage.chance))
    stage.agent.start()


def kill_containerd(stage):
    _stir_until_some_moment(stage)
    stage.lab.containerd.kill()
    cut_off = _starts_under_way(stage.lab.log("containerd"))
    time.sleep(stage.chance.uniform(0, 1))
    stage.lab.start_containerd()
    stage.wait_for_runtime()
    # An init container that exits meanwhile is reported as failed, and rightly runs again. The runtime is
    # asked, since a pod whose manifest has just gone runs on for a moment.
    inits = {each.id for each in stage.ask("ListContainers").containers if each.metadata.name == "init"}
    stage.excused_runs.update(mark for mark in _marks_of(stage, inits) if mark.startswith("passing-"))
    # containerd reports a start that its death cut off as never made, though the process may have run.
    stage.excused_runs.update(_marks_of(stage, cut_off))


def _marks_of(stage, container_ids):
    marks = set()
    for container_id in container_ids:
        with contextlib.suppress(grpc.RpcError):
            details = stage.ask("ContainerStatus", container_id=container_id, verbose=True).info["info"]
            marks.update(re.findall(r"/marks/([\w.-]+);", details))
    return marks


def _starts_under_way(log):
    since_its_start = log.rpartition("starting containerd")[2]
    calls = re.findall(r'StartContainer for \\"(\w+)\\"( returns| failed)?', since_its_start)
    return {key for key, _ in calls} - {key for key, ended in calls if ended}


@contextlib.contextmanager
def frozen_shim(lab, sandbox_id):
    shims = [each for each in psutil.Process(lab.pid).children() if sandbox_id in _command_line(each)]
    assert shims, f"sandbox {sandbox_id} has no shim"
    shims[0].send_signal(signal.SIGSTOP)
    try:
        yield
    finally:
        shims[0].send_signal(signal.SIGCONT)


def _command_line(process):
    with contextlib.suppress(psutil.Error):
        return process.cmdline()
    return []


def freeze_shim(stage):
    name = stage.chance.choice([each.shown_as for each in stage.workload.steady if each.shape != "job"])
    [sandbox_id] = [key for key, each in stage.sandboxes().items() if each.metadata.name == name]
    with frozen_shim(stage.lab, sandbox_id):
        _endure(stage)
        health = stage.agent.get("/healthz")
        assert health.status == 200, f"one frozen shim made the agent unhealthy: {health.text}"
        _sometimes_restart_agent(stage)


def time_out_call(stage):
    workload = stage.workload
    operation = stage.chance.choice(launcher.LateRuntime.OPERATIONS)
    order = launcher.time_out_order(operation, stage.chance.choice(["before", "after"]))
    is_a_stop = operation.startswith(("stop", "remove"))
    if is_a_stop:
        leaving = next((each for each in workload.passing if each.shape == "server"), None)
        leaving = leaving or workload.add(shape="server")
        stage.settle()
    path = stage.lab.write(order, "")
    workload.remove(leaving) if is_a_stop else workload.add()
    wait_until(lambda: not path.exists(), f"a call of {operation}", PATIENCE)
    while len(workload.passing) > 3:
        workload.remove(workload.passing[0])


def fill_disk(stage):
    filler = stage.lab.path(f"{ROOT_DIR}/filler")
    with filler.open("wb", buffering=0) as file:
        for size in (1 << 20, 1 << 10):
            try:
                while True:
                    file.write(bytes(size))
            except OSError as error:
                assert error.errno == errno.ENOSPC
    _endure(stage)
    _sometimes_restart_agent(stage)
    filler.unlink()


def make_disk_read_only(stage):
    def remounted(mode):
        return stage.lab.run("mount", "-o", f"remount,bind,{mode}", ROOT_DIR, check=False).returncode == 0

    wait_until(lambda: remounted("ro"), "a moment when no file there is open for writing")
    _endure(stage)
    _sometimes_restart_agent(stage)
    assert remounted("rw")
    wait_until(lambda: stage.agent.get("/healthz/root-dir").status == 200, "health to return", PATIENCE)


def jump_clock(stage):
    stage.set_clock(stage.chance.choice([-400 * DAY, -3600, 3600, 400 * DAY]))
    _endure(stage)
    _sometimes_restart_agent(stage)
    stage.set_clock(0)


def lose_api_server(stage):
    _stir_until_some_moment(stage)
    stage.cluster.stop_api_server()
    stage.workload.api_is_up = False
    _endure(stage)
    if stage.chance.random() < 0.5:
        stage.agent.kill()
        stage.agent.start()
    stage.cluster.start_api_server()
    stage.workload.api_is_up = True


# Each with its share of a long run. Those that end the agent come first: a leak needs time to show.
WEIGHTS = {
    kill_agent: 22,
    damage_state: 9,
    lose_api_server: 2,
    fill_disk: 11,
    make_disk_read_only: 11,
    jump_clock: 10,
    freeze_shim: 10,
    kill_containerd: 9,
    time_out_call: 16,
}
