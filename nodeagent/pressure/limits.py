"""A pod's own storage limits. Pure."""

from collections.abc import Mapping

from msgspec import Struct

from nodeagent.model.pod import PodSpec
from nodeagent.model.quantity import format_bytes, to_units
from nodeagent.pods.resources import container_limits, pod_limits
from nodeagent.stats.storage import PodStorage

_RESOURCE = "ephemeral-storage"


class Excess(Struct, frozen=True):
    label: str  # in kubelet_evictions
    message: str


def volume_limits(spec: PodSpec) -> dict[str, int]:
    """Of the emptyDirs on disk. One in memory is a tmpfs of that size, so the kernel holds its limit."""
    on_disk = {v.name: v.empty_dir for v in spec.volumes if v.empty_dir and not v.empty_dir.medium}
    return {
        name: limit for name, source in on_disk.items() if (limit := to_units(source.size_limit or 0)) > 0
    }


def pod_limit(spec: PodSpec) -> int:
    """0 if no container has one."""
    return pod_limits(spec).get(_RESOURCE, 0)


def find_excess(spec: PodSpec, storage: PodStorage, layers: Mapping[str, int]) -> Excess | None:
    """The first limit that is passed. `layers` has the bytes of each running container's writable layer."""
    for name, limit in volume_limits(spec).items():
        if (volume := storage.volumes.get(name)) and volume.bytes > limit:
            message = f'The emptyDir "{name}" holds {format_bytes(volume.bytes)}'
            return Excess("emptydirfs.limit", f"{message}, and its sizeLimit is {format_bytes(limit)}.")
    written, kept = sum(layers.values()), sum(part.bytes for part in storage.ephemeral())
    if 0 < (limit := pod_limit(spec)) < written + kept:
        return Excess(
            "ephemeralpodfs.limit",
            f"The pod has {format_bytes(written)} in writable layers and {format_bytes(kept)} in logs and"
            f" volumes, and its containers' {_RESOURCE} limits add up to {format_bytes(limit)}.",
        )
    for container in spec.all_containers():
        written = layers.get(container.name, 0)
        logged = logs.bytes if (logs := storage.logs.get(container.name)) else 0
        if 0 < (limit := container_limits(container).get(_RESOURCE, 0)) < written + logged:
            return Excess(
                "ephemeralcontainerfs.limit",
                f"Container {container.name} has {format_bytes(written)} in its writable layer and"
                f" {format_bytes(logged)} in logs, and its {_RESOURCE} limit is {format_bytes(limit)}.",
            )
    return None
