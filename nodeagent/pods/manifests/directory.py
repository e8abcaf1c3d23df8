"""Reads what staticPodPath holds at one moment. A file that does not answer holds up no other for long."""

import asyncio
import hashlib
import logging
import posixpath
import re
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress

from msgspec import Struct

from nodeagent.documents import MAX_BYTES, parse_first_document
from nodeagent.host.path_guard import progress
from nodeagent.host.seam import Files, Host, PathHung
from nodeagent.model.pod import Pod
from nodeagent.model.problem import Problem, Refusal
from nodeagent.pods.manifests.decode import SEEN_ANNOTATION, read_static_pod, with_uid
from nodeagent.pods.manifests.fields import NO_GATES, Gates

log = logging.getLogger(__name__)

_AT_ONCE = 8  # each file that is being read takes a thread
_HIDDEN_MANIFEST = re.compile(r"\.[^#_].*\.(yaml|yml|json)")  # not an editor's lock or a macOS companion
_BACKUP = re.compile(
    r"~$|^#.*#$|\.(yaml|yml|json)[-._](?!(yaml|yml|json)$)"
    r"|[-._](bak|backup|old|orig|save|tmp|sw[a-p])(\.(yaml|yml|json))?$"
    r"|[ (]copy( \d+)?\)?\.(yaml|yml|json)$",
    re.IGNORECASE,
)


class ManifestFile(Struct, frozen=True):
    """One file: its pod and the warnings, or why it has none."""

    pod: Pod | None = None
    problems: tuple[Problem, ...] = ()
    rejected: bool = False
    digest: bytes = b""


def is_backup(path: str) -> bool:
    return bool(_BACKUP.search(posixpath.basename(path)))


def is_read_alone(name: str) -> bool:
    """Whether a change of this entry can be judged without listing the directory."""
    return name.isprintable() and "\\" not in name and not _HIDDEN_MANIFEST.fullmatch(name)


