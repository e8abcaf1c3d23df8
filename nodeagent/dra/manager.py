"""Has each claim prepared for its first pod, and unprepared after its last."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterable, Mapping
from contextlib import AsyncExitStack, asynccontextmanager
from weakref import WeakValueDictionary

from prometheus_client import CollectorRegistry

from nodeagent.dra.checkpoint import ClaimCheckpoint
from nodeagent.dra.claims import (
    HeldClaim,
    PreparedDevice,
    WantedClaim,
    claim_for,
    require_free,
    wanted_claims,
)
from nodeagent.dra.cluster import ClaimApi, DraFault
from nodeagent.dra.driver import PREPARE, UNPREPARE, DraDrivers, result_of
from nodeagent.dra.health import DriverHealth
from nodeagent.dra.metrics import DraMetrics
from nodeagent.dra.recovery import ClaimRecovery
from nodeagent.journal import Journal
from nodeagent.model.pod import Pod
from nodeagent.waiting import Wakeup


class ClaimManager:
    """Its calls are safe to repeat, and raise DraFault. A driver that hangs holds up only its claims."""

    def __init__(
        self,
        api: ClaimApi,
        checkpoint: ClaimCheckpoint,
        reported_status: Callable[[Pod], bytes],
        with_extended_resources: bool,
        retry: Callable[[str], None],
        health_changed: Callable[[str], None],
        journal: Journal,
        registry: CollectorRegistry,
    ) -> None:
        """`retry` and `health_changed` are given a pod's UID."""
        self._api, self.checkpoint, self._journal = api, checkpoint, journal
        self._reported_status, self._with_extended_resources = reported_status, with_extended_resources
        self._retry, self._health_changed = retry, health_changed
        self._metrics = DraMetrics(registry, checkpoint.claims)
        self.drivers = DraDrivers(self._metrics.call_seconds, journal, self._driver_came)
        self.health = DriverHealth(self._tell_of_health)
        self.wakeup = Wakeup()  # for the reconciler
        self.recovery = ClaimRecovery(checkpoint)
        # By claim and driver. It is not stored: a reboot undoes it, and so may a call cut short by a kill.
        self._prepared: set[tuple[str, str]] = set()
        self._locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        self._failing: dict[str, None] = {}  # the UIDs of pods

    def wanted_by(self, pod: Pod) -> dict[str, WantedClaim]:
        return wanted_claims(pod, self._reported_status(pod), self._with_extended_resources)

    async def fetch(self, pod: Pod, wanted: Mapping[str, WantedClaim]) -> list[HeldClaim]:
        namespace = pod.metadata.namespace
        return [claim_for(pod, each, await self._api.claim(namespace, name)) for name, each in wanted.items()]

    async def prepare(self, pod: Pod) -> None:
        if not (wanted := self.wanted_by(pod)):
            return
        async with self._operation("PrepareResources", pod.uid):
            claims = await self.fetch(pod, wanted)
            async with self._locked(claims):
                # Checked first: once it is recorded, the pod cannot end without its drivers.
                for claim in claims:
                    require_free(claim, self.checkpoint.claims.values())
                for driver in (batches := _by_driver(claims)):
                    self.drivers.require(driver)
                for claim in claims:
                    self.checkpoint.add(claim)
                await self._save()
                for driver, batch in batches.items():
                    await self._prepare_batch(pod, driver, batch)
                await self._save()

    async def _prepare_batch(self, pod: Pod, driver: str, batch: list[HeldClaim]) -> None:
        if not (claims := [claim for claim in batch if (claim.uid, driver) not in self._prepared]):
            return
        answers = await self.drivers.ask(driver, PREPARE, claims)
        for claim in claims:
            devices = tuple(
                PreparedDevice(
                    each.pool_name, each.device_name, tuple(each.request_names), tuple(each.cdi_device_ids)
                )
                for each in result_of(claim, answers, driver, PREPARE).devices
            )
            self.checkpoint.set_devices(claim.uid, driver, devices)
            self._prepared.add((claim.uid, driver))
            names = ", ".join(device.name for device in devices) or "no device"
            self._journal.normal(
                pod.subject(), "ClaimPrepared", f"{driver} has prepared {claim.name}: {names}"
            )

    async def unprepare(self, pod_uid: str) -> None:
        """The pod has stopped for good."""
        if not (claims := self.checkpoint.claims_of(pod_uid)):
            self._failing.pop(pod_uid, None)
            return
        async with self._operation("UnprepareResources", pod_uid), self._locked(claims):
            for claim in self.checkpoint.claims_of(pod_uid):
                if len(claim.pods) > 1:
                    self.checkpoint.drop(claim.uid, pod_uid)
            for driver, batch in _by_driver(last := self.checkpoint.claims_of(pod_uid)).items():
                await self._unprepare_batch(driver, batch)
            for claim in last:
                self.checkpoint.drop(claim.uid, pod_uid)
            await self.checkpoint.save()  # if the disk refuses, they are only unprepared once more
        for waiting in self._failing:
            self._retry(waiting)

    async def _unprepare_batch(self, driver: str, claims: list[HeldClaim]) -> None:
        for claim in claims:  # a call that fails may still have had its effect
            self._prepared.discard((claim.uid, driver))
            self.checkpoint.set_devices(claim.uid, driver, None)
        answers = await self.drivers.ask(driver, UNPREPARE, claims)
        for claim in claims:
            result_of(claim, answers, driver, UNPREPARE)

    async def _save(self) -> None:
        if not await self.checkpoint.save():
            raise DraFault(
                f"checkpoint ResourceClaim state: cannot write {self.checkpoint.path}. Check that disk"
            )

    @asynccontextmanager
    async def _operation(self, name: str, pod_uid: str) -> AsyncIterator[None]:
        self._failing[pod_uid] = None
        with self._metrics.operation(name):
            yield
        self._failing.pop(pod_uid, None)

    @asynccontextmanager
    async def _locked(self, claims: Iterable[HeldClaim]) -> AsyncIterator[None]:
        async with AsyncExitStack() as held:
            for uid in sorted(claim.uid for claim in claims):
                await held.enter_async_context(self._locks.setdefault(uid, asyncio.Lock()))
            yield

    def _driver_came(self, _name: str) -> None:
        self.wakeup.set()
        for uid in self._failing:
            self._retry(uid)

    def _tell_of_health(self, driver: str) -> None:
        for claim in self.checkpoint.claims.values():
            for uid in claim.pods if driver in claim.drivers else ():
                self._health_changed(uid)


def _by_driver(claims: Iterable[HeldClaim]) -> dict[str, list[HeldClaim]]:
    batches: dict[str, list[HeldClaim]] = {}
    for claim in claims:
        for driver in claim.drivers:
            batches.setdefault(driver, []).append(claim)
    return batches
