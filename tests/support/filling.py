"""Pressure in a lab: filling its loop-mounted disks, and pods that fill them on cue."""

import os

from nodeagent.lab.blueprint import Options
from nodeagent.testing import pod
from tests.support.lab import RUNTIME

NODE, IMAGES = "/var/lib/kubelet", Options(runtime=RUNTIME).runtime_folder
SIGNALS = (
    "memory.available",
    *(f"{fs}.{what}" for fs in ("nodefs", "imagefs") for what in ("available", "inodesFree")),
)


def settings(hard, **others):
    """Only these thresholds, and no image GC, so that the machine's own disk plays no part."""
    return {
        "evictionHard": dict.fromkeys(SIGNALS, "0%") | hard,
        "evictionPressureTransitionPeriod": "1s",
        "imageGCHighThresholdPercent": 100,
        "imageMinimumGCAge": "1ms",
        "nodeagent": {"evictStaticPods": True},
    } | others


def on_cue(name, script, container=None, volume=None, **spec):
    """A pod with an emptyDir at /scratch, which runs the script once `cue` has been called."""
    mounts = [{"name": "scratch", "mountPath": "/scratch"}, {"name": "cues", "mountPath": "/cues"}]
    volumes = [
        {"name": "scratch", "emptyDir": volume or {}},
        {"name": "cues", "hostPath": {"path": "/run/cues", "type": "DirectoryOrCreate"}},
    ]
    script = f"until [ -e /cues/{name} ]; do sleep 0.3; done; {script}; sleep 86400"
    return pod(name, script, {"volumeMounts": mounts} | (container or {}), volumes=volumes, **spec)


def cue(lab, name):
    lab.write(f"/run/cues/{name}", "")


def write(path, mebibytes):
    return f"dd if=/dev/zero of={path} bs=1M count={mebibytes}"


def leave(lab, folder, available):
    disk = os.statvfs(lab.path(folder))
    with lab.path(f"{folder}/filler").open("ab") as filler:
        os.posix_fallocate(filler.fileno(), filler.tell(), disk.f_bavail * disk.f_frsize - available)


def is_evicted(pod):
    return (pod["status"].get("phase"), pod["status"].get("reason")) == ("Failed", "Evicted")


def fill(lab, folder, percent):
    disk = os.statvfs(lab.path(folder))
    size = (disk.f_bavail - disk.f_blocks * (100 - percent) // 100) * disk.f_frsize
    with lab.path(f"{folder}/filler").open("ab") as filler:
        os.posix_fallocate(filler.fileno(), filler.tell(), size)
