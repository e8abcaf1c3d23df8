"""A pod for each event. All run at once, on one node."""

from collections.abc import Callable
from typing import NamedTuple

from nodeagent.testing import pod
from nodeagent.testing.kube import DEFAULT

SETTINGS = {"clusterDNS": ["10.96.0.10"], "clusterDomain": "cluster.local", "volumeStatsAggPeriod": "5s"}
PULLABLE, ABSENT = "localhost:5000/app:1", "localhost:5000/absent:1"
SECOND, NAMED_USER = "localhost/second:1", "localhost/named-user:1"
IDLE = "sleep 86400"
SERVE = "mkdir /www; httpd -f -p 8080 -h /www"
# Answers whatever comes, even a TLS handshake.
REDIRECT = (
    r"printf 'HTTP/1.0 302 Found\r\nLocation: http://other.test/\r\nContent-Length: 5\r\n\r\nmoved' >/answer;"
    "nc -ll -p 8080 -e sh -c 'head -c1 >/dev/null; cat /answer; sleep 1'"
)


class Scene(NamedTuple):
    pod: dict
    last: str  # the reasons with which it is over; one that is named twice must come twice
    then: Callable | None  # (side, the pod's path), once the pod is ready


SCENES = {}


def scene(name, last, script=IDLE, then=None, spec=None, **container):
    manifest = pod(name, script, container, automountServiceAccountToken=False, **spec or {})
    SCENES[name] = Scene(manifest, last, then)


