"""Evicts pods that pass their own storage limits. While no pod has any, it measures nothing."""

import asyncio
import math
from collections.abc import Mapping
from typing import NoReturn

from msgspec import Struct

from nodeagent.config.settings import EvictionSettings, Settings
from nodeagent.cri.errors import Unavailable
from nodeagent.cri.view import RuntimeView
from nodeagent.host.clock import Clock
from nodeagent.host.seam import Files
from nodeagent.journal import Journal
from nodeagent.model.causes import StorageLimitEviction
from nodeagent.model.pod import Pod, PodSpec
from nodeagent.model.quantity import binary_quantity, canonical_quantity, format_bytes, to_units
from nodeagent.pods.lifecycle.state import PodFailure
from nodeagent.pods.resources import container_limits, pod_limits
from nodeagent.pressure.evictions import Evictions, storage_key
from nodeagent.pressure.layers import LayerMeter
from nodeagent.pressure.ranking import SHORTEST_GRACE
from nodeagent.stats.storage import PodStorage, StorageMeter
from nodeagent.waiting import Live, Wakeup, first_of

_RESOURCE = "ephemeral-storage"


LAYER_SECONDS = 10.0  # containerd measures writable layers this often
CHECK_SECONDS = 15.0  # a pod that takes longer to measure is judged when that is done, and nobody waits


class Excess(Struct, frozen=True):
    label: str  # in kubelet_evictions
    message: str


def volume_limits(spec: PodSpec) -> dict[str, int]:
    """Of the emptyDirs. One in memory is a tmpfs of that size, so the kernel holds its limit."""
    sources = {v.name: v.empty_dir for v in spec.volumes if v.empty_dir and v.empty_dir.medium != "Memory"}
    return {
        name: limit for name, source in sources.items() if (limit := to_units(source.size_limit or 0)) > 0
    }


def pod_limit(spec: PodSpec) -> int:
    """0 if no container has one."""
    has_one = any(_RESOURCE in container.resources.limits for container in spec.all_containers())
    return pod_limits(spec).get(_RESOURCE, 0) if has_one or spec.resources else 0


def find_excess(spec: PodSpec, storage: PodStorage, layers: Mapping[str, int]) -> Excess | None:
    """The first limit that is passed. `layers` has the bytes of each running container's writable layer."""
    sources = {volume.name: volume.empty_dir for volume in spec.volumes if volume.empty_dir}
    for name, limit in volume_limits(spec).items():
        if (volume := storage.volumes.get(name)) and volume.bytes > limit:
            written_as = canonical_quantity(sources[name].size_limit or 0)
            return Excess(
                "emptydirfs.limit",
                f'Usage of EmptyDir volume "{name}" exceeds the limit "{written_as}".'
                f" It holds {format_bytes(volume.bytes)}.",
            )
    written, kept = sum(layers.values()), sum(part.bytes for part in storage.ephemeral())
    if 0 < (limit := pod_limit(spec)) < written + kept:
        return Excess(
            "ephemeralpodfs.limit",
            f"Pod ephemeral local storage usage exceeds the total limit of containers {_total(spec, limit)}."
            f" It has {format_bytes(written)} in writable layers"
            f" and {format_bytes(kept)} in logs and volumes.",
        )
    for container in spec.all_containers():
        written = layers.get(container.name, 0)
        logged = logs.bytes if (logs := storage.logs.get(container.name)) else 0
        if 0 < container_limits(container).get(_RESOURCE, 0) < written + logged:
            written_as = canonical_quantity(container.resources.limits[_RESOURCE])
            return Excess(
                "ephemeralcontainerfs.limit",
                f'Container {container.name} exceeded its local ephemeral storage limit "{written_as}".'
                f" It has {format_bytes(written)} in its writable layer and {format_bytes(logged)} in logs.",
            )
    return None


def _total(spec: PodSpec, limit: int) -> str:
    """A sum of quantities is spelled like its first term."""
    terms = (each.resources.limits.get(_RESOURCE) for each in (*spec.containers, *spec.init_containers))
    is_binary = str(next(filter(None, terms), "")).endswith("i")
    return binary_quantity(limit) if is_binary else canonical_quantity(limit)


