"""The Range header, read as Go's file server reads it. aiohttp knows only single ranges."""

import re
from typing import NamedTuple

from aiohttp import web

_RANGE = re.compile(r"([0-9]{1,18})\s*-\s*([0-9]{0,18})|-\s*([0-9]{1,18})")


class ByteRange(NamedTuple):
    start: int
    stop: int

    @property
    def size(self) -> int:
        return self.stop - self.start

    def of(self, total: int) -> str:
        """As Content-Range has it."""
        return f"bytes {self.start}-{self.stop - 1}/{total}"


def requested_ranges(header: str, size: int) -> list[ByteRange]:
    """Empty for the whole file. Raises the HTTP error that says why none can be served."""
    if not header:
        return []
    unit, _, listed = header.partition("=")
    asked = [_RANGE.fullmatch(text.strip()) for text in listed.split(",") if text.strip()]
    ranges = []
    for found in asked:
        if unit != "bytes" or not found or (found[2] and int(found[2]) < int(found[1])):
            raise web.HTTPRequestRangeNotSatisfiable(text="invalid range\n")
        first, last, tail = found.groups()
        start = max(size - int(tail), 0) if tail else int(first)
        if start < size:
            ranges.append(ByteRange(start, min(int(last) + 1, size) if last else size))
    if asked and size and not ranges:
        headers = {"Content-Range": f"bytes */{size}"}
        raise web.HTTPRequestRangeNotSatisfiable(text="invalid range: failed to overlap\n", headers=headers)
    return ranges if sum(each.size for each in ranges) <= size else []  # no more than the file costs
