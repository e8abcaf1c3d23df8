"""Demos of the section "Eviction". Only a lab's loop-mounted disks are filled."""

import os
import re

from nodeagent.lab.images import Padding
from nodeagent.testing import pod, wait_until
from tests.support.faults.injuries import frozen_shim
from tests.support.filling import IMAGES, NODE, cue, is_evicted, leave, on_cue, settings, write
from tests.support.lab import MIB
from tests.support.parity.demos import Shared, alone
from tests.support.parity.demos.looking import (
    PATIENCE,
    api_pod,
    container_ids,
    events,
    happens,
    join,
    node_has,
    output,
    run_pods,
    run_static,
    static_pod,
    wait_for_output,
)

two_disks = {"image_disk": 128 * MIB, "node_disk": 64 * MIB}
QUICK = {"volumeStatsAggPeriod": "2s", "nodeStatusUpdateFrequency": "1s"}
limits = Shared(settings=settings({}, **QUICK), **two_disks)


def _soft(thresholds, grace):
    return {"evictionSoft": thresholds, "evictionSoftGracePeriod": dict.fromkeys(thresholds, grace)}


def _cued(side, *manifests):
    """Runs pods of `on_cue`, whose scripts end with `echo done`."""
    run_pods(side, *manifests)
    for name in (each["metadata"]["name"] for each in manifests):
        cue(side.lab, name)
        wait_for_output(side, name, "done")


def _writer(name, path, mebibytes):
    return on_cue(name, f"{write(path, mebibytes)}; echo done")


def _pod_stats(side, name):
    pods = side.get("/stats/summary").json().get("pods") or ()
    return next((each for each in pods if each["podRef"]["name"] == name), {})


def _wait_until_measured(side, name, mebibytes):
    def is_measured():
        return _pod_stats(side, name).get("ephemeral-storage", {}).get("usedBytes", 0) >= mebibytes * MIB

    wait_until(is_measured, f"the usage of {name} to be known", PATIENCE)


def _is_told_to_go(side, name):
    return bool(events(side, name, "Evicted"))


def _first_evicted(side, *names, within=PATIENCE):
    """Or None. Event names end in the time, in nanoseconds."""
    happens(lambda: any(_is_told_to_go(side, name) for name in names), within)
    found = [event["metadata"]["name"] for name in names for event in events(side, name, "Evicted")]
    return min(found, key=lambda event: event.split(".")[1]).split(".")[0] if found else None


def _wait_for_calm(side):
    wait_until(lambda: not node_has(side, "DiskPressure"), "the pressure to end", PATIENCE)


@alone(**two_disks)
def signals(side):
    """The disk fills just after a reading: the one that ended the last pressure."""
    join(side, settings=settings({"nodefs.available": "20Mi"}, **QUICK))
    noticed = []
    for _ in range(3):
        leave(side.lab, NODE, 10 * MIB)
        noticed.append(happens(lambda: node_has(side, "DiskPressure"), 7))
        wait_until(lambda: node_has(side, "DiskPressure"), "the pressure", PATIENCE)
        side.lab.path(f"{NODE}/filler").unlink()
        _wait_for_calm(side)
    return {"noticed within 7 s": all(noticed[1:])}


@alone(cluster=False, **two_disks)
def static(side):
    run_static(side.start(settings=settings({"nodefs.available": "20Mi"})), pod("web"))
    leave(side.lab, NODE, 10 * MIB)
    happens(lambda: is_evicted(static_pod(side, "web")), 40)
    return static_pod(side, "web")["status"]["phase"]


def _add_spares(side, count):
    names = {f"localhost/spare-{number}:1" for number in range(count)}
    for name in names:
        side.lab.add_image(name, padding=[Padding(4 * MIB, name)])
    return names


@alone(**two_disks)
def images(side):
    """One image is enough."""
    spares = _add_spares(side, 3)
    join(side, settings=settings({"imagefs.available": "30Mi"}, **QUICK))
    run_pods(side, pod("web"))
    leave(side.lab, IMAGES, 28 * MIB)
    wait_until(lambda: spares - side.lab.image_names(), "an image to go", PATIENCE)
    _wait_for_calm(side)
    happens(lambda: not spares & side.lab.image_names(), 10)
    return {"of 3 unused images, left": len(spares & side.lab.image_names())}


@alone(**two_disks)
def after_reclaiming(side):
    """Images relieve one disk. The other is within a soft threshold's hour of grace."""
    spares = _add_spares(side, 3)
    soft = _soft({"nodefs.available": "20Mi"}, "1h")
    join(side, settings=settings({"imagefs.available": "30Mi"}, **soft, **QUICK))
    run_pods(side, pod("web"))
    leave(side.lab, NODE, 10 * MIB)
    leave(side.lab, IMAGES, 28 * MIB)
    wait_until(lambda: spares - side.lab.image_names(), "an image to go", PATIENCE)
    return {"evicted": _first_evicted(side, "web", within=30)}


