"""The status and the events of a pod that has not been admitted."""

from datetime import datetime

from msgspec import structs

from nodeagent.journal import Journal
from nodeagent.model.causes import DeadlineExceeded, DeletedBeforeStart, FailureCause, Rejected
from nodeagent.model.pod import Pod
from nodeagent.model.pod_status import PodStatus
from nodeagent.model.pod_view import PodView
from nodeagent.model.times import rfc3339
from nodeagent.pods.admission import Rejection
from nodeagent.pods.lifecycle.state import PodFailure, PodState
from nodeagent.pods.lifecycle.status import StatusContext, pod_status
from nodeagent.pods.resources import qos_class

UNSEEN = Rejection("", "Waiting for its directory to be readable, to learn whether it has run", lasting=False)


def held_back_view(
    pod: Pod, rejection: Rejection, earlier: PodStatus | None, around: StatusContext
) -> PodView:
    start_time = earlier.start_time if earlier else pod.start_time or rfc3339(around.wall)
    cause = _failure(pod, rejection, deadline_of(pod, rejection, start_time), around.wall)
    failure = PodFailure(cause) if cause else None
    said = failure or rejection
    # The kubelet would have admitted it. One that it refuses, or has yet to judge, shows no containers.
    waits_for_a_lack = bool(rejection.reason) and not rejection.lasting
    if pod.spec.containers and (waits_for_a_lack or (earlier and earlier.container_statuses)):
        before = None if earlier and earlier.finished and not failure else earlier
        status = pod_status(pod, PodState(failure=failure, finished=bool(failure)), before, around)
    else:
        status = PodStatus(
            phase="Failed" if failure else "Pending",
            qos_class=qos_class(pod.spec),
            observed_generation=0 if pod.is_static else pod.metadata.generation,
        )
    status = structs.replace(status, reason=said.reason, message=said.message, start_time=start_time)
    return PodView(pod, status, is_held_back=True, failure=cause)


def announce_rejection(
    journal: Journal, pod: Pod, rejection: Rejection, earlier: PodStatus | None, status: PodStatus
) -> None:
    # The figures in a refusal move with every other pod, and are no news.
    is_news = (
        not earlier
        or earlier.reason != status.reason
        or (earlier.message != status.message and not status.finished)
    )
    if status.reason and is_news:
        journal.warning(
            pod.subject(),
            status.reason,
            (rejection.shortage or rejection.message) if rejection.lasting else status.message,
        )
        if rejection.volumes and not status.finished:
            journal.warning(pod.subject(), "FailedMount", _failed_mount(rejection))


def _failed_mount(rejection: Rejection) -> str:
    """The event's message, which opens as the kubelet's does for a volume that it has no plugin for."""
    names = f"[{' '.join(rejection.volumes)}]"
    lists = f"unmounted volumes={names}, unattached volumes=[], failed to process volumes={names}"
    return f"Unable to attach or mount volumes: {lists}: {rejection.message}"


def _failure(pod: Pod, rejection: Rejection, deadline: float | None, wall: float) -> FailureCause | None:
    """None while it waits."""
    if rejection.lasting:
        return Rejected(rejection.reason, rejection.message, rejection.shortage)
    if pod.is_deleted:  # only a final phase lets it go
        return DeletedBeforeStart(rejection.message)
    return DeadlineExceeded() if deadline is not None and wall >= deadline else None


def deadline_of(pod: Pod, rejection: Rejection, start_time: str) -> float | None:
    """On the wall clock. As under the kubelet, activeDeadlineSeconds also ends a pod that never starts."""
    # One whose folder is unseen may hold a sandbox and mounts, which only a worker can end.
    seconds = None if pod.is_static or rejection is UNSEEN else pod.spec.active_deadline_seconds
    return None if seconds is None else datetime.fromisoformat(start_time).timestamp() + seconds
