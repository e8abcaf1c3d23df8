"""The status of a pod that has not been admitted. Pure."""

from datetime import datetime

from nodeagent.model.pod import Pod
from nodeagent.model.pod_status import Phase, PodStatus
from nodeagent.model.pod_view import PodView
from nodeagent.model.times import rfc3339
from nodeagent.pods.admission import Rejection
from nodeagent.pods.lifecycle.plan import DEADLINE_EXCEEDED
from nodeagent.pods.resources import qos_class

DELETED_UNSTARTED = "DeletedBeforeStart"


def held_back_status(pod: Pod, rejection: Rejection, earlier: PodView | None, wall: float) -> PodStatus:
    start_time = earlier.status.start_time if earlier else rfc3339(wall)
    phase: Phase = "Failed"
    reason, message = rejection.reason, rejection.message
    if rejection.lasting:
        message = f"Pod was rejected: {message}"
    elif pod.is_deleted:  # only a final phase lets it go
        reason, message = DELETED_UNSTARTED, f"The pod was deleted while it waited. {message}"
    elif (deadline := deadline_of(pod, start_time)) is not None and wall >= deadline:
        reason, message = DEADLINE_EXCEEDED.reason, DEADLINE_EXCEEDED.message
    else:
        phase = "Pending"
    return PodStatus(
        phase=phase,
        reason=reason,
        message=message,
        start_time=start_time,
        qos_class=qos_class(pod.spec),
        observed_generation=0 if pod.is_static else pod.metadata.generation,
    )


def deadline_of(pod: Pod, start_time: str) -> float | None:
    """On the wall clock. As under the kubelet, activeDeadlineSeconds also ends a pod that never starts."""
    seconds = None if pod.is_static else pod.spec.active_deadline_seconds
    return None if seconds is None else datetime.fromisoformat(start_time).timestamp() + seconds
