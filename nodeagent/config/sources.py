"""Finds and reads the files: --config, and the drop-ins in the kubelet's order."""

import itertools
import os
import re
import stat
from collections.abc import Iterator

from msgspec import Struct, field

from nodeagent.config.spelling import printable, quoted
from nodeagent.config.values import Origin
from nodeagent.config.warnings import WarningName
from nodeagent.documents import MAX_BYTES, Document, KeyPath, parse_first_document
from nodeagent.model.problem import NamedWarning, Problem, Refusal

HEADER = {"apiVersion": "kubelet.config.k8s.io/v1beta1", "kind": "KubeletConfiguration"}

_HEADER_LINES = " and ".join(f"'{key}: {value}'" for key, value in HEADER.items())
_MEANT_AS_DROP_IN = re.compile(r".*\.(ya?ml|json|conf|config|cfg|conf\.txt)\s*", re.IGNORECASE)


class Skipped(Struct, frozen=True):
    path: str
    reason: str


class DropInListing(Struct):
    drop_ins: list[str] = field(default_factory=list)
    skipped: list[Skipped] = field(default_factory=list)
    warnings: list[NamedWarning] = field(default_factory=list)


class File(Struct, frozen=True):
    path: str
    document: Document
    is_drop_in: bool

    def origin(self, path: KeyPath) -> Origin:
        return Origin(self.path, self.document.line(path))


def list_drop_ins(directory: str) -> DropInListing:
    """Depth first, each directory sorted by bytes, links to directories not entered."""
    listing = DropInListing()
    pending = [directory] if directory else []
    while pending:
        path = pending.pop()
        try:
            if stat.S_ISDIR(os.lstat(path).st_mode):
                entries = [os.path.join(path, name) for name in sorted(os.listdir(path), key=os.fsencode)]
                listing.warnings.extend(map(WarningName.DROP_IN_ORDER.of, _order_warnings(entries)))
                pending.extend(reversed(entries))
            else:
                _classify(path, directory, listing)
        except OSError as error:
            missing = isinstance(error, FileNotFoundError)
            remedy = "Create the directory, or correct --config-dir." if missing else ""
            raise Refusal(_about(path, f"cannot read the drop-ins: {error.strerror}", remedy)) from None
    return listing


def read_file(path: str, *, is_drop_in: bool) -> File:
    document = parse_first_document(_read(path, is_drop_in), printable(path), merge_json_repeats=True)
    file = File(path, document, is_drop_in)
    problems = list(_check_header(file))
    if is_drop_in:
        problems.extend(_repeated_keys(file, "a drop-in may not do that"))
    if problems:
        raise Refusal(*problems)
    return file


def syntax_warnings(file: File) -> Iterator[NamedWarning]:
    yield from map(WarningName.DUPLICATE_KEY.of, _repeated_keys(file, "the later one wins"))
    if line := file.document.next_document_line:
        message = "only the first YAML document of a file is read, so everything from here on is ignored"
        problem = Origin(file.path, line).problem((), message, "Move it to a drop-in of its own.")
        yield WarningName.EXTRA_DOCUMENT.of(problem)


def _about(path: str, message: str, remedy: str = "") -> Problem:
    return Problem(message, remedy, printable(path))


def _classify(path: str, directory: str, listing: DropInListing) -> None:
    name = os.path.basename(path)
    # A mounted ConfigMap keeps its own entries under names that start with two dots.
    hidden = [part for part in path.removeprefix(directory).split("/") if re.match(r"\.(?!\.)", part)]
    remedy = ""
    if name.endswith(".conf"):
        listing.drop_ins.append(path)
        if hidden:
            message = "this drop-in is hidden, but is read like any other"
            problem = _about(path, message, "To turn it off, give it another ending.")
            listing.warnings.append(WarningName.HIDDEN_DROP_IN.of(problem))
        return
    if os.path.isdir(path):
        reason = "a link to a directory is not entered"
        if path == directory:
            remedy = f"End the flag with a slash: --config-dir={printable(path)}/"
        elif not name.startswith(".."):
            remedy = "Link to each file instead, or move the directory here."
    else:
        reason = "its name does not end in .conf"
        if path == directory or (_MEANT_AS_DROP_IN.fullmatch(name) and not hidden):
            remedy = f"Rename it to {printable(os.path.splitext(name)[0].removesuffix('.conf'))}.conf."
    listing.skipped.append(Skipped(path, reason))
    if remedy:
        listing.warnings.append(WarningName.SKIPPED_FILE.of(_about(path, f"skipped: {reason}", remedy)))


def _order_warnings(entries: list[str]) -> Iterator[Problem]:
    numbered = [
        (found[0], path)
        for path in entries
        if (found := re.match("[0-9]+", os.path.basename(path)))
        and (path.endswith(".conf") or os.path.isdir(path))
    ]
    for (earlier_number, earlier), (number, path) in itertools.pairwise(numbered):
        if int(number) < int(earlier_number):
            padded = number.zfill(len(earlier_number)) + os.path.basename(path).removeprefix(number)
            overridden = printable(os.path.basename(earlier))
            yield _about(
                path,
                f"names sort by bytes, so this is read after {overridden} and overrides it",
                f"Give every number the same width, as in {printable(padded)}.",
            )


def _read(path: str, is_drop_in: bool) -> bytes:
    try:
        if is_drop_in and not stat.S_ISREG(os.stat(path).st_mode):
            raise Refusal(_about(path, "a drop-in must be a regular file, or a link to one", "Remove it."))
        with open(path, "rb") as file:
            return file.read(MAX_BYTES + 1)
    except OSError as error:
        if isinstance(error, FileNotFoundError) and os.path.islink(path):
            message = f"the link's target, {printable(os.readlink(path))}, does not exist"
            raise Refusal(_about(path, message, "Restore the target, or remove the link.")) from None
        remedy = "For a directory, use --config-dir." if isinstance(error, IsADirectoryError) else ""
        raise Refusal(_about(path, f"cannot read the file: {error.strerror}", remedy)) from None


def _check_header(file: File) -> Iterator[Problem]:
    content = file.document.value
    if isinstance(content, str) and content.startswith(("//", "/*")):
        yield file.origin(()).problem((), "neither JSON nor YAML has comments of this form", "Remove it.")
        return
    if not isinstance(content, dict):
        found = "is empty or holds only comments" if content is None else "is not a mapping of fields"
        yield file.origin(()).problem(
            (), f"the file {found}", f"Start it with {_HEADER_LINES}, or remove it."
        )
        return
    given = {key: content[key] for key in HEADER if key in content}
    if not file.is_drop_in:
        given = {
            key: value for key in HEADER for name, value in content.items() if name.lower() == key.lower()
        }
    if missing := [key for key in HEADER if key not in given]:
        message = f"the file has no {' and no '.join(missing)}"
        yield file.origin(()).problem((), message, f"Every file needs {_HEADER_LINES}.")
    for key, value in given.items():
        if value != HEADER[key]:
            message = f"{quoted(value)} is not supported"
            yield file.origin((key,)).problem((key,), message, f"Write '{key}: {HEADER[key]}'.")


def _repeated_keys(file: File, consequence: str) -> Iterator[Problem]:
    for path, line in file.document.duplicates:
        yield Origin(file.path, line).problem(path, f"the key is given twice, and {consequence}", "Keep one.")
    for path, line in file.document.merge_clashes:
        message = f"the key is set here and through <<, and {consequence}"
        yield Origin(file.path, line).problem(path, message, "Write the mapping out, without <<.")
