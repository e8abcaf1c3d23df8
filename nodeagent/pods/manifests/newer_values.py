"""What becomes of a value that kubelet 1.34 does not know, but that a newer API server lets through."""

from typing import Any, Literal

from nodeagent.pods.manifests.fields import PodField
from nodeagent.pods.manifests.scalars import scalar

# unset: it counts as not set. unmatched: it stays, and matches nothing. refused: the pod waits.
Treatment = Literal["unset", "unmatched", "refused"]

# The kubelet looks for the words it knows, and for any other does what is named here.
FALLBACKS = {
    "dnsPolicy": "ClusterFirst",
    "fsGroupChangePolicy": "Always",
    "imagePullPolicy": "IfNotPresent",
    "procMount": "Default",
    "protocol": "TCP",
    "pullPolicy": "IfNotPresent",
    "restartPolicy": "the default",
    "terminationMessagePolicy": "File",
}
_ONLY_COMPARED = ("Toleration", "NodeSelectorRequirement", "PodOS")
_PATHS = ("path", "relativePath")  # whoever has vouched for the pod, none may lead out of its folder


def treatment(type_name: str, name: str, field: PodField, value: Any) -> Treatment | None:
    """None for a value that we know. Numbers and names of any form are passed on, as by the kubelet."""
    is_checked = field.fate == "supported" and ("|" in field.type or field.type in _PATHS)
    if not is_checked or value == field.default or scalar(field.type).accepts(value):
        return None
    if name in FALLBACKS or not (value or field.required):
        return "unset"
    return "unmatched" if type_name in _ONLY_COMPARED or name == "resourceName" else "refused"
