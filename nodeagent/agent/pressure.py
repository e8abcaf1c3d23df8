"""Wires eviction and pressure on demand into the agent."""

from functools import partial

from prometheus_client import CollectorRegistry

from nodeagent.agent.parts import Parts, Seams
from nodeagent.pressure.admission import admit
from nodeagent.pressure.control import PressureControl
from nodeagent.pressure.evictions import Evictions
from nodeagent.pressure.evictor import Evictor
from nodeagent.pressure.layers import LayerMeter
from nodeagent.pressure.local_storage import LocalStorageEvictor
from nodeagent.pressure.metrics import EvictionMetrics, PressureGauges
from nodeagent.pressure.monitor import PressureMonitor
from nodeagent.pressure.observer import SignalObserver
from nodeagent.pressure.overridden_host import with_overrides
from nodeagent.pressure.reclaim import Reclaimer
from nodeagent.pressure.usage_meter import PodUsageMeter


def add_pressure(parts: Parts, seams: Seams, registry: CollectorRegistry) -> PressureControl:
    """`seams.host` is the real one, without overrides. An observer has no manager, so it only watches."""
    settings, view, journal, clock = parts.settings, parts.view, parts.journal, seams.clock
    sensors = SignalObserver(with_overrides(seams.host, parts.overrides), view, parts.layouts, settings)
    monitor = PressureMonitor(sensors, view, parts.pressure, settings, clock, journal)
    registry.register(PressureGauges(monitor, parts.overrides))
    parts.loops |= {"pressure": monitor.run, "overrides": parts.overrides.run}
    parts.problems += [monitor.problems, parts.storage.problems]
    if manager := parts.manager:
        evictions = Evictions(manager, settings, journal, EvictionMetrics(registry))
        host = seams.host
        layers = LayerMeter(seams.runtime, host, clock)
        limits = LocalStorageEvictor(
            evictions, layers, view, parts.storage, host.files, settings, clock, journal
        )
        scales = PodUsageMeter(parts.sampler, parts.storage, layers, sensors, view, host.machine, clock)
        reclaimer = Reclaimer(monitor, scales, manager, parts.images, view, clock, journal)
        evictor = Evictor(monitor, evictions, scales, limits, reclaimer, view, settings, clock, journal)
        manager.add_check(lambda pod: admit(pod, parts.pressure.value, settings.value.eviction))
        parts.loops |= {
            "storage-limits": limits.run,
            "disk-eviction": partial(evictor.run, for_disks=True),
            "memory-eviction": partial(evictor.run, for_disks=False),
        }
    real = SignalObserver(seams.host, view, parts.layouts, settings)
    return PressureControl(monitor, parts.overrides, real, settings, clock)
