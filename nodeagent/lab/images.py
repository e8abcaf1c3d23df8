"""Builds OCI images from the host's static busybox, so that a lab needs no registry."""

import functools
import gzip
import hashlib
import io
import json
import platform
import random
import subprocess
import tarfile
from collections.abc import Iterable, Sequence

from msgspec import Struct

from nodeagent.lab import programs

MANIFEST_TYPE = "application/vnd.oci.image.manifest.v1+json"
PAUSE_COMMAND = ("sh", "-c", "trap 'exit 0' INT TERM; while :; do sleep 86400 & wait; done")
_ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64"}

_Member = tuple[tarfile.TarInfo, bytes]


def digest(data: bytes) -> str:
    return f"sha256:{hashlib.sha256(data).hexdigest()}"


class Padding(Struct, frozen=True):
    """A layer of bytes that do not compress. Images with an equal Padding share that layer."""

    size: int
    seed: str


class OciImage(Struct, frozen=True):
    name: str
    manifest: bytes
    config: bytes
    layers: tuple[bytes, ...]

    @property
    def id(self) -> str:
        """As the runtime reports it."""
        return digest(self.config)

    def archive(self) -> bytes:
        """An OCI image layout in a tar file, for `ctr images import`."""
        named = {"annotations": {"io.containerd.image.name": self.name}}
        index = {"schemaVersion": 2, "manifests": [_describe(self.manifest, MANIFEST_TYPE) | named]}
        blobs = (self.manifest, self.config, *self.layers)
        files = {f"blobs/{digest(blob).replace(':', '/')}": blob for blob in blobs}
        files["index.json"] = json.dumps(index).encode()
        files["oci-layout"] = json.dumps({"imageLayoutVersion": "1.0.0"}).encode()
        return _tar(_member(name, data) for name, data in files.items())


def build(
    name: str, *, command: Sequence[str] = ("sh",), user: str = "", padding: Sequence[Padding] = ()
) -> OciImage:
    """The same arguments give the same image; another name gives another ID."""
    unpacked = [_busybox_layer(), *map(_padding_layer, padding)]
    layers = tuple(gzip.compress(layer, compresslevel=1, mtime=0) for layer in unpacked)
    settings = {"Cmd": list(command), "Env": ["PATH=/bin"], "User": user, "Labels": {"built-as": name}}
    config = json.dumps(
        {
            "os": "linux",
            "architecture": _ARCHITECTURES.get(platform.machine(), platform.machine()),
            "config": settings,
            "rootfs": {"type": "layers", "diff_ids": [digest(layer) for layer in unpacked]},
        }
    ).encode()
    manifest = {
        "schemaVersion": 2,
        "mediaType": MANIFEST_TYPE,
        "config": _describe(config, "application/vnd.oci.image.config.v1+json"),
        "layers": [_describe(layer, "application/vnd.oci.image.layer.v1.tar+gzip") for layer in layers],
    }
    return OciImage(name, json.dumps(manifest).encode(), config, layers)


def _describe(blob: bytes, media_type: str) -> dict[str, object]:
    return {"mediaType": media_type, "digest": digest(blob), "size": len(blob)}


@functools.cache
def _busybox_layer() -> bytes:
    busybox = programs.static_busybox()
    applets = subprocess.run([busybox, "--list"], check=True, capture_output=True, text=True).stdout.split()
    folders = {"bin": 0o755, "etc": 0o755, "root": 0o700, "tmp": 0o1777, "var": 0o755, "var/run": 0o755}
    return _tar(
        [
            *(_member(name, mode=mode, kind=tarfile.DIRTYPE) for name, mode in folders.items()),
            _member("bin/busybox", busybox.read_bytes(), mode=0o755),
            *(_applet(applet) for applet in applets if applet != "busybox"),
            _member("etc/passwd", b"root:x:0:0:root:/root:/bin/sh\nnobody:x:65534:65534:nobody:/:/bin/sh\n"),
            _member("etc/group", b"root:x:0:\nnogroup:x:65534:\n"),
        ]
    )


def _padding_layer(padding: Padding) -> bytes:
    generator = random.Random(padding.seed)
    name = f"padding-{generator.randbytes(4).hex()}"
    # randbytes refuses 256 MiB or more at once.
    chunks = (min(1 << 20, padding.size - start) for start in range(0, padding.size, 1 << 20))
    return _tar([_member(name, b"".join(map(generator.randbytes, chunks)))])


def _applet(name: str) -> _Member:
    header, data = _member(f"bin/{name}", mode=0o777, kind=tarfile.SYMTYPE)
    header.linkname = "busybox"
    return header, data


def _member(name: str, data: bytes = b"", *, mode: int = 0o644, kind: bytes = tarfile.REGTYPE) -> _Member:
    header = tarfile.TarInfo(name)
    header.size, header.mode, header.type = len(data), mode, kind
    return header, data


def _tar(members: Iterable[_Member]) -> bytes:
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for header, data in members:
            archive.addfile(header, io.BytesIO(data))
    return buffer.getvalue()
