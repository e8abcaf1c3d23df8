"""The differences in what follows when something happens to a pod, or to the runtime under it."""

import signal
import time

from nodeagent.testing import pod, wait_until
from nodeagent.testing.kube import DEFAULT
from tests.support.parity import steering
from tests.support.parity.demos import Shared, alone
from tests.support.parity.demos.looking import (
    PATIENCE,
    api_pod,
    container_ids,
    events,
    happens,
    join,
    run_pods,
)
from tests.support.parity.demos.pod_states import (
    container_id,
    kill,
    restarts,
    set_image,
    state_of,
    status_of,
    through_cri,
    until,
)
from tests.support.parity.demos.running_pods import IN_SCRATCH, helper, shell
from tests.support.parity.generate import stage
from tests.support.parity.history import History
from tests.support.parity.inspect_node import cgroups
from tests.support.parity.pod_view import conditions, has_ended
from tests.support.parity.processes import Task

in_cluster = Shared()
OTHER_IMAGE = "localhost/busybox:2"
_NEVER_PULLED = {"image": "localhost/absent:1", "imagePullPolicy": "Never"}


def _resize(side, name, **resources):
    change = {"spec": {"containers": [{"name": "main", "resources": resources}]}}
    side.cluster.patch(f"{DEFAULT}/pods/{name}/resize", change, kind="strategic-merge")


def _with_containers(history):
    return [each for each in history.pods["default"] if "containerStatuses" in each["status"]]


@in_cluster
def changes_while_a_volume_waits(side):
    volumes = [{"name": "v", "configMap": {"name": "absent"}}]
    side.cluster.run_pod(pod("overdue", container=IN_SCRATCH, volumes=volumes))
    wait_until(lambda: events(side, "overdue", "FailedMount"), "the mount to fail", PATIENCE)
    side.cluster.patch(f"{DEFAULT}/pods/overdue", {"spec": {"activeDeadlineSeconds": 1}})
    return {"fails within 30 s": happens(lambda: has_ended(api_pod(side, "overdue")), 30)}


@in_cluster
def refused(side):
    side.cluster.run_pod(pod("misplaced", nodeSelector={"disk": "ssd"}))
    message = until(side, "misplaced", has_ended)["status"]["message"]
    set_image(side, "misplaced", OTHER_IMAGE)
    happens(lambda: state_of(api_pod(side, "misplaced")), 30)
    ended = status_of(api_pod(side, "misplaced")).get("state", {}).get("terminated", {})
    return {
        "message": {"names the label": "disk=ssd" in message},
        "changed": {"exitCode": ended.get("exitCode")},
    }


@in_cluster
def probes_after_exit(side):
    side.lab.add_image(OTHER_IMAGE)
    script = "httpd -f -p 8080 & trap 'kill $!; sleep 8; exit' TERM; wait"
    probe = {"tcpSocket": {"port": 8080}, "initialDelaySeconds": 5, "periodSeconds": 1, "timeoutSeconds": 5}
    fields = {"command": ["sh", "-c", script], "livenessProbe": probe}
    run_pods(side, pod("replaced", container=fields, terminationGracePeriodSeconds=30))
    set_image(side, "replaced", OTHER_IMAGE)
    until(side, "replaced", restarts)
    return {"Unhealthy": bool(events(side, "replaced", "Unhealthy"))}


@alone()
def exits_close_together(side):
    """Several pods, since the kubelet's look may happen to fall between the two."""
    join(side)
    history, apart = History(side.cluster), 0
    for name in "abcde":
        manifest = pod(name, restartPolicy="Never")
        manifest["spec"]["containers"].append(helper("second"))
        (found,) = run_pods(side, manifest)
        for container in ("main", "second"):
            Task(side.lab, container_id(found, container)).send_signal(signal.SIGKILL)
            time.sleep(0.2)  # the distance is what is shown
        until(side, name, has_ended)
        versions = (each for each in history.pods["default"] if each["metadata"]["name"] == name)
        apart += any(
            (state_of(each), state_of(each, "second")) == ("terminated", "running") for each in versions
        )
    return {"always shown apart": apart == 5}


@alone()
def brief_run(side):
    """The pods come at every point of the second between two of the kubelet's looks."""
    join(side)
    history = History(side.cluster)
    for tenths in range(10):
        time.sleep(tenths / 10)
        side.cluster.run_pod(pod(f"brief-{tenths}", "sleep 0.25", restartPolicy="Never"))
        until(side, f"brief-{tenths}", has_ended)
    return {"any is shown running": any(state_of(each) == "running" for each in _with_containers(history))}


@alone()
def runtime_outage(side):
    join(side)
    run_pods(
        side,
        pod("web", container={"livenessProbe": shell("true") | {"periodSeconds": 2, "timeoutSeconds": 9}}),
    )
    side.lab.containerd.stop()
    happens(lambda: events(side, "web", "Unhealthy") or events(side, "lab", "RuntimeProblem"), 40)
    return {
        "pod": bool(events(side, "web", "Unhealthy")),
        "node": bool(events(side, "lab", "RuntimeProblem")),
    }


