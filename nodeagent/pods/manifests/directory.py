"""Reads what staticPodPath holds at one moment. Everything here blocks."""

import hashlib
import logging
import posixpath
import re
from collections.abc import Mapping

from msgspec import Struct

from nodeagent.documents import MAX_BYTES, parse_first_document
from nodeagent.host.seam import Files
from nodeagent.model.pod import Pod
from nodeagent.model.problem import Problem, Refusal
from nodeagent.pods.manifests.decode import SEEN_ANNOTATION, read_static_pod

log = logging.getLogger(__name__)

_HIDDEN_MANIFEST = re.compile(r"\.[^#_].*\.(yaml|yml|json)")  # not an editor's lock or a macOS companion
_BACKUP = re.compile(
    r"~$|^#.*#$|\.(yaml|yml|json)[-._](?!(yaml|yml|json)$)"
    r"|[-._](bak|backup|old|orig|save|tmp|sw[a-p])(\.(yaml|yml|json))?$"
    r"|[ (]copy( \d+)?\)?\.(yaml|yml|json)$",
    re.IGNORECASE,
)


class Reading(Struct, frozen=True):
    """One file: its pod and the warnings, or why it has none."""

    pod: Pod | None = None
    problems: tuple[Problem, ...] = ()
    rejected: bool = False
    digest: bytes = b""


def is_backup(path: str) -> bool:
    return bool(_BACKUP.search(posixpath.basename(path)))


class Scan(Struct, frozen=True):
    files: Files
    node_name: str
    now: str
    earlier: Mapping[str, Reading]  # by path; a file whose content is the same is not parsed again
    first_seen: Mapping[str, str]  # by UID

    def read(self, path: str) -> dict[str, Reading] | None:
        """By path. None if nothing is at `path`; OSError if it cannot be listed."""
        info = self.files.info(path)
        if info is None:
            return None
        if info.kind != "directory":
            reading = self._read_entry(path)
            return {path: reading} if reading else None
        readings = {}
        for name in self.files.names(path):
            file = posixpath.join(path, name if name.isprintable() else ascii(name)[1:-1])
            if name.startswith("."):
                if _HIDDEN_MANIFEST.fullmatch(name):
                    readings[file] = _skipped(file, "hidden files are skipped", "Rename it to run it.")
            elif not name.isprintable():
                readings[file] = _rejected(file, "the file's name is not printable text", "Rename it.")
            elif reading := self._read_entry(file):
                readings[file] = reading
        return readings

    def _read_entry(self, path: str) -> Reading | None:
        try:
            info = self.files.info(path)
            if info is None:
                dangling = self.files.info(path, follow=False)
                return _rejected(path, "the link leads nowhere", "Repair or remove it.") if dangling else None
            if info.kind == "directory":
                return _skipped(path, "subdirectories are not read", "Move its manifests up to run them.")
            if info.kind != "file":
                return _rejected(path, "not a regular file", "Move it out of the manifest directory.")
            if info.size > MAX_BYTES:
                message = f"the file is larger than {MAX_BYTES >> 20} MiB"
                return _rejected(path, message, "Move it out, or put its data in a hostPath volume.")
            data = self.files.read(path, MAX_BYTES + 1)
        except FileNotFoundError:
            return None
        except OSError as error:
            return _rejected(
                path, f"cannot read it: {error.strerror or error}", "Check the file and its disk."
            )
        # Content, not times: two writes within one tick of the kernel's clock leave the same time.
        digest = hashlib.sha256(data).digest()
        earlier = self.earlier.get(path)
        return earlier if earlier and earlier.digest == digest else self._parse(path, data, digest)

    def _parse(self, path: str, data: bytes, digest: bytes) -> Reading:
        try:
            document = parse_first_document(data, path)
            pod, problems = read_static_pod(document, path, self.node_name, self.now)
            if seen := self.first_seen.get(pod.uid):
                pod, _ = read_static_pod(document, path, self.node_name, seen)
        except Refusal as refusal:
            return Reading(None, refusal.problems, True, digest)
        except Exception as error:  # one file must not take the other pods' source down
            log.exception("cannot decode %s", path)
            problem = Problem(f"cannot decode it: {error!r}", "Report this as a bug.", path)
            return Reading(None, (problem,), True, digest)
        if line := document.next_document_line:
            remedy = "Put each pod in a file of its own."
            problems += (Problem("only the first document of a file is read", remedy, path, line),)
        return Reading(pod, problems, False, digest)


def seen_at(pod: Pod) -> str:
    return pod.metadata.annotations.get(SEEN_ANNOTATION, "")


def _rejected(path: str, message: str, remedy: str) -> Reading:
    return Reading(problems=(Problem(message, remedy, path),), rejected=True)


def _skipped(path: str, message: str, remedy: str) -> Reading:
    return Reading(problems=(Problem(message, remedy, path),))
