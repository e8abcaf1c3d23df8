"""The files that rotation leaves beside a log: 0.log.20260102-150405, and later that with .gz.

Everything here blocks.
"""

import calendar
import posixpath
import re
import time

from nodeagent.host.seam import Files

GZIP = ".gz"

_STAMP = "%Y%m%d-%H%M%S"


def relatives(files: Files, log_path: str) -> list[str]:
    """Every path that is derived from the log's."""
    return [path for path in _neighbours(files, log_path) if path.startswith(f"{log_path}.")]


def rotations(files: Files, log_path: str) -> list[str]:
    """Oldest first, and without .gz whether or not they are compressed."""
    plain = {path.removesuffix(GZIP) for path in relatives(files, log_path)}
    return sorted(path for path in plain if _time_of(path, log_path) is not None)


def rotate(files: Files, log_path: str, max_files: int, now: float) -> str:
    """Make room, and rename the log. Returns its new path."""
    earlier = rotations(files, log_path)
    # Names must sort by age, through several rotations in a second and a clock that is set back.
    latest = _time_of(earlier[-1], log_path) if earlier else None
    path = f"{log_path}.{time.strftime(_STAMP, time.gmtime(max(now, (latest or 0) + 1)))}"
    for old in earlier[: max(len(earlier) - (max_files - 2), 0)]:
        files.remove(old)
        files.remove(old + GZIP)
    files.rename(log_path, path)
    return path


def undo_rotation(files: Files, log_path: str, path: str) -> None:
    if files.info(log_path) is None and files.info(path):
        files.rename(path, log_path)


def compress_older(files: Files, log_path: str) -> None:
    """All but the newest, which the runtime may not have finished with. Run one of these at a time."""
    for path in _neighbours(files, log_path):
        if path.endswith(".tmp"):
            files.remove(path)  # from a compression that was killed
    for path in rotations(files, log_path)[:-1]:
        try:
            files.compress(path, path + GZIP)
        except FileNotFoundError:
            continue  # done already
        was_removed_meanwhile = files.info(path) is None
        files.remove(path + GZIP if was_removed_meanwhile else path)


def _neighbours(files: Files, log_path: str) -> list[str]:
    folder = posixpath.dirname(log_path)
    try:
        return [f"{folder}/{name}" for name in files.names(folder)]
    except FileNotFoundError:
        return []


def _time_of(path: str, log_path: str) -> int | None:
    parts = re.fullmatch(r"\.(\d{4})(\d\d)(\d\d)-(\d\d)(\d\d)(\d\d)", path.removeprefix(log_path))
    try:
        return calendar.timegm(tuple(map(int, parts.groups()))) if parts else None
    except ValueError:
        return None
