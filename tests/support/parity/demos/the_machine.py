"""The section "The machine"."""

import asyncio
import os

from prometheus_client import CollectorRegistry

from nodeagent.cri.client import CriRuntime
from nodeagent.lab.blueprint import HOSTNAME, NODE_IP
from nodeagent.testing import comes_true, wait_until
from nodeagent.testing.kube import NODES
from tests.support.cri_pods import CriPod
from tests.support.lab import MIB
from tests.support.parity.demos import alone

_NODE = f"{NODES}/{HOSTNAME}"
_NAMED_ADDRESS = "10.250.0.77"
_OFTEN = {"nodeStatusUpdateFrequency": "1s"}


@alone(cluster=False)
def at_start(side):
    lab = side.lab

    async def start_foreign_pod():
        async with CriRuntime(lab.endpoint, "", 120, False, CollectorRegistry()) as runtime:
            await CriPod(runtime, "foreign", cgroup_parent="/foreign").start()

    asyncio.run(start_foreign_pod())
    # In this lab the sysctl is a plain file, which is all that the kubelet gets to rewrite.
    stand_in = lab.path("/run/overcommit_memory")
    assert os.path.samefile(stand_in, lab.path("/proc/sys/vm/overcommit_memory"))
    stand_in.write_text("2\n")
    side.start(settings={"protectKernelDefaults": False})
    killed = comes_true(lambda: "RUNNING" not in lab.ctr("tasks", "list"), timeout=45)
    records = ("cpu_manager_state", "memory_manager_state", "nodeagent")
    return {
        "foreign_pod": "killed" if killed else "runs",
        "overcommit_memory": int(stand_in.read_text()),
        "records": [name for name in records if lab.path(f"/var/lib/kubelet/{name}").exists()],
    }


@alone()
def addresses(side):
    lab = side.lab

    def internal():
        listed = (side.cluster.get(_NODE) or {}).get("status", {}).get("addresses", [])
        return [entry["address"] for entry in listed if entry["type"] == "InternalIP"]

    lab.run("ip", "address", "add", f"{_NAMED_ADDRESS}/24", "dev", "eth0")
    lab.write("/etc/hosts", f"127.0.0.1 localhost\n{_NAMED_ADDRESS} {HOSTNAME}\n")
    side.start(settings=_OFTEN)
    wait_until(lambda: internal() == [_NAMED_ADDRESS], "the address of the node's name", timeout=90)
    lab.write("/etc/hosts", "127.0.0.1 localhost\n")  # which leaves a name server that does not answer
    comes_true(lambda: internal() != [_NAMED_ADDRESS], timeout=45)
    while_resolver_fails = internal()

    side.stop()
    side.cluster.delete(_NODE)
    lab.run("ip", "address", "delete", f"{_NAMED_ADDRESS}/24", "dev", "eth0")
    lab.run("ip", "route", "delete", "default")
    side.start()
    side.cluster.wait_for(_NODE, lambda node: node["status"].get("conditions"), timeout=90)
    comes_true(lambda: internal() == [NODE_IP], timeout=15)
    return {"resolver_fails": while_resolver_fails, "no_route": internal()}


@alone()
def growing_disk(side):
    def capacity():
        return (side.cluster.get(_NODE) or {}).get("status", {}).get("capacity", {}).get("ephemeral-storage")

    side.lab.run("mount", "-t", "tmpfs", "-o", f"size={64 * MIB}", "tmpfs", "/var/lib/kubelet")
    side.start(settings=_OFTEN)
    before = wait_until(capacity, "the disk's capacity", timeout=90)
    side.lab.run("mount", "-o", f"remount,size={128 * MIB}", "/var/lib/kubelet")
    comes_true(lambda: capacity() != before, timeout=330)
    return [before, capacity()]
