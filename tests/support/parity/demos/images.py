"""Demos of the section "Images". The kubelet collects every 5 minutes, so most take over five."""

import os
import time

from nodeagent.lab.blueprint import PAUSE_IMAGE
from nodeagent.lab.images import Padding
from nodeagent.testing import pod, wait_until
from tests.support.filling import IMAGES, fill
from tests.support.lab import MIB
from tests.support.parity.demos import alone
from tests.support.parity.demos.looking import PATIENCE, container_ids, events, happens, join, run_static
from tests.support.providers import provider, provider_config

ROUND = 300


def _clock():
    """`until(seconds)` lets images age until that long after this call."""
    start = time.monotonic()
    return lambda seconds: time.sleep(max(0, start + seconds - time.monotonic()))


def _fate(side, name):
    return "stays" if f"localhost/{name}:1" in side.lab.image_names() else "removed"


@alone(cluster=False)
def ages(side):
    lab = side.lab
    for name in ("idle", "brief", "wanted", "listed"):
        lab.add_image(f"localhost/{name}:1")
    # The image's user is root, so no container is ever made.
    waiting = {"image": "localhost/wanted:1", "securityContext": {"runAsNonRoot": True}}
    lab.add_manifest("waiting", pod("waiting", container=waiting))
    settings = {"imageMinimumGCAge": "1s", "imageMaximumGCAge": "220s", "imageGCHighThresholdPercent": 100}
    side.start(settings=settings | {"nodeagent": {"keepImages": ["localhost/listed:1"]}})
    until = _clock()
    until(140)
    run_static(side, pod("brief", container={"image": "localhost/brief:1"}))
    lab.remove_manifest("brief")
    wait_until(lambda: not container_ids(side, "brief-lab"), "its container to go", 130)
    lab.add_image("localhost/new:1")
    until(ROUND - 20)
    before_the_round = _fate(side, "idle")
    wait_until(lambda: _fate(side, "idle") == "removed", "the idle image to go", PATIENCE)
    until(ROUND + 20)
    return {
        "when": {"60 s past its age": before_the_round, "after 5 minutes": _fate(side, "idle")},
        **{name: _fate(side, name) for name in ("new", "brief", "wanted", "listed")},
        "told": "ImageRemoved" in side.get("/nodeagent/v1/events").text,
    }


@alone(cluster=False)
def restart(side):
    """When the second life is 5 minutes old, the image has been idle for longer than its maximum age."""
    side.lab.add_image("localhost/idle:1")
    side.start(settings={"imageMaximumGCAge": f"{ROUND + 15}s", "imageGCHighThresholdPercent": 100})
    _clock()(30)
    side.stop()
    side.start()
    happens(lambda: _fate(side, "idle") == "removed", ROUND + 10)
    return _fate(side, "idle")


@alone(cluster=False, containerd="1.6")
def sandbox_image(side):
    """containerd 1.6 does not pin an imported one."""
    side.lab.add_image("localhost/idle:1")
    settings = {"imageMinimumGCAge": "1s", "imageMaximumGCAge": "60s", "imageGCHighThresholdPercent": 100}
    run_static(side.start(settings=settings), pod("web"))
    wait_until(lambda: _fate(side, "idle") == "removed", "the idle image to go", ROUND + PATIENCE)
    return "removed" if happens(lambda: PAUSE_IMAGE not in side.lab.image_names(), 10) else "stays"


def _percent_used(side):
    disk = os.statvfs(side.lab.path(IMAGES))
    return 100 - 100 * disk.f_bavail / disk.f_blocks


@alone(cluster=False, image_disk=128 * MIB)
def freed(side):
    """Each image is listed with the large layer that all of them share."""
    names = {f"localhost/app-{number}:1" for number in range(6)}
    for name in names:
        side.lab.add_image(name, padding=[Padding(20 * MIB, "base"), Padding(2 * MIB, name)])
    run_static(side.start(settings={"imageMinimumGCAge": "1s"}), pod("web"))
    fill(side.lab, IMAGES, 90)
    wait_until(lambda: names - side.lab.image_names(), "an image to go", ROUND + PATIENCE)
    return {"down to the low mark": happens(lambda: _percent_used(side) <= 80, 20)}


@alone(cluster=False, image_disk=64 * MIB, snapshot_disk=128 * MIB)
def content_store(side):
    side.lab.add_image("localhost/idle:1", padding=[Padding(8 * MIB, "idle")])
    fill(side.lab, IMAGES, 90)
    run_static(side.start(settings={"imageMinimumGCAge": "1s"}), pod("web"))
    happens(lambda: _fate(side, "idle") == "removed", ROUND + 20)
    return _fate(side, "idle")


@alone()
def failing_provider(side):
    side.lab.write("/run/providers/bad", "#!/bin/sh\necho hunter2 >&2\nexit 1\n").chmod(0o755)
    side.lab.write("/run/providers/all.yaml", provider_config(provider("bad", "localhost:5000")))
    join(side, *(f"--image-credential-provider-{flag}=/run/providers" for flag in ("config", "bin-dir")))
    side.cluster.run_pod(pod("pulling", container={"image": "localhost:5000/absent:1"}))
    wait_until(lambda: events(side, "pulling", "Failed"), "the pull to fail", PATIENCE)
    has_event = bool(events(side, "pulling", "CredentialProviderFailed"))
    return {"logs its stderr": "hunter2" in side.log, "an Event names it": has_event}
