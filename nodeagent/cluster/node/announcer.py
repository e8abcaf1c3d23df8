"""Journals what a kubelet announces of its Node when it starts, and when the Node is cordoned."""

from typing import NoReturn

from nodeagent.cluster.node.api_node import ApiNode
from nodeagent.cluster.node.facts import NodeFacts
from nodeagent.host.seam import MachineFacts
from nodeagent.journal import Journal
from nodeagent.model.event import NODE
from nodeagent.pressure.monitor import EVENT_REASONS
from nodeagent.waiting import Live, Wakeup


async def announce_node(
    facts: NodeFacts, machine: MachineFacts, stored: Live[ApiNode | None], journal: Journal
) -> NoReturn:
    if machine.cgroup_version == 1:
        journal.warning(
            NODE, "CgroupV1", "cgroup v1 support is in maintenance mode, please migrate to cgroup v2"
        )
    await facts.settled()
    now = facts.observe()
    for condition, (_, cleared) in EVENT_REASONS.items():
        if condition not in now.pressure:  # the monitor tells of those that are raised
            journal.normal(NODE, cleared, f"There is no {condition}")
    wakeup, was_cordoned = Wakeup(), False
    stored.subscribe(wakeup.set)
    while True:
        if stored.value and stored.value.spec.unschedulable != was_cordoned:
            was_cordoned = not was_cordoned
            reason = "NodeNotSchedulable" if was_cordoned else "NodeSchedulable"
            journal.normal(NODE, reason, f"Node {now.node.name} status is now: {reason}")
        await wakeup.wait()
