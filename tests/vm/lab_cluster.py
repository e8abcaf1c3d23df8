"""A VM as the node of a cluster whose control plane runs in a lab beside it, where it costs no emulation."""

import json

from nodeagent.lab.blueprint import NODE_IP
from nodeagent.lab.cluster_files import API_PORT, NODE_KUBECONFIG
from nodeagent.testing.kube import DEFAULT
from tests.support.machine import require_program
from tests.vm import workload
from tests.vm.image import HOST_NAME
from tests.vm.node import Node

PODS = f"{DEFAULT}/pods"
SETTINGS_FILE = "/var/lib/kubelet/config.yaml"
SETTINGS = {"cgroupDriver": "systemd", "makeIPTablesUtilChains": False, "failSwapOn": False}


def network_card(cluster):
    """qemu's options for a network that leads only to the API server."""
    relay = f"{require_program('busybox')} nc 127.0.0.1 {cluster.lab.publish(API_PORT, preferred=0)}"
    network = f"user,id=api,restrict=on,net={NODE_IP}/24,host=10.250.0.1,ipv6=off"
    forward = f"guestfwd=tcp:{NODE_IP}:{API_PORT}-cmd:{relay}"
    return ["-netdev", f"{network},{forward}", "-device", "virtio-net,netdev=api"]


class ClusterNode(Node):
    def __init__(self, vm, cluster):
        super().__init__(vm)
        self.cluster = cluster

    def connect(self):
        vm = self.vm
        vm.run("ip link set eth0 up; ip address add 10.250.0.15/24 dev eth0")
        vm.run("cat >/etc/cni/net.d/10-node.conflist", stdin=json.dumps(workload.NETWORK).encode())
        vm.write(NODE_KUBECONFIG, self.cluster.kubeconfig_for(f"system:node:{HOST_NAME}", "system:nodes"))

    def api_pods(self):
        return {pod["metadata"]["name"]: pod for pod in self.cluster.items(PODS)}

    def delete(self, *names):
        for name in names:
            self.cluster.delete(f"{PODS}/{name}")
        self.wait(lambda: not self.api_pods().keys() & set(names), f"{', '.join(names)} to go")
