"""A real control plane in a lab: etcd and the API server, with Node and RBAC and NodeRestriction.

It has all the calls of kube.py. It has no scheduler and no controllers until asked, so give pods a nodeName;
namespace "default" is ready for them.

    agent = cluster.agent().start(settings={...})     a LabAgent (see agent.py) that joins as the node "lab"
    cluster.wait_for_node()                           until Ready -> the Node
    cluster.run_pod(pod("web"))                       creates it, bound to node="lab" -> the pod
    cluster.start_controllers("--node-monitor-grace-period=8s")     scheduler and controller manager, once
    second = cluster.add_node(image_disk=64 << 20)    a Lab named "lab2", routed to the first; goes at the end
    cluster.agent(second).start(); cluster.wait_for_node("lab2")
    cluster.start_proxy(lab)                          kube-proxy in nftables mode on that node
    cluster.stop_api_server(), cluster.start_api_server()

    cluster.kubeconfig_for("someone", "a-group")      the text of a kubeconfig with a client certificate
    cluster.audit()                                   every call by a node so far: verb, requestURI...
    cluster.publish()                                 the path of an administrator's kubeconfig for the host
"""

import json
import subprocess
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack
from typing import Any, Self

from nodeagent.lab.blueprint import HOSTNAME, Options
from nodeagent.lab.cluster_files import ADMIN_KUBECONFIG, AUDIT_LOG, AUTHORITY, NODE_KUBECONFIG
from nodeagent.lab.control_plane import ControlPlane
from nodeagent.lab.node import Process
from nodeagent.testing.agent import LabAgent
from nodeagent.testing.kube import DEFAULT, KubeApi
from nodeagent.testing.lab import Lab
from nodeagent.testing.objects import Condition, Json, is_ready

StartLab = Callable[..., AbstractContextManager[Lab]]


class NodeAgent(LabAgent):
    def spawn(self, *flags: str, settings: Json | None = None) -> Process:
        return super().spawn("--kubeconfig", NODE_KUBECONFIG, *flags, settings=settings)


class Cluster(ControlPlane, KubeApi):
    """Runs for the length of a `with` block. Entering raises Refusal if a program is missing."""

    def __init__(
        self, lab: Lab, start_lab: StartLab | None = None, api_server_flags: Sequence[str] = ()
    ) -> None:
        """`start_lab(**options)` gives another lab, for `add_node`."""
        super().__init__(lab, api_server_flags)
        self.lab, self._start_lab = lab, start_lab or (lambda **options: Lab(Options(**options)))
        self._held = ExitStack()

    def __enter__(self) -> Self:
        self.start()
        # What the controllers would make, and every pod needs.
        self.create(f"{DEFAULT}/serviceaccounts", {"metadata": {"name": "default"}})
        authority = {"ca.crt": self.lab.path(AUTHORITY).read_text()}
        self.create(f"{DEFAULT}/configmaps", {"metadata": {"name": "kube-root-ca.crt"}, "data": authority})
        return self

    def __exit__(self, *_: object) -> None:
        self._held.close()

    def agent(self, lab: Lab | None = None) -> LabAgent:
        return NodeAgent(lab or self.lab)

    def start_controllers(self, *flags: str) -> None:
        if "kube-scheduler" not in self._servers:
            super().start_controllers(*flags)

    def add_node(self, enrolled: bool = True, **options: Any) -> Lab:
        lab = self._held.enter_context(self._start_lab(number=len(self.nodes) + 1, **options))
        self.connect(lab)
        if enrolled:
            self.enrol(lab)
        return lab

    def stop_api_server(self) -> None:
        self.api_server.kill()

    def kubectl(
        self, *arguments: str, env: Mapping[str, str] | None = None, stdin: bytes | str = b"", **options: Any
    ) -> subprocess.CompletedProcess[str]:
        variables = [f"{name}={value}" for name, value in (env or {}).items()]
        kubectl = ("kubectl", f"--kubeconfig={ADMIN_KUBECONFIG}", "--cache-dir=/run/kubectl")
        data = stdin.encode() if isinstance(stdin, str) else stdin
        return self.lab.run("env", *variables, *kubectl, *arguments, stdin=data, **options)

    def wait_for_node(
        self, name: str = HOSTNAME, condition: Condition = is_ready, timeout: float = 60
    ) -> Json:
        return super().wait_for_node(name, condition, timeout)

    def run_pod(self, manifest: Json, node: str = HOSTNAME) -> Any:
        return super().run_pod(manifest, node)

    def audit(self) -> list[Json]:
        """A watch is listed when it starts, and any other call when it has ended."""
        entries = map(json.loads, self.lab.path(AUDIT_LOG).read_text().split("\n")[:-1])
        return [
            entry for entry in entries if (entry["verb"] == "watch") == (entry["stage"] == "ResponseStarted")
        ]
