"""A lab for tests: real containerd, runc and CNI in private namespaces. The fixtures are in
tests/integration/conftest.py; the agent is in tests/support/agent.py.

It starts with localhost/pause:1 and localhost/busybox:1, on a node named "lab" with address 10.250.0.2.

    lab.path("/etc/kubernetes/manifests")        any path of the lab, as the host reaches it
    lab.endpoint                                 containerd's "unix://..." address, from the host
    lab.run("ls", "/run").stdout                 a command inside (cwd is /); check=False lets it fail
    lab.spawn("sleep", "9", log="sleeper")       -> .pid .poll() .wait() .send_signal() .stop() .kill()
    lab.log("sleeper"), lab.log("containerd")    every log is shown when a test fails
    lab.ctr("containers", "list", "-q")          ctr in the k8s.io namespace -> stdout
    lab.ask(lambda runtime: runtime.images())    one call over CRI
    lab.call(function, *args)                    a module-level function of a test file, run inside
    lab.python("print(1)")                       Python source, run inside -> stdout

    lab.add_image("localhost/big:1", padding=[Padding(8 * MIB, "seed")], user="65534")  -> .id
    lab.image_names()                            images with an equal Padding share that layer
    lab.start_registry().push("team/app:1")      see tests/support/registry.py

    lab.containerd.stop(), lab.containerd.kill(), lab.start_containerd()
    lab.get(8080, "/", host=pod_ip)              HTTP from inside the lab's network
    lab.publish(10255)                           -> a free port of the host's loopback that leads there

    lab.add_manifest("web", pod("web"))          a dict, text or bytes; replaced atomically
    lab.remove_manifest("web")
    lab.write_drop_in("50-gc", {"imageMinimumGCAge": "1s"})
"""

import asyncio
import inspect
import os
import pickle
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import yaml
from prometheus_client import CollectorRegistry

from nodeagent.cri.client import CriRuntime
from nodeagent.lab import blueprint, images, ports
from nodeagent.lab.images import Padding
from nodeagent.lab.node import LabNode
from tests.support import web
from tests.support.registry import Registry

__all__ = ["MIB", "Lab", "Padding", "pod"]

MIB = 1 << 20
# "cri-o", or a version of containerd, that NODEAGENT_LAB_PATH leads to. It replaces all others.
OTHER_RUNTIME = os.environ.get("NODEAGENT_TEST_RUNTIME", "")
RUNTIME = "cri-o" if OTHER_RUNTIME == "cri-o" else "containerd"
_KUBELET_CONFIGURATION = {"apiVersion": "kubelet.config.k8s.io/v1beta1", "kind": "KubeletConfiguration"}


def pod(name, script="sleep 86400", container=None, **spec):
    """A manifest whose one busybox container, "main", runs a shell script and stops at once on SIGTERM.

    `container` adds to or replaces that container's fields, and the keywords those of the pod's spec.
    """
    command = ["sh", "-c", f"trap 'exit 0' TERM; ({script}\n) & wait $!"]
    main = {"name": "main", "image": blueprint.BUSYBOX_IMAGE, "command": command} | (container or {})
    metadata = {"name": name, "namespace": "default"}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": {"containers": [main]} | spec}


class Lab(LabNode):
    @property
    def containerd_socket(self):
        return self.path(blueprint.CONTAINERD_SOCKET)

    @property
    def endpoint(self):
        return f"unix://{self.path(self.options.runtime_socket)}"

    def log(self, name):
        return self.log_path(name).read_text(errors="replace")

    def log_tails(self):
        """Name -> the last lines of that log."""
        names = sorted(path.stem for path in self.folder.glob("*.log") if path.stat().st_size)
        counts = {name: 15 if name in ("containerd", "cri-o", "registry") else 80 for name in names}
        tails = {name: self.log(name).splitlines()[-count:] for name, count in counts.items()}
        return {name: "\n".join(line[:500] for line in lines) for name, lines in tails.items()}

    def ctr(self, *arguments):
        return self.run("ctr", "--namespace=k8s.io", *arguments).stdout

    def python(self, source):
        return self.run(sys.executable, "-", stdin=source.encode()).stdout

    def call(self, function, *arguments):
        """Runs a module-level function, plain or async, inside. Arguments and result are pickled."""
        call = pickle.dumps((inspect.getfile(function), function.__name__, arguments))
        answer = self.run(sys.executable, "-m", "tests.support.inside", stdin=call).stdout
        return pickle.loads(bytes.fromhex(answer))

    def add_image(self, name, **build_options):
        image = images.build(name, **build_options)
        self.import_image(image)
        return image

    def ask(self, call):
        """The answer to `await call(runtime)`, also from within an async test."""

        async def answer():
            async with CriRuntime(self.endpoint, "", 60, False, CollectorRegistry()) as runtime:
                return await call(runtime)

        with ThreadPoolExecutor(1) as thread:
            return thread.submit(asyncio.run, answer()).result()

    def image_names(self):
        if self.options.runtime == "cri-o":
            return {tag for image in self.ask(CriRuntime.images) for tag in image.tags}
        return {name for name in self.ctr("images", "list", "-q").split() if not name.startswith("sha256:")}

    def start_registry(self, port=5000):
        return Registry(self, port)

    def get(self, port, path, *, host=ports.LOOPBACK, tls=None, **request):
        """`tls` is an SSLContext; the other keywords are method, body and headers."""
        connection = ports.connect(self.pid, port, host, timeout=30)
        if tls:
            connection = tls.wrap_socket(connection, server_hostname=self.options.hostname)
        return web.request(connection, path, **request)

    def write(self, inside, content):
        """Replaces a file atomically with a dict (as YAML), text or bytes. Returns its host path."""
        if isinstance(content, dict):
            content = yaml.safe_dump(content, sort_keys=False)
        path = self.path(inside)
        path.parent.mkdir(parents=True, exist_ok=True)
        draft = path.with_name(f".{path.name}.draft")
        draft.write_bytes(content.encode() if isinstance(content, str) else content)
        return draft.rename(path)

    def add_manifest(self, name, manifest):
        """A name without a suffix gets ".yaml"."""
        return self.write(_manifest_path(name), manifest)

    def remove_manifest(self, name):
        self.path(_manifest_path(name)).unlink()

    def write_drop_in(self, name, settings):
        """Writes <name>.conf; a dict gets apiVersion and kind. The lab's own is 10-lab.conf."""
        content = _KUBELET_CONFIGURATION | settings if isinstance(settings, dict) else settings
        return self.write(f"{blueprint.DROP_INS}/{name}.conf", content)


def _manifest_path(name):
    return Path(blueprint.MANIFESTS, name if Path(name).suffix else f"{name}.yaml")
