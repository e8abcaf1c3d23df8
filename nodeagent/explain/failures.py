"""Pods that the agent itself has refused, evicted or failed."""

import re

from nodeagent.explain.explanation import Evidence, Finding, sentence, shown
from nodeagent.explain.facts import Facts
from nodeagent.model.pod import Pod
from nodeagent.model.pod_view import PodView
from nodeagent.pods.admission import UNSUPPORTED
from nodeagent.pods.lifecycle.pod_actions import DEADLINE_EXCEEDED
from nodeagent.pods.lifecycle.state import PodFailure
from nodeagent.pods.sync.admitter import NAME_TAKEN
from nodeagent.pods.sync.held_back import DELETED_UNSTARTED
from nodeagent.pressure.ranking import EVICTED
from nodeagent.pressure.signals import MEMORY, PODS_MEMORY, RESOURCES

# A failure is stored as text, and outlasts both the journal and the settings it was made under.
_BREACH = re.compile(
    rf"({'|'.join(map(re.escape, RESOURCES))})(?: on .*?)? fell below the (hard|soft) threshold"
)
_RESERVED = ("systemReserved", "kubeReserved")
_SETTINGS_BEHIND = {
    "OutOfpods": ("maxPods", "podsPerCore"),
    "OutOfcpu": _RESERVED,
    "OutOfmemory": (*_RESERVED, f"evictionHard.{MEMORY}"),
    "OutOfephemeral-storage": (*_RESERVED, "evictionHard.nodefs.available"),
    "SysctlForbidden": ("allowedUnsafeSysctls",),
}
_OUR_OWN = {
    NAME_TAKEN: "It stays Pending, and starts once that sandbox has gone.",
    UNSUPPORTED: "It stays Pending, and starts if the node gains what it lacks. Otherwise {}.",
}


def held_back(view: PodView, facts: Facts) -> Finding:
    status = view.status
    message = status.message.removeprefix("Pod was rejected: ")
    if status.reason in _OUR_OWN:
        coming = _OUR_OWN[status.reason].format(
            "change its manifest" if view.pod.is_static else "delete it, and make one without that"
        )
        summary = sentence(f"The node cannot run the pod: {message}")
        return Finding("Refused", summary, coming, shown("Reason", status.reason))
    if not status.finished:
        summary = f"The pod is not admitted yet. {sentence(message)}"
        return Finding("WaitingForAdmission", summary, "It starts as soon as that changes.")
    if status.reason == DELETED_UNSTARTED:
        return Finding("Terminating", sentence(message), "The agent removes it from the API server.")
    if status.reason == DEADLINE_EXCEEDED.reason:
        return failed_by_us(view.pod, DEADLINE_EXCEEDED, facts)
    settings = map(facts.setting, _SETTINGS_BEHIND.get(status.reason, ()))
    evidence = shown("Reason", status.reason) + shown("Settings", *settings) + _thresholds(message, facts)
    again = (
        "It is tried again whenever a pod ends or the node changes, and starts once nothing is in the way."
    )
    coming = again if view.pod.is_static else for_good(view.pod)
    return Finding("Refused", f"The node refused the pod. {sentence(message)}", coming, evidence)


def failed_by_us(pod: Pod, failure: PodFailure, facts: Facts) -> Finding:
    if failure.reason != EVICTED:
        seconds = pod.spec.active_deadline_seconds if failure.reason == "DeadlineExceeded" else None
        evidence = shown("Deadline", f"activeDeadlineSeconds is {seconds}" if seconds else "")
        summary = f"The agent failed the pod. {sentence(failure.message)}"
        return Finding(failure.reason, summary, for_good(pod), evidence)
    cause, parted, choice = failure.message.partition(" This pod has ")
    evidence = shown("Why this pod", parted.lstrip() + choice) + _thresholds(cause, facts)
    if pod.is_static:
        evidence += shown("Static pod", facts.setting("nodeagent.evictStaticPods"))
    return Finding(EVICTED, f"The pod was evicted. {cause}", for_good(pod), evidence)


def for_good(pod: Pod) -> str:
    if pod.is_static:
        return "The pod stays as it is. To run it anew, change its manifest, or move that away and back."
    return "The pod stays as it is until it is deleted. Only a new pod runs again."


def _thresholds(message: str, facts: Facts) -> tuple[Evidence, ...]:
    breaches = dict.fromkeys(_BREACH.findall(message))
    if not breaches:
        return ()
    fields = [field for signal, kind in breaches for field in _fields(signal, kind)]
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