def prepare(side):
    """What the scenes refer to."""
    lab, cluster = side.lab, side.cluster
    lab.start_registry().push("app:1")
    lab.add_image(SECOND)
    lab.add_image(NAMED_USER, user="nobody-here")
    lab.write("/run/events/file", "")
    for kind, name in (("configmaps", "there"), ("secrets", "there"), ("configmaps", "going")):
        cluster.create(f"{DEFAULT}/{kind}", {"metadata": {"name": name}, "data": {"key": "dGV4dA=="}})
    handler = {"metadata": {"name": "odd"}, "handler": "odd"}
    cluster.create("/apis/node.k8s.io/v1/runtimeclasses", handler)
    size = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Mi"}}}
    cluster.create(f"{DEFAULT}/persistentvolumeclaims", {"metadata": {"name": "unbound"}, "spec": size})
    for name, host, source in (
        ("host", "lab", {"hostPath": {"path": "/run/events/absent", "type": "Directory"}}),
        ("local", "lab", {"local": {"path": "/run/events/absent"}}),
        ("elsewhere", "other", {"local": {"path": "/run/events"}}),
    ):
        claims = f"{DEFAULT}/persistentvolumeclaims"
        claim = cluster.create(
            claims, {"metadata": {"name": name}, "spec": size | {"volumeName": f"pv-{name}"}}
        )
        term = {"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "In", "values": [host]}]}
        spec = {
            "accessModes": ["ReadWriteOnce"],
            "capacity": {"storage": "1Mi"},
            "claimRef": {"namespace": "default", "name": name, "uid": claim["metadata"]["uid"]},
            "nodeAffinity": {"required": {"nodeSelectorTerms": [term]}},
        }
        cluster.create(
            "/api/v1/persistentvolumes", {"metadata": {"name": f"pv-{name}"}, "spec": spec | source}
        )
        cluster.patch(f"{claims}/{name}/status", {"status": {"phase": "Bound"}})


def _other(name, script=IDLE, **fields):
    return pod(name, script, {"name": name} | fields)["spec"]["containers"][0]


def _shell(script):
    return {"exec": {"command": ["sh", "-c", script]}}


def _delete(side, path):
    side.cluster.delete(path)


def _patch(change, subresource=""):
    return lambda side, path: side.cluster.patch(path + subresource, {"spec": change}, "strategic-merge")


def _kill_sandbox(side, path):
    name = path.rpartition("/")[2]
    labels = f'labels."io.kubernetes.pod.name"=={name},labels."io.cri-containerd.kind"==sandbox'
    side.lab.ctr("tasks", "kill", "--signal=KILL", side.lab.ctr("containers", "list", "-q", labels).strip())


def _delete_config_map(side, path):
    side.cluster.delete(f"{DEFAULT}/configmaps/going")
    side.cluster.patch(path, {"metadata": {"labels": {"touched": "yes"}}})  # or the kubelet takes a minute


# A container's life.
scene("deleted", "Killing", then=_delete)
scene("completed", "Started", "true", spec={"restartPolicy": "Never"})
scene("crashing", "BackOff", "exit 3")
scene(
    "init",
    "Killing Killing",
    then=_delete,
    spec={"initContainers": [_other("first", "true"), _other("sidecar", restartPolicy="Always")]},
)
scene("init-crashing", "BackOff", spec={"initContainers": [_other("first", "exit 1")]})
scene(
    "debugged",
    "Started Started",
    then=_patch({"ephemeralContainers": [_other("debug")]}, "/ephemeralcontainers"),
)
scene("new-image", "Started Started", then=_patch({"containers": [{"name": "main", "image": SECOND}]}))
scene(
    "sidecar-new-image",
    "Started Started Started",
    then=_patch({"initContainers": [{"name": "sidecar", "image": SECOND}]}),
    spec={"initContainers": [_other("sidecar", restartPolicy="Always")]},
)
scene("sandbox-killed", "Started Started", then=_kill_sandbox)
scene("sandbox-killed-never", "Killing", then=_kill_sandbox, spec={"restartPolicy": "Never"})
scene("deadline", "DeadlineExceeded Killing", then=_patch({"activeDeadlineSeconds": 1}))
scene("no-such-command", "Failed", command=["absent"], spec={"restartPolicy": "Never"})
scene("no-such-user", "Failed", image=NAMED_USER)

# Images.
scene("pulled", "Started", image=PULLABLE, imagePullPolicy="Always")
scene("pull-fails", "BackOff Failed Failed Failed", image=ABSENT)
scene("never-pull", "Failed", image=ABSENT, imagePullPolicy="Never")
scene("bad-image-name", "Failed", image="Not/Valid:1")
scene(
    "pull-secrets",
    "Started",
    spec={"imagePullSecrets": [{"name": "absent"}, {"name": "there"}, {"name": "gone"}]},
)

# A container's configuration.
scene("root-image", "Failed", securityContext={"runAsNonRoot": True})
scene("root-user", "Failed", securityContext={"runAsNonRoot": True, "runAsUser": 0})
scene("named-user", "Failed", image=NAMED_USER, securityContext={"runAsNonRoot": True})
scene(
    "no-seccomp",
    "Failed",
    securityContext={"seccompProfile": {"type": "Localhost", "localhostProfile": "absent"}},
)
scene("env-from-absent", "Failed", envFrom=[{"configMapRef": {"name": "absent"}}])
for _name, _source in {
    "env-no-secret": {"secretKeyRef": {"name": "absent", "key": "key"}},
    "env-no-map-key": {"configMapKeyRef": {"name": "there", "key": "absent"}},
    "env-no-secret-key": {"secretKeyRef": {"name": "there", "key": "absent"}},
}.items():
    scene(_name, "Failed", env=[{"name": "VALUE", "valueFrom": _source}])

# The sandbox.
scene("no-handler", "FailedCreatePodSandBox", spec={"runtimeClassName": "odd"})
scene(
    "long-name",
    "FailedCreatePodSandBox",
    spec={"setHostnameAsFQDN": True, "hostname": "h" * 40, "subdomain": "sub"},
)
scene(
    "name-servers", "Started", spec={"dnsConfig": {"nameservers": ["10.96.0.11", "10.96.0.12", "10.96.0.13"]}}
)
scene(
    "search-domains", "Started", spec={"dnsConfig": {"searches": [f"d{number}.test" for number in range(31)]}}
)


# Volumes.
def _mounting(name, source, last="FailedMount", then=None, spec=None, **mount):
    mounts = [{"name": "data", "mountPath": "/data"} | mount]
    scene(
        name,
        last,
        then=then,
        spec={"volumes": [{"name": "data"} | source]} | (spec or {}),
        volumeMounts=mounts,
    )


_ITEMS = [{"key": "absent", "path": "file"}]
_mounting("no-map", {"configMap": {"name": "absent"}})
_mounting("no-secret", {"secret": {"secretName": "absent"}})
_mounting("no-map-key", {"configMap": {"name": "there", "items": _ITEMS}})
_mounting("no-secret-key", {"secret": {"secretName": "there", "items": _ITEMS}})
_mounting("no-projected", {"projected": {"sources": [{"secret": {"name": "absent"}}]}})
_mounting("map-deleted", {"configMap": {"name": "going"}}, then=_delete_config_map)
_mounting("no-folder", {"hostPath": {"path": "/run/events/absent", "type": "Directory"}})
_mounting("not-a-socket", {"hostPath": {"path": "/run/events/file", "type": "Socket"}})
_mounting("no-parent", {"hostPath": {"path": "/run/events/absent/file", "type": "FileOrCreate"}})
for _name in ("absent", "unbound", "host", "local", "elsewhere"):
    _mounting(f"claim-{_name}", {"persistentVolumeClaim": {"claimName": _name}})
_mounting("no-variable", {"emptyDir": {}}, "Failed", subPathExpr="$(ABSENT)")
_LINKER = _other("first", "ln -s /etc /data/link", volumeMounts=[{"name": "data", "mountPath": "/data"}])
_mounting("sub-path-link", {"emptyDir": {}}, "Failed", spec={"initContainers": [_LINKER]}, subPath="link")


# Probes and hooks. This one holds back both until the server is up.
_LISTENS = {"postStart": _shell("until grep -q :1F90 /proc/net/tcp*; do sleep 0.1; done")}


def _probed(name, handler, script=IDLE, kind="readiness", last="Unhealthy", **timing):
    probe = handler | {"periodSeconds": 3, "timeoutSeconds": 10} | timing
    lifecycle = {} if script == IDLE else _LISTENS
    scene(name, last, script, **{f"{kind}Probe": probe}, lifecycle=lifecycle, spec={"restartPolicy": "Never"})


_probed("liveness", _shell("echo out; exit 1"), kind="liveness", failureThreshold=1, last="Killing")
_probed("startup", _shell("exit 1"), kind="startup", failureThreshold=1, last="Killing")
_ONCE = _shell("! mkdir /dev/shm/failed 2>/dev/null") | {
    "periodSeconds": 3,
    "timeoutSeconds": 10,
    "failureThreshold": 1,
}
_SIDECAR = _other("sidecar", restartPolicy="Always")
scene("liveness-restart", "Killing Started Started", livenessProbe=_ONCE)
scene(
    "sidecar-liveness",
    "Killing Started Started Started",
    spec={"initContainers": [_SIDECAR | {"livenessProbe": _ONCE}]},
)
scene(
    "sidecar-startup",
    "Killing Started Started Started",
    spec={"initContainers": [_SIDECAR | {"startupProbe": _ONCE}]},
)
scene("liveness-of-two", "Killing Started Started", spec={"restartPolicy": "Never"})
SCENES["liveness-of-two"].pod["spec"]["containers"].append(_other("second", livenessProbe=_ONCE))
_probed("exec-slow", {"exec": {"command": ["sleep", "9"]}}, timeoutSeconds=1)
_probed("exec-absent", {"exec": {"command": ["absent"]}})
_probed("http-404", {"httpGet": {"port": 8080, "path": "/absent"}}, SERVE)
_probed("http-refused", {"httpGet": {"port": 8080, "path": "/ready"}})
_probed(
    "http-slow",
    {"httpGet": {"port": 8080}},
    "nc -ll -p 8080 -e sleep 9",
    timeoutSeconds=1,
)
_probed(
    "http-redirect",
    {"httpGet": {"port": 8080}},
    REDIRECT,
    last="ProbeWarning",
)
_probed("port-unnamed", {"httpGet": {"port": "absent"}})
_probed("tcp-refused", {"tcpSocket": {"port": 8080}})
_probed("grpc-refused", {"grpc": {"port": 8080}}, timeoutSeconds=1)
_probed(
    "changing",
    _shell("echo >>/tries; wc -l </tries; exit 1"),
    kind="liveness",
    periodSeconds=1,
    failureThreshold=99,
    last="Unhealthy " * 12,
)
scene(
    "post-start",
    "Killing",
    lifecycle={"postStart": _shell("echo secret; exit 1")},
    spec={"restartPolicy": "Never"},
)
scene("pre-stop", "FailedPreStopHook", then=_delete, lifecycle={"preStop": _shell("echo secret; exit 1")})
scene(
    "pre-stop-slow",
    "FailedPreStopHook",
    then=_delete,
    lifecycle={"preStop": _shell("sleep 30")},
    spec={"terminationGracePeriodSeconds": 2},
)
scene(
    "https-hook",
    "Killing",
    REDIRECT,
    then=_delete,
    lifecycle=_LISTENS | {"preStop": {"httpGet": {"port": 8080, "scheme": "HTTPS"}}},
)


# Resizing.
def _resized(name, last, resources, script=IDLE, **container):
    change = _patch({"containers": [{"name": "main", "resources": resources}]}, "/resize")
    start = {"requests": {"cpu": "10m", "memory": "1Mi"}, "limits": {"memory": "64Mi"}}
    scene(name, last, script, change, resources=start, **container)


_resized("resized", "ResizeCompleted", {"requests": {"cpu": "20m"}})
_resized(
    "resize-restart",
    "ResizeCompleted",
    {"requests": {"cpu": "20m"}},
    resizePolicy=[{"resourceName": "cpu", "restartPolicy": "RestartContainer"}],
)
_resized("resize-infeasible", "Started", {"requests": {"cpu": "1000"}})
_resized(
    "resize-error",
    "Started",
    {"limits": {"memory": "8Mi"}},
    "head -c 20000000 /dev/zero >/dev/shm/held; touch /done; sleep 86400",
    startupProbe={
        "exec": {"command": ["test", "-e", "/done"]},
        "periodSeconds": 2,
        "initialDelaySeconds": 4,
        "failureThreshold": 30,
        "timeoutSeconds": 10,
    },
)

# Admission.
scene("too-much-cpu", "OutOfcpu", resources={"requests": {"cpu": "1000"}})
scene("too-much-memory", "OutOfmemory", resources={"requests": {"memory": "1000Ti"}})
scene("selector", "NodeAffinity", spec={"nodeSelector": {"disk": "fast"}})
scene(
    "sysctl",
    "SysctlForbidden",
    spec={"securityContext": {"sysctls": [{"name": "net.core.somaxconn", "value": "512"}]}},
)
scene("windows", "PodOSNotSupported", spec={"os": {"name": "windows"}})
scene("windows-label", "PodOSSelectorNodeLabelDoesNotMatch")
SCENES["windows-label"].pod["metadata"]["labels"] = {"kubernetes.io/os": "windows"}

# Storage limits.
_FILL = "head -c 3000000 /dev/zero >{}/big; sleep 86400"
_MOUNTS = [{"name": "data", "mountPath": "/data"}]
_SMALL = {"limits": {"ephemeral-storage": "1Mi"}}
scene(
    "volume-limit",
    "Evicted Killing",
    _FILL.format("/data"),
    volumeMounts=_MOUNTS,
    spec={"volumes": [{"name": "data", "emptyDir": {"sizeLimit": "1Mi"}}]},
)
scene("pod-limit", "Evicted Killing", _FILL.format(""), resources=_SMALL)
scene(
    "container-limit",
    "Evicted Killing",
    _FILL.format(""),
    resources=_SMALL,
    spec={"initContainers": [_other("first", "true", resources={"limits": {"ephemeral-storage": "1Gi"}})]},
)
