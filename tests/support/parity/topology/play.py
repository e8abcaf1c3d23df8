"""Plays cases on one agent, in a lab that is shown each case's machine in turn."""

import shutil
from contextlib import contextmanager

from nodeagent.config.places import ROOT_DIR
from nodeagent.lab.blueprint import HOSTNAME
from nodeagent.plugins.stubs import deviceplugin_pb2 as pb
from nodeagent.testing import is_ready, wait_until
from nodeagent.testing.kube import DEFAULT
from nodeagent.testing.waiting import comes_true
from tests.support.devices import RESOURCE, ScriptedPlugin, pod_resources
from tests.support.parity.side import KUBELET, started
from tests.support.parity.topology.case import changes, held, holdings
from tests.support.parity.topology.counters import manager_counters
from tests.support.parity.topology.machine import CPUS, HUGE_PAGES, NODES

_VIEW = "/run/machine"
_FOLDERS, _FILES = (CPUS, NODES, HUGE_PAGES), ("/proc/cpuinfo", "/proc/meminfo")
_SETTINGS = {
    # The kubelet would write the made-up CPUs into the cpuset of kubepods.
    "cgroupsPerQOS": False,
    "enforceNodeAllocatable": [],
    "nodeStatusUpdateFrequency": "1s",
}


def first_devices(request):
    """The answer to GetPreferredAllocation, without which the kubelet picks at random."""
    (asked,) = request.container_requests
    needed = sorted(asked.must_include_deviceIDs)
    advice = [*needed, *sorted(set(asked.available_deviceIDs) - set(needed))][: asked.allocation_size]
    return pb.PreferredAllocationResponse(container_responses=[{"deviceIDs": advice}])


def device_list(devices):
    return pb.ListAndWatchResponse(
        devices=[
            pb.Device(
                ID=name, health="Healthy", topology={"nodes": [{"ID": n} for n in nodes]} if nodes else None
            )
            for name, nodes in devices.items()
        ]
    )


def is_judged(status):
    return "reason" in status or "containerStatuses" in status


def refusal_in(status):
    return (
        {field: status.get(field, "") for field in ("phase", "reason", "message")}
        if "reason" in status
        else {}
    )


class _Plugin(ScriptedPlugin):
    def __init__(self, path, devices):
        super().__init__(path, devices)
        self._devices = devices

    def ListAndWatch(self, request, context):
        for _ in super().ListAndWatch(request, context):
            yield device_list(self._devices)

    def GetPreferredAllocation(self, request, context):
        return first_devices(request)


@contextmanager
def player(agent):
    """Gives a function from a case to its outcomes, and to the counters of the managers after it."""
    with started(agent) as side:
        for path in (*_FOLDERS, *_FILES):
            if path in _FOLDERS:
                side.lab.path(_VIEW + path).mkdir(parents=True)
            else:
                side.lab.write(_VIEW + path, "")
            side.lab.run("mount", "--bind", _VIEW + path, path)
        yield lambda case: _play(side, case)


def _play(side, case):
    root = side.lab.path(ROOT_DIR)
    _show(side.lab, case.machine)
    try:
        side.start(settings=_SETTINGS | case.settings)
        wait_until((root / "device-plugins/kubelet.sock").exists, "the socket for device plugins")
        with _Plugin(root / "device-plugins/case.sock", case.devices) as plugin:
            if case.devices:
                plugin.register()
            side.cluster.wait_for_node(condition=lambda node: _offers(node, case.devices))
            if side.agent == KUBELET:
                _wait_for_housekeeping(root)
            outcomes, before = [held(pod_resources(root, "GetAllocatableResources"))], {}
            for step in case.steps:
                refusal = _add(side, step) if step.containers else {}
                if refusal or not step.containers:
                    _delete(side, step.pod)
                after = holdings(pod_resources(root, "List"))
                outcomes.append(refusal | changes(before, after))
                before = after
            return outcomes, manager_counters(side.get("/metrics").text)
    finally:
        side.kill()
        side.cluster.delete(f"{DEFAULT}/pods", gracePeriodSeconds=0)
        side.cluster.delete("/api/v1/nodes")
        for entry in root.iterdir():
            if entry.name != "pki":
                side.lab.run("rm", "-rf", "--one-file-system", f"{ROOT_DIR}/{entry.name}")


def _show(lab, machine):
    """What is mounted must stay the same file or folder, so only its content is replaced."""
    for folder in _FOLDERS:
        for entry in lab.path(_VIEW + folder).iterdir():
            shutil.rmtree(entry) if entry.is_dir() else entry.unlink()
    for name, text in machine.files().items():
        path = lab.path(_VIEW + name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)


def _offers(node, devices):
    return is_ready(node) and node["status"]["allocatable"].get(RESOURCE, "0") == str(len(devices))


def _wait_for_housekeeping(root):
    """Before its first round, the kubelet holds back a refusal for up to 10 s."""
    (orphan := root / "pods/orphan").mkdir()
    wait_until(lambda: not orphan.exists(), "the kubelet to remove a pod folder that is nobody's")


def _add(side, step):
    """The refusal, if there is one."""
    side.cluster.run_pod(step.manifest(), HOSTNAME)
    refusal = refusal_in(side.cluster.wait_for_pod(step.pod, lambda pod: is_judged(pod["status"]))["status"])

    def has_its_devices():
        """nodeagent asks the plugin for them just after admission."""
        listed = holdings(pod_resources(side.lab.path(ROOT_DIR), "List")).get(step.pod, {})
        askers = [each.name for each in step.containers if RESOURCE in each.limits]
        return all("devices" in listed[name] for name in askers if name in listed)

    comes_true(has_its_devices, timeout=10)
    return refusal


def _delete(side, name):
    def is_gone():
        listed = [pod["metadata"]["name"] for pod in side.get("/pods").json()["items"] or ()]
        return name not in listed and name not in holdings(pod_resources(side.lab.path(ROOT_DIR), "List"))

    if side.cluster.get(path := f"{DEFAULT}/pods/{name}"):
        side.cluster.delete(path, gracePeriodSeconds=0)
        wait_until(is_gone, f"{side.agent} to let go of {name}")
