"""The cgroups of the node's daemons: limits on those that are reserved for, and the agent's own place."""

import asyncio
import errno
import os
from typing import NoReturn

from nodeagent.cgroup_driver import driver_in_force, kubepods_name
from nodeagent.config.settings import CgroupSettings, ReservedCgroup
from nodeagent.cri.view import RuntimeView
from nodeagent.host.cgroup_values import CgroupName, DaemonLimits, cgroup_name
from nodeagent.host.seam import Cgroups, Host, MachineFacts
from nodeagent.journal import Journal, StandingProblems
from nodeagent.model.event import NODE
from nodeagent.model.problem import Problem
from nodeagent.pods.resources import cpu_shares, has_memory_qos

RETRY_SECONDS = 10


def daemon_limits(reserved: ReservedCgroup, settings: CgroupSettings, machine: MachineFacts) -> DaemonLimits:
    """As in the kubelet, an amount of 0 is no limit, and huge pages are for pods alone."""
    memory = reserved.memory or None
    return DaemonLimits(
        cpu_shares=None if reserved.millicores is None else cpu_shares(reserved.millicores),
        memory=memory,
        pids=reserved.pids or None,
        huge_pages=dict.fromkeys(machine.huge_pages, 0),
        memory_min=memory if has_memory_qos(settings, machine) else None,
    )


class DaemonCgroups:
    """Each change is made once, and tried again until it works. No pod waits for it."""

    def __init__(self, settings: CgroupSettings, host: Host, view: RuntimeView, journal: Journal) -> None:
        self._settings, self._host, self._view, self._journal = settings, host, view, journal
        self._standing = {kind: StandingProblems(journal) for kind in ("agent", "system", "kube")}

    def problems(self) -> list[Problem]:
        return [problem for standing in self._standing.values() for problem in standing.problems()]

    async def run(self) -> NoReturn:
        has_moved, left = not self._settings.kubelet_cgroup, list(self._settings.reserved_cgroups)
        while True:
            has_moved = has_moved or await self._move_agent()
            await self._view.connected()  # the runtime has a say in the driver
            left = [reserved for reserved in left if not await self._enforce(reserved)]
            await (asyncio.sleep(RETRY_SECONDS) if left or not has_moved else asyncio.Event().wait())

    async def _move_agent(self) -> bool:
        path, problem = self._settings.kubelet_cgroup, None
        try:
            await self._host.offload(self._host.machine.enter_cgroup, path)
        except OSError as error:
            message = f"cannot move the agent into {path}: {error.filename}: {error.strerror}"
            problem = Problem(message, "Name another cgroup, or remove the setting.", field="kubeletCgroups")
        self._standing["agent"].note("FailedKubeletCgroup", problem)
        return problem is None

    async def _enforce(self, reserved: ReservedCgroup) -> bool:
        """The events open with the kubelet's words."""
        kind, problem = reserved.kind, None
        if failure := await self._try_to_limit(reserved):
            cause, remedy = failure
            what = f"{kind.title()} Reserved{' Compressible' if reserved.compressible else ''} Cgroup Limits"
            problem = Problem(f'Failed to enforce {what} on "{reserved.path}": {cause}', remedy)
        else:
            message = f"Updated limits on {kind} reserved cgroup {reserved.path}"
            self._journal.normal(NODE, "NodeAllocatableEnforced", message)
        self._standing[kind].note("FailedNodeAllocatableEnforcement", problem)
        return problem is None or reserved.is_empty  # only a restart changes that

    async def _try_to_limit(self, reserved: ReservedCgroup) -> tuple[str, str] | None:
        """The cause and the remedy, if it fails."""
        kind, driver = reserved.kind, driver_in_force(self._settings, self._view.info.value)
        name = cgroup_name(reserved.path, driver)
        if reserved.is_empty:
            parts = " ".join(f'"{part}"' for part in name)
            remedy = f"{kind}Reserved is empty: reserve something, or change enforceNodeAllocatable."
            return f"[{parts}] cgroup is not configured properly", remedy
        try:
            await self._host.offload(self._limit, reserved, self._host.cgroups(driver), name)
        except OSError as error:
            return f"{error.filename}: {error.strerror}", _remedy(error, kind)
        return None

    def _limit(self, reserved: ReservedCgroup, cgroups: Cgroups, name: CgroupName) -> None:
        if all(a == b for a, b in zip(name, kubepods_name(self._settings), strict=False)):
            raise OSError(errno.EINVAL, "its limits would hold pods too", cgroups.path(name))
        usage = self._host.machine.cgroup_usage(cgroups.path(name))
        if reserved.memory and usage and (usage.working_set or 0) > reserved.memory:
            # As cgroup v1 answers. v2 would kill daemons until the rest fit.
            raise OSError(errno.EBUSY, os.strerror(errno.EBUSY), cgroups.path(name))
        cgroups.limit_existing(name, daemon_limits(reserved, self._settings, self._host.machine.facts))


def _remedy(error: OSError, kind: str) -> str:
    if error.errno == errno.ENOENT:
        return (
            f"Make that cgroup, with the cpu, memory and pids controllers, or correct {kind}ReservedCgroup."
        )
    if error.errno == errno.EBUSY:
        return f"It uses more memory than that: raise {kind}Reserved."
    return f"Check {kind}ReservedCgroup and {kind}Reserved."
