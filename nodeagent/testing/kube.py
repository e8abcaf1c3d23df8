"""A cluster's API for tests, as its administrator: paths and plain dictionaries.

api.get(f"{DEFAULT}/pods/web")                -> dict, or None for 404;  api.items(path) -> list
api.create(f"{DEFAULT}/configmaps", {...}), .replace(path, body), .delete(path, gracePeriodSeconds=0)
api.patch(path, {...})                        a merge patch; or kind="strategic-merge", kind="json"
api.wait_for(path, lambda found: ...)         -> the object;  api.wait_for_none(path)
api.watch("/api/v1/pods")                     yields (type, object) until the API server ends
api.wait_for_pod("web")                       until Ready, or a condition of your own -> the pod
api.events("web")                             the Events about objects of that name
api.token("reader", rules=[{...}])            a service account with these rights -> token
api.kubectl("get", "pods").stdout             much slower; stdin=, check=False, env={...}
api.apply(manifest, ...)                      kubectl apply, for any kind

Whatever fails raises AssertionError.
"""

import http.client
import json
import os
import socket
import ssl
import subprocess
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, suppress
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import yaml

from nodeagent.cluster.auth.kubeconfig import Material, load_kubeconfig
from nodeagent.host.linux import LinuxHost
from nodeagent.host.syscalls import memory_file
from nodeagent.lab import programs
from nodeagent.lab.cluster_files import role_binding
from nodeagent.lab.control_plane import exchange
from nodeagent.testing.objects import Condition, Json, is_ready
from nodeagent.testing.waiting import wait_until

DEFAULT = "/api/v1/namespaces/default"
NODES = "/api/v1/nodes"
RBAC = "/apis/rbac.authorization.k8s.io/v1"


class KubeApi(ABC):
    @abstractmethod
    def connection(self, timeout: float | None) -> http.client.HTTPConnection:
        """A new one, on which we are the administrator."""

    @abstractmethod
    def kubectl(
        self, *arguments: str, env: Mapping[str, str] | None = None, stdin: bytes | str = b"", **options: Any
    ) -> subprocess.CompletedProcess[str]: ...

    def request(self, method: str, path: str, body: Any = None, patch: str = "merge") -> tuple[int, bytes]:
        with closing(self.connection(60)) as connection:
            return exchange(connection, method, path, body, patch)

    def apply(self, *manifests: Json) -> None:
        self.kubectl("apply", "--validate=false", "-f", "-", stdin=yaml.safe_dump_all(manifests))

    def get(self, path: str) -> Any:
        return self._call("GET", path)

    def items(self, path: str) -> list[Json]:
        return list(self._call("GET", path)["items"])

    def create(self, path: str, body: Json) -> Any:
        return self._call("POST", path, body)

    def replace(self, path: str, body: Json) -> Any:
        return self._call("PUT", path, body)

    def patch(self, path: str, body: Any, kind: str = "merge") -> Any:
        return self._call("PATCH", path, body, kind)

    def delete(self, path: str, **options: Any) -> Any:
        return self._call("DELETE", path, {"apiVersion": "v1", "kind": "DeleteOptions", **options})

    def watch(self, path: str) -> Iterator[tuple[str, Json]]:
        """The watch is open when this returns, so nothing that happens from then on is missed."""
        connection, joint = self.connection(None), "&" if "?" in path else "?"
        connection.request("GET", f"{path}{joint}watch=true&resourceVersion=0&timeoutSeconds=86400")
        answer = connection.getresponse()
        assert answer.status == 200, f"watch {path}: {answer.status} {answer.read().decode()}"

        def changes() -> Iterator[tuple[str, Json]]:
            with closing(connection), suppress(OSError, http.client.HTTPException):
                for line in answer:
                    if line.endswith(b"\n"):
                        change = json.loads(line)
                        assert change["type"] != "ERROR", f"watch {path}: {change}"
                        yield change["type"], change["object"]

        return changes()

    def wait_for(self, path: str, condition: Condition = bool, timeout: float = 60) -> Json:
        __tracebackhide__ = True

        def matching() -> Json | None:
            found = self.get(path)
            return found if found and condition(found) else None

        def what() -> str:
            found = self.get(path) or {}
            return f"{path} to meet {condition.__name__}; now: {str(found.get('status', found))[:3000]}"

        return wait_until(matching, what, timeout)

    def wait_for_none(self, path: str, timeout: float = 60) -> None:
        wait_until(lambda: self.get(path) is None, f"{path} to go", timeout)

    def wait_for_node(self, name: str, condition: Condition = is_ready, timeout: float = 60) -> Json:
        return self.wait_for(f"{NODES}/{name}", condition, timeout)

    def run_pod(self, manifest: Json, node: str) -> Any:
        """Creates it, bound to that node."""
        namespace = manifest["metadata"].get("namespace", "default")
        bound = manifest | {"spec": {"nodeName": node} | manifest["spec"]}
        return self.create(f"/api/v1/namespaces/{namespace}/pods", bound)

    def wait_for_pod(
        self, name: str, condition: Condition = is_ready, timeout: float = 60, namespace: str = "default"
    ) -> Json:
        return self.wait_for(f"/api/v1/namespaces/{namespace}/pods/{name}", condition, timeout)

    def events(self, name: str) -> list[Json]:
        return self.items(f"/api/v1/events?fieldSelector=involvedObject.name={name}")

    def token(self, account: str, rules: Iterable[Json] = ()) -> str:
        self.create(f"{DEFAULT}/serviceaccounts", {"metadata": {"name": account}})
        self.create(f"{RBAC}/clusterroles", {"metadata": {"name": account}, "rules": list(rules)})
        binding = role_binding(account, "User", f"system:serviceaccount:default:{account}")
        self.create(f"{RBAC}/clusterrolebindings", binding)
        return str(self.create(f"{DEFAULT}/serviceaccounts/{account}/token", {"spec": {}})["status"]["token"])

    def _call(self, method: str, path: str, body: Any = None, patch: str = "merge") -> Any:
        status, answer = self.request(method, path, body, patch)
        if status == 404 and method in ("GET", "DELETE"):
            return None
        assert status < 300, f"{method} {path}: {status} {answer.decode()}"
        return json.loads(answer)


