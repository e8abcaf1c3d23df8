"""Fetches the runtimes that the tests compare into .cache/runtimes: three containerds, runc and crun."""

from pathlib import Path

from conda_packages import install_from_conda
from debian_packages import NO_MIRROR, Archive, debian_mirror, say

CACHE = Path(__file__).resolve().parent.parent / ".cache"
RUNTIMES = CACHE / "runtimes"
SUITES = {"1.6": "bookworm", "1.7": "trixie", "2.1": "sid"}
CONTAINERD_PROGRAMS = ("containerd", "containerd-shim-runc-v2", "ctr")
# Debian 12's runc cannot map the IDs of mounts, and its crun cannot read what containerd 2 writes.
OCI_RUNTIMES = {"runc": "1.4", "crun": "1.27"}


def set_up_runtimes(archive):
    for version, suite in SUITES.items():
        set_up_containerd(archive, suite, RUNTIMES / f"containerd-{version}")
    for program, version in OCI_RUNTIMES.items():
        prefix = RUNTIMES / f"{program}-{version}"
        if not (prefix / "bin" / program).exists():
            install_from_conda(prefix, [f"{program}={version}"])


def set_up_containerd(archive, suite, folder):
    if all((folder / program).exists() for program in CONTAINERD_PROGRAMS):
        return
    if not (mirror := debian_mirror()):
        say(f"the tests on the containerd of Debian {suite} will be skipped. {NO_MIRROR}")
        return
    # The installed keyring may be absent (Ubuntu), or too old for that suite.
    archive.unpack(["debian-archive-keyring"])
    keyring = archive.root / "usr/share/keyrings/debian-archive-keyring.gpg"
    source = f"deb [signed-by={keyring}] {mirror} {suite} main"
    debian = Archive(CACHE / f"containerd-{suite}", source)
    debian.unpack(["containerd"])
    for program in CONTAINERD_PROGRAMS:
        debian.expose(debian.find(program), folder / program)
