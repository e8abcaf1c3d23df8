"""/nodeagent/v1/top: CPU and memory in use now."""

import asyncio
import math
from collections.abc import Callable, Mapping, Sequence

from aiohttp import web

from nodeagent.host.clock import Clock
from nodeagent.model.node import Node
from nodeagent.model.pod import Container
from nodeagent.model.pod_view import PodView
from nodeagent.model.times import rfc3339
from nodeagent.pods.resources import container_limits
from nodeagent.server.answers import API, ContainerUse, NodeUse, PodUse, TopAnswer
from nodeagent.server.handling import json_response
from nodeagent.stats.history import SECOND, SHORTEST_WINDOW
from nodeagent.stats.sample import ContainerSample, Figures, PodSample, Sample
from nodeagent.stats.sampler import Sampler, Snapshot
from nodeagent.waiting import Live

WINDOW_SECONDS = 1.1 * SHORTEST_WINDOW / SECOND
RECENT_SECONDS = 30  # a rate since an older sample is no longer "now"
PATIENCE_SECONDS = 20


class TopSampler:
    """Samples for whoever asks. Callers that come together share a sample."""

    def __init__(self, sampler: Sampler, clock: Clock) -> None:
        self._sampler = sampler
        self._clock = clock
        self._turn = asyncio.Lock()
        self._latest: Snapshot | None = None
        self._taken_at = -math.inf

    async def read(self) -> Snapshot:
        async with self._turn:
            age = self._clock.monotonic() - self._taken_at
            if self._latest and age < WINDOW_SECONDS:
                return self._latest
            latest = await self._sampler.fresh()
            if latest.sample and age > RECENT_SECONDS:  # a rate takes two samples
                await asyncio.sleep(WINDOW_SECONDS)
                latest = await self._sampler.fresh()
            if latest.sample:
                self._latest, self._taken_at = latest, self._clock.monotonic()
            return latest


def top_routes(
    sampler: Sampler, node: Live[Node], pods: Callable[[], Sequence[PodView]], clock: Clock
) -> list[web.RouteDef]:
    gauge = TopSampler(sampler, clock)

    async def top(_: web.Request) -> web.Response:
        try:
            async with asyncio.timeout(PATIENCE_SECONDS):
                snapshot = await gauge.read()
        except TimeoutError:
            snapshot = Snapshot(None, f"no sample within {PATIENCE_SECONDS} s")
        if not snapshot.sample:
            return web.Response(
                status=503, text=f"cannot measure: {snapshot.error}. See 'nodeagent status'.\n"
            )
        return json_response(top_answer(snapshot.sample, node.value, pods()))

    return [web.get(f"{API}/top", top)]


def top_answer(sample: Sample, node: Node, ours: Sequence[PodView]) -> TopAnswer:
    specs = {view.pod.uid: {c.name: c for c in view.pod.spec.all_containers()} for view in ours}
    pods = (_pod(pod, specs.get(pod.sandbox.uid, {})) for pod in sample.pods)
    figures = sample.node.figures
    return TopAnswer(
        rfc3339(sample.node.time / SECOND),
        NodeUse(node.name, _cpu(figures), _memory(figures), node.capacity["cpu"], node.capacity["memory"]),
        tuple(sorted(pods, key=lambda pod: (pod.namespace, pod.name, pod.uid))),
    )


def _pod(pod: PodSample, specs: Mapping[str, Container]) -> PodUse:
    containers = tuple(_container(each, specs.get(each.name)) for each in pod.containers)
    return PodUse(
        pod.sandbox.namespace,
        pod.sandbox.name,
        pod.sandbox.uid,
        _cpu(pod.figures),
        _memory(pod.figures),
        _total([each.cpu_limit_millicores for each in containers]),
        _total([each.memory_limit_bytes for each in containers]),
        containers,
    )


def _container(sample: ContainerSample, spec: Container | None) -> ContainerUse:
    limits, figures = container_limits(spec) if spec else {}, sample.figures
    return ContainerUse(
        sample.name, _cpu(figures), figures.memory.working_set, limits.get("cpu"), limits.get("memory")
    )


def _total(limits: list[int | None]) -> int | None:
    return sum(filter(None, limits)) if limits and all(limits) else None


def _cpu(figures: Figures | None) -> float | None:
    return round(figures.nano_cores / 1e6, 1) if figures and figures.nano_cores is not None else None


def _memory(figures: Figures | None) -> int | None:
    return figures.memory.working_set if figures else None
