"""What the fleet's tests share."""

from nodeagent.fleet import control_plane
from nodeagent.testing import Fleet, is_ready, wait_until
from nodeagent.testing.kube import DEFAULT, NODES
from nodeagent.testing.plugin import require

APPS = "/apis/apps/v1/namespaces/default"
PATIENCE = 180


def private_fleet(*file, **options):
    require(control_plane.obstacles())
    return Fleet(*file, **options)


def joining(host, *flags, **options):
    """A fleet on the private cluster of `host`, as on any other. It stays on loopback."""
    return Fleet(kubeconfig=host.kubeconfig, flags=["--node-ip=127.0.0.1", *flags], **options)


def scripted_pod(name, container=None, annotations=None, **spec):
    """`annotations` are without their prefix."""
    metadata = {"name": name, "namespace": "default", "labels": {"app": name}}
    metadata["annotations"] = {f"nodeagent/{key}": value for key, value in (annotations or {}).items()}
    main = {"name": "main", "image": "registry.example/app:1"} | (container or {})
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": {"containers": [main]} | spec}


def workload(template, **spec):
    """The body of a Deployment or a DaemonSet."""
    name, labels = template["metadata"]["name"], template["metadata"]["labels"]
    metadata = {key: template["metadata"][key] for key in ("labels", "annotations")}
    pods = {"selector": {"matchLabels": labels}, "template": {"metadata": metadata, "spec": template["spec"]}}
    return {"metadata": {"name": name}, "spec": pods | spec}


def pods_of(api, app):
    return api.items(f"{DEFAULT}/pods?labelSelector=app={app}")


def ready_pods(api, app, count, holds=bool):
    def found():
        ready = [each for each in pods_of(api, app) if is_ready(each) and holds(each)]
        return len(ready) == count and ready

    return wait_until(found, f"{count} ready pods of {app}", PATIENCE)


def node_names(api):
    return {each["metadata"]["name"] for each in api.items(NODES)}
