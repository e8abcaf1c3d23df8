"""Takes fresh figures of pods, to rank them or to find what their dead containers hold."""

import asyncio
from collections.abc import Collection

from msgspec import Struct

from nodeagent.cri.errors import RuntimeFailure
from nodeagent.cri.state import RuntimeContainer, dialect_of
from nodeagent.cri.view import RuntimeView
from nodeagent.host.clock import Clock
from nodeagent.host.seam import Machine
from nodeagent.model.pod import Pod
from nodeagent.model.rules import EvictionRules
from nodeagent.model.times import SECOND
from nodeagent.pressure.evictions import storage_key
from nodeagent.pressure.image_usage import ImageUsageMeter
from nodeagent.pressure.layers import CALL_SECONDS, LayerMeter, Layers
from nodeagent.pressure.observer import SignalObserver
from nodeagent.pressure.pod_usage import PodUsage, disk_holding, upper_bounds
from nodeagent.pressure.ranking import EvictionCandidate, candidate, rank
from nodeagent.pressure.signals import Filesystem, SignalObservation
from nodeagent.pressure.thresholds import MetThreshold
from nodeagent.stats.sample import PodSample
from nodeagent.stats.sampler import Sampler
from nodeagent.stats.storage import StorageMeter, Unmeasured
from nodeagent.waiting import all_of, first_of

# containerd measures writable layers every 10 s. Until it has, a pod that just filled the disk looks empty.
LAYER_WAITS = 5
LAYER_WAIT_SECONDS = 3.0
WALK_SECONDS = 20.0  # for one volume
LONG_WALK_SECONDS = 180.0  # if a guess at that volume would pick the victim
LOOK_SECONDS = 1.0


class MeasuredPods(Struct, frozen=True):
    candidates: list[EvictionCandidate]
    sampled_at: float  # monotonic


