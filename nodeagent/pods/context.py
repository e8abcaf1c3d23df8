"""What every type of volume, and every other step of set-up, is given to work with."""

import asyncio
import posixpath
from weakref import WeakValueDictionary

from msgspec import Struct

from nodeagent.config.settings import Settings
from nodeagent.cri.state import RuntimeInfo
from nodeagent.host.seam import Host
from nodeagent.model.node import Node
from nodeagent.model.pod import Pod
from nodeagent.pods.cgroups import PodCgroups
from nodeagent.pods.paths import PodPaths
from nodeagent.pods.references import PodReferences, ReferenceCache
from nodeagent.waiting import Live

PRIVATE_FOLDER = 0o750


class PodContext(Struct, frozen=True):
    """One pod on this node."""

    host: Host
    settings: Settings
    node: Node
    runtime: RuntimeInfo | None
    pod: Pod
    paths: PodPaths
    cgroup: str  # empty: the pod has none of its own
    references: PodReferences

    def make_volume_folder(self, path: str) -> None:
        self.make_private_folder(self.paths.volumes)
        self.host.files.make_directory(path, 0o777)

    def make_private_folder(self, path: str) -> None:
        """And those between it and the pod's folder."""
        if (parent := posixpath.dirname(path)).startswith(f"{self.paths.home}/"):
            self.make_private_folder(parent)
        self.host.files.make_directory(path, PRIVATE_FOLDER)

    def apply_fs_group(self, path: str, read_only: bool) -> None:
        if (group := self.pod.spec.security_context.fs_group) is not None:
            self.host.files.give_to_group(path, group, read_only)


class PodContexts:
    """Makes each from what is true at that moment."""

    def __init__(
        self,
        host: Host,
        settings: Live[Settings],
        node: Live[Node],
        runtime: Live[RuntimeInfo | None],
        cgroups: PodCgroups,
        references: ReferenceCache,
    ) -> None:
        self.host, self.references = host, references
        self._settings, self._node, self._runtime, self._cgroups = settings, node, runtime, cgroups
        self._locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    def of(self, pod: Pod) -> PodContext:
        settings, node, runtime = self._settings.value, self._node.value, self._runtime.value
        paths, cgroup, references = self.paths(pod), self._cgroups.parent(pod), self.references.of(pod)
        return PodContext(self.host, settings, node, runtime, pod, paths, cgroup, references)

    def paths(self, pod: Pod) -> PodPaths:
        return PodPaths.of(self._settings.value, pod.metadata)

    def volume_lock(self, uid: str) -> asyncio.Lock:
        """For the volumes that we fill, since a refresh comes at any time. Every release runs under it."""
        return self._locks.setdefault(uid, asyncio.Lock())


def check_stays_inside(path: str, field: str) -> None:
    if path.startswith("/") or ".." in path.split("/"):
        raise ValueError(f"{field} {path!r} leads out of the volume; write a relative path without '..'")
