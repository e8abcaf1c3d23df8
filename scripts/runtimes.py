#!/usr/bin/env python3
"""Fetches the runtimes that the tests compare into .cache/runtimes: three containerds, runc 1.4 and crun."""

import hashlib
import io
import platform
import re
import shutil
import subprocess
import sys
import tarfile
import urllib.request
import zipfile
from pathlib import Path

from debian_packages import Archive, SetupError, say

CACHE = Path(__file__).resolve().parent.parent / ".cache"
RUNTIMES = CACHE / "runtimes"
SUITES = {"1.6": "bookworm", "1.7": "trixie", "2.1": "sid"}
CONTAINERD_PROGRAMS = ("containerd", "containerd-shim-runc-v2", "ctr")
CONDA_FORGE = "https://conda.anaconda.org/conda-forge/linux-64"
# Each package, and its SHA-256.
RUNC = ("runc-1.4.1-hc050d84_0", "6966bf948a415cb97c4858720245dfe7083d9ecbd3a5260671bb65f92c891250")
SECCOMP = ("libseccomp-2.6.0-hb03c661_0", "5702c323cc6e1b9327f4f2aad32269301a4189944cdc847ee3ac9d6f96694d24")


def set_up_runtimes(archive):
    for version, suite in SUITES.items():
        set_up_containerd(archive, suite, RUNTIMES / f"containerd-{version}")
    _set_up_crun(archive, RUNTIMES / "crun" / "crun")
    if platform.machine() == "x86_64":
        _set_up_runc(archive, RUNTIMES / "runc-1.4")


def set_up_containerd(archive, suite, folder):
    if all((folder / program).exists() for program in CONTAINERD_PROGRAMS):
        return
    # The installed keyring may be absent (Ubuntu), or too old for that suite.
    archive.unpack(["debian-archive-keyring"])
    keyring = archive.root / "usr/share/keyrings/debian-archive-keyring.gpg"
    source = f"deb [signed-by={keyring}] http://deb.debian.org/debian {suite} main"
    debian = Archive(CACHE / f"containerd-{suite}", source)
    debian.unpack(["containerd"])
    for program in CONTAINERD_PROGRAMS:
        debian.expose(debian.find(program), folder / program)


def _set_up_crun(archive, link):
    if not link.exists():
        archive.unpack(["crun", *archive.absent_libraries(["crun"])])
        archive.expose(archive.find("crun"), link)


def _set_up_runc(archive, folder):
    program, libraries = folder / "bin" / "runc", folder / "lib"
    if program.exists() and bytes(libraries) + b"\0" in program.read_bytes():
        return
    _write(libraries / "libseccomp.so.2", _conda_file(archive, *SECCOMP, "lib/libseccomp.so.2"))
    # runc starts itself anew without its environment, so the library's folder is written into the room
    # that conda leaves for it.
    content = _conda_file(archive, *RUNC, "bin/runc")
    room = re.search(rb"/home/conda/[^\0]*_placehold[^\0]*/lib(?=\0)", content)[0]
    if len(bytes(libraries)) >= len(room):
        raise SetupError(f"{libraries} is too long a path for runc; move the checkout")
    _write(program, content.replace(room, bytes(libraries).ljust(len(room), b"\0")))


def _conda_file(archive, name, checksum, member):
    url = f"{CONDA_FORGE}/{name}.conda"
    say(f"fetching {url}")
    with urllib.request.urlopen(url, timeout=120) as answer:
        package = answer.read()
    if hashlib.sha256(package).hexdigest() != checksum:
        raise SetupError(f"{url} does not have the expected checksum; try again later")
    if not (zstd := shutil.which("zstd")):
        archive.unpack(["zstd"])
        zstd = archive.find("zstd")
    compressed = zipfile.ZipFile(io.BytesIO(package)).read(f"pkg-{name}.tar.zst")
    files = subprocess.run([zstd, "--decompress"], input=compressed, capture_output=True, check=True).stdout
    with tarfile.open(fileobj=io.BytesIO(files)) as tar:
        return tar.extractfile(member).read()


def _write(target, content):
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.with_suffix(".draft")
    draft.write_bytes(content)
    draft.chmod(0o755)
    draft.rename(target)


if __name__ == "__main__":
    try:
        set_up_runtimes(Archive(CACHE / "debian"))
    except (SetupError, OSError) as error:
        sys.exit(f"setup: {error}")
