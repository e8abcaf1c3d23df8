"""Where pods' and containers' cgroups are, for the figures that CRI leaves out."""

import asyncio
import contextlib
import posixpath
from collections.abc import Iterator, Sequence

from msgspec import Struct

from nodeagent.cri.dialects import UNKNOWN, Dialect
from nodeagent.cri.errors import RuntimeFailure, RuntimeNotFound, TimedOut, Unavailable
from nodeagent.cri.runtime import RuntimeReader
from nodeagent.cri.state import RuntimeContainer, Sandbox
from nodeagent.cri.view import Listing, RuntimeView
from nodeagent.host.cgroup_values import as_path
from nodeagent.host.clock import Clock
from nodeagent.host.seam import Machine
from nodeagent.stats.warnings import StatsWarnings

LISTING_SECONDS = 3.0
PATIENCE_SECONDS = 2.0
RETRY_SECONDS = 60.0
CALLS_AT_ONCE = 4


class LivePod(Struct, frozen=True):
    sandbox: Sandbox
    containers: tuple[RuntimeContainer, ...]  # running, and one of each name


def live_pods(listing: Listing) -> Iterator[LivePod]:
    """For each pod, its newest ready sandbox, or else its newest in which something still runs."""
    for pod in listing.pods.values():
        running = [container for container in pod.containers if container.state == "running"]
        busy = {container.sandbox_id for container in running}
        candidates = [s for s in pod.sandboxes if s.ready] or [s for s in pod.sandboxes if s.id in busy]
        if candidates:
            newest = {c.name: c for c in reversed(running) if c.sandbox_id == candidates[0].id}
            yield LivePod(candidates[0], tuple(newest[name] for name in sorted(newest)))


async def list_live_pods(view: RuntimeView) -> list[LivePod]:
    """Afresh. Raises RuntimeFailure."""
    try:
        async with asyncio.timeout(LISTING_SECONDS):
            return list(live_pods(await view.refresh()))
    except TimeoutError:
        raise TimedOut(f"the runtime did not list its pods within {LISTING_SECONDS:g} s") from None


class CgroupFinder:
    """Asks once about each sandbox, and about a container only if it is not in its usual place."""

    def __init__(self, runtime: RuntimeReader, machine: Machine, clock: Clock) -> None:
        self._runtime = runtime
        self._machine = machine
        self._clock = clock
        self._dialect = UNKNOWN
        self._paths: dict[str, str] = {}
        self._retry_at: dict[str, float] = {}
        self._complaints = StatsWarnings()
        self.on_host_network: set[str] = set()  # sandbox IDs
        self.pids: dict[str, int] = {}  # of sandboxes

    async def find(self, pods: Sequence[LivePod], dialect: Dialect) -> dict[str, str]:
        """Paths by sandbox or container ID; empty where there is none. What takes too long is left out."""
        self._dialect = dialect
        ids = {pod.sandbox.id for pod in pods} | {c.id for pod in pods for c in pod.containers}
        now = self._clock.monotonic()
        self._paths = {key: path for key, path in self._paths.items() if key in ids}
        self._retry_at = {key: at for key, at in self._retry_at.items() if key in ids and at > now}
        self.on_host_network &= ids
        self._complaints.keep_only(ids)
        self.pids = {key: pid for key, pid in self.pids.items() if key in ids}
        queue = (pod for pod in pods if pod.sandbox.id not in self._retry_at)

        async def work() -> None:
            for pod in queue:
                self._retry_at[pod.sandbox.id] = now + RETRY_SECONDS
                try:
                    await self._find_in(pod)
                except (RuntimeNotFound, Unavailable):
                    pass  # a part of it has just gone, or the runtime has; the next call sees that
                except (RuntimeFailure, OSError) as error:
                    what = f"cannot find the cgroups of pod {pod.sandbox.namespace}/{pod.sandbox.name}"
                    self._complaints.make(pod.sandbox.id, what, error)
                    continue
                del self._retry_at[pod.sandbox.id]

        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(PATIENCE_SECONDS):
                await asyncio.gather(*(work() for _ in range(CALLS_AT_ONCE)))
        return self._paths

    async def _find_in(self, pod: LivePod) -> None:
        sandbox_id = pod.sandbox.id
        if sandbox_id not in self._paths:
            status = await self._runtime.sandbox_status(sandbox_id)
            self._paths[sandbox_id] = _pod_path(status.cgroup_parent)
            self.pids[sandbox_id] = status.pid
            if status.ready and not status.ips:
                self.on_host_network.add(sandbox_id)
        for container in pod.containers:
            if container.id not in self._paths:
                self._paths[container.id] = await self._container_path(container.id, self._paths[sandbox_id])

    async def _container_path(self, container_id: str, parent: str) -> str:
        if path := self._below(parent, container_id):
            return path
        return self._of_process((await self._runtime.container_status(container_id)).pid, container_id)

    def _below(self, parent: str, runtime_id: str) -> str:
        paths = self._dialect.cgroups_below(parent, runtime_id) if parent else []
        return next(filter(self._machine.cgroup_usage, paths), "")

    def _of_process(self, pid: int, runtime_id: str) -> str:
        # The process can have ended since; the next sample will then not ask about it.
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            if pid and runtime_id in (path := self._machine.cgroup_of(pid)):
                return path
        return ""


def _pod_path(cgroup_parent: str) -> str:
    # Of a slice, runtimes use only the last part.
    name = posixpath.basename(cgroup_parent) if cgroup_parent.endswith(".slice") else cgroup_parent
    return as_path(name).rstrip("/")
