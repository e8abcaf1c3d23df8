"""Pods with resource claims. The claim manager is loaded with the first of them, or the first driver."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from msgspec import structs

from nodeagent.config.settings import Settings
from nodeagent.cri.requests import ContainerConfig
from nodeagent.cri.view import RuntimeView
from nodeagent.dra.cluster import DraFault
from nodeagent.model.pod import Pod
from nodeagent.model.problem import Problem
from nodeagent.pods.admission import Rejection, unsupported
from nodeagent.pods.errors import CONFIG_FAILED, UNPREPARE_FAILED, SetupError, require_cdi
from nodeagent.pods.features.common import gate_is_off
from nodeagent.pods.hooks import ContainerRequest, PodHook
from nodeagent.pods.manifests.decode import has_static_form
from nodeagent.pods.resources import pod_requests
from nodeagent.waiting import Live

if TYPE_CHECKING:
    from nodeagent.dra.checkpoint import DeviceHolder
    from nodeagent.dra.manager import ClaimManager

GATE, EXTENDED_RESOURCE_GATE = "DynamicResourceAllocation", "DRAExtendedResource"
PREPARE_FAILED = "FailedPrepareDynamicResources"
RECOVERY_PATIENCE = 10  # seconds


def may_have_claims(pod: Pod, settings: Settings) -> bool:
    """The scheduler may serve an extended resource with a claim, which only the pod's status names."""
    if pod.spec.resource_claims:
        return True
    is_on = EXTENDED_RESOURCE_GATE in settings.gates and not pod.is_static
    return is_on and any("/" in name for name in pod_requests(pod.spec))


class NoResourceClaims(PodHook):
    """For a node that cannot prepare any. The kubelet would run the pod without its devices."""

    def __init__(self, is_in_cluster: bool) -> None:
        field = "spec.resourceClaims"
        self._lack = (
            gate_is_off(field, GATE) if is_in_cluster else f"{field} needs a cluster. Give --kubeconfig."
        )

    async def admit(self, pod: Pod) -> Rejection | None:
        return unsupported(self._lack) if pod.spec.resource_claims else None

    async def prepare(self, pod: Pod) -> None:
        if pod.spec.resource_claims:  # it was admitted before this start
            raise SetupError(CONFIG_FAILED, self._lack)


class ResourceClaims(PodHook):
    def __init__(self, build: Callable[[], "ClaimManager"], view: RuntimeView, settings: Settings) -> None:
        self._build, self._view, self._settings = build, view, settings
        self.is_needed = Live(False)
        self.loaded: ClaimManager | None = None

    def manager(self) -> "ClaimManager":
        if self.loaded is None:
            self.loaded = self._build()
            self.is_needed.replace(True)
        return self.loaded

    def holders(self) -> list["DeviceHolder"]:
        return self.loaded.checkpoint.holders() if self.loaded else []

    def problems(self) -> list[Problem]:
        return self.loaded.drivers.problems() if self.loaded else []

    async def reserve(self, pod: Pod) -> None:
        if may_have_claims(pod, self._settings):
            self.manager()  # it may be running, and be missing from the checkpoint

    async def prepare(self, pod: Pod) -> None:
        if not may_have_claims(pod, self._settings):
            return
        manager = self.manager()
        with _failing(PREPARE_FAILED, "Failed to prepare dynamic resources: prepare dynamic resources"):
            if not self._runs_with_its_claims(pod, manager):
                await _in_time(manager.recovery.wait_for_all())
                await manager.prepare(pod)

    def _runs_with_its_claims(self, pod: Pod, manager: "ClaimManager") -> bool:
        """They were prepared before its sandbox, so a container needs neither the cluster nor a driver."""
        claims = manager.checkpoint.claims_of(pod.uid)
        is_running = any(sandbox.ready for sandbox in self._view.pod(pod.uid).sandboxes)
        return is_running and bool(claims) and all(claim.is_answered for claim in claims)

    async def container(self, request: ContainerRequest, config: ContainerConfig) -> ContainerConfig:
        uid = request.pod.uid
        if not (self.loaded and (checkpoint := self.loaded.checkpoint).claims_of(uid)):
            return config
        from nodeagent.dra.checkpoint import CLAIMS_ANNOTATION

        names = list(config.cdi_devices)
        for use, claim in checkpoint.uses(uid, request.container.name):
            if ids := [name for _, device in claim.devices(use.request) for name in device.cdi_ids]:
                require_cdi(f"ResourceClaim {claim.name}", await self._view.connected())
                names += ids
        return structs.replace(
            config,
            cdi_devices=tuple(dict.fromkeys(names)),
            annotations=config.annotations | {CLAIMS_ANNOTATION: checkpoint.annotation(uid)},
        )

    async def release(self, pod: Pod) -> None:
        is_spec_lost = not pod.spec.containers and not has_static_form(pod.uid)
        if may_have_claims(pod, self._settings) or (self.loaded and is_spec_lost):
            with _failing(UNPREPARE_FAILED, "Failed to unprepare dynamic resources"):
                manager = self.manager()
                await _in_time(manager.recovery.wait_for_users(pod))
                await manager.unprepare(pod.uid)


async def _in_time(recovery: Awaitable[None]) -> None:
    try:
        async with asyncio.timeout(RECOVERY_PATIENCE):
            await recovery
    except TimeoutError:
        raise DraFault(
            "it is not yet known which claims the running pods have. Look for FailedClaimRecovery events"
        ) from None


@contextmanager
def _failing(reason: str, attempt: str) -> Iterator[None]:
    try:
        yield
    except DraFault as fault:
        raise SetupError(reason, str(fault), attempt) from fault
