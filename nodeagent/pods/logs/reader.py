"""Reads a container's log through all its files, in bounded memory. Everything here blocks."""

import contextlib
import errno
import io
import logging
import zlib
from collections import deque
from typing import IO, Self, cast

from msgspec import Struct

from nodeagent.host.path_guard import progress
from nodeagent.host.seam import Files
from nodeagent.pods.logs.records import HEADER, Renderer, tags
from nodeagent.pods.logs.rotated import GZIP, rotations

BLOCK = 128 << 10

_HEAD = 256
_USUAL_RECORD = 512  # bytes; a generous guess, for how far back a tail begins
_OPEN_ATTEMPTS = 20

log = logging.getLogger(__name__)


class Query(Struct, frozen=True):
    tail_lines: int | None = None
    since: float | None = None
    timestamps: bool = False
    follow: bool = False


class _Segment:
    """One file. It is held open, so rotation, compression and removal do not disturb it."""

    def __init__(self, files: Files, path: str) -> None:
        self.path = path
        self.end: int | None = None
        self._pending = b""
        self._start = b""  # of what has been read
        self._is_damaged = False
        self._file: IO[bytes]
        try:
            self.inode = info.inode if (info := files.info(path)) else 0
            self._file = self._raw = files.open(path)
        except FileNotFoundError:
            import gzip

            self._raw = files.open(path + GZIP)
            self._file = cast(IO[bytes], gzip.GzipFile(fileobj=self._raw))

    def close(self) -> None:
        self._raw.close()

    def stop_at_present_end(self) -> None:
        if self._file is self._raw:
            self.end = self._file.seek(0, io.SEEK_END)
            self._file.seek(0)

    def start_over_if_truncated(self) -> None:
        """It may have grown past our place again since, but then it starts with another time."""
        position = self._file.tell()
        size = self._file.seek(0, io.SEEK_END)  # which also drops what is buffered
        self._file.seek(position)
        if size < position or (size > position and not self.head().startswith(self._start)):
            self._rewind()

    def _rewind(self, position: int = 0) -> None:
        """Within a record, the rest of it counts as damaged."""
        self._start, self._pending = (self.head(), b"?") if position else (b"", b"")
        self._file.seek(position)

    def head(self) -> bytes:
        """It starts with a time in nanoseconds, so it tells files apart even when one is compressed."""
        position = self._file.tell()
        self._file.seek(0)
        head = self._read(_HEAD)
        self._file.seek(position)
        return head

    def go_to_tail(self, lines: int) -> tuple[int, bytes]:
        """Skips to where more than so many lines follow, or to the start.

        Returns how many lines end from there on, and the tag of the last record.
        """
        end = 0 if self._file is not self._raw else self.end or self._file.seek(0, io.SEEK_END)
        span = min(BLOCK, _USUAL_RECORD * (lines + 2))
        while True:
            self._rewind(position := max(end - span, 0))
            count, last = 0, b""
            while (block := self.next_block()) is not None:
                if found := tags(block):
                    count, last = count + found.count(b"F"), found[-1]
            if count > lines or not position:
                self._rewind(position)
                return count, last
            span *= 4

    def next_block(self) -> bytes | None:
        """Whole records, or None at the end."""
        progress()
        data = self._read(BLOCK if self.end is None else min(BLOCK, self.end - self._file.tell()))
        if not data:
            return None
        if self._file.tell() - len(data) == len(self._start):
            self._start += data[: _HEAD - len(self._start)]
        block, newline, self._pending = (self._pending + data).rpartition(b"\n")
        return block + newline + (self._split_long_record() if len(self._pending) > BLOCK else b"")

    def _split_long_record(self) -> bytes:
        record, header = self._pending, HEADER.match(self._pending)
        if header is None:
            self._pending = b"?"  # so that the rest of it is damaged too
            return b""
        self._pending = header[0]
        return b"%sP %s\n" % (record[: header.start(4)], record[header.end() :])

    def _read(self, size: int) -> bytes:
        if self._file is self._raw:
            return self._file.read(size)
        try:
            return cast(io.BufferedIOBase, self._file).read1(size)
        except (EOFError, zlib.error, OSError) as error:
            if not self._is_damaged:
                self._is_damaged = True
                log.warning("%s%s is damaged, so the rest of it is left out: %s", self.path, GZIP, error)
            return b""  # a damaged archive ends early, and the later files still count


