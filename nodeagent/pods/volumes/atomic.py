"""Fills a volume with files that all change at once.

    name -> ..data/name        ..data -> ..2026_01_31_12_00_00.123456789/

Readers go through `..data`, so replacing that one link publishes a whole new set.
"""

import posixpath
import stat
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime

from msgspec import Struct

from nodeagent.host.seam import Files
from nodeagent.pods.context import PodContext, check_stays_inside

DATA = "..data"
_DRAFT = "..draft"


class FileProjection(Struct, frozen=True):
    data: bytes
    mode: int
    owner: int | None = None


Payload = dict[str, FileProjection]  # by path within the volume


def is_published(files: Files, volume: str) -> bool:
    return files.info(f"{volume}/{DATA}") is not None


def publish(context: PodContext, name: str, volume: str, payload: Payload) -> None:
    """Rewrites nothing if the content is the same, and finishes whatever an interrupted call left."""
    files = context.host.files
    payload = {_checked(path): content for path, content in payload.items()}
    current = files.link_target(f"{volume}/{DATA}") if is_published(files, volume) else ""
    visible = {path.partition("/")[0] for path in payload}
    if not current or _data(published(files, volume)) != _data(payload):
        current = _write_version(files, volume, payload)
        # A container that starts just after the swap needs those that lie among the files.
        for point in _nested_mount_points(context, name):
            is_inner = point.partition("/")[0] in visible
            _make_missing(files, f"{volume}/{current}" if is_inner else volume, [point])
        context.apply_fs_group(volume, read_only=True)
        files.link(current, f"{volume}/{DATA}")
    _prune(files, volume, current, visible)
    finish(context, name, volume)


def finish(context: PodContext, name: str, volume: str) -> None:
    """Adds the links and mount points of what is published. A kill may have come just after the swap."""
    files = context.host.files
    for entry in sorted({*files.names(f"{volume}/{DATA}")} - {*files.names(volume)}):
        files.link(f"{DATA}/{entry}", f"{volume}/{entry}")
    _make_missing(files, volume, _nested_mount_points(context, name))


def published(files: Files, volume: str) -> Payload:
    return dict(_read_tree(files, f"{volume}/{DATA}"))


def write_files(files: Files, folder: str, payload: Payload) -> None:
    for path, content in payload.items():
        files.make_directory(posixpath.dirname(f"{folder}/{path}"))
        files.write(f"{folder}/{path}", content.data, content.mode)
        if content.owner is not None:
            files.give_to_user(f"{folder}/{path}", content.owner)


def _data(payload: Payload) -> dict[str, bytes]:
    return {path: content.data for path, content in payload.items()}


def _make_missing(files: Files, folder: str, paths: Iterable[str]) -> None:
    for path in paths:
        if files.info(f"{folder}/{path}") is None:
            around = files.info(folder)  # under fsGroup it hands its group down
            files.make_directory(f"{folder}/{path}", 0o755 | (around.mode & stat.S_ISGID if around else 0))


def _checked(path: str) -> str:
    check_stays_inside(path, "the item's path")
    clean = posixpath.normpath(path)
    if clean == "." or clean.startswith(".."):
        raise ValueError(f"the item's path is {path!r}; write a file name that does not start with '..'")
    return clean


def _read_tree(files: Files, folder: str, prefix: str = "") -> Iterator[tuple[str, FileProjection]]:
    for name in files.names(folder):
        found = files.info(f"{folder}/{name}", follow=False)
        if found and found.kind == "directory":
            yield from _read_tree(files, f"{folder}/{name}", f"{prefix}{name}/")
        elif found and found.kind == "file":
            yield prefix + name, FileProjection(files.read(f"{folder}/{name}"), found.mode, found.uid or None)


def _write_version(files: Files, volume: str, payload: Payload) -> str:
    """Returns the new folder's name: the time at which it was written."""
    draft = f"{volume}/{_DRAFT}"
    files.remove(draft)
    files.make_directory(draft)
    write_files(files, draft, payload)
    written = files.info(draft)
    moment, taken = written.modified_ns if written else 0, files.names(volume)
    while (version := _version_name(moment)) in taken:  # file times are coarse
        moment += 1
    files.rename(draft, f"{volume}/{version}")
    return version


def _version_name(nanoseconds: int) -> str:
    seconds, rest = divmod(nanoseconds, 10**9)
    return f"..{datetime.fromtimestamp(seconds, UTC):%Y_%m_%d_%H_%M_%S}.{rest:09}"


def _prune(files: Files, volume: str, current: str, visible: set[str]) -> None:
    """Drops older versions, and the links to what is no longer visible."""
    for name in sorted({*files.names(volume)} - visible - {DATA, current}):
        found = files.info(f"{volume}/{name}", follow=False)
        if name.startswith("..") or (found and found.kind == "link"):
            files.remove(f"{volume}/{name}")


def _nested_mount_points(context: PodContext, name: str) -> Iterator[str]:
    """Where containers mount things inside this volume. The runtime cannot make them: it is read-only."""
    for container in context.pod.spec.every_container():
        places = [each.place for each in container.volume_mounts]
        for mount in container.volume_mounts:
            if mount.name == name and not (mount.sub_path or mount.sub_path_expr):
                inside = f"{mount.place}/"
                yield from (place.removeprefix(inside) for place in places if place.startswith(inside))
