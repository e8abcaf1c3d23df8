"""Making and reading Kubernetes objects, as plain dictionaries."""

from collections.abc import Callable
from typing import Any

from nodeagent.lab.blueprint import BUSYBOX_IMAGE

Json = dict[str, Any]
Condition = Callable[[Json], object]


def pod(name: str, script: str = "sleep 86400", container: Json | None = None, **spec: Any) -> Json:
    """A manifest whose one busybox container, "main", runs a shell script and stops at once on SIGTERM.

    `container` adds to or replaces that container's fields, and the keywords those of the pod's spec.
    """
    command = ["sh", "-c", f"trap 'exit 0' TERM; ({script}\n) & wait $!"]
    main = {"name": "main", "image": BUSYBOX_IMAGE, "command": command} | (container or {})
    metadata = {"name": name, "namespace": "default"}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": {"containers": [main]} | spec}


def condition(found: Json, kind: str) -> str:
    """The status of that condition of a pod or a Node: True, False or Unknown, or empty without it."""
    conditions = found.get("status", {}).get("conditions", [])
    return next((str(each["status"]) for each in conditions if each["type"] == kind), "")


def is_ready(found: Json) -> bool:
    return condition(found, "Ready") == "True"
