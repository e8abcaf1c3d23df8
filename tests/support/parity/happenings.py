"""The kinds of Happening, with their arguments. steering.py says how containers must be written for them.

To a pod (PodCase.happenings):

    exit          container, code           a steered container, of any sort, exits with that code (0 to 255)
    probe         container, probe, passes  its "readiness" or "liveness" probe fails, or passes again.
                                            A restart makes it pass again
    image         container, image          spec.containers or spec.initContainers gets another image
    resize        container, resources      {"requests": ..., "limits": ...}, merged in by the subresource
    patch         patch                     a strategic merge patch: labels, activeDeadlineSeconds...
    edit          resource, name, data      "configmaps" or "secrets": `data` is merged in, and null removes a
                                            key. A Secret's values are base64. A missing object is created
    evict                                   through the eviction subresource, as `kubectl drain` does
    overfill      container, path, bytes    writes a file there, to pass a limit on storage and be evicted
    delete        [grace]                   gracePeriodSeconds; 0 is a forced deletion
    kill_sandbox                            SIGKILL to the sandbox's process
    debug         container                 adds this ephemeral container; see `debug_container`

To the node (Batch.happenings):

    restart_agent    [signal]               "TERM", or "KILL"
    restart_runtime  [signal]               the same

A happening that does not apply (the container is not running, the pod is gone, the API server refuses the
change) is skipped, and that is part of what is compared. So any sequence is legal.

A case has settled when the agent has answered the happening and nothing more is under way. Keep that short:
grace periods of at most 5 s for containers that ignore SIGTERM, probes with periods of 1 to 3 s, and at most
two restarts of one container, since the second already waits 10 s. A container that waits for ever (no image,
no key, no volume) or that can never start is fine.
"""

import signal

from tests.support.parity import pod_view, steering
from tests.support.parity.processes import Task, tasks_of


def debug_container(name="debugger", target=None, image=steering.BUSYBOX):
    """As `kubectl debug --profile=general -it` makes it, but steered."""
    container = {
        "name": name,
        "image": image,
        "command": steering.command(),
        "stdin": True,
        "tty": True,
        "terminationMessagePolicy": "File",
        "securityContext": {"capabilities": {"add": ["SYS_PTRACE"]}},
    }
    return container | ({"targetContainerName": target} if target else {})


class Skipped(Exception):
    """Says why a happening does not apply."""


# Each of these does its happening to a CasePlay. It may return a condition: that the agent has answered.


def _exit(play, container, code):
    task = _steered_task(play, container)
    task.exit(code)
    return _has_stopped(play, {task.id})


def _probe(play, container, probe, passes):
    _steered_task(play, container).set_probe(probe, passes)


def _image(play, container, image):
    old = _container(play, container)
    play.call("PATCH", play.path, {"spec": {old.sort: [{"name": container, "image": image}]}})
    is_replaced = old.state == "running" and image != old.spec["image"]
    if old.state == "waiting":
        play.expect_retry()
    return _has_stopped(play, {old.status["containerID"]} if is_replaced else set())


def _resize(play, container, resources):
    old = _container(play, container)
    change = {"spec": {old.sort: [{"name": container, "resources": resources}]}}
    new = pod_view.containers(play.call("PATCH", f"{play.path}/resize", change))[container]

    def is_answered():
        now, conditions = _container(play, container), pod_view.conditions(play.pod)
        if in_progress := conditions.get("PodResizeInProgress"):
            return in_progress.get("reason") == "Error"
        return "PodResizePending" in conditions or now.status.get("resources") != old.status.get("resources")

    return is_answered if old.state == "running" and new.spec != old.spec else None


def _patch(play, patch):
    play.call("PATCH", play.path, patch)


