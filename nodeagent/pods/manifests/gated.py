"""The API's rules for the fields behind feature gates, for a static pod.

The kubelet applies them even while the gate is off. We then only warn, since the field has no effect.
"""

import re
from collections.abc import Iterator

from nodeagent.documents import KeyPath
from nodeagent.model.signals import STOP_SIGNALS
from nodeagent.pods.manifests.fields import TYPES, Gates, Mapping
from nodeagent.pods.manifests.findings import Findings, quoted
from nodeagent.pods.manifests.normalize import all_containers
from nodeagent.pods.manifests.scalars import SCALARS

_MAX_HOSTNAME = 64

Fault = tuple[KeyPath, str, str]  # with its message and remedy


def validate_gated(spec: Mapping, findings: Findings, gates: Gates) -> None:
    for field, faults in (
        (TYPES["PodSpec"]["hostnameOverride"], _hostname_override(spec)),
        (TYPES["Lifecycle"]["stopSignal"], _stop_signals(spec)),
        (TYPES["EnvVarSource"]["fileKeyRef"], _file_keys(spec)),
    ):
        for path, message, remedy in faults:
            if field.is_acted_on(gates):
                findings.error(path, message, remedy)
            else:
                findings.warn(path, f"{message}, so a kubelet would reject this manifest", remedy)


def _hostname_override(spec: Mapping) -> Iterator[Fault]:
    name, path = spec.get("hostnameOverride"), ("spec", "hostnameOverride")
    if name is None:
        return
    if len(name) > _MAX_HOSTNAME or not SCALARS["subdomain"].accepts(name):
        remedy = f"Write up to {_MAX_HOSTNAME} lower-case letters, digits and inner dashes and dots."
        yield path, f"{quoted(name)} is not valid", remedy
    for other in ("setHostnameAsFQDN", "hostNetwork"):
        if spec.get(other):
            yield path, f"cannot go with {other}", "Remove one of them."


def _stop_signals(spec: Mapping) -> Iterator[Fault]:
    for container, place in all_containers(spec):
        signal, path = container.get("lifecycle", {}).get("stopSignal"), (*place, "lifecycle", "stopSignal")
        if signal is not None and "os" not in spec:
            yield path, "needs spec.os.name", "Add os: {name: linux} to the spec."
        elif signal is not None and signal not in STOP_SIGNALS:
            yield path, f"{quoted(signal)} is not valid", "Write a signal such as SIGUSR1 or SIGRTMIN+3."


def _file_keys(spec: Mapping) -> Iterator[Fault]:
    empty_dirs = [volume["name"] for volume in spec.get("volumes", ()) if "emptyDir" in volume]
    for container, place in all_containers(spec):
        for index, variable in enumerate(container.get("env", ())):
            if (source := variable.get("valueFrom", {}).get("fileKeyRef")) is None:
                continue
            path = (*place, "env", index, "valueFrom", "fileKeyRef")
            key, file, volume = (source.get(name, "") for name in ("key", "path", "volumeName"))
            if not re.fullmatch("[ -<>-~]+", key):
                yield (*path, "key"), f"{quoted(key)} is not valid", "Write printable ASCII without =."
            if not (file and SCALARS["path"].accepts(file)):
                yield (*path, "path"), f"{quoted(file)} is not valid", f"Write {SCALARS['path'].wanted}."
            if volume not in empty_dirs:
                message = f"there is no emptyDir volume {quoted(volume)}"
                yield (*path, "volumeName"), message, "Add it to spec.volumes, or correct the name."
