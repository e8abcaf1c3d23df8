"""Which pod goes, and why that one. Pure."""

from collections.abc import Iterable, Mapping, Sequence

from msgspec import Struct

from nodeagent.config.settings import EvictionSettings
from nodeagent.model.causes import PressureEviction
from nodeagent.model.pod import Pod
from nodeagent.pods.lifecycle.state import PodFailure
from nodeagent.pods.resources import pod_requests
from nodeagent.pressure.overuse import overuses, quantities
from nodeagent.pressure.pod_usage import PodUsage
from nodeagent.pressure.signals import Resource, SignalObservation, format_amount
from nodeagent.pressure.thresholds import MetThreshold
from nodeagent.stats.storage import Unmeasured

SHORTEST_GRACE = 1

_NOTHING = PodUsage(0)
_CRITICAL_PRIORITY = 2_000_000_000
_CRITICAL_CLASSES = ("system-node-critical", "system-cluster-critical")


class EvictionCandidate(Struct, frozen=True):
    pod: Pod
    usage: int | None  # None: it has not started, so there are no stats for it
    request: int = 0
    unmeasured: tuple[Unmeasured, ...] = ()  # with any, `usage` is the most that it can be
    containers: Mapping[str, int] = {}  # the usage of those that run, by name
    shared_images: int | None = None  # only on a disk that holds nothing else; see `PodUsage.shared`

    @property
    def priority(self) -> int:
        return self.pod.spec.priority or 0


def is_protected(pod: Pod, settings: EvictionSettings) -> bool:
    """Never evicted, and always admitted."""
    if pod.is_static and settings.evict_static_pods:
        # No API server has turned a static pod's class into a priority.
        spec = pod.spec
        return spec.priority_class_name in _CRITICAL_CLASSES or (spec.priority or 0) >= _CRITICAL_PRIORITY
    return pod.is_critical


def candidate(
    pod: Pod, reading: SignalObservation, usage: int | None, held: PodUsage = _NOTHING
) -> EvictionCandidate:
    if reading.filesystem and reading.filesystem.holds_only_images:  # no request covers images
        return EvictionCandidate(pod, usage, 0, held.unmeasured, shared_images=held.shared)
    request = pod_requests(pod.spec).get(reading.resource, 0)
    return EvictionCandidate(pod, usage, request, held.unmeasured, held.containers)


def rank(candidates: Iterable[EvictionCandidate], resource: Resource) -> list[EvictionCandidate]:
    """The first to go comes first."""
    return sorted(candidates, key=lambda each: ([key for key, _ in _keys(each, resource)], each.pod.uid))


def _keys(each: EvictionCandidate, resource: Resource) -> list[tuple[int, str]]:
    """Each sort key, with the reason to give where it decides between two pods."""
    excess = (each.usage or 0) - each.request
    by_priority = (each.priority, "it has a lower priority than")
    by_stats = (each.usage is not None, "it has no stats, unlike")
    if resource == "pids":
        return [by_priority, by_stats, (-excess, "it has more processes and threads than")]
    if each.shared_images is not None:
        return [
            (not (excess or each.shared_images), "it keeps images that can be freed, unlike"),
            by_priority,
            (-excess, "it keeps more images of its own than"),
            (-each.shared_images, "it shares more images that can be freed than"),
        ]
    by_request = (excess <= 0, "it uses more than it requests, unlike")
    by_excess = (
        -excess,
        "it is further over its request than" if excess > 0 else "it is closer to its request than",
    )
    return [by_stats, by_request, by_priority, by_excess]


def failure_for(
    breach: MetThreshold, ranked: Sequence[EvictionCandidate], settings: EvictionSettings
) -> PodFailure:
    """For the first of `ranked`."""
    first, resource = ranked[0], breach.reading.resource
    choice = f"{_describe(first, breach.reading)} {_compare(ranked, resource)}"
    over = overuses(first.pod, resource, first.usage, first.containers)
    cause = PressureEviction(resource, breach.cause, breach.figures, choice, quantities(breach), over)
    return PodFailure(cause, _grace(breach, first.pod, settings), disruption=True)


def _describe(each: EvictionCandidate, reading: SignalObservation) -> str:
    if each.usage is None:
        return f"This pod has priority {each.priority}, and its usage is not known."
    used = "may have used up to" if each.unmeasured else "used"
    text = f"This pod has priority {each.priority} and {used} {format_amount(reading.resource, each.usage)}"
    if reading.filesystem:
        text += " of that disk"
    if each.shared_images is not None:
        text += " for images that nothing else keeps"
    elif reading.resource in ("memory", "ephemeral-storage"):
        text += f", having requested {format_amount(reading.resource, each.request)}"
    if each.unmeasured:
        text += f", for {each.unmeasured[0]} cannot be measured and may hold all that is unaccounted for"
    return f"{text}."


def _compare(ranked: Sequence[EvictionCandidate], resource: Resource) -> str:
    if len(ranked) == 1:
        return "No other pod may be evicted."
    first, second = ranked[:2]
    other = f"{second.pod.metadata.namespace}/{second.pod.metadata.name}"
    pairs = zip(_keys(first, resource), _keys(second, resource), strict=True)
    reason = next((reason for (own, reason), (others, _) in pairs if own != others), "it ties with")
    return f"It is first of {len(ranked)} pods: {reason} the next, {other}."


def _grace(breach: MetThreshold, pod: Pod, settings: EvictionSettings) -> int:
    if not breach.rule.grace:
        return SHORTEST_GRACE
    own = pod.spec.termination_grace_period_seconds
    return max(SHORTEST_GRACE, own if settings.max_pod_grace < 0 else min(own, settings.max_pod_grace))
