"""Which new pods a node under pressure refuses."""

from collections.abc import Mapping

from nodeagent.config.settings import EvictionSettings, Settings
from nodeagent.model.causes import EVICTED, ThresholdCrossed, UnderPressure
from nodeagent.model.pod import Pod
from nodeagent.pods.admission import Rejection
from nodeagent.pods.hooks import PodHook
from nodeagent.pods.resources import qos_class
from nodeagent.pressure.ranking import is_protected
from nodeagent.waiting import Live

_MEMORY_TAINT = ("node.kubernetes.io/memory-pressure", "", "NoSchedule")


class PressureAdmission(PodHook):
    def __init__(self, conditions: Live[dict[str, ThresholdCrossed]], settings: Live[Settings]) -> None:
        self._conditions = conditions
        self._settings = settings

    async def admit(self, pod: Pod) -> Rejection | None:
        return admit(pod, self._conditions.value, self._settings.value.eviction)


def admit(
    pod: Pod, conditions: Mapping[str, ThresholdCrossed], settings: EvictionSettings
) -> Rejection | None:
    """`conditions` are those that are raised."""
    if not conditions or is_protected(pod, settings):
        return None
    if conditions.keys() == {"MemoryPressure"}:
        tolerant = any(toleration.covers(*_MEMORY_TAINT) for toleration in pod.spec.tolerations)
        if tolerant or qos_class(pod.spec) != "BestEffort":
            return None
    pressure = UnderPressure(dict(conditions))
    return Rejection(EVICTED, str(pressure), shortage=pressure)
