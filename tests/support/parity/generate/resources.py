"""Requests and limits, of containers and of the pod as a whole.

Small CPU limits would slow a container's start, so the limits are wide, and only a few pods are Guaranteed.
"""

from tests.support.parity.generate import objects

GUARANTEED_MILLICORES = 100
MEMORY_REQUESTS = ("1", "8Mi", "10M", "12345678", "1.5e7", "16777216000m")
MEMORY_LIMITS = ("64Mi", "100M", "0.125Gi", "123456789", "1Ti")
CPU_LIMITS = ("250m", "0.5", "1", "1500m", "333333u", "64")


def share_out(draft):
    spec = draft.spec
    containers = [*spec.get("initContainers", ()), *spec["containers"]]
    style = draft.pick("none", "none", "burstable", "burstable", "burstable", "guaranteed", "pod")
    if style == "guaranteed" and draft.room.take(GUARANTEED_MILLICORES * len(containers)):
        for container in containers:
            limits = {"cpu": f"{GUARANTEED_MILLICORES}m", "memory": draft.pick("32Mi", "50M")}
            container["resources"] = {"limits": limits} | draft.some(0.5, requests=dict(limits))
    elif style == "pod":
        _for_the_pod(draft, containers)
    elif style != "none":
        for container in containers:
            container |= draft.some(0.85, resources=lambda: _burstable(draft))
    if draft.wants(0.1):
        overhead = draft.some(0.7, cpu=small_request(draft), memory=("1Mi", "10M"))
        spec["runtimeClassName"] = objects.runtime_class(draft, overhead)
        spec |= {"overhead": overhead} if overhead else {}


def small_request(draft):
    return f"{draft.randint(1, draft.room.small_request)}m"


def _burstable(draft):
    limits = draft.some(0.55, cpu=CPU_LIMITS, memory=MEMORY_LIMITS)
    limits |= draft.some(0.2, **{"ephemeral-storage": ("2Mi", "100M")})
    requests = {
        "cpu": draft.pick(small_request(draft), "0", "100u"),
        "memory": draft.pick(*MEMORY_REQUESTS, "0"),
    }
    # A limit without a request would request as much.
    requests = {name: amount for name, amount in requests.items() if name in limits or draft.chance(0.6)}
    return {kind: amounts for kind, amounts in (("requests", requests), ("limits", limits)) if amounts}


def _for_the_pod(draft, containers):
    if draft.chance(0.3) and draft.room.take(2 * GUARANTEED_MILLICORES):
        draft.spec["resources"] = {"limits": {"cpu": f"{2 * GUARANTEED_MILLICORES}m", "memory": "100Mi"}}
        return
    requests = {"cpu": f"{len(containers)}m", "memory": "80Mi"}
    limits = draft.some(0.7, cpu=("1", "1500m"), memory=("128Mi", "1G"))
    draft.spec["resources"] = {"requests": requests} | ({"limits": limits} if limits else {})
    for container in containers:
        own = {"requests": {"cpu": "1m", "memory": "8Mi"}}
        own |= draft.some(0.5, limits=({"cpu": "500m"}, {"memory": "64Mi"}))
        container |= draft.some(0.4, resources=own)
