"""An image's layers. CRI does not tell them, but containerd keeps the manifest of what it has pulled."""

import re

import msgspec
from msgspec import Struct

from nodeagent.cri.state import Image
from nodeagent.host.seam import Files

_BLOBS = "io.containerd.content.v1.content/blobs"
_DIGEST = re.compile(r"sha(256|384|512):[0-9a-f]+")  # it becomes part of a path


class _Descriptor(Struct, frozen=True):
    digest: str = ""
    size: int = 0


class _ManifestOrIndex(Struct, frozen=True):
    config: _Descriptor = _Descriptor()
    layers: tuple[_Descriptor, ...] = ()
    manifests: tuple[_Descriptor, ...] = ()


def layers_of(files: Files, root: str, image: Image) -> dict[str, int]:
    """Compressed sizes by digest. Empty for an image without a digest, and on another runtime. It blocks."""

    def read(digest: str) -> _ManifestOrIndex:
        if not _DIGEST.fullmatch(digest):
            return _ManifestOrIndex()
        try:
            blob = files.read(f"{root}/{_BLOBS}/{digest.replace(':', '/')}")
            return msgspec.json.decode(blob, type=_ManifestOrIndex)
        except (OSError, msgspec.DecodeError):  # of an index, only this platform's manifest was pulled
            return _ManifestOrIndex()

    for name in image.digests:
        top = read(name.rpartition("@")[2])
        for manifest in (top, *(read(each.digest) for each in top.manifests)):
            if manifest.config.digest == image.id:
                return {layer.digest: layer.size for layer in manifest.layers}
    return {}
