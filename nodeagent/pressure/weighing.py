"""Takes fresh figures of the pods that may be evicted."""

import asyncio

from msgspec import Struct

from nodeagent.cri.errors import RuntimeFailure
from nodeagent.host.clock import Clock
from nodeagent.model.duration import SECOND
from nodeagent.model.pod import Pod
from nodeagent.pressure.evictions import storage_key
from nodeagent.pressure.ranking import Candidate, candidate
from nodeagent.pressure.thresholds import Breach
from nodeagent.stats.sample import PodSample
from nodeagent.stats.sampler import Sampler
from nodeagent.stats.storage import StorageMeter

# containerd measures writable layers every 10 s. Until it has, a pod that just filled the disk looks empty.
LAYER_WAITS = 5
LAYER_WAIT_SECONDS = 3.0


class Weighed(Struct, frozen=True):
    candidates: list[Candidate]
    sampled_at: float  # monotonic


class Scales:
    def __init__(self, sampler: Sampler, meter: StorageMeter, clock: Clock) -> None:
        self._sampler = sampler
        self._meter = meter
        self._clock = clock

    async def weigh(self, pods: list[Pod], breach: Breach) -> Weighed:
        """Raises RuntimeFailure if the runtime gives no stats at all."""
        filesystem, clock = breach.reading.filesystem, self._clock
        breached_at = (clock.wall() - (clock.monotonic() - breach.since)) * SECOND
        waits = LAYER_WAITS if filesystem and filesystem.holds_layers and len(pods) > 1 else 0
        while True:
            sampled_at, samples = clock.monotonic(), await self._samples()
            layers = [
                c.writable_layer for pod in pods if pod.uid in samples for c in samples[pod.uid].containers
            ]
            if not waits or all(layer.time >= breached_at - SECOND / 2 for layer in layers if layer):
                break
            waits -= 1
            await asyncio.sleep(LAYER_WAIT_SECONDS)
        candidates = []
        for pod in pods:
            storage = await self._meter.measure(storage_key(pod)) if filesystem else None
            candidates.append(candidate(pod, breach.reading, samples.get(pod.uid), storage))
        return Weighed(candidates, sampled_at)

    async def _samples(self) -> dict[str, PodSample]:
        snapshot = await self._sampler.fresh()
        if snapshot.sample is None:
            raise RuntimeFailure(snapshot.error)
        return {pod.sandbox.uid: pod for pod in snapshot.sample.pods}
