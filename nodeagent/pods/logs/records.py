"""The CRI log format: "<RFC 3339 time> <stdout|stderr> <P|F> <text>". P: the line goes on. No I/O."""

import functools
import re
from datetime import datetime

_HEADER = (
    rb"^(\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d)(?:\.(\d{1,9}))?(Z|[-+]\d\d:\d\d) "
    rb"(?:stdout|stderr) ([PF])(?::[^ \n]*)? "
)
HEADER = re.compile(_HEADER)
_RECORD = re.compile(_HEADER + rb"(.*)\n", re.MULTILINE)
_TAG = re.compile(_HEADER.replace(b"(\\d", b"(?:\\d").replace(b"(Z", b"(?:Z"), re.MULTILINE)


def tags(block: bytes) -> list[bytes]:
    """P or F for each record that is not damaged."""
    return _TAG.findall(block)


class Renderer:
    """Turns blocks of whole records into what the container wrote. Damaged records are left out."""

    def __init__(self, skip_lines: int = 0, since: float | None = None, timestamps: bool = False) -> None:
        self._skip_lines = skip_lines
        self._since = since
        self._timestamps = timestamps
        self._at_line_start = True

    def render(self, block: bytes) -> bytes:
        if self._skip_lines and (lines := tags(block).count(b"F")) < self._skip_lines:
            self._skip_lines -= lines
            return b""
        pieces = []
        for second, fraction, zone, tag, text in _RECORD.findall(block):
            ends_line = tag == b"F"
            if self._skip_lines:
                self._skip_lines -= ends_line
                continue
            if self._since is not None and _epoch(second + zone) + float(b"0." + fraction) < self._since:
                continue
            if self._timestamps and self._at_line_start:
                pieces.append(b"%s.%s%s " % (second, fraction.ljust(9, b"0"), zone))
            pieces.append(text + b"\n" if ends_line else text)
            self._at_line_start = ends_line
        return b"".join(pieces)


@functools.lru_cache(maxsize=1)
def _epoch(time: bytes) -> float:
    try:
        return datetime.fromisoformat(time.decode()).timestamp()
    except ValueError:
        return 0.0
