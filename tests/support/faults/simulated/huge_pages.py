"""A seed's huge pages, too few for all its pods, and what must hold for them."""

from msgspec.structs import replace

from nodeagent.model.quantity import to_units
from tests.support.faults.simulated.feature import Feature

RESOURCE = "hugepages-2Mi"
OUT_OF_PAGES = f"OutOf{RESOURCE}"
_PAGE, _UNUSED_SIZE = 2 << 20, 1 << 30
_FIRST_COUNT = 8


class HugePages(Feature):
    def __init__(self, node):
        self._node, self._machine = node, node.host.machine
        self._asked = {}  # pages, by pod and container name
        self._rivals = {}  # by pod: those that may hold pages when it is admitted
        self._set_aside(_FIRST_COUNT)

    def add_to(self, pod):
        node, chance = self._node, self._node.chance
        if chance.random() < 0.1:
            self._set_aside(self._count + 1)
            node.note("user", "sets another huge page aside")
        if chance.random() < 0.15 or (pod.is_static and node.api):  # it would preempt
            return
        asked = self._asked[pod] = {}
        for container in pod.containers:
            if asked and chance.random() < 0.4:
                continue
            pages = asked[container["name"]] = chance.choice((2, 3, 5))
            resources = container.setdefault("resources", {"limits": {}})
            resources["limits"].setdefault("memory", "100Mi")
            for amounts in resources.values():
                amounts[RESOURCE] = f"{2 * pages}Mi"
        if chance.random() < 0.6:
            pod.add_volume("huge", {"emptyDir": {"medium": chance.choice(("HugePages", "HugePages-2Mi"))}})
        self._rivals[pod] = [each for each, _ in node.workload.wanted() if not node.safety.has_ended(each)]
        for rival in self._rivals[pod]:
            self._rivals.get(rival, []).append(pod)

    def may_refuse(self, pod):
        """A static pod is tried again, so only its last refusal is judged, by `has_no_room_for`."""
        if pod.is_static or self._node.injector.fired["etcd is restored"]:
            return pod in self._asked
        return pod in self._asked and self._total([pod, *self._rivals[pod]]) > _FIRST_COUNT

    def has_no_room_for(self, pod):
        others = {self._node.safety.pod_of(sandbox) for sandbox in self._node.safety.ready_sandboxes()}
        return self._total(others | {pod}) > self._count

    def check_start(self, run, pod):
        node, what = self._node, self._node.describe(run.id)
        running = {node.safety.pod_of(each.sandbox) for each in node.safety.running()}
        if pod in self._asked and (total := self._total(running)) > self._count:
            node.fail(f"{what} is started, so that pods have {total} huge pages of {self._count}")
        for lack in self._limits_lack(run, pod):
            node.fail(f"{lack}, as it is started")
        for mount in run.config.mounts:
            if (
                mount.container_path == "/huge"
                and node.host.mounts.filesystem_at(mount.host_path) != "hugetlbfs"
            ):
                node.fail(f"{what} is started, and its /huge is no hugetlbfs")

    def unsettled(self):
        node, amount = self._node, self._count * _PAGE
        self._machine.addressing.announce()  # a real machine is polled
        for run in node.safety.running():
            yield from self._limits_lack(run, node.safety.pod_of(run.sandbox))
        offered = node.agent.core.node.value.allocatable
        if node.api:
            status = (node.api.get(f"/api/v1/nodes/{node.settings.node_name}") or {}).get("status", {})
            offered = {name: to_units(each) for name, each in status.get("allocatable", {}).items()}
        kept = node.settings.eviction.hard["memory.available"].count + node.settings.cgroups.reserved.memory
        if (offered.get(RESOURCE), offered.get("memory")) != (
            amount,
            self._machine.facts.memory - kept - amount,
        ):
            yield f"the node has {self._count} huge pages, and offers {offered}"

    def _set_aside(self, count):
        self._count = count
        self._machine.facts = replace(self._machine.facts, huge_pages={_PAGE: count, _UNUSED_SIZE: 0})
        self._machine.addressing.announce()

    def _limits_lack(self, run, pod):
        what, own = self._node.describe(run.id), self._asked.get(pod, {}).get(run.config.name, 0)
        if (given := run.config.resources.hugepage_limits) != {"2MB": own * _PAGE, "1GB": 0}:
            yield f"{what} asks for {own} huge pages, and is limited to {given}"
        _, limits = self._machine.cgroups[run.sandbox.config.cgroup_parent]
        if limits.huge_pages != {_PAGE: (total := self._total([pod])) * _PAGE, _UNUSED_SIZE: 0}:
            yield f"the pod of {what} asks for {total} huge pages, and is limited to {limits.huge_pages}"

    def _total(self, pods):
        def peak(pod):
            asked = self._asked.get(pod, {})
            with_init = pod.inits[: pod.inits.index("init") + 1] if "init" in pod.inits else ()
            lasting = asked.keys() - {"init"}
            return max(sum(asked.get(name, 0) for name in names) for names in (with_init, lasting))

        return sum(map(peak, pods))
