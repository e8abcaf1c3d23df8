"""From a manifest, or the API's JSON, to a Pod."""

import hashlib
import json
import re
from typing import Any, Literal

import msgspec

from nodeagent.documents import Document
from nodeagent.model.pod import Metadata, Pod, PodSpec
from nodeagent.model.problem import Problem, Refusal
from nodeagent.model.times import rfc3339
from nodeagent.pods.manifests import fates
from nodeagent.pods.manifests.fields import NO_GATES, Gates, Mapping
from nodeagent.pods.manifests.findings import Findings, quoted
from nodeagent.pods.manifests.gated import validate_gated
from nodeagent.pods.manifests.normalize import normalize, normalize_metadata
from nodeagent.pods.manifests.validation import check_pod_resources, validate

BOOKKEEPING = ("finalizers", "managedFields")  # of the metadata: they change often, and nothing acts on them
SEEN_ANNOTATION = "kubernetes.io/config.seen"

_STAY_ON_NODE = {"operator": "Exists", "effect": "NoExecute"}
_TEMPLATES = dict.fromkeys(
    ("Deployment", "DaemonSet", "StatefulSet", "ReplicaSet", "ReplicationController", "Job"), "spec.template"
) | {"CronJob": "spec.jobTemplate.spec.template", "PodTemplate": "template"}


def seen_time(wall: float) -> str:
    """As SEEN_ANNOTATION has it."""
    return f"{rfc3339(wall).removesuffix('Z')}.{int(wall % 1 * 1e9):09d}Z"


def pod_from_api(mapping: Mapping, source: str = "") -> Pod:
    """A pod that has its name and UID, and in which each value is one of 1.34's. Raises Refusal."""
    return _named_pod(mapping, Findings(source, Document(mapping)), source, NO_GATES)


def accepted_pod(mapping: Mapping, source: str = "", gates: Gates = NO_GATES) -> Pod:
    """One that an API server, or the release that started it, has let through. Raises Refusal.

    Like the kubelet, we do not validate it again: their rules may be looser than ours.
    """
    return _named_pod(mapping, Findings(source, Document(mapping), is_validated=True), source, gates)


def with_bookkeeping(pod: Pod, metadata: Mapping) -> Pod:
    """An accepted pod with these BOOKKEEPING fields, without decoding the rest again. Raises Refusal."""
    kept = {k: v for k, v in msgspec.json.decode(pod.metadata_json).items() if k not in BOOKKEEPING}
    merged = kept | {name: metadata[name] for name in BOOKKEEPING if name in metadata}
    normal = normalize_metadata(merged, Findings(pod.source, Document(merged), is_validated=True))
    return msgspec.structs.replace(pod, metadata_json=_as_json(normal))


def pod_from_json(
    metadata_json: bytes | msgspec.Raw, spec_json: bytes | msgspec.Raw, source: str, gates: Gates = NO_GATES
) -> Pod:
    """The pod that had these two fields. Raises Refusal."""
    try:
        mapping = {"metadata": msgspec.json.decode(metadata_json), "spec": msgspec.json.decode(spec_json)}
    except msgspec.DecodeError as error:
        raise Refusal(Problem(f"the recorded pod is damaged: {error}", source=source)) from None
    return accepted_pod(mapping, source, gates)


def _named_pod(mapping: Mapping, findings: Findings, source: str, gates: Gates) -> Pod:
    pod = normalize(mapping, findings)
    if "uid" not in pod["metadata"]:
        findings.error(("metadata", "uid"), "a value is required", "")
        findings.refuse_on_error()
    return _build(pod, source, gates)


def static_pod(mapping: Any, source: str, node_name: str, seen: str) -> Pod:
    """The pod that a manifest's content describes on this node. Raises Refusal."""
    return read_static_pod(Document(mapping), source, node_name, seen)[0]


def read_static_pod(
    document: Document,
    source: str,
    node_name: str,
    seen: str,
    kind: Literal["file", "http"] = "file",
    gates: Gates = NO_GATES,
) -> tuple[Pod, tuple[Problem, ...]]:
    """As `static_pod`, with line numbers in the problems, and the warnings."""
    findings = Findings(source, document)
    _check_kind(document.value, findings)
    findings.refuse_on_error()
    for duplicate in document.duplicates:
        findings.warn(duplicate.path, "is written twice, and the last one counts", "Remove one of them.")
    pod = normalize(document.value, findings)
    fates.judge_static(pod, findings, gates)
    content = document.value if kind == "file" else [kind, document.value]  # each source has UIDs of its own
    _bind_to_node(pod, static_uid(content, node_name), node_name, findings)
    validate(pod, findings)
    validate_gated(pod["spec"], findings, gates)
    findings.refuse_on_error()
    _mark_static(pod, seen, kind)
    if kind == "file":  # as in the kubelet
        _tolerate_eviction(pod["spec"])
    built = _build(pod, source, gates)
    check_pod_resources(built.spec, findings)
    findings.refuse_on_error()
    return built, tuple(findings.warnings)