class LocalStorageEvictor:
    """Each pod is checked by a task of its own, so one that is slow to measure or to stop delays no other."""

    def __init__(
        self,
        evictions: Evictions,
        layers: LayerMeter,
        view: RuntimeView,
        meter: StorageMeter,
        files: Files,
        settings: Live[Settings],
        clock: Clock,
        journal: Journal,
    ) -> None:
        self._evictions = evictions
        self._layer_meter = layers
        self._view = view
        self._meter = meter
        self._files = files
        self._settings = settings
        self._clock = clock
        self._journal = journal
        self._wakeup = Wakeup()
        self._tasks = asyncio.TaskGroup()  # open while `run` runs
        self._checks: dict[str, asyncio.Task[None]] = {}  # by UID
        self._departures: set[asyncio.Task[None]] = set()
        self._evicted_at = -math.inf
        self._walks: dict[str, PodStorage] = {}  # the last of each pod
        self._unanswered: set[str] = set()  # UIDs of the pods whose layers the runtime fails to give
        view.subscribe_to_pods(lambda uid, *_: self._pod_changed(uid))
        evictions.subscribe(self._pod_changed)
        settings.subscribe(self._wakeup.set)

    async def run(self) -> NoReturn:
        async with self._tasks:
            while True:
                if self._limited_pods():
                    await self._one_period()
                else:
                    self._walks.clear()
                    await self._wakeup.wait()
        raise AssertionError("unreachable")

    def _pod_changed(self, uid: str) -> None:
        if (pod := self._evictions.candidate(uid)) and _has_limits(pod):
            self._wakeup.set()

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

    async def enforce(self, walk_again: bool) -> None:
        """Without `walk_again`, earlier figures of volumes and logs will do."""
        pods = {pod.uid: pod for pod in self._limited_pods()}
        self._walks = {uid: walk for uid, walk in self._walks.items() if uid in pods}
        self._unanswered &= pods.keys()
        checks = self._checks = {uid: task for uid, task in self._checks.items() if not task.done()}
        for uid, pod in pods.items():
            if uid not in checks:
                checks[uid] = self._tasks.create_task(self._check(pod, walk_again), name="storage-limits")
        if checks:
            await asyncio.wait(checks.values(), timeout=CHECK_SECONDS)

    async def has_just_evicted(self, within: float) -> bool:
        """Waits for any eviction that is under way."""
        if self._departures:
            await asyncio.wait(self._departures)
        return self._evicted_at >= self._clock.monotonic() - within

    async def _check(self, pod: Pod, walk_again: bool) -> None:
        if excess := await self._excess(pod, walk_again):
            departure = self._tasks.create_task(self._evict(pod, excess), name="limit-eviction")
            self._departures.add(departure)
            departure.add_done_callback(self._departures.discard)

    async def _evict(self, pod: Pod, excess: Excess) -> None:
        failure = PodFailure(StorageLimitEviction(excess.message), SHORTEST_GRACE)
        await self._evictions.evict(pod, failure, excess.label)
        self._evicted_at = self._clock.monotonic()

    def _limited_pods(self) -> list[Pod]:
        pods = self._evictions.candidates() if self._settings.value.eviction.storage_limits else []
        return [pod for pod in pods if _has_limits(pod)]

    async def _excess(self, pod: Pod, walk_again: bool) -> Excess | None:
        layers = await self._layers(pod) if pod_limit(pod.spec) else {}
        earlier = None if walk_again else self._walks.get(pod.uid)
        if earlier and not find_excess(pod.spec, earlier, layers):
            return None
        # Nobody is evicted on old figures.
        storage = self._walks[pod.uid] = await self._meter.measure(storage_key(pod))
        return find_excess(pod.spec, storage, layers)

    async def _layers(self, pod: Pod) -> dict[str, int]:
        """By container name. As in the kubelet, a dead container's does not count against a limit."""
        running = [each for each in self._view.pod(pod.uid).containers if each.state == "running"]
        try:
            layers = await self._layer_meter.measure(running)
        except Unavailable:
            return {}  # the view reports an outage
        if not layers.failures:
            self._unanswered.discard(pod.uid)
        elif pod.uid not in self._unanswered:
            self._unanswered.add(pod.uid)
            cause = next(iter(layers.failures.values()))
            message = f"Cannot measure a writable layer, so its storage limits count only the rest: {cause}"
            self._journal.warning(pod.subject(), "StatsUnavailable", message)
        return {c.name: layer.used_bytes or 0 for c in running if (layer := layers.measured.get(c.id))}


def _has_limits(pod: Pod) -> bool:
    return bool(pod_limit(pod.spec) or volume_limits(pod.spec))