@alone(**two_disks)
def dead_containers(side):
    join(side, settings=settings({"imagefs.available": "30Mi"}, **QUICK))
    init = pod("init", write("/data", 30), {"name": "init"})["spec"]["containers"]
    run_pods(side, pod("culprit", initContainers=init))
    _cued(side, _writer("other", "/data", 4))
    _wait_until_measured(side, "other", 4)
    leave(side.lab, IMAGES, 28 * MIB)
    evicted = _first_evicted(side, "culprit", "other", within=50)
    return {"evicted": evicted, "the dead container stays": len(container_ids(side, "culprit")) == 2}


@alone(**two_disks)
def unmeasured(side):
    join(side, settings=settings({"imagefs.available": "30Mi"}, **QUICK))
    run_pods(side, pod("frozen"))
    _cued(side, _writer("hog", "/data", 20))
    _wait_until_measured(side, "hog", 20)
    with frozen_shim(side.lab, *container_ids(side, "frozen", "sandbox")):
        leave(side.lab, IMAGES, 20 * MIB)
        return {"evicted": _first_evicted(side, "frozen", "hog", within=100)}


_THREADS = """import threading, time
for _ in range(60): threading.Thread(target=time.sleep, args=[86400], daemon=True).start()
print("done", flush=True)
time.sleep(86400)"""


@alone()
def pids(side):
    """The lab is shown a lower pid_max than the machine has, so nothing need be used up."""
    folders = [path for path in ("/usr", "/lib", "/lib64") if os.path.exists(path)]
    python = {
        "command": ["/usr/bin/python3", "-c", _THREADS],
        "volumeMounts": [{"name": path[1:], "mountPath": path, "readOnly": True} for path in folders],
    }
    volumes = [{"name": path[1:], "hostPath": {"path": path}} for path in folders]
    pid_max = side.lab.write("/run/pid_max", "4000000\n")
    side.lab.run("mount", "--bind", "/run/pid_max", "/proc/sys/kernel/pid_max")
    join(side, settings=settings({"pid.available": "10000"}))
    run_pods(side, pod("60-threads", container=python, volumes=volumes))
    wait_for_output(side, "60-threads", "done")
    _cued(side, on_cue("10-processes", "for i in $(seq 10); do sleep 86400 & done; echo done"))
    names = "60-threads", "10-processes"

    def count(name):
        return _pod_stats(side, name).get("process_stats", {}).get("process_count", 0)

    wait_until(lambda: count("60-threads") and count("10-processes") >= 10, "the counts", PATIENCE)
    with pid_max.open("r+") as file:
        file.write("0010000")
    return {"evicted": _first_evicted(side, *names)}


@alone(**two_disks)
def logs(side):
    """The logs are not on the disk of --root-dir."""
    join(side, settings=settings({"nodefs.available": "20Mi"}, **QUICK))
    talker = on_cue("talker", "yes $(printf %0999d 0) | head -n 7000; echo done")
    _cued(side, talker, _writer("writer", "/scratch/data", 4))
    _wait_until_measured(side, "talker", 6)
    _wait_until_measured(side, "writer", 4)
    leave(side.lab, NODE, 18 * MIB)
    return {"evicted": _first_evicted(side, "talker", "writer")}


def _limit(size):
    return {"resources": {"limits": {"ephemeral-storage": size}}}


@limits
def storage_limits(side):
    """A roomy second container keeps each pod under the sum of its limits."""
    roomy = pod("roomy", container={"name": "roomy"} | _limit("8Mi"))["spec"]["containers"]
    talk = "yes $(printf %0999d 0) | head -n 3000"
    scripts = {"layer": write("/data", 3), "sidecar-log": talk, "log": talk}
    pods = {name: on_cue(name, script, _limit("1Mi")) for name, script in scripts.items()}
    spec = pods["sidecar-log"]["spec"]
    spec["initContainers"] = [spec["containers"].pop() | {"restartPolicy": "Always"}]
    for each in pods.values():
        each["spec"]["containers"] += roomy
    run_pods(side, *pods.values())
    for name in pods:
        cue(side.lab, name)
    wait_until(lambda: _is_told_to_go(side, "log"), "the plain case", PATIENCE)
    happens(lambda: all(_is_told_to_go(side, name) for name in pods), 40)
    return {"evicted": [name for name in pods if _is_told_to_go(side, name)]}


