"""nodeagent in the VM, seen as its administrator sees it."""

import json
import time

from nodeagent.config import places
from nodeagent.testing import is_ready, wait_until
from tests.vm.image import HOST_NAME, VENV
from tests.vm.machine import PATIENCE

MANIFESTS = "/etc/kubernetes/manifests"
SOCKET = f"{places.state_dir()}/agent.sock"
CTR = "ctr -n k8s.io"
NEXT_VERSION = "999.0.0"


class Node:
    def __init__(self, vm):
        self.vm = vm

    def install(self, wheel):
        self.vm.write(f"/root/{wheel.name}", wheel.read_bytes())
        self.vm.run(f"{VENV}/bin/pip install --no-index --upgrade /root/{wheel.name}")
        self.vm.run(f"ln -sf {VENV}/bin/nodeagent /usr/local/bin/")

    def unit(self, name, service="nodeagent"):
        """One of systemd's properties of the service."""
        return self.vm.run(f"systemctl show --value -p {name} {service}").stdout.strip()

    def log(self):
        return self.vm.run("journalctl -b -o cat -u nodeagent").stdout

    def configure(self, name, settings):
        kind = {"apiVersion": "kubelet.config.k8s.io/v1beta1", "kind": "KubeletConfiguration"}
        self.vm.write(f"{places.CONFIG_DIR}/{name}.conf", json.dumps(kind | settings, indent=1))

    def add(self, pod):
        self.vm.write(f"{MANIFESTS}/{pod['metadata']['name']}.json", json.dumps(pod))

    def remove(self, name):
        """/pods leaves a pod out as soon as it is no longer wanted. Its folder goes last."""
        folder = f"/var/lib/kubelet/pods/{self.pods()[name]['metadata']['uid']}"
        self.vm.run(f"rm {MANIFESTS}/{name}.json")
        self.wait(
            lambda: name not in self.pods() and self.vm.run(f"test -e {folder}", check=False).returncode,
            f"{name} to go",
        )

    def get(self, path, socket=SOCKET):
        """Raises OSError while the agent does not answer with success, which `wait` takes for "not yet"."""
        done = self.vm.run(f"curl -sS --fail-with-body --unix-socket {socket} 'http://agent{path}'", False)
        if done.returncode:
            raise OSError(done.stderr + done.stdout)
        return done.stdout

    def get_json(self, path, socket=SOCKET):
        return json.loads(self.get(path, socket))

    def pods(self, socket=SOCKET):
        """By the name in the manifest."""
        pods = self.get_json("/pods", socket)["items"] or ()
        return {pod["metadata"]["name"].rpartition("-")[0]: pod for pod in pods}

    def wait_for_ready(self, names, socket=SOCKET):
        def ready():
            pods = self.pods(socket)
            return all(is_ready(pods.get(name, {})) for name in names) and pods

        return self.wait(ready, f"{', '.join(names)} to be ready")

    def wait_for_new_agent(self, old_pid):
        self.wait(lambda: self.unit("MainPID") not in (old_pid, "0"), "systemd to start a new agent")
        self.wait(lambda: self.unit("SubState") == "running", "the new agent to be ready")

    def tasks(self):
        """Container or sandbox ID -> PID, of all that containerd runs."""
        rows = map(str.split, self.vm.run(f"{CTR} tasks list").stdout.splitlines())
        return {task: pid for task, pid, state in rows if state == "RUNNING"}

    def read(self, folder, names):
        return self.vm.run(f"cd {folder}; cat {' '.join(names)}").stdout.splitlines()

    @staticmethod
    def wait(condition, what):
        __tracebackhide__ = True

        def gently():
            time.sleep(1)  # under emulation, asking without a break would take a whole core
            return condition()

        return wait_until(gently, what, PATIENCE / 2)


def full_name(name):
    return f"{name}-{HOST_NAME}"


def containers(pod):
    """Name -> status, sidecars and init containers included."""
    statuses = pod["status"].get("initContainerStatuses", []) + pod["status"]["containerStatuses"]
    return {status["name"]: status for status in statuses}


def container_id(pod, name="main"):
    return containers(pod)[name]["containerID"].removeprefix("containerd://")


def pod_slice(pod):
    """Its cgroup under the systemd driver."""
    quality, uid = pod["status"]["qosClass"].lower(), pod["metadata"]["uid"].replace("-", "_")
    if quality == "guaranteed":
        return f"/kubepods.slice/kubepods-pod{uid}.slice"
    return f"/kubepods.slice/kubepods-{quality}.slice/kubepods-{quality}-pod{uid}.slice"


def container_scope(pod, name="main"):
    return f"{pod_slice(pod)}/cri-containerd-{container_id(pod, name)}.scope"
