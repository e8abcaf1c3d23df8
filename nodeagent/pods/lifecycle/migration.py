"""Finds the causes in a pod record that has only messages. Nothing else may read a sentence of ours.

These are the words of the release that wrote such records, so they never change with today's messages.
"""

import re

from nodeagent.model import causes

_STOPS: dict[str, causes.StopCause] = {
    "its image has changed": causes.ImageChanged(),
    "its resizePolicy asks for a restart": causes.ResizeNeedsRestart(),
    "the runtime does not know its state": causes.StateUnknown(),
    "the pod has no sandbox": causes.SandboxUnusable("missing"),
    "the pod's sandbox has stopped": causes.SandboxUnusable("stopped"),
    "the pod has more than one sandbox": causes.SandboxUnusable("doubled"),
    "the pod's sandbox has no address": causes.SandboxUnusable("unaddressed"),
}
_FAILURES: dict[str, causes.FailureCause] = {
    "Preempting": causes.Preempted(),
    "DeadlineExceeded": causes.DeadlineExceeded(),
    "SandboxLost": causes.SandboxLost(),
}
_EVICTION = re.compile(
    r"The node was low on resource: (?P<resource>\S+)\. (?P<signal>\S+)(?: on (?P<mountpoint>.*?))?"
    r" fell below the (?P<kind>hard|soft) threshold of (?P<threshold>.*?) \((?P<figures>.*?)\)\."
    r" (?P<choice>This pod has .*)",
    re.DOTALL,
)
_REJECTED = "Pod was rejected: "


def stop_cause_of(message: str) -> causes.StopCause:
    match message.partition(": "):
        case "it failed its liveness probe", _, output:
            return causes.ProbeFailed(output, "Liveness")
        case "it failed its startup probe", _, output:
            return causes.ProbeFailed(output, "Startup")
        case "its postStart hook failed", _, output:
            return causes.PostStartFailed(output)
    return _STOPS.get(message) or causes.OtherStop(message)


def failure_cause_of(reason: str, message: str, is_disruption: bool) -> causes.FailureCause:
    if message.startswith(_REJECTED):
        return causes.Rejected(reason, message.removeprefix(_REJECTED))
    if reason == "Evicted" and not is_disruption:
        return causes.StorageLimitEviction(message)
    if reason == "Evicted" and (found := _EVICTION.fullmatch(message)):
        kind: causes.ThresholdKind = "hard" if found["kind"] == "hard" else "soft"
        threshold = causes.ThresholdCrossed(
            found["signal"], kind, found["threshold"], found["mountpoint"] or ""
        )
        return causes.PressureEviction(found["resource"], threshold, found["figures"], found["choice"])
    return _FAILURES.get(reason) or causes.OtherFailure(reason, message)
