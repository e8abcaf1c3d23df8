"""What the pod worker needs of a container's log. Everything here blocks."""

from nodeagent.host.seam import Files
from nodeagent.pods.logs.reader import LogReader, Query
from nodeagent.pods.logs.rotated import relatives


def remove_logs(files: Files, log_path: str) -> None:
    """With its rotations. Absent is fine."""
    for path in (*relatives(files, log_path), log_path):
        files.remove(path)


def log_tail(files: Files, log_path: str, lines: int, limit_bytes: int) -> bytes:
    """The last `limit_bytes` of the last `lines` that the container wrote."""
    tail = b""
    with LogReader(files, log_path, Query(tail_lines=lines)) as reader:
        while (text := reader.read()) is not None:
            tail += text
            tail = tail[max(len(tail) - limit_bytes, 0) :]
    return tail
