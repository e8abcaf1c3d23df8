"""From what staticPodURL answers, a Pod or a PodList, to its pods. Pure."""

from collections.abc import Callable, Iterator

from msgspec.structs import replace

from nodeagent.documents import Document, Duplicate, parse_first_document
from nodeagent.model.pod import Pod
from nodeagent.model.problem import Problem, Refusal
from nodeagent.pods.manifests.decode import read_static_pod
from nodeagent.pods.manifests.fields import NO_GATES, Gates
from nodeagent.pods.manifests.findings import MAX_PROBLEMS, Findings

MAX_PODS = 1000

_POD = {"apiVersion": "v1", "kind": "Pod"}


def read_pods(
    data: bytes,
    source: str,
    node_name: str,
    now: str,
    first_seen: Callable[[str], str],
    gates: Gates = NO_GATES,
) -> tuple[list[Pod], tuple[Problem, ...]]:
    """With the warnings. Raises Refusal: as in the kubelet, one bad pod spoils its list."""
    if not data:
        remedy = "If that is meant, serve a PodList without items."
        return [], (Problem("the answer is empty, which means no pods", remedy, source),)
    document = parse_first_document(data, source)
    pods: list[Pod] = []
    warnings: list[Problem] = []
    taken: set[object] = set()
    for field, part in _manifests(document, source):
        try:
            pod, problems = read_static_pod(part, source, node_name, now, "http", gates)
        except Refusal as refusal:
            raise Refusal(*_within(field, refusal.problems)) from None
        if seen := first_seen(pod.uid):
            pod, _ = read_static_pod(part, source, node_name, seen, "http", gates)
        warnings += _within(field, problems)
        if taken.isdisjoint(claims := (pod.uid, (pod.metadata.namespace, pod.metadata.name))):
            taken.update(claims)
            pods.append(pod)
        else:
            message = "an earlier pod has the same name or UID, so this one is left out"
            warnings.append(Problem(message, "Rename or remove it.", source, part.line(), field))
    if line := document.next_document_line:
        warnings.insert(0, Problem("only the first document is read", "Serve a PodList.", source, line))
    return pods, tuple(warnings[:MAX_PROBLEMS])


def _manifests(document: Document, source: str) -> Iterator[tuple[str, Document]]:
    """Each with the field that holds it."""
    top = document.value if isinstance(document.value, dict) else {}
    if top.get("kind") == "Pod":
        yield "", document
        return
    findings, items = Findings(source, document), top.get("items") or []
    if (top.get("apiVersion"), top.get("kind")) != ("v1", "PodList"):
        remedy = "Serve apiVersion: v1, with kind: Pod or kind: PodList."
        findings.error((), "the answer is neither a Pod nor a PodList", remedy)
    elif not isinstance(items, list) or not all(isinstance(item, dict) for item in items):
        findings.error(("items",), "must be a list of pods", "Start each pod with '- metadata:'.")
    elif len(items) > MAX_PODS:
        findings.error(("items",), f"there are more than {MAX_PODS} pods", "Serve only this node's.")
    findings.refuse_on_error()
    parts = [Document(item | _POD, {}) for item in items]
    for path, line in document.lines.items():
        if len(path) > 1 and path[0] == "items" and isinstance(path[1], int) and path[1] < len(parts):
            parts[path[1]].lines[path[2:]] = line
    for index, part in enumerate(parts):
        own = (each for each in document.duplicates if each.path[:2] == ("items", index))
        yield f"items[{index}]", replace(part, duplicates=tuple(Duplicate(p[2:], n) for p, n in own))


def _within(field: str, problems: tuple[Problem, ...]) -> list[Problem]:
    return [replace(each, field=".".join(filter(None, (field, each.field)))) for each in problems]
