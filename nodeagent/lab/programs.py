"""Finds the programs a lab runs: in the folders that NODEAGENT_LAB_PATH names, then on PATH."""

import os
import shutil
import struct
from pathlib import Path

from nodeagent.lab import crio
from nodeagent.lab.blueprint import RuntimeName
from nodeagent.model.problem import Problem, Refusal

PATH_VARIABLE = "NODEAGENT_LAB_PATH"
CNI_PLUGINS = ("bridge", "host-local", "loopback", "portmap")
_CNI_FOLDERS = ("/usr/lib/cni", "/opt/cni/bin", "/usr/libexec/cni")
_CONTAINERD_PACKAGES = dict.fromkeys(("containerd", "containerd-shim-runc-v2", "ctr"), "containerd")
_PACKAGES = {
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


def named_by(runtime: RuntimeName) -> dict[str, str]:
    """The paths of the programs that a runtime does not look for on PATH."""
    return {name: find(name) or "" for name in (*crio.PROGRAMS, "runc")} if runtime == "cri-o" else {}


def obstacles(runtime: RuntimeName = "containerd") -> list[Problem]:
    problems = []
    if os.geteuid() != 0:
        remedy = "Run it with sudo, or try 'nodeagent --simulated', which needs no root."
        problems.append(Problem("a lab needs root, to make namespaces and cgroups", remedy))
    packages = _CONTAINERD_PACKAGES | _PACKAGES if runtime == "containerd" else _PACKAGES
    problems += [_absent(program, package) for program, package in packages.items() if not find(program)]
    if runtime == "cri-o" and (missing := [program for program in crio.PROGRAMS if not find(program)]):
        remedy = (
            f"Install CRI-O, and put these programs on PATH or in a directory that {PATH_VARIABLE} names."
        )
        problems.append(Problem(f"cannot find {', '.join(missing)}", remedy))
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
        f"Install the package {package}, or name a directory that holds it in {PATH_VARIABLE}. "
        "In a checkout, scripts/demo fetches it without installing anything.",
    )
