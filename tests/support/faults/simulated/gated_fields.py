"""Pods with fileKeyRef, hostnameOverride and stopSignal, and what each start of a container must get."""

import contextlib

from tests.support.faults.simulated.convergence import container_statuses, shown_statuses
from tests.support.faults.simulated.feature import Feature
from tests.support.faults.simulated.workload import IMAGES

_VARIABLE = "FROM_FILE"


class GatedFields(Feature):
    def __init__(self, node):
        self._node, self._files = node, node.host.files
        node.turn_on("EnvFiles", "HostnameOverride", "ContainerStopSignals")

    def add_to(self, pod):
        chance, spec = self._node.chance, pod.spec
        if chance.random() < 0.6:
            spec |= {"hostname": "overridden", "hostnameOverride": f"host{pod.serial}.example"}
        if chance.random() < 0.7:
            if "init" not in pod.inits:
                spec.setdefault("initContainers", []).insert(0, {"name": "init", "image": IMAGES[0]})
            pod.add_volume("env", {"emptyDir": chance.choice(({}, {"medium": "Memory"}))})
            for container in (*spec["initContainers"][pod.inits.index("init") + 1 :], *spec["containers"]):
                source = {"volumeName": "env", "path": container["name"], "key": "KEY"}
                container["env"] = [{"name": _VARIABLE, "valueFrom": {"fileKeyRef": source}}]
        for container in pod.containers:
            if container["name"] != "init" and chance.random() < 0.6:
                spec["os"] = {"name": "linux"}
                container.setdefault("lifecycle", {})["stopSignal"] = chance.choice(("SIGUSR1", "SIGRTMIN+3"))

    def check_start(self, run, pod):
        config, asked = run.config, pod.container(run.config.name)
        paths = {mount.container_path: mount.host_path for mount in config.mounts}
        name = pod.spec.get("hostnameOverride", run.sandbox.config.name)
        self._require(run, "host name", run.sandbox.config.hostname, name)
        if run.sandbox.ips:
            last_line = self._files.read(paths["/etc/hosts"]).decode().splitlines()[-1:]
            self._require(run, "/etc/hosts", last_line, [f"{run.sandbox.ips[0]}\t{name}"])
        self._require(run, "stop signal", config.stop_signal, _stop_signal(asked))
        if "env" in asked:
            file = f"{paths['/env']}/{config.name}"
            written = self._files.read(file).decode() if self._files.info(file) else "no file"
            self._require(run, "variable", f"KEY={config.env.get(_VARIABLE)}", written)
            with contextlib.suppress(OSError):
                self._write(file, run)  # for its next run
        elif config.name == "init" and "/env" in paths:
            try:
                for reader in (each for each in pod.containers if "env" in each):
                    self._write(f"{paths['/env']}/{reader['name']}", run)
            except OSError:
                run.exit(1)

    def unsettled(self):
        statuses, safety = shown_statuses(self._node), self._node.safety
        for run in safety.running():
            pod, name = safety.pod_of(run.sandbox), run.config.name
            shown = container_statuses(statuses.get(pod, {})).get(name, {})
            is_shown = shown.get("containerID", "").endswith(run.id)
            if is_shown and shown.get("stopSignal", "") != _stop_signal(pod.container(name)):
                yield f"the stop signal of {self._node.describe(run.id)} is not shown"

    def _write(self, file, run):
        self._files.write(file, f"KEY={run.id[:6]}".encode())

    def _require(self, run, what, given, wanted):
        if given != wanted:
            self._node.fail(
                f"{self._node.describe(run.id)} is started with the {what} {given!r}, not {wanted!r}"
            )


def _stop_signal(container):
    return container.get("lifecycle", {}).get("stopSignal", "")