class KubeconfigApi(KubeApi):
    """By a kubeconfig that has a client certificate, as that of a private fleet does."""

    def __init__(self, kubeconfig: str | Path) -> None:
        self.kubeconfig = str(kubeconfig)
        config = load_kubeconfig(LinuxHost().files, self.kubeconfig)
        assert config.certificate and config.key, f"{kubeconfig} has no client certificate"
        self.url = config.server
        self.tls = ssl.create_default_context(
            cadata=_content(config.authority).decode() if config.authority else None
        )
        with memory_file(_content(config.certificate) + b"\n" + _content(config.key)) as pair:
            self.tls.load_cert_chain(pair)

    def connection(self, timeout: float | None) -> http.client.HTTPConnection:
        url = urlsplit(self.url)
        connection = http.client.HTTPSConnection(url.netloc, timeout=timeout, context=self.tls)
        connection.connect()
        connection.sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return connection

    def kubectl(
        self, *arguments: str, env: Mapping[str, str] | None = None, stdin: bytes | str = b"", **options: Any
    ) -> subprocess.CompletedProcess[str]:
        program = programs.find("kubectl")
        assert program, f"cannot find kubectl on PATH or in {programs.PATH_VARIABLE}"
        done = subprocess.run(
            [program, f"--kubeconfig={self.kubeconfig}", "--cache-dir=", *arguments],
            input=stdin.decode() if isinstance(stdin, bytes) else stdin,
            env={**os.environ, **(env or {})},
            capture_output=True,
            text=True,
            timeout=options.get("timeout", 120),
        )
        assert not (done.returncode and options.get("check", True)), f"kubectl {arguments}: {done.stderr}"
        return done


def _content(material: Material) -> bytes:
    return Path(material.file).read_bytes() if material.file else material.data
