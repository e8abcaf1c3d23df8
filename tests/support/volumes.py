"""Pods with one volume, "data", of any type, and what a cluster would supply for it."""

import msgspec

from nodeagent.model.pod import PodSpec
from nodeagent.pods.references import Data, DataKey, PodReferences
from tests.support.pods import container, make_pod


def mounting(source, container_fields=None, **mount):
    """The fields of a pod's spec."""
    mounts = [{"name": "data", "mountPath": "/data"} | mount]
    containers = [container(volumeMounts=mounts, **(container_fields or {}))]
    return {"volumes": [{"name": "data"} | source], "containers": containers}


def cluster_pod(spec):
    """Unlike a static one, it may refer to API objects."""
    return msgspec.structs.replace(make_pod("web"), spec=msgspec.convert(spec, PodSpec))


def supply(bench, **data):
    """The keys of a ConfigMap and a Secret, both called "s"."""
    answers = {DataKey(kind, "default", "s"): Data(data) for kind in ("configmap", "secret")}
    bench.references.of = lambda pod: PodReferences(pod, answers)
