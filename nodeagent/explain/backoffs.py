"""A step that failed and waits for its next try."""

import re

from nodeagent.explain.explanation import Finding, sentence, shown
from nodeagent.explain.facts import Facts
from nodeagent.explain.names import listed_name
from nodeagent.explain.outlook import outlook
from nodeagent.model.pod import Pod
from nodeagent.pods.lifecycle.state import PULL_BACK_OFF, PodState

_PULL = re.compile(r'Back-off pulling image "(?P<image>[^"]*)": \w+: (?P<error>.*)', re.DOTALL)

# CRI gives no code for these, so the runtime's words are all there is. They are shown in full beside this.
_PULL_ERRORS = (
    (
        r"\b40[13] [A-Z]|[Uu]nauthorized|authoriz\w+ failed|authentication required|access denied|denied:",
        "the registry refuses access",
        "Check the name, and the credentials in imagePullSecrets or the node's config.json.",
    ),
    (r"not found|manifest unknown", "the registry does not have it", "Check its name and tag."),
    (r"no space left", "the disk is full", "See 'nodeagent images'."),
    (
        r"dial tcp|no such host|i/o timeout|[Uu]navailable",
        "the registry cannot be reached",
        "Check its name and the node's network, or load the image by hand.",
    ),
)
_LOAD_IT = "Load it (ctr -n k8s.io images import FILE), or change imagePullPolicy."


def backoff_finding(pod: Pod, now: PodState, slot: str, who: str, facts: Facts) -> Finding:
    """`who` begins the summary, as in "Container web cannot start"."""
    backoff = now.backoffs[slot]
    coming, wait = outlook(pod, now, slot, facts)
    if backoff.reason == PULL_BACK_OFF and (pull := _PULL.fullmatch(backoff.message)):
        gist, remedy = next(
            (
                (f"; {gist}", remedy)
                for words, gist, remedy in _PULL_ERRORS
                if re.search(words, pull["error"])
            ),
            ("", ""),
        )
        summary = f"{who}: its image {pull['image']} cannot be pulled{gist}."
        return Finding(
            "PullFailed", summary, f"{coming} {remedy}".strip(), shown("Error", pull["error"]), wait
        )
    if backoff.reason == "ErrImageNeverPull":
        image = backoff.message.split('"')[1]
        summary = f"{who}: its image {image} is not on the node, and its pull policy is Never."
        return Finding(
            "ImageMissing", summary, f"{coming} {_LOAD_IT}", shown("Earlier", *_removals(image, facts)), wait
        )
    return Finding(backoff.reason, sentence(f"{who}: {backoff.message}"), coming, (), wait)


def _removals(image: str, facts: Facts) -> list[str]:
    """The agent itself may be why it is missing."""
    name = listed_name(image)
    return [facts.told(e) for e in facts.events if e.reason == "ImageRemoved" and e.subject.name == name][-1:]
