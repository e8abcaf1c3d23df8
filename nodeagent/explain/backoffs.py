"""A step that failed and waits for its next try."""

from nodeagent.explain.explanation import Finding, sentence, shown
from nodeagent.explain.facts import Facts
from nodeagent.explain.names import listed_name
from nodeagent.explain.outlook import outlook
from nodeagent.model.causes import ImageAbsent, PullBackOff, PullFault
from nodeagent.model.pod import Pod
from nodeagent.pods.lifecycle.state import PodState

_PULL_FAULTS: dict[PullFault, tuple[str, str]] = {
    "denied": (
        "; the registry refuses access",
        "Check the name, and the credentials in imagePullSecrets or the node's config.json.",
    ),
    "notFound": ("; the registry does not have it", "Check its name and tag."),
    "diskFull": ("; the disk is full", "See 'nodeagent images'."),
    "unreachable": (
        "; the registry cannot be reached",
        "Check its name and the node's network, or load the image by hand.",
    ),
    "other": ("", ""),
}
_LOAD_IT = "Load it (ctr -n k8s.io images import FILE), or change imagePullPolicy."


def backoff_finding(pod: Pod, now: PodState, slot: str, who: str, facts: Facts) -> Finding:
    """`who` begins the summary, as in "Container web cannot start"."""
    backoff = now.backoffs[slot]
    coming, wait = outlook(pod, now, slot, facts)
    if isinstance(cause := backoff.cause, PullBackOff):
        gist, remedy = _PULL_FAULTS[cause.fault]
        summary = f"{who}: its image {cause.image} cannot be pulled{gist}."
        return Finding(
            "PullFailed", summary, f"{coming} {remedy}".strip(), shown("Error", cause.output), wait
        )
    if isinstance(cause, ImageAbsent):
        image = cause.image
        summary = f"{who}: its image {image} is not on the node, and its pull policy is Never."
        return Finding(
            "ImageMissing", summary, f"{coming} {_LOAD_IT}", shown("Earlier", *_removals(image, facts)), wait
        )
    return Finding(backoff.reason, sentence(f"{who}: {backoff.message}"), coming, (), wait)


def _removals(image: str, facts: Facts) -> list[str]:
    """The agent itself may be why it is missing."""
    name = listed_name(image)
    return [facts.told(e) for e in facts.events if e.reason == "ImageRemoved" and e.subject.name == name][-1:]
