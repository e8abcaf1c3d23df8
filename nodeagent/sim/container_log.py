"""A simulated container's log file, in the CRI format."""

import contextlib
import posixpath
from typing import Literal

from nodeagent.host.clock import Clock
from nodeagent.model.times import rfc3339
from nodeagent.sim.files import SimFiles

PART = 16384  # a longer line is cut into parts


class ContainerLog:
    """Like an open file, it follows a rename until it is opened again."""

    def __init__(self, files: SimFiles, clock: Clock, path: str) -> None:
        self._files = files
        self._clock = clock
        self.path = path
        self._inode = 0

    def open(self) -> None:
        if self.path:
            self._files.append(self.path, b"")
            self._inode = self._inode_of(self.path)

    def write(self, line: str, stream: Literal["stdout", "stderr"] = "stdout") -> None:
        seconds, fraction = divmod(self._clock.wall(), 1)
        head = f"{rfc3339(seconds).removesuffix('Z')}.{int(fraction * 1e9):09d}Z {stream} ".encode()
        data = line.encode(errors="replace")
        *parts, last = [data[start : start + PART] for start in range(0, len(data) or 1, PART)]
        text = b"".join(head + b"P " + part + b"\n" for part in parts) + head + b"F " + last + b"\n"
        with contextlib.suppress(OSError):  # on a full disk, or in a removed file, the line is lost
            if path := self._current_path():
                self._files.append(path, text)

    def _current_path(self) -> str:
        if not self._inode:
            return ""
        folder = posixpath.dirname(self.path)
        paths = (f"{folder}/{name}" for name in self._files.names(folder))
        return next((path for path in paths if self._inode_of(path) == self._inode), "")

    def _inode_of(self, path: str) -> int:
        info = self._files.info(path)
        return info.inode if info else 0
