"""Gets pods' figures from the runtime by the cheapest call that works."""

import asyncio
import contextlib
import math
from collections.abc import Sequence

from msgspec import Struct

from nodeagent.cri.dialects import UNKNOWN
from nodeagent.cri.errors import (
    RuntimeFailure,
    RuntimeNotFound,
    TimedOut,
    TooLarge,
    Unavailable,
    Unimplemented,
)
from nodeagent.cri.runtime import RuntimeReader
from nodeagent.cri.state import RuntimeInfo, Sandbox, dialect_of
from nodeagent.cri.usage import ContainerUsage, SandboxUsage
from nodeagent.host.clock import Clock
from nodeagent.journal import Journal
from nodeagent.model.event import NODE, Subject
from nodeagent.stats.sample import Source
from nodeagent.waiting import all_of

# A first meeting with a frozen shim costs a list call and a pod call, and must fit a scraper's 10 s.
LIST_SECONDS = 2.0
LIST_SECONDS_PER_POD = 0.02
POD_SECONDS = 1.5
SLOW_POD_SECONDS = 10.0
ALL_PODS_SECONDS = 25.0  # on an overloaded node, late figures for all beat prompt ones for the first few
STUCK_POD_SECONDS = 0.1
CALLS_AT_ONCE = 8
LIST_REST_SECONDS = 120.0
MANY_PODS = 30


class RuntimeStats(Struct):
    source: Source = "ListPodSandboxStats"
    fallback_reason: str = ""
    sandboxes: dict[str, SandboxUsage] = {}  # both by ID
    containers: dict[str, ContainerUsage] = {}

    def add_sandbox(self, usage: SandboxUsage) -> None:
        self.sandboxes[usage.id] = usage
        self.add_containers(usage.containers)

    def add_containers(self, usages: Sequence[ContainerUsage]) -> None:
        self.containers.update((usage.id, usage) for usage in usages)


