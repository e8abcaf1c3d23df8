"""From a file's bytes to its documents."""

import codecs
from collections.abc import Iterator
from contextlib import contextmanager

from msgspec.structs import replace

from nodeagent.documents.json_tokens import scan_json
from nodeagent.documents.tokens import Kind, Malformed, Token
from nodeagent.documents.tree import Document, TreeBuilder
from nodeagent.documents.yaml_tokens import scan_yaml
from nodeagent.model.problem import Problem, Refusal

MAX_BYTES = 10 << 20

_SAVE_AS_UTF8 = "Save the file as UTF-8."


def parse_documents(data: bytes, source: str) -> list[Document]:
    """Every document that is not empty. Raises Refusal, naming `source`, the line and the cause."""
    with _refusing(source):
        tokens = _scan(data)
        builder = TreeBuilder(tokens)
        documents = [builder.document(first) for first in tokens]
    return [document for document in documents if document.value is not None]


def parse_first_document(data: bytes, source: str, *, merge_json_repeats: bool = False) -> Document:
    """The first document, whose value is None if it is empty. Later ones may be malformed.

    With `merge_json_repeats`, a mapping that JSON gives twice is the two merged, as Go decodes it.
    """
    with _refusing(source):
        tokens = _scan(data)
        first = next(tokens, None)
        builder = TreeBuilder(tokens, merge_json_repeats and _is_json(data))
        document = builder.document(first) if first else Document(None)
    try:
        line = next((t.line for t in tokens if t.kind is not Kind.SCALAR or t.value is not None), 0)
    except Malformed as error:
        line = error.line
    return replace(document, next_document_line=line)


@contextmanager
def _refusing(source: str) -> Iterator[None]:
    try:
        yield
    except Malformed as error:
        raise Refusal(Problem(error.message, error.remedy, source, error.line)) from None


def _scan(data: bytes) -> Iterator[Token]:
    if len(data) > MAX_BYTES:
        raise Malformed(0, f"the file is larger than {MAX_BYTES >> 20} MiB")
    text = _decode(data)
    return scan_json(text) if _is_json(data) else scan_yaml(text)


def _is_json(data: bytes) -> bool:
    """As in Kubernetes, JSON behind a byte order mark is read as YAML, of which it is a subset."""
    return data.lstrip().startswith(b"{")


def _decode(data: bytes) -> str:
    if data.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
        raise Malformed(1, "the file is encoded as UTF-32", _SAVE_AS_UTF8)
    encoding = "UTF-16" if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "UTF-8"
    if encoding == "UTF-8" and data[:4].count(0) == 2:
        raise Malformed(1, "the file looks like UTF-16 without a byte order mark", _SAVE_AS_UTF8)
    try:
        return data.decode(encoding).removeprefix("\ufeff")
    except UnicodeDecodeError as error:
        line = data[: error.start].decode(encoding, "replace").count("\n") + 1
        message = f"the byte 0x{data[error.start]:02X} is not valid {encoding}"
        raise Malformed(line, message, _SAVE_AS_UTF8) from None
