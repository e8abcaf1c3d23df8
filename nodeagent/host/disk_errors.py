"""Errors that tell of the state of a disk, not of the path that was asked for."""

import errno

UNWRITABLE = (errno.ENOSPC, errno.EDQUOT, errno.EROFS)
