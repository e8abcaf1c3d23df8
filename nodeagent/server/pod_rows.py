"""Every pod on the node, ours or not, each summed up in one row."""

from collections.abc import Sequence

from nodeagent.cri.view import Listing, PodListing
from nodeagent.model.pod_status import ContainerStatus
from nodeagent.model.pod_view import PodView
from nodeagent.model.times import rfc3339
from nodeagent.server.answers import PodAnswer

WAITING_ITS_TURN = "PodInitializing"
DEFAULT_CONTAINER = "kubectl.kubernetes.io/default-container"


def pod_rows(ours: Sequence[PodView], listing: Listing | None) -> list[PodAnswer]:
    known = {view.pod.uid for view in ours}
    others = [pod for uid, pod in listing.pods.items() if uid not in known] if listing else []
    rows = [*map(_ours, ours), *map(_foreign, others)]
    return sorted(rows, key=lambda row: (row.namespace, row.name, row.uid))


def _ours(view: PodView) -> PodAnswer:
    pod, status = view.pod, view.status
    sidecars = {c.name for c in pod.spec.init_containers if c.restart_policy == "Always"}
    lasting = [*(c for c in status.init_container_statuses if c.name in sidecars), *status.container_statuses]
    word, message = _state(view, sidecars)
    names = [
        c.name for c in (*pod.spec.containers, *pod.spec.init_containers, *pod.spec.ephemeral_containers)
    ]
    names.sort(key=lambda name: name != pod.metadata.annotations.get(DEFAULT_CONTAINER))
    return PodAnswer(
        namespace=pod.metadata.namespace,
        name=pod.metadata.name,
        uid=pod.uid,
        foreign=False,
        status=word,
        containers=len(sidecars) + len(pod.spec.containers),
        restarts=sum(c.restart_count for c in (*status.init_container_statuses, *status.container_statuses)),
        start_time=status.start_time,
        ready_containers=sum(c.ready for c in lasting),
        phase=status.phase,
        message=message,
        pod_ip=status.pod_ip,
        manifest=pod.source,
        container_names=tuple(names),
        last_restart=max(
            (c.state.running.started_at for c in lasting if c.restart_count and c.state.running), default=""
        ),
    )


def _state(view: PodView, sidecars: set[str]) -> tuple[str, str]:
    """kubectl's STATUS word, and the message behind it."""
    status = view.status
    if view.terminating:
        return "Terminating", ""
    if status.reason:
        return status.reason, status.message
    if not status.holds("Initialized"):
        for done, container in enumerate(status.init_container_statuses):
            ended = container.state.terminated
            if not (container.started if container.name in sidecars else ended and ended.exit_code == 0):
                word, message = _problem(container) or (f"{done}/{len(status.init_container_statuses)}", "")
                return f"Init:{word}", message
    for container in status.container_statuses:
        if problem := _problem(container):
            return problem
    return "Completed" if status.phase == "Succeeded" else status.phase, status.message


def _problem(container: ContainerStatus) -> tuple[str, str] | None:
    waiting, ended = container.state.waiting, container.state.terminated
    if waiting and waiting.reason == "CrashLoopBackOff" and (last := container.last_state.terminated):
        return waiting.reason, f"container {container.name} exited with code {last.exit_code} ({last.reason})"
    if waiting and waiting.reason != WAITING_ITS_TURN:
        return waiting.reason, waiting.message
    if ended and ended.exit_code:
        return ended.reason or "Error", f"container {container.name} exited with code {ended.exit_code}"
    return None


def _foreign(pod: PodListing) -> PodAnswer:
    sandbox = pod.sandboxes[0]
    newest = {container.name: container for container in reversed(pod.containers)}.values()
    running = sum(container.state == "running" for container in newest)
    return PodAnswer(
        namespace=sandbox.namespace,
        name=sandbox.name,
        uid=sandbox.uid,
        foreign=True,
        status="Running" if running else "Idle" if sandbox.ready else "Stopped",
        containers=len(newest),
        restarts=sum(container.attempt for container in newest),
        start_time=rfc3339(sandbox.created_at / 1e9),
    )
