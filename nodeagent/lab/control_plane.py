"""A Kubernetes control plane, as plain processes in a lab. It ends when the lab does."""

import base64
import http.client
import json
import ssl
import time
from collections.abc import Sequence
from contextlib import closing, suppress
from typing import Any

import yaml

from nodeagent.lab import blueprint, cluster_files, ports, programs, wire
from nodeagent.lab.cluster_files import ADMIN_KUBECONFIG, API_PORT, AUTHORITY, KUBEADM_CONFIG
from nodeagent.lab.node import LabNode, Process
from nodeagent.model.problem import Problem, Refusal

KUBERNETES = (
    "kubeadm",
    "kubectl",
    "kube-apiserver",
    "kube-scheduler",
    "kube-controller-manager",
    "kube-proxy",
)
_START_SECONDS = 180
_BINDINGS = "/apis/rbac.authorization.k8s.io/v1/clusterrolebindings"
_DEFAULT = "/api/v1/namespaces/default"


def obstacles() -> list[Problem]:
    sources = {"etcd": "the package etcd-server", "nft": "the package nftables"}
    sources |= dict.fromkeys(KUBERNETES, "Kubernetes 1.34")
    missing = [program for program in sources if not programs.find(program)]
    wanted = ", ".join(dict.fromkeys(sources[program] for program in missing))
    remedy = (
        f"Install {wanted}, or name directories that hold them in {programs.PATH_VARIABLE}. "
        "In a checkout, 'scripts/setup cluster' fetches them without installing anything."
    )
    return [Problem(f"cannot find {', '.join(missing)}", remedy)] if missing else []


def exchange(
    connection: http.client.HTTPConnection, method: str, path: str, body: Any = None, patch: str = "merge"
) -> tuple[int, bytes]:
    """One call to an API server."""
    kind = f"application/{patch}-patch+json" if method == "PATCH" else "application/json"
    connection.request(method, path, None if body is None else json.dumps(body), {"Content-Type": kind})
    response = connection.getresponse()
    return response.status, response.read()


