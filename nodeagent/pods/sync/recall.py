"""Finds the pods that this agent ran before it last stopped."""

import asyncio
import contextlib
from collections.abc import AsyncIterator

from msgspec import Raw, Struct, structs

from nodeagent.config.settings import Settings
from nodeagent.host.seam import Files, Host
from nodeagent.journal import Journal
from nodeagent.model.causes import NodeShutdown
from nodeagent.model.event import Subject
from nodeagent.model.pod import Metadata, Pod
from nodeagent.model.problem import Problem, Refusal
from nodeagent.pods.lifecycle.record import PodRecord, record_file
from nodeagent.pods.lifecycle.resize import with_resources
from nodeagent.pods.manifests.decode import pod_from_json
from nodeagent.pods.paths import RECORD_NAME, pods_directory

_AT_ONCE = 8  # each takes a thread
_RETRY_SECONDS = 10

# What a folder tells: its pod, only the name if the record is no use, or nothing if it is not ours.
Found = tuple[Pod, PodRecord] | Metadata | None


class Recalled(Struct, frozen=True):
    pods: list[tuple[Pod, PodRecord]]
    unreadable: dict[str, Metadata]  # by UID: folders that are ours, but whose record says nothing
    unseen: list[str]  # the UIDs of folders that could not be looked into
    late: AsyncIterator[tuple[str, Found]]  # each of those, once it can be


async def recall_pods(host: Host, settings: Settings, journal: Journal) -> Recalled:
    directory = pods_directory(settings)
    try:
        uids = await host.offload_at(directory, _names, host.files, directory)
    except OSError as error:
        problem = Problem(f"cannot be read: {error.strerror}", "Check that disk and --root-dir.", directory)
        raise Refusal(problem) from error
    unseen: list[str] = []
    recalled = Recalled([], {}, unseen, _recall_later(host, settings, journal, unseen))
    turns = asyncio.Semaphore(_AT_ONCE)

    async def recall(uid: str) -> Found:
        async with turns:
            folder = f"{directory}/{uid}"
            try:
                is_marked = await host.offload_at(folder, _is_marked, host.files, folder)
            except OSError as error:
                message = f"cannot read it ({error.strerror}); it is left alone until it can be read"
                journal.warning(Subject("File", folder), "StateDamaged", message)
                unseen.append(uid)
                return None
            return await _recall(host, settings, journal, uid) if is_marked else None

    for found in await asyncio.gather(*map(recall, uids)):
        if isinstance(found, Metadata):
            recalled.unreadable[found.uid] = found
        elif found:
            recalled.pods.append(found)
    return recalled


async def _recall_later(
    host: Host, settings: Settings, journal: Journal, uids: list[str]
) -> AsyncIterator[tuple[str, Found]]:
    while uids:
        await asyncio.sleep(_RETRY_SECONDS)
        for uid in list(uids):
            folder = f"{pods_directory(settings)}/{uid}"
            with contextlib.suppress(OSError):
                is_marked = await host.offload_at(folder, _is_marked, host.files, folder)
                uids.remove(uid)
                yield uid, await _recall(host, settings, journal, uid) if is_marked else None


async def _recall(
    host: Host, settings: Settings, journal: Journal, uid: str
) -> tuple[Pod, PodRecord] | Metadata:
    """Only its name if its record is no use."""
    path = f"{pods_directory(settings)}/{uid}/{RECORD_NAME}"
    record = await record_file(host, journal, path).load()
    pod = _pod_of(journal, path, record, settings.gates) if record else None
    if record and pod and pod.uid == uid:
        return pod, _after_shutdown(record) if pod.is_static else record
    return await _named_by_logs(host, settings.logs.directory, journal, uid)


def _after_shutdown(record: PodRecord) -> PodRecord:
    """A static pod that was stopped for a shutdown runs again: no controller replaces it."""
    failure = record.pod_failure()
    if failure is None or not isinstance(failure.cause, NodeShutdown):
        return record
    status = structs.replace(record.status, phase="Pending", reason="", message="")
    return structs.replace(record, failure=None, finished=False, status=status)


def _names(files: Files, directory: str) -> list[str]:
    return files.names(directory) if files.info(directory) else []


def _is_marked(files: Files, folder: str) -> bool:
    found = files.info(folder, follow=False)
    is_folder = found is not None and found.kind == "directory"
    return is_folder and any(name.startswith(RECORD_NAME) for name in files.names(folder))


async def _named_by_logs(host: Host, logs: str, journal: Journal, uid: str) -> Metadata:
    """Its log folder is called namespace_name_uid, and neither of the first two holds an underscore."""
    try:
        for folder in await host.offload_at(logs, _names, host.files, logs):
            match folder.split("_", 2):
                case [namespace, name, owner] if owner == uid:
                    return Metadata(name, namespace, uid)
    except OSError as error:
        message = f"cannot read it ({error.strerror}); a pod whose record is lost is shown without its name"
        journal.warning(Subject("File", logs), "StateDamaged", message)
    return Metadata("lost", "lost", uid)


def _pod_of(journal: Journal, path: str, record: PodRecord, gates: frozenset[str]) -> Pod | None:
    if record.spec == Raw(b"{}"):
        return None  # written for a leftover, which is to be found again
    try:
        pod = pod_from_json(record.metadata, record.spec, record.source, gates)
    except Refusal as refusal:
        journal.warning(Subject("File", path), "StateDamaged", f"{refusal}; going on without it")
        return None
    return structs.replace(
        with_resources(pod, record.allocated or {}), gate_conditions=record.gate_conditions
    )
