"""Image names by the registry grammar, in which `busybox` is docker.io/library/busybox:latest."""

import re

from msgspec import Struct

DEFAULT_REGISTRY = "docker.io"
MAX_PATH = 255
MAX_REFERENCE = 1024

_LABEL = r"[a-zA-Z0-9](?:[a-zA-Z0-9-]*[a-zA-Z0-9])?"
_REGISTRY = re.compile(rf"(?:{_LABEL}(?:\.{_LABEL})*|\[[a-fA-F0-9:]+\])(?::[0-9]+)?")
_COMPONENT = r"[a-z0-9]+(?:(?:[._]|__|-+)[a-z0-9]+)*"
_PATH = re.compile(rf"{_COMPONENT}(?:/{_COMPONENT})*")
_TAG = re.compile(r"\w[\w.-]{0,127}", re.ASCII)
_DIGEST = re.compile(r"sha256:[a-f0-9]{64}|sha384:[a-f0-9]{96}|sha512:[a-f0-9]{128}")
_BARE_ID = re.compile(r"[a-f0-9]{64}")


class ImageReference(Struct, frozen=True):
    registry: str
    path: str
    tag: str  # empty if none was written
    digest: str

    @property
    def repository(self) -> str:
        return f"{self.registry}/{self.path}"

    def __str__(self) -> str:
        """The name that a runtime lists. Beside a digest a tag is only a comment."""
        if self.digest:
            return f"{self.repository}@{self.digest}"
        return f"{self.repository}:{self.tag or 'latest'}"


def parse_reference(text: str) -> ImageReference:
    """Raises ValueError, in the words that the kubelet uses."""
    if len(text) > MAX_REFERENCE:
        raise ValueError(f"reference must not be more than {MAX_REFERENCE} characters")
    if _BARE_ID.fullmatch(text):
        raise ValueError(f"invalid repository name ({text}), cannot specify 64-byte hexadecimal strings")
    registry, rest = split_registry(text)
    rest, at, digest = rest.partition("@")
    path, colon, tag = rest.partition(":")
    if path != path.lower():
        raise ValueError(f"invalid reference format: repository name ({path}) must be lowercase")
    known_registry = _REGISTRY.fullmatch(registry) or _PATH.fullmatch(registry)
    if not known_registry or not _PATH.fullmatch(path) or (colon and not _TAG.fullmatch(tag)):
        raise ValueError("invalid reference format")
    if at and not _DIGEST.fullmatch(digest):
        raise ValueError("invalid reference format: a digest is sha256: and 64 lowercase hexadecimal digits")
    if len(path) > MAX_PATH:
        raise ValueError(f"repository name must not be more than {MAX_PATH} characters")
    return ImageReference(registry, path, tag, digest)


def split_registry(text: str) -> tuple[str, str]:
    """The registry and the rest, with Docker Hub's defaults filled in. Checks nothing."""
    registry, slash, rest = text.partition("/")
    is_host = registry == "localhost" or "." in registry or ":" in registry or registry != registry.lower()
    if not (slash and is_host):
        registry, rest = DEFAULT_REGISTRY, text
    if registry == f"index.{DEFAULT_REGISTRY}":
        registry = DEFAULT_REGISTRY
    if registry == DEFAULT_REGISTRY and "/" not in rest:
        rest = f"library/{rest}"
    return registry, rest


def normalise(text: str) -> str:
    """The name or ID under which a runtime lists this reference. Raises ValueError."""
    return text if _DIGEST.fullmatch(text) else str(parse_reference(text))


def repository_of(name: str) -> str:
    """Of a normalised name."""
    return name.partition("@")[0] if "@" in name else name.rpartition(":")[0]
