"""Each filesystem layout on real ext4 disks, as /stats/summary and `nodeagent status` show it."""

import asyncio
import json
import os

import pytest

from nodeagent.host.seam import Disk
from nodeagent.lab.blueprint import SNAPSHOTS
from nodeagent.sim.clock import SimClock
from nodeagent.sim.host import SimHost
from nodeagent.sim.images import Storage
from nodeagent.sim.programs import Behaviour
from nodeagent.sim.runtime import SimRuntime
from nodeagent.sim.server import RealSpace, serve
from nodeagent.testing import LabAgent, pod, wait_until
from tests.support.cri_pods import IMAGE, CriPod
from tests.support.lab import MIB

NODE, RUNTIME = "/var/lib/kubelet", "/var/lib/containerd"


def capacity(lab, path):
    return int(lab.run("df", "--block-size=1", "--output=size", path).stdout.split()[-1])


def filesystems(agent):
    """Those of the node, and the root of its one container; nothing until that container is measured."""
    answer = agent.get("/stats/summary")
    summary = json.loads(answer.body) if answer.status == 200 else {"pods": []}
    for container in (container for each in summary["pods"] for container in each["containers"]):
        return {"fs": summary["node"]["fs"], **summary["node"]["runtime"], "rootfs": container["rootfs"]}
    return {}


def assert_layout(agent, layout, expected):
    found = wait_until(lambda: filesystems(agent), "a measured container")
    assert {name: fs["capacityBytes"] for name, fs in found.items()} == {
        name: capacity(agent.lab, path) for name, path in expected.items()
    }
    status = agent.cli_json("status")["filesystems"]
    assert status["layout"] == layout
    assert ("contentfs" in [disk["role"] for disk in status["disks"]]) == ("contentFs" in expected)


@pytest.mark.parametrize(
    ("disks", "layout", "images", "content"),
    [
        ({}, "single", NODE, {}),
        ({"image_disk": 96 * MIB}, "dedicated-image", RUNTIME, {}),
        (
            {"image_disk": 96 * MIB, "snapshot_disk": 64 * MIB},
            "dedicated-image",
            SNAPSHOTS,
            {"contentFs": RUNTIME},
        ),
    ],
    ids=["single", "dedicated", "separate-content-store"],
)
def test_containerds_layouts(new_lab, disks, layout, images, content):
    lab = new_lab(**disks, node_disk=48 * MIB if disks else 0)
    lab.add_manifest("web", pod("web"))
    agent = LabAgent(lab).start()
    agent.wait_for_pod("web")
    assert_layout(
        agent, layout, {"fs": NODE, "imageFs": images, "containerFs": images, "rootfs": images} | content
    )


async def test_the_split_layout_of_a_runtime_that_reports_one(new_lab):
    lab = new_lab(image_disk=96 * MIB, node_disk=48 * MIB)
    clock = SimClock()
    storage = Storage(f"{RUNTIME}/simulated", f"{RUNTIME}/simulated", f"{NODE}/simulated", LabSpace(lab))
    runtime = SimRuntime(SimHost(clock), clock, storage)
    runtime.preload(IMAGE, 8 * MIB)
    runtime.behave(Behaviour(written=3 * MIB))
    await CriPod(runtime, "web").start()

    def check():
        agent = LabAgent(lab).start(
            "--observe-only", settings={"containerRuntimeEndpoint": "unix:///run/sim.sock"}
        )
        assert_layout(
            agent, "split-image", {"fs": NODE, "imageFs": RUNTIME, "containerFs": NODE, "rootfs": NODE}
        )
        return filesystems(agent)

    async with serve(runtime, str(lab.path("/run/sim.sock"))):
        found = await asyncio.to_thread(check)
    assert found["imageFs"]["usedBytes"] == pytest.approx(8 * MIB, rel=0.1)
    assert found["containerFs"]["usedBytes"] == pytest.approx(3 * MIB, rel=0.1)
    assert found["fs"]["usedBytes"] >= 3 * MIB


class LabSpace:
    """Real space on a lab's disks, for a runtime outside it that names them as the lab does."""

    def __init__(self, lab):
        self._lab, self._space = lab, RealSpace()

    def disk(self, path):
        """Its mount point cannot be looked for from outside the lab."""
        inside = self._lab.path(path)
        disk = os.statvfs(inside)
        sizes = (
            blocks * disk.f_frsize for blocks in (disk.f_blocks, disk.f_bavail, disk.f_blocks - disk.f_bfree)
        )
        return Disk(inside.stat().st_dev, path, *sizes, disk.f_files, disk.f_ffree)

    def __getattr__(self, operation):
        return lambda path, *rest: getattr(self._space, operation)(str(self._lab.path(path)), *rest)
