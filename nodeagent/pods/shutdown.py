"""Graceful node shutdown: while logind waits, the pods are stopped, those of the lowest priority first."""

import asyncio
import contextlib
from collections.abc import Iterable, Sequence
from typing import NoReturn

from nodeagent.config.settings import ShutdownPeriod
from nodeagent.host.logind import Logind
from nodeagent.journal import Journal
from nodeagent.model.causes import NodeShutdown
from nodeagent.model.event import NODE
from nodeagent.model.pod import Pod
from nodeagent.model.problem import Problem
from nodeagent.pods.admission import Rejection
from nodeagent.pods.hooks import PodHook
from nodeagent.pods.lifecycle.state import PodFailure
from nodeagent.pods.manager import PodManager
from nodeagent.waiting import Live, Wakeup

RETRY_SECONDS = 30


def by_priority(pods: Iterable[Pod], periods: Sequence[ShutdownPeriod]) -> list[tuple[int, list[Pod]]]:
    """Each period's seconds and pods, in order. A pod below the lowest priority goes with that one."""
    groups: list[tuple[int, list[Pod]]] = [(period.seconds, []) for period in periods]
    for pod in pods:
        reached = (n for n, period in enumerate(periods) if period.priority <= (pod.spec.priority or 0))
        groups[max(reached, default=0)][1].append(pod)
    return groups


class ShutdownManager(PodHook):
    def __init__(
        self,
        periods: Sequence[ShutdownPeriod],
        logind: Logind,
        is_shutting_down: Live[bool],
        manager: PodManager,
        journal: Journal,
    ) -> None:
        self._periods, self._logind, self._is_shutting_down = periods, logind, is_shutting_down
        self._manager, self._journal = manager, journal
        self._pod_changed = Wakeup()
        self._problem: Problem | None = None
        manager.subscribe(lambda _: self._pod_changed.set())

    def problems(self) -> list[Problem]:
        return [self._problem] if self._problem else []

    async def admit(self, pod: Pod) -> Rejection | None:
        if not self._is_shutting_down.value:
            return None
        return Rejection("NodeShutdown", "Pod was rejected as the node is shutting down.")

    async def run(self) -> NoReturn:
        while True:
            try:
                await self._follow_logind()
            except OSError as error:
                message = f"pods would not be stopped before a shutdown: {error.strerror or error}"
                self._note(Problem(message, "Start dbus and systemd-logind.", "logind"))
            finally:
                self._logind.close()
            await asyncio.sleep(RETRY_SECONDS)

    async def _follow_logind(self) -> NoReturn:
        wanted = sum(period.seconds for period in self._periods)
        allowed = await self._logind.connect(wanted)
        await self._logind.inhibit()
        message = f"waits only {allowed:g} s before a shutdown, and the pods are to have {wanted} s"
        remedy = "Another file sets InhibitDelayMaxSec: see 'systemd-analyze cat-config systemd/logind.conf'."
        self._note(Problem(message, remedy, "logind") if allowed < wanted else None)
        while True:
            self._is_shutting_down.replace(await self._logind.next_announcement())
            if self._is_shutting_down.value:
                self._journal.normal(NODE, "Shutdown", "Shutdown manager detected shutdown event")
                await self._stop_pods()
                self._logind.release()
            else:
                self._journal.normal(NODE, "Shutdown", "Shutdown manager detected shutdown cancellation")
                self._bring_back_static_pods()
                await self._logind.inhibit()

    async def _stop_pods(self) -> None:
        manager = self._manager
        for seconds, pods in by_priority((view.pod for view in manager.admitted()), self._periods):
            for pod in pods:
                manager.fail(pod.uid, PodFailure(NodeShutdown(), seconds, disruption=True))
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(seconds):
                    while any(manager.is_admitted(pod.uid) for pod in pods):
                        await self._pod_changed.wait()

    def _bring_back_static_pods(self) -> None:
        """No controller replaces them."""
        for worker in self._manager.workers.values():
            failure = worker.state and worker.state.failure
            if worker.pod.is_static and failure and isinstance(failure.cause, NodeShutdown):
                worker.retire(keep_files=worker.pod.spec.restart_policy == "Always")
        self._manager.reconsider()

    def _note(self, problem: Problem | None) -> None:
        if problem and problem != self._problem:
            self._journal.warning(NODE, "ConfigWarning", str(problem))
        self._problem = problem
