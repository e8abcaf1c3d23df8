"""The pods that a seed asks for, and how they change. A container's name says what it does."""

import base64
import contextlib
import json
from dataclasses import dataclass, field

from nodeagent.sim.programs import Behaviour
from tests.support.faults.simulated import storage
from tests.support.faults.simulated.restart_rules import sometimes_by_rules

MANIFESTS = "/etc/kubernetes/manifests"
HOST_PATH = "/srv/data"
NAMESPACE = "/api/v1/namespaces/default"
PODS = f"{NAMESPACE}/pods"
SERIAL = "serial"  # a label that tells every pod from every other, whatever its name and UID
IMAGES = ("registry.example/app:1", "registry.example/app:2", "registry.example/app:3")
DEVICE = "example.com/device"
MOST_PODS = 3

PROGRAMS = {
    "server": Behaviour(ports=(80,)),
    "slow": Behaviour(ports=(81,), stop_seconds=2, healthy_after=1),
    "deaf": Behaviour(ports=(82,), stop_seconds=None),
    "sick": Behaviour(ports=(83,), healthy=False),
    "sidecar": Behaviour(ports=(84,), stop_seconds=0.5),
    "job": Behaviour(ports=(1,), exit_after=2),
    "quick": Behaviour(ports=(1,), exit_after=0.05),
    "failer": Behaviour(ports=(1,), exit_after=1.5, exit_code=1),
    "init": Behaviour(ports=(1,), exit_after=0.5),
}
SERVERS = ("server", "slow", "deaf", "sidecar")
JOBS = ("job", "quick")

# What a seed does most of. Left to chance alone, a pod would seldom be fit for the change that comes.
_THEMES = ("leaving", "replacing", "putting back", "logs", "jobs", "sickness", "deadlines")
_CLUSTER_THEMES = ("images", "resizing", "resizing", "data", "data", "debugging")

_TOKEN = {"serviceAccountToken": {"path": "token"}}
_NAME_FILE = {"path": "name", "fieldRef": {"fieldPath": "metadata.name"}}
# By name: the volume, and the part of it that a subPath takes.
_VOLUMES = {
    "scratch": ({"emptyDir": {}}, "part"),
    "memory": ({"emptyDir": {"medium": "Memory"}}, "part"),
    "host": ({"hostPath": {"path": HOST_PATH}}, "part"),
    "facts": ({"downwardAPI": {"items": [_NAME_FILE]}}, "name"),
}
_CLUSTER_VOLUMES = {
    "configmaps": ({"configMap": {"name": "shared"}}, "key"),
    "secrets": ({"secret": {"secretName": "shared"}}, "key"),
    "token": ({"projected": {"sources": [_TOKEN]}}, "token"),
}
_THEME_OF = {"configmaps": "data"}


@dataclass(eq=False)
class AskedPod:
    serial: str
    name: str
    spec: dict  # as it was made
    is_static: bool
    made_at: float
    may_stop: bool = False  # at some time it was taken away
    came_back: bool = False  # and then it was wanted again
    edited: set = field(default_factory=set)  # the containers that had to be replaced

    @property
    def policy(self):
        return self.spec["restartPolicy"]

    @property
    def mains(self):
        return [container["name"] for container in self.spec["containers"]]

    @property
    def containers(self):
        return (*self.spec["containers"], *self.spec.get("initContainers", ()))

    @property
    def with_devices(self):
        return [
            each["name"] for each in self.containers if DEVICE in each.get("resources", {}).get("limits", ())
        ]

    @property
    def inits(self):
        return [container["name"] for container in self.spec.get("initContainers", ())]

    def container(self, name):
        """Empty for a debugger."""
        return next((each for each in self.containers if each["name"] == name), {})

    def add_volume(self, name, source):
        self.spec.setdefault("volumes", []).append({"name": name, **source})
        for container in self.containers:
            container.setdefault("volumeMounts", []).append({"name": name, "mountPath": f"/{name}"})


