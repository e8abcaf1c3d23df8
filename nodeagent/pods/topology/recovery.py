"""After a start: what the pods that are there hold, from every account of it that is left."""

import asyncio
from collections.abc import Callable, Mapping

import msgspec

from nodeagent.config.settings import Settings
from nodeagent.cri.errors import RuntimeFailure, Unavailable
from nodeagent.cri.runtime import RuntimeReader
from nodeagent.cri.view import PodListing, RuntimeView
from nodeagent.host.seam import Host
from nodeagent.journal import Journal
from nodeagent.model.event import NODE
from nodeagent.pods.manager import PodManager
from nodeagent.pods.resources import qos_class
from nodeagent.pods.take_over.adopted import Adopted
from nodeagent.pods.topology.checkpoint import (
    TOPOLOGY_ANNOTATION,
    from_annotation,
    kubelet_assignments,
    without_clashes,
)
from nodeagent.pods.topology.cpusets import CALL_SECONDS, is_running
from nodeagent.topology.assignment import PodAssignment
from nodeagent.waiting import all_of

RETRY_SECONDS = 2


class Recovery:
    def __init__(
        self,
        adopted: Adopted,
        manager: PodManager,
        runtime: RuntimeReader,
        view: RuntimeView,
        host: Host,
        settings: Settings,
        journal: Journal,
    ) -> None:
        self._adopted, self._manager, self._runtime, self._view = adopted, manager, runtime, view
        self._host, self._settings, self._journal = host, settings, journal

    async def assignments(
        self, stored: Mapping[str, PodAssignment], is_there: Callable[[str], bool]
    ) -> dict[str, PodAssignment]:
        """Waits for the runtime."""
        while True:
            await self._view.connected()
            try:
                return await self._gather(stored, is_there)
            except RuntimeFailure:
                await asyncio.sleep(RETRY_SECONDS)

    async def _gather(
        self, stored: Mapping[str, PodAssignment], is_there: Callable[[str], bool]
    ) -> dict[str, PodAssignment]:
        listed = (await self._view.recent()).pods
        uids = list(filter(is_there, dict.fromkeys((*stored, *listed))))
        pods = {uid: listed.get(uid, PodListing()) for uid in uids}
        inherited = {uid for uid, pod in pods.items() if self._is_from_a_kubelet(uid, pod)}
        theirs = await kubelet_assignments(self._host, self._settings, self._journal) if inherited else {}
        annotated = await all_of(self._annotated(uid, pod) for uid, pod in pods.items())
        theirs = {uid: held for uid, held in theirs.items() if uid in inherited}
        # Its files stay behind after a take-over. They are newer only if they have a pod that we lack.
        books = (stored, theirs) if theirs.keys() <= stored.keys() else (theirs, stored)
        accounts = {
            uid: (*(each.get(uid, {}) for each in books), annotation)
            for uid, annotation in zip(uids, annotated, strict=True)
        }
        accepted = without_clashes(sorted(accounts.items(), key=lambda each: not is_running(pods[each[0]])))
        return {uid: accepted[uid] for uid in uids if uid in accepted}

    def _is_from_a_kubelet(self, uid: str, pod: PodListing) -> bool:
        adopted = self._adopted[uid].sandboxes if uid in self._adopted else ()
        return any(sandbox.is_kubelets or sandbox.id in adopted for sandbox in pod.sandboxes[:1])

    async def _annotated(self, uid: str, pod: PodListing) -> PodAssignment:
        known, containers = self._manager.known_pod(uid), pod.owned_by(self._settings.root_dir).containers
        if not containers or (known and qos_class(known.spec) != "Guaranteed"):
            return {}
        # An older sandbox may have had other CPUs, and the wall clock may have been set back since.
        attempts = {sandbox.id: sandbox.attempt for sandbox in pod.sandboxes}
        newest = max(containers, key=lambda each: (attempts[each.sandbox_id], each.created_at))
        try:
            async with asyncio.timeout(CALL_SECONDS):
                status = await self._runtime.container_status(newest.id)
            return from_annotation(status.annotations.get(TOPOLOGY_ANNOTATION, "{}"))
        except Unavailable:
            raise
        except (RuntimeFailure, TimeoutError, msgspec.DecodeError) as error:
            message = f"The CPUs and memory of pod {uid} cannot be read back: {str(error) or 'no answer'}"
            self._journal.warning(NODE, "FailedTopologyRecovery", message)
            return {}
