"""What each agent asks of the runtime and leaves on disk for a pod."""

from nodeagent.lab.blueprint import NODE_IP
from nodeagent.testing import pod, wait_until
from tests.support.parity import inspect_node, steering
from tests.support.parity.case import PodCase
from tests.support.parity.demos.labs import Shared
from tests.support.parity.demos.pod_states import state_of, until
from tests.support.parity.generate import stage

_CLAIMED = f"{stage.folder_of('default')}/claimed"
_HOST_PORT = steering.HOST_PORTS[0]

plain = Shared(
    settings={"volumeStatsAggPeriod": "5s"},
    prepare=lambda side: stage.prepare(side, [PodCase("default", {})]),
)


def _observed(side, manifest, sampled=False):
    name = side.cluster.run_pod(manifest)["metadata"]["name"]
    return inspect_node.observe(side, {name: side.cluster.wait_for_pod(name, timeout=120)}, sampled)[name]


def _mounting(name, source, **mount):
    mounts = [{"name": "data", "mountPath": "/data"} | mount]
    return pod(name, container={"volumeMounts": mounts}, volumes=[{"name": "data"} | source])


@plain
def ordinary(side):
    seen = _observed(side, pod("ordinary"))
    request = seen["containers"]["main"]["request"]
    keys = [*seen["sandbox"]["request"]["labels"], *request["annotations"]]
    files = [path for path in seen["layout"]["folder"] if path.endswith((".json", "/ready"))]
    return {
        "marks": sorted(key for key in keys if "kubernetes.io" not in key and "io.kubernetes" not in key),
        "records": sorted(files),
    }


@plain
def local_claim(side):
    here = {"matchExpressions": [{"key": "kubernetes.io/os", "operator": "Exists"}]}
    modes, size = {"accessModes": ["ReadWriteOnce"]}, {"storage": "1Gi"}
    source = {"local": {"path": _CLAIMED}, "nodeAffinity": {"required": {"nodeSelectorTerms": [here]}}}
    volume = {
        "kind": "PersistentVolume",
        "metadata": {"name": "disk"},
        "spec": modes | source | {"capacity": size},
    }
    wanted = modes | {"resources": {"requests": size}, "volumeName": "disk"}
    claim = {"kind": "PersistentVolumeClaim", "metadata": {"name": "data"}, "spec": wanted}
    side.cluster.create("/api/v1/persistentvolumes", volume)
    side.cluster.create("/api/v1/namespaces/default/persistentvolumeclaims", claim)
    stage.bind_claims(side, PodCase("default", {}, [volume, claim]))
    seen = _observed(
        side, _mounting("claiming", {"persistentVolumeClaim": {"claimName": "data"}}), sampled=True
    )
    return {
        "source": seen["containers"]["main"]["oci"]["mounts"]["/data"]["source"],
        "measured": "data" in seen["routes"]["summary"]["volume"],
    }


@plain
def sub_path_of_files(side):
    items = [{"path": "name", "fieldRef": {"fieldPath": "metadata.name"}}]
    mounts = _observed(side, _mounting("copied", {"downwardAPI": {"items": items}}, subPath="name"))[
        "layout"
    ]["mounts"]
    own, whole = mounts["./volume-subpaths/data/main/0"], mounts["./volumes/kubernetes.io~downward-api/data"]
    return "a part of the volume" if own == whole else "another tmpfs"


@plain
def sub_path_propagation(side):
    mounts = _observed(side, _mounting("bound", {"emptyDir": {}}, subPath="inner"))["layout"]["mounts"]
    return "slave" if "master" in mounts["./volume-subpaths/data/main/0"] else "peer"


@plain
def sidecar_host_port(side):
    ports = [{"containerPort": 8080, "hostPort": _HOST_PORT}]
    sidecar = {
        "name": "proxy",
        "image": steering.BUSYBOX,
        "command": steering.command(port=8080),
        "ports": ports,
    }
    sidecar |= {
        "restartPolicy": "Always",
        "startupProbe": steering.http_probe("startup", 8080, periodSeconds=1, failureThreshold=60),
    }
    _observed(side, pod("proxied", initContainers=[sidecar]))
    try:
        return side.lab.get(_HOST_PORT, "/", host=NODE_IP).status
    except ConnectionRefusedError:
        return "refused"


@plain
def group_without_user(side):
    side.cluster.run_pod(pod("grouped", securityContext={"runAsGroup": 3000}))

    def outcome():
        reasons = {event["reason"] for event in side.cluster.events("grouped")}
        return sorted(reasons & {"Started", "FailedCreatePodSandBox"})

    return wait_until(outcome, "the pod to start or fail", timeout=120)


@plain
def tail_of_long_line(side):
    _observed(side, pod("wordy", "head -c 40000 /dev/zero | tr '\\0' x; echo; sleep 86400"))
    path = "/containerLogs/default/wordy/main"
    wait_until(lambda: len(side.get(path).body) > 40000, "the line to be logged")
    return len(side.get(f"{path}?tailLines=1").body)


@plain
def folder_of_finished_pod(side):
    uid = side.cluster.run_pod(pod("done", "true", restartPolicy="Never"))["metadata"]["uid"]
    side.cluster.wait_for_pod("done", lambda found: found["status"]["phase"] == "Succeeded", timeout=120)
    home = side.lab.path(f"/var/lib/kubelet/pods/{uid}")
    wait_until(lambda: not any(home.glob("volumes/*/*")), "its volumes to go", timeout=120)
    wait_until(lambda: not any(home.glob("plugins/*/*")), "their marks to go", timeout=120)
    return sorted(path.name for path in home.glob("volumes/*"))


@plain
def files_of_refused_container(side):
    def left_by(name, container, **spec):
        uid = side.cluster.run_pod(pod(name, container=container, **spec))["metadata"]["uid"]
        until(side, name, lambda found: state_of(found) == "CreateContainerConfigError")
        home = side.lab.path(f"/var/lib/kubelet/pods/{uid}")
        return [
            path for path in ("containers/main", "etc-hosts", "volume-subpaths") if (home / path).exists()
        ]

    mounts = [
        {"name": "bad", "mountPath": "/a", "subPathExpr": "$(UNKNOWN)"},
        {"name": "good", "mountPath": "/b", "subPath": "part"},
    ]
    volumes = [{"name": "bad", "downwardAPI": {}}, {"name": "good", "emptyDir": {}}]
    return {
        "runAsNonRoot": left_by("rooted", {"securityContext": {"runAsNonRoot": True}}),
        "subPath": left_by("parted", {"volumeMounts": mounts}, volumes=volumes),
    }
