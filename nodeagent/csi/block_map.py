"""How the kubelet keeps a pod's block device in its place. Local volumes have this too."""

import posixpath

from msgspec import Struct

from nodeagent.host.seam import Host
from nodeagent.journal import Journal
from nodeagent.model.event import Subject

MAP_FAILED = "FailedMapVolume"


class BlockMap(Struct, frozen=True):
    file: str  # the device is bound here, under the pod's UID
    link: str  # in the pod's folder, under the volume's name. The runtime is given this

    def undo(self, host: Host) -> None:
        """Blocks. The link stays, since it leads back to the rest."""
        host.mounts.release_device(self.file)
        host.files.remove_entry(self.file)

    def announce(self, journal: Journal, pod: Subject) -> None:
        links, name = posixpath.split(self.link)
        for kind, path in (("globalMapPath", posixpath.dirname(self.file)), ("volumeMapPath", links)):
            message = f'MapVolume.MapPodDevice succeeded for volume "{name}" {kind} "{path}"'
            journal.normal(pod, "SuccessfulMountVolume", message)
