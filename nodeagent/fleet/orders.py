"""Carries out `nodeagent fleet scale`, `stop`, `start`, `reboot`, `partition` and `pressure`."""

import asyncio
import logging
import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import NoReturn

from nodeagent.cluster.api.errors import ApiError
from nodeagent.config.spelling import did_you_mean, quoted
from nodeagent.fleet.answers import Action, FleetOrder, FleetOutcome
from nodeagent.fleet.members import FOREIGN, Members
from nodeagent.fleet.node import FleetNode
from nodeagent.fleet.plan import GROUP_LABEL, FleetPlan, Shard, counts_for, group_of
from nodeagent.fleet.selectors import parse_selector
from nodeagent.model.problem import Problem, Refusal, UsageError
from nodeagent.model.times import rfc3339
from nodeagent.pods.selectors import selects
from nodeagent.pressure.reports import parse_figures, parse_lifetime

REBOOT_SECONDS = 1  # the time for which a rebooting machine is off, unless the order says

_Scaled = asyncio.Future[list[str] | Refusal]

log = logging.getLogger(__name__)


class _Timers:
    """What is to be undone later, by the name of a node or of a group."""

    def __init__(self) -> None:
        self._handles: dict[str, asyncio.TimerHandle] = {}
        self.due_at: dict[str, float] = {}

    def replace(self, name: str, seconds: float, undo: Callable[[], None]) -> None:
        """With 0 seconds, nothing will be undone."""

        def fire() -> None:
            self.cancel(name)
            undo()

        self.cancel(name)
        if seconds:
            self._handles[name] = asyncio.get_running_loop().call_later(seconds, fire)
            self.due_at[name] = time.time() + seconds

    def cancel(self, name: str) -> None:
        if self.due_at.pop(name, None):
            self._handles.pop(name).cancel()


