"""The differences in how manifests are followed, and in which pods are admitted."""

import socket
import time

import h2.config
import h2.connection
import h2.events
import yaml

from nodeagent.lab.blueprint import MANIFESTS
from nodeagent.testing import is_ready, pod, wait_until
from nodeagent.testing.kube import DEFAULT
from tests.support.cri_pods import CriPod
from tests.support.devices import asking
from tests.support.parity.demos import Shared, alone
from tests.support.parity.demos.looking import (
    PATIENCE,
    api_pod,
    events,
    happens,
    run_pods,
    run_static,
    static_pod,
)
from tests.support.parity.demos.pod_states import (
    brief,
    container_id,
    phase,
    state_of,
    through_cri,
    until,
)
from tests.support.parity.pod_view import has_ended
from tests.support.parity.processes import Task

APPARMOR = "/sys/module/apparmor/parameters/enabled"
OFTEN = {"fileCheckFrequency": "2s"}


def _without_apparmor(side):
    if side.lab.path(APPARMOR).exists():
        side.lab.write("/run/no-apparmor", "N\n")
        side.lab.run("mount", "--bind", "/run/no-apparmor", APPARMOR)


standalone = Shared(settings=OFTEN, cluster=False)
in_cluster = Shared(prepare=_without_apparmor)


def _is_stopped(side, running):
    task = Task(side.lab, container_id(running))
    return happens(lambda: not task.is_alive, 20)


def _file(side, name):
    return side.lab.path(f"{MANIFESTS}/{name}")


def _is_judged(found):
    return has_ended(found) or is_ready(found) or found["status"].get("reason")


@standalone
def static_uid(side):
    return run_static(side, pod("hashed"))["metadata"]["uid"]


@standalone
def backup(side):
    running = run_static(side, pod("backed-up"))
    side.lab.add_manifest("backed-up.yaml.bak", pod("backed-up", "sleep 1000"))
    return {"the backup takes its place": _is_stopped(side, running)}


@standalone
def brief_change(side):
    running = run_static(side, pod("edited"))
    side.lab.add_manifest("edited", pod("edited", "sleep 1000"))
    time.sleep(0.8)  # how long the change lasts
    side.lab.add_manifest("edited", pod("edited"))
    return {"stopped": _is_stopped(side, running)}


@standalone
def renamed(side):
    running = run_static(side, pod("renamed"))
    _file(side, "renamed.yaml").rename(_file(side, "another-name.yaml"))
    return {"stopped": _is_stopped(side, running)}


@standalone
def turns_invalid(side):
    running = run_static(side, pod("spoilt"))
    side.lab.add_manifest("spoilt", "spec: [")
    return {"stopped": _is_stopped(side, running)}


@alone(cluster=False)
def disk_unmounted(side):
    side.lab.run("sh", "-c", "mkdir /run/disk && mount -t tmpfs disk /run/disk && mkdir /run/disk/pods")
    side.lab.write("/run/disk/pods/web.yaml", yaml.safe_dump(pod("web")))
    side.start(settings=OFTEN | {"staticPodPath": "/run/disk/pods"})
    running = until(side, "web", is_ready)
    side.lab.run("umount", "--lazy", "/run/disk")
    return {"stopped": _is_stopped(side, running)}


@standalone
def put_back(side):
    slow_to_stop = {"command": ["sh", "-c", "trap 'sleep 3; exit 0' TERM; sleep 86400 & wait"]}
    manifest = pod("put-back", container=slow_to_stop, restartPolicy="OnFailure")
    first = container_id(run_static(side, manifest))
    side.lab.remove_manifest("put-back")
    time.sleep(1)  # how long it is away
    side.lab.add_manifest("put-back", manifest)

    def runs_anew():
        found = static_pod(side, "put-back")
        return state_of(found) == "running" and container_id(found) != first

    return {"runs anew": happens(runs_anew, 45)}


