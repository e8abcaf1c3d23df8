"""What must come to hold once the faults have stopped. Each check yields what does not hold yet."""

import base64
from collections import Counter

import msgspec

from tests.support.faults.simulated.huge_pages import OUT_OF_PAGES
from tests.support.faults.simulated.reserved_cgroups import RESERVED_CGROUPS
from tests.support.faults.simulated.safety import FINAL, FOREIGN_FILES, LOG_LINKS, POD_FOLDERS, POD_LOGS
from tests.support.faults.simulated.seams import TEMPORARY
from tests.support.faults.simulated.workload import JOBS, NAMESPACE, PODS, SERVERS

_CONTAINER_LISTS = ("initContainers", "containers", "ephemeralContainers")
_STATUS_LISTS = ("initContainerStatuses", "containerStatuses", "ephemeralContainerStatuses")
_QOS_CGROUPS = ("/kubepods", "/kubepods/burstable", "/kubepods/besteffort", "/kubepods/besteffort/podforeign")


def unsettled(node, calm_since):
    """Every wanted pod is as its spec says and is shown so, and nothing else runs."""
    if not node.agent:
        yield "the agent is not running"
        return
    wanted = dict(node.workload.wanted())
    for run in node.safety.running():
        if node.safety.pod_of(run.sandbox) not in wanted:
            yield f"{node.describe(run.id)} runs, and is not wanted"
    statuses = shown_statuses(node)
    for pod in statuses:
        if pod not in wanted:
            yield f"{pod.name} is still shown"
    for pod, spec in wanted.items():
        if pod not in statuses:
            yield f"{pod.name} is not shown"
        else:
            for lack in _pod_lacks(node, pod, spec, statuses[pod], calm_since):
                yield f"{pod.name}: {lack}\n{statuses[pod]}"
    if node.api:
        yield from _node_lacks(node)
    for feature in node.features:
        yield from feature.unsettled()


def leaked(node, idle_tasks):
    """With no pod wanted, nothing is left of any."""
    files, safety = node.host.files, node.safety
    yield from unsettled(node, 0)
    for feature in node.features:
        yield from feature.leaked()
    for sandboxes in safety.sandboxes.values():
        yield from (
            f"the sandbox {node.describe(each.id)} is left" for each in sandboxes if node.runtime.has(each.id)
        )
    yield from (f"the mount {path} is left" for path in node.host.mounts.under(POD_FOLDERS))
    yield from (
        f"the cgroup {path} is left"
        for path in node.host.machine.cgroups
        if path not in (*_QOS_CGROUPS, *RESERVED_CGROUPS)
    )
    for folder in (POD_FOLDERS, POD_LOGS, LOG_LINKS):
        for name in files.names(folder):
            path = f"{folder}/{name}"
            is_foreign = any(f"{each}/".startswith(f"{path}/") for each in FOREIGN_FILES)
            is_bare = (
                name in safety.bare_folders
                and folder == POD_FOLDERS
                and set(files.names(path)) <= {TEMPORARY}
            )
            if not (is_foreign or is_bare or name == TEMPORARY):
                yield f"{path} is left"
    if node.settings.image_gc.maximum_age and node.runtime.has(safety.unused_image):
        yield "an image that was never used is left"
    yield from (f"a task is left: {name}" for name in sorted(tasks_of(node) - idle_tasks))


def tasks_of(node):
    """Without the loops for claims and iSCSI disks: they start if there may be any, and rightly stay."""
    tasks = (task for task in node.process.tasks if task.get_name() not in ("resource-claims", "iscsi"))
    return Counter(task.get_coro().__qualname__ for task in tasks)


def shown_statuses(node):
    """By pod, as a user sees them: from the API server if there is one, else from /pods."""
    if node.api:
        return {node.workload.of(item["metadata"]["labels"]): item["status"] for item in node.api.items(PODS)}
    views = node.agent.core.manager.pods() if node.agent else ()
    return {
        node.workload.of(view.pod.metadata.labels): msgspec.to_builtins(view.status)
        for view in views
        if not view.terminating
    }


def container_statuses(status):
    return {each["name"]: each for field in _STATUS_LISTS for each in status.get(field, ())}


