"""nodeagent fleet status, and the commands that act on a running fleet's nodes."""

import argparse
import re
from collections import Counter
from collections.abc import Sequence
from typing import cast

from nodeagent.cli import ask, printing
from nodeagent.client import FleetClient, Refused
from nodeagent.fleet.answers import FLEET, Action, FleetNodeAnswer, FleetOrder, FleetOutcome, FleetStatus
from nodeagent.model.problem import Problem, Refusal, UsageError
from nodeagent.pressure.reports import parse_figures, parse_lifetime

SUMMARIES = {
    "status": "the whole fleet on one screen",
    "scale": "set the number of nodes, or that of a group",
    "stop": "power nodes off",
    "start": "power nodes on, and end their partition",
    "reboot": "power nodes off and on again",
    "partition": "cut nodes off from the API server, while their pods keep running",
    "pressure": "override an eviction signal on nodes, as in nodefs.available=5%",
}
_DONE = {
    "stop": "Stopped",
    "start": "Started",
    "reboot": "Rebooting",
    "partition": "Cut off",
    "pressure": "Override set on",
}
_WORDS = {"scale": "GROUP|N", "pressure": "NODE|SIGNAL=VALUE"}
MOST_ROWS = 30


def build_parser(command: str) -> argparse.ArgumentParser:
    summary = SUMMARIES[command]
    parser = argparse.ArgumentParser(
        f"nodeagent fleet {command}", description=f"{summary[0].upper()}{summary[1:]}.", allow_abbrev=False
    )
    parser.add_argument("-o", "--output", choices=("table", "json"), default="table", help="output format")
    parser.add_argument("--socket", metavar="PATH", help="the fleet's socket (or set NODEAGENT_SOCKET)")
    if command == "status":
        parser.add_argument("--all", action="store_true", help=f"list every node, even past {MOST_ROWS}")
        return parser
    parser.add_argument("words", nargs="*", metavar=_WORDS.get(command, "NODE"))
    whose = "the groups of the nodes" if command == "scale" else "the nodes"
    parser.add_argument("-l", "--selector", default="", help=f"{whose} with these labels, as for kubectl")
    parser.add_argument("--for", dest="duration", metavar="DURATION", help="undo it after this long")
    if command == "scale":
        parser.add_argument("--nodes", metavar="N", help="another way to give the number")
    else:
        parser.add_argument("--all", action="store_true", help="every node")
    if command in ("partition", "pressure"):
        parser.add_argument("--clear", action="store_true", help="end it")
    return parser


def main(command: str, argv: Sequence[str]) -> int:
    options = build_parser(command).parse_intermixed_args(argv)
    order = None if command == "status" else _order(command, options)
    with ask.fitted():
        try:
            fleet = FleetClient(options.socket)
            body = fleet.order(cast(Action, command), order) if order else fleet.request(FLEET)
        except Refused as refused:
            if refused.status == 404:
                raise Refusal(
                    Problem("this socket is an agent's, not a fleet's", "Name the fleet's --socket.")
                ) from None
            raise UsageError(*refused.problems) if refused.status == 400 else refused from None
    if options.output == "json":
        ask.print_json(body)
    if not order:
        if options.output != "json":
            _print_status(ask.decode(body, FleetStatus), options.all)
        return 0
    outcome = ask.decode(body, FleetOutcome)
    if options.output != "json":
        printing.print_text(_summary(command, order, outcome))
    for problem in outcome.problems:
        printing.warn(problem, "error")
    return int(bool(outcome.problems))


def _order(command: str, options: argparse.Namespace) -> FleetOrder:
    """What mistakes it can find here are told even if no fleet runs."""
    parse_lifetime(options.duration)
    if command == "scale":
        *groups, count = [
            part for word in (*options.words, *filter(None, [options.nodes])) for part in word.split("=")
        ] or [""]
        if not re.fullmatch("[0-9]{1,9}", count) or groups[1:]:
            raise UsageError(
                Problem("scale takes one number of nodes", "Write: fleet scale 20, or fleet scale GROUP 5")
            )
        return FleetOrder(tuple(groups), options.selector, duration=options.duration, count=int(count))
    figures = [word for word in options.words if "=" in word and command == "pressure"]
    names = tuple(word for word in options.words if word not in figures)
    if not (names or options.selector or options.all):
        raise UsageError(Problem("no node is named", "Give names, -l SELECTOR or --all."))
    clear = getattr(options, "clear", False)
    if command == "pressure" and not clear:
        parse_figures(figures)
    return FleetOrder(
        names, options.selector, options.all, options.duration, figures=tuple(figures), clear=clear
    )


def _summary(command: str, order: FleetOrder, outcome: FleetOutcome) -> str:
    end = f", for {order.duration}" if order.duration else ""
    if command == "scale":
        counts = ", ".join(f"{count} in the group {group}" for group, count in outcome.groups.items())
        return f"The fleet has {counts}{end}."
    names = ", ".join(outcome.nodes[:10]) + (
        f" and {len(outcome.nodes) - 10} more" if outcome.nodes[10:] else ""
    )
    return f"{'Cleared on' if order.clear else _DONE[command]} {names or 'no node'}{end}."


def _print_status(status: FleetStatus, shows_all: bool) -> None:
    nodes, shard = status.nodes, f", shard {status.shard}" if status.shard else ""
    ready, pods = sum(node.ready for node in nodes), sum(node.pods for node in nodes)
    totals = (
        f"{ready} of {len(nodes)} nodes and {sum(node.ready_pods for node in nodes)} of {pods} pods are Ready"
    )
    printing.print_text(f"Fleet {status.name}{shard}: {totals}", style=printing.bold)
    printing.print_text(f"Kubeconfig: {status.kubeconfig}")
    print()
    groups = ((group, [node for node in nodes if node.group == group]) for group in status.groups)
    printing.print_table(
        ("GROUP", "NODES", "READY", "PODS", "TROUBLE"), (_group_row(*each) for each in groups)
    )
    shown = (
        nodes
        if shows_all or len(nodes) <= MOST_ROWS
        else [node for node in nodes if _troubles(node)][:MOST_ROWS]
    )
    if shown:
        print()
        printing.print_table(("NODE", "ZONE", "STATUS", "PODS", "NOTE"), map(_node_row, shown))
    if len(shown) < len(nodes):
        print(f"\n--all lists the other {len(nodes) - len(shown)} nodes.")
    print("\nFor one node: nodeagent status --node NAME. For the page: nodeagent ui")
    for warning in status.warnings:
        printing.warn(warning)


def _troubles(node: FleetNodeAnswer) -> list[str]:
    return [*[node.state] * (node.state != "running"), *["NotReady"] * (not node.ready), *node.pressure]


def _group_row(group: str, nodes: Sequence[FleetNodeAnswer]) -> tuple[object, ...]:
    troubles = Counter(each for node in nodes for each in _troubles(node))
    pods = f"{sum(node.ready_pods for node in nodes)}/{sum(node.pods for node in nodes)}"
    return (
        group,
        len(nodes),
        sum(node.ready for node in nodes),
        pods,
        ", ".join(f"{n} {each}" for each, n in troubles.items()) or "-",
    )


def _node_row(node: FleetNodeAnswer) -> tuple[object, ...]:
    note = node.problem or (node.until and f"until {node.until}")
    return (
        node.name,
        node.zone or "-",
        ", ".join(_troubles(node)) or "Ready",
        f"{node.ready_pods}/{node.pods}",
        note,
    )
