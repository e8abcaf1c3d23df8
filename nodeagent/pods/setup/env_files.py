"""Variables from a file in an emptyDir (`fileKeyRef`). A pod writes it, so no message quotes its content."""

import codecs
import io
from collections import defaultdict
from collections.abc import Iterator, Sequence

from nodeagent.host.seam import Files
from nodeagent.model.pod import FileKeyRef
from nodeagent.pods.context import PodContext
from nodeagent.pods.environment import MAX_EXPANSION
from nodeagent.pods.volumes.empty_dir import EmptyDirPlugin
from nodeagent.pods.volumes.plugin import queue_of

MAX_FILE = 1 << 20  # what lies beyond is not read
MAX_KEY = 128
MAX_VALUE = 32 << 10
MAX_LINE = (64 << 10) - 1

_BLANKS = b" \t"
_UNREADABLE = "couldn't parse env file"
_EMPTY = "an empty value counts as missing, so give it one, or set optional"


async def read_values(context: PodContext, references: Sequence[FileKeyRef]) -> dict[FileKeyRef, str]:
    """Without the optional ones that are missing. Raises ValueError, which opens with the kubelet's words."""
    by_file = defaultdict(list)
    for reference in references:
        if len(reference.key) > MAX_KEY:
            excess = f"exceeds maximum length of {MAX_KEY} characters"
            raise ValueError(f'environment variable key "{reference.key}" {excess}; shorten it')
        by_file[reference.volume_name, reference.path].append(reference)
    host = context.host
    values: dict[FileKeyRef, str] = {}
    for (volume, path), wanted in by_file.items():
        folder = _folder_of(context, volume)
        try:
            values |= await host.offload_at(queue_of(folder), _read, host.files, folder, wanted)
        except OSError as error:
            remedy = "have an init container write that file"
            raise ValueError(
                f"{_UNREADABLE}: {path} in volume {volume}: {error.strerror}; {remedy}"
            ) from error
        if sum(map(len, values.values())) > MAX_EXPANSION:
            raise ValueError(f"the variables from files hold over {MAX_EXPANSION >> 20} MiB; use fewer")
    return values


def _folder_of(context: PodContext, name: str) -> str:
    spec = context.pod.spec
    is_empty_dir = any(volume.name == name and volume.empty_dir for volume in spec.volumes)
    is_mounted = any(mount.name == name for each in spec.every_container() for mount in each.volume_mounts)
    if not (is_empty_dir and is_mounted):
        remedy = "name an emptyDir that a container mounts"
        raise ValueError(f'cannot find the volume "{name}" referenced by FileKeyRef; {remedy}')
    return context.paths.volume(EmptyDirPlugin.folder, name)


def _read(files: Files, folder: str, references: list[FileKeyRef]) -> dict[FileKeyRef, str]:
    """Of references to one file."""
    volume, path = references[0].volume_name, references[0].path
    with files.open_inside(folder, path) as file:
        content = file.read(MAX_FILE + 1)
    try:
        found = look_up(content, {reference.key.encode() for reference in references})
    except ValueError as error:
        raise ValueError(f"{_UNREADABLE}: {path} in volume {volume}: {error}{_mark(content)}") from None
    values = {}
    for reference in references:
        key = reference.key
        if value := found.get(key.encode()):
            values[reference] = _text(key, value)
        elif not reference.optional:
            hint = f"add it, or set optional{_mark(content)}" if value is None else _EMPTY
            raise ValueError(f'environment variable key "{key}" not found in file "{folder}/{path}"; {hint}')
    return values


def _mark(content: bytes) -> str:
    """As in the kubelet, a byte order mark is part of the first line."""
    if content.startswith((codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return ". The file starts with a byte order mark: save it as UTF-8 without one"
    return ""


def _text(key: str, value: bytes) -> str:
    about = f'environment variable value for key "{key}"'
    if len(value) > MAX_VALUE:
        raise ValueError(f"{about} exceeds maximum size of 32KB; let the container read the file instead")
    text = value.decode(errors="ignore")
    if "\0" in text or text.encode() != value:  # the runtime would refuse it, in words that may quote it
        raise ValueError(f"{about} is not text; let the container read the file instead")
    return text


def look_up(content: bytes, keys: set[bytes]) -> dict[bytes, bytes]:
    """The first value of each. As in the kubelet, a fault after the last of them goes unnoticed."""
    found: dict[bytes, bytes] = {}
    for number, line in _declarations(content):
        name, equals, value = map(_trimmed, line.partition(b"="))
        if not (name and equals):
            raise ValueError(f"line {number} is not NAME=value; correct it, or begin it with #")
        if name in keys:
            found.setdefault(name, value)
            if len(found) == len(keys):
                break
    return found


def _trimmed(text: bytes) -> bytes:
    """Of Unicode's spaces too."""
    return text.decode(errors="surrogateescape").strip().encode(errors="surrogateescape")


def _declarations(content: bytes) -> Iterator[tuple[int, bytes]]:
    """Each with the number of its last line. One that ends in a backslash goes on, after a space."""
    pieces: list[bytes] = []
    for number, line in _lines(content):
        if not line or line.startswith(b"#"):
            if pieces:
                raise ValueError(f"line {number} is blank or a comment, after a backslash; remove either")
            continue
        pieces.append(line.removesuffix(b"\\").rstrip(_BLANKS))
        if not line.endswith(b"\\"):
            yield number, b" ".join(pieces)
            pieces = []
    if pieces:
        raise ValueError("its last line ends in a backslash; remove that")


def _lines(content: bytes) -> Iterator[tuple[int, bytes]]:
    file = io.BytesIO(content)
    for number, line in enumerate(file, 1):
        if len(line := line.removesuffix(b"\n")) > MAX_LINE:
            raise ValueError(f"line {number} has 64 KiB or more; shorten it")
        if file.tell() > MAX_FILE:
            raise ValueError(f"only its first {MAX_FILE >> 20} MiB is read; shorten it")
        yield number, line.removesuffix(b"\r").strip(_BLANKS)