@limits
def evicted_status(side):
    """The kubelet races with its own clean-up, so there are several pods. Each exits with 7."""
    sidecar = pod("sidecar", container={"name": "sidecar", "restartPolicy": "Always"})["spec"]["containers"]
    names = [f"exits-{number}" for number in range(4)]
    for name in names:
        manifest = on_cue(
            name, write("/scratch/data", 2), volume={"sizeLimit": "1Mi"}, initContainers=sidecar
        )
        command = manifest["spec"]["containers"][0]["command"]
        command[-1] = command[-1].replace("exit 0", "exit 7")
        run_pods(side, manifest)
        cue(side.lab, name)

    def statuses():
        return [api_pod(side, name)["status"] for name in names]

    wait_until(lambda: all(each["phase"] == "Failed" for each in statuses()), "the evictions", PATIENCE)
    wait_until(lambda: not any(container_ids(side, name) for name in names), "their removal", PATIENCE)
    before = statuses()
    happens(lambda: statuses() != before, 15)
    ends = [each["containerStatuses"][0]["state"].get("terminated", {}) for each in statuses()]
    conditions = {(each["type"], each["status"]) for status in statuses() for each in status["conditions"]}
    is_lost = any(end.get("reason") == "ContainerStatusUnknown" for end in ends)
    return {
        "exit": {"any is unknown": is_lost, "all are 7": all(end.get("exitCode") == 7 for end in ends)},
        "initialized": {"any is False": ("Initialized", "False") in conditions},
    }


@alone(**two_disks)
def hard_during_soft(side):
    soft = _soft({"nodefs.available": "30Mi"}, "1s") | {"evictionMaxPodGracePeriod": 90}
    join(side, settings=settings({"nodefs.available": "10Mi"}, **soft, **QUICK))
    deaf = {"command": ["sh", "-c", "trap 'echo asked' TERM; while :; do sleep 0.3; done"]}
    run_pods(side, pod("slow", container=deaf, terminationGracePeriodSeconds=90))
    leave(side.lab, NODE, 20 * MIB)
    wait_until(lambda: "asked" in output(side, "slow"), "its grace period to begin", PATIENCE)
    leave(side.lab, NODE, 5 * MIB)
    return {"stopped within 40 s": happens(lambda: is_evicted(api_pod(side, "slow")), 40)}


@alone(**two_disks)
def restart(side):
    """Whether the pods or the pressure are known first is a race, so it is run several times."""
    join(side, settings=settings({}, **_soft({"nodefs.available": "30Mi"}, "1h"), **QUICK))
    run_pods(side, pod("web"))
    leave(side.lab, NODE, 20 * MIB)
    wait_until(lambda: node_has(side, "DiskPressure"), "the pressure", PATIENCE)
    for _ in range(8):
        side.stop()
        side.start()
        if happens(lambda: _is_told_to_go(side, "web"), 8):
            break
    is_stopped = happens(lambda: api_pod(side, "web")["status"]["phase"] != "Running", 20)
    return {"refused": _is_told_to_go(side, "web"), "stopped": is_stopped}


def _without_figures(text):
    return re.sub(r"[0-9][0-9.]*(Ki|Mi| ?[KM]iB)?", "N", text).strip()


@alone(**two_disks)
def message(side):
    join(side, settings=settings({"imagefs.available": "30Mi"}, **QUICK))
    _cued(side, _writer("hog", "/data", 8))
    _wait_until_measured(side, "hog", 8)
    leave(side.lab, IMAGES, 28 * MIB)
    (event,) = wait_until(lambda: events(side, "hog", "Evicted"), "the eviction", PATIENCE)
    annotations = event["metadata"].get("annotations", {})
    return {
        "message": _without_figures(event["message"]),
        "annotations": {name: _without_figures(value) for name, value in sorted(annotations.items())},
        "node": _without_figures(events(side, "lab", "EvictionThresholdMet")[0]["message"]),
    }


@limits
def limit_messages(side):
    talk = "yes $(printf %0999d 0) | head -n 3000"
    roomy = pod("roomy", container={"name": "roomy"} | _limit("8Mi"))["spec"]["containers"]
    pods = {
        "over-volume": on_cue("over-volume", write("/scratch/data", 2), volume={"sizeLimit": "1024Ki"}),
        "over-pod": on_cue("over-pod", talk, _limit("1Mi")),
        "over-container": on_cue("over-container", talk, _limit("1M")),
    }
    pods["over-container"]["spec"]["containers"] += roomy
    run_pods(side, *pods.values())
    for name in pods:
        cue(side.lab, name)
    wait_until(lambda: all(_is_told_to_go(side, name) for name in pods), "the evictions", PATIENCE)
    messages = (events(side, name, "Evicted")[0]["message"] for name in pods)
    return [re.sub(r"[0-9.]+ ([KM]i)?B", "N", message).strip() for message in messages]
