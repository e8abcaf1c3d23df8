"""Finds the pods that this agent ran before it last stopped."""

import asyncio
import contextlib

from msgspec import Raw, Struct, structs

from nodeagent.model.event import Subject
from nodeagent.model.pod import Metadata, Pod
from nodeagent.model.problem import Problem, Refusal
from nodeagent.pods.lifecycle.record import PodRecord, record_file
from nodeagent.pods.lifecycle.resize import with_resources
from nodeagent.pods.lifecycle.services import Services
from nodeagent.pods.manifests.decode import pod_from_json
from nodeagent.pods.paths import RECORD_NAME, pods_directory


class Recalled(Struct, frozen=True):
    pods: list[tuple[Pod, PodRecord]]
    unreadable: dict[str, Metadata]  # by UID: folders that are ours, but whose record says nothing


async def recall_pods(services: Services) -> Recalled:
    directory = pods_directory(services.settings.value)
    try:
        uids = await services.host.offload(_marked_folders, services, directory)
    except OSError as error:
        problem = Problem(f"cannot be read: {error.strerror}", "Check that disk and --root-dir.", directory)
        raise Refusal(problem) from error
    paths = {uid: f"{directory}/{uid}/{RECORD_NAME}" for uid in uids}
    records = await asyncio.gather(*(record_file(services, path).load() for path in paths.values()))
    recalled = Recalled([], {})
    for (uid, path), record in zip(paths.items(), records, strict=True):
        pod = _pod_of(services, path, record) if record else None
        if record and pod and pod.uid == uid:
            recalled.pods.append((pod, record))
        else:
            recalled.unreadable[uid] = await services.host.offload(_named_by_logs, services, uid)
    return recalled


def _marked_folders(services: Services, directory: str) -> list[str]:
    files = services.host.files
    if files.info(directory) is None:
        return []

    def is_ours(uid: str) -> bool:
        folder = files.info(f"{directory}/{uid}", follow=False)
        is_folder = folder is not None and folder.kind == "directory"
        return is_folder and any(name.startswith(RECORD_NAME) for name in files.names(f"{directory}/{uid}"))

    return [uid for uid in files.names(directory) if is_ours(uid)]


def _named_by_logs(services: Services, uid: str) -> Metadata:
    """Its log folder is called namespace_name_uid, and neither of the first two holds an underscore."""
    with contextlib.suppress(OSError):
        for folder in services.host.files.names(services.settings.value.logs.directory):
            match folder.split("_", 2):
                case [namespace, name, owner] if owner == uid:
                    return Metadata(name, namespace, uid)
    return Metadata("lost", "lost", uid)


def _pod_of(services: Services, path: str, record: PodRecord) -> Pod | None:
    if record.spec == Raw(b"{}"):
        return None  # written for a leftover, which is to be found again
    try:
        pod = pod_from_json(record.metadata, record.spec, record.source)
    except Refusal as refusal:
        services.journal.warning(Subject("File", path), "StateDamaged", f"{refusal}; going on without it")
        return None
    return structs.replace(
        with_resources(pod, record.allocated or {}), gate_conditions=record.gate_conditions
    )
