"""The sample CSI driver in a lab.

driver = SampleDriver(lab, cluster, attachRequired=True).start()     the keywords go into its CSIDriver
driver.calls(), driver.refusals()                                    from its log
driver.order("NodeStageVolume", "hang")                              or a gRPC code; None ends it
"""

import json
from pathlib import Path

from nodeagent.cluster.storage.api import STORAGE
from nodeagent.lab import addons
from nodeagent.testing.plugin import require
from tests.support.claims import DRIVER, USUAL_SPEC

ROOT_DIR = "/var/lib/kubelet"


class SampleDriver:
    def __init__(self, lab, cluster, name=DRIVER, flags=(), **spec):
        require(addons.storage_obstacles())
        self.lab, self.name, self._flags = lab, name, flags
        self.folder = lab.path(f"{ROOT_DIR}/plugins/{name}/volumes")
        cluster.create(f"{STORAGE}/csidrivers", {"metadata": {"name": name}, "spec": USUAL_SPEC | spec})

    def start(self):
        self.process = addons.start_driver(self.lab, "--name", self.name, *self._flags, log=self.name)
        return self

    def order(self, call, word, moment="before"):
        self.lab.write(f"{ROOT_DIR}/plugins/{self.name}/volumes/{call}.{moment}", word or "")

    def calls(self):
        return calls_of(self.lab, self.name)

    def refusals(self):
        return [each for each in self.calls() if each.get("error", "as asked") != "as asked"]


def calls_of(lab, name):
    """Those about volumes."""
    lines = lab.log(name).split("\n")[:-1]
    entries = (json.loads(line) for line in lines if line.startswith("{"))
    return [each for each in entries if "volumeId" in each["request"]]


def leftovers(lab):
    """The mounts, records and loop devices of volumes."""
    table = lab.path("/proc/1/mountinfo").read_text().splitlines()
    found = [point for line in table if "csi" in (point := line.split()[4]) or "volumeDevices" in point]
    plugins = lab.path(f"{ROOT_DIR}/plugins/kubernetes.io")
    if not found:
        found = [str(path) for path in plugins.rglob("*") if not path.is_dir()]
    return found or [device for device in loop_devices(lab) if "/volumes/" in device]


def loop_devices(lab):
    """The files that back them."""
    files = (path for path in lab.path(f"{ROOT_DIR}/plugins").glob("*/volumes/*.img"))
    inside = [str(Path("/", *path.parts[4:])) for path in files]
    return [path for path in inside if lab.run("losetup", "--associated", path).stdout]