@standalone
def static_pod_too_large(side):
    side.lab.add_manifest("large", pod("large", container={"resources": {"requests": {"cpu": "5000"}}}))
    return brief(until(side, "large", has_ended))


@standalone
def static_pod_without_its_device(side):
    side.lab.add_manifest("widget", pod("widget", container=asking()))
    return brief(until(side, "widget", _is_judged))


@alone(cluster=False)
def anothers_sandbox(side):
    theirs = through_cri(side, lambda runtime: CriPod(runtime, "web-lab").start())
    side.lab.add_manifest("web", pod("web"))
    side.start()
    found = until(side, "web", _is_judged)
    task = Task(side.lab, theirs.id)
    return brief(found) | {"the other is stopped": happens(lambda: not task.is_alive, 20)}


@alone(cluster=False)
def runtime_class_without_cluster(side):
    side.start()
    side.lab.add_manifest("classy", pod("classy", runtimeClassName="other"))
    if happens(lambda: side.process.poll() is not None, 20):
        return "the agent exits"
    return brief(static_pod(side, "classy"))


@standalone
def plugin_authority(side):
    peer = h2.connection.H2Connection(h2.config.H2Configuration(client_side=False))
    with socket.socket(socket.AF_UNIX) as server:
        server.settimeout(PATIENCE)
        server.bind(str(side.lab.path("/var/lib/kubelet/plugins_registry/p.sock")))
        server.listen()
        with server.accept()[0] as connection:
            connection.settimeout(PATIENCE)
            peer.initiate_connection()
            while True:
                connection.sendall(peer.data_to_send())
                data = connection.recv(1 << 16)
                assert data, "the agent hung up"
                for event in peer.receive_data(data):
                    if isinstance(event, h2.events.RequestReceived):
                        return dict(event.headers)[b":authority"].decode()


@in_cluster
def room_of_a_stopping_pod(side):
    port = {"ports": [{"containerPort": 80, "hostPort": 8090}]}
    deaf = {"command": ["sh", "-c", "trap '' TERM; sleep 86400"]}
    run_pods(side, pod("leaving", container=port | deaf, terminationGracePeriodSeconds=20))
    side.cluster.delete(f"{DEFAULT}/pods/leaving")
    side.cluster.run_pod(pod("coming", container=port))
    return brief(until(side, "coming", lambda found: has_ended(found) or is_ready(found)))


@in_cluster
def missing_feature(side):
    mounted = {"volumeMounts": [{"name": "v", "mountPath": "/v"}]}
    volumes = [{"name": "v", "flexVolume": {"driver": "example.com/absent"}}]
    side.cluster.run_pod(pod("lacking", container=mounted, volumes=volumes))
    wait_until(lambda: events(side, "lacking", "FailedMount"), "the mount to fail", PATIENCE)
    return brief(until(side, "lacking", state_of))


@in_cluster
def apparmor(side):
    side.cluster.run_pod(pod("armored", securityContext={"appArmorProfile": {"type": "RuntimeDefault"}}))
    until(
        side, "armored", lambda found: has_ended(found) or state_of(found) not in (None, "ContainerCreating")
    )
    found = api_pod(side, "armored")
    return {"phase": phase(found), "reason": found["status"].get("reason") or state_of(found)}


@alone(cluster=False)
def url_down_at_start(side):
    side.lab.write("/run/site/pod.yaml", pod("from-url"))
    site = side.lab.spawn("busybox", "httpd", "-f", "-p", "127.0.0.1:8080", "-h", "/run/site", log="site")

    def is_tended():
        return is_ready(static_pod(side, "from-url") or {})

    side.start(settings={"staticPodURL": "http://127.0.0.1:8080/pod.yaml", "httpCheckFrequency": "1s"})
    wait_until(is_tended, "the pod to be ready", PATIENCE)
    site.kill()
    side.stop()
    side.start()
    return {"in /pods": happens(is_tended, 20), "runs": "from-url-lab" in side.get("/runningpods/").text}
