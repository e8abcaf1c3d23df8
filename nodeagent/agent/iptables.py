"""makeIPTablesUtilChains: the kubelet's chains. They are only ever added, and outlast the agent."""

import asyncio
import logging
from typing import NoReturn

from nodeagent.cri.requests import ContainerConfig
from nodeagent.host.children import ChildFailed, ChildProcesses
from nodeagent.journal import Journal, StandingProblems
from nodeagent.model.problem import Problem
from nodeagent.pods.hooks import ContainerRequest, PodHook

log = logging.getLogger(__name__)

SECONDS = 10
HINT, FIREWALL, CANARY = "KUBE-IPTABLES-HINT", "KUBE-FIREWALL", "KUBE-KUBELET-CANARY"
# With route_localnet, which kube-proxy sets, a neighbour could otherwise reach what listens on 127.0.0.1.
_DROP_LOCALNET = (
    *("-m", "comment", "--comment", "block incoming localnet connections"),
    *("--dst", "127.0.0.0/8", "!", "--src", "127.0.0.0/8"),
    *("-m", "conntrack", "!", "--ctstate", "RELATED,ESTABLISHED,DNAT", "-j", "DROP"),
)
# Each is a table, the option that adds to it, and a chain or rule.
_HINT = ("mangle", "-N", HINT)
_FIREWALL = (
    ("filter", "-N", FIREWALL),
    ("filter", "-I", "OUTPUT", "-j", FIREWALL),
    ("filter", "-I", "INPUT", "-j", FIREWALL),
    ("filter", "-A", FIREWALL, *_DROP_LOCALNET),
)
_CANARIES = tuple((table, "-N", CANARY) for table in ("mangle", "nat", "filter"))
_WANTED = {"iptables": (_HINT, *_FIREWALL, *_CANARIES), "ip6tables": (_HINT, *_CANARIES)}


class IptablesChains(PodHook):
    """Nothing polls for a flush. It looks again before a container starts that can read the chains."""

    def __init__(self, children: ChildProcesses, journal: Journal) -> None:
        self._children = children
        self._standing = StandingProblems(journal)
        self._turn = asyncio.Lock()
        self.problems = self._standing.problems

    async def run(self) -> NoReturn:
        await self._ensure_all()
        while True:
            await asyncio.Event().wait()

    async def container(self, request: ContainerRequest, config: ContainerConfig) -> ContainerConfig:
        if request.pod.spec.host_network:
            await self._ensure_all()
        return config

    async def _ensure_all(self) -> None:
        """As under the kubelet, no pod fails for want of them."""
        fault = ""
        try:
            async with asyncio.timeout(SECONDS), self._turn:
                fault = await self._ensure("iptables")
                if ipv6_fault := await self._ensure("ip6tables"):  # add-ons take the hint from either
                    log.info("No chains for IPv6: %s", ipv6_fault)
        except TimeoutError:
            fault = f"iptables did not finish within {SECONDS} s"
        remedy = "Install or repair iptables and restart the agent, or set this to false."
        problem = Problem(f"cannot make the chains: {fault}", remedy, field="makeIPTablesUtilChains")
        self._standing.note("IPTablesProblem", problem if fault else None)

    async def _ensure(self, program: str) -> str:
        """What has gone wrong, if anything."""
        for table, add, *item in _WANTED[program]:
            command = (program, "-w", "5", "-t", table)
            try:
                await self._children.run_tool((*command, "-S" if add == "-N" else "-C", *item))
            except ChildFailed:
                try:
                    await self._children.run_tool((*command, add, *item))
                except ChildFailed as failure:
                    return str(failure)
        return ""
