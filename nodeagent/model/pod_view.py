"""A pod with what has become of it."""

from collections.abc import Collection

from msgspec import Struct, json

from nodeagent.model.causes import FailureCause
from nodeagent.model.pod import Pod
from nodeagent.model.pod_status import RESIZE_CONDITIONS, PodStatus


class PodView(Struct, frozen=True):
    pod: Pod
    status: PodStatus
    terminating: bool = False  # no source wants it any more
    is_held_back: bool = False  # refused, or waiting to be admitted
    failure: FailureCause | None = None  # of one that is held back; an admitted pod's is in its PodState


def pod_list_json(views: Collection[PodView]) -> bytes:
    """The body of /pods. As in the kubelet, a pod leaves it with its manifest, before it has stopped.

    A static pod that is back before then shows the containers that are still stopping.
    """
    stopping = {view.pod.uid: view.status for view in views if view.terminating and view.pod.is_static}
    items = [
        {
            "metadata": view.pod.metadata_json,
            "spec": view.pod.spec_json,
            "status": _shown(stopping.get(view.pod.uid, view.status)),
        }
        for view in views
        if not view.terminating
    ]
    return json.encode({"kind": "PodList", "apiVersion": "v1", "metadata": {}, "items": items})


def _shown(status: PodStatus) -> object:
    """Most are the same in both forms, and are quicker to encode as they are."""
    is_plain = not status.ephemeral_container_statuses and not any(map(status.holds, RESIZE_CONDITIONS))
    return status if is_plain else status.as_the_kubelets()