class LogReader:
    def __init__(self, files: Files, log_path: str, query: Query) -> None:
        """FileNotFoundError if the log has no files."""
        self._files = files
        self.path = log_path
        self._query = query
        self._renderer: Renderer | None = None
        self.last_seen = files.info(log_path)  # the live file, before the latest round of reading
        self._passed = ""  # the newest rotation that is older than our last segment
        self._segments = deque(self._open_newer())
        if not self._segments:
            raise FileNotFoundError(errno.ENOENT, "No such file or directory", log_path)
        self._take_note()
        if not query.follow:
            self._segments[-1].stop_at_present_end()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        for segment in tuple(self._segments):
            segment.close()

    @property
    def follows(self) -> bool:
        return self._query.follow

    @property
    def spans_a_rotation(self) -> bool:
        return len(self._segments) > 1

    def read(self) -> bytes | None:
        """The next piece of text, which may be empty. None at the end of the files that are open."""
        if self._renderer is None:
            self._renderer = Renderer(self._lines_to_skip(), self._query.since, self._query.timestamps)
        while (block := self._segments[0].next_block()) is None:
            if len(self._segments) == 1:
                return None
            self._segments.popleft().close()
        return self._renderer.render(block)

    def catch_up(self) -> None:
        """Open the files that rotation has made since, or that have taken the log's place."""
        self.last_seen = self._files.info(self.path)
        if not self._newer_rotations():
            self._follow_the_live_file()
            return
        newer = self._open_newer()
        # Until the runtime has reopened the log, it writes to the file that we hold.
        if len(newer) < 2:
            for segment in newer:
                segment.close()
            return
        ours = newer[0].head()
        if ours and self._segments[-1].head().startswith(ours):
            self._passed = newer[0].path
            newer.pop(0).close()
        self._segments += newer
        self._take_note()

    def _follow_the_live_file(self) -> None:
        held, live = self._segments[-1], self.last_seen
        if live and live.inode == held.inode:
            held.start_over_if_truncated()
        elif live and live.size:  # until then the runtime may be writing to the file that we hold
            with contextlib.suppress(FileNotFoundError):  # it has gone again
                segment = _Segment(self._files, self.path)
                if self._newer_rotations():
                    segment.close()  # a rotation came in between, which the next round follows
                else:
                    self._segments.append(segment)

    def _take_note(self) -> None:
        paths = [segment.path for segment in list(self._segments)[:-1] if segment.path != self.path]
        self._passed = max([self._passed, *paths])

    def _newer_rotations(self) -> list[str]:
        return [path for path in rotations(self._files, self.path) if path > self._passed]

    def _open_newer(self) -> list[_Segment]:
        """With the live file, as they all were at one moment."""
        for _ in range(_OPEN_ATTEMPTS):
            with contextlib.ExitStack() as on_failure:
                paths, segments = self._newer_rotations(), []
                for path in (*paths, self.path):
                    with contextlib.suppress(FileNotFoundError):
                        segments.append(_Segment(self._files, path))
                        on_failure.callback(segments[-1].close)
                if self._newer_rotations()[-1:] == paths[-1:]:
                    on_failure.pop_all()
                    return segments
        raise OSError(errno.EAGAIN, "The log is rotated faster than it can be opened", self.path)

    def _lines_to_skip(self) -> int:
        """Drops the files that lie before the tail, and says how far into the rest it starts."""
        wanted = self._query.tail_lines
        if wanted is None:
            return 0
        lines, last_tag, needed = 0, b"", 0
        for segment in reversed(self._segments):
            count, tag = segment.go_to_tail(wanted - lines)
            is_unfinished = not last_tag and tag == b"P"
            lines, last_tag, needed = lines + count + is_unfinished, last_tag or tag, needed + 1
            if lines > wanted:  # one more, since the first wanted line may begin in an earlier file
                break
        while len(self._segments) > needed:
            self._segments.popleft().close()
        return max(lines - wanted, 0)
