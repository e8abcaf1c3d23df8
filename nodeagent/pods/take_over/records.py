"""The record that an adopted pod would have, from the status that the kubelet last sent. Pure."""

from collections.abc import Iterator
from datetime import datetime
from typing import Any

import msgspec
from msgspec import structs

from nodeagent.cri.state import ContainerUser, RuntimeContainer
from nodeagent.cri.view import PodListing
from nodeagent.host.clock import Clock
from nodeagent.model.pod import Container, Pod, Resources
from nodeagent.model.pod_status import RESIZE_CONDITIONS, ContainerStatus, PodStatus
from nodeagent.model.times import rfc3339
from nodeagent.pods.lifecycle.record import PodRecord, StoredFailure, StoredHealth
from nodeagent.pods.lifecycle.resize import with_resources
from nodeagent.pods.lifecycle.state import Instance

_CONTAINER_LISTS = ("initContainerStatuses", "containerStatuses", "ephemeralContainerStatuses")
_LEFT_OUT = {"state": {}, "lastState": {}, "started": False, "image": "", "imageID": ""}  # by Go, when empty


def inherited_record(
    pod: Pod, reported: dict[str, Any], listing: PodListing, clock: Clock
) -> tuple[Pod, PodRecord] | None:
    """With the pod as the kubelet had allocated it. None for one that has yet to start."""
    status = _status(reported)
    if pod.is_static and status.finished and (status.reason or pod.spec.restart_policy == "Always"):
        status = PodStatus("Pending")  # as after a shutdown: the kubelet's next start would run it again
    if not (
        listing.sandboxes or status.finished or any(each.container_id for each in status.all_containers())
    ):
        return None
    first = min((sandbox.created_at / 1e9 for sandbox in listing.sandboxes), default=clock.wall())
    status = structs.replace(status, start_time=status.start_time or rfc3339(first))
    shown = {each.name: each for each in status.all_containers()}
    pod = with_resources(pod, sizes := _sizes_in_force(pod, status))
    containers = {container.name: container for container in pod.spec.every_container()}
    running = [each for each in listing.containers if each.state == "running" and each.name in containers]
    start = datetime.fromisoformat(status.start_time).timestamp()
    is_disruption = status.holds("DisruptionTarget")
    has_verdict = status.phase == "Failed" and status.reason
    return pod, PodRecord(
        source=pod.source,
        metadata=pod.metadata_json,
        spec=pod.spec_json,
        boot_id=clock.boot_id,
        admitted_at=clock.monotonic() - max(0, clock.wall() - start),
        admitted_at_wall=start,
        status=status,
        instances=tuple(run for each in shown.values() for run in _forgotten_runs(each, listing)),
        health={
            run.id: structs.replace(
                _health(containers[run.name], run, shown.get(run.name), clock.wall()),
                resized_to=sizes.get(run.name),
            )
            for run in running
        },
        failure=StoredFailure(status.reason, status.message, None, is_disruption) if has_verdict else None,
        finished=status.finished,
    )


def is_overtaken(pod: Pod, recorded: PodStatus, reported: dict[str, Any], listing: PodListing) -> bool:
    """Whether the API server knows more than our record, as it does after a kubelet's turn."""
    theirs = _status(reported)
    if recorded.finished or theirs.finished:
        return not (recorded.finished or pod.is_static)
    running = {container.id for container in listing.containers if container.state == "running"}

    def passed(status: PodStatus) -> set[tuple[str, bool]]:
        runs = ((each.container_id.partition("://")[2], each) for each in status.all_containers())
        return {
            (id, is_ready)
            for id, each in runs
            if id in running and each.started
            for is_ready in {False, each.ready}
        }

    # Under another policy only the record knows which runs we cut short, and that counts for more.
    return pod.spec.always_restarts and not passed(theirs) <= passed(recorded)


