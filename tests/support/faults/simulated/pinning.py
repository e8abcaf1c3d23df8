"""A seed's CPU, memory and topology managers, and what must hold for them."""

from msgspec import structs

from nodeagent.model.cpuset import parse_cpuset
from tests.support.faults.simulated.feature import Feature
from tests.support.topology import TWO_NODES, give_machine, guaranteed, managers

_MACHINE = structs.replace(TWO_NODES, cores=12, memory=[8192, 8192])  # room for all that a seed can ask


class Pinning(Feature):
    def __init__(self, node):
        self._node = node
        node.host.add_disk("/sys", 1 << 30)
        give_machine(node.host, _MACHINE)
        policies = managers("best-effort", node.chance.choice(("container", "pod")), memory=True)
        node.settings = structs.replace(node.settings, resource_managers=policies)
        self.pinned = set()  # serials of pods
        self._started_on = {}  # by container ID

    def add_to(self, pod):
        if self._node.chance.random() < 0.7:
            self.pinned.add(pod.serial)
            for container in pod.containers:
                kept = container.get("resources", {})
                limits = guaranteed("1", "256Mi")["resources"]["limits"]
                container["resources"] = {name: kept[name] for name in kept.keys() & {"claims"}} | {
                    "limits": kept.get("limits", {}) | limits
                }

    def check_start(self, run, pod):
        if pod.serial not in self.pinned or run.config.name == "debugger":
            return
        node, cpus = self._node, _cpus(run)
        # As under the kubelet, an init container that has been passed has no memory of its own any more.
        has_memory = run.config.resources.cpuset_mems or run.config.name == "init"
        if len(cpus) != 1 or 0 in cpus or not has_memory:
            node.fail(f"{node.describe(run.id)} is started unpinned: {run.config.resources}")
        for other in self._running_pinned():
            if other is not run and cpus & _cpus(other):
                node.fail(f"{node.describe(run.id)} is given the CPU of {node.describe(other.id)}")
        self._started_on[run.id] = cpus

    def unsettled(self):
        pinned, describe = self._running_pinned(), self._node.describe
        for run in pinned:
            if _cpus(run) != self._started_on[run.id]:
                self._node.fail(f"{describe(run.id)} has been moved to other CPUs")
        taken = {cpu for run in pinned for cpu in _cpus(run)}
        for run in self._node.safety.running():
            if run not in pinned and (not _cpus(run) or _cpus(run) & taken):
                yield f"{describe(run.id)} shares exclusive CPUs"

    def leaked(self):
        if self._node.agent:
            yield from (f"the pod {uid} still holds CPUs" for uid in self._node.agent.pods.allocations.pods)

    def _running_pinned(self):
        return [run for run in self._node.safety.running() if run.id in self._started_on]


def _cpus(run):
    return parse_cpuset(run.config.resources.cpuset_cpus)
