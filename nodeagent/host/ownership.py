"""A pod's fsGroup on a volume that outlives it."""

import logging
import stat

from nodeagent.host.seam import KEEPS_ITS_OWNER, Files
from nodeagent.model.pod import PodSecurity

_WANTED = stat.S_ISGID | stat.S_IRWXU | stat.S_IRWXG

log = logging.getLogger(__name__)


def set_volume_ownership(files: Files, path: str, security: PodSecurity) -> None:
    """Blocks. As under the kubelet, a filesystem that keeps its owners does not hold the pod up."""
    root, group = files.info(path), security.fs_group
    root_fits = root is not None and root.gid == group and root.mode & _WANTED == _WANTED
    if group is not None and not (root_fits and security.fs_group_change_policy == "OnRootMismatch"):
        try:
            files.give_to_group(f"{path}/.", group, False)  # the volume's own path may be a link
        except OSError as error:
            if error.errno not in KEEPS_ITS_OWNER:
                raise
            log.warning("the volume at %s does not take the pod's fsGroup: %s", path, error)