def with_later_times(recorded: PodStatus, reported: dict[str, Any]) -> PodStatus:
    """A condition may have gone and come back during a kubelet's turn."""
    theirs = {(each.type, each.status): each.last_transition_time for each in _status(reported).conditions}
    conditions = (
        structs.replace(
            each,
            last_transition_time=max(each.last_transition_time, theirs.get((each.type, each.status), "")),
        )
        for each in recorded.conditions
    )
    return structs.replace(recorded, conditions=tuple(conditions))


def _status(reported: dict[str, Any]) -> PodStatus:
    """Only its phase, if the rest has a form that we do not know."""
    conditions = [
        each | {"lastProbeTime": None}
        for each in reported.get("conditions") or ()
        if each.get("status") in ("True", "False") and each.get("lastTransitionTime")
    ]
    lists = {name: [_container(each) for each in reported.get(name) or ()] for name in _CONTAINER_LISTS}
    try:
        return msgspec.convert(reported | lists | {"conditions": conditions}, PodStatus)
    except msgspec.ValidationError:
        return PodStatus(reported["phase"] if reported.get("phase") in ("Succeeded", "Failed") else "Pending")


def _container(reported: dict[str, Any]) -> dict[str, Any]:
    return _LEFT_OUT | reported


def _sizes_in_force(pod: Pod, status: PodStatus) -> dict[str, Resources]:
    """Only where a resize may be open. Otherwise the spec is the better word, since a status rounds."""
    is_unseen = 0 < status.observed_generation < pod.metadata.generation
    if pod.is_static or pod.spec.resources or not (is_unseen or any(map(status.holds, RESIZE_CONDITIONS))):
        return {}
    return {
        each.name: Resources(each.resources.get("requests", {}), each.resources.get("limits", {}))
        for each in status.all_containers()
        if each.resources is not None
    }


def _health(
    container: Container, run: RuntimeContainer, shown: ContainerStatus | None, now: float
) -> StoredHealth:
    if shown and shown.state.running and shown.container_id.endswith(f"://{run.id}"):
        return StoredHealth(hook_done=True, started=shown.started, ready=shown.ready)
    # One that has outlasted its startup probe has passed it.
    probe, age = container.startup_probe, now - run.created_at / 1e9
    allowed = probe.initial_delay_seconds + probe.period_seconds * probe.failure_threshold if probe else 0
    return StoredHealth(hook_done=True, started=age >= allowed)


def _forgotten_runs(shown: ContainerStatus, listing: PodListing) -> Iterator[Instance]:
    """Those that the runtime no longer has."""
    present = {container.id for container in listing.containers}
    sandbox_id = listing.sandboxes[0].id if listing.sandboxes else ""
    if shown.state.running and (id := shown.container_id.partition("://")[2]) not in present:
        began = _nanoseconds(shown.state.running.started_at)
        yield Instance(id, shown.name, shown.restart_count, sandbox_id, "running", began, image=shown.image)
    has_run_since = shown.state.running or shown.state.terminated
    ends = (
        (shown.state.terminated, shown.restart_count),
        (shown.last_state.terminated, shown.restart_count - bool(has_run_since)),
    )
    for end, attempt in ends:
        if (
            end
            and end.container_id
            and attempt >= 0
            and (id := end.container_id.partition("://")[2]) not in present
        ):
            sizes, user = shown.resources or {}, shown.user
            yield Instance(
                id=id,
                name=shown.name,
                attempt=attempt,
                sandbox_id=sandbox_id,
                state="exited",
                started_at=_nanoseconds(end.started_at),
                finished_at=_nanoseconds(end.finished_at),
                exit_code=end.exit_code,
                reason=end.reason,
                message=end.message,
                image=shown.image,
                image_ref=shown.image_id,
                resources=Resources(sizes.get("requests", {}), sizes.get("limits", {})),
                user=ContainerUser(*structs.astuple(user.linux)) if user else None,
                lost=True,
            )


def _nanoseconds(moment: str | None) -> int:
    return int(datetime.fromisoformat(moment).timestamp()) * 10**9 if moment else 0
