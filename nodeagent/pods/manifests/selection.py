"""Decides, from successive readings of the files, which pods are wanted. No I/O."""

from collections.abc import Iterable, Mapping

from msgspec import Struct

from nodeagent.model.pod import Pod
from nodeagent.model.problem import Problem
from nodeagent.pods.manifests.directory import ManifestFile, is_backup, seen_at

SETTLE_SECONDS = 2.0


class ManifestReport(Struct, frozen=True):
    file: str
    rejected: bool  # else it has only warnings
    problems: tuple[Problem, ...]
    pod: str = ""  # namespace/name of the pod that runs from it; if rejected, from its last good content


class Selection:
    def __init__(self, remembered: Iterable[Pod]) -> None:
        # While a pod is being replaced, two come from one file; the later one is wanted.
        self._last_good = {pod.source: pod for pod in sorted(remembered, key=seen_at)}
        self._settles_at: dict[str, float] = {}
        self._rivals: dict[str, Pod] = {}  # a file that lost a clash -> the pod that won
        self._has_read = False
        self.readings: Mapping[str, ManifestFile] = {}
        self.wanted = dict(self._last_good)  # by file
        self.reports: dict[str, ManifestReport] = {}

    @property
    def next_deadline(self) -> float | None:
        return min(self._settles_at.values(), default=None)

    @property
    def is_about_to_drop_a_pod(self) -> bool:
        return any(
            path not in self.readings or self.readings[path].pod not in (None, self.wanted[path])
            for path in self.wanted.keys() & self._settles_at.keys()
        )

    def is_settling(self, path: str) -> bool:
        return path in self._settles_at

    def first_seen(self) -> dict[str, str]:
        read = [reading.pod for reading in self.readings.values() if reading.pod]
        return {pod.uid: seen_at(pod) for pod in (*read, *self._last_good.values(), *self.wanted.values())}

    def interrupt(self) -> None:
        """The files could not be seen, so whatever was settling starts again."""
        self.readings = {path: each for path, each in self.readings.items() if path not in self._settles_at}
        self._settles_at.clear()

    def update(self, readings: Mapping[str, ManifestFile], now: float) -> None:
        for path in {*readings, *self.readings, *self._last_good}:
            reading = readings.get(path)
            if reading != self.readings.get(path) or not (reading or path in self._settles_at):
                self._settles_at[path] = now + SETTLE_SECONDS
        self._settles_at = {path: due for path, due in self._settles_at.items() if due > now}
        self.readings = readings
        self._accept()
        self._resolve_clashes()
        self.reports = {path: report for path in sorted(readings) if (report := self._report(path))}
        self._has_read = True

    def _accept(self) -> None:
        for path in self._last_good.keys() - self.readings.keys() - self._settles_at.keys():
            del self._last_good[path]
        for path, reading in self.readings.items():
            is_new = path not in self._last_good and not is_backup(path)
            if reading.pod and (
                is_new or path not in self._settles_at or reading.pod == self._last_good.get(path)
            ):
                self._last_good[path] = reading.pod

    def _resolve_clashes(self) -> None:
        def rank(path: str) -> tuple[bool, bool, bool, str]:
            running = self.wanted.get(path)
            holds = running is not None and _name(running) == _name(self._last_good[path])
            return (not holds and path in self._settles_at, is_backup(path), not holds, path)

        taken: dict[str, Pod] = {}
        wanted, self._rivals = {}, {}
        for path in sorted(self._last_good, key=rank):
            pod = self._last_good[path]
            if rival := taken.get(_name(pod)) or taken.get(pod.uid):
                self._rivals[path] = rival
            else:
                wanted[path] = taken[_name(pod)] = taken[pod.uid] = pod
        self.wanted = dict(sorted(wanted.items()))

    def _report(self, path: str) -> ManifestReport | None:
        reading, running, rival = self.readings[path], self.wanted.get(path), self._rivals.get(path)
        in_force = running is not None and running is reading.pod
        in_flux = path in self._settles_at or (rival is not None and rival.source in self._settles_at)
        # A broken file is reported from the first look, since it may be a running pod's manifest.
        if in_flux and not in_force and (self._has_read or reading.pod):
            return self.reports.get(path)  # an editor may be half way through
        if rival and reading.pod:
            shared = f"pod {_name(rival)}" if _name(rival) == _name(reading.pod) else f"the UID {rival.uid}"
            message = f"{shared} is also in {rival.source}, which wins"
            remedy = "Move this file out of the manifest directory, or rename its pod."
            return ManifestReport(path, True, (Problem(message, remedy, path),))
        problems = reading.problems
        if running and is_backup(path):
            remedy = "Move it out of the manifest directory to stop the pod."
            problems += (Problem("this looks like a backup, but its pod runs", remedy, path),)
        name = _name(running) if running else ""
        return ManifestReport(path, reading.rejected, problems, name) if problems else None


def _name(pod: Pod) -> str:
    return f"{pod.metadata.namespace}/{pod.metadata.name}"
