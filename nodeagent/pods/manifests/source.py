"""The pods that staticPodPath asks for, as it changes."""

import asyncio
import errno
import posixpath
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NoReturn

from prometheus_client import CollectorRegistry, Gauge

from nodeagent.config.settings import Settings
from nodeagent.host.clock import Clock
from nodeagent.host.seam import Files, Host
from nodeagent.journal import Journal
from nodeagent.model.event import Subject
from nodeagent.model.pod import Pod
from nodeagent.model.problem import Problem
from nodeagent.pods.manifests.decode import seen_time
from nodeagent.pods.manifests.directory import (
    ManifestFile,
    Scan,
    is_read_alone,
    may_be_unmounted,
    parent_inode,
)
from nodeagent.pods.manifests.put_back import PutBack
from nodeagent.pods.manifests.selection import ManifestReport, Selection
from nodeagent.pods.sources import PodUpdate
from nodeagent.waiting import Live, Wakeup

__all__ = ["ManifestReport", "StaticPods"]

Publish = Callable[[PodUpdate], None]

_RETRY_SECONDS = 5.0


class StaticPods:
    def __init__(
        self,
        files: Files,
        host: Host,
        settings: Live[Settings],
        clock: Clock,
        journal: Journal,
        registry: CollectorRegistry,
    ) -> None:
        self._files = files
        self._host = host
        self._settings = settings
        self._clock = clock
        self._journal = journal
        self._wakeup = Wakeup()
        self._selection = Selection(())
        self._adopted_uids: Mapping[str, str] = {}
        self._reports: dict[str, ManifestReport] = {}
        self._published: dict[str, Pod] | None = None  # by UID
        self._unpublished: set[str] = set()  # UIDs
        self._changed_names: set[str] | None = None  # since the last look; None if any may have
        self._unwatched: set[str] = set()  # files that are read at every look
        self._inode: int | None = None  # of the directory, when it was last listed
        self._parent_inode: int | None = None
        self._rejected = Gauge(
            "nodeagent_rejected_manifests", "Files in staticPodPath that are rejected.", registry=registry
        )

    def reports(self) -> list[ManifestReport]:
        """The files that are rejected or have warnings."""
        return list(self._reports.values())

    def has_rejected(self) -> bool:
        return any(report.rejected for report in self._reports.values())

    def remember(self, pods: Sequence[Pod], adopted_uids: Mapping[str, str] = {}) -> None:
        """Those that ran before the agent started. An argument of `run` would stay in memory for good."""
        self._selection = Selection(pods if self._settings.value.pods.static_path else ())
        self._adopted_uids = adopted_uids

    async def run(self, publish: Publish, restart: Callable[[str], None]) -> NoReturn:
        """`publish` gets each change, and first the complete list.

        `restart` gets the UID of a pod whose manifest was away for less time than a removal takes to settle.
        """
        settings = self._settings.value.pods
        if not settings.static_path:
            publish(PodUpdate(is_complete=True))
            while True:
                await self._wakeup.wait()
        path, selection = posixpath.normpath(settings.static_path), self._selection
        put_back = PutBack(path, selection)
        async with asyncio.TaskGroup() as tasks:
            watch = self._files.watch(
                path, self._any_changed, settings.file_check_interval, put_back.note, self._entry_changed
            )
            tasks.create_task(watch, name="manifest-watch")
            while True:
                returned = dict(put_back.returned)
                try:
                    readings, only = await self._read(path, selection, returned)
                except OSError as error:  # what was put back may not be what was last read
                    self._note_unreadable(path, error)
                    await self._wakeup.wait(_RETRY_SECONDS)
                    continue
                pause = self._take(path, readings, only, publish)
                for pod in put_back.due(returned):
                    message = f"{pod.source} was taken away and put back, so its pod is restarted"
                    self._journal.normal(pod.subject(), "ManifestPutBack", message)
                    restart(pod.uid)
                await self._wakeup.wait(pause)

    def _any_changed(self) -> None:
        self._changed_names = None
        self._wakeup.set()

    def _entry_changed(self, name: str) -> None:
        if self._changed_names is not None:
            self._changed_names.add(name)
        self._wakeup.set()

    def _note_unreadable(self, path: str, error: OSError) -> None:
        self._changed_names = None
        self._selection.interrupt()
        message = f"cannot read the manifest directory: {error.strerror or error}"
        remedy = "Its pods are left alone until it is back. To stop them, make it an empty directory."
        self._report({path: ManifestReport(path, True, (Problem(message, remedy, path),))})

    def _take(
        self, path: str, readings: dict[str, ManifestFile] | None, only: list[str] | None, publish: Publish
    ) -> float | None:
        """Returns the seconds until the next look, if one is due without a change."""
        selection = self._selection
        had_pods = readings is None and _has_pods(path, selection)
        self._unpublished |= selection.update(readings or {}, self._clock.monotonic(), only)
        if had_pods and not selection.wanted:
            message = f"{path} has been moved or removed, so its pods are stopped. Put it back to run them."
            self._journal.warning(Subject("File", path), "ManifestWarning", message)
        self._report(selection.reports)
        # After a reboot, a first list that held a pod about to be dropped would start it.
        if self._published is not None or not selection.is_about_to_drop_a_pod:
            self._publish(selection, publish)
        deadline = selection.next_deadline
        return None if deadline is None else max(deadline - self._clock.monotonic(), 0.001)

    def _publish(self, selection: Selection, publish: Publish) -> None:
        is_first, published = self._published is None, self._published or {}
        changed, removed = [], []
        for uid in sorted(self._unpublished):
            pod = selection.wanted_pod(uid)
            if pod is None and uid in published:
                del published[uid]
                removed.append(uid)
            elif pod and pod != published.get(uid):
                changed.append(pod)
            if pod:
                published[uid] = pod
        self._published, self._unpublished = published, set()
        if changed or removed or is_first:
            publish(PodUpdate(sorted(changed, key=lambda pod: pod.source), removed, is_complete=True))

    async def _read(
        self, path: str, selection: Selection, returned: Iterable[str]
    ) -> tuple[dict[str, ManifestFile] | None, list[str] | None]:
        """The readings, None if nothing is at `path`; and the files that were looked for, None if all."""
        now, node_name = seen_time(self._clock.wall()), self._settings.value.node_name
        changed, self._changed_names = self._changed_names, set()
        again, self._unwatched = {*selection.settling, *self._unwatched}, set()
        scan = Scan(
            self._files,
            self._host,
            node_name,
            now,
            selection.readings,
            selection.first_seen,
            self._unwatched,
            self._adopted_uids,
            self._settings.value.gates,
        )
        if changed is not None and self._inode is not None:
            names = sorted(changed.union(returned, map(posixpath.basename, again)))
            only = [posixpath.join(path, name) for name in names]
            if all(map(is_read_alone, names)) and again.issubset(only):
                readings = await scan.read_entries(path, names)
                # Asked last: a file that is missing because its directory is has not been removed.
                if await self._host.offload_at(path, self._directory_inode, path) == self._inode:
                    return readings, only
        self._inode = await self._host.offload_at(path, self._directory_inode, path)
        return await self._read_all(path, selection, scan), None

    def _directory_inode(self, path: str) -> int | None:
        info = self._files.info(path)
        return info.inode if info and info.kind == "directory" else None

    async def _read_all(self, path: str, selection: Selection, scan: Scan) -> dict[str, ManifestFile] | None:
        readings = await scan.read(path)
        if readings is not None and path not in readings:
            self._parent_inode = await self._host.offload_at(path, parent_inode, self._files, path)
        elif _has_pods(path, selection) and await self._host.offload_at(
            path, may_be_unmounted, self._files, path, self._parent_inode
        ):
            raise FileNotFoundError(errno.ENOENT, "it has gone, as if its disk were not mounted")
        return readings

    def _report(self, reports: dict[str, ManifestReport]) -> None:
        for file, report in reports.items():
            if report == self._reports.get(file):
                continue
            subject, reason = (
                Subject("File", file),
                "ManifestRejected" if report.rejected else "ManifestWarning",
            )
            for problem in report.problems:
                self._journal.warning(subject, reason, str(problem))
            if report.rejected and report.pod:
                self._journal.normal(subject, "PodKept", f"Pod {report.pod} stays as it last was in {file}")
        self._reports = reports
        self._rejected.set(sum(report.rejected for report in reports.values()))


def _has_pods(directory: str, selection: Selection) -> bool:
    return any(posixpath.dirname(file) == directory for file in selection.wanted)
