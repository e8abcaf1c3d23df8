"""Tells a manifest that is taken away and put back, which restarts its pod, from an editor's save. No I/O.

An editor that saves by renaming leaves the old file in the directory until a new one has taken its name.
"""

import posixpath
from collections.abc import Mapping
from dataclasses import dataclass

from nodeagent.host.seam import Move
from nodeagent.model.pod import Pod
from nodeagent.pods.manifests.selection import Selection


@dataclass
class _Absence:
    uid: str  # of the pod that ran from the file
    rename: int  # the last that moved the file
    renamed_to: str = ""  # its name in the directory meanwhile, if it has one


class PutBack:
    def __init__(self, path: str, selection: Selection) -> None:
        self._path = path
        self._selection = selection
        self._absent: dict[str, _Absence] = {}  # by the name that the file had
        self.returned: dict[str, str] = {}  # name -> UID, until the file has been read

    def note(self, move: Move) -> None:
        if move.arrived:
            self._arrived(move)
        elif aside := next((each for each in self._absent.values() if each.renamed_to == move.name), None):
            aside.rename, aside.renamed_to = move.rename, ""
        elif pod := self._selection.wanted.get(self._path_of(move.name)):
            self._absent[move.name] = _Absence(pod.uid, move.rename)

    def due(self, returned: Mapping[str, str]) -> list[Pod]:
        """The pods to restart. `returned` is a copy from before the files were last read."""
        selection, pods = self._selection, []
        self._absent = {name: each for name, each in self._absent.items() if selection.wanted_pod(each.uid)}
        for name, uid in returned.items():
            path = self._path_of(name)
            pod = selection.readings[path].pod if path in selection.readings else None
            if pod and pod.uid == uid and pod == selection.wanted.get(path):
                pods.append(pod)
            elif selection.wanted_pod(uid) and path in selection.readings and path in selection.settling:
                continue  # it may be half written
            self.returned.pop(name, None)
        return pods

    def _arrived(self, move: Move) -> None:
        for absence in self._absent.values():
            if move.rename and move.rename == absence.rename:
                absence.renamed_to = move.name
        if (own := self._absent.pop(move.name, None)) and own.renamed_to in ("", move.name):
            self.returned[move.name] = own.uid

    def _path_of(self, name: str) -> str:
        """staticPodPath may be one file, and the names are then those beside it."""
        is_the_file = name == posixpath.basename(self._path) and self._path in self._selection.wanted
        return self._path if is_the_file else posixpath.join(self._path, name)
