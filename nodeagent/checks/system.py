"""Facts about the system that the checks and `service install` both go by."""

import contextlib
import ipaddress
import os
from pathlib import Path

import psutil

SWAPS = Path("/proc/swaps")
SYSTEMD_MARK = Path("/run/systemd/system")
RESOLVERS = "/etc/resolv.conf"
UPSTREAM_RESOLVERS = Path("/run/systemd/resolve/resolv.conf")  # the servers behind systemd-resolved


def has_systemd() -> bool:
    return SYSTEMD_MARK.is_dir()


def swap_devices() -> list[str]:
    with contextlib.suppress(FileNotFoundError):
        return [line.split()[0] for line in SWAPS.read_text(errors="replace").splitlines()[1:]]
    return []


def running_kubelet() -> int | None:
    """Its PID. One in a PID namespace of its own, as in a kind node, has its own runtime too."""
    ours = os.readlink("/proc/self/ns/pid")
    for pid in psutil.pids():
        with contextlib.suppress(OSError, psutil.Error):
            if Path(f"/proc/{pid}/comm").read_bytes() != b"kubelet\n" or pid == os.getpid():
                continue
            if psutil.Process(pid).status() != "zombie" and os.readlink(f"/proc/{pid}/ns/pid") == ours:
                return pid
    return None


def loopback_resolvers(path: str) -> list[str]:
    """The file's name servers if all are on loopback, which in a pod is the pod itself."""
    if not Path(path).is_file() and path != os.devnull:
        raise FileNotFoundError(path)
    lines = (line.split() for line in Path(path).read_text(errors="replace").splitlines())
    servers = [words[1] for words in lines if len(words) > 1 and words[0] == "nameserver"]
    return servers if all(map(_is_loopback, servers)) else []


def _is_loopback(address: str) -> bool:
    try:
        return ipaddress.ip_address(address).is_loopback
    except ValueError:
        return False
