"""The files and command lines of a lab's control plane. Authentication and authorization are kubeadm's."""

from typing import Any

from nodeagent.lab import blueprint

API_PORT = 6443
SERVICE_RANGE = "10.96.0.0/16"
DNS_IP = "10.96.0.10"
POD_RANGE = "10.244.0.0/16"
FOLDER = "/etc/kubernetes"
PKI = f"{FOLDER}/pki"
AUTHORITY = f"{PKI}/ca.crt"
KUBEADM_CONFIG = f"{FOLDER}/kubeadm.yaml"
ADMIN_KUBECONFIG = f"{FOLDER}/super-admin.conf"
NODE_KUBECONFIG = f"{FOLDER}/kubelet.conf"
PROXY_KUBECONFIG = f"{FOLDER}/kube-proxy.conf"
PROXY_CONFIG = f"{FOLDER}/kube-proxy.yaml"
NODE_DROP_IN = f"{blueprint.DROP_INS}/12-lab-cluster.conf"
AUDIT_POLICY = f"{FOLDER}/audit.yaml"
AUDIT_LOG = "/var/log/audit.log"
ETCD_URL = "http://127.0.0.1:2379"

Manifest = dict[str, Any]

# Metadata only: the bodies of token reviews and token requests hold secrets.
AUDIT_RULES: Manifest = {
    "apiVersion": "audit.k8s.io/v1",
    "kind": "Policy",
    "omitStages": ["RequestReceived"],
    "rules": [{"level": "Metadata", "userGroups": ["system:nodes", "system:bootstrappers"]}],
}

_KUBELET_CONFIGURATION = {"apiVersion": "kubelet.config.k8s.io/v1beta1", "kind": "KubeletConfiguration"}
NODE_SETTINGS: Manifest = {
    **_KUBELET_CONFIGURATION,
    "authentication": {
        "anonymous": {"enabled": False},
        "webhook": {"enabled": True},
        "x509": {"clientCAFile": AUTHORITY},
    },
    "authorization": {"mode": "Webhook"},
    "clusterDNS": [DNS_IP],
    "clusterDomain": "cluster.local",
}

PROXY_SETTINGS: Manifest = {
    "apiVersion": "kubeproxy.config.k8s.io/v1alpha1",
    "kind": "KubeProxyConfiguration",
    "clientConnection": {"kubeconfig": PROXY_KUBECONFIG},
    "mode": "nftables",
    "clusterCIDR": POD_RANGE,
    "oomScoreAdj": 0,
    # Zeros keep it from writing sysctls, some of which belong to the whole machine.
    "conntrack": {"maxPerCore": 0, "min": 0, "tcpEstablishedTimeout": "0s", "tcpCloseWaitTimeout": "0s"},
}

ETCD = (
    "etcd",
    "--data-dir=/run/etcd",
    f"--listen-client-urls={ETCD_URL}",
    f"--advertise-client-urls={ETCD_URL}",
)

API_SERVER = (
    "kube-apiserver",
    f"--etcd-servers={ETCD_URL}",
    f"--advertise-address={blueprint.NODE_IP}",
    f"--service-cluster-ip-range={SERVICE_RANGE}",
    "--allow-privileged",
    "--authorization-mode=Node,RBAC",
    "--enable-admission-plugins=NodeRestriction",
    "--enable-bootstrap-token-auth",
    f"--client-ca-file={AUTHORITY}",
    f"--tls-cert-file={PKI}/apiserver.crt",
    f"--tls-private-key-file={PKI}/apiserver.key",
    "--kubelet-preferred-address-types=InternalIP",
    f"--kubelet-client-certificate={PKI}/apiserver-kubelet-client.crt",
    f"--kubelet-client-key={PKI}/apiserver-kubelet-client.key",
    "--service-account-issuer=https://kubernetes.default.svc.cluster.local",
    f"--service-account-key-file={PKI}/sa.pub",
    f"--service-account-signing-key-file={PKI}/sa.key",
    f"--audit-policy-file={AUDIT_POLICY}",
    f"--audit-log-path={AUDIT_LOG}",
)

_ALONE = ("--leader-elect=false", "--secure-port=0")
SCHEDULER = ("kube-scheduler", f"--kubeconfig={FOLDER}/scheduler.conf", *_ALONE)
CONTROLLER_MANAGER = (
    "kube-controller-manager",
    f"--kubeconfig={FOLDER}/controller-manager.conf",
    *_ALONE,
    "--controllers=*,bootstrapsigner,tokencleaner",
    "--use-service-account-credentials",
    "--kube-api-qps=200",
    "--kube-api-burst=400",
    f"--service-account-private-key-file={PKI}/sa.key",
    f"--root-ca-file={AUTHORITY}",
    f"--cluster-signing-cert-file={AUTHORITY}",
    f"--cluster-signing-key-file={PKI}/ca.key",
    "--flex-volume-plugin-dir=/run/flexvolume",  # the default would be made on the host
)


def kubeadm_documents(version: str) -> list[Manifest]:
    api = {"apiVersion": "kubeadm.k8s.io/v1beta4"}
    return [
        {
            **api,
            "kind": "InitConfiguration",
            "localAPIEndpoint": {"advertiseAddress": blueprint.NODE_IP, "bindPort": API_PORT},
            "nodeRegistration": {
                "name": blueprint.HOSTNAME,
                "criSocket": f"unix://{blueprint.CONTAINERD_SOCKET}",
            },
        },
        {
            **api,
            "kind": "ClusterConfiguration",
            "kubernetesVersion": version,  # kubeadm would ask the internet
            "encryptionAlgorithm": "ECDSA-P256",
            "networking": {"serviceSubnet": SERVICE_RANGE},
            "apiServer": {"certSANs": ["127.0.0.1"]},
        },
        # What `kubeadm join` hands to a node. No systemd runs in a lab, and the host may have swap.
        {**_KUBELET_CONFIGURATION, "cgroupDriver": "cgroupfs", "failSwapOn": False},
    ]


def role_binding(role: str, kind: str, subject: str) -> Manifest:
    group = "rbac.authorization.k8s.io"
    return {
        "metadata": {"name": f"lab:{role}"},
        "roleRef": {"apiGroup": group, "kind": "ClusterRole", "name": role},
        "subjects": [{"apiGroup": group, "kind": kind, "name": subject}],
    }
