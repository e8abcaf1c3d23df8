"""A real control plane in a lab: etcd and the API server, with Node and RBAC and NodeRestriction.

The fixtures are in tests/integration/conftest.py. `cluster` is one for a whole test file, in `lab`. It has no
scheduler and no controllers until asked, so give pods a nodeName; namespace "default" is ready for them.

    agent = cluster.agent().start(settings={...})     an Agent (see agent.py) that joins as the node "lab"
    cluster.wait_for_node()                           until Ready -> the Node
    cluster.start_controllers("--node-monitor-grace-period=8s")     scheduler and controller manager, once
    second = cluster.add_node(image_disk=64 * MIB)    a Lab named "lab2", routed to the first; goes at the end
    cluster.agent(second).start(); cluster.wait_for_node("lab2")
    cluster.start_proxy(lab)                          kube-proxy in nftables mode on that node
    cluster.stop_api_server(), cluster.start_api_server()

    cluster.kubectl("get", "pods").stdout             as the administrator; stdin=, check=False, env={...}
    cluster.apply(manifest, ...)                      kubectl apply, for any kind
    cluster.get(f"{DEFAULT}/pods/web")                -> dict, or None for 404. These five are much faster
    cluster.create(f"{DEFAULT}/configmaps", {...}), .replace(path, body), .delete(path, gracePeriodSeconds=0)
    cluster.patch(path, {...})                        a merge patch; or kind="strategic-merge", kind="json"
    cluster.wait_for(path, lambda found: ...)         -> the object;  cluster.wait_for_none(path)
    cluster.watch("/api/v1/pods")                     yields (type, object) until the API server ends

    cluster.run_pod(pod("web"))                       creates it, bound to node="lab" -> the pod
    cluster.wait_for_pod("web")                       until Ready, or a condition of your own -> the pod
    cluster.events("web")                             the Events about objects of that name
    cluster.token("reader", rules=[{...}])            a service account with these rights -> token
    cluster.kubeconfig_for("someone", "a-group")      the text of a kubeconfig with a client certificate
    cluster.audit()                                   every call by a node so far: verb, requestURI...
    cluster.publish()                                 the path of an administrator's kubeconfig for the host
"""

import http.client
import json
from contextlib import ExitStack, asynccontextmanager, closing, suppress

import yaml

from nodeagent.cluster.api.transport import HttpApiServer
from nodeagent.cluster.auth.credentials import Credentials
from nodeagent.cluster.auth.kubeconfig import load_kubeconfig
from nodeagent.host.children import Subprocesses
from nodeagent.host.clock import SystemClock
from nodeagent.host.linux import LinuxHost
from nodeagent.lab import control_plane, ports
from nodeagent.lab.blueprint import HOSTNAME
from nodeagent.lab.cluster_files import (
    ADMIN_KUBECONFIG,
    API_PORT,
    AUDIT_LOG,
    AUTHORITY,
    NODE_KUBECONFIG,
    role_binding,
)
from tests.support.agent import Agent, is_ready
from tests.support.machine import unavailable
from tests.support.waiting import wait_until

DEFAULT = "/api/v1/namespaces/default"
NODES = "/api/v1/nodes"
RBAC = "/apis/rbac.authorization.k8s.io/v1"


@asynccontextmanager
async def connected(kubeconfig):
    """The real API server seam."""
    credentials = Credentials(LinuxHost(), SystemClock(), Subprocesses())
    await credentials.use(kubeconfig)
    async with HttpApiServer(credentials) as server:
        yield server


class NodeAgent(Agent):
    def spawn(self, *flags, settings=None):
        return super().spawn("--kubeconfig", NODE_KUBECONFIG, *flags, settings=settings)


