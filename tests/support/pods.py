"""Pods for tests, through the real decoder.

make_pod("web")                                      one container, "main"; the pod is named "web-node"
make_pod("job", restartPolicy="Never", containers=[container("a", command=["true"])])
make_pod("web", metadata={"namespace": "shop"})      the other keywords are fields of the spec
"""

from nodeagent.pods.manifests.decode import pod_from_api, static_pod

IMAGE = "localhost/busybox:1"
NODE_NAME = "node"
SEEN = "2026-01-01T00:00:00.000000000Z"


def container(name="main", **fields):
    return {"name": name, "image": IMAGE, **fields}


def manifest(name, metadata=None, **spec):
    """A container that names no image gets IMAGE."""
    spec.setdefault("containers", [container()])
    for group in {"containers", "initContainers"} & spec.keys():
        spec[group] = [container(**fields) for fields in spec[group]]
    return {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name, **(metadata or {})}, "spec": spec}


def make_pod(name, metadata=None, **spec):
    return static_pod(
        manifest(name, metadata, **spec), f"/etc/kubernetes/manifests/{name}.yaml", NODE_NAME, SEEN
    )


def api_pod(name, metadata=None, **spec):
    """As the API source would publish it. Its name is its UID."""
    source = {"uid": name, "generation": 1, "annotations": {"kubernetes.io/config.source": "api"}}
    return pod_from_api(manifest(name, source | (metadata or {}), **spec), "api")
