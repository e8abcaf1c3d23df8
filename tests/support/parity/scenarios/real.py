"""Plays a scenario to the real kubelet, in real time, on disks and images of the scenario's sizes."""

import contextlib
import json
import os
import re
import threading
import time
from functools import partial

from nodeagent.lab.blueprint import BUSYBOX_IMAGE
from nodeagent.lab.images import Padding
from nodeagent.testing import pod, wait_until
from nodeagent.testing.kube import DEFAULT
from tests.support.filling import IMAGES, NODE, leave
from tests.support.lab import MIB
from tests.support.parity.scenarios.results import Loss, Result
from tests.support.parity.side import KUBELET, started

REGISTRY = "localhost:5000/"
LATEST = 3  # seconds by which a step may miss its time
_FIRST_READING = "Eviction manager: starting control loop"
_SETTING_UP = threading.Semaphore(2)  # more at once would starve the labs that are being timed


def play_on_kubelet(scenario, keep_log):
    """`keep_log` is given the kubelet's log."""
    _check_playable(scenario)
    disks = scenario.machine.disks
    options = {"image_disk": _gross(disks[scenario.machine.image_disk].size)}
    if "imageDisk" in disks:
        options["node_disk"] = _gross(disks["disk"].size)
    with contextlib.ExitStack() as held:
        with _SETTING_UP:
            has_cluster = not all(run.static for run in scenario.pods)
            node = RealNode(scenario, held.enter_context(started(KUBELET, has_cluster, **options)))
            node.furnish()
            node.start()
        held.callback(lambda: keep_log(node.side.log))
        return node.play()


def _check_playable(scenario):
    assert scenario.machine.layout != "split-image", "containerd has no split layout"
    for name, image in scenario.images.items():
        if name != scenario.machine.sandbox_image:
            assert name.startswith(REGISTRY), f"{name} is not in the lab's registry, {REGISTRY}"
            assert all(each.unpacked == each.size for each in image.layers), "set unpackFactor to 1"
            assert not (image.pinned or image.aliases or image.failing or image.pull_seconds), name
    for run in scenario.pods:
        assert not (run.replace or run.priority), f"{run.name}: a lab has no controllers and no classes"
        assert not (run.behaviour.write_growth or run.behaviour.memory_growth), f"{run.name} may not grow"
        assert not run.finishes or len(run.images) == 1, f"{run.name}: its sidecars would not finish"


def _gross(capacity):
    """ext4 takes a 64th for inodes, and 16 MiB for the journal of a disk from 128 MiB to 1 GiB."""
    return (capacity + 16 * MIB) * 64 // 63


class RealNode:
    def __init__(self, scenario, side):
        self.scenario, self.side, self.lab = scenario, side, side.lab
        self._folders = {"disk": NODE, scenario.machine.image_disk: IMAGES}
        self._names = {}  # by image ID
        self._removals_for_age = 0

    def furnish(self):
        scenario, registry = self.scenario, self.lab.start_registry()
        self.lab.ask(lambda runtime: runtime.remove_image(BUSYBOX_IMAGE))
        present = set()
        for name, image in scenario.images.items():
            if name != scenario.machine.sandbox_image:
                padding = [Padding(layer.size, layer.name) for layer in image.layers]
                built = registry.push(name.removeprefix(REGISTRY), padding=padding)
                self._names[built.id] = name
                if image.present:
                    self.lab.import_image(built)
            present.update(image.layers * image.present)
        for name, wanted in scenario.machine.disks.items():
            disk = os.statvfs(self.lab.path(self._folders[name]))
            assert abs(disk.f_blocks * disk.f_frsize - wanted.size) < wanted.size / 200, disk
            images = sum(2 * layer.size for layer in present) * (name == scenario.machine.image_disk)
            leave(self.lab, self._folders[name], wanted.size - wanted.used - images)

    def start(self):
        root = NODE if "imageDisk" in self.scenario.machine.disks else f"{IMAGES}/kubelet"
        lives = len(self._logged(_FIRST_READING)) if self.side.process else 0
        settings = self.scenario.settings.document.value
        # The machine's memory is shared, so the scenario's stands in as the limit of the pods' cgroup.
        memory, machine = (
            self.scenario.machine.memory,
            os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"),
        )
        reserved = f"--system-reserved=memory={max(0, machine - memory.size + memory.used)}"
        self.side.spawn("--logging-format=json", f"--root-dir={root}", reserved, settings=settings)
        wait_until(lambda: len(self._logged(_FIRST_READING)) > lives, "the kubelet to start", 120)

    def stop(self):
        counter = r'^kubelet_image_garbage_collected_total\{reason="age"\} (\d+)'
        self._removals_for_age += sum(map(int, re.findall(counter, self.side.get("/metrics").text, re.M)))
        self.side.stop()

    def play(self):
        began = self._logged(_FIRST_READING)[0]["ts"] / 1000
        for at, step in sorted(self._steps(), key=lambda each: each[0]):
            if at <= self.scenario.duration:
                time.sleep(max(0, began + at - time.time()))
                late = time.time() - began - at
                assert late < LATEST or at == 0, f"the machine is too busy: {late:.0f} s late at {at:g} s"
                step()
        self.stop()
        removals = self._logged("Removing image to free bytes")
        evictions = self._logged("Eviction manager: pod is evicted successfully")
        found = [(each["ts"], "removed", self._names[each["imageID"]]) for each in removals]
        found += [(each["ts"], "evicted", each["pod"]["name"]) for each in evictions]
        losses = [Loss(round(ts / 1000 - began), what, name) for ts, what, name in sorted(found)]
        return Result(losses, self._removals_for_age)

    def _steps(self):
        scenario = self.scenario
        for run in scenario.pods:
            yield run.start, partial(self._bring, run)
            if run.end < scenario.duration:
                yield run.end, partial(self._delete, run)
        for number, files in enumerate(scenario.files):
            path = self.lab.path(f"{self._folders[files.disk]}/files-{number}")
            yield files.start, partial(_allocate, path, files.size)
            if files.end < scenario.duration:
                yield files.end, path.unlink
        for restart in scenario.restarts:
            yield restart.at, self.stop
            yield restart.at + restart.down, self.start
        yield scenario.duration, lambda: None

    def _bring(self, run):
        does = run.behaviour
        holding = f"dd if=/dev/zero bs={does.memory} count=1"  # it cannot get rid of its buffer
        script = f"head -c {does.written} /dev/zero > /data; {holding} | sleep {does.exit_after or 86400:.0f}"
        containers = [
            pod(run.name, container={"name": name, "image": image})["spec"]["containers"][0]
            for name, image in run.images.items()
        ]
        main = containers[0] | {"resources": run.resources}
        del main["command"]
        manifest = pod(run.name, f"{script}; exit {does.exit_code}", main, automountServiceAccountToken=False)
        manifest["spec"]["containers"] += containers[1:]
        if run.finishes:
            manifest["spec"]["restartPolicy"] = "Never"
        if run.static:
            self.lab.add_manifest(run.name, manifest)
        else:
            self.side.cluster.run_pod(manifest)

    def _delete(self, run):
        if run.static:
            self.lab.remove_manifest(run.name)
        else:
            self.side.cluster.delete(f"{DEFAULT}/pods/{run.name}")

    def _logged(self, message):
        lines = self.side.log.split("\n")[:-1]
        return [json.loads(line) for line in lines if f'"msg":"{message}"' in line]


def _allocate(path, size):
    with path.open("wb") as file:
        os.posix_fallocate(file.fileno(), 0, size)
