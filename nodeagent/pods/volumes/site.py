"""What every type of volume, and every other step of set-up, is given to work with."""

import posixpath

from msgspec import Struct

from nodeagent.config.settings import Settings
from nodeagent.cri.state import RuntimeInfo
from nodeagent.host.seam import Host
from nodeagent.model.node import Node
from nodeagent.model.pod import Pod
from nodeagent.pods.paths import PodPaths
from nodeagent.pods.references import PodReferences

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
    supplies: PodReferences

    def make_volume_folder(self, path: str) -> None:
        self.host.files.make_directory(posixpath.dirname(path), PRIVATE_FOLDER)
        self.host.files.make_directory(path, 0o777)

    def apply_fs_group(self, path: str, read_only: bool) -> None:
        if (group := self.pod.spec.security_context.fs_group) is not None:
            self.host.files.give_to_group(path, group, read_only)


def check_stays_inside(path: str, field: str) -> None:
    if path.startswith("/") or ".." in path.split("/"):
        raise ValueError(f"{field} {path!r} leads out of the volume; write a relative path without '..'")
