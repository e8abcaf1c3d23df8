"""HTTP/2's form of headers (RFC 7541), as far as a probe needs: status, location and content-length."""

import functools
import io
from collections.abc import Iterable

from nodeagent.host.probe_stream import malformed

Field = tuple[bytes, bytes]

_STATIC_ENTRIES = 61
_STATIC: dict[int, Field] = {
    **{8 + i: (b":status", status) for i, status in enumerate(b"200 204 206 304 400 404 500".split())},
    28: (b"content-length", b""),
    46: (b"location", b""),
}
_WANTED = {name for name, _ in _STATIC.values()}
_LONGEST_DECODED = 1 << 16  # decoding goes bit by bit
# The Huffman code is canonical, so it follows from the length of each byte's code: "a" is 5 bits, "b" 6...
_CODE_LENGTHS = (
    "isxxxxxxxtzxxzxxxxxxxxzxxxxxxxxxbffhibdgffdgdbbbaaabbbbbbbcdkbhfibccccccccccccccccccccccdcdioijb"
    "kabababbbaccbbbabcbaabccccckgjixprpprrrsrssssststtrstssssqrsrsstrqprrssqsrrtqrssqqrqsrssprrrsrrs"
    "vvporsruvvvwwvtuoqvwwvwtqqvvxwwwptpqrqqsrruuttvsvwvvwwwwwxwwwwwv"
)


def encode_fields(fields: Iterable[tuple[str, str]]) -> bytes:
    """Each as a plain literal."""
    return b"".join(b"\0" + _literal(name) + _literal(value) for name, value in fields)


def decode_fields(block: bytes, table: list[Field]) -> list[Field]:
    """`table` is the connection's, oldest first. It need not shrink: indexes count from the newest."""
    source, fields = io.BytesIO(block), []
    try:
        while first := source.read(1):
            if first[0] & 0x80:
                fields.append(_entry(_integer(first[0], 7, source), table))
            elif first[0] >> 5 == 1:  # the table's new size
                _integer(first[0], 5, source)
            else:
                is_kept = first[0] & 0x40
                index = _integer(first[0], 6 if is_kept else 4, source)
                name = _entry(index, table)[0] if index else _string(source, True)
                fields.append((name, _string(source, name in _WANTED)))
                table += fields[-1:] if is_kept else ()
    except IndexError:
        raise malformed("the headers of the HTTP/2 answer cannot be read") from None
    return [field for field in fields if field[0] in _WANTED]


def _literal(text: str) -> bytes:
    data = text.encode(errors="surrogateescape")
    length, rest = [min(len(data), 0x7F)], len(data) - 0x7F
    while rest >= 0x80:
        length.append(rest & 0x7F | 0x80)
        rest >>= 7
    return bytes([*length, rest] if rest >= 0 else length) + data


def _entry(index: int, table: list[Field]) -> Field:
    return table[_STATIC_ENTRIES - index] if index > _STATIC_ENTRIES else _STATIC.get(index, (b"", b""))


def _integer(first: int, bits: int, source: io.BytesIO) -> int:
    full = (1 << bits) - 1
    if (number := first & full) < full:
        return number
    for shift in range(0, 35, 7):
        number += ((byte := source.read(1)[0]) & 0x7F) << shift
        if byte < 0x80:
            return number
    raise IndexError


def _string(source: io.BytesIO, wanted: bool) -> bytes:
    length = _integer(first := source.read(1)[0], 7, source)
    if len(data := source.read(length)) < length or (wanted and length > _LONGEST_DECODED):
        raise IndexError
    if not wanted or first < 0x80:
        return data
    symbols, text, code = _symbols(), bytearray(), ""
    for bit in "".join(f"{byte:08b}" for byte in data):
        if (code := code + bit) in symbols:
            text.append(symbols[code])
            code = ""
        elif len(code) > 30:
            raise IndexError
    return bytes(text)


@functools.cache
def _symbols() -> dict[str, int]:
    symbols, code, bits = {}, -1, 5
    for letter, byte in sorted(zip(_CODE_LENGTHS, range(256), strict=True)):
        longer = ord(letter) - ord("a") + 5
        code, bits = (code + 1) << (longer - bits), longer
        symbols[f"{code:0{bits}b}"] = byte
    return symbols
