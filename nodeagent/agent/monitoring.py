"""Wires the endpoints that monitoring reads."""

import asyncio
from typing import TYPE_CHECKING, NoReturn

from prometheus_client import CollectorRegistry

from nodeagent.agent.parts import Parts, Seams
from nodeagent.pressure.overridden_host import with_overrides
from nodeagent.server.health import health_routes
from nodeagent.server.kubelet import cadvisor_routes, running_pod_routes, stats_routes
from nodeagent.server.metrics import NodeCollector, metrics_routes
from nodeagent.server.server import Route

if TYPE_CHECKING:
    from nodeagent.stats.cadvisor.surveyor import CgroupSurveyor


def monitoring_routes(parts: Parts, seams: Seams, registry: CollectorRegistry) -> list[Route]:
    """Also adds a loop to `parts`, and the node's families to the registry."""
    facts = seams.host.machine.facts
    registry.register(NodeCollector(parts.node.value.name, facts, parts.view, parts.pods, parts.storage))
    cadvisor = _Cadvisor(parts, seams)
    parts.loops["cadvisor"] = cadvisor.run
    pod_loop_fault = parts.manager.fault if parts.manager else str
    return [
        *health_routes(seams.runtime, parts.view, seams.host, pod_loop_fault, parts.root_dir_fault),
        *running_pod_routes(parts.view),
        *metrics_routes(registry, parts.probe_registry, seams.host),
        *stats_routes(parts.sampler),
        *cadvisor_routes(cadvisor.page),
    ]


class _Cadvisor:
    """Loaded at the first scrape, so that other nodes do without its memory."""

    def __init__(self, parts: Parts, seams: Seams) -> None:
        self._parts = parts
        self._seams = seams
        self._surveyor: asyncio.Future[CgroupSurveyor] = asyncio.Future()
        self._asked = asyncio.Event()

    async def page(self, visitor: str, gzip: bool) -> bytes:
        self._asked.set()
        surveyor = await asyncio.shield(self._surveyor)
        body, _ = await surveyor.answer("text", visitor, gzip)
        return body

    async def run(self) -> NoReturn:
        await self._asked.wait()
        from nodeagent.stats.cadvisor.surveyor import CgroupSurveyor

        parts, seams = self._parts, self._seams
        host = with_overrides(seams.host, parts.overrides)
        surveyor = CgroupSurveyor(seams.runtime, parts.view, host, parts.layouts, parts.settings, seams.clock)
        self._surveyor.set_result(surveyor)
        await surveyor.run()
