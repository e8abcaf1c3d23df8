"""The differences in how pods run, and in what their statuses say."""

import re
import time
from datetime import datetime
from pathlib import Path

from nodeagent.cri.requests import SandboxConfig
from nodeagent.cri.state import OWNER_LABEL, POD_NAME_LABEL, POD_NAMESPACE_LABEL, POD_UID_LABEL
from nodeagent.lab.blueprint import NODE_IP
from nodeagent.testing import is_ready, pod, wait_until
from nodeagent.testing.kube import DEFAULT
from tests.support.lab import MIB
from tests.support.parity.demos import Shared, alone, stalling
from tests.support.parity.demos.looking import (
    PATIENCE,
    api_pod,
    events,
    execute,
    happens,
    join,
    run_pods,
    run_static,
    static_pod,
    wait_for_output,
)
from tests.support.parity.demos.pod_states import (
    container_id,
    kill,
    phase,
    restarts,
    set_image,
    state_of,
    status_of,
    through_cri,
    until,
)
from tests.support.parity.pod_view import conditions, has_ended
from tests.support.parity.processes import tasks_of

standalone = Shared(cluster=False)
in_cluster = Shared()
crashing = Shared()  # apart from the others, since these count seconds

ABSENT_IMAGE = "localhost:1/absent:1"
SCRATCH = {"volumes": [{"name": "v", "emptyDir": {}}]}
IN_SCRATCH = {"volumeMounts": [{"name": "v", "mountPath": "/v"}]}


def shell(script):
    return {"exec": {"command": ["sh", "-c", script]}}


def helper(name, script="sleep 86400", **fields):
    return pod("", script, {"name": name} | fields)["spec"]["containers"][0]


@standalone
def addresses_without_cluster(side):
    status = run_static(side, pod("addresses", hostNetwork=True))["status"]
    return {name: status.get(name) for name in ("hostIP", "podIP")}


@standalone
def host_probe_without_cluster(side):
    probe = {"readinessProbe": {"tcpSocket": {"port": 8081}, "periodSeconds": 1}}
    script = f"httpd -p {NODE_IP}:8081; echo listening; sleep 86400"
    side.lab.add_manifest("probed", pod("probed", script, probe, hostNetwork=True))
    wait_for_output(side, "probed-lab", "listening")
    return {"ready": happens(lambda: is_ready(static_pod(side, "probed")), 20)}


@standalone
def pod_level_requests(side):
    manifest = pod("sized", resources={"limits": {"memory": "64Mi"}})
    return run_static(side, manifest)["spec"]["resources"]


@standalone
def early_readiness(side):
    fourth_try = shell("echo >>/dev/tries; test $(wc -l </dev/tries) -ge 4")
    probe = fourth_try | {"periodSeconds": 600, "timeoutSeconds": 20}
    side.lab.add_manifest("early", pod("early", container={"readinessProbe": probe}))
    until(side, "early", lambda found: state_of(found) == "running")
    return {"ready at once": happens(lambda: is_ready(static_pod(side, "early")), 25)}


@standalone
def connection_after_hook(side):
    answer = (
        'read line || exit; printf "HTTP/1.1 200 OK\\r\\nContent-Length: 0\\r\\n\\r\\n"; '
        "cat >/dev/null; touch /v/closed"
    )
    listening = {"tcpSocket": {"port": 8080}, "periodSeconds": 1, "failureThreshold": 100}
    server = helper(
        "server", f"nc -ll -p 8080 -e sh -c '{answer}'", restartPolicy="Always", startupProbe=listening
    )
    hook = {"lifecycle": {"postStart": {"httpGet": {"port": 8080}}}}
    run_static(
        side, pod("hooked", container=hook | IN_SCRATCH, initContainers=[server | IN_SCRATCH], **SCRATCH)
    )
    return {"closed": happens(lambda: "closed" in execute(side, "hooked-lab", "ls /v"), 10)}


