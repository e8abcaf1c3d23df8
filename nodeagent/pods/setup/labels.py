"""The labels and annotations that tools expect on the kubelet's sandboxes and containers."""

from functools import lru_cache

import msgspec

from nodeagent.cri.state import (
    CONTAINER_NAME_LABEL,
    OWNER_LABEL,
    POD_NAME_LABEL,
    POD_NAMESPACE_LABEL,
    POD_UID_LABEL,
    TERMINATION_PATH_ANNOTATION,
)
from nodeagent.model.pod import Container, Pod

HASH_ANNOTATION = "io.kubernetes.container.hash"
# The fields of a port and of a hook.
_API_ORDER = (
    *("name", "value", "hostPort", "containerPort", "protocol", "hostIP"),
    *("exec", "command", "httpGet", "path", "port", "host", "scheme", "httpHeaders", "sleep", "seconds"),
)
_NEVER_OMITTED = ("value", "seconds")
_GO_ESCAPES = {ord(character): f"\\u{ord(character):04x}" for character in "<>&\u2028\u2029"}


def sandbox_labels(pod: Pod, owner: str) -> dict[str, str]:
    """Ours come last, so that a pod cannot pass for another's."""
    return pod.metadata.labels | _identity(pod) | {OWNER_LABEL: owner}


def container_labels(pod: Pod, container: Container) -> dict[str, str]:
    return _identity(pod) | {CONTAINER_NAME_LABEL: container.name}


def container_annotations(pod: Pod, container: Container, attempt: int) -> dict[str, str]:
    annotations = {
        HASH_ANNOTATION: container_hash(container),
        "io.kubernetes.container.restartCount": str(attempt),
        TERMINATION_PATH_ANNOTATION: container.termination_message_path,
        "io.kubernetes.container.terminationMessagePolicy": container.termination_message_policy,
        "io.kubernetes.pod.terminationGracePeriod": str(pod.spec.termination_grace_period_seconds),
    }
    if container.ports:
        annotations["io.kubernetes.container.ports"] = _json(container.ports)
    if container.lifecycle.pre_stop:
        annotations["io.kubernetes.container.preStopHandler"] = _json(container.lifecycle.pre_stop)
    return annotations


def container_hash(container: Container) -> str:
    return _hash(container.image, container.name)


@lru_cache(maxsize=256)  # it is asked for at every look
def _hash(image: str, name: str) -> str:
    """The kubelet's: 32-bit FNV-1a over Go's dump of the JSON bytes of image and name."""
    fields = msgspec.json.encode({"image": image, "name": name})
    value = 0x811C9DC5
    for byte in f"([]uint8)[{' '.join(map(str, fields))}]".encode():
        value = ((value ^ byte) * 0x01000193) & 0xFFFFFFFF
    return f"{value:x}"


def _identity(pod: Pod) -> dict[str, str]:
    metadata = pod.metadata
    return {POD_NAME_LABEL: metadata.name, POD_NAMESPACE_LABEL: metadata.namespace, POD_UID_LABEL: pod.uid}


def _json(value: object) -> str:
    """As Go writes it."""
    return msgspec.json.encode(_in_api_form(msgspec.to_builtins(value))).decode().translate(_GO_ESCAPES)


def _in_api_form(value: object) -> object:
    if isinstance(value, dict):
        keys = (key for key in _API_ORDER if value.get(key) or (key in value and key in _NEVER_OMITTED))
        return {key: _in_api_form(value[key]) for key in keys}
    if isinstance(value, list | tuple):
        return [_in_api_form(item) for item in value]
    return value
