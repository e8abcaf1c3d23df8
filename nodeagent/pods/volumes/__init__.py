"""The volume manager: a hook for each type of volume, and those for the pod's folders and mounts.

Plain functions here block and are safe to repeat. They raise OSError, or ValueError with a remedy.
"""

from nodeagent.pods.context import PodContexts
from nodeagent.pods.hooks import PodHook
from nodeagent.pods.volumes.claim import ClaimPlugin
from nodeagent.pods.volumes.downward_api import DownwardApiPlugin
from nodeagent.pods.volumes.empty_dir import EmptyDirPlugin
from nodeagent.pods.volumes.folders import PodFolders, Unmounter
from nodeagent.pods.volumes.host_path import HostPathPlugin
from nodeagent.pods.volumes.key_files import ConfigMapPlugin, SecretPlugin
from nodeagent.pods.volumes.projected import ProjectedPlugin


def volume_hooks(contexts: PodContexts) -> tuple[PodHook, ...]:
    """Release runs in reverse, so a type that comes before the Unmounter finds nothing mounted."""
    return (
        PodFolders(contexts),
        EmptyDirPlugin(contexts),
        HostPathPlugin(contexts),
        DownwardApiPlugin(contexts),
        ProjectedPlugin(contexts),
        ConfigMapPlugin(contexts),
        SecretPlugin(contexts),
        ClaimPlugin(contexts),
        Unmounter(contexts),
    )