@alone()
def infeasible_resize(side):
    join(side)
    small = {"resources": {"requests": {"cpu": "100m"}}}
    run_pods(side, pod("greedy", container=small))
    _resize(side, "greedy", requests={"cpu": "5000"})
    until(side, "greedy", lambda found: "PodResizePending" in conditions(found))
    run_pods(side, pod("next", container=small))  # which has the shares worked out anew
    values = cgroups.of_node(side.lab)["burstable"]
    return {"at their highest": values.get("cpu.shares") == "262144" or values.get("cpu.weight") == "10000"}


@alone()
def shares_of_finished_pod(side):
    """It is over before the kubelet's first update, a minute after its start."""
    join(side)
    idle = cgroups.of_node(side.lab)["burstable"]
    sized = {"resources": {"requests": {"cpu": "500m"}}}
    (found,) = run_pods(side, pod("job", container=sized, restartPolicy="Never"))
    assert cgroups.of_node(side.lab)["burstable"] != idle
    kill(side, found, "container")
    until(side, "job", has_ended)
    return {"given up within 5 s": happens(lambda: cgroups.of_node(side.lab)["burstable"] == idle, 5)}


@alone()
def resize_without_quota(side):
    def limit():
        return status_of(api_pod(side, "web"))["resources"]["limits"]["cpu"]

    join(side, settings={"cpuCFSQuota": False})
    run_pods(side, pod("web", container={"resources": {"limits": {"cpu": "250m"}}}))
    _resize(side, "web", limits={"cpu": "500m"})
    happens(lambda: limit() != "250m", 20)
    return limit()


@alone()
def memory_lowered_at_once(side):
    """Several pods, since the kubelet's figures may happen to be there in time."""
    join(side)
    history = History(side.cluster)
    for name in "abcde":
        (found,) = run_pods(side, pod(name, container={"resources": {"limits": {"memory": "96Mi"}}}))
        kill(side, found, "container")
        until(side, name, restarts)
        _resize(side, name, requests={"memory": "64Mi"}, limits={"memory": "64Mi"})
        until(side, name, lambda found: "96Mi" not in str(status_of(found)))
    shown = (conditions(each).get("PodResizeInProgress", {}) for each in _with_containers(history))
    return {"Error": any("memory usage" in each.get("message", "") for each in shown)}


@in_cluster
def resize_at_rest(side):
    def quota():
        values = cgroups.of_pod(side.lab, uid)
        return int((values.get("cpu.cfs_quota_us") or values["cpu.max"]).split()[0])

    sized = _NEVER_PULLED | {"resources": {"requests": {"cpu": "10m"}, "limits": {"cpu": "250m"}}}
    uid = side.cluster.run_pod(pod("resting", container=sized))["metadata"]["uid"]
    until(side, "resting", lambda found: state_of(found) == "ErrImageNeverPull")
    _resize(side, "resting", limits={"cpu": "500m"})
    happens(lambda: quota() != 25000, 20)
    return quota()


@in_cluster
def resize_without_sandbox(side):
    refused = {"sysctls": [{"name": "net.ipv4.tcp_syncookies", "value": "neither"}]}
    sized = {"resources": {"limits": {"cpu": "250m"}}}
    side.cluster.run_pod(pod("unplaced", container=sized, securityContext=refused))
    wait_until(lambda: events(side, "unplaced", "FailedCreatePodSandBox"), "the sandbox to fail", PATIENCE)
    _resize(side, "unplaced", limits={"cpu": "500m"})
    return {"ResizeCompleted": happens(lambda: events(side, "unplaced", "ResizeCompleted"), 30)}


@alone()
def deadline_before_start(side):
    join(side)
    history = History(side.cluster)
    side.cluster.run_pod(pod("late", container=_NEVER_PULLED))
    until(side, "late", lambda found: state_of(found) == "ErrImageNeverPull")
    side.cluster.patch(f"{DEFAULT}/pods/late", {"spec": {"activeDeadlineSeconds": 1}})

    def states():
        return list(dict.fromkeys(state_of(each) for each in history.pods["default"] if has_ended(each)))

    wait_until(lambda: "terminated" in states(), "its last status", PATIENCE)
    return states()


@alone()
def ready_past_deadline(side):
    join(side)
    history = History(side.cluster)
    probes = {"startupProbe": shell("true"), "readinessProbe": shell("false")}
    fields = {kind: probe | {"periodSeconds": 1, "timeoutSeconds": 5} for kind, probe in probes.items()}
    side.cluster.run_pod(pod("late", "exec sleep 86400", fields, terminationGracePeriodSeconds=6))
    until(side, "late", lambda found: status_of(found).get("started"))
    side.cluster.patch(f"{DEFAULT}/pods/late", {"spec": {"activeDeadlineSeconds": 1}})
    wait_until(lambda: has_ended(history.pods["default"][-1]), "its last status", PATIENCE)
    return {"ever ready": any(status_of(each)["ready"] for each in _with_containers(history))}