class Orders:
    """A later order for a node takes the place of what an earlier one's duration would have done."""

    def __init__(self, plan: FleetPlan, shard: Shard, members: Members) -> None:
        self._plan, self._shard, self._members = plan, shard, members
        self._power, self._links, self._counts = _Timers(), _Timers(), _Timers()
        self._scalings: asyncio.Queue[tuple[dict[str, int], _Scaled | None]] = asyncio.Queue()
        self._lasting_counts: dict[str, int] = {}  # by group: what no duration will undo

    def until(self, name: str) -> str:
        due_at = self._power.due_at.get(name) or self._links.due_at.get(name)
        return rfc3339(due_at) if due_at else ""

    async def run(self) -> NoReturn:
        """Scaling is done here, so that it goes on when its caller leaves, and ends when the fleet does."""
        while True:
            counts, outcome = await self._scalings.get()
            result: list[str] | Refusal
            try:
                result = await self._members.scale(self._members.counts | counts)
            except ApiError as error:
                result = Refusal(Problem(f"cannot remove the Nodes: {error}", "Give the same order again."))
            except Refusal as refusal:
                result = refusal
            for timers in (self._power, self._links):
                for name in timers.due_at.keys() - self._members.nodes.keys():
                    timers.cancel(name)
            if outcome and not outcome.done():
                outcome.set_result(result)
            elif isinstance(result, Refusal):
                log.error("Cannot change the number of nodes: %s", result)

    async def scale(self, counts: dict[str, int]) -> list[str]:
        """Groups that are left out stay as they are. Raises Refusal."""
        outcome: _Scaled = asyncio.get_running_loop().create_future()
        self._scalings.put_nowait((counts, outcome))
        if isinstance(result := await outcome, Refusal):
            raise result
        return result

    async def carry_out(self, action: Action, order: FleetOrder) -> FleetOutcome:
        """Raises Refusal."""
        seconds = parse_lifetime(order.duration)
        _check(action, order)
        if action == "scale":
            return FleetOutcome(tuple(await self._scale(order, seconds)), self._members.counts)
        figures = parse_figures(list(order.figures)) if order.figures else {}
        done, problems = [], []
        for node in self._chosen(order):
            try:
                if action != "pressure":
                    self._act(action, node, order.clear, seconds)
                elif not node.agent:
                    raise Refusal(Problem("it is stopped", "Start it first."))
                else:
                    control = node.agent.pressure
                    await (control.clear(()) if order.clear else control.impose(figures, seconds))
                done.append(node.name)
            except Refusal as refusal:
                problems.append(Problem(str(refusal), source=node.name))
        return FleetOutcome(tuple(done), self._members.counts, tuple(problems))

    def _act(self, action: Action, node: FleetNode, clear: bool, seconds: float) -> None:
        def switch_on() -> None:
            if not self._members.is_foreign(node.name):
                node.switch(is_on=True)

        if self._members.is_foreign(node.name):
            raise Refusal(Problem(FOREIGN, "Delete that Node first."))
        if action == "partition":
            node.partition(not clear)
            self._links.replace(node.name, seconds, lambda: node.partition(False))
        elif action == "start":
            switch_on()
            node.partition(False)
            self._links.cancel(node.name)
            self._power.replace(node.name, seconds, lambda: node.switch(is_on=False))
        else:
            node.switch(is_on=False)
            self._power.replace(node.name, seconds or REBOOT_SECONDS * (action == "reboot"), switch_on)

    async def _scale(self, order: FleetOrder, seconds: float) -> list[str]:
        assert order.count is not None
        named = {self._group(name) for name in order.names}
        if order.selector:
            selected = self._chosen(FleetOrder(selector=order.selector))
            named |= {node.config.settings.node_labels[GROUP_LABEL] for node in selected}
        groups = [
            group for group in self._plan.groups if group.name in named or not (order.names or order.selector)
        ]
        before, counts = self._members.counts | self._lasting_counts, counts_for(groups, order.count)
        changed = await self.scale(counts)
        for group in counts:
            self._lasting_counts[group] = before[group] if seconds else counts[group]
            going_back = partial(self._scalings.put_nowait, ({group: before[group]}, None))
            self._counts.replace(group, seconds, going_back)
        return changed

    def _group(self, name: str) -> str:
        if name not in (known := self._members.counts):
            remedy = did_you_mean(name, known, f"The groups are: {', '.join(known)}.")
            raise Refusal(Problem(f"the fleet has no group {quoted(name)}", remedy))
        return name

    def _chosen(self, order: FleetOrder) -> Sequence[FleetNode]:
        nodes = self._members.nodes
        for name in order.names:
            if name not in nodes:
                raise Refusal(no_such_node(name, self._members, self._shard))
        chosen = dict.fromkeys(nodes if order.all else order.names)
        if order.selector:
            try:
                selector = parse_selector(order.selector)
            except ValueError as error:
                raise UsageError(Problem(str(error), field="--selector")) from None
            chosen |= {name: None for name in nodes if selects(selector, self._members.labels_of(name))}
            if not chosen:
                raise Refusal(
                    Problem(f"no node has {quoted(order.selector)}", "Try kubectl get nodes --show-labels")
                )
        return [nodes[name] for name in chosen]


def no_such_node(name: str, members: Members, shard: Shard) -> Problem:
    if group_of(name) in members.counts and not shard.has(name):
        return Problem(f"the node {quoted(name)} would be another shard's", "Name that shard's --socket.")
    remedy = did_you_mean(name, members.nodes, "'nodeagent fleet status' lists them.")
    return Problem(f"the fleet has no node {quoted(name)}", remedy)


def _check(action: Action, order: FleetOrder) -> None:
    def require(holds: object, message: str, remedy: str) -> None:
        if not holds:
            raise UsageError(Problem(message, remedy))

    has_count = order.count is not None and order.count >= 0
    require(
        has_count == (action == "scale"), "scale takes a count, and nothing else does", "Try: fleet scale 20"
    )
    require(
        action == "scale" or order.names or order.selector or order.all,
        "no node is named",
        "Give names, -l or --all.",
    )
    require(
        not order.clear or action in ("partition", "pressure"),
        f"{action} cannot be cleared",
        "Leave --clear out.",
    )
    require(not (order.clear and order.duration), "--clear takes no duration", "Leave --for out.")
    wants_figures = action == "pressure" and not order.clear
    message = "pressure takes SIGNAL=VALUE or --clear, and no other command takes SIGNAL=VALUE"
    require(bool(order.figures) == wants_figures, message, "Write one like nodefs.available=5%.")
