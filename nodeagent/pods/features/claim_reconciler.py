"""Keeps the checkpoint of claims true to the pods that exist: it adds what is missing, and frees the rest."""

import asyncio
from collections.abc import Collection
from contextlib import suppress
from typing import NoReturn

import msgspec
from msgspec import structs

from nodeagent.config.settings import Settings
from nodeagent.cri.errors import RuntimeFailure, RuntimeNotFound, Unavailable
from nodeagent.cri.runtime import RuntimeReader
from nodeagent.cri.view import RuntimeView
from nodeagent.dra.checkpoint import CLAIMS_ANNOTATION
from nodeagent.dra.claims import HeldClaim
from nodeagent.dra.cluster import ClusterAway, DraFault
from nodeagent.dra.kubelet_checkpoint import kubelets_claims
from nodeagent.dra.manager import ClaimManager
from nodeagent.host.seam import Host
from nodeagent.journal import Journal
from nodeagent.model.event import NODE
from nodeagent.model.pod import Pod
from nodeagent.pods.errors import UNPREPARE_FAILED
from nodeagent.pods.features.resource_claims import may_have_claims
from nodeagent.pods.manager import PodManager
from nodeagent.pods.manifests.decode import has_static_form
from nodeagent.waiting import all_of

RECOVERY_RETRY_SECONDS, UNPREPARE_RETRY_SECONDS = 2, 60
RUNTIME_PATIENCE = 20  # seconds
RECOVERY_FAILED = "FailedClaimRecovery"


