"""nodeagent fleet: many simulated nodes in a real cluster."""

import argparse
import json
import os
import re
import shlex
import sys
import time
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from typing import TYPE_CHECKING

from nodeagent.cli import fleet_orders, printing
from nodeagent.config import places
from nodeagent.model.problem import Problem, UsageError

if TYPE_CHECKING:
    from nodeagent.fleet.build import FleetOptions

USAGE = """%(prog)s [FLEET.yaml] [--nodes N] [--kubeconfig FILE] [options] [KUBELET_FLAG ...]
       %(prog)s COMMAND [--help]"""
DESCRIPTION = """Run whole agents on simulated machines, as Nodes of a real cluster. Needs no root.
Ctrl-C removes the Nodes and their pods."""
PROGRESS_SECONDS = 5  # between lines, where they cannot replace each other


def _count(text: str) -> int:
    if not re.fullmatch("[0-9]{1,9}", text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a number of nodes")
    return int(text)


def _shard(text: str) -> tuple[int, int]:
    found = re.fullmatch("([0-9]{1,4})/([1-9][0-9]{0,3})", text)
    if not found or int(found[1]) > int(found[2]):
        raise argparse.ArgumentTypeError(f"{text!r} is not a shard; of two, write 0/2 and 1/2")
    return int(found[1]) % int(found[2]), int(found[2])  # so those who count from 1 get each of them too


def build_parser() -> argparse.ArgumentParser:
    commands = "\n".join(f"  {name:<11}{summary}" for name, summary in fleet_orders.SUMMARIES.items())
    parser = argparse.ArgumentParser(
        "nodeagent fleet",
        USAGE,
        DESCRIPTION,
        f"commands, for a running fleet:\n{commands}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    parser.add_argument("--nodes", type=_count, metavar="N", help="how many, over all groups and shards")
    parser.add_argument("--kubeconfig", metavar="FILE", help="the cluster to join; without it, a private one")
    parser.add_argument("--name", default="", help="of the fleet, and of nodes in no named group (sim)")
    parser.add_argument("--no-taint", action="store_true", help="let any pod be scheduled onto the nodes")
    parser.add_argument("--shard", type=_shard, metavar="I/N", help="run only this part of the nodes")
    parser.add_argument("--load-like-kubelets", action="store_true", help="no shared watches or connections")
    parser.add_argument("-o", "--output", choices=("table", "json"), default="table", help="output format")
    return parser


def main(argv: list[str]) -> int:
    if argv and argv[0] in fleet_orders.SUMMARIES:
        return fleet_orders.main(argv[0], argv[1:])
    arguments, rest = build_parser().parse_known_args(argv)

    from nodeagent.agent.footprint import load_libraries_lightly  # late, so that help comes at once

    load_libraries_lightly()
    from nodeagent.fleet.process import run_fleet

    with ExitStack() as held:
        run_fleet(_options(arguments, rest), _Terminal(arguments.output == "json", held))
    _tell("The fleet has ended.")
    return 0


def _options(arguments: argparse.Namespace, rest: Sequence[str]) -> "FleetOptions":
    from nodeagent.config.flags import split_arguments
    from nodeagent.fleet.build import FleetOptions
    from nodeagent.fleet.node_config import check_flags
    from nodeagent.fleet.plan import Shard, counts_for, require_within_limit
    from nodeagent.fleet.read import load_plan, short_name

    pairs, words = split_arguments(rest)
    if commands := [word for word in words if word in fleet_orders.SUMMARIES]:
        raise UsageError(
            Problem(f"{commands[0]} must come first", f"Write: nodeagent fleet {commands[0]} ...")
        )
    if words[1:]:
        raise UsageError(Problem(f"unexpected argument {words[1]!r}", "A fleet has one file."))
    if arguments.kubeconfig == "" or (arguments.shard and not arguments.kubeconfig):
        raise UsageError(
            Problem("names no file", "Give that of the cluster that the nodes are to join.", "--kubeconfig")
        )
    try:
        name = arguments.name and short_name(arguments.name)
    except ValueError as error:
        raise UsageError(Problem(str(error), source="--name")) from None
    check_flags(flags := tuple(f"{flag}={text}" for flag, text in pairs))
    plan = load_plan(words[0] if words else "", name)
    require_within_limit(counts := counts_for(plan.groups, arguments.nodes), "--nodes")
    if arguments.kubeconfig and plan.control_plane_flags:
        printing.warn(Problem("has no effect with --kubeconfig", "", words[0], field="controlPlane"))
    shard, taint = Shard(*arguments.shard or ()), not arguments.no_taint
    return FleetOptions(
        plan, counts, flags, arguments.kubeconfig or "", shard, taint, arguments.load_like_kubelets
    )


def _tell(text: str, end: str = "\n") -> None:
    with suppress(OSError):  # the terminal or the pipe may be closed, and the Nodes must still be removed
        os.write(sys.stderr.fileno(), f"{text}{end}".encode(errors="replace"))


class _Terminal:
    """Progress goes to standard error, so that standard output has only the result."""

    def __init__(self, as_json: bool, held: ExitStack) -> None:
        self._as_json, self._held = as_json, held
        self._began, self._shown_at = time.monotonic(), 0.0
        self._erase = "\r\x1b[K" if sys.stderr.isatty() else ""

    def say(self, text: str) -> None:
        _tell(self._erase + printing.plain(text))

    def warn(self, problem: Problem) -> None:
        self.say(f"warning: {problem}")

    def progress(self, ready: int, total: int) -> None:
        if self._erase or time.monotonic() >= self._shown_at + PROGRESS_SECONDS:
            self._shown_at, end = time.monotonic(), "" if self._erase else "\n"
            _tell(f"{self._erase}{ready} of {total} nodes are Ready", end)

    def all_ready(self, nodes: int, kubeconfig: str, socket_path: str) -> None:
        from nodeagent.server.ui_relay import relayed_page

        seconds, page = (
            round(time.monotonic() - self._began, 1),
            self._held.enter_context(relayed_page(socket_path)),
        )
        self.say(f"{nodes} of {nodes} nodes are Ready, after {seconds} s")
        if self._as_json:
            facts = {
                "nodes": nodes,
                "seconds": seconds,
                "kubeconfig": kubeconfig,
                "socket": socket_path,
                "ui": page,
            }
            print(json.dumps(facts), flush=True)
            return
        lines = [
            "\nThe fleet is up. Ctrl-C ends it and removes its Nodes.\n",
            f"  Status page  {page}",
            f"  Kubeconfig   {kubeconfig}",
            f"  Socket       {socket_path}",
            "\nTry, in another terminal:\n",
            f"  export KUBECONFIG={shlex.quote(kubeconfig)}",
            *[f"  export NODEAGENT_SOCKET={shlex.quote(socket_path)}"]
            * (socket_path != places.fleet_socket_path()),
            "  kubectl get nodes",
            "  nodeagent fleet status",
            "  nodeagent fleet stop NODE --for 2m",
            "  nodeagent pods --node NODE\n",
        ]
        print("\n".join(lines), flush=True)
