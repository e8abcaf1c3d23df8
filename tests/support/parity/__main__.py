"""Lets the real kubelet judge nodeagent; scripts/parity starts this. See docs/parity.md."""

import argparse
import sys

from tests.support.parity import cgroups, configs, demos, dra, pods, scenarios, topology

_COMMANDS = {
    "pods": (pods, "random pods, and what happens to them"),
    "configs": (configs, "random settings, in files and flags"),
    "differences": (demos, "the case that shows each listed difference"),
    "scenarios": (scenarios, "what `simulate --rules kubelet` predicts"),
    "dra": (dra, "what becomes of pods with resource claims"),
    "topology": (topology, "who gets which CPUs, memory and devices, on made-up machines"),
    "cgroups": (cgroups, "huge pages, qosReserved and the daemons' cgroups"),
}


def main():
    parser = argparse.ArgumentParser(
        "scripts/parity", description="Compares nodeagent with the real kubelet."
    )
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, (module, summary) in _COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=f"Compares {summary}.")
        module.add_arguments(command)
        command.set_defaults(run=module.run)
    options = parser.parse_args()
    return options.run(options)


sys.exit(main())