class UsageGatherer:
    def __init__(self, runtime: RuntimeReader, clock: Clock, journal: Journal) -> None:
        self._runtime = runtime
        self._clock = clock
        self._journal = journal
        # Sandboxes that would spoil a list call, by ID.
        self._stuck: set[str] = set()
        self._failing: dict[str, str] = {}
        self._told: set[str] = set()  # those of which every call fails
        self._rechecks: dict[str, asyncio.Task[None]] = {}
        self._slowest = 0.0  # of this round's answers: tells a slow node from a frozen shim
        self._list_failure = ""
        self._list_rests_until = -math.inf
        self._dialect = UNKNOWN

    async def gather(self, sandboxes: Sequence[Sandbox], info: RuntimeInfo) -> RuntimeStats:
        """Raises only Unavailable: any other failure costs the figures of the pods concerned."""
        self._dialect = dialect_of(info)
        self._stuck &= {sandbox.id for sandbox in sandboxes}
        self._told &= {sandbox.id for sandbox in sandboxes}
        self._failing = {s.id: self._failing[s.id] for s in sandboxes if s.ready and s.id in self._failing}
        gathered = RuntimeStats()
        may_list = not (self._stuck or self._failing) and self._clock.monotonic() >= self._list_rests_until
        objection = self._objection_to_sandbox_list(info, len(sandboxes))
        if may_list and await self._list(gathered, len(sandboxes), objection):
            self._list_failure = ""
            # The list leaves out a sandbox whose pause process has died, though its containers run on.
            await self._ask_each([sandbox for sandbox in sandboxes if not sandbox.ready], gathered)
            return gathered
        await self._ask_each(sandboxes, gathered)
        if self._stuck:
            self._list_rests_until = -math.inf  # the cause is known, and we shall see it end
        gathered.source = (
            "PodSandboxStats" if gathered.sandboxes or not gathered.containers else "ListContainerStats"
        )
        gathered.fallback_reason = self._fallback_reason(sandboxes)
        return gathered

    def _objection_to_sandbox_list(self, info: RuntimeInfo, pod_count: int) -> str:
        if hazard := self._dialect.sandbox_stats_hazard:
            return hazard
        if pod_count > MANY_PODS and info.is_containerd_before(1, 7):
            return f"ListPodSandboxStats is costly on containerd 1.6 with over {MANY_PODS} pods"
        return ""

    async def _list(self, gathered: RuntimeStats, pod_count: int, objection: str) -> bool:
        timeout = LIST_SECONDS + LIST_SECONDS_PER_POD * pod_count
        try:
            if not objection:
                try:
                    for usage in await self._runtime.all_sandbox_usage(timeout):
                        gathered.add_sandbox(usage)
                    return True
                except Unimplemented:
                    objection = "the runtime has no ListPodSandboxStats"
            gathered.add_containers(await self._runtime.container_usage(timeout))
            gathered.source, gathered.fallback_reason = "ListContainerStats", objection
        except Unavailable:
            raise
        except TimedOut:
            self._list_failure = f"the list call took over {timeout:g} s"
            self._list_rests_until = self._clock.monotonic() + LIST_REST_SECONDS
            return False
        except RuntimeFailure as failure:
            # Once may be a sandbox that has just stopped.
            if isinstance(failure, TooLarge) or self._list_failure:
                self._list_rests_until = self._clock.monotonic() + LIST_REST_SECONDS
            self._list_failure = f"the list call failed: {failure}"
            return False
        return True

    async def _ask_each(self, sandboxes: Sequence[Sandbox], gathered: RuntimeStats) -> None:
        self._slowest = 0.0
        queue = iter([sandbox for sandbox in sandboxes if sandbox.id not in self._stuck])
        for key in [key for key, task in self._rechecks.items() if task.done()]:
            self._rechecks.pop(key).result()  # so that a fault in one is seen
        rechecks = {
            sandbox.id: asyncio.create_task(self._recheck(sandbox, gathered), name="stats-recheck")
            for sandbox in sandboxes
            if sandbox.id in self._stuck and sandbox.id not in self._rechecks
        }
        self._rechecks |= rechecks

        async def work() -> None:
            for sandbox in queue:
                await self._ask(sandbox, gathered)

        try:
            async with asyncio.timeout(ALL_PODS_SECONDS):
                await all_of(work() for _ in range(CALLS_AT_ONCE))
        except TimeoutError:
            message = f"Some pods have no stats: the runtime did not give all within {ALL_PODS_SECONDS:g} s"
            self._journal.warning(NODE, "StatsUnavailable", message)
        if rechecks:
            await asyncio.wait(rechecks.values(), timeout=max(STUCK_POD_SECONDS, 2 * self._slowest))

    async def _recheck(self, sandbox: Sandbox, gathered: RuntimeStats) -> None:
        """Outlives the sample if it must, so that a pod known to be stuck delays nobody."""
        with contextlib.suppress(Unavailable):
            await self._ask(sandbox, gathered)

    async def _ask(self, sandbox: Sandbox, gathered: RuntimeStats) -> None:
        subject = Subject("Pod", sandbox.name, sandbox.namespace, sandbox.uid)
        try:
            await self._ask_patiently(sandbox, gathered)
        except Unavailable:
            raise
        except TimedOut:
            if sandbox.id not in self._stuck:
                self._stuck.add(sandbox.id)
                message = (
                    f"No stats from the runtime within {self._patience():.1f} s. Its shim may be frozen."
                )
                self._journal.warning(subject, "StatsUnavailable", message)
            return
        except RuntimeFailure as failure:
            self._failing[sandbox.id] = str(failure)
            if sandbox.id not in self._told and not isinstance(failure, RuntimeNotFound):
                self._told.add(sandbox.id)
                self._journal.warning(subject, "StatsUnavailable", f"No stats from the runtime: {failure}")
        else:
            self._told.discard(sandbox.id)
        if sandbox.id in self._stuck:
            self._stuck.remove(sandbox.id)
            self._journal.normal(subject, "StatsAvailable", "The runtime answers for this pod again.")

    def _patience(self) -> float:
        return min(max(POD_SECONDS, 10 * self._slowest), SLOW_POD_SECONDS)

    async def _ask_patiently(self, sandbox: Sandbox, gathered: RuntimeStats) -> None:
        """Asks again, with a longer deadline, if the other pods have meanwhile proved slow too."""
        while True:
            began, timeout = self._clock.monotonic(), self._patience()
            try:
                if not (sandbox.ready and await self._ask_for_sandbox(sandbox, gathered, timeout)):
                    gathered.add_containers(await self._runtime.container_usage(timeout, sandbox.id))
            except TimedOut:
                if self._patience() < 2 * timeout:
                    raise
            else:
                if sandbox.id not in self._stuck:
                    self._slowest = max(self._slowest, self._clock.monotonic() - began)
                return

    async def _ask_for_sandbox(self, sandbox: Sandbox, gathered: RuntimeStats, timeout: float) -> bool:
        self._failing.pop(sandbox.id, None)
        if self._dialect.sandbox_stats_hazard:
            return False
        try:
            gathered.add_sandbox(await self._runtime.sandbox_usage(sandbox.id, timeout))
        except (Unavailable, TimedOut):
            raise
        except (Unimplemented, RuntimeNotFound):
            return False
        except RuntimeFailure as failure:
            self._failing[sandbox.id] = str(failure)
            return False
        return True

    def _fallback_reason(self, sandboxes: Sequence[Sandbox]) -> str:
        for sandbox in sandboxes:
            if sandbox.id in self._stuck:
                return f"pod {sandbox.namespace}/{sandbox.name} does not answer"
            if sandbox.id in self._failing:
                return f"pod {sandbox.namespace}/{sandbox.name} fails: {self._failing[sandbox.id]}"
        return self._list_failure
