"""Picks the command. Each lives in a module of its own, so the daemon imports none of the others."""

import importlib
import os
import sys
from collections.abc import Sequence

from nodeagent.model.problem import Problem, Refusal, UsageError
from nodeagent.model.text import visible_lines

# name -> summary. The module of that name under nodeagent.cli offers build_parser() and main(argv) -> status.
COMMANDS = {
    "config": "show, explain or check the settings",
    "doctor": "say whether this machine is ready, and what to do if not",
    "service": "install or uninstall the systemd unit",
    "lab": "start a throw-away node",
    "fleet": "run many simulated nodes in a cluster, and act on them",
    "status": "the running agent on one screen",
    "pods": "list pods and rejected manifests",
    "why": "say what is wrong with the node, or why a pod or an image is as it is",
    "retry": "end a pod's back-off now",
    "logs": "print or follow a container's output",
    "events": "list or follow the agent's events",
    "top": "show CPU and memory in use",
    "ui": "open the status page",
    "images": "list images, why each is kept and when it will be removed",
    "volumes": "list PVC, CSI, NFS and iSCSI volumes, with their state, use and pods",
    "topology": "show NUMA nodes, and the CPUs, memory and devices allocated to pods",
    "gc": "run image garbage collection now",
    "pressure": "show each eviction signal, or override one for a test",
    "simulate": "simulate weeks of pods, image pulls and disk use in seconds",
    "snapshot": "write a scenario from the running agent, or record one",
    "completion": "print a completion script for bash, zsh or fish",
}


def _run(argv: list[str]) -> int:
    if not argv or argv[0].startswith("-"):
        module = "run"
    elif argv[0] in COMMANDS:
        module = argv.pop(0)
    else:
        import difflib

        close = difflib.get_close_matches(argv[0], COMMANDS, n=1)
        remedy = f"Did you mean '{close[0]}'?" if close else f"The commands are: {', '.join(COMMANDS)}."
        raise UsageError(Problem(f"unknown command {argv[0]!r}", remedy))
    return int(importlib.import_module(f"nodeagent.cli.{module}").main(argv))


def main(argv: Sequence[str] | None = None) -> int:
    try:
        status = _run(list(sys.argv[1:] if argv is None else argv))
        sys.stdout.flush()
    except Refusal as refusal:
        for problem in refusal.problems:
            print(visible_lines(f"error: {problem}"), file=sys.stderr)
        return 2 if isinstance(refusal, UsageError) else 1
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:
        # The reader (head, a pager) has left; keep the flush at exit from failing too.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    return status
