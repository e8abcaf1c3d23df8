"""Why an image is on the node, or is not."""

from nodeagent.explain.explanation import Evidence, Finding, sentence, shown
from nodeagent.explain.facts import Facts
from nodeagent.explain.names import listed_name
from nodeagent.explain.outlook import when
from nodeagent.explain.pods import explain_pod
from nodeagent.images.plan import State
from nodeagent.images.reports import SHORT_ID, ImageReport, ImagesReport
from nodeagent.model.causes import ImageRemoved, RemovalTrigger
from nodeagent.model.event import Event
from nodeagent.model.pod_view import PodView
from nodeagent.model.quantity import format_bytes

MAXIMUM_AGE, MINIMUM_AGE = "imageMaximumGCAge", "imageMinimumGCAge"
THRESHOLDS = ("imageGCHighThresholdPercent", "imageGCLowThresholdPercent")

_SETTINGS_BEHIND: dict[RemovalTrigger, tuple[str, ...]] = {
    "age": (MAXIMUM_AGE,),
    "highMark": THRESHOLDS,
    "eviction": ("evictionHard", "evictionSoft"),
}
_UNTIL_UNUSED = "It begins to age once no pod wants it and no container, running or dead, has it."
_WHILE_PROTECTED: dict[State, str] = {
    "InUse": _UNTIL_UNUSED,
    "Wanted": _UNTIL_UNUSED,
    "SandboxImage": "It is never removed, since every pod needs it.",
    "Pinned": "It is never removed while the runtime pins it.",
    "Kept": "It is never removed while it is on that list, however full the disk.",
    "AwaitingPods": "It is judged once the manifests are read and the API server, if any, has answered.",
}


def explain_image(image: ImageReport, report: ImagesReport, facts: Facts) -> Finding:
    used = "now" if image.in_use else facts.ago(image.last_used) if image.last_used else "never"
    evidence = (
        shown("Names", *image.names)
        + shown("ID", f"{image.id.rpartition(':')[2][:SHORT_ID]}, {format_bytes(image.size_bytes)}")
        + shown("Last used", f"{used}; first seen {facts.ago(image.first_seen)}")
    )
    if image.state in _WHILE_PROTECTED:
        evidence += shown("Setting", facts.setting("nodeagent.keepImages") if image.state == "Kept" else "")
        return Finding(
            image.state, f"The image stays: {image.reason}.", _WHILE_PROTECTED[image.state], evidence
        )
    fields = (
        (MINIMUM_AGE, MAXIMUM_AGE, *THRESHOLDS) if image.state == "TooYoung" else (MAXIMUM_AGE, *THRESHOLDS)
    )
    failures = [facts.told(event) for event in facts.events_of(image.id) if event.type == "Warning"]
    evidence += (
        _disks(report) + shown("Settings", *map(facts.setting, fields)) + shown("Warnings", *failures[-2:])
    )
    summary = {
        "Expired": f"The image is due for removal: {image.reason}.",
        "TooYoung": f"The image stays for now: nothing uses it, but it is {image.reason}.",
    }.get(image.state, f"The image stays for now: it is {image.reason}, but no limit has taken it yet.")
    if report.observe_only:
        return Finding(image.state, summary, "This agent only observes, so it removes nothing.", evidence)
    return Finding(image.state, summary, _fate(image, report), evidence, image.expires_in_seconds)


def _fate(image: ImageReport, report: ImagesReport) -> str:
    if image.state == "Expired":
        return "The next garbage collection removes it; 'nodeagent gc' runs one now."
    queue = [each for each in report.images if each.state in ("Unused", "TooYoung")]
    place = f"it is number {queue.index(image) + 1} of {len(queue)} in line"
    if image.expires_in_seconds is None:
        return f"With no maximum age it goes only when disk space is needed; {place}."
    return f"Unless it is used, it goes {when(image.expires_in_seconds)}, or when space is needed; {place}."


def _disks(report: ImagesReport) -> tuple[Evidence, ...]:
    return shown("Disk", *(f"{disk.mountpoint} is {disk.used_percent}% full" for disk in report.disks))


def explain_absent(name: str, removal: Event | None, facts: Facts) -> Finding:
    """At least one is so: the agent removed it, or a pod names it."""
    users = [view for view in facts.pods if name in wanted_images(view)]
    waiting = [(view.pod.metadata, explain_pod(view, facts)) for view in users if not view.status.finished]
    evidence = shown("Wanted by", *(f"{pod.namespace}/{pod.name}: {its.summary}" for pod, its in waiting[:5]))
    coming, wait = "It is pulled when a pod needs it, if that pod's pull policy allows.", None
    if waiting:
        coming, wait = waiting[0][1].next, waiting[0][1].next_in
    if removal is None or not isinstance(removal.cause, ImageRemoved):
        summary = "The image is not on the node, though a pod names it."
        return Finding("Absent", summary, coming, evidence + shown("Not known", facts.horizon), wait)
    evidence += shown("Settings now", *map(facts.setting, _SETTINGS_BEHIND[removal.cause.trigger]))
    summary = sentence(f"The agent removed the image {facts.ago(removal.last_time)}: {removal.cause.figures}")
    return Finding("Removed", summary, coming, evidence, wait)


def wanted_images(view: PodView) -> list[str]:
    return [listed_name(reference) for reference in view.pod.spec.images()]