def _edit(play, resource, name, data):
    folder = f"/api/v1/namespaces/{play.case.name}/{resource}"
    old = play.cluster.get(f"{folder}/{name}")
    changed = {key for key, value in data.items() if (old or {}).get("data", {}).get(key) != value}
    volumes = [one for one in play.pod["spec"].get("volumes", []) if _shows(one, resource, name, changed)]
    links = [link for volume in volumes for link in play.folder.glob(f"volumes/*/{volume['name']}/..data")]
    stale, seen = [link.with_name(str(link.readlink())) for link in links], len(play.events)
    if old:
        play.call("PATCH", f"{folder}/{name}", {"data": data})
    else:
        given = {key: value for key, value in data.items() if value is not None}
        play.call("POST", folder, {"metadata": {"name": name}, "data": given})
    play.expect_retry()

    def is_answered():
        has_failed = any(event["reason"] == "FailedMount" for event in play.events[seen:])
        return has_failed or pod_view.has_ended(play.pod) or not any(files.exists() for files in stale)

    return is_answered


def _shows(volume, resource, name, keys):
    field = {"configmaps": "configMap", "secrets": "secret"}[resource]
    for source in [volume, *volume.get("projected", {}).get("sources", [])]:
        said = source.get(field, {})
        wanted = {item["key"] for item in said.get("items", [])} or keys
        if name == said.get("name", said.get("secretName")) and wanted & keys:
            return True
    return False


def _evict(play):
    eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": play.pod_name}}
    play.call("POST", f"{play.path}/eviction", eviction)
    return lambda: "deletionTimestamp" in play.pod["metadata"]


def _overfill(play, container, path, bytes):
    task = _steered_task(play, container)
    if task.run("sh", "-c", f'head -c {bytes:d} /dev/zero >"$0"', path).returncode:
        raise Skipped("cannot write there")
    return lambda: pod_view.has_ended(play.pod)


def _delete(play, grace=None):
    play.call("DELETE", play.path, {"apiVersion": "v1", "kind": "DeleteOptions", "gracePeriodSeconds": grace})
    return lambda: "deletionTimestamp" in play.pod["metadata"]


def _kill_sandbox(play):
    sandboxes = tasks_of(play.lab, play.uid, "sandbox")
    if not sandboxes:
        raise Skipped("no sandbox runs")
    have_stopped = _has_stopped(play, pod_view.running_ids(play.pod))
    sandboxes[0].send_signal(signal.SIGKILL)

    def is_replaced():
        return any(task.id != sandboxes[0].id for task in tasks_of(play.lab, play.uid, "sandbox"))

    return lambda: pod_view.has_ended(play.pod) or (have_stopped() and is_replaced())


def _debug(play, container):
    play.call("PATCH", f"{play.path}/ephemeralcontainers", {"spec": {"ephemeralContainers": [container]}})


def _container(play, name):
    if found := pod_view.containers(play.pod).get(name):
        return found
    raise Skipped("no such container")


def _steered_task(play, name):
    container = _container(play, name)
    if container.is_steered and container.state == "running" and name not in play.crashing:
        task = Task(play.lab, container.status["containerID"])
        if task.is_alive and task.is_listening:
            return task
    raise Skipped("the container does not run")


def _has_stopped(play, ids):
    bare = {one.rpartition("/")[2] for one in ids}
    return lambda: not any(one.rpartition("/")[2] in bare for one in pod_view.running_ids(play.pod))


def _restart_agent(side, signal="TERM"):
    side.kill() if signal == "KILL" else side.stop()
    side.start()


def _restart_runtime(side, signal="TERM"):
    side.lab.containerd.kill() if signal == "KILL" else side.lab.containerd.stop()
    side.lab.start_containerd()


def _by_kind(*functions):
    return {function.__name__.removeprefix("_"): function for function in functions}


TO_A_POD = _by_kind(
    _exit, _probe, _image, _resize, _patch, _edit, _evict, _overfill, _delete, _kill_sandbox, _debug
)
TO_THE_NODE = _by_kind(_restart_agent, _restart_runtime)
