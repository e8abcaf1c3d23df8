"""Puts what happened to a pod by itself, as opposed to what we did, into the journal."""

from nodeagent.journal import Journal
from nodeagent.model.pod import Pod
from nodeagent.model.pod_status import ContainerStatus, PodStatus, Terminated
from nodeagent.pods.lifecycle.state import PodState


def announce_changes(journal: Journal, pod: Pod, before: PodStatus, after: PodStatus) -> None:
    earlier = {status.name: status for status in before.all_containers()}
    for status in after.all_containers():
        subject, old = pod.subject(status.name), earlier.get(status.name)
        ended, known = _last_end(status), _last_end(old) if old else None
        if ended and not (known and known.container_id == ended.container_id):
            record = journal.warning if ended.exit_code else journal.normal
            record(
                subject,
                "Exited",
                f"Container {status.name} exited with code {ended.exit_code} ({ended.reason})",
            )
        waiting = status.state.waiting
        if (
            waiting
            and waiting.reason == "CrashLoopBackOff"
            and not (old and old.state.waiting == waiting and known == ended)
        ):
            journal.warning(subject, "BackOff", waiting.message.replace("back-off", "Back-off", 1))


def announce_ignored_images(journal: Journal, before: Pod, after: Pod, now: PodState) -> None:
    for old, new in zip(before.spec.init_containers, after.spec.init_containers, strict=False):
        if old.image != new.image and not new.is_sidecar and (run := now.latest(new.name)) and run.is_alive:
            message = (
                f"Init container {new.name} is not restarted for its new image; only a later run uses it"
            )
            journal.normal(after.subject(new.name), "ImageChangeDeferred", message)


def _last_end(status: ContainerStatus) -> Terminated | None:
    return status.state.terminated or status.last_state.terminated
