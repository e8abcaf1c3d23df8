"""Where pods' and containers' cgroups are, for the figures that CRI leaves out."""

import asyncio
import contextlib
import posixpath
from collections.abc import Sequence

from msgspec import Struct

from nodeagent.cri.errors import RuntimeFailure
from nodeagent.cri.runtime import RuntimeReader
from nodeagent.cri.state import Container, Sandbox
from nodeagent.host.cgroup_names import as_path
from nodeagent.host.clock import Clock
from nodeagent.host.seam import Machine

PATIENCE_SECONDS = 2.0
RETRY_SECONDS = 60.0
CALLS_AT_ONCE = 4


class LivePod(Struct, frozen=True):
    sandbox: Sandbox
    containers: tuple[Container, ...]  # running, and one of each name


class CgroupFinder:
    """Asks once about each sandbox, and about a container only if it is not in its usual place."""

    def __init__(self, runtime: RuntimeReader, machine: Machine, clock: Clock) -> None:
        self._runtime = runtime
        self._machine = machine
        self._clock = clock
        self._paths: dict[str, str] = {}
        self._retry_at: dict[str, float] = {}

    async def find(self, pods: Sequence[LivePod]) -> dict[str, str]:
        """Paths by sandbox or container ID; empty where there is none. What takes too long is left out."""
        ids = {pod.sandbox.id for pod in pods} | {c.id for pod in pods for c in pod.containers}
        now = self._clock.monotonic()
        self._paths = {key: path for key, path in self._paths.items() if key in ids}
        self._retry_at = {key: at for key, at in self._retry_at.items() if key in ids and at > now}
        queue = (pod for pod in pods if pod.sandbox.id not in self._retry_at)

        async def work() -> None:
            for pod in queue:
                self._retry_at[pod.sandbox.id] = now + RETRY_SECONDS
                with contextlib.suppress(RuntimeFailure, OSError):
                    await self._find_in(pod)
                    del self._retry_at[pod.sandbox.id]

        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(PATIENCE_SECONDS):
                await asyncio.gather(*(work() for _ in range(CALLS_AT_ONCE)))
        return self._paths

    async def _find_in(self, pod: LivePod) -> None:
        sandbox_id = pod.sandbox.id
        if sandbox_id not in self._paths:
            parent = (await self._runtime.sandbox_status(sandbox_id)).cgroup_parent
            self._paths[sandbox_id] = _pod_path(parent)
        for container in pod.containers:
            if container.id not in self._paths:
                self._paths[container.id] = await self._container_path(container.id, self._paths[sandbox_id])

    async def _container_path(self, container_id: str, parent: str) -> str:
        leaf = f"cri-containerd-{container_id}.scope" if parent.endswith(".slice") else container_id
        if parent and self._machine.cgroup_usage(f"{parent}/{leaf}"):
            return f"{parent}/{leaf}"
        pid = (await self._runtime.container_status(container_id)).pid
        # The process can have ended since; the next sample will then not ask about it.
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            if pid and container_id in (path := self._machine.cgroup_of(pid)):
                return path
        return ""


def _pod_path(cgroup_parent: str) -> str:
    # Of a slice, containerd uses only the last part.
    name = posixpath.basename(cgroup_parent) if cgroup_parent.endswith(".slice") else cgroup_parent
    return as_path(name).rstrip("/")
