"""Journals what a kubelet announces of its Node: at its start, on a cordon, and when memory runs out."""

import asyncio
import logging
import re
from collections.abc import Iterator
from typing import NoReturn

from nodeagent.cluster.node.api_node import ApiNode
from nodeagent.cluster.node.facts import NodeFacts
from nodeagent.config.settings import PodSettings
from nodeagent.host.seam import Host, Machine, MachineFacts
from nodeagent.journal import Journal
from nodeagent.model.event import NODE
from nodeagent.pods.setup import dns
from nodeagent.pressure.monitor import EVENT_REASONS
from nodeagent.waiting import Live, Wakeup

_NOSWAP_SINCE = (6, 4)

log = logging.getLogger(__name__)


async def announce_node(
    facts: NodeFacts, host: Host, settings: PodSettings, stored: Live[ApiNode | None], journal: Journal
) -> NoReturn:
    for reason, message in machine_warnings(host.machine.facts):
        journal.warning(NODE, reason, message)
    await facts.settled()
    now = facts.observe()
    for condition, (_, cleared) in EVENT_REASONS.items():
        if condition not in now.pressure:  # the monitor tells of those that are raised
            journal.normal(NODE, cleared, f"There is no {condition}")
    if fault := await _resolver_fault(host, settings):
        journal.warning(NODE, "CheckLimitsForResolvConf", fault)
    wakeup, was_cordoned = Wakeup(), False
    stored.subscribe(wakeup.set)
    while True:
        if stored.value and stored.value.spec.unschedulable != was_cordoned:
            was_cordoned = not was_cordoned
            reason = "NodeNotSchedulable" if was_cordoned else "NodeSchedulable"
            journal.normal(NODE, reason, f"Node {now.node.name} status is now: {reason}")
        await wakeup.wait()


async def announce_system_ooms(machine: Machine, journal: Journal) -> NoReturn:
    try:
        async for victim in machine.system_oom_victims():
            message = f"System OOM encountered, victim process: {victim.name}, pid: {victim.pid}"
            journal.warning(NODE, "SystemOOM", message)
    except OSError as error:
        log.info("cannot read the kernel's log, so there will be no SystemOOM events: %s", error)
    while True:
        await asyncio.Event().wait()


def machine_warnings(machine: MachineFacts) -> Iterator[tuple[str, str]]:
    """Each reason, with its message."""
    if machine.cgroup_version == 1:
        yield "CgroupV1", "cgroup v1 support is in maintenance mode, please migrate to cgroup v2"
    if machine.swap and tuple(map(int, re.findall(r"\d+", machine.kernel)[:2])) < _NOSWAP_SINCE:
        message = (
            "The tmpfs noswap option is not supported. Memory-backed volumes (e.g. secrets, emptyDirs, etc.)"
            " might be swapped to disk and should no longer be considered secure. Linux 6.4 has the option."
        )
        yield "PossibleMemoryBackedVolumesOnDisk", message


async def _resolver_fault(host: Host, settings: PodSettings) -> str:
    if not (path := settings.resolv_conf):
        return ""
    try:
        content = await host.offload_at(path, host.files.read, path, dns.MAX_RESOLV_CONF)
    except OSError as error:
        return f"open {path}: {(error.strerror or str(error)).lower()}"
    return dns.search_line_fault(path, dns.parse_resolv_conf(content), settings.cluster_domain)