@alone()
def address_changes(side):
    def move_to(address):
        for line in (
            "addr flush dev wan",
            f"addr add {address}/24 dev wan",
            "route replace default via 10.251.0.1",
        ):
            side.lab.run("ip", *line.split())

    side.lab.write("/etc/hosts", "127.0.0.1 localhost\n")
    for line in ("link add wan type veth peer name wan-peer", "link set wan up", "link set wan-peer up"):
        side.lab.run("ip", *line.split())
    move_to("10.251.0.5")
    join(side)
    probe = {"readinessProbe": {"tcpSocket": {"port": 8080}, "periodSeconds": 1, "failureThreshold": 1}}
    run_pods(side, pod("web", "httpd -f -p 8080", probe, hostNetwork=True))
    move_to("10.251.0.77")
    until(side, "web", lambda found: found["status"]["hostIP"] == "10.251.0.77")
    ready = happens(lambda: is_ready(api_pod(side, "web")), 15)
    return {"podIP": api_pod(side, "web")["status"]["podIP"], "ready": ready}


@in_cluster
def stopped_under_on_failure(side):
    sick = {
        "livenessProbe": shell("false") | {"periodSeconds": 2, "failureThreshold": 1, "timeoutSeconds": 9}
    }
    manifests = {
        "probe": pod("stopped-probe", container=sick),
        "hook": pod("stopped-hook", container={"lifecycle": {"postStart": shell("sleep 1; false")}}),
        "sandbox": pod("stopped-sandbox", initContainers=[helper("init", "true")]),
    }
    for manifest in manifests.values():
        side.cluster.run_pod(manifest | {"spec": manifest["spec"] | {"restartPolicy": "OnFailure"}})
    kill(side, until(side, "stopped-sandbox", is_ready), "sandbox")
    seen = {}
    for cause, enough in (("hook", 1), ("sandbox", 1), ("probe", 5)):
        found = until(
            side, f"stopped-{cause}", lambda p, enough=enough: has_ended(p) or restarts(p) >= enough
        )
        seen[cause] = phase(found) if has_ended(found) else "runs again"
        side.cluster.delete(f"{DEFAULT}/pods/stopped-{cause}")
    return seen


@in_cluster
def new_image_cannot_be_had(side):
    run_pods(side, pod("no-image", restartPolicy="Never"))
    set_image(side, "no-image", ABSENT_IMAGE)
    return phase(until(side, "no-image", lambda p: has_ended(p) or state_of(p) == "ImagePullBackOff"))


@in_cluster
def long_sync(side):
    lingering = helper("lingering", command=["sh", "-c", "trap '' TERM; sleep 86400"])
    manifest = pod("long-stop", terminationGracePeriodSeconds=600)
    manifest["spec"]["containers"].append(lingering)
    (found,) = run_pods(side, manifest)
    side.cluster.delete(f"{DEFAULT}/pods/long-stop")
    uid = found["metadata"]["uid"]
    wait_until(lambda: len(tasks_of(side.lab, uid, "container")) == 1, "one container to stop", PATIENCE)
    happens(lambda: not is_ready(api_pod(side, "long-stop")), 50)
    found = api_pod(side, "long-stop")
    return {"ended container": state_of(found), "ready": is_ready(found)}


@in_cluster
def running_container_removed(side):
    (found,) = run_pods(side, pod("removed", restartPolicy="Never"))
    through_cri(side, lambda runtime: runtime.remove_container(container_id(found)))
    found = until(side, "removed", lambda p: has_ended(p) or container_id(p) not in ("", container_id(found)))
    return {"phase": phase(found), "restartCount": restarts(found)}


@in_cluster
def waiting_message(side):
    volumes = [{"name": "v", "configMap": {"name": "absent"}}]
    side.cluster.run_pod(pod("held-up", container=IN_SCRATCH, volumes=volumes))
    wait_until(lambda: events(side, "held-up", "FailedMount"), "the mount to fail", PATIENCE)

    def waiting():
        return status_of(api_pod(side, "held-up")).get("state", {}).get("waiting", {})

    until(side, "held-up", state_of)
    names_it = happens(lambda: "absent" in waiting().get("message", ""), 30)
    return {"reason": waiting()["reason"], "names the ConfigMap": names_it}


@in_cluster
def probe_leaves_a_child(side):
    probe = shell("sleep 600 & sleep 600") | {"periodSeconds": 5}
    side.cluster.run_pod(pod("forking", container={"readinessProbe": probe}))
    until(side, "forking", lambda found: state_of(found) == "running")
    return {"fails within a minute": happens(lambda: events(side, "forking", "Unhealthy"), 60)}


