"""The one reader of users' YAML and JSON: the values that Kubernetes would see, and their lines."""

from nodeagent.documents.reader import MAX_BYTES, parse_documents, parse_first_document
from nodeagent.documents.tree import Document, Duplicate, KeyPath, format_path

__all__ = [
    "MAX_BYTES",
    "Document",
    "Duplicate",
    "KeyPath",
    "format_path",
    "parse_documents",
    "parse_first_document",
]
