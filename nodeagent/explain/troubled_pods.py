"""The pods that someone who asks about the node should hear of."""

from collections import defaultdict

from msgspec import Struct, structs

from nodeagent.explain.containers import PASSING, RESTARTED
from nodeagent.explain.facts import Facts
from nodeagent.explain.pods import main_finding
from nodeagent.model.event import Event
from nodeagent.model.pod_view import PodView

SLOW_SECONDS = 300  # after which a pod that is still on its way counts as in trouble
_ON_ITS_WAY = (*PASSING, "WaitingForSidecar", "WaitingForAdmission", "NotReady", "ReadinessGate")


class TroubledPod(Struct, frozen=True):
    namespace: str
    name: str
    cause: str
    summary: str
    is_passing: bool  # nothing has failed, and it has not taken long yet


def is_unready(view: PodView) -> bool:
    """A pod whose work is done is not meant to be ready."""
    return not view.status.holds("Ready") and view.status.phase != "Succeeded"


def has_restarted(view: PodView) -> bool:
    return not view.status.finished and any(each.restart_count for each in view.status.all_containers())


def troubled_pods(views: list[PodView], facts: Facts) -> list[TroubledPod]:
    """Those of `views` that are not healthy. First come those that fail now, and last those on their way."""
    events: dict[str, list[Event]] = defaultdict(list)
    for event in facts.events:
        events[event.subject.uid].append(event)
    ranked = []
    for view in views:
        found = main_finding(view, structs.replace(facts, events=events[view.pod.uid]))
        if found.cause != "Healthy":
            own, is_passing = view.pod.metadata, _is_passing(view, found.cause, facts)
            rank = is_passing, view.status.finished, found.cause == RESTARTED, own.namespace, own.name
            ranked.append(
                (rank, TroubledPod(own.namespace, own.name, found.cause, found.summary, is_passing))
            )
    return [pod for _, pod in sorted(ranked, key=lambda pair: pair[0])]


def _is_passing(view: PodView, cause: str, facts: Facts) -> bool:
    status = view.status
    if cause not in _ON_ITS_WAY or has_restarted(view):
        return cause == "Terminating"
    ready = next((each for each in status.conditions if each.type == "Ready"), None)
    is_probed = cause in ("NotReady", "ReadinessGate")  # in an older pod, that is a failure at once
    since = ready.last_transition_time if ready and not is_probed else status.start_time
    return not since or facts.seconds_since(since) < SLOW_SECONDS
