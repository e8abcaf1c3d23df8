"""Stops containers gracefully: hooks, order and the grace period."""

import asyncio
import math
from collections.abc import Sequence

from nodeagent.cri.errors import RuntimeFailure
from nodeagent.model.pod import Hook, Pod
from nodeagent.pods.lifecycle.actions import ProbeTarget, Unanswerable, run_hook
from nodeagent.pods.lifecycle.services import Services
from nodeagent.pods.lifecycle.state import Instance

MINIMUM_GRACE = 2  # the kubelet leaves this long between SIGTERM and SIGKILL, whatever hooks used up


async def stop_containers(
    services: Services, pod: Pod, ip: str, instances: Sequence[Instance], grace: int, reason: str
) -> None:
    """All at once, but sidecars after the rest and in reverse order. They share one grace period."""
    deadline = services.clock.monotonic() + grace
    containers = {container.name: container for container in pod.spec.all_containers()}
    sidecars = [container.name for container in pod.spec.init_containers if container.is_sidecar]

    def left() -> float:
        return max(0, deadline - services.clock.monotonic())

    async def stop(instance: Instance, after: list[asyncio.Task[None]]) -> None:
        subject = pod.subject(instance.name)
        services.journal.normal(subject, "Killing", f"Stopping container {instance.name}: {reason}")
        container = containers.get(instance.name)
        if container and container.lifecycle.pre_stop and grace > 0:
            target = ProbeTarget(container, instance, ip)
            if failure := await _pre_stop(services, pod, container.lifecycle.pre_stop, target, left()):
                services.journal.warning(subject, "FailedPreStopHook", f"PreStopHook failed: {failure}")
        if after:
            await asyncio.wait(after, timeout=left())
        await services.runtime.stop_container(instance.id, max(MINIMUM_GRACE, math.ceil(left())))

    stops = [asyncio.create_task(stop(i, [])) for i in instances if i.name not in sidecars]
    for name in reversed(sidecars):
        stops += [asyncio.create_task(stop(i, list(stops))) for i in instances if i.name == name]
    for result in await asyncio.gather(*stops, return_exceptions=True):
        if result:
            raise result


async def _pre_stop(services: Services, pod: Pod, hook: Hook, target: ProbeTarget, seconds: float) -> str:
    try:
        return await run_hook(services, pod, hook, target, seconds)
    except TimeoutError:
        return "it used up the grace period"
    except (RuntimeFailure, Unanswerable) as error:
        return str(error)
