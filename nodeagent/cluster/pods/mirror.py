"""A static pod's stand-in at the API server. Pure."""

import msgspec

from nodeagent.cluster.api.seam import Json
from nodeagent.cluster.pods.cache import MIRROR_ANNOTATION, ApiPod
from nodeagent.cluster.pods.status_patch import shows_later_runs
from nodeagent.model.node import Node
from nodeagent.model.pod import Pod
from nodeagent.model.pod_view import PodView


def mirror_of(pod: Pod, node: Node) -> Json:
    owner = {"apiVersion": "v1", "kind": "Node", "name": node.name, "uid": node.uid, "controller": True}
    metadata = {
        "name": pod.metadata.name,
        "namespace": pod.metadata.namespace,
        "labels": pod.metadata.labels,
        "annotations": pod.metadata.annotations | {MIRROR_ANNOTATION: pod.uid},
        "ownerReferences": [owner],
    }
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": metadata,
        "spec": msgspec.json.decode(pod.spec_json),
    }


def is_true_to(mirror: ApiPod, static: PodView, node: Node) -> bool:
    return (
        mirror.mirrors == static.pod.uid
        and mirror.deletion_grace is None
        and node.uid in mirror.owners
        and (static.status.finished or not mirror.is_finished)  # a final phase cannot be taken back
        and not shows_later_runs(msgspec.json.decode(mirror.status_json), static.status)  # of an earlier life
    )
