"""Pods that the agent itself has refused, evicted or failed."""

from collections.abc import Iterable

from nodeagent.explain.explanation import Evidence, Finding, sentence, shown
from nodeagent.explain.facts import Facts
from nodeagent.model.causes import (
    EVICTED,
    DeadlineExceeded,
    DeletedBeforeStart,
    FailureCause,
    NumaMisfit,
    PressureEviction,
    Rejected,
    ThresholdCrossed,
    UnderPressure,
)
from nodeagent.model.pod import Pod
from nodeagent.model.pod_view import PodView
from nodeagent.pods.admission import UNSUPPORTED
from nodeagent.pods.sync.admitter import NAME_TAKEN
from nodeagent.pressure.signals import MEMORY, PODS_MEMORY

_RESERVED = ("systemReserved", "kubeReserved")
_SETTINGS_BEHIND = {
    "OutOfpods": ("maxPods", "podsPerCore"),
    "OutOfcpu": _RESERVED,
    "OutOfmemory": (*_RESERVED, f"evictionHard.{MEMORY}"),
    "OutOfephemeral-storage": (*_RESERVED, "evictionHard.nodefs.available"),
    "TopologyAffinityError": ("topologyManagerPolicy", "topologyManagerScope"),
    "SMTAlignmentError": ("cpuManagerPolicyOptions.full-pcpus-only",),
    "SysctlForbidden": ("allowedUnsafeSysctls",),
}
_OUR_OWN = {
    NAME_TAKEN: "It stays Pending, and starts once that sandbox has gone or is adopted.",
    UNSUPPORTED: "It stays Pending, and starts if the node gains what it lacks. Otherwise {}.",
}


def held_back(view: PodView, facts: Facts) -> Finding:
    status = view.status
    match view.failure:
        case Rejected() as rejected:
            return _rejected(view.pod, rejected, facts)
        case DeletedBeforeStart() as deleted:
            return Finding("Terminating", sentence(str(deleted)), "The agent removes it from the API server.")
        case failure if failure:
            return failed_by_us(view.pod, failure, facts)
    if status.reason in _OUR_OWN:
        coming = _OUR_OWN[status.reason].format(
            "change its manifest" if view.pod.is_static else "delete it, and make one without that"
        )
        summary = sentence(f"The node cannot run the pod: {status.message}")
        return Finding("Refused", summary, coming, shown("Reason", status.reason))
    summary = f"The pod is not admitted yet. {sentence(status.message)}"
    return Finding("WaitingForAdmission", summary, "It starts as soon as that changes.")


def _rejected(pod: Pod, cause: Rejected, facts: Facts) -> Finding:
    grounds, names, fits = cause.grounds, _SETTINGS_BEHIND.get(cause.reason, ()), shown("")
    if isinstance(misfit := cause.shortage, NumaMisfit):
        grounds, names = (
            f"{misfit.fault}. {misfit.remedy}",
            names or ("cpuManagerPolicy", "memoryManagerPolicy"),
        )
        fits = shown(f"{misfit.who} asks for", *map(str, misfit.fits))
    evidence = shown("Reason", cause.reason) + fits + shown("Settings", *map(facts.setting, names))
    if isinstance(cause.shortage, UnderPressure):
        conditions = cause.shortage.conditions
        evidence += _thresholds((conditions[name] for name in sorted(conditions)), facts)
    again = (
        "It is tried again whenever a pod ends or the node changes, and starts once nothing is in the way."
    )
    coming = again if pod.is_static else for_good(pod)
    return Finding("Refused", f"The node refused the pod. {sentence(grounds)}", coming, evidence)


def failed_by_us(pod: Pod, cause: FailureCause, facts: Facts) -> Finding:
    if cause.reason != EVICTED:
        seconds = pod.spec.active_deadline_seconds if isinstance(cause, DeadlineExceeded) else None
        evidence = shown("Deadline", f"activeDeadlineSeconds is {seconds}" if seconds else "")
        summary = f"The agent failed the pod. {sentence(str(cause))}"
        return Finding(cause.reason, summary, for_good(pod), evidence)
    why, evidence = str(cause), ()
    if isinstance(cause, PressureEviction):
        why = cause.shortage
        evidence = shown("Why this pod", cause.choice) + _thresholds([cause.threshold], facts)
    if pod.is_static:
        evidence += shown("Static pod", facts.setting("nodeagent.evictStaticPods"))
    return Finding(EVICTED, f"The pod was evicted. {why}", for_good(pod), evidence)


def for_good(pod: Pod) -> str:
    if pod.is_static:
        return "The pod stays as it is. To run it anew, change its manifest, or move that away and back."
    return "The pod stays as it is until it is deleted. Only a new pod runs again."


def _thresholds(crossed: Iterable[ThresholdCrossed], facts: Facts) -> tuple[Evidence, ...]:
    fields = [field for each in crossed for field in _fields(each.signal, each.kind)]
    raised = [f"{condition}: {why}" for condition, why in sorted(facts.pressure.items())]
    overrides = [facts.told(event) for event in facts.events if event.reason.startswith("PressureOverride")]
    return (
        shown("Threshold now", *map(facts.setting, fields))
        + shown("Node now", *raised or ["no pressure"])
        + shown("Overrides", *overrides[-2:])
    )


def _fields(signal: str, kind: str) -> list[str]:
    """Neither pods' memory nor containerfs has a threshold of its own."""
    disk, _, figure = signal.partition(".")
    signals = [f"nodefs.{figure}", f"imagefs.{figure}"] if disk == "containerfs" else [signal]
    maps = ("evictionHard",) if kind == "hard" else ("evictionSoft", "evictionSoftGracePeriod")
    return [f"{name}.{MEMORY if each == PODS_MEMORY else each}" for each in signals for name in maps]
