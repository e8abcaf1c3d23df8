"""The downward API: what a pod may read about itself, in variables and in files. Raises ValueError."""

import math
import re
from collections.abc import Sequence

from nodeagent.model.huge_pages import is_huge_pages
from nodeagent.model.node import Node
from nodeagent.model.pod import Container, Pod, ResourceFieldRef
from nodeagent.model.quantity import parse_quantity
from nodeagent.pods.resources import container_limits, container_requests, limits_in_force

_SUBSCRIPT = re.compile(r"metadata\.(labels|annotations)\['(.*)'\]")
_RESOURCE = re.compile(r"(limits|requests)\.(cpu|memory|ephemeral-storage|hugepages-.+)")
_ESCAPES = dict(zip('\a\b\f\n\r\t\v\\"', 'abfnrtv\\"', strict=True))


def field_value(path: str, pod: Pod, node: Node, pod_ips: Sequence[str] = ()) -> str:
    maps = {"labels": pod.metadata.labels, "annotations": pod.metadata.annotations}
    if subscript := _SUBSCRIPT.fullmatch(path):
        return maps[subscript[1]].get(subscript[2], "")
    if path in ("metadata.labels", "metadata.annotations"):
        entries = sorted(maps[path.removeprefix("metadata.")].items())
        return "\n".join(f'{key}="{"".join(map(_escape, value))}"' for key, value in entries)
    if pod.spec.host_network:
        pod_ips = node.ips
    values = {
        "metadata.name": pod.metadata.name,
        "metadata.namespace": pod.metadata.namespace,
        "metadata.uid": pod.uid,
        "spec.nodeName": pod.spec.node_name or node.name,
        "spec.serviceAccountName": pod.spec.service_account_name,
        "status.hostIP": next(iter(node.ips), ""),
        "status.hostIPs": ",".join(node.ips),
        "status.podIP": next(iter(pod_ips), ""),
        "status.podIPs": ",".join(pod_ips),
    }
    if path not in values:
        raise ValueError(f"fieldPath {path!r} is unknown; use a label, an annotation or {', '.join(values)}")
    return values[path]


def resource_value(ref: ResourceFieldRef, pod: Pod, node: Node, asking: Container | None = None) -> str:
    """In units of the divisor, rounded up. A limit that is not set is all that the node offers."""
    wanted = ref.container_name or (asking.name if asking else "")
    container = next((each for each in pod.spec.every_container() if each.name == wanted), None)
    if container is None:
        raise ValueError(f"resourceFieldRef.containerName is {wanted!r}; name one of the pod's containers")
    parts = _RESOURCE.fullmatch(ref.resource)
    if parts is None:
        raise ValueError(f"resource {ref.resource!r} is unknown; write one such as limits.cpu")
    kind, name = parts.groups()
    if kind == "limits" and is_huge_pages(name):  # without a limit it gets none
        amount = container_limits(container).get(name, 0)
    elif kind == "limits":
        # As in the kubelet, the pod's own limit counts in a variable, and not in a file.
        limits = limits_in_force(pod.spec, container) if asking else container_limits(container)
        amount = limits.get(name) or node.allocatable.get(name, 0)
    else:
        amount = container_requests(container).get(name, 0)
    divisor = parse_quantity(ref.divisor) or 1
    return str(math.ceil(amount / (divisor * 1000 if name == "cpu" else divisor)))


def _escape(character: str) -> str:
    """As Go quotes a string, which is what readers of these files parse."""
    if character in _ESCAPES:
        return "\\" + _ESCAPES[character]
    if character.isprintable():
        return character
    code = ord(character)
    return f"\\x{code:02x}" if code < 0x80 else f"\\u{code:04x}" if code < 0x10000 else f"\\U{code:08x}"
