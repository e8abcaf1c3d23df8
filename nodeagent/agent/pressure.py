"""Builds eviction, and pressure on demand."""

from functools import partial

from nodeagent.agent.core import Core
from nodeagent.agent.duties import Duties, Loop
from nodeagent.agent.seams import Seams
from nodeagent.model.node_problems import typed_as
from nodeagent.model.rules import EvictionRules
from nodeagent.pressure.control import PressureControl
from nodeagent.pressure.evictions import Evictions
from nodeagent.pressure.evictor import Evictor
from nodeagent.pressure.image_usage import ImageUsageMeter
from nodeagent.pressure.layers import LayerMeter
from nodeagent.pressure.local_storage import LocalStorageEvictor
from nodeagent.pressure.metrics import EvictionMetrics, PressureGauges
from nodeagent.pressure.monitor import PressureMonitor
from nodeagent.pressure.observer import SignalObserver
from nodeagent.pressure.reclaim import Reclaimer
from nodeagent.pressure.usage_meter import PodUsageMeter


def build_pressure(core: Core, seams: Seams, rules: EvictionRules) -> tuple[PressureControl, Duties]:
    """An observer only watches."""
    settings, view, journal, manager = core.settings, core.view, core.journal, core.manager
    host, clock = seams.host, seams.clock
    observer = SignalObserver(core.measured_host, view, core.layouts, settings)
    monitor = PressureMonitor(observer, view, core.conditions, settings, clock, journal, rules.period)
    core.registry.register(PressureGauges(monitor, core.overrides))
    without_overrides = SignalObserver(host, view, core.layouts, settings)
    control = PressureControl(monitor, core.overrides, without_overrides, settings, clock)
    duties = Duties({"pressure": monitor.run}, (typed_as("EvictionBlind", monitor.problems),))
    if settings.value.mode == "observe":
        return control, duties
    evictions = Evictions(manager, settings, journal, EvictionMetrics(core.registry))
    layers = LayerMeter(seams.runtime, core.layouts, host, clock)
    limits = LocalStorageEvictor(evictions, layers, view, core.storage, host.files, settings, clock, journal)
    images = ImageUsageMeter(core.images, core.layouts)
    usage = PodUsageMeter(
        core.sampler, core.storage, layers, images, observer, view, host.machine, clock, rules
    )
    reclaimer = Reclaimer(monitor, usage, manager, core.images, view, clock, journal, rules)
    evictor = Evictor(monitor, evictions, usage, limits, reclaimer, view, settings, clock, journal, rules)
    loops: dict[str, Loop] = {
        "storage-limits": limits.run,
        "disk-eviction": partial(evictor.run, for_disks=True),
        "memory-eviction": partial(evictor.run, for_disks=False),
    }
    return control, duties + Duties(loops)
