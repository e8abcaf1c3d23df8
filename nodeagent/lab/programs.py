"""Finds the programs a lab runs: in the folders that NODEAGENT_LAB_PATH names, then on PATH."""

import os
import shutil
import struct
from pathlib import Path

from nodeagent.model.problem import Problem, Refusal

PATH_VARIABLE = "NODEAGENT_LAB_PATH"
CNI_PLUGINS = ("bridge", "host-local", "loopback", "portmap")
_CNI_FOLDERS = ("/usr/lib/cni", "/opt/cni/bin", "/usr/libexec/cni")
_PACKAGES = {
    "containerd": "containerd",
    "containerd-shim-runc-v2": "containerd",
    "ctr": "containerd",
    "runc": "runc",
    "ip": "iproute2",
    "iptables": "iptables",
    "mount": "mount",
    "nsenter": "util-linux",
}
_PT_INTERP = 3


def search_path() -> str:
    folders = f"{os.environ.get(PATH_VARIABLE, '')}:{os.environ.get('PATH', '')}:/usr/sbin:/sbin".split(":")
    return ":".join(dict.fromkeys(os.path.abspath(folder) for folder in folders if folder))


def find(program: str) -> str | None:
    return shutil.which(program, path=search_path())


def cni_folder() -> Path | None:
    beside_programs = [Path(folder, "cni") for folder in search_path().split(":")]
    for folder in (*beside_programs, *map(Path, _CNI_FOLDERS)):
        if all((folder / plugin).is_file() for plugin in CNI_PLUGINS):
            return folder
    return None


def static_busybox() -> Path:
    for folder in search_path().split(":"):
        if is_static(candidate := Path(folder, "busybox")):
            return candidate
    raise Refusal(_absent("a statically linked busybox", "busybox-static"))


def is_static(program: Path) -> bool:
    """Whether this is a 64-bit ELF program that needs no loader, and so runs in an empty image."""
    try:
        with program.open("rb") as file:
            head = file.read(4096)
        table, entry_size, entries = struct.unpack_from("=Q14xHH", head, 32)
        kinds = [struct.unpack_from("=I", head, table + entry * entry_size)[0] for entry in range(entries)]
    except (OSError, OverflowError, struct.error):
        return False
    return head.startswith(b"\x7fELF\x02") and _PT_INTERP not in kinds


def obstacles() -> list[Problem]:
    problems = []
    if os.geteuid() != 0:
        remedy = "Run it with sudo, or try 'nodeagent --simulated', which needs no root."
        problems.append(Problem("a lab needs root, to make namespaces and cgroups", remedy))
    problems += [_absent(program, package) for program, package in _PACKAGES.items() if not find(program)]
    if not cni_folder():
        problems.append(_absent(f"the CNI plugins {', '.join(CNI_PLUGINS)}", "containernetworking-plugins"))
    try:
        static_busybox()
    except Refusal as refusal:
        problems += refusal.problems
    return problems


def disk_obstacles() -> list[Problem]:
    """What keeps a lab from having disks of its own."""
    return [] if find("mkfs.ext4") else [_absent("mkfs.ext4, which the disk options need", "e2fsprogs")]


def _absent(what: str, package: str) -> Problem:
    return Problem(
        f"cannot find {what}",
        f"Install the package {package}, or name a folder that holds it in {PATH_VARIABLE}. "
        "In a checkout, scripts/demo fetches it without installing anything.",
    )
