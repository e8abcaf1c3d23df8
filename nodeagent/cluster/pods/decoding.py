"""From a pod as the API server has it to one that a worker can run."""

import hashlib
import logging
from contextlib import suppress

import msgspec
from msgspec import structs

from nodeagent.cluster.api.seam import Json
from nodeagent.model.pod import Metadata, Pod, PodSpec
from nodeagent.model.problem import Refusal
from nodeagent.pods.manifests.decode import BOOKKEEPING, SEEN_ANNOTATION, accepted_pod, with_bookkeeping
from nodeagent.pods.manifests.fields import NO_GATES, Gates

log = logging.getLogger(__name__)


def fingerprint(item: Json) -> tuple[bytes, bytes]:
    """Of what we act on, and of the bookkeeping. Both are the same after a change of the status alone."""
    metadata = _lasting_metadata(item)
    bookkeeping = [metadata.pop(name, None) for name in BOOKKEEPING]
    return _digest([metadata, item["spec"]]), _digest(bookkeeping)


def _digest(value: object) -> bytes:
    return hashlib.sha256(msgspec.json.encode(value, order="sorted")).digest()


def with_new_bookkeeping(pod: Pod, item: Json) -> Pod | None:
    """As when a Job takes its finalizer away. None if the pod must be decoded again."""
    with suppress(Refusal):
        return with_bookkeeping(pod, item["metadata"]) if pod.spec.containers else None
    return None


def decode_pod(item: Json, earlier: Pod | None, now: str, gates: Gates = NO_GATES) -> tuple[Pod, str]:
    """The pod, and what was wrong with a change to it. A new one that is no use comes out unsupported."""
    metadata = _lasting_metadata(item)
    seen = earlier.metadata.annotations.get(SEEN_ANNOTATION, now) if earlier else now
    ours = {SEEN_ANNOTATION: seen, "kubernetes.io/config.source": "api"}
    metadata["annotations"] = metadata.get("annotations", {}) | ours
    try:
        return accepted_pod({"metadata": metadata, "spec": item["spec"]}, gates=gates), ""
    except Refusal as refusal:
        fault = " ".join(map(str, refusal.problems))
    except Exception as error:  # one pod must not take the other pods' source down
        log.exception("cannot decode the pod %s", metadata["name"])
        fault = f"{error!r}. Report this as a bug."
    if earlier and earlier.spec.containers:  # it may be running, and must still be able to stop
        with suppress(Refusal):
            kept = {"metadata": metadata, "spec": msgspec.json.decode(earlier.spec_json)}
            return accepted_pod(kept, gates=gates), fault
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


def with_start_time(pod: Pod, status: Json) -> Pod:
    start_time = (status.get("startTime") or "") if pod.spec.active_deadline_seconds is not None else ""
    return pod if start_time == pod.start_time else structs.replace(pod, start_time=start_time)


def _lasting_metadata(item: Json) -> Json:
    return {name: value for name, value in item["metadata"].items() if name != "resourceVersion"}
