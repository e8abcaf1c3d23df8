"""A seed's systemReservedCgroup and kubeReservedCgroup, and the limits that must come to hold on them."""

import asyncio

from msgspec.structs import replace

from nodeagent.config.settings import Reserved, ReservedCgroup
from nodeagent.host.cgroup_values import CgroupLimits, CgroupUsage
from tests.support.faults.simulated.feature import Feature
from tests.support.faults.simulated.loop import outside

_MEMORY = 128 << 20
_SYSTEM = ReservedCgroup("system", "/system", millicores=250, memory=_MEMORY, pids=1000)
_KUBE = ReservedCgroup("kube", "/kube", compressible=True, millicores=500)
RESERVED_CGROUPS = (_SYSTEM.path, _KUBE.path)
_AT_BOOT = CgroupLimits(cpu_shares=1024, cpu_quota=50_000, pids=5000)


class ReservedCgroups(Feature):
    def __init__(self, node):
        self._node, self._machine = node, node.host.machine
        both = {"reserved": Reserved(750, _MEMORY, pids=1000), "reserved_cgroups": (_SYSTEM, _KUBE)}
        node.settings = replace(node.settings, cgroups=replace(node.settings.cgroups, **both))
        self._starting, self._used = None, 0

    def boot(self):
        if self._starting:
            self._starting.cancel()
        self._starting = outside(self._start_daemons())

    def look_over(self):
        if (limit := (self._limits(_SYSTEM.path) or _AT_BOOT).memory) and limit < self._used:
            self._node.fail("the daemons are limited to less memory than they use, which kills some")

    def unsettled(self):
        facts = self._machine.facts
        changes = {
            _SYSTEM.path: {"cpu_shares": 256, "memory": _MEMORY, "pids": 1000},
            _KUBE.path: {"cpu_shares": 512},
        }
        for path, change in changes.items():
            wanted = replace(_AT_BOOT, huge_pages=dict.fromkeys(facts.huge_pages, 0), **change)
            if self._limits(path) != wanted:
                yield f"the cgroup {path} has {self._limits(path)}, and not {wanted}"
        pods = self._limits("/kubepods")
        if not pods or (pods.memory, pods.pids) != (facts.memory - _MEMORY, facts.max_pids - 1000):
            yield f"pods may take what is reserved: /kubepods has {pods}"

    def _limits(self, path):
        return self._node.host.cgroups("cgroupfs").limits((path[1:],))

    async def _start_daemons(self):
        """Their cgroups may come after the agent, and at first hold more than is reserved."""
        chance, cgroups = self._node.chance, self._node.host.cgroups("cgroupfs")
        self._used = 2 * _MEMORY
        for path in RESERVED_CGROUPS:
            await asyncio.sleep(chance.choice((0, 0, 2)))
            cgroups.ensure((path[1:],), _AT_BOOT)
            if path == _SYSTEM.path:
                self._machine.set_cgroup_usage(path, lambda: CgroupUsage(0, *[self._used] * 3, 0, 0))
        await asyncio.sleep(chance.choice((0, 0, 5)))
        self.look_over()
        self._used = _MEMORY // 8
