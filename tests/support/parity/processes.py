"""The first processes of a lab's containers and sandboxes: what really runs, whatever a status says."""

import functools
import json
import os
import signal
from contextlib import suppress

from tests.support.parity import steering

_BUNDLES = "/run/containerd/io.containerd.runtime.v2.task/k8s.io"
_ANNOTATION = "io.kubernetes.cri."


class Task:
    def __init__(self, lab, container_id):
        self.lab, self.id = lab, container_id.rpartition("/")[2]
        self._bundle = lab.path(_BUNDLES) / self.id

    @property
    def is_alive(self):
        return self._status().get("State", "Z")[0] not in "ZX"

    @property
    def is_listening(self):
        """Whether a steered container has come to where it waits to be told."""
        return bool(int(self._status().get("SigCgt", "0"), 16) >> (steering.EXIT_SIGNAL - 1) & 1)

    def fails(self, probe):
        with suppress(OSError):
            return self._inside(steering.FAIL_FILE + probe).exists()
        return False

    def set_probe(self, probe, passes):
        self._require_own_dev()
        file = self._inside(steering.FAIL_FILE + probe)
        file.unlink(missing_ok=True) if passes else self._write(file, "")

    def exit(self, code):
        self._require_own_dev()
        self._write(self._inside(steering.EXIT_FILE), f"{code}\n")
        self.send_signal(steering.EXIT_SIGNAL)

    def send_signal(self, number):
        # The folder stands for the process itself; its number means another one outside the lab.
        folder = os.open(self._folder(), os.O_RDONLY)
        try:
            signal.pidfd_send_signal(folder, number)
        finally:
            os.close(folder)

    def run(self, *command):
        ctr = ("ctr", "--namespace=k8s.io", "tasks", "exec", "--exec-id=parity", self.id)
        return self.lab.run(*ctr, *command, check=False)

    def oci_spec(self):
        return json.loads((self._bundle / "config.json").read_bytes())

    def _write(self, file, text):
        # A user namespace's /dev takes files only from a user that it maps.
        owner = file.parent.stat()
        if owner.st_uid == 0:
            file.write_text(text)
        else:
            self.run("sh", "-c", f'printf %s "$0" >/dev/{file.name}', text)

    def _require_own_dev(self):
        kinds = [mount["type"] for mount in self.oci_spec()["mounts"] if mount["destination"] == "/dev"]
        assert kinds == ["tmpfs"], "a steered container must have a /dev of its own"

    def _folder(self):
        return self.lab.path(f"/proc/{int((self._bundle / 'init.pid').read_text())}")

    def _inside(self, path):
        return self._folder() / f"root{path}"

    def _status(self):
        with suppress(OSError, ValueError):
            lines = (self._folder() / "status").read_text().splitlines()
            return {name: value.strip() for name, _, value in (line.partition(":") for line in lines)}
        return {}


def tasks_of(lab, uid, kind=None):
    """Those of a pod that are alive. `kind` is "sandbox" or "container"."""
    found = []
    for name in os.listdir(bundles) if (bundles := lab.path(_BUNDLES)).exists() else ():
        with suppress(OSError, ValueError):
            its_uid, its_kind = _pod_and_kind(lab, name)
            if its_uid == uid and kind in (None, its_kind) and (task := Task(lab, name)).is_alive:
                found.append(task)
    return found


@functools.lru_cache(maxsize=4096)
def _pod_and_kind(lab, container_id):
    said = Task(lab, container_id).oci_spec()["annotations"]
    return said[_ANNOTATION + "sandbox-uid"], said[_ANNOTATION + "container-type"]
