"""The pods of a fault run. Each run of a container adds a line to a file of its own in MARKS."""

import itertools
from dataclasses import dataclass

from nodeagent.lab.blueprint import BUSYBOX_IMAGE, HOSTNAME
from nodeagent.testing import pod
from nodeagent.testing.kube import DEFAULT

MARKS = "/run/marks"
JOB_IMAGE = "localhost/job:1"  # only a finished pod uses it
MOST_PASSING = 3

_SERVE = "echo ok >/scratch/index.html; httpd -f -h /scratch"
_PATIENT = {"periodSeconds": 2, "timeoutSeconds": 10, "failureThreshold": 3}
_VOLUMES = [
    {"name": "marks", "hostPath": {"path": MARKS, "type": "DirectoryOrCreate"}},
    {"name": "disk", "emptyDir": {}},
    {"name": "memory", "emptyDir": {"medium": "Memory"}},
]
_MOUNTS = [
    {"name": "marks", "mountPath": "/marks"},
    {"name": "memory", "mountPath": "/scratch"},
    {"name": "disk", "mountPath": "/part", "subPath": "part"},
]


def _container(mark, name, script, **fields):
    fields = {"name": name, "image": BUSYBOX_IMAGE, "volumeMounts": _MOUNTS} | fields
    return pod("", f"echo run >>/marks/{mark}.{name}; {script}", fields)["spec"]["containers"][0]


def _server(mark):
    get = {"httpGet": {"port": 80}} | _PATIENT
    return {"containers": [_container(mark, "main", _SERVE, readinessProbe=get, livenessProbe=get)]}


def _layered(mark):
    sidecar = {"restartPolicy": "Always", "startupProbe": {"tcpSocket": {"port": 80}, "periodSeconds": 1}}
    sidecar["startupProbe"]["failureThreshold"] = 60
    alive = {"exec": {"command": ["true"]}} | _PATIENT | {"periodSeconds": 5}
    return {
        "initContainers": [_container(mark, "init", "true"), _container(mark, "sidecar", _SERVE, **sidecar)],
        "containers": [_container(mark, "main", "sleep 86400", livenessProbe=alive)],
    }


def _job(mark):
    return {"restartPolicy": "Never", "containers": [_container(mark, "main", "sleep 0.3", image=JOB_IMAGE)]}


def _crasher(mark):
    return {"containers": [_container(mark, "crasher", "exit 1")]}


SHAPES = {"server": _server, "layered": _layered, "job": _job, "crasher": _crasher}


@dataclass(frozen=True)
class Wanted:
    name: str
    shape: str
    mark: str  # differs between the versions of a manifest
    from_api: bool

    @property
    def shown_as(self):
        return self.name if self.from_api else f"{self.name}-{HOSTNAME}"

    @property
    def manifest(self):
        spec = SHAPES[self.shape](self.mark) | {"volumes": _VOLUMES, "terminationGracePeriodSeconds": 5}
        return pod(self.name, **spec)


class Workload:
    def __init__(self, lab, cluster, chance):
        self._lab, self._cluster, self._chance = lab, cluster, chance
        self._numbers = itertools.count(1)
        self.api_is_up = True
        self.changes = 0
        self.jobs = set()  # the marks of all that there have been
        self.steady = [self._put(Wanted(shape, shape, shape, False)) for shape in SHAPES]
        self.steady.append(self._put(Wanted("api-server", "server", "api-server", True)))
        self.passing = []

    @property
    def wanted(self):
        return self.steady + self.passing

    def stir(self):
        """One pod comes, changes or goes."""
        reachable = [each for each in self.passing if self.api_is_up or not each.from_api]
        if not reachable or self._chance.random() >= len(self.passing) / MOST_PASSING:
            self.add()
            return
        self.passing.remove(old := self._chance.choice(reachable))
        if old.from_api or self._chance.random() < 0.5:
            self._take(old)
        else:
            self.add(old.name)

    def add(self, name=None, shape=None):
        mark = f"passing-{next(self._numbers)}"
        shape = shape or self._chance.choice(["server", "server", "job", "job", "layered", "crasher"])
        from_api = not name and self.api_is_up and self._chance.random() < 0.35
        self.passing.append(self._put(Wanted(name or mark, shape, mark, from_api)))
        return self.passing[-1]

    def remove(self, wanted):
        self.passing.remove(wanted)
        self._take(wanted)

    def drain(self):
        for wanted in list(self.passing):
            self.remove(wanted)

    def _put(self, wanted):
        self.changes += 1
        if wanted.shape == "job":
            self.jobs.add(wanted.mark)
        if wanted.from_api:
            self._cluster.run_pod(wanted.manifest)
        else:
            self._lab.add_manifest(wanted.name, wanted.manifest)
        return wanted

    def _take(self, wanted):
        self.changes += 1
        if wanted.from_api:
            self._cluster.delete(
                f"{DEFAULT}/pods/{wanted.name}", gracePeriodSeconds=self._chance.choice([0, 5])
            )
        else:
            self._lab.remove_manifest(wanted.name)
