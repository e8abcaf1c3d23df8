"""What a lab is to be: its options, and the files and addresses that it starts with."""

import json
from typing import Literal

from msgspec import Struct

from nodeagent.lab import crio
from nodeagent.lab.cgroups import LabCgroups

HOSTNAME = "lab"  # this and NODE_IP are the first node's
NODE_IP = "10.250.0.2"
PAUSE_IMAGE = "localhost/pause:1"
BUSYBOX_IMAGE = "localhost/busybox:1"
MANIFESTS = "/etc/kubernetes/manifests"
DROP_INS = "/etc/kubernetes/kubelet.conf.d"
CONTAINERD_SOCKET = "/run/containerd/containerd.sock"
AGENT_SOCKET = "/run/nodeagent/lab.sock"
SNAPSHOTS = "/var/lib/containerd/io.containerd.snapshotter.v1.overlayfs"

RuntimeName = Literal["containerd", "cri-o"]

# Inside, each of these is the folder of the same path below the lab's own folder.
PRIVATE_FOLDERS = (
    "/etc/cni",
    "/etc/containerd",
    "/etc/kubernetes",
    "/run/nodeagent",
    "/var/lib/cni",
    "/var/lib/containerd",
    "/var/lib/kubelet",
    "/var/log",
)
_CRIO_FOLDERS = ("/etc/containers", "/etc/crio", "/var/lib/crio", crio.STORAGE, crio.IMAGE_STORE)


class Options(Struct, frozen=True, kw_only=True):
    """Sizes are in bytes. 0 means the host's disk, or no cap."""

    runtime: RuntimeName = "containerd"
    image_disk: int = 0
    node_disk: int = 0
    snapshot_disk: int = 0
    split_image_disk: int = 0
    memory: int = 0
    dual_stack: bool = False
    number: int = 1  # among the nodes of one cluster

    @property
    def hostname(self) -> str:
        return HOSTNAME if self.number == 1 else f"{HOSTNAME}{self.number}"

    @property
    def addresses(self) -> tuple[str, ...]:
        """IPv4 first, here and in pod_ranges."""
        both = (f"10.250.0.{self.number + 1}", f"fd00:250::{self.number + 1}")
        return both if self.dual_stack else both[:1]

    @property
    def pod_ranges(self) -> tuple[str, ...]:
        both = (f"10.244.{4 * (self.number - 1)}.0/22", f"fd00:244:0:{self.number - 1}::/64")
        return both if self.dual_stack else both[:1]

    @property
    def runtime_socket(self) -> str:
        return crio.SOCKET if self.runtime == "cri-o" else CONTAINERD_SOCKET

    @property
    def runtime_folder(self) -> str:
        return crio.STORAGE if self.runtime == "cri-o" else "/var/lib/containerd"

    @property
    def private_folders(self) -> tuple[str, ...]:
        return PRIVATE_FOLDERS + (_CRIO_FOLDERS if self.runtime == "cri-o" else ())

    @property
    def disks(self) -> dict[str, int]:
        """Mount point -> size, parents first."""
        sizes = {
            "/var/lib/kubelet": self.node_disk,
            self.runtime_folder: self.image_disk,
            SNAPSHOTS: self.snapshot_disk,
            crio.IMAGE_STORE: self.split_image_disk,
        }
        return {folder: size for folder, size in sizes.items() if size}


class Blueprint(Struct, frozen=True):
    options: Options
    cgroups: LabCgroups
    cni_folder: str
    programs: dict[str, str] = {}  # the paths of those that the runtime's configuration names


def files(blueprint: Blueprint) -> dict[str, str]:
    options = blueprint.options
    return {
        "/etc/hostname": f"{options.hostname}\n",
        "/etc/hosts": f"127.0.0.1 localhost\n::1 localhost\n{options.addresses[0]} {options.hostname}\n",
        # Nothing listens there, so a lookup fails at once instead of timing out.
        "/etc/resolv.conf": f"nameserver {options.addresses[0]}\n",
        "/etc/cni/net.d/10-lab.conflist": _pod_network(options.pod_ranges),
        f"{DROP_INS}/10-lab.conf": _DROP_IN.format(manifests=MANIFESTS, socket=options.runtime_socket),
        **_runtime_files(blueprint),
    }


def _runtime_files(blueprint: Blueprint) -> dict[str, str]:
    options = blueprint.options
    if options.runtime == "containerd":
        cni = json.dumps(blueprint.cni_folder, ensure_ascii=False)
        return {"/etc/containerd/config.toml": _CONTAINERD.format(pause=PAUSE_IMAGE, cni=cni)}
    is_split = bool(options.split_image_disk)
    # Kubernetes supports a split only with the writable layers on the root directory's disk.
    root = "/var/lib/kubelet/containers" if is_split and options.node_disk else f"{crio.STORAGE}/storage"
    return crio.files(PAUSE_IMAGE, blueprint.cni_folder, blueprint.programs, root, is_split)


def _pod_network(ranges: tuple[str, ...]) -> str:
    routes = dict(zip(ranges, ("0.0.0.0/0", "::/0"), strict=False))
    addresses = {
        "type": "host-local",
        "ranges": [[{"subnet": subnet}] for subnet in routes],
        "routes": [{"dst": destination} for destination in routes.values()],
    }
    plugins = [
        {"type": "bridge", "bridge": "cni0", "isGateway": True, "ipam": addresses},
        {"type": "portmap", "capabilities": {"portMappings": True}},
    ]
    # 0.4.0 is the newest version that the plugins of Ubuntu 22.04 speak.
    return json.dumps({"cniVersion": "0.4.0", "name": "lab", "plugins": plugins}, indent=2)


# Version 2 is the one format that containerd 1.6, 1.7 and 2.1 all read.
_CONTAINERD = """\
version = 2
# This plugin would make /opt/containerd on the host.
disabled_plugins = ["io.containerd.internal.v1.opt"]

[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "{pause}"
# These three let a lab run where root lacks some privileges, as on many CI machines.
restrict_oom_score_adj = true
disable_apparmor = true
disable_hugetlb_controller = true

[plugins."io.containerd.grpc.v1.cri".cni]
bin_dir = {cni}
"""

_DROP_IN = """\
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
staticPodPath: {manifests}
containerRuntimeEndpoint: unix://{socket}
# No systemd runs in the lab, and the host may have swap.
cgroupDriver: cgroupfs
failSwapOn: false
"""
