"""The section "Configuration"."""

import json
import signal
import sys
from pathlib import Path

import psutil

from nodeagent.config.sources import HEADER
from nodeagent.testing import comes_true
from tests.support.config import STANDALONE
from tests.support.parity.configs.play import Player
from tests.support.parity.demos import alone
from tests.support.parity.side import KUBELET


@alone(cluster=False)
def running(side):
    side.start(settings={"maxPods": 20, "maxOpenFiles": 1000, "featureGates": {"ComponentStatusz": True}})
    open_files, _ = psutil.Process(side.process.pid).rlimit(psutil.RLIMIT_NOFILE)
    seen = {
        "open_files": open_files,
        "gate": {"/statusz": side.get("/statusz", headers={"Accept": "text/plain"}).status},
    }

    def max_pods():
        try:
            return side.get("/configz").json()["kubeletconfig"]["maxPods"]
        except OSError:
            return "ends" if side.process.wait(30) else "ends cleanly"

    side.lab.write_drop_in("96-later", {"maxPods": 30})
    side.process.send_signal(signal.SIGHUP)
    comes_true(lambda: max_pods() != 20, timeout=30)
    return seen | {"after_sighup": max_pods()}


@alone(cluster=False)
def starts(side):
    player = Player(side.lab, side.agent, side.program)

    def play(*flags, **settings):
        config = json.dumps(HEADER | {"failSwapOn": False} | settings, indent=1)
        return player.play({"config": config, "flags": [*STANDALONE, *flags]}, watch=2)

    def outcome(*flags, **settings):
        return play(*flags, **settings)["outcome"]

    unknown_gate = play(featureGates={"NoSuchGate": True})["said"]
    on_node_999 = [{"numaNode": 999, "limits": {"memory": "100Mi"}}]
    too_little = [{"numaNode": 0, "limits": {"memory": "1Mi"}}]
    return {
        "own_key": {"a wrong value": outcome(nodeagent={"keepImages": 7})},
        "unknown_gate": {"panics": "panic: " in unknown_gate, "line": "config.yaml:6" in unknown_gate},
        "too_much": {
            "disk": outcome(kubeReserved={"ephemeral-storage": "1Ei"}),
            "threshold": outcome(evictionHard={"memory.available": "1Pi"}),
            "cpu": outcome(reservedSystemCPUs="4000"),
        },
        "missing": {
            "runtime": outcome(containerRuntimeEndpoint="unix://{root}/absent.sock"),
            "cgroupRoot": outcome(cgroupRoot="/absent"),
            "reserved": outcome(
                enforceNodeAllocatable=["kube-reserved"],
                kubeReservedCgroup="/absent",
                kubeReserved={"cpu": "1m"},
            ),
            "podLogsDir": outcome(podLogsDir="{root}/given/plain.txt/below"),
        },
        "unused": {
            "file": outcome("--container-hints={root}/given/plain.txt"),
            "numa": outcome(memoryManagerPolicy="Static", reservedMemory=on_node_999),
        },
        "no_effect": {
            "singleProcessOOMKill": outcome(singleProcessOOMKill=False),
            "reservedMemory": outcome(memoryManagerPolicy="Static", reservedMemory=too_little),
        },
        "spellings": {"root-dir": outcome("--root-dir=state"), "size": outcome(containerLogMaxSize="1.5Gi")},
        "many_pods": outcome(maxPods=65536),
        "after_bare_flag": play("--log-cadvisor-usage", "--max-pods=7")["configz"]["maxPods"],
        "healthz": outcome(healthzBindAddress="[::1]"),
        "nan": outcome(evictionMinimumReclaim={"memory.available": "NaN%"}),
        "serving_bootstrap": play(serverTLSBootstrap=True)["answer"] or "no handshake",
    }


@alone(cluster=False)
def raw_version(side):
    program = side.program[0] if side.agent == KUBELET else Path(sys.executable).with_name("nodeagent")
    side.lab.path("/run/kubelet").symlink_to(program)
    printed = side.lab.run("/run/kubelet", "--version=raw").stdout
    return {
        "names the release": 'GitVersion:"v1.34.' in printed,
        "names a commit": 'GitCommit:""' not in printed,
    }
