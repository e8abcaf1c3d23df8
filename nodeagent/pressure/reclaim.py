"""Frees a disk of what no running container needs, so that no pod is evicted for it."""

import asyncio
from collections.abc import Coroutine
from typing import Any

from nodeagent.cri.errors import RuntimeFailure, Unavailable
from nodeagent.cri.state import RuntimeContainer
from nodeagent.cri.view import RuntimeView
from nodeagent.host.clock import Clock
from nodeagent.images.collector import ImageCollector
from nodeagent.journal import Journal
from nodeagent.model.event import NODE
from nodeagent.model.pod import Pod
from nodeagent.model.rules import EvictionRules
from nodeagent.pods.manager import PodManager
from nodeagent.pressure.monitor import PressureMonitor
from nodeagent.pressure.pod_usage import containers_to_remove
from nodeagent.pressure.signals import Filesystem, format_amount
from nodeagent.pressure.thresholds import MetThreshold
from nodeagent.pressure.usage_meter import PodUsageMeter
from nodeagent.waiting import first_of

SOURCE_PATIENCE = 60.0
# Work that frees nothing for this long is left behind.
CONTAINER_SECONDS = 10.0
IMAGE_SECONDS = 30.0
LOOK_SECONDS = 0.5
RETRY_SECONDS = 2.0


class Reclaimer:
    """A step that fails or hangs is named and passed over: it must not keep the disk full."""

    def __init__(
        self,
        monitor: PressureMonitor,
        meter: PodUsageMeter,
        manager: PodManager,
        images: ImageCollector,
        view: RuntimeView,
        clock: Clock,
        journal: Journal,
        rules: EvictionRules,
    ) -> None:
        self._monitor = monitor
        self._meter = meter
        self._manager = manager
        self._images = images
        self._view = view
        self._clock = clock
        self._journal = journal
        self._rules = rules

    @property
    def next_reclaimable(self) -> float:
        """When the passing of time alone lets more be reclaimed; may be infinite, or past."""
        return self._images.next_reclaimable

    async def reclaim(self, breach: MetThreshold, disk: Filesystem) -> bool:
        """True if that is all that can be reclaimed, and it was not enough. Raises RuntimeFailure."""
        if disk.holds_layers:
            await self._while_it_frees(
                self._remove_finished_pods(breach), breach, "finished pods' containers", CONTAINER_SECONDS
            )
        if disk.holds_images and await self._goes_on(breach):
            if self._images.awaits_pods and self._clock.monotonic() < breach.since + SOURCE_PATIENCE:
                return False  # just after a start; images may yet be enough
            await self._remove_images(breach, disk)
        # These come last, because `logs --previous` goes with them.
        had_dead = self._rules.counts_dead_containers and await self._remove_dead_containers(breach, disk)
        if had_dead and disk.holds_images:
            await self._remove_images(breach, disk)  # they may have been an image's last users
        if await self._monitor.still(breach):
            return True
        if self._rules.evicts_for_any_threshold and await self._monitor.any_is_met():
            return True
        if breach.rule.signal in self._monitor.observer.latest:
            message = f"{breach.cause}; enough is free now without an eviction"
            self._journal.normal(NODE, "Reclaimed", message)
        return False

    async def _goes_on(self, breach: MetThreshold) -> bool:
        return not self._rules.stops_reclaiming_early or bool(await self._monitor.still(breach))

    async def _remove_finished_pods(self, breach: MetThreshold) -> None:
        if await self._manager.remove_dead_containers():
            await self._monitor.settle(breach)

    async def _remove_images(self, breach: MetThreshold, disk: Filesystem) -> None:
        goal = breach.rule.goal(breach.reading.capacity)
        available, inodes_free = (0, goal) if breach.reading.resource == "inodes" else (goal, 0)
        for is_last_try in (False, True):
            if not await self._goes_on(breach):
                break
            try:
                work = self._images.reclaim(disk.path, available, str(breach.cause), inodes_free)
                await self._while_it_frees(work, breach, "unused images", IMAGE_SECONDS)
                break
            except Unavailable:
                raise
            except (RuntimeFailure, OSError) as error:
                if is_last_try:
                    self._tell_failure(breach, "unused images", str(error))
                else:
                    await asyncio.sleep(RETRY_SECONDS)

    async def _remove_dead_containers(self, found: MetThreshold, disk: Filesystem) -> bool:
        """Of any pod, also one that runs or may not be evicted. True if any was asked for."""
        asked: set[str] = set()
        while (breach := await self._monitor.still(found)) and (owners := await self._dead(but=asked)):
            pods = list({pod.uid: pod for pod, _ in owners.values()}.values())
            holdings = await self._meter.on_disk(pods, breach, disk)
            dead = {
                key: size for each in holdings.values() for key, size in each.dead.items() if key in owners
            }
            if not (breach := await self._monitor.still(found)):
                break
            missing = breach.rule.goal(breach.reading.capacity) - breach.reading.available
            if not (chosen := set(containers_to_remove(dead, breach.reading, missing))):
                break
            asked |= chosen
            for key in sorted(chosen):
                self._tell_removal(breach, *owners[key], dead[key])
            for uid in {owners[key][0].uid for key in chosen}:
                self._manager.remove_containers(uid, asked)
            await self._while_it_frees(self._gone(chosen), breach, "dead containers", CONTAINER_SECONDS)
            await self._monitor.settle(breach)
        return bool(asked)

    async def _dead(self, but: set[str]) -> dict[str, tuple[Pod, RuntimeContainer]]:
        """Ours, by ID."""
        listed = (await self._view.recent()).pods
        return {
            container.id: (view.pod, container)
            for view in self._manager.pods()
            if view.pod.uid in listed and self._manager.state_of(view.pod.uid)
            for container in listed[view.pod.uid].containers
            if container.state == "exited" and container.id not in but
        }

    async def _gone(self, ids: set[str]) -> None:
        while True:
            await asyncio.sleep(LOOK_SECONDS)
            pods = (await self._view.refresh()).pods.values()
            if ids.isdisjoint(container.id for pod in pods for container in pod.containers):
                return

    async def _while_it_frees(
        self, work: Coroutine[Any, Any, object], breach: MetThreshold, what: str, patience: float
    ) -> None:
        async def until_stalled() -> None:
            await self._monitor.settle(breach, patience, looks=None)
            if await self._monitor.still(breach):
                self._tell_failure(breach, what, f"nothing was freed for {patience:g} s")
            else:
                await asyncio.sleep(patience)

        await first_of(work, until_stalled())

    def _tell_removal(
        self, breach: MetThreshold, pod: Pod, container: RuntimeContainer, size: int | None
    ) -> None:
        amount = "an unknown amount" if size is None else format_amount(breach.reading.resource, size)
        message = (
            f"Removing dead container {container.name} (restart count {container.attempt}) and its log,"
            f" which hold {amount}: {breach.cause}"
        )
        self._journal.normal(pod.subject(), "DeadContainerRemoved", message)

    def _tell_failure(self, breach: MetThreshold, what: str, cause: str) -> None:
        message = f"{breach.cause}, and {what} could not be removed, so a pod may have to go: {cause}"
        self._journal.warning(NODE, "ReclaimFailed", message)