class PodUsageMeter:
    def __init__(
        self,
        sampler: Sampler,
        meter: StorageMeter,
        layers: LayerMeter,
        images: ImageUsageMeter,
        observer: SignalObserver,
        view: RuntimeView,
        machine: Machine,
        clock: Clock,
        rules: EvictionRules,
    ) -> None:
        self._sampler = sampler
        self._meter = meter
        self._layers = layers
        self._images = images
        self._observer = observer
        self._view = view
        self._machine = machine
        self._clock = clock
        self._rules = rules

    async def measure(self, pods: list[Pod], others: list[Pod], breach: MetThreshold) -> MeasuredPods:
        """`others` may not be evicted. Raises RuntimeFailure if the runtime gives no stats at all."""
        measured = await self._measure(pods, others, breach, WALK_SECONDS)
        first, *rest = rank(measured.candidates, breach.reading.resource)

        async def measure_patiently() -> None:
            nonlocal measured
            measured = await self._measure(pods, others, breach, LONG_WALK_SECONDS)

        if rest and any(part.is_slow for part in first.unmeasured):
            await first_of(measure_patiently(), self._until_half_is_gone(breach.reading))
        return measured

    async def _until_half_is_gone(self, found: SignalObservation) -> None:
        """Of what was available. A disk that goes on filling cannot wait."""
        while self._observer.latest.get(found.signal, found).available > found.available / 2:
            await asyncio.sleep(LOOK_SECONDS)

    async def _measure(
        self, pods: list[Pod], others: list[Pod], breach: MetThreshold, walk: float
    ) -> MeasuredPods:
        reading, used_by_layers = breach.reading, None
        if (disk := reading.filesystem) and disk.holds_only_images and self._rules.ranks_by_images:
            priorities = {pod.uid: pod.spec.priority or 0 for pod in pods}
            holdings = await self._images.measure(priorities, reading.resource, walk)
            sampled_at = self._clock.monotonic()
        elif disk:
            holdings = await self.on_disk(pods, breach, disk, patient=len(pods) > 1, walk=walk)
            sampled_at = self._clock.monotonic()
            if any(holding.unmeasured for holding in holdings.values()):
                holdings |= await self.on_disk(others, breach, disk, patient=False)
                used_by_layers = await self._used_by_layers(reading)
        else:
            sampled_at, snapshot = self._clock.monotonic(), await self._sampler.fresh()
            if snapshot.sample is None:
                raise RuntimeFailure(snapshot.error)
            holdings = {pod.sandbox.uid: self._in_memory(pod, reading) for pod in snapshot.sample.pods}
        reading = self._observer.latest.get(reading.signal, reading)
        bounds = upper_bounds(holdings, reading.used, used_by_layers)
        candidates = [
            candidate(pod, reading, bounds[pod.uid], holdings[pod.uid])
            if pod.uid in holdings
            else candidate(pod, reading, None)
            for pod in pods
        ]
        return MeasuredPods(candidates, sampled_at)

    async def on_disk(
        self,
        pods: list[Pod],
        breach: MetThreshold,
        disk: Filesystem,
        patient: bool = True,
        walk: float = WALK_SECONDS,
    ) -> dict[str, PodUsage]:
        """By UID, for the pods that have a sandbox. `patient` waits for layers measured since the breach."""
        listed = (await self._view.refresh()).pods
        pods = [pod for pod in pods if pod.uid in listed]
        # A container that starts from here on has not caused the breach.
        left_out = ("created",) if self._rules.counts_dead_containers else ("created", "exited")
        containers = [[c for c in listed[pod.uid].containers if c.state not in left_out] for pod in pods]
        since = (self._clock.wall() - (self._clock.monotonic() - breach.since)) * SECOND - SECOND / 2
        layers = await all_of(
            self._layers_since(since, own if disk.holds_layers else (), LAYER_WAITS if patient else 0)
            for own in containers
        )
        storages = await all_of(self._meter.measure(storage_key(pod), walk) for pod in pods)
        left = {c.id for pod in (await self._view.recent()).pods.values() for c in pod.containers}
        return {
            pod.uid: disk_holding(breach.reading, disk, [c for c in own if c.id in left], written, storage)
            for pod, own, written, storage in zip(pods, containers, layers, storages, strict=True)
        }

    async def _layers_since(
        self, since: float, containers: Collection[RuntimeContainer], waits: int
    ) -> Layers:
        layers = await self._layers.measure(containers)
        if layers.failures:  # a node that is short of disk is often slow
            layers = await self._layers.measure(containers, 2 * CALL_SECONDS)
        for _ in range(waits):
            answered = (c for c in containers if c.id not in layers.failures)
            if all((layer := layers.measured.get(c.id)) and layer.time >= since for c in answered):
                break
            await asyncio.sleep(LAYER_WAIT_SECONDS)
            again = await self._layers.measure(containers)
            layers = Layers(layers.measured | again.measured, again.failures)
        return layers

    async def _used_by_layers(self, reading: SignalObservation) -> int | None:
        """containerd's figure for its snapshots covers every writable layer. Other runtimes' need not."""
        await self._observer.find_layout()
        layout, info = self._observer.layout, self._view.info.value
        if not (layout and dialect_of(info).counts_writable_layers) or self._observer.layout_failure:
            return None
        usage = layout.container_usage
        return (usage.inodes_used if reading.resource == "inodes" else usage.used_bytes) or None

    def _in_memory(self, pod: PodSample, reading: SignalObservation) -> PodUsage:
        amount = pod.figures.memory.working_set if pod.figures else None
        if reading.resource == "pids":  # a thread takes a PID too, and the runtime counts only processes
            cgroup = pod.figures.cgroup if pod.figures else ""
            amount = (self._machine.cgroup_details(cgroup).threads if cgroup else None) or pod.process_count
        if amount is None:
            return PodUsage(
                0, (Unmeasured("usage", reading.resource, "the runtime and its cgroup give none"),)
            )
        containers = {each.name: each.figures.memory.working_set or 0 for each in pod.containers}
        return PodUsage(amount, containers=containers if reading.resource == "memory" else {})