class Scan(Struct, frozen=True):
    files: Files
    host: Host
    node_name: str
    now: str
    earlier: Mapping[str, ManifestFile]  # by path; a file whose content is the same is not parsed again
    first_seen: Callable[[str], str]  # from a UID
    unwatched: set[str]  # it adds the files that may change with no event: links, and those it cannot read
    adopted_uids: Mapping[str, str] = {}  # from the UID of a manifest's content to that which its pod keeps
    gates: Gates = NO_GATES

    async def read(self, path: str) -> dict[str, ManifestFile] | None:
        """By path. None if nothing is at `path`; OSError if it cannot be listed."""
        names = await self.host.offload_at(path, self._names, path)
        if names is None:
            return await self._read_each([path]) or None
        return await self.read_entries(path, names)

    async def read_entries(self, path: str, names: Iterable[str]) -> dict[str, ManifestFile]:
        """A name for which `is_read_alone` is false is taken to exist."""
        readings, files = {}, []
        for name in names:
            file = posixpath.join(path, name if name.isprintable() else ascii(name)[1:-1])
            if name.startswith("."):
                if _HIDDEN_MANIFEST.fullmatch(name):
                    readings[file] = _skipped(file, "hidden files are skipped", "Rename it to run it.")
            elif not name.isprintable():
                readings[file] = _rejected(file, "the file's name is not printable text", "Rename it.")
            else:
                files.append(file)
        # Most looks find nothing new, and one call will do for those. If it hangs, the next shows on what.
        if known := [file for file in files if file in self.earlier and self.earlier[file].digest]:
            with suppress(PathHung):
                readings |= await self.host.offload_at(f"{path}/*", self._unchanged, known)
        readings |= await self._read_each(file for file in files if file not in readings)
        return dict(sorted(readings.items()))

    def _names(self, path: str) -> list[str] | None:
        info = self.files.info(path)
        return self.files.names(path) if info and info.kind == "directory" else None

    def _unchanged(self, paths: list[str]) -> dict[str, ManifestFile]:
        """Of the plain files: a link may lead anywhere."""
        unchanged = {}
        for path in paths:
            progress()
            with suppress(OSError):  # it comes up again when the file is read alone
                info = self.files.info(path, follow=False)
                is_plain = info is not None and info.kind == "file" and info.size <= MAX_BYTES
                if is_plain and _digest(self.files.read(path, MAX_BYTES + 1)) == self.earlier[path].digest:
                    unchanged[path] = self.earlier[path]
        return unchanged

    async def _read_each(self, paths: Iterable[str]) -> dict[str, ManifestFile]:
        readings, turns = {}, asyncio.Semaphore(_AT_ONCE)

        async def read(path: str) -> None:
            async with turns:
                if reading := await self._read_entry(path):
                    readings[path] = reading

        async with asyncio.TaskGroup() as tasks:
            for path in paths:
                tasks.create_task(read(path), name="read-manifest")
        return readings

    async def _read_entry(self, path: str) -> ManifestFile | None:
        try:
            content = await self.host.offload_at(path, self._content, path)
        except FileNotFoundError:
            return None
        except OSError as error:
            self.unwatched.add(path)
            return _rejected(
                path, f"cannot read it: {error.strerror or error}", "Check the file and its disk."
            )
        if not isinstance(content, bytes):
            return content
        digest, earlier = _digest(content), self.earlier.get(path)
        if earlier and earlier.digest == digest:
            return earlier
        return await self.host.offload(self._parse, path, content, digest)

    def _content(self, path: str) -> bytes | ManifestFile | None:
        """Or why it has none."""
        info = self.files.info(path, follow=False)
        if info is None:
            return None
        if info.kind == "link":
            self.unwatched.add(path)
            info = self.files.info(path)
        if info is None:
            return _rejected(path, "the link leads nowhere", "Repair or remove it.")
        if info.kind == "directory":
            return _skipped(path, "subdirectories are not read", "Move its manifests up to run them.")
        if info.kind != "file":
            return _rejected(path, "not a regular file", "Move it out of the manifest directory.")
        if info.size > MAX_BYTES:
            message = f"the file is larger than {MAX_BYTES >> 20} MiB"
            return _rejected(path, message, "Move it out, or put its data in a hostPath volume.")
        return self.files.read(path, MAX_BYTES + 1)

    def _parse(self, path: str, data: bytes, digest: bytes) -> ManifestFile:
        try:
            document = parse_first_document(data, path)
            pod, problems = read_static_pod(document, path, self.node_name, self.now, gates=self.gates)
            uid = self.adopted_uids.get(pod.uid, pod.uid)
            if seen := self.first_seen(uid):
                pod, _ = read_static_pod(document, path, self.node_name, seen, gates=self.gates)
            pod = pod if uid == pod.uid else with_uid(pod, uid)
        except Refusal as refusal:
            return ManifestFile(None, refusal.problems, True, digest)
        except Exception as error:  # one file must not take the other pods' source down
            log.exception("cannot decode %s", path)
            problem = Problem(f"cannot decode it: {error!r}", "Report this as a bug.", path)
            return ManifestFile(None, (problem,), True, digest)
        if line := document.next_document_line:
            remedy = "Put each pod in a file of its own."
            problems += (Problem("only the first document of a file is read", remedy, path, line),)
        return ManifestFile(pod, problems, False, digest)


def seen_at(pod: Pod) -> str:
    return pod.metadata.annotations.get(SEEN_ANNOTATION, "")


def _digest(content: bytes) -> bytes:
    """Content, not times: two writes within one tick of the kernel's clock leave the same time."""
    return hashlib.sha256(content).digest()


def _rejected(path: str, message: str, remedy: str) -> ManifestFile:
    return ManifestFile(problems=(Problem(message, remedy, path),), rejected=True)


def _skipped(path: str, message: str, remedy: str) -> ManifestFile:
    return ManifestFile(problems=(Problem(message, remedy, path),))


def parent_inode(files: Files, path: str) -> int | None:
    parent = files.info(posixpath.dirname(path))
    return parent.inode if parent else None


def may_be_unmounted(files: Files, path: str, inode: int | None) -> bool:
    """Whether a directory that is not there may lack only its disk. Blocks.

    `inode` is its parent's when it last was, if we saw that.
    """
    nearest = path
    while files.info(nearest, follow=False) is None:
        nearest = posixpath.dirname(nearest) or "."
    if (found := files.info(nearest)) is None:
        return True  # a link that leads nowhere
    is_same_parent = nearest == posixpath.dirname(path) and found.inode == inode
    # Without its disk, a mount point is an empty directory.
    return found.kind == "directory" and nearest != path and not is_same_parent and not files.names(nearest)