class Cluster(control_plane.ControlPlane):
    def __init__(self, lab, start_lab, api_server_flags=()):
        """`start_lab(**options)` is a context manager that gives another lab."""
        super().__init__(lab, api_server_flags)
        self.lab, self._start_lab = lab, start_lab
        self._held = ExitStack()

    def __enter__(self):
        if problems := control_plane.obstacles():
            unavailable(" ".join(map(str, problems)))
        self.start()
        # What the controllers would make, and every pod needs.
        self.create(f"{DEFAULT}/serviceaccounts", {"metadata": {"name": "default"}})
        authority = {"ca.crt": self.lab.path(AUTHORITY).read_text()}
        self.create(f"{DEFAULT}/configmaps", {"metadata": {"name": "kube-root-ca.crt"}, "data": authority})
        return self

    def __exit__(self, *_):
        self._held.close()

    def agent(self, lab=None):
        return NodeAgent(lab or self.lab)

    def start_controllers(self, *flags):
        if "kube-scheduler" not in self._servers:
            super().start_controllers(flags)

    def add_node(self, enrolled=True, **options):
        lab = self._held.enter_context(self._start_lab(number=len(self.nodes) + 1, **options))
        self.connect(lab)
        if enrolled:
            self.enrol(lab)
        return lab

    def kubeconfig(self):
        """The administrator's, for `connected`."""
        return load_kubeconfig(LinuxHost().files, self.publish())

    def stop_api_server(self):
        self.api_server.kill()

    def kubectl(self, *arguments, env=None, stdin=b"", **options):
        variables = [f"{name}={value}" for name, value in (env or {}).items()]
        kubectl = ("kubectl", f"--kubeconfig={ADMIN_KUBECONFIG}", "--cache-dir=/run/kubectl")
        data = stdin.encode() if isinstance(stdin, str) else stdin
        return self.lab.run("env", *variables, *kubectl, *arguments, stdin=data, **options)

    def apply(self, *manifests):
        self.kubectl("apply", "--validate=false", "-f", "-", stdin=yaml.safe_dump_all(manifests))

    def _call(self, method, path, body=None, **options):
        status, answer = self.request(method, path, body, **options)
        if status == 404 and method in ("GET", "DELETE"):
            return None
        assert status < 300, f"{method} {path}: {status} {answer.decode()}"
        return json.loads(answer)

    def get(self, path):
        return self._call("GET", path)

    def create(self, path, body):
        return self._call("POST", path, body)

    def replace(self, path, body):
        return self._call("PUT", path, body)

    def patch(self, path, body, kind="merge"):
        return self._call("PATCH", path, body, patch=kind)

    def delete(self, path, **options):
        return self._call("DELETE", path, {"apiVersion": "v1", "kind": "DeleteOptions", **options})

    def watch(self, path):
        """The watch is open when this returns, so nothing that happens from then on is missed."""
        connection = http.client.HTTPConnection(HOSTNAME)
        peer = ports.connect(self.lab.pid, API_PORT)
        connection.sock = self._tls.wrap_socket(peer, server_hostname=ports.LOOPBACK)
        connection.request("GET", f"{path}?watch=true&resourceVersion=0&timeoutSeconds=86400")
        answer = connection.getresponse()
        assert answer.status == 200, f"watch {path}: {answer.status} {answer.read().decode()}"

        def changes():
            with closing(connection), suppress(OSError, http.client.HTTPException):
                for line in answer:
                    if line.endswith(b"\n"):
                        change = json.loads(line)
                        assert change["type"] != "ERROR", f"watch {path}: {change}"
                        yield change["type"], change["object"]

        return changes()

    def wait_for(self, path, condition=bool, timeout=60):
        __tracebackhide__ = True

        def matching():
            found = self.get(path)
            return found if found and condition(found) else None

        def what():
            found = self.get(path) or {}
            return f"{path} to meet {condition.__name__}; now: {str(found.get('status', found))[:3000]}"

        return wait_until(matching, what, timeout)

    def wait_for_none(self, path, timeout=60):
        wait_until(lambda: self.get(path) is None, f"{path} to go", timeout)

    def wait_for_node(self, name=HOSTNAME, condition=is_ready, timeout=60):
        return self.wait_for(f"{NODES}/{name}", condition, timeout)

    def run_pod(self, manifest, node=HOSTNAME):
        namespace = manifest["metadata"].get("namespace", "default")
        bound = manifest | {"spec": {"nodeName": node} | manifest["spec"]}
        return self.create(f"/api/v1/namespaces/{namespace}/pods", bound)

    def wait_for_pod(self, name, condition=is_ready, timeout=60, namespace="default"):
        return self.wait_for(f"/api/v1/namespaces/{namespace}/pods/{name}", condition, timeout)

    def events(self, name):
        return self.get(f"/api/v1/events?fieldSelector=involvedObject.name={name}")["items"]

    def token(self, account, rules=()):
        self.create(f"{DEFAULT}/serviceaccounts", {"metadata": {"name": account}})
        self.create(f"{RBAC}/clusterroles", {"metadata": {"name": account}, "rules": list(rules)})
        binding = role_binding(account, "User", f"system:serviceaccount:default:{account}")
        self.create(f"{RBAC}/clusterrolebindings", binding)
        return self.create(f"{DEFAULT}/serviceaccounts/{account}/token", {"spec": {}})["status"]["token"]

    def audit(self):
        """A watch is listed when it starts, and any other call when it has ended."""
        entries = map(json.loads, self.lab.path(AUDIT_LOG).read_text().split("\n")[:-1])
        return [
            entry for entry in entries if (entry["verb"] == "watch") == (entry["stage"] == "ResponseStarted")
        ]