class ClaimReconciler:
    def __init__(
        self,
        claims: ClaimManager,
        pods: PodManager,
        adopted: Collection[str],
        kubelets_file: str,
        runtime: RuntimeReader,
        view: RuntimeView,
        host: Host,
        settings: Settings,
        journal: Journal,
    ) -> None:
        self._claims, self._checkpoint, self._pods = claims, claims.checkpoint, pods
        self._adopted, self._kubelets_file = adopted, kubelets_file
        self._runtime, self._view, self._host = runtime, view, host
        self._settings, self._journal = settings, journal

    async def run(self) -> NoReturn:
        await self._recover()
        self._pods.subscribe(self._pod_changed)
        self._view.subscribe_to_pods(lambda uid, *_: self._pod_changed(uid))
        await self._pods.settled.wait()
        while True:
            is_done = await self._free_what_is_left()
            await self._claims.wakeup.wait(None if is_done else UNPREPARE_RETRY_SECONDS)

    async def _recover(self) -> None:
        await self._view.connected()
        listed = self._view.listing.value.pods if self._view.listing.value else {}
        of_kubelet = {uid for uid, pod in listed.items() if any(each.is_kubelets for each in pod.sandboxes)}
        of_kubelet.update(self._adopted)
        ours = {uid for uid, pod in listed.items() if pod.owned_by(self._settings.root_dir).sandboxes}
        theirs: list[HeldClaim] = []
        if of_kubelet:
            try:
                theirs = await kubelets_claims(self._host, self._kubelets_file)
            except DraFault as fault:
                self._journal.warning(NODE, RECOVERY_FAILED, str(fault))
        missing = {
            uid: self._pods.known_pod(uid) for uid in sorted(ours | of_kubelet) if self._may_be_missing(uid)
        }
        self._claims.recovery.begin(missing)
        await all_of(self._recover_pod(uid, theirs) for uid in missing)
        await self._checkpoint.save()

    async def _recover_pod(self, uid: str, theirs: list[HeldClaim]) -> None:
        claims = await self._from_runtime(uid)
        while not claims:
            try:
                claims = await self._from_cluster(uid, [claim for claim in theirs if uid in claim.pods])
                break
            except DraFault as fault:
                self._warn(uid, str(fault))
                if not isinstance(fault, ClusterAway):
                    break
            await asyncio.sleep(RECOVERY_RETRY_SECONDS)
        for claim in claims:
            self._checkpoint.add(claim)
        self._claims.recovery.end(uid)

    def _warn(self, uid: str, cause: str) -> None:
        self._journal.warning(NODE, RECOVERY_FAILED, f"Cannot tell which claims pod {uid} has: {cause}")

    def _may_be_missing(self, uid: str) -> bool:
        pod, worker = self._pods.known_pod(uid), self._pods.workers.get(uid)
        if self._checkpoint.claims_of(uid) or (worker and worker.status.finished):
            return False
        return may_have_claims(pod, self._settings) if pod else not has_static_form(uid)

    async def _from_runtime(self, uid: str) -> list[HeldClaim]:
        """It gives up, since new claims wait for the recovery, and a container may be stuck for good."""
        cause = f"no answer within {RUNTIME_PATIENCE} s"
        with suppress(TimeoutError):
            async with asyncio.timeout(RUNTIME_PATIENCE) as patience:
                while True:
                    try:
                        return await self._from_containers(uid)
                    except Unavailable:  # an outage says nothing about this pod
                        patience.reschedule(asyncio.get_running_loop().time() + RUNTIME_PATIENCE)
                    except (RuntimeFailure, msgspec.DecodeError) as error:
                        cause = str(error)
                    await asyncio.sleep(RECOVERY_RETRY_SECONDS)
        self._warn(uid, f"cannot read its containers ({cause}), so the cluster is asked instead")
        return []

    async def _from_containers(self, uid: str) -> list[HeldClaim]:
        listed = self._view.pod(uid)
        ready = {sandbox.id for sandbox in listed.sandboxes if sandbox.ready}
        for container in sorted(listed.containers, key=lambda each: each.sandbox_id not in ready):
            with suppress(RuntimeNotFound):
                status = await self._runtime.container_status(container.id)
                claims = msgspec.json.decode(
                    status.annotations.get(CLAIMS_ANNOTATION, "[]"), type=list[HeldClaim]
                )
                if claims and container.sandbox_id in ready:
                    return claims
                if claims:  # the devices may be from before a reboot
                    return list(map(_unanswered, claims))
        return []

    async def _from_cluster(self, uid: str, theirs: list[HeldClaim]) -> list[HeldClaim]:
        await self._pods.settled.wait()
        if not self._may_be_missing(uid):
            return []
        pod = self._pods.known_pod(uid)
        if theirs:
            return [self._as_used_by(uid, pod, claim) for claim in theirs]
        # Without a sandbox it may never have been prepared, and its end must not wait for a driver.
        if pod and self._view.pod(uid).sandboxes:
            return await self._claims.fetch(pod, self._claims.wanted_by(pod))
        return []

    def _as_used_by(self, uid: str, pod: Pod | None, claim: HeldClaim) -> HeldClaim:
        with suppress(DraFault):
            if pod and (wanted := self._claims.wanted_by(pod).get(claim.name)):
                return structs.replace(claim, pods={uid: wanted.uses})
        return _unanswered(structs.replace(claim, pods={uid: ()}))

    def _pod_changed(self, uid: str) -> None:
        if self._checkpoint.claims_of(uid) and self._has_ended(uid):
            self._claims.wakeup.set()

    def _has_ended(self, uid: str) -> bool:
        """And no worker is left to unprepare its claims."""
        listed = self._view.pod(uid)
        is_alive = any(s.ready for s in listed.sandboxes) or any(
            c.state != "exited" for c in listed.containers
        )
        return not (is_alive or self._pods.may_run(uid))

    async def _free_what_is_left(self) -> bool:
        are_done = await all_of(map(self._free_if_ended, self._checkpoint.pod_uids))
        return await self._checkpoint.save() and all(are_done)

    async def _free_if_ended(self, uid: str) -> bool:
        try:
            if self._has_ended(uid):
                await self._claims.unprepare(uid)
        except DraFault as fault:
            message = f"Failed to unprepare dynamic resources of pod {uid}, which has gone: {fault}"
            self._journal.warning(NODE, UNPREPARE_FAILED, message)
            return False
        return True


def _unanswered(claim: HeldClaim) -> HeldClaim:
    """So that it is prepared again before any container gets it."""
    return structs.replace(claim, drivers=dict.fromkeys(claim.drivers))
