"""Everything that can be asked about, and the answer for each."""

from collections.abc import Callable, Iterator
from functools import partial

from msgspec import Struct

from nodeagent.explain import images, pods
from nodeagent.explain.explanation import Explanation, Finding, Kind, shown
from nodeagent.explain.facts import Facts
from nodeagent.explain.names import Fit, NamedThing, file_names, image_names, node_names, pod_names
from nodeagent.explain.node import explain_node
from nodeagent.images.reports import title
from nodeagent.model.pod import Pod
from nodeagent.model.times import rfc3339
from nodeagent.pods.manifests.selection import SETTLE_SECONDS, ManifestReport


class Topic(Struct, frozen=True):
    kind: Kind
    explain: Callable[[Facts], Finding]
    pod: Pod | None = None  # whose logs the explanation may quote


def explain(chosen: NamedThing[Topic], facts: Facts) -> Explanation:
    found = chosen.thing.explain(facts)
    next_at = None if found.next_in is None else rfc3339(facts.wall + found.next_in)
    return Explanation(
        chosen.thing.kind,
        facts.config.settings.node_name if chosen.thing.kind == "Node" else chosen.title,
        found.cause,
        found.summary,
        found.evidence,
        found.next,
        next_at,
        rfc3339(facts.wall),
        found.parts,
    )


def the_node(facts: Facts) -> NamedThing[Topic]:
    name = facts.config.settings.node_name
    return NamedThing(f"node/{name}", node_names(name), Topic("Node", explain_node))


def present(facts: Facts) -> Iterator[NamedThing[Topic]]:
    """Pods and manifests that are on the node. Their names outrank all those of `others`."""
    node = facts.config.settings.node_name
    rejected = {report.file: report for report in facts.manifests if report.rejected}
    for view in sorted(facts.pods, key=lambda view: view.terminating):
        pod, own = view.pod, view.pod.metadata
        names = pod_names(
            own.namespace, own.name, own.uid, node, "" if pod.source in rejected else pod.source
        )
        topic = Topic("Pod", partial(pods.explain_pod, view), pod)
        yield NamedThing(f"{own.namespace}/{own.name}", names, topic)
    for uid in sorted(facts.listed.keys() - {view.pod.uid for view in facts.pods}):
        sandbox, topic = (
            facts.listed[uid].sandboxes[0],
            Topic("Pod", partial(pods.explain_foreign, facts.listed[uid])),
        )
        names = pod_names(sandbox.namespace, sandbox.name, uid, node)
        yield NamedThing(f"{sandbox.namespace}/{sandbox.name}", names, topic)
    for path, report in rejected.items():
        yield NamedThing(path, file_names(path), Topic("File", partial(_explain_rejected, report)))


def others(facts: Facts) -> Iterator[NamedThing[Topic]]:
    """Images, and pods that have gone."""
    node = facts.config.settings.node_name
    for subject in dict.fromkeys(e.subject for e in reversed(facts.events) if e.subject.kind == "Pod"):
        if subject.uid not in facts.listed and not any(view.pod.uid == subject.uid for view in facts.pods):
            names = dict.fromkeys(pod_names(subject.namespace, subject.name, subject.uid, node), Fit.GONE)
            topic = Topic("Pod", partial(pods.explain_gone, subject.uid))
            yield NamedThing(f"{subject.namespace}/{subject.name}", names, topic)
    if facts.images is None:
        return
    here = {name for image in facts.images.images for name in (image.id, *image.names)}
    for image in facts.images.images:
        topic = Topic("Image", partial(images.explain_image, image, facts.images))
        names = image_names(image.names, Fit.IMAGE, Fit.IMAGE_PART)
        yield NamedThing(title(image.id, image.names), names, topic, image.id)
    removals = {event.subject.name: event for event in facts.events if event.reason == "ImageRemoved"}
    wanted = (name for view in facts.pods for name in images.wanted_images(view))
    for name in sorted({*removals, *wanted} - here):
        removal = removals.get(name)
        if not (removal and removal.subject.uid in here):
            topic = Topic("Image", partial(images.explain_absent, name, removal))
            names = image_names((name,), Fit.IMAGE_GONE, Fit.IMAGE_GONE_PART)
            yield NamedThing(name, names, topic, removal.subject.uid if removal else name)


def what_is_not_known(facts: Facts) -> list[str]:
    """Why a name may mean something all the same."""
    notes = [f"If it has been removed: {facts.horizon[0].lower()}{facts.horizon[1:]}"]
    if rejected := [report.file for report in facts.manifests if report.rejected]:
        notes.insert(0, f"It may be in a rejected manifest: {', '.join(rejected[:5])}")
    return notes


def _explain_rejected(report: ManifestReport, facts: Facts) -> Finding:
    effect = (
        f"pod {report.pod} goes on as it was last described" if report.pod else "no pod is started from it"
    )
    first, *rest = report.problems
    where = ", ".join(filter(None, (f"line {first.line}" if first.line else "", first.field)))
    fault = f"{f'At {where}' if where else 'The fault'}: {first.message}"
    summary = f"The manifest is rejected, so {effect}. {fault}"
    if report.is_url:
        summary = f"staticPodURL gives no usable answer, so {effect}. {fault}"
        evidence = shown("Also", *map(str, rest)) + shown("Setting", facts.setting("httpCheckFrequency"))
        coming = f"{first.remedy} The agent fetches it again every httpCheckFrequency."
        return Finding("ManifestRejected", f"{summary.rstrip('.')}.", coming.strip(), evidence)
    coming = f"{first.remedy} The agent reads it again about {SETTLE_SECONDS:g}s after it changes."
    evidence = shown("Also", *map(str, rest)) + shown("Setting", facts.setting("staticPodPath"))
    return Finding("ManifestRejected", f"{summary.rstrip('.')}.", coming.strip(), evidence)
