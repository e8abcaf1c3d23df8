"""A pod's fsGroup on a volume that outlives it."""

import stat

from nodeagent.host.seam import Files
from nodeagent.model.pod import PodSecurity

_WANTED = stat.S_ISGID | stat.S_IRWXU | stat.S_IRWXG


def set_volume_ownership(files: Files, path: str, security: PodSecurity) -> None:
    """Blocks."""
    root, group = files.info(path), security.fs_group
    root_fits = root is not None and root.gid == group and root.mode & _WANTED == _WANTED
    if group is not None and not (root_fits and security.fs_group_change_policy == "OnRootMismatch"):
        files.give_to_group(f"{path}/.", group, False)  # the volume's own path may be a link
