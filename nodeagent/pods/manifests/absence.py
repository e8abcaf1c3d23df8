"""Tells a manifest directory that someone has taken away from one whose disk is not mounted. Blocks."""

import posixpath

from nodeagent.host.seam import Files


def parent_inode(files: Files, path: str) -> int | None:
    parent = files.info(posixpath.dirname(path))
    return parent.inode if parent else None


def may_be_unmounted(files: Files, path: str, inode: int | None) -> bool:
    """Of a directory that is not there. `inode` is its parent's when it last was, if we saw that."""
    nearest = path
    while files.info(nearest, follow=False) is None:
        nearest = posixpath.dirname(nearest) or "."
    if (found := files.info(nearest)) is None:
        return True  # a link that leads nowhere
    is_same_parent = nearest == posixpath.dirname(path) and found.inode == inode
    # Without its disk, a mount point is an empty directory.
    return found.kind == "directory" and nearest != path and not is_same_parent and not files.names(nearest)
