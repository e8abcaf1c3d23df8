"""Which cgroups get a row, and under what labels."""

import posixpath
from collections.abc import Iterator, Sequence

from nodeagent.cri.runtime import RuntimeReader
from nodeagent.host.clock import Clock
from nodeagent.host.seam import Machine
from nodeagent.stats.cadvisor.rows import CgroupTarget, SeriesLabels
from nodeagent.stats.cgroup_finder import CgroupFinder, LivePod


class TargetFinder(CgroupFinder):
    def __init__(self, runtime: RuntimeReader, machine: Machine, clock: Clock) -> None:
        super().__init__(runtime, machine, clock)
        self._targets: dict[str, CgroupTarget] = {}  # by sandbox or container ID

    async def targets(self, pods: Sequence[LivePod], kubepods: str) -> list[CgroupTarget]:
        """Parents come first. What the runtime is slow to describe is left for the next call."""
        paths = await self.find(pods)
        self._targets = {key: target for key, target in self._targets.items() if key in paths}
        own = [target for pod in pods for target in self._of_pod(pod, paths.get(pod.sandbox.id, ""))]
        classes = (f"{kubepods}/{_child(kubepods, name)}" for name in ("besteffort", "burstable"))
        shared = [CgroupTarget(SeriesLabels(path)) for path in (kubepods, *classes)]
        node = CgroupTarget(SeriesLabels("/"), int(self._machine.facts.boot_time * 1e9))
        return list({target.identity: target for target in (node, *shared, *own)}.values())

    def _of_pod(self, pod: LivePod, path: str) -> Iterator[CgroupTarget]:
        sandbox = pod.sandbox
        if path:
            yield CgroupTarget(SeriesLabels(path, sandbox.namespace, sandbox.name), sandbox.created_at)
        ids = [sandbox.id] * sandbox.ready + [container.id for container in pod.containers]
        yield from (self._targets[key] for key in ids if key in self._targets)

    async def _find_in(self, pod: LivePod) -> None:
        await super()._find_in(pod)
        sandbox = pod.sandbox

        def identity(key: str, path: str, container: str, image: str) -> SeriesLabels:
            return SeriesLabels(path or f"/{key}", sandbox.namespace, sandbox.name, container, key, image)

        if sandbox.id not in self._targets:
            status = await self._runtime.sandbox_status(sandbox.id)
            path = self._below(self._paths[sandbox.id], sandbox.id) or self._of_process(
                status.pid, sandbox.id
            )
            labels = identity(sandbox.id, path, "", status.image)
            self._targets[sandbox.id] = CgroupTarget(labels, sandbox.created_at, status.pid, bool(path))
        for container in pod.containers:
            if container.id not in self._targets:
                # Dashboards take an empty image for a pod's cgroup.
                image = (await self._runtime.container_status(container.id)).image or container.image_id
                path = self._paths[container.id]
                labels = identity(container.id, path, container.name, image)
                self._targets[container.id] = CgroupTarget(
                    labels, container.created_at, has_cgroup=bool(path)
                )


def _child(parent: str, name: str) -> str:
    unit, is_slice, _ = posixpath.basename(parent).rpartition(".slice")
    return f"{unit}-{name}.slice" if is_slice else name
