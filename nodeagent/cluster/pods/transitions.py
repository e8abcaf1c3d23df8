"""Keeps our status within the API server's rule that a container which has ended for good stays ended. Pure.

The server judges each write against what it has stored, which may be older than our last status, or wrong.
"""

import msgspec
from msgspec import structs

from nodeagent.cluster.api import Json
from nodeagent.model.pod import PodSpec
from nodeagent.model.pod_status import ContainerStatus, PodStatus, State, Terminated


def allowed_after(status: PodStatus, theirs: Json, spec: PodSpec, trusts_policy: bool = True) -> PodStatus:
    """The nearest to `status` that the server takes. Once that is stored, the next may be nearer.

    Without `trusts_policy` every end counts as final: a newer server may read fields that we ignore.
    """
    policy = spec.restart_policy if trusts_policy else "Never"
    sidecars = {container.name for container in spec.init_containers if container.is_sidecar}
    inits = {n: s for n, s in _ended(theirs, "initContainerStatuses", policy).items() if n not in sidecars}
    mains = _ended(theirs, "containerStatuses", policy)
    debuggers = _ended(theirs, "ephemeralContainerStatuses", "Never")
    kept = tuple(_kept_ended(s, inits) for s in status.init_container_statuses)
    hides_init = kept != status.init_container_statuses and theirs.get("phase") == "Running"
    return structs.replace(
        status,
        phase="Running" if hides_init and status.phase == "Pending" else status.phase,
        init_container_statuses=kept,
        # Its stored end is untrue, and would stay so for the pod's life. Left out once, it can come back.
        container_statuses=tuple(
            s for s in status.container_statuses if s.state.terminated or s.name not in mains
        ),
        ephemeral_container_statuses=tuple(
            _kept_ended(s, debuggers) for s in status.ephemeral_container_statuses
        ),
    )


def _ended(theirs: Json, field: str, policy: str) -> dict[str, Json]:
    return {
        stored["name"]: end
        for stored in theirs.get(field) or ()
        if (end := (stored.get("state") or {}).get("terminated"))
        if policy == "Never" or (policy == "OnFailure" and not end.get("exitCode"))
    }


def _kept_ended(status: ContainerStatus, ended: dict[str, Json]) -> ContainerStatus:
    """An init container runs again in a new sandbox. As under the kubelet, only that run's end is shown."""
    if status.state.terminated or status.name not in ended:
        return status
    stored = {"startedAt": None, "finishedAt": None} | ended[status.name]
    end = status.last_state.terminated or msgspec.convert(stored, Terminated)
    return structs.replace(
        status, state=State(terminated=end), last_state=State(), ready=end.exit_code == 0, started=False
    )