@alone()
def restart_cannot_be_made(side):
    join(side, settings={"syncFrequency": "3s"})
    history = History(side.cluster)
    side.cluster.create(f"{DEFAULT}/configmaps", {"metadata": {"name": "words"}, "data": {"word": "a"}})
    word = {"name": "WORD", "valueFrom": {"configMapKeyRef": {"name": "words", "key": "word"}}}
    (found,) = run_pods(side, pod("web", container={"env": [word]}))
    side.cluster.patch(f"{DEFAULT}/configmaps/words", {"data": {"word": None}})
    kill(side, found, "container")
    until(side, "web", lambda found: state_of(found) == "CreateContainerConfigError")

    def backs_off():
        return any(state_of(each) == "CrashLoopBackOff" for each in _with_containers(history))

    return {"CrashLoopBackOff": happens(backs_off, 45)}


@in_cluster
def debugger_cannot_start(side):
    run_pods(side, pod("debugged"))
    change = {"spec": {"ephemeralContainers": [helper("debug", command=["absent"])]}}
    side.cluster.patch(f"{DEFAULT}/pods/debugged/ephemeralcontainers", change, kind="strategic-merge")
    found = until(side, "debugged", lambda found: status_of(found, "debug").get("containerID"))
    return state_of(found, "debug")


@alone()
def debugger_with_nested_mounts(side):
    """Several, since the kubelet's next pass over the volumes may happen to come in time."""
    join(side)
    volumes = [{"name": name, "downwardAPI": {}} for name in ("outer", "inner")]
    apart = [{"name": each["name"], "mountPath": f"/{each['name']}"} for each in volumes]
    run_pods(side, pod("nesting", container={"volumeMounts": apart}, volumes=volumes))
    states = set()
    for name in "abcdefghijkl":
        mounts = [apart[0], {"name": "inner", "mountPath": f"/outer/{name}"}]
        debugger = helper(name, command=["sleep", "86400"], volumeMounts=mounts)
        change = {"spec": {"ephemeralContainers": [debugger]}}
        side.cluster.patch(f"{DEFAULT}/pods/nesting/ephemeralcontainers", change, kind="strategic-merge")
        found = until(side, "nesting", lambda found, name=name: status_of(found, name).get("containerID"))
        states.add(state_of(found, name))
    return {"all run": states == {"running"}}


@in_cluster
def evicted(side):
    limited = {"resources": {"limits": {"ephemeral-storage": "1Mi"}}}
    script = "head -c 8000000 /dev/zero >/tmp/filler; sleep 86400"
    uid = side.cluster.run_pod(pod("filling", script, limited, restartPolicy="Never"))["metadata"]["uid"]
    until(side, "filling", has_ended)
    logs = side.lab.path(f"/var/log/pods/default_filling_{uid}")
    happens(lambda: not logs.exists(), 75)
    messages = list(side.lab.path(f"/var/lib/kubelet/pods/{uid}").glob("containers/main/*"))
    return {"termination message": bool(messages), "log folder": logs.exists()}


@alone()
def containers_of_evicted_pod(side):
    """It is over before the kubelet's first collection, a minute after its start."""
    join(side)
    limited = {"resources": {"limits": {"ephemeral-storage": "1Mi"}}}
    manifest = pod("filling", "sleep 3; seq 1000000; sleep 86400", limited, restartPolicy="Never")
    manifest["spec"]["containers"].append(helper("early", "true"))
    manifest["spec"]["terminationGracePeriodSeconds"] = 1
    side.cluster.run_pod(manifest)
    until(side, "filling", has_ended)
    return {"no sandbox after 5 s": happens(lambda: not container_ids(side, "filling", "sandbox"), 5)}


@alone()
def leftovers_of_deleted_pod(side):
    """It is over before the kubelet's first collection, a minute after its start."""
    join(side)
    (found,) = run_pods(side, pod("web"))
    kill(side, found, "sandbox")
    until(side, "web", restarts)
    side.cluster.delete(f"{DEFAULT}/pods/web")
    wait_until(lambda: not side.cluster.get(f"{DEFAULT}/pods")["items"], "the pod to go", PATIENCE)
    return {"no sandbox after 5 s": happens(lambda: not container_ids(side, "web", "sandbox"), 5)}


@in_cluster
def removed_log(side):
    side.cluster.run_pod(pod("cleared", "echo done", restartPolicy="Never"))
    found = until(side, "cleared", has_ended)
    through_cri(side, lambda runtime: runtime.remove_container(container_id(found)))
    return side.get("/containerLogs/default/cleared/main").status


@alone(api_server_flags=stage.API_SERVER_FLAGS)
def image_volume_pulled_late(side):
    join(side, settings={"featureGates": {"ImageVolume": True}})
    volumes = [{"name": "v", "image": {"reference": steering.BUSYBOX}}]
    side.cluster.run_pod(pod("web", container=_NEVER_PULLED | IN_SCRATCH, volumes=volumes))
    wait_until(lambda: events(side, "web", "ErrImageNeverPull"), "the container to fail", PATIENCE)
    return {"Pulled": bool(events(side, "web", "Pulled"))}
