"""The VM's base image: Debian 12 with systemd, containerd, Kubernetes and nodeagent's libraries, but not it.

It is built once, into .cache/vm, and again whenever this file or one of its ingredients changes.
"""

import fcntl
import hashlib
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

from nodeagent.lab import images
from scripts.debian_packages import debian_mirror
from tests.support.machine import ROOT, require_program, use_cached_programs

CACHE = ROOT / ".cache" / "vm"
CONTAINERD = ROOT / ".cache" / "runtimes" / "containerd-2.1"
LOCK = ROOT / "requirements-dev.txt"
VENV = "/opt/nodeagent"
KUBERNETES = "/opt/kubernetes"  # not on PATH, so that the machine begins without a kubelet
HOST_NAME = "vm"
PAUSE_IMAGE, BUSYBOX_IMAGE = "localhost/pause:1", "localhost/busybox:1"
IMAGE_ARCHIVES = {PAUSE_IMAGE: "/root/pause.tar", BUSYBOX_IMAGE: "/root/busybox.tar"}

_PACKAGES = (
    "linux-image-cloud-amd64,systemd-sysv,udev,dbus,qemu-guest-agent,python3-venv,curl,"
    "containerd,runc,containernetworking-plugins,busybox-static,iproute2,iptables,e2fsprogs,"
    "nfs-kernel-server,open-iscsi,tgt,multipath-tools"
)
_PROGRAMS = (
    *("kubeadm", "kubectl", "kubelet"),
    *("kube-apiserver", "kube-controller-manager", "kube-scheduler", "etcd"),
)
_FILES = {
    "/etc/hostname": HOST_NAME,
    "/etc/hosts": f"127.0.0.1 localhost\n192.0.2.2 {HOST_NAME}",
    "/etc/resolv.conf": "nameserver 192.0.2.1",
    "/etc/fstab": "/dev/vda / ext4 defaults 0 0\n/swap none swap defaults 0 0",
    # The VM has no network card. This gives the node an address and a default route that lead nowhere.
    "/etc/systemd/network/node.netdev": "[NetDev]\nName=node0\nKind=dummy",
    "/etc/systemd/network/node.network": (
        "[Match]\nName=node0\n[Network]\nAddress=192.0.2.2/24\nGateway=192.0.2.1\nLinkLocalAddressing=no"
    ),
    # A busy host can keep an emulated guest from meeting the usual 90 s.
    "/etc/systemd/system.conf.d/patience.conf": "[Manager]\nDefaultTimeoutStartSec=600",
    "/etc/containerd/config.toml": f"""\
version = 3
[plugins."io.containerd.cri.v1.images".pinned_images]
sandbox = "{PAUSE_IMAGE}"
[plugins."io.containerd.cri.v1.runtime"]
disable_apparmor = true
cni.bin_dirs = ["/usr/lib/cni"]
containerd.runtimes.runc = {{ runtime_type = "io.containerd.runc.v2", options.SystemdCgroup = true }}""",
}


def base_image():
    """The folder that holds `kernel`, `initrd` and `disk`."""
    use_cached_programs()
    CACHE.mkdir(parents=True, exist_ok=True)
    ingredients = Path(__file__).read_bytes() + LOCK.read_bytes() + " ".join(_libraries()).encode()
    wanted = hashlib.sha256(ingredients).hexdigest()
    folder = CACHE / "base"
    stamp = folder / "built-from"
    with open(CACHE / "lock", "w") as one_at_a_time:
        fcntl.flock(one_at_a_time, fcntl.LOCK_EX)
        if not (stamp.exists() and stamp.read_text() == wanted):
            print(f"building the base image in {folder}, from Debian and pip's index", flush=True)
            _build(folder)
            stamp.write_text(wanted)
    return folder


def _build(folder):
    _remove(folder)
    folder.mkdir(mode=0o700)
    root = folder / "root"
    options = ("--quiet", "--variant=apt", "--dpkgopt=force-unsafe-io", f"--include={_PACKAGES}")
    # In a mount namespace, so that an interrupted build leaves nothing mounted.
    _run(
        "unshare", "--mount", "mmdebstrap", *options, "bookworm", root, f"deb {debian_mirror()} bookworm main"
    )
    _configure(root)
    _install_libraries(root)
    shutil.copy(max(root.glob("boot/vmlinuz-*")), folder / "kernel")
    shutil.copy(max(root.glob("boot/initrd.img-*")), folder / "initrd")
    _run("mkfs.ext4", "-q", "-E", "lazy_itable_init=0", "-d", root, folder / "disk", "8G")
    _remove(root)


def _configure(root):
    def inside(path):
        return root / path.lstrip("/")

    for path, text in _FILES.items():
        inside(path).parent.mkdir(parents=True, exist_ok=True)
        inside(path).unlink(missing_ok=True)  # a link would lead out of the root
        inside(path).write_text(f"{text}\n")
    for program in CONTAINERD.iterdir():
        shutil.copy(program, inside("/usr/bin"))
    inside(KUBERNETES).mkdir()
    for name in _PROGRAMS:
        shutil.copy(require_program(name), inside(KUBERNETES))
    for name, command in ((PAUSE_IMAGE, images.PAUSE_COMMAND), (BUSYBOX_IMAGE, ("sh",))):
        inside(IMAGE_ARCHIVES[name]).write_bytes(images.build(name, command=command).archive())
    inside("/swap").touch(0o600)
    inside("/swap").write_bytes(b"\1" * (64 << 20))  # mkfs would make holes of zeros, which swapon refuses
    _run("chroot", root, "mkswap", "--quiet", "/swap")
    _run("chroot", root, "systemctl", "--quiet", "enable", "systemd-networkd")
    _run("chroot", root, "systemctl", "--quiet", "mask", "timers.target", "e2scrub_reap.service")
    _run("chroot", root, "systemctl", "--quiet", "disable", "tgt", "multipathd", "multipathd.socket")


def _install_libraries(root):
    """Here and not in the VM, where emulation would make it take minutes."""
    _run("chroot", root, "python3", "-m", "venv", VENV)
    pip = root / VENV.lstrip("/") / "lib/python3.11/site-packages/pip"
    quietly = ("--quiet", "--disable-pip-version-check")
    platforms = [f"--platform={tag}_x86_64" for tag in ("manylinux2014", "manylinux_2_28", "manylinux_2_34")]
    target = ("--python-version=3.11", "--only-binary=:all:", *platforms, f"--dest={root}/root/libraries")
    _run(sys.executable, pip, "download", *quietly, *target, f"--constraint={LOCK}", *_libraries())
    offline = ("--no-index", "--find-links=/root/libraries")
    _run("chroot", root, f"{VENV}/bin/pip", "--isolated", "install", *quietly, *offline, *_libraries())


def _libraries():
    return tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]


def _remove(folder):
    _run("rm", "-rf", "--one-file-system", folder)


def _run(*command):
    subprocess.run(command, check=True, stdin=subprocess.DEVNULL)
