"""From a pod as the API server has it to one that a worker can run."""

import hashlib
from collections.abc import Iterator
from contextlib import suppress

import msgspec
from msgspec import structs

from nodeagent.cluster.api import Json
from nodeagent.model.pod import Metadata, Pod, PodSpec
from nodeagent.model.problem import Refusal
from nodeagent.pods.manifests.decode import SEEN_ANNOTATION, pod_from_api
from nodeagent.pods.manifests.fields import TYPES


def fingerprint(item: Json) -> bytes:
    """The same after a change of the status alone."""
    return hashlib.sha256(msgspec.json.encode([_lasting_metadata(item), item["spec"]])).digest()


def decode_pod(item: Json, earlier: Pod | None, now: str) -> tuple[Pod, str]:
    """The pod, and what was wrong with a change to it. A new one that is no use comes out unsupported."""
    metadata = _lasting_metadata(item)
    seen = earlier.metadata.annotations.get(SEEN_ANNOTATION, now) if earlier else now
    ours = {SEEN_ANNOTATION: seen, "kubernetes.io/config.source": "api"}
    metadata["annotations"] = metadata.get("annotations", {}) | ours
    try:
        pod = pod_from_api({"metadata": metadata, "spec": item["spec"]})
        return structs.replace(pod, unsupported=(*pod.unsupported, *_unknown_volumes(item["spec"]))), ""
    except Refusal as refusal:
        fault = " ".join(map(str, refusal.problems))
    if earlier:  # it may be running, and must still be able to stop
        with suppress(Refusal):
            return pod_from_api({"metadata": metadata, "spec": msgspec.json.decode(earlier.spec_json)}), fault
    unusable = Pod(
        msgspec.convert(metadata, Metadata),
        PodSpec(containers=()),
        metadata_json=msgspec.Raw(msgspec.json.encode(metadata)),
        unsupported=(f"It cannot be read: {fault}",),
    )
    return unusable, ""


def with_gate_conditions(pod: Pod, status: Json) -> Pod:
    gates = {gate.condition_type for gate in pod.spec.readiness_gates}
    conditions = status.get("conditions") or ()
    holding = {each["type"]: each.get("status") == "True" for each in conditions if each.get("type") in gates}
    return pod if holding == pod.gate_conditions else structs.replace(pod, gate_conditions=holding)


def _unknown_volumes(spec: Json) -> Iterator[str]:
    """A newer API server has types that we have never heard of. They must not pass for an emptyDir."""
    for index, volume in enumerate(spec.get("volumes") or ()):
        for name in volume.keys() - TYPES["Volume"].keys():
            yield f"spec.volumes[{index}].{name}: This volume type is not available. Use another."


def _lasting_metadata(item: Json) -> Json:
    return {name: value for name, value in item["metadata"].items() if name != "resourceVersion"}
