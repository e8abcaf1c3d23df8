"""A cluster that kubeadm makes of two VMs, which have no registry.

The control plane's images are busybox under their names, and kubeadm's patches mount the programs in them.
"""

import json

import yaml

from nodeagent import KUBELET_VERSION
from nodeagent.testing import is_ready
from tests.vm import workload
from tests.vm.image import BUSYBOX_IMAGE, HOST_NAME, KUBERNETES
from tests.vm.node import CTR

CONTROL_ADDRESS, WORKER_ADDRESS, WORKER = "192.0.2.2", "192.0.2.3", "worker"
CONFIG, PATCHES = "/root/kubeadm.yaml", "/root/patches"
CONTROL_PLANE = ("etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler")
MIRROR_PODS = {f"{name}-{HOST_NAME}" for name in CONTROL_PLANE}
_ETCD_TAG = "3.4.23-0"
# What the packages of Kubernetes install.
_PACKAGED = {
    "/usr/lib/systemd/system/kubelet.service": """\
[Service]
ExecStart=/usr/bin/kubelet
Restart=always
RestartSec=10
[Install]
WantedBy=multi-user.target
""",
    "/usr/lib/systemd/system/kubelet.service.d/10-kubeadm.conf": """\
[Service]
Environment="KUBELET_KUBECONFIG_ARGS=--kubeconfig=/etc/kubernetes/kubelet.conf"
Environment="KUBELET_CONFIG_ARGS=--config=/var/lib/kubelet/config.yaml"
EnvironmentFile=-/var/lib/kubelet/kubeadm-flags.env
ExecStart=
ExecStart=/usr/bin/kubelet $KUBELET_KUBECONFIG_ARGS $KUBELET_CONFIG_ARGS $KUBELET_KUBEADM_ARGS
""",
}


def prepare(vm):
    """What kubeadm's manual asks of any machine."""
    vm.run(
        f"ln -s {KUBERNETES}/kubeadm {KUBERNETES}/kubectl /usr/bin/; swapoff -a; sed -i /swap/d /etc/fstab"
    )
    vm.run("echo 1 >/proc/sys/net/ipv4/ip_forward")
    vm.run("cat >/etc/cni/net.d/10-node.conflist", stdin=json.dumps(workload.NETWORK).encode())
    names = f"$(kubeadm config images list --kubernetes-version {KUBELET_VERSION})"
    vm.run(f"{CTR} images tag {BUSYBOX_IMAGE} {names}")


def prepare_control_plane(vm):
    prepare(vm)
    vm.run(f"{CTR} images tag {BUSYBOX_IMAGE} registry.k8s.io/etcd:{_ETCD_TAG}")
    vm.run(f"ip link set eth0 up; ip route add {WORKER_ADDRESS}/32 dev eth0")
    for name in CONTROL_PLANE:
        vm.write(f"{PATCHES}/{name}.json", json.dumps(_patch(name)))
    alone = {"extraArgs": [{"name": "leader-elect", "value": "false"}]}  # emulation is too slow for a lease
    kind = {"apiVersion": "kubeadm.k8s.io/v1beta4"}
    documents = [
        kind
        | {"kind": "InitConfiguration", "patches": {"directory": PATCHES}, "skipPhases": ["addon"]}
        | {"nodeRegistration": {"taints": []}, "timeouts": {"kubernetesAPICall": "5m"}},
        kind
        | {"kind": "ClusterConfiguration", "kubernetesVersion": KUBELET_VERSION}
        | {"encryptionAlgorithm": "ECDSA-P256", "etcd": {"local": {"imageTag": _ETCD_TAG}}}
        | {"controllerManager": alone, "scheduler": alone},
    ]
    vm.write(CONFIG, yaml.safe_dump_all(documents))


def prepare_worker(vm):
    network = f"[Match]\nName=eth0\n[Network]\nAddress={WORKER_ADDRESS}/24\nGateway={CONTROL_ADDRESS}\n"
    vm.write("/etc/systemd/network/node.network", f"{network}LinkLocalAddressing=no\n")
    vm.run("rm /etc/systemd/network/node.netdev; ip link delete node0; systemctl restart systemd-networkd")
    vm.run(f"echo {WORKER} >/etc/hostname; hostname {WORKER}; echo {WORKER_ADDRESS} {WORKER} >>/etc/hosts")
    prepare(vm)


def install_kubelet(vm):
    for path, text in _PACKAGED.items():
        vm.write(path, text)
    vm.run(f"cp {KUBERNETES}/kubelet /usr/bin/; systemctl daemon-reload; systemctl enable --now kubelet")


def _patch(name):
    mounts = {f"{KUBERNETES}/{name}": f"/bin/{name}", "/usr/lib": "/lib", "/usr/lib64": "/lib64"}
    container = {"name": name}
    if name == "etcd":  # Debian's has an older route for its health
        container |= {
            f"{kind}Probe": {"httpGet": {"path": "/health"}} for kind in ("liveness", "readiness", "startup")
        }
    volumes = [{"name": f"host-{n}", "hostPath": {"path": path}} for n, path in enumerate(mounts)]
    container["volumeMounts"] = [
        {"name": volume["name"], "mountPath": inside, "readOnly": True}
        for volume, inside in zip(volumes, mounts.values(), strict=True)
    ]
    return {"spec": {"containers": [container], "volumes": volumes}}


class Api:
    """With curl, since each start of kubectl takes seconds under emulation."""

    def __init__(self, node):
        self._vm, self.wait = node.vm, node.wait
        pair = "sed -n 's/.*client-.*-data: //p' /etc/kubernetes/admin.conf"
        self._vm.run(f"{pair} | while read -r part; do echo $part | base64 -d; done >/root/admin.pem")

    def get(self, path):
        return self._curl(path)

    def create(self, path, body):
        return self._curl(path, "--json @-", json.dumps(body).encode())

    def pods(self):
        return {pod["metadata"]["name"]: pod for pod in self.get("/api/v1/pods")["items"]}

    def wait_for_pods(self, names, count=0):
        """All pods, once they are ready, and these are among them, and there are so many."""

        def ready():
            pods = self.pods()
            return (
                pods.keys() >= set(names)
                and len(pods) >= count
                and all(map(is_ready, pods.values()))
                and pods
            )

        return self.wait(ready, f"{sorted(names)} and all others to be ready")

    def wait_for_node(self, name, condition=is_ready):
        def matching():
            node = self.get(f"/api/v1/nodes/{name}")
            return condition(node) and node

        return self.wait(matching, f"the Node {name}")

    def _curl(self, path, options="", stdin=b""):
        trust = "--cacert /etc/kubernetes/pki/ca.crt --cert /root/admin.pem"
        url = f"https://{CONTROL_ADDRESS}:6443{path}"
        done = self._vm.run(f"curl -sS --fail-with-body {trust} {options} '{url}'", False, stdin)
        if done.returncode:
            raise OSError(done.stderr + done.stdout)
        return json.loads(done.stdout)