@in_cluster
def sandbox_lost_under_never(side):
    side.cluster.run_pod(pod("lost", restartPolicy="Never", initContainers=[helper("init")]))
    kill(side, until(side, "lost", lambda found: state_of(found, "init") == "running"), "sandbox")
    happens(lambda: has_ended(api_pod(side, "lost")), 45)
    return phase(api_pod(side, "lost"))


@in_cluster
def sandbox_made_late(side):
    kill(side, run_pods(side, pod("twice", hostNetwork=True))[0], "sandbox")
    uid = until(side, "twice", lambda found: restarts(found) and is_ready(found))["metadata"]["uid"]

    async def land_the_first_call_again(runtime):
        for sandbox in await runtime.sandboxes(uid):
            if sandbox.attempt == 0:
                await runtime.remove_sandbox(sandbox.id)
        labels = {POD_NAME_LABEL: "twice", POD_NAMESPACE_LABEL: "default", POD_UID_LABEL: uid}
        labels[OWNER_LABEL] = "/var/lib/kubelet"
        return await runtime.run_sandbox(SandboxConfig("twice", "default", uid, labels=labels))

    async def ready_sandboxes(runtime):
        return [sandbox.id for sandbox in await runtime.sandboxes(uid) if sandbox.ready]

    (task,) = tasks_of(side.lab, uid, "container")
    late = through_cri(side, land_the_first_call_again)
    wait_until(lambda: late not in through_cri(side, ready_sandboxes), "the late sandbox to stop", PATIENCE)
    return {"the container runs on": task.is_alive}


@in_cluster
def earlier_runs(side):
    second_time_lucky = "test -e /v/ran || { touch /v/ran; exit 1; }"
    side.cluster.run_pod(pod("retried", second_time_lucky, IN_SCRATCH, restartPolicy="OnFailure", **SCRATCH))
    until(side, "retried", has_ended)
    forgets = happens(lambda: not status_of(api_pod(side, "retried"))["lastState"], 15)
    return {"has a lastState": not forgets}


@in_cluster
def sidecar_in_new_sandbox(side):
    inits = [helper("init", "true"), helper("second", "true"), helper("sidecar", restartPolicy="Always")]
    kill(side, run_pods(side, pod("resettled", initContainers=inits))[0], "sandbox")
    found = until(side, "resettled", lambda p: restarts(p) and is_ready(p))
    counts = [restarts(found, each["name"]) for each in inits]
    return {"restartCounts": counts, "has a lastState": bool(status_of(found, "sidecar")["lastState"])}


@in_cluster
def hook_failure_message(side):
    side.cluster.run_pod(pod("unhooked", container={"lifecycle": {"postStart": shell("echo no; exit 3")}}))
    found = until(side, "unhooked", lambda found: state_of(found) == "PostStartHookError")
    side.cluster.delete(f"{DEFAULT}/pods/unhooked")
    return status_of(found)["state"]["waiting"]["message"].replace(found["metadata"]["uid"], "UID")


def _moment(text):
    return datetime.fromisoformat(text).timestamp()


def _backing_off(side, name, runs):
    """A pod that has crashed so many times, once it says that it backs off."""
    side.cluster.run_pod(pod(name, "exit 1"))
    return until(side, name, lambda p: restarts(p) == runs - 1 and state_of(p) == "CrashLoopBackOff")


@crashing
def back_off_shown(side):
    ended = status_of(_backing_off(side, "shown", 3))["lastState"]["terminated"]["finishedAt"]
    return {"within 9 s of the exit": time.time() - _moment(ended) < 9}


@crashing
def back_off_ended_by_hand(side):
    found = _backing_off(side, "by-hand", 3)
    through_cri(side, lambda runtime: runtime.remove_container(container_id(found)))
    found = until(side, "by-hand", lambda p: restarts(p) >= 3 and state_of(p) == "CrashLoopBackOff")
    return status_of(found)["state"]["waiting"]["message"].partition(" restarting")[0]


