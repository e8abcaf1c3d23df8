"""The pods that may be evicted, and the one way to do it."""

import asyncio
from collections.abc import Callable

from msgspec.structs import replace

from nodeagent.config.settings import Settings
from nodeagent.journal import Journal
from nodeagent.model.pod import Pod
from nodeagent.pods.lifecycle.state import PodFailure
from nodeagent.pods.manager import PodManager
from nodeagent.pressure.metrics import EvictionMetrics
from nodeagent.pressure.ranking import SHORTEST_GRACE, is_protected
from nodeagent.stats.storage import PodKey
from nodeagent.waiting import Live

CLEANUP_SECONDS = 30.0  # beyond the grace period


class Evictions:
    def __init__(
        self, manager: PodManager, settings: Live[Settings], journal: Journal, metrics: EvictionMetrics
    ) -> None:
        self._manager = manager
        self._settings = settings
        self._journal = journal
        self.metrics = metrics
        self._leaving: set[str] = set()  # UIDs of the evicted pods that have not stopped yet

    def running(self) -> list[Pod]:
        """Protected ones included. A pod that waits to be admitted holds nothing, so it is not among them."""
        pods = [view.pod for view in self._manager.admitted()]
        self._leaving &= {pod.uid for pod in pods}
        return [pod for pod in pods if pod.uid not in self._leaving]

    def candidates(self) -> list[Pod]:
        return [pod for pod in self.running() if not is_protected(pod, self._settings.value.eviction)]

    def candidate(self, uid: str) -> Pod | None:
        if not self._manager.is_admitted(uid):
            self._leaving.discard(uid)
            return None
        if uid in self._leaving:
            return None
        pod = self._manager.workers[uid].pod
        return None if is_protected(pod, self._settings.value.eviction) else pod

    def subscribe(self, listener: Callable[[str], None]) -> None:
        """Hear the UID of each pod that may have become a candidate."""
        self._manager.subscribe(listener)

    def others(self) -> list[Pod]:
        """All that are no candidates: protected, on their way out, or finished."""
        candidates = {pod.uid for pod in self.candidates()}
        return [view.pod for view in self._manager.pods() if view.pod.uid not in candidates]

    async def evict(self, pod: Pod, failure: PodFailure, label: str) -> None:
        """Returns when what the pod held is free, or it has had its time. One already going is left alone."""
        if pod.uid not in {each.uid for each in self.candidates()}:
            return
        self._leaving.add(pod.uid)
        self.metrics.evictions[label] += 1
        await self._see_off(pod, failure)

    async def hurry(self, pod: Pod, failure: PodFailure) -> None:
        """Ends the grace period of a pod that has been evicted, and returns as `evict` does."""
        await self._see_off(pod, replace(failure, grace=SHORTEST_GRACE))

    async def _see_off(self, pod: Pod, failure: PodFailure) -> None:
        patience = (failure.grace or 0) + CLEANUP_SECONDS
        try:
            async with asyncio.timeout(patience):
                await self._manager.evict(pod.uid, failure)
        except TimeoutError:
            message = (
                "Container runtime did not kill the pod within specified grace period."
                f" It is not gone {patience:g} s after its eviction; other pods may be evicted meanwhile"
            )
            self._journal.warning(pod.subject(), "ExceededGracePeriod", message)


def storage_key(pod: Pod) -> PodKey:
    return PodKey(pod.uid, pod.metadata.name, pod.metadata.namespace)
