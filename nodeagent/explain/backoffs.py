"""A step that failed and waits for its next try."""

from nodeagent.explain.explanation import Finding, sentence, shown
from nodeagent.explain.facts import Facts
from nodeagent.explain.names import listed_name
from nodeagent.explain.outlook import outlook
from nodeagent.model.causes import ImageAbsent, PullBackOff, PullFault
from nodeagent.model.pod import Pod
from nodeagent.model.times import format_age
from nodeagent.pods.errors import NETWORK_NOT_READY
from nodeagent.pods.lifecycle.state import PodState, StepBackoff

RETRYING = "Retrying"
_SLACK_SECONDS = 2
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
    if backoff.reason == NETWORK_NOT_READY and facts.runtime and facts.runtime.network_ready:
        summary = "The pod had to wait for the pod network, which is ready now."
        return Finding("Starting", summary, coming, (), wait, can_retry=True)
    found = _failure(backoff, who, facts)
    failed = f"failed {format_age(facts.monotonic - backoff.failed_at)} ago"
    under_way = facts.monotonic - backoff.retry_at
    if wait == 0 and under_way > backoff.took + _SLACK_SECONDS:  # it has got past where that failed
        what = "The pull of its image" if backoff.is_pull else "A step"
        summary = f"{what} is being tried again, and has not failed in {format_age(under_way)}."
        earlier = shown("Try before", f"{failed}: {backoff.message}")
        return Finding(RETRYING, summary, "The pod goes on if this try works.", earlier)
    return Finding(
        found.cause,
        found.summary,
        f"{coming} {found.next}".strip(),
        found.evidence + shown("Last try", failed),
        wait,
        can_retry=True,
        rests_on_api=backoff.lacks_object,
    )


def _failure(backoff: StepBackoff, who: str, facts: Facts) -> Finding:
    """With only the remedy for `next`."""
    if isinstance(cause := backoff.cause, PullBackOff):
        gist, remedy = _PULL_FAULTS[cause.fault]
        summary = f"{who}: its image {cause.image} cannot be pulled{gist}."
        return Finding("PullFailed", summary, remedy, shown("Error", cause.output))
    if isinstance(cause, ImageAbsent) and cause.is_withheld:
        summary = (
            f"{who}: its image {cause.image} is on the node, but no credentials of the pod are known to pull"
            " it, and its pull policy is Never."
        )
        remedy = "Give it the imagePullSecret that pulled the image, let it pull, or relax the node's policy."
        policy = shown("Setting", facts.setting("imagePullCredentialsVerificationPolicy"))
        return Finding("ImageNotVerified", summary, remedy, policy)
    if isinstance(cause, ImageAbsent):
        summary = f"{who}: its image {cause.image} is not on the node, and its pull policy is Never."
        return Finding("ImageMissing", summary, _LOAD_IT, shown("Earlier", *_removals(cause.image, facts)))
    return Finding(backoff.reason, sentence(f"{who}: {backoff.message}"), "")


def _removals(image: str, facts: Facts) -> list[str]:
    """The agent itself may be why it is missing."""
    name = listed_name(image)
    return [facts.told(e) for e in facts.events if e.reason == "ImageRemoved" and e.subject.name == name][-1:]