class Workload:
    def __init__(self, node):
        self._node, self._chance, self._api = node, node.chance, node.api
        self.pods = {}  # all that there have been, by serial
        self._static = {}  # by name
        self._versions = 0
        self._richness = self._chance.choice((0.1, 0.25, 0.5))
        self._theme = self._chance.choice(_THEMES + _CLUSTER_THEMES * bool(self._api))
        is_for_a_cluster = self._theme in _CLUSTER_THEMES or node.storage or node.claims or node.certificates
        self._static_share = 0 if is_for_a_cluster else self._chance.choice((0, 0.4, 0.8))
        self._adding_share = 0.6 if node.huge_pages else 0.3  # so that pods compete for them
        node.host.files.make_directory(MANIFESTS)
        for name, behaviour in PROGRAMS.items():
            node.runtime.behave(behaviour, container=name)
        if self._api:
            self._api.create(
                f"{NAMESPACE}/configmaps", {"metadata": {"name": "shared"}, **self._data("configmaps")}
            )
            self._api.create(
                f"{NAMESPACE}/secrets", {"metadata": {"name": "shared"}, **self._data("secrets")}
            )

    def wanted(self):
        """Each with its spec as it is now."""
        static = [(pod, pod.spec) for pod in self._static.values()]
        items = (item for item in self._items() if "deletionTimestamp" not in item["metadata"])
        return static + [(self.of(item["metadata"]["labels"]), item["spec"]) for item in items]

    def of(self, labels):
        return self.pods.get(labels.get(SERIAL))

    def change(self):
        wanted, chance = self.wanted(), self._chance
        if not wanted or (len(wanted) < MOST_PODS and chance.random() < self._adding_share):
            self._add(f"pod{len(self.pods)}", is_static=not self._api or chance.random() < self._static_share)
            return
        pod, spec = chance.choice(wanted)
        changes = {"leaving": self._take_away, "replacing": self._replace, "logs": self._log_a_lot}
        if pod.is_static:
            changes["putting back"] = self._put_back
        else:
            changes |= {"images": self._new_image, "resizing": self._resize}
            changes |= {"data": self._new_data, "debugging": self._debug}
        if self._node.storage and chance.random() < 0.3:
            self._node.storage.grow()
        is_on_theme = self._theme in changes and chance.random() < 0.6
        changes[self._theme if is_on_theme else chance.choice(list(changes))](pod, spec)

    def clear(self):
        for pod, spec in self.wanted():
            self._take_away(pod, spec)

    @contextlib.contextmanager
    def going_back(self):
        """Around a restore of etcd."""
        before = dict(self.wanted())
        yield
        after = dict(self.wanted())
        for pod in before.keys() - after.keys():
            pod.may_stop = True
        for item in self._items():
            pod = self.of(item["metadata"]["labels"])
            pod.came_back |= pod not in before

    def _items(self):
        items = self._api.items(PODS) if self._api else ()
        return [item for item in items if not self.of(item["metadata"]["labels"]).is_static]

    def _add(self, name, is_static):
        node = self._node
        pod = AskedPod(str(len(self.pods)), name, self._spec(is_static), is_static, node.clock.elapsed())
        self.pods[pod.serial] = pod
        for feature in node.features:
            feature.add_to(pod)
        node.note("user", "adds", "static" if is_static else "API", name, pod.serial, json.dumps(pod.spec))
        if is_static:
            self._static[name] = pod
            self._write(pod)
        else:
            spec = sometimes_by_rules(pod.spec) | {"nodeName": node.settings.node_name}
            self._api.create(PODS, _manifest(pod, spec))
            if node.claims:
                node.claims.schedule()

    def _write(self, pod):
        self._node.host.files.put(f"{MANIFESTS}/{pod.name}.json", json.dumps(_manifest(pod, pod.spec)))

    def _take_away(self, pod, _, grace=None):
        pod.may_stop = True
        if pod.is_static:
            del self._static[pod.name]
            self._node.host.files.remove(f"{MANIFESTS}/{pod.name}.json")
        else:
            grace = self._chance.choice((None, None, 1, 0)) if grace is None else grace
            self._api.delete(f"{PODS}/{pod.name}", **({} if grace is None else {"gracePeriodSeconds": grace}))
        self._node.note("user", "removes", pod.name, "" if grace is None else f"within {grace} s")

    def _replace(self, pod, spec):
        """Another pod of the same name."""
        pod.may_stop = True
        if not pod.is_static:
            self._take_away(pod, spec, grace=0)
        self._add(pod.name, pod.is_static)

    def _put_back(self, pod, spec):
        self._take_away(pod, spec)
        self._node.note("user", "puts back", pod.name)
        self._static[pod.name], pod.came_back = pod, True
        self._write(pod)

    def _log_a_lot(self, pod, _):
        self._node.note("world", pod.name, "logs a lot")
        for run in self._node.safety.running():
            if self.of(run.sandbox.config.labels) is pod:
                run.log.write("x" * self._node.settings.logs.max_size)

    def _new_image(self, pod, spec):
        container, image = self._chance.choice(spec["containers"]), self._chance.choice(IMAGES)
        if image != container["image"]:
            pod.edited.add(container["name"])
            self._edit(pod, spec | {"containers": _with(spec["containers"], container, image=image)}, image)

    def _resize(self, pod, spec):
        container = self._chance.choice(spec["containers"])
        is_pinned = self._node.pinning and pod.serial in self._node.pinning.pinned
        resources = container.get("resources", {})
        if is_pinned or "requests" not in resources or DEVICE in resources["limits"]:
            return self._new_data(pod, spec)
        if "resizePolicy" in container:
            pod.edited.add(container["name"])
        resources = resources | {kind: resources[kind] | new for kind, new in self._resources().items()}
        containers = _with(spec["containers"], container, resources=resources)
        return self._edit(pod, spec | {"containers": containers}, json.dumps(resources))

    def _debug(self, pod, spec):
        if "ephemeralContainers" not in spec:
            debugger = {"name": "debugger", "image": IMAGES[0], "command": ["sleep", "1"]}
            self._edit(pod, spec | {"ephemeralContainers": [debugger]}, "a debugger")

    def _edit(self, pod, spec, what):
        self._node.note("user", "edits", pod.name, what)
        path = f"{PODS}/{pod.name}"
        self._api.replace(path, self._api.get(path) | {"spec": spec})

    def _new_data(self, *_):
        for kind in ("configmaps", "secrets"):
            self._api.patch(f"{NAMESPACE}/{kind}/shared", self._data(kind))
        self._node.note("user", "changes the ConfigMap and the Secret")

    def _data(self, kind):
        self._versions += 1
        text = f"version {self._versions}"
        return {"data": {"key": base64.b64encode(text.encode()).decode() if kind == "secrets" else text}}

    def _maybe(self, weight=1.0, theme=None):
        return self._chance.random() < (0.8 if theme == self._theme else self._richness * weight)

    def _spec(self, is_static):
        chance = self._chance
        policy = chance.choice(("Always", "Always", "OnFailure", "Never", "Never"))
        usual = SERVERS[:3] if policy == "Always" else JOBS
        if self._maybe(0, "jobs"):
            policy, usual = chance.choice(("OnFailure", "Never")), JOBS
        elif self._maybe(0, "sickness"):
            policy, usual = chance.choice(("OnFailure", "OnFailure", policy)), ("sick",)
        elif self._theme in (*_CLUSTER_THEMES, "logs", "replacing", "deadlines"):
            usual = SERVERS[:3]
        names = [chance.choice((*usual, *usual, chance.choice(("failer", "sick", "server", "job"))))]
        if self._maybe(0.7):
            names.append(chance.choice([name for name in (*SERVERS[:3], *JOBS) if name not in names]))
        inits = [name for name in chance.sample(("init", "sidecar"), 2) if self._maybe(0.7)]
        kinds = _VOLUMES if is_static else _VOLUMES | _CLUSTER_VOLUMES
        volumes = {name: kind for name, kind in kinds.items() if self._maybe(0.7, _THEME_OF.get(name))}
        if self._node.storage:
            volumes |= {
                name: (kind, "part") for name, kind in storage.VOLUMES.items() if chance.random() < 0.6
            }
        spec = {
            "restartPolicy": policy,
            "terminationGracePeriodSeconds": chance.choice((0, 3, 5)),
            "containers": [self._container(name, volumes, is_static, policy) for name in names],
        }
        if inits:
            spec["initContainers"] = [self._container(name, volumes, is_static, policy) for name in inits]
        if volumes:
            spec["volumes"] = [{"name": name, **source} for name, (source, _) in volumes.items()]
        if self._maybe(0.2, "deadlines"):
            spec["activeDeadlineSeconds"] = chance.choice((3, 15))
        if self._maybe(0.2):
            spec["hostUsers"] = False
        elif self._node.storage and chance.random() < 0.4:
            spec["volumes"] = [
                *spec.get("volumes", ()),
                *({"name": n, **kind} for n, kind in storage.DEVICES.items()),
            ]
            spec["containers"][0]["volumeDevices"] = [
                {"name": n, "devicePath": f"/dev/{n}"} for n in storage.DEVICES
            ]
        return spec

    def _container(self, name, volumes, is_static, policy):
        container = {"name": name, "image": self._chance.choice(IMAGES[:2])}
        if name == "sidecar":
            container["restartPolicy"] = "Always"
        if volumes:
            container["volumeMounts"] = [
                {"name": volume, "mountPath": f"/{volume}"} | ({"subPath": part} if self._maybe() else {})
                for volume, (_, part) in volumes.items()
            ]
        if self._maybe(1.3, "resizing"):
            container["resources"] = self._resources()
            if policy != "Never" and name != "init" and self._maybe():
                container["resizePolicy"] = [{"resourceName": "memory", "restartPolicy": "RestartContainer"}]
        elif self._has_devices(is_static) and self._chance.random() < 0.7:
            container["resources"] = {"limits": {DEVICE: "1"}}
        if not is_static and self._maybe(0.3):
            container["envFrom"] = [{"configMapRef": {"name": "shared"}}]
        if name == "sick":
            container["livenessProbe"] = self._probe(name) | {"failureThreshold": 1, "initialDelaySeconds": 2}
        elif name in SERVERS:
            container |= {kind: self._probe(name) for kind in _PROBES if self._maybe(0.6)}
            hooks = [hook for hook in ("postStart", "preStop") if name != "slow" and self._maybe(0.6)]
            if hooks:
                container["lifecycle"] = {hook: {"exec": {"command": ["sleep", "1"]}} for hook in hooks}
        return container

    def _has_devices(self, is_static):
        """The scheduler binds a pod only once the Node offers them."""
        if is_static or not self._node.has_plugin:
            return self._node.has_plugin
        found = self._api.get(f"/api/v1/nodes/{self._node.settings.node_name}") or {}
        return found.get("status", {}).get("allocatable", {}).get(DEVICE, "0") != "0"

    def _probe(self, name):
        port = {"port": PROGRAMS[name].ports[0]}
        action = self._chance.choice(
            ({"httpGet": port}, {"tcpSocket": port}, {"exec": {"command": ["true"]}})
        )
        return action | {"periodSeconds": 5}

    def _resources(self):
        size = self._chance.choice((1, 2, 3))
        return {"requests": {"cpu": f"{size}00m", "memory": "20Mi"}, "limits": {"memory": f"{size}00Mi"}}


_PROBES = ("startupProbe", "readinessProbe", "livenessProbe")


def _manifest(pod, spec):
    metadata = {"name": pod.name, "labels": {SERIAL: pod.serial}}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}


def _with(containers, container, **changes):
    return [each | changes if each is container else each for each in containers]
