"""The real agent as a process: what it says when it cannot start, and what SIGHUP does to it."""

import contextlib
import os

from nodeagent.lab.blueprint import DROP_INS
from nodeagent.testing import wait_until
from nodeagent.testing.agent import NODEAGENT

CONFIG = """apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
authentication: {webhook: {enabled: false}}
authorization: {mode: AlwaysAllow}
"""


def in_force(agent, *names):
    settings = agent.get("/configz").json()["kubeletconfig"]
    return [settings[name] for name in names]


def test_a_reload_asked_for_during_start_up_is_carried_out_afterwards(agent, lab):
    # Reading a pipe holds the agent at the beginning of its start-up.
    config = lab.path("/etc/kubernetes/slow.yaml")
    os.mkfifo(config)
    agent.spawn("--config", "/etc/kubernetes/slow.yaml")

    def open_pipe():
        with contextlib.suppress(OSError):  # it has no reader yet
            return os.open(config, os.O_WRONLY | os.O_NONBLOCK)

    with open(wait_until(open_pipe, "the agent to open its configuration", timeout=60), "w") as pipe:
        config.unlink()
        config.write_text(CONFIG + "maxPods: 7\n")
        agent.reload()
        pipe.write(CONFIG)
    agent.wait_for_log("Settings reloaded; applied: maxPods", timeout=60)
    assert in_force(agent, "maxPods") == [7]


def test_a_reload_refuses_a_bad_file_and_names_what_needs_a_restart(agent):
    agent.start(settings={"maxPods": 5})
    agent.reload({"maxPods": "many"})
    agent.wait_for_log(f"The old settings stay in force: {DROP_INS}/50-test.conf:")
    assert in_force(agent, "maxPods") == [5]

    agent.reload({"maxPods": 7, "port": 10999})
    agent.wait_for_log("changed, but not in force: port.")
    assert in_force(agent, "maxPods", "port") == [7, 10250]


def test_an_observer_that_cannot_lock_names_the_flag_that_moves_the_lock(lab):
    lab.write("/etc/kubernetes/file", "")
    flags = ("--config-dir", DROP_INS, "--observe-only", "--state-dir", "/etc/kubernetes/file")
    refused = lab.run(*NODEAGENT, *flags, check=False)
    assert refused.returncode == 1
    assert "/etc/kubernetes/file: cannot be locked: File exists" in refused.stderr
    assert "or choose another --state-dir." in refused.stderr
