"""The pod and the container that a path names, or the HTTP error that says why not."""

from collections.abc import Mapping, Sequence

from aiohttp import web

from nodeagent.model.pod_status import ContainerStatus
from nodeagent.model.pod_view import PodView


def find_pod(views: Sequence[PodView], path: Mapping[str, str]) -> PodView:
    """`path` has a namespace, a pod, and perhaps a uid."""
    named = [
        view
        for view in views
        if (view.pod.metadata.namespace, view.pod.metadata.name) == (path["namespace"], path["pod"])
        and path.get("uid") in (None, view.pod.uid)
    ]
    if not named:
        raise web.HTTPNotFound(text=f'pod "{path["pod"]}" does not exist\n')
    # A pod that waits for its predecessor to stop has no containers yet.
    return min(named, key=lambda view: (not view.status.container_statuses, view.terminating))


def find_container(view: PodView, name: str) -> ContainerStatus:
    pod, spec = view.pod.metadata.name, view.pod.spec
    names = [container.name for container in (*spec.all_containers(), *spec.ephemeral_containers)]
    if name not in names:
        text = f'container "{name}" not found in pod "{pod}"; it has {", ".join(names)}\n'
        raise web.HTTPNotFound(text=text)
    for status in view.status.all_containers():
        if status.name == name:
            return status
    raise web.HTTPBadRequest(text=f'container "{name}" in pod "{pod}" is not available\n')
