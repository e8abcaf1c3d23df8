"""Evicts pods that pass their own storage limits. While no pod has any, it measures nothing."""

import asyncio
import contextlib
import math
from typing import NoReturn

from nodeagent.config.settings import EvictionSettings, Settings
from nodeagent.cri.errors import RuntimeFailure
from nodeagent.cri.runtime import RuntimeReader
from nodeagent.cri.view import RuntimeView
from nodeagent.host.clock import Clock
from nodeagent.host.seam import Files
from nodeagent.model.pod import Pod
from nodeagent.pods.lifecycle.situation import Verdict
from nodeagent.pressure.evictions import Evictions, storage_key
from nodeagent.pressure.limits import Excess, find_excess, pod_limit, volume_limits
from nodeagent.pressure.racing import first_of
from nodeagent.pressure.ranking import EVICTED, SHORTEST_GRACE
from nodeagent.stats.storage import PodStorage, StorageMeter
from nodeagent.waiting import Live, Wakeup

LAYER_SECONDS = 10.0  # containerd measures writable layers this often
CALL_SECONDS = 3.0


class LimitKeeper:
    def __init__(
        self,
        evictions: Evictions,
        runtime: RuntimeReader,
        view: RuntimeView,
        meter: StorageMeter,
        files: Files,
        settings: Live[Settings],
        clock: Clock,
    ) -> None:
        self._evictions = evictions
        self._runtime = runtime
        self._view = view
        self._meter = meter
        self._files = files
        self._settings = settings
        self._clock = clock
        self._wakeup = Wakeup()
        self._one_round = asyncio.Lock()
        self._evicted_at = -math.inf  # infinite while a pod is on its way out
        self._walks: dict[str, PodStorage] = {}  # the last of each pod
        view.listing.subscribe(self._wakeup.set)
        settings.subscribe(self._wakeup.set)

    async def run(self) -> NoReturn:
        while True:
            if self._limited_pods():
                await self._one_period()
            else:
                self._walks.clear()
                await self._wakeup.wait()

    async def _one_period(self) -> None:
        """From one walk of volumes and logs to the next. Layers are checked in between, after writes."""
        period = self._settings.value.eviction.volume_stats_period or EvictionSettings().volume_stats_period
        pause = period / math.ceil(period / LAYER_SECONDS)
        await self.enforce(walk_again=True)
        next_walk = self._clock.monotonic() + period
        await self._after_change(pause)
        while (left := next_walk - self._clock.monotonic()) > pause / 2:
            await self.enforce(walk_again=False)
            await first_of(self._after_change(pause), asyncio.sleep(left))

    async def _after_change(self, pause: float) -> None:
        async def after_other_news() -> None:
            await self._wakeup.wait()
            await asyncio.sleep(pause)

        await first_of(self._files.wait_for_writes(pause), after_other_news())

    async def enforce(self, walk_again: bool) -> bool:
        """True if any pod was evicted. Without `walk_again`, earlier figures of volumes and logs will do."""
        async with self._one_round, asyncio.TaskGroup() as tasks:
            pods, evicted = self._limited_pods(), False
            self._walks = {pod.uid: self._walks[pod.uid] for pod in pods if pod.uid in self._walks}
            for pod in pods:
                if excess := await self._excess(pod, walk_again):
                    verdict = Verdict(EVICTED, excess.message, SHORTEST_GRACE)
                    tasks.create_task(self._evictions.evict(pod, verdict, excess.label))
                    evicted = True
                    self._evicted_at = math.inf
        if evicted:
            self._evicted_at = self._clock.monotonic()
        return evicted

    async def has_just_evicted(self, within: float) -> bool:
        """Waits for any eviction that is under way."""
        if self._evicted_at < self._clock.monotonic() - within:
            return False
        async with self._one_round:
            return True

    def _limited_pods(self) -> list[Pod]:
        pods = self._evictions.candidates() if self._settings.value.eviction.storage_limits else []
        return [pod for pod in pods if pod_limit(pod.spec) or volume_limits(pod.spec)]

    async def _excess(self, pod: Pod, walk_again: bool) -> Excess | None:
        layers = await self._layers(pod) if pod_limit(pod.spec) else {}
        earlier = None if walk_again else self._walks.get(pod.uid)
        if earlier and not find_excess(pod.spec, earlier, layers):
            return None
        # Nobody is evicted on old figures.
        storage = self._walks[pod.uid] = await self._meter.measure(storage_key(pod))
        return find_excess(pod.spec, storage, layers)

    async def _layers(self, pod: Pod) -> dict[str, int]:
        """By container name. Asks about this pod alone, which costs the runtime far less than a sample."""
        listed = self._view.listing.value.pods.get(pod.uid) if self._view.listing.value else None
        running = [each for each in listed.containers if each.state == "running"] if listed else []
        names = {container.id: container.name for container in running}
        with contextlib.suppress(RuntimeFailure):
            usages = (
                await self._runtime.container_usage(CALL_SECONDS, running[0].sandbox_id) if running else []
            )
            layers = {names[usage.id]: usage.writable_layer for usage in usages if usage.id in names}
            return {name: layer.used_bytes or 0 for name, layer in layers.items() if layer}
        return {}