def static_uid(mapping: Any, node_name: str) -> str:
    """Never change this: a pod whose UID changes is restarted."""
    canonical = json.dumps([mapping, node_name], sort_keys=True, separators=(",", ":"))
    return hashlib.sha256(canonical.encode()).hexdigest()[:32]


def with_uid(pod: Pod, uid: str) -> Pod:
    """A static pod under the UID that a kubelet gave it."""
    metadata = msgspec.json.decode(pod.metadata_json) | {"uid": uid}
    metadata["annotations"]["kubernetes.io/config.hash"] = uid
    return msgspec.structs.replace(pod, metadata=_metadata(metadata), metadata_json=_as_json(metadata))


def has_static_form(uid: str) -> bool:
    """As `static_uid` makes them. An API server's have dashes."""
    return bool(re.fullmatch("[0-9a-f]{32}", uid))


def _check_kind(value: Any, findings: Findings) -> None:
    start = "Start the manifest with apiVersion: v1 and kind: Pod."
    if not isinstance(value, dict):
        findings.error((), "the file is empty" if value is None else "the file is not a manifest", start)
        return
    kind, version = value.get("kind"), value.get("apiVersion")
    if not kind or not isinstance(kind, str):
        findings.error(("kind",), "a value is required", start)
    elif kind != "Pod":
        findings.error(("kind",), f"only a Pod can run from a file, not a {quoted(kind)}", _instead_of(kind))
    elif version != "v1":
        message = f"Kubernetes 1.34 has no Pod in {quoted(version)}" if version else "a value is required"
        findings.error(("apiVersion",), message, "Write apiVersion: v1.")


def _instead_of(kind: str) -> str:
    if kind in _TEMPLATES:
        return f"Write a Pod (apiVersion: v1) with a name and the spec from {_TEMPLATES[kind]}."
    if kind.endswith("List"):
        return "Put each pod in a file of its own."
    return "Write kind: Pod, or move the file out of the manifest directory."


def _bind_to_node(pod: Mapping, uid: str, node_name: str, findings: Findings) -> None:
    metadata, spec = pod["metadata"], pod["spec"]
    if "uid" in metadata:
        message = "with a fixed UID, an edit of this file does not replace the pod"
        findings.warn(("metadata", "uid"), message, "Remove the field.")
    if spec.get("nodeName", node_name) != node_name:
        findings.warn(
            ("spec", "nodeName"), f"a static pod runs on this node, {node_name}", "Remove the field."
        )
    metadata["name"] += f"-{node_name.lower()}"
    metadata.setdefault("uid", uid)
    spec["nodeName"] = node_name


def _mark_static(pod: Mapping, seen: str, kind: str) -> None:
    metadata = pod["metadata"]
    metadata.setdefault("annotations", {}).update(
        {
            "kubernetes.io/config.hash": metadata["uid"],
            SEEN_ANNOTATION: seen,
            "kubernetes.io/config.source": kind,
        }
    )


def _tolerate_eviction(spec: Mapping) -> None:
    tolerations = spec.setdefault("tolerations", [])
    for toleration in tolerations:
        if (
            toleration.keys() <= {*_STAY_ON_NODE, "tolerationSeconds"}
            and _STAY_ON_NODE.items() <= toleration.items()
        ):
            toleration.pop("tolerationSeconds", None)
    if _STAY_ON_NODE not in tolerations:
        tolerations.append(_STAY_ON_NODE)


def _metadata(metadata: Mapping) -> Metadata:
    return msgspec.convert(fates.acted_on("ObjectMeta", metadata, ("metadata",), NO_GATES), Metadata)


def _as_json(part: Mapping) -> msgspec.Raw:
    return msgspec.Raw(msgspec.json.encode(part, order="sorted"))


def _build(pod: Mapping, source: str, gates: Gates) -> Pod:
    scope, fields = fates.scope_of_pod(pod), fates.Fates(pod, gates)
    unsupported = fields.unsupported(scope)
    try:
        return Pod(
            _metadata(pod["metadata"]),
            msgspec.convert(fates.acted_on("PodSpec", pod["spec"], ("spec",), gates), PodSpec),
            source,
            _as_json(pod["metadata"]),
            _as_json(pod["spec"]),
            unsupported,
            ignored=fields.ignored(),
            unsupported_volumes=fields.unsupported_volumes(scope) if unsupported else (),
        )
    except (msgspec.ValidationError, UnicodeError) as error:
        raise Refusal(Problem(f"the pod cannot be used: {error}", source=source)) from None