@alone()
def agent_restarts(side):
    join(side)
    probe = {"readinessProbe": {"tcpSocket": {"port": 8080}, "periodSeconds": 5}}
    (before,) = run_pods(side, pod("probed", "httpd -f -p 8080", probe))
    side.cluster.run_pod(pod("done", "true", restartPolicy="Never"))
    until(side, "done", has_ended)
    _backing_off(side, "crashing", 3)
    side.stop()
    side.start()
    found = until(side, "crashing", lambda p: restarts(p) >= 3 and state_of(p) == "CrashLoopBackOff")
    since = [conditions(each)["Ready"]["lastTransitionTime"] for each in (before, api_pod(side, "probed"))]
    return {
        "stays ready": since[0] == since[1],
        "next wait": status_of(found)["state"]["waiting"]["message"].partition(" restarting")[0],
        "a finished pod keeps its podIP": "podIP" in api_pod(side, "done")["status"],
    }


@alone(cluster=False)
def large_listing(side):
    async def crowd(runtime):
        for number in range(5):
            name, notes = f"large-{number}", {"notes": "x" * 4 * MIB}
            await runtime.run_sandbox(SandboxConfig(name, "default", name, annotations=notes))

    side.start()
    run_static(side, pod("first"))
    side.stop()
    through_cri(side, crowd)
    side.start()
    side.lab.add_manifest("second", pod("second"))
    return {"a new pod starts": happens(lambda: is_ready(static_pod(side, "second") or {}), 45)}


@alone()
def shim_hangs(side):
    join(side, settings={"runtimeRequestTimeout": "5s"})
    probe = shell("true") | {"periodSeconds": 2, "failureThreshold": 1, "timeoutSeconds": 3}
    (found,) = run_pods(side, pod("web", container={"readinessProbe": probe}))
    bundle = f"/run/containerd/io.containerd.runtime.v2.task/k8s.io/{container_id(found)}"
    stat = side.lab.path(f"/proc/{side.lab.path(f'{bundle}/init.pid').read_text()}/stat").read_text()
    shim = stat.rpartition(")")[2].split()[1]
    side.lab.run("sh", "-c", f"kill -STOP {shim}")
    try:
        return {"stays ready": not happens(lambda: not is_ready(api_pod(side, "web")), 30)}
    finally:
        side.lab.run("sh", "-c", f"kill -CONT {shim}")


@alone(cluster=False)
def status_call_hangs(side):
    with stalling.StallingRuntime(side.lab) as runtime:
        side.start(f"--container-runtime-endpoint=unix://{stalling.SOCKET}")
        stuck, other = (run_static(side, pod(name)) for name in ("stuck", "other"))
        runtime.stalled_id = container_id(stuck)
        kill(side, stuck, "container")
        assert runtime.has_stalled.wait(PATIENCE)
        kill(side, other, "container")
        return {"another pod is restarted": happens(lambda: restarts(static_pod(side, "other")), 30)}


def _with_id_range(side, line):
    """Without `getsubids`, whether or not the machine has it."""
    for folder in ("/usr/bin", "/usr/local/bin"):
        if Path(folder, "getsubids").exists():
            side.lab.run("mount", "--bind", "/dev/null", f"{folder}/getsubids")
    users = side.lab.path("/etc/passwd").read_text()
    side.lab.write("/etc/passwd", f"{users}kubelet:x:987:987::/:/bin/false\n")
    for file in ("/etc/subuid", "/etc/subgid"):
        side.lab.write(file, line)


def _first_range(side):
    side.cluster.run_pod(pod("mapped", hostUsers=False))
    # Its sandbox cannot mount /proc where the sysctls are shielded, so read the range that is recorded.
    root = side.lab.path("/var/lib/kubelet")
    records = ("pods/*/userns", "nodeagent/user-namespaces.json")

    def recorded():
        texts = (file.read_text() for pattern in records for file in root.glob(pattern))
        return re.search(r'"(?:hostId|first)":(?P<first>\d+).*?"length":(?P<length>\d+)', "".join(texts))

    wait_until(lambda: recorded() or side.process.poll() is not None, "a range to be chosen", PATIENCE)
    return recorded()


@alone(new_runc=True)
def id_ranges(side):
    _with_id_range(side, "kubelet:1048576:7208960\n")
    side.spawn()
    return {"first ID": int(found["first"])} if (found := _first_range(side)) else "refuses to start"


@alone(new_runc=True)
def ids_per_pod(side):
    side.spawn(settings={"userNamespaces": {"idsPerPod": 131072}})
    return {"IDs": int(_first_range(side)["length"])}
