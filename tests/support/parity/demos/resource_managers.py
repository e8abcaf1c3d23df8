"""The CPU manager's cases of the section "The machine". They leave one CPU for pods to have."""

import contextlib
import os

from nodeagent.model.cpuset import parse_cpuset
from nodeagent.testing import comes_true, is_ready, pod, wait_until
from nodeagent.testing.kube import DEFAULT
from tests.support.parity.demos import alone
from tests.support.parity.demos.looking import PATIENCE, run_pods
from tests.support.topology import guaranteed

_LAST = os.cpu_count() - 1
_STATIC = {"cpuManagerPolicy": "static", "reservedSystemCPUs": f"0-{_LAST - 1}"}
_STATE_FILES = ("/var/lib/kubelet/cpu_manager_state", "/var/lib/kubelet/nodeagent/topology.json")


def _may_use_the_last_cpu(side, name):
    status = side.cluster.kubectl("exec", name, "--", "grep", "Cpus_allowed_list", "/proc/1/status").stdout
    return _LAST in parse_cpuset(status.split()[1])


def _runs_a_new_pod(side, name, settings):
    """The kubelet opens its ports before it reads its state."""
    with contextlib.suppress(AssertionError):
        side.start(settings=settings)
    side.cluster.run_pod(pod(name))
    wait_until(lambda: side.process.poll() is not None or is_ready(_found(side, name)), "a verdict", PATIENCE)
    if is_up := side.process.poll() is None:
        side.stop()
    return is_up


def _found(side, name):
    return side.cluster.get(f"{DEFAULT}/pods/{name}")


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
    seen = {"changed": _runs_a_new_pod(side, "first", {"cpuManagerPolicy": "none"})}
    for path in _STATE_FILES:
        if side.lab.path(path).exists():
            side.lab.write(path, "damaged")
    return seen | {"damaged": _runs_a_new_pod(side, "second", _STATIC)}


@alone()
def turned_on(side):
    side.start()
    run_pods(side, pod("wide", container=guaranteed(2), terminationGracePeriodSeconds=1))
    side.stop()
    side.lab.path(_STATE_FILES[0]).unlink(missing_ok=True)
    side.start(settings=_STATIC)
    run_pods(side, pod("later"))
    return {"ends": comes_true(lambda: _found(side, "wide")["status"]["phase"] != "Running", timeout=20)}