def _pod_lacks(node, pod, spec, status, calm_since):
    safety, phase = node.safety, status["phase"]
    safety.shown(pod, phase, status.get("reason", ""))
    sandboxes = [each for each in safety.sandboxes[pod] if each.ready]
    if any(each.ips and not each.ready for each in safety.sandboxes[pod]):
        yield "a dead sandbox holds its address"
    elif phase in FINAL:
        uids = {each.config.uid for each in safety.sandboxes[pod]}
        held = [*node.host.machine.cgroups, *node.host.mounts.under(POD_FOLDERS)]
        if sandboxes or any(uid in path for uid in uids for path in held):
            yield "it has ended, and holds a sandbox, a mount or a cgroup"
        if (
            pod.is_static
            and status.get("reason") == OUT_OF_PAGES
            and not node.huge_pages.has_no_room_for(pod)
        ):
            yield "it is still refused, though there are enough huge pages"
    elif phase != "Running" or len(sandboxes) != 1 or "activeDeadlineSeconds" in spec:
        yield f"it is {phase}, with {len(sandboxes)} sandboxes"
    elif status.get("podIP") != sandboxes[0].ips[0]:
        yield "its address is not shown"
    else:
        yield from _containers_lack(node, pod, spec, status, calm_since)


def _containers_lack(node, pod, spec, status, calm_since):
    safety, goes_on = node.safety, False
    shown = container_statuses(status)
    for container in (each for group in _CONTAINER_LISTS for each in spec.get(group, ())):
        name = container["name"]
        runs = safety.runs[pod, name]
        if not (runs := [run for run in runs if node.runtime.has(run.id)] or runs):
            yield f"{name} has not been made"
            return
        last = max(reversed(runs), key=lambda run: run.config.attempt)
        is_once = name == "debugger" or (name != "sidecar" and pod.policy == "Never")
        is_done = name == "init" or (name in JOBS and pod.policy == "OnFailure")
        # If the disk has lost that the agent stopped it, its exit with 0 passes for success.
        is_done |= pod.policy == "OnFailure" and safety.is_forgotten(last) and safety.has_succeeded(last)
        if last.state == "exited" and (is_once or (is_done and safety.has_succeeded(last))):
            end = shown.get(name, {}).get("state", {}).get("terminated", {})
            if end.get("exitCode") != last.status().exit_code:
                yield f"the end of {name} is not shown"
        elif name in SERVERS:
            yield from _server_lacks(node, container, last, shown.get(name, {}))
            goes_on |= name != "sidecar"
        elif is_once or is_done or safety.started_at.get(last.id, 0) < calm_since:
            yield f"{name} has yet to {'end' if is_once or is_done else 'be started again'}"
        else:
            goes_on = True
    if not goes_on:
        yield "its work has ended, and its phase has not"


def _server_lacks(node, container, run, status):
    name = container["name"]
    if run.state != "running" or not run.sandbox.ready or run.config.image != container["image"]:
        yield f"{name} does not run its image"
        return
    if not (status.get("ready") and status["containerID"].endswith(run.id) and "running" in status["state"]):
        yield f"{name} is not shown as running and ready"
    elif status["restartCount"] != run.config.attempt:
        yield f"the restartCount of {name} is not its attempt"
    limit = container.get("resources", {}).get("limits", {}).get("memory", "0Mi")
    if run.config.resources.memory_limit != int(limit.removesuffix("Mi")) << 20:
        yield f"{name} does not have its memory limit"
    if not (log := node.host.files.info(run.log.path)) or log.size >= node.settings.logs.max_size:
        yield f"the log of {name} is missing, or has not been rotated"
    for mount in run.config.mounts:
        if mount.container_path in ("/configmaps", "/secrets") and "subpaths" not in mount.host_path:
            text = node.api.get(f"{NAMESPACE}{mount.container_path}/shared")["data"]["key"].encode()
            wanted = base64.b64decode(text) if mount.container_path == "/secrets" else text
            file = f"{mount.host_path}/key"
            if not node.host.files.info(file) or node.host.files.read(file) != wanted:
                yield f"{mount.container_path} of {name} is not current"


def _node_lacks(node):
    found = node.api.get(f"/api/v1/nodes/{node.settings.node_name}") or {}
    conditions = {each["type"]: each["status"] for each in found.get("status", {}).get("conditions", ())}
    if (conditions.get("Ready"), conditions.get("DiskPressure")) != ("True", "False"):
        yield f"the Node is not ready and free of pressure: {conditions}"
    elif found["status"]["nodeInfo"]["bootID"] != node.clock.boot_id:
        yield "the Node shows an earlier boot"
