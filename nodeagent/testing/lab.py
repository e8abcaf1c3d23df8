"""A lab for tests: real containerd, runc and CNI in private namespaces. The agent is in agent.py.

It starts with localhost/pause:1 and localhost/busybox:1, on a node named "lab" with address 10.250.0.2.

    lab.path("/etc/kubernetes/manifests")        any path of the lab, as the host reaches it
    lab.endpoint                                 containerd's "unix://..." address, from the host
    lab.run("ls", "/run").stdout                 a command inside (cwd is /); check=False lets it fail
    lab.spawn("sleep", "9", log="sleeper")       -> .pid .poll() .wait() .send_signal() .stop() .kill()
    lab.log("sleeper"), lab.log("containerd")    what it has written
    lab.ctr("containers", "list", "-q")          ctr in the k8s.io namespace -> stdout
    lab.ask(lambda runtime: runtime.images())    one call over CRI
    lab.python("print(1)")                       Python source, run inside -> stdout

    lab.add_image("localhost/big:1", padding=[Padding(8 << 20, "seed")], user="65534")  -> .id
    lab.image_names()                            images with an equal Padding share that layer

    lab.containerd.stop(), lab.containerd.kill(), lab.start_containerd()
    lab.get(8080, "/", host=pod_ip)              HTTP from inside the lab's network
    lab.publish(10255)                           -> a free port of the host's loopback that leads there

    lab.add_manifest("web", pod("web"))          a dict, text or bytes; replaced atomically
    lab.remove_manifest("web")
    lab.write_drop_in("50-gc", {"imageMinimumGCAge": "1s"})
"""

import asyncio
import ssl
import sys
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, TypeVar

import yaml
from prometheus_client import CollectorRegistry

from nodeagent.cri.client import CriRuntime
from nodeagent.lab import blueprint, images, ports
from nodeagent.lab.node import LabNode
from nodeagent.testing import web
from nodeagent.testing.objects import Json

T = TypeVar("T")

_KUBELET_CONFIGURATION = {"apiVersion": "kubelet.config.k8s.io/v1beta1", "kind": "KubeletConfiguration"}


class Lab(LabNode):
    @property
    def containerd_socket(self) -> Path:
        return self.path(blueprint.CONTAINERD_SOCKET)

    @property
    def endpoint(self) -> str:
        return f"unix://{self.path(self.options.runtime_socket)}"

    def log(self, name: str) -> str:
        return self.log_path(name).read_text(errors="replace")

    def log_tails(self) -> dict[str, str]:
        """Name -> the last lines of that log."""
        names = sorted(path.stem for path in self.folder.glob("*.log") if path.stat().st_size)
        counts = {name: 15 if name in ("containerd", "cri-o", "registry") else 80 for name in names}
        tails = {name: self.log(name).splitlines()[-count:] for name, count in counts.items()}
        return {name: "\n".join(line[:500] for line in lines) for name, lines in tails.items()}

    def ctr(self, *arguments: str) -> str:
        return self.run("ctr", "--namespace=k8s.io", *arguments).stdout

    def python(self, source: str) -> str:
        return self.run(sys.executable, "-", stdin=source.encode()).stdout

    def add_image(self, name: str, **build_options: Any) -> images.OciImage:
        image = images.build(name, **build_options)
        self.import_image(image)
        return image

    def ask(self, call: Callable[[CriRuntime], Awaitable[T]]) -> T:
        """The answer to `await call(runtime)`, also from within an async test."""

        async def answer() -> T:
            async with CriRuntime(self.endpoint, "", 60, False, CollectorRegistry()) as runtime:
                return await call(runtime)

        with ThreadPoolExecutor(1) as thread:
            return thread.submit(asyncio.run, answer()).result()

    def image_names(self) -> set[str]:
        if self.options.runtime == "cri-o":
            return {tag for image in self.ask(CriRuntime.images) for tag in image.tags}
        return {name for name in self.ctr("images", "list", "-q").split() if not name.startswith("sha256:")}

    def get(
        self,
        port: int,
        path: str,
        *,
        host: str = ports.LOOPBACK,
        tls: ssl.SSLContext | None = None,
        **request: Any,
    ) -> web.Response:
        """The other keywords are method, body and headers."""
        connection = ports.connect(self.pid, port, host, timeout=30)
        if tls:
            connection = tls.wrap_socket(connection, server_hostname=self.options.hostname)
        return web.request(connection, path, **request)

    def write(self, inside: str | Path, content: Json | str | bytes) -> Path:
        """Replaces a file atomically with a dict (as YAML), text or bytes. Returns its host path."""
        if isinstance(content, dict):
            content = yaml.safe_dump(content, sort_keys=False)
        path = self.path(inside)
        path.parent.mkdir(parents=True, exist_ok=True)
        draft = path.with_name(f".{path.name}.draft")
        draft.write_bytes(content.encode() if isinstance(content, str) else content)
        return draft.rename(path)

    def add_manifest(self, name: str, manifest: Json | str | bytes) -> Path:
        """A name without a suffix gets ".yaml"."""
        return self.write(_manifest_path(name), manifest)

    def remove_manifest(self, name: str) -> None:
        self.path(_manifest_path(name)).unlink()

    def write_drop_in(self, name: str, settings: Json | str | bytes) -> Path:
        """Writes <name>.conf; a dict gets apiVersion and kind. The lab's own is 10-lab.conf."""
        content = _KUBELET_CONFIGURATION | settings if isinstance(settings, dict) else settings
        return self.write(f"{blueprint.DROP_INS}/{name}.conf", content)


def _manifest_path(name: str) -> Path:
    return Path(blueprint.MANIFESTS, name if Path(name).suffix else f"{name}.yaml")
