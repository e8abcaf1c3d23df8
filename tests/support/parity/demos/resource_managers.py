"""The CPU manager's cases of the section "The machine". They leave one CPU for pods to have."""

import os

from nodeagent.model.cpuset import parse_cpuset
from nodeagent.testing import comes_true, pod
from tests.support.parity.demos import alone
from tests.support.parity.demos.looking import run_pods
from tests.support.topology import guaranteed

_LAST = os.cpu_count() - 1
_STATIC = {"cpuManagerPolicy": "static", "reservedSystemCPUs": f"0-{_LAST - 1}"}
_STATE_FILES = ("/var/lib/kubelet/cpu_manager_state", "/var/lib/kubelet/nodeagent/topology.json")


def _may_use_the_last_cpu(side, name):
    status = side.cluster.kubectl("exec", name, "--", "grep", "Cpus_allowed_list", "/proc/1/status").stdout
    return _LAST in parse_cpuset(status.split()[1])


def _starts_again(side, settings):
    try:
        side.start(settings=settings)
    except AssertionError:
        assert not side.running
        return False
    side.stop()
    return True


@alone()
def shared_pool(side):
    side.start(settings=_STATIC | {"cpuManagerReconcilePeriod": "1h"})
    run_pods(side, pod("shared"))
    run_pods(side, pod("pinned", container=guaranteed(1)))
    return {"shares the CPU when the pinned pod is ready": _may_use_the_last_cpu(side, "shared")}


@alone()
def empty_pool(side):
    side.start(settings=_STATIC | {"cpuManagerPolicyOptions": {"strict-cpu-reservation": "true"}})
    run_pods(side, pod("shared"))
    run_pods(side, pod("pinned", container=guaranteed(1)))
    return {
        "leaves the exclusive CPU": comes_true(lambda: not _may_use_the_last_cpu(side, "shared"), timeout=25)
    }


@alone()
def state(side):
    side.start(settings=_STATIC)
    run_pods(side, pod("pinned", container=guaranteed(1)))
    side.stop()
    seen = {"changed": _starts_again(side, {"cpuManagerPolicy": "none"})}
    for path in _STATE_FILES:
        if side.lab.path(path).exists():
            side.lab.write(path, "damaged")
    return seen | {"damaged": _starts_again(side, _STATIC)}


@alone()
def turned_on(side):
    side.start()
    run_pods(side, pod("wide", container=guaranteed(2)))
    side.stop()
    side.lab.path(_STATE_FILES[0]).unlink(missing_ok=True)
    side.start(settings=_STATIC)
    run_pods(side, pod("later"))
    status = side.cluster.get("/api/v1/namespaces/default/pods/wide")["status"]
    return {"phase": status["phase"]}
