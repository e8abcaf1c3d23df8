"""The kubelet's figures for the opening of an eviction's message, and for its event's annotations. Pure."""

from collections.abc import Mapping

from nodeagent.model.causes import Overuse
from nodeagent.model.pod import Pod
from nodeagent.model.quantity import binary_quantity, canonical_quantity, to_units
from nodeagent.pressure.signals import Resource
from nodeagent.pressure.thresholds import MetThreshold


def quantities(breach: MetThreshold) -> tuple[str, str]:
    """The threshold, and what is available."""
    threshold, reading = breach.rule.threshold, breach.reading
    is_share = threshold.text.endswith("%")
    bar = binary_quantity(threshold.of(reading.capacity)) if is_share else canonical_quantity(threshold.text)
    spell = canonical_quantity if reading.resource in ("inodes", "pids") else binary_quantity
    return bar, spell(reading.available)


def overuses(
    pod: Pod, resource: Resource, usage: int | None, containers: Mapping[str, int]
) -> tuple[Overuse, ...]:
    """The containers that use more than they request, after the pod if it requests memory as a whole."""
    if usage is None or resource not in ("memory", "ephemeral-storage"):
        return ()
    found = []
    if pod.spec.resources and (request := pod.spec.resources.requests.get(resource)) is not None:
        found.append(Overuse("Pod", pod.metadata.name, binary_quantity(usage), canonical_quantity(request)))
    for container in (*pod.spec.containers, *pod.spec.init_containers):
        request = container.resources.requests.get(resource, "0")
        if (used := containers.get(container.name, 0)) > to_units(request):
            found.append(
                Overuse("Container", container.name, binary_quantity(used), canonical_quantity(request))
            )
    return tuple(found)