class ControlPlane:
    api_server: Process

    def __init__(self, node: LabNode, api_server_flags: Sequence[str] = ()) -> None:
        self.node = node
        self._api_server_flags = api_server_flags
        self.nodes = [node]
        self._servers: dict[str, Process] = {}

    def start(self) -> None:
        """Returns once the API server is ready, and the lab's own node has its kubeconfig and settings."""
        if problems := obstacles():
            raise Refusal(*problems)
        self._spawn(*cluster_files.ETCD)
        version = self.node.run("kubeadm", "version", "--output=short").stdout.strip()
        self.node.path(KUBEADM_CONFIG).write_text(
            yaml.safe_dump_all(cluster_files.kubeadm_documents(version))
        )
        self.node.path(cluster_files.AUDIT_POLICY).write_text(yaml.safe_dump(cluster_files.AUDIT_RULES))
        self._kubeadm_phase("certs", "all")
        self._kubeadm_phase("kubeconfig", "all")
        self._tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        self._tls.load_verify_locations(self.node.path(AUTHORITY))
        self._tls.load_cert_chain(self._write_admin_pair())
        self._configure(self.node)
        self.start_api_server()
        self._bind("system:kubelet-api-admin", "User", "kube-apiserver-kubelet-client")
        self._bind("cluster-admin", "Group", "kubeadm:cluster-admins")

    def start_api_server(self) -> None:
        self.api_server = self._spawn(*cluster_files.API_SERVER, *self._api_server_flags)
        self._wait_for("/readyz", _DEFAULT, f"{_DEFAULT}/services/kubernetes")

    def start_controllers(self, *flags: str) -> None:
        """The scheduler, and the controller manager with these flags. Returns once pods can be created."""
        self._spawn(*cluster_files.SCHEDULER)
        self._spawn(*cluster_files.CONTROLLER_MANAGER, *flags)
        self._wait_for(f"{_DEFAULT}/serviceaccounts/default", f"{_DEFAULT}/configmaps/kube-root-ca.crt")

    def connect(self, node: LabNode) -> None:
        """Routes between another lab, of another `number`, and every node so far."""
        for other in self.nodes:
            wire.connect(node, other)
        self.nodes.append(node)

    def enrol(self, node: LabNode) -> None:
        """Gives another lab what `kubeadm join` would: the authority, a kubeconfig and settings."""
        node.path(cluster_files.PKI).mkdir()
        node.path(AUTHORITY).write_bytes(self.node.path(AUTHORITY).read_bytes())
        kubeconfig = self.kubeconfig_for(f"system:node:{node.options.hostname}", "system:nodes")
        node.path(cluster_files.NODE_KUBECONFIG).write_text(kubeconfig)
        self._configure(node)

    def start_proxy(self, node: LabNode) -> Process:
        node.path(cluster_files.PROXY_KUBECONFIG).write_text(self.kubeconfig_for("system:kube-proxy"))
        node.path(cluster_files.PROXY_CONFIG).write_text(yaml.safe_dump(cluster_files.PROXY_SETTINGS))
        return node.spawn("kube-proxy", f"--config={cluster_files.PROXY_CONFIG}", log="kube-proxy")

    def allow_joining(self) -> None:
        """Publishes what `kubeadm join` reads, and has nodes' client certificates approved."""
        for phase in (("upload-config", "all"), ("bootstrap-token",)):
            self._kubeadm_phase(*phase, f"--kubeconfig={ADMIN_KUBECONFIG}")

    def kubeconfig_for(self, user: str, *groups: str) -> str:
        """The text of a kubeconfig with a new client certificate."""
        names = [f"--client-name={user}", *(f"--org={group}" for group in groups)]
        return self.node.run("kubeadm", "kubeconfig", "user", f"--config={KUBEADM_CONFIG}", *names).stdout

    def publish(self) -> str:
        """Relays the API server to the host's loopback, and returns the path of a kubeconfig for that."""
        config = yaml.safe_load(self.node.path(ADMIN_KUBECONFIG).read_text())
        port = self.node.publish(API_PORT, preferred=0)
        config["clusters"][0]["cluster"]["server"] = f"https://{ports.LOOPBACK}:{port}"
        path = self.node.folder / "kubeconfig"
        path.touch(0o600)
        path.write_text(yaml.safe_dump(config))
        return str(path)

    def add(self, path: str, thing: cluster_files.Manifest) -> None:
        """Raises Refusal."""
        status, answer = self.request("POST", path, thing)
        if status != http.client.CREATED:
            name = thing["metadata"]["name"]
            raise Refusal(Problem(f"cannot create {name}: {answer.decode(errors='replace')}", source=path))

    def request(self, method: str, path: str, body: Any = None, patch: str = "merge") -> tuple[int, bytes]:
        with closing(self.connection(60)) as connection:
            return exchange(connection, method, path, body, patch)

    def connection(self, timeout: float | None) -> http.client.HTTPConnection:
        """As the cluster's administrator."""
        connection = http.client.HTTPConnection(blueprint.HOSTNAME)
        peer = ports.connect(self.node.pid, API_PORT, timeout=timeout)
        connection.sock = self._tls.wrap_socket(peer, server_hostname=ports.LOOPBACK)
        return connection

    def _configure(self, node: LabNode) -> None:
        node.path(cluster_files.NODE_DROP_IN).write_text(yaml.safe_dump(cluster_files.NODE_SETTINGS))

    def _write_admin_pair(self) -> str:
        user = yaml.safe_load(self.node.path(ADMIN_KUBECONFIG).read_text())["users"][0]["user"]
        path = self.node.folder / "admin.pem"
        path.write_bytes(
            b"".join(base64.b64decode(user[f"client-{part}-data"]) for part in ("certificate", "key"))
        )
        return str(path)

    def _kubeadm_phase(self, *arguments: str) -> None:
        self.node.run("kubeadm", "init", "phase", *arguments, f"--config={KUBEADM_CONFIG}")

    def _bind(self, role: str, kind: str, subject: str) -> None:
        self.add(_BINDINGS, cluster_files.role_binding(role, kind, subject))

    def _spawn(self, program: str, *flags: str) -> Process:
        self._servers[program] = self.node.spawn(program, *flags, log=program)
        return self._servers[program]

    def _wait_for(self, *paths: str) -> None:
        deadline = time.monotonic() + _START_SECONDS
        while not all(map(self._answers, paths)):
            for program, process in self._servers.items():
                if process.poll() is not None:
                    raise self.node.failure(f"{program} ended", program)
            if time.monotonic() > deadline:
                raise self.node.failure(f"the cluster was not ready in {_START_SECONDS} s", "kube-apiserver")
            time.sleep(0.2)

    def _answers(self, path: str) -> bool:
        with suppress(OSError, http.client.HTTPException):
            return self.request("GET", path)[0] == http.client.OK
        return False
