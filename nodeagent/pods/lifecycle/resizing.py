"""Changes the resources of running containers."""

from collections.abc import AsyncIterator

from nodeagent.cri.runtime import Runtime
from nodeagent.journal import Journal
from nodeagent.model.event_causes import ResizeCompleted
from nodeagent.model.pod import Container, Pod
from nodeagent.pods.errors import SetupError
from nodeagent.pods.lifecycle import resize
from nodeagent.pods.lifecycle.state import Instance, PodState
from nodeagent.pods.lifecycle.steps import Resized
from nodeagent.pods.resources import container_limits, pod_memory_limit
from nodeagent.pods.setup.pod_setup import PodSetup

STATS_TIMEOUT = 10
_RESIZED = ("cpu_shares", "cpu_quota", "memory_limit")


class Resizer:
    def __init__(self, runtime: Runtime, setup: PodSetup, journal: Journal) -> None:
        self._runtime, self._setup, self._journal = runtime, setup, journal

    async def resize_pod(self, pod: Pod, now: PodState) -> AsyncIterator[Resized]:
        """The pod's cgroup grows before its containers do, and shrinks after them."""
        await self._check_memory_fits(pod, now)
        await self._setup.resize(resize.widest(pod, now))
        behind = resize.containers_behind(pod.spec, now)
        for container, run in behind:
            await self._runtime.update_container(
                run.id, await self._setup.container_resources(pod, container)
            )
            yield Resized(run.id, container.resources)
        for container in pod.spec.all_containers():
            if (last := now.latest(container.name)) and last.is_alive and (container, last) not in behind:
                await self._undo_unseen_update(pod, container, last)
        await self._setup.resize(pod)
        groups = pod.spec.init_containers, pod.spec.containers
        completed = ResizeCompleted(*({each.name: each.resources for each in group} for group in groups))
        self._journal.normal(pod.subject(), "ResizeCompleted", completed)

    async def _undo_unseen_update(self, pod: Pod, container: Container, run: Instance) -> None:
        """A call may have timed out yet succeeded, for a size that has been taken back since."""
        actual = (await self._runtime.container_status(run.id)).resources
        wanted = await self._setup.container_resources(pod, container)
        # The runtime leaves alone a value that is asked for as 0.
        if not actual or all(getattr(wanted, name) in (0, getattr(actual, name)) for name in _RESIZED):
            return
        if 0 < wanted.memory_limit < actual.memory_limit:
            used = (await self._memory_by_container(run.sandbox_id)).get(run.id)
            _require_room([(f'container "{container.name}"', used, wanted.memory_limit)])
        await self._runtime.update_container(run.id, wanted)

    async def _check_memory_fits(self, pod: Pod, now: PodState) -> None:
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
        used = await self._memory_by_container(now.sandbox_id)
        limits = [(f'container "{name}"', used.get(run_id), limit) for name, run_id, limit in lowered]
        pod_limit = pod_memory_limit(pod.spec)
        if pod_limit and self._setup.has_pod_cgroups:
            limits.insert(0, ("pod", await self._setup.memory_usage(pod), pod_limit))
        _require_room(limits)

    async def _memory_by_container(self, sandbox_id: str) -> dict[str, int]:
        """Not from PodSandboxStats, which can crash containerd before 1.6.22."""
        usages = await self._runtime.container_usage(STATS_TIMEOUT, sandbox_id)
        return {each.id: each.memory.usage or each.memory.working_set for each in usages if each.memory}


def _require_room(limits: list[tuple[str, int | None, int]]) -> None:
    """Each is who it is, what it uses and its new limit. The words are the kubelet's."""
    faults = []
    for who, used, limit in limits:
        if used is None:
            faults.append(f"missing {who} memory usage")
        elif used >= limit:
            faults.append(f"attempting to set {who} memory limit ({limit}) below current usage ({used})")
    if faults:
        listed = faults[0] if len(faults) == 1 else f"[{', '.join(faults)}]"
        raise SetupError("ResizeError", f"cannot decrease memory limits: {listed}")
