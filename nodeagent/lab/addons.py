"""What a lab's cluster has beside its control plane: a default StorageClass, and DNS."""

import os
import sys
from pathlib import Path

from nodeagent.lab import blueprint, cluster_files, programs
from nodeagent.lab.cluster_files import ADMIN_KUBECONFIG, Manifest
from nodeagent.lab.control_plane import ControlPlane
from nodeagent.lab.node import LabNode, Process
from nodeagent.model.problem import Problem

DRIVER = "loop.csi.example"
_STORAGE = "/apis/storage.k8s.io/v1"
_COREFILE = f"{cluster_files.FOLDER}/Corefile"
_DNS_PORT = 1053  # the node's own lookups are to fail at once, so nothing may listen on 53
_DNS_SETTINGS = f"""\
.:{_DNS_PORT} {{
    bind {blueprint.NODE_IP}
    errors
    kubernetes cluster.local in-addr.arpa ip6.arpa {{
        kubeconfig {ADMIN_KUBECONFIG}
        pods insecure
    }}
}}
"""


def storage_objects(driver: str, class_name: str) -> dict[str, Manifest]:
    """By the path of their collection. For a driver that `provisioner` serves."""
    spec = {
        "attachRequired": False,
        "podInfoOnMount": True,
        "fsGroupPolicy": "File",
        "volumeLifecycleModes": ["Persistent", "Ephemeral"],
    }
    default = {"storageclass.kubernetes.io/is-default-class": "true"}
    return {
        f"{_STORAGE}/csidrivers": {"metadata": {"name": driver}, "spec": spec},
        f"{_STORAGE}/storageclasses": {
            "metadata": {"name": class_name, "annotations": default},
            "provisioner": driver,
            "allowVolumeExpansion": True,
        },
    }


def storage_obstacles() -> list[Problem]:
    tools = ("losetup", "findmnt", "mkfs.ext4", "resize2fs")
    missing = [tool for tool in tools if not programs.find(tool)]
    missing += ["/dev/loop-control"] * (not os.path.exists("/dev/loop-control"))
    remedy = "Install util-linux and e2fsprogs, and load the module loop."
    return [Problem(f"the cluster has no StorageClass without {', '.join(missing)}", remedy)] * bool(missing)


def start_driver(node: LabNode, *flags: str, log: str = "csi-driver") -> Process:
    """The sample CSI driver."""
    package = Path(__file__).parent
    in_wheel, in_checkout = package / "csi-driver", package.parent.parent / "configs" / "csi-driver"
    return node.spawn(
        sys.executable, (in_wheel if in_wheel.is_dir() else in_checkout) / "driver.py", *flags, log=log
    )


def start_storage(cluster: ControlPlane) -> list[Problem]:
    """Returns what keeps it from that."""
    if problems := storage_obstacles():
        return problems
    for path, thing in storage_objects(DRIVER, "standard").items():
        cluster.add(path, thing)
    start_driver(cluster.node)
    provisioner = (sys.executable, "-Pm", "nodeagent.lab.provisioner", ADMIN_KUBECONFIG, DRIVER)
    cluster.node.spawn(*provisioner, log="provisioner")
    return []


def start_dns(cluster: ControlPlane) -> list[Problem]:
    """CoreDNS as a plain process, behind the usual Service. Returns what keeps it from that."""
    if not programs.find("coredns"):
        remedy = "Put coredns on PATH. In a checkout, 'scripts/setup cluster' fetches it."
        return [Problem("the cluster has no DNS", remedy)]
    cluster.node.path(_COREFILE).write_text(_DNS_SETTINGS)
    cluster.node.spawn("coredns", "-conf", _COREFILE, log="coredns")
    ports = [{"name": name, "protocol": kind} for name, kind in (("dns", "UDP"), ("dns-tcp", "TCP"))]
    spec = {"clusterIP": cluster_files.DNS_IP, "ports": [port | {"port": 53} for port in ports]}
    cluster.add("/api/v1/namespaces/kube-system/services", {"metadata": {"name": "kube-dns"}, "spec": spec})
    endpoints = {
        "metadata": {"name": "kube-dns", "labels": {"kubernetes.io/service-name": "kube-dns"}},
        "addressType": "IPv4",
        "endpoints": [{"addresses": [blueprint.NODE_IP]}],
        "ports": [port | {"port": _DNS_PORT} for port in ports],
    }
    cluster.add("/apis/discovery.k8s.io/v1/namespaces/kube-system/endpointslices", endpoints)
    return []
