"""The volume manager: a hook for each type of volume, and those for the pod's folders and mounts.

Plain functions here block and are safe to repeat. They raise OSError, or ValueError with a remedy.
"""

from nodeagent.csi.on_demand import Csi
from nodeagent.host.children import ChildProcesses
from nodeagent.journal import Journal
from nodeagent.pods.context import PodContexts
from nodeagent.pods.hooks import PodHook
from nodeagent.pods.volumes.claim import ClaimPlugin
from nodeagent.pods.volumes.csi import CsiPlugin
from nodeagent.pods.volumes.downward_api import DownwardApiPlugin
from nodeagent.pods.volumes.empty_dir import EmptyDirPlugin
from nodeagent.pods.volumes.folders import PodFolders, Unmounter
from nodeagent.pods.volumes.groups import VolumeGroups
from nodeagent.pods.volumes.host_path import HostPathPlugin
from nodeagent.pods.volumes.iscsi import IscsiPlugin
from nodeagent.pods.volumes.key_files import ConfigMapPlugin, SecretPlugin
from nodeagent.pods.volumes.local import LocalPlugin
from nodeagent.pods.volumes.nfs import NfsPlugin
from nodeagent.pods.volumes.plugin import VolumePlugin
from nodeagent.pods.volumes.projected import ProjectedPlugin


def volume_hooks(
    contexts: PodContexts,
    children: ChildProcesses,
    journal: Journal,
    csi: Csi | None = None,
    iscsi: IscsiPlugin | None = None,
) -> tuple[PodHook, ...]:
    """Release runs in reverse, so a type that comes before the Unmounter finds nothing of ours mounted."""
    either_way: dict[str, VolumePlugin] = {"nfs": NfsPlugin(contexts, children)}  # in a pod, or by a claim
    if csi:
        either_way["csi"] = CsiPlugin(contexts, csi)
    if iscsi:
        either_way["iscsi"] = iscsi
    return (
        PodFolders(contexts),
        EmptyDirPlugin(contexts),
        HostPathPlugin(contexts),
        DownwardApiPlugin(contexts),
        ProjectedPlugin(contexts),
        ConfigMapPlugin(contexts),
        SecretPlugin(contexts),
        ClaimPlugin(contexts, LocalPlugin(contexts, journal), either_way),
        *either_way.values(),
        VolumeGroups(contexts, journal),
        Unmounter(contexts),
    )
