"""Decides, from successive readings of the files, which pods are wanted. No I/O."""

from collections.abc import Collection, Iterable, Mapping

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
    is_url: bool = False  # `file` is staticPodURL


class Selection:
    """An update looks only at the files that changed, and those that claim the same names or UIDs."""

    def __init__(self, remembered: Iterable[Pod]) -> None:
        # While a pod is being replaced, two come from one file; the later one is wanted.
        self._last_good = {pod.source: pod for pod in sorted(remembered, key=seen_at)}
        self._settles_at: dict[str, float] = {}
        self._rivals: dict[str, Pod] = {}  # a file that lost a clash -> the pod that won
        self._claimants: dict[str, set[str]] = {}  # by pod name or UID: the files that have or last had it
        self._has_read = False
        self.readings: dict[str, ManifestFile] = {}
        self.wanted = dict(self._last_good)  # by file
        self.reports: dict[str, ManifestReport] = {}
        for path in self._last_good:
            self._index(path)

    @property
    def settling(self) -> Collection[str]:
        return self._settles_at.keys()

    @property
    def next_deadline(self) -> float | None:
        return min(self._settles_at.values(), default=None)

    @property
    def is_about_to_drop_a_pod(self) -> bool:
        return any(
            path not in self.readings or self.readings[path].pod not in (None, self.wanted[path])
            for path in self.wanted.keys() & self._settles_at.keys()
        )

    def wanted_pod(self, uid: str) -> Pod | None:
        pods = (self.wanted.get(path) for path in sorted(self._claimants.get(uid, ())))
        return next((pod for pod in pods if pod and pod.uid == uid), None)

    def first_seen(self, uid: str) -> str:
        """Empty for a pod that is new."""
        paths = sorted(self._claimants.get(uid, ()))
        read = (self.readings[path].pod for path in paths if path in self.readings)
        pods = (self.wanted_pod(uid), *map(self._last_good.get, paths), *read)
        return next((seen_at(pod) for pod in pods if pod and pod.uid == uid), "")

    def interrupt(self) -> None:
        """The files could not be seen, so whatever was settling starts again, with a whole update."""
        for path in self._settles_at:
            self._unindex(path)
            self.readings.pop(path, None)
            self._index(path)
        self._settles_at.clear()

    def update(
        self, readings: Mapping[str, ManifestFile], now: float, only: Collection[str] | None = None
    ) -> set[str]:
        """Returns the UIDs of the pods that may have come, changed or gone.

        `readings` has every file, or those that exist of `only`, which must include all that are settling.
        """
        known = (readings, self.readings, self._last_good, self.settling, self.reports)
        paths = set[str]().union(*known) if only is None else set(only)
        claims = set()
        for path in paths:
            claims |= self._unindex(path)
            self._accept(path, readings.get(path), now)
            claims |= self._index(path)
        paths |= self._files_linked_by(claims)
        uids = {self.wanted[path].uid for path in paths if path in self.wanted}
        self._resolve_clashes(paths)
        reports = self.reports | {path: self._report(path) for path in paths}
        self.reports = {path: report for path in sorted(reports) if (report := reports[path])}
        self._has_read = True
        return uids | {self.wanted[path].uid for path in paths if path in self.wanted}

    def _accept(self, path: str, reading: ManifestFile | None, now: float) -> None:
        before = self.readings.pop(path, None)
        is_missed = reading is None and path in self._last_good and path not in self._settles_at
        if reading != before or is_missed:
            self._settles_at[path] = now + SETTLE_SECONDS
        elif self._settles_at.get(path, now) <= now:
            self._settles_at.pop(path, None)
        is_settled = path not in self._settles_at
        if reading is None:
            if is_settled:
                self._last_good.pop(path, None)
            return
        self.readings[path] = reading
        is_new = path not in self._last_good and not is_backup(path)
        if reading.pod and (is_new or is_settled or reading.pod == self._last_good.get(path)):
            self._last_good[path] = reading.pod

    def _claims(self, path: str) -> set[str]:
        pods = self._last_good.get(path), self.readings[path].pod if path in self.readings else None
        return {claim for pod in pods if pod for claim in (_name(pod), pod.uid)}

    def _index(self, path: str) -> set[str]:
        claims = self._claims(path)
        for claim in claims:
            self._claimants.setdefault(claim, set()).add(path)
        return claims

    def _unindex(self, path: str) -> set[str]:
        claims = self._claims(path)
        for claim in claims:
            self._claimants[claim].remove(path)
            if not self._claimants[claim]:
                del self._claimants[claim]
        return claims

    def _files_linked_by(self, claims: set[str]) -> set[str]:
        """Those that have these claims, those that share another claim with them, and so on."""
        paths: set[str] = set()
        while found := {path for claim in claims for path in self._claimants.get(claim, ())} - paths:
            paths |= found
            claims = {claim for path in found for claim in self._claims(path)}
        return paths

    def _resolve_clashes(self, paths: set[str]) -> None:
        def rank(path: str) -> tuple[bool, bool, bool, str]:
            running = self.wanted.get(path)
            holds = running is not None and _name(running) == _name(self._last_good[path])
            return (not holds and path in self._settles_at, is_backup(path), not holds, path)

        ranked = sorted((path for path in paths if path in self._last_good), key=rank)
        for path in paths:
            self.wanted.pop(path, None)
            self._rivals.pop(path, None)
        taken: dict[str, Pod] = {}
        for path in ranked:
            pod = self._last_good[path]
            if rival := taken.get(_name(pod)) or taken.get(pod.uid):
                self._rivals[path] = rival
            else:
                self.wanted[path] = taken[_name(pod)] = taken[pod.uid] = pod

    def _report(self, path: str) -> ManifestReport | None:
        if path not in self.readings:
            return None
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
