"""Changes the resources of running containers."""

from nodeagent.cri.usage import MemoryUsage
from nodeagent.model.pod import Pod
from nodeagent.model.quantity import format_bytes
from nodeagent.pods.errors import SetupError
from nodeagent.pods.lifecycle import resize
from nodeagent.pods.lifecycle.probes import Prober
from nodeagent.pods.lifecycle.services import Services
from nodeagent.pods.lifecycle.state import PodState
from nodeagent.pods.resources import container_limits, pod_memory_limit

STATS_TIMEOUT = 10


async def resize_pod(services: Services, prober: Prober, pod: Pod, now: PodState) -> None:
    """The pod's cgroup grows before its containers do, and shrinks after them."""
    await _check_memory_fits(services, pod, now)
    await services.setup.resize(resize.widest(pod, now))
    for container, run in resize.containers_behind(pod.spec, now):
        await services.runtime.update_container(
            run.id, await services.setup.container_resources(pod, container)
        )
        prober.note(run.id, resized_to=container.resources)
    await services.setup.resize(pod)
    services.journal.normal(pod.subject(), "ResizeCompleted", "Pod resize completed")


async def _check_memory_fits(services: Services, pod: Pod, now: PodState) -> None:
    """Under cgroup v2 the kernel meets a limit below current use by killing."""
    lowered = []
    for container, run in resize.containers_behind(pod.spec, now):
        before = resize.with_resources(pod, {container.name: now.resources_of(run)})
        old = next(
            container_limits(c).get("memory")
            for c in before.spec.all_containers()
            if c.name == container.name
        )
        new = container_limits(container).get("memory")
        if new and (not old or new < old):
            lowered.append((container.name, run.id, new))
    if not lowered:
        return
    usage = await services.runtime.sandbox_usage(now.sandbox_id, STATS_TIMEOUT)
    used = {container.id: container.memory for container in usage.containers}
    for name, container_id, limit in lowered:
        _require_room(f"container {name}", used.get(container_id), limit)
    if pod_limit := pod_memory_limit(pod.spec):
        _require_room("the pod", usage.memory, pod_limit)


def _require_room(who: str, memory: MemoryUsage | None, limit: int) -> None:
    if memory is None:
        raise SetupError("ResizeError", f"cannot lower the memory limit of {who} until its use is known")
    if (memory.usage or memory.working_set) >= limit:
        message = (
            f"{who} uses more memory than its new limit, {format_bytes(limit)}; waiting until it uses less"
        )
        raise SetupError("ResizeError", message)
