"""What to do about an error of the kernel's."""

import errno

from nodeagent.host.seam import RemediedError

_NEEDS_ROOT = "run the agent as root, in the runtime's mount namespace"
_REMOUNT = "the server of its mount has gone, so mount it again"
_REMEDIES: dict[int | None, str] = {
    errno.ENOSPC: "free some space on that filesystem",
    errno.EDQUOT: "free some space on that filesystem",
    errno.EROFS: "make that filesystem writable",
    errno.EACCES: _NEEDS_ROOT,
    errno.EPERM: _NEEDS_ROOT,
    errno.EBUSY: "stop whatever still uses it",
    errno.ENOENT: "create it, or correct the path",
    errno.ENOTDIR: "a file stands where a directory is needed",
    errno.ENOTCONN: _REMOUNT,
    errno.ESTALE: _REMOUNT,
    errno.ENAMETOOLONG: "choose a shorter name",
}


def with_remedy(error: OSError) -> str:
    text = ": ".join(str(part) for part in (error.filename, error.strerror) if part) or str(error)
    remedy = None if isinstance(error, RemediedError) else _REMEDIES.get(error.errno)
    return f"{text}; {remedy}" if remedy else text
