"""Compares the resources that a pod is allocated with those that its containers have. Pure."""

from collections.abc import Mapping

from msgspec import structs

from nodeagent.model.pod import Container, Pod, PodSpec, Quantity, Resources
from nodeagent.model.quantity import binary_quantity, canonical_quantity, parse_quantity, to_millis, to_units
from nodeagent.pods.lifecycle.state import Instance, PodState
from nodeagent.pods.resources import MIN_SHARES

RESIZABLE = ("cpu", "memory")


def resources_by_name(spec: PodSpec) -> dict[str, Resources]:
    return {container.name: container.resources for container in spec.all_containers()}


def with_resources(pod: Pod, resources: Mapping[str, Resources]) -> Pod:
    if not resources:
        return pod

    def sized(container: Container) -> Resources:
        own = container.resources
        return structs.replace(resources.get(container.name, own), claims=own.claims)

    def changed(containers: tuple[Container, ...]) -> tuple[Container, ...]:
        return tuple(structs.replace(c, resources=sized(c)) for c in containers)

    spec = pod.spec
    spec = structs.replace(
        spec, containers=changed(spec.containers), init_containers=changed(spec.init_containers)
    )
    return structs.replace(pod, spec=spec)


def differing(wanted: Resources, actual: Resources) -> list[str]:
    return [
        name
        for name in RESIZABLE
        if _differs(wanted.requests.get(name), actual.requests.get(name))
        or _differs(wanted.limits.get(name), actual.limits.get(name))
    ]


def _differs(one: Quantity | None, other: Quantity | None) -> bool:
    """Another spelling of the same amount is no resize."""
    return one != other and (one is None or other is None or parse_quantity(one) != parse_quantity(other))


def needs_restart(container: Container, actual: Resources) -> bool:
    restarting = [p.resource_name for p in container.resize_policy if p.restart_policy == "RestartContainer"]
    return any(name in restarting for name in differing(container.resources, actual))


def containers_behind(spec: PodSpec, now: PodState) -> list[tuple[Container, Instance]]:
    return [
        (container, run)
        for container in spec.all_containers()
        if (run := now.latest(container.name)) and run.state == "running"
        if differing(container.resources, now.resources_of(run))
    ]


def as_read_back(
    spec: PodSpec, container: Container, run: Instance, now: PodState, cfs_quota: bool
) -> Resources:
    """What is in force for a running container, as the kubelet's status gives it."""
    in_force, wanted = now.resources_of(run), container.resources.requests
    requests, limits = dict(in_force.requests), dict(in_force.limits)
    if limits and spec.resources:  # the pod's limits fill the gaps
        shown = RESIZABLE if cfs_quota else ("memory",)
        limits = {name: limit for name, limit in spec.resources.limits.items() if name in shown} | limits
    if "cpu" in wanted and max(to_millis(wanted["cpu"]), to_millis(requests.get("cpu", 0))) <= MIN_SHARES:
        requests["cpu"] = wanted["cpu"]  # the cgroup cannot tell them apart
    if "memory" in wanted:
        requests.setdefault("memory", "0")
    for amounts in (limits, requests) if now.health_of(run).resized_to else (limits,):
        if 0 < (size := to_units(amounts.get("memory", 0))) < 2**63:
            amounts["memory"] = canonical_quantity(binary_quantity(size))
    return Resources(requests, limits)


def widest(pod: Pod, now: PodState) -> Pod:
    """With room for each container both as it is and as it will be: the pod's cgroup during a resize."""
    resources = {}
    for container, run in containers_behind(pod.spec, now):
        wanted, actual = container.resources, now.resources_of(run)
        limits = {
            name: _larger(limit, actual.limits[name])
            for name, limit in wanted.limits.items()
            if name in actual.limits
        }
        requests = {
            name: _larger(asked, actual.requests.get(name, 0)) for name, asked in wanted.requests.items()
        }
        resources[container.name] = Resources(requests, limits)
    return with_resources(pod, resources)


def _larger(one: Quantity, other: Quantity) -> Quantity:
    return max(one, other, key=parse_quantity)
